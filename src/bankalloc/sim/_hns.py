"""The hns driver's policies. Each narrows the banks that the one before it allows."""

from collections.abc import Sequence

from bankalloc import BankAllocator
from bankalloc.sim._geometry import Geometry, has_bank_pairs
from bankalloc.sim._objects import Context, QpRequest
from bankalloc.sim._spaces import TwoSpaces


class Banked(TwoSpaces[BankAllocator]):
    """`banked`: the least-loaded bank; inside it, cyclic QPNs and the lowest CQN.

    For a policy of your own, override `qp_banks` or `cq_banks`. The attributes `qpns`
    and `cqns` are the two `BankAllocator`s.
    """

    def __init__(self, geometry: Geometry) -> None:
        g = geometry
        self.qpns = BankAllocator(g.num_qps, g.qp_banks, reserved=g.reserved_qps, reuse="cyclic")
        self.cqns = BankAllocator(g.num_cqs, g.cq_banks, reserved=g.reserved_cqs)

    def qp_banks(self, request: QpRequest) -> Sequence[int] | None:
        """The banks that this QP may use. None allows all."""
        return None

    def cq_banks(self, ctx: Context | None) -> Sequence[int] | None:
        """The banks that a CQ of this context may use. None allows all."""
        return None

    def alloc_qpn(self, request: QpRequest) -> int:
        return self.qpns.alloc(self.qp_banks(request))

    def alloc_cqn(self, ctx: Context | None) -> int:
        return self.cqns.alloc(self.cq_banks(ctx))


class HnsAffinity(Banked):
    """`hns-affinity`: a QP whose send CQ is in bank c goes to bank 2c or 2c+1, or fails."""

    def __init__(self, geometry: Geometry) -> None:
        if not has_bank_pairs(geometry):
            raise ValueError(
                f"{type(self).__name__} needs 8 QP banks and 4 CQ banks,"
                f" not {geometry.qp_banks} and {geometry.cq_banks}"
            )
        super().__init__(geometry)

    def qp_banks(self, request: QpRequest) -> Sequence[int] | None:
        cq = request.send_cq
        return None if cq is None else (2 * cq.bank, 2 * cq.bank + 1)


class HnsContext(HnsAffinity):
    """`hns-context`: all of a context's CQs go to the bank that it got when it opened."""

    context_banks: Sequence[int] = (0, 1, 2, 3)

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self._bank_of: dict[Context, int] = {}
        self._contexts = [0] * geometry.cq_banks

    def open_context(self, ctx: Context) -> None:
        bank = self._bank_of[ctx] = min(self.context_banks, key=self._contexts.__getitem__)
        self._contexts[bank] += 1

    def close_context(self, ctx: Context) -> None:
        self._contexts[self._bank_of.pop(ctx)] -= 1

    def cq_banks(self, ctx: Context | None) -> Sequence[int] | None:
        return (0 if ctx is None else self._bank_of[ctx],)


class HnsLimitBank(HnsContext):
    """`hns-limit-bank`: contexts get CQ bank 0 or 3; UD and many-SGE QPs, QP bank 1 or 6."""

    context_banks = (0, 3)

    def qp_banks(self, request: QpRequest) -> Sequence[int] | None:
        banks = super().qp_banks(request)
        if request.type == "UD" or request.max_send_sge > 2:
            return [bank for bank in (1, 6) if banks is None or bank in banks]
        return banks
