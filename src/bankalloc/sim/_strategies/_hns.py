"""These are the hns driver's strategies. Each narrows the banks that the one before it allows."""

from bankalloc import NoSpaceError
from bankalloc._core.arguments import Reuse
from bankalloc.sim._geometry import Geometry, has_hns_banks, qp_banks_beside
from bankalloc.sim._objects import Context, Owner, QpRequest
from bankalloc.sim._strategies._base import Banks, TwoAllocators, cqn_allocator, qpn_allocator

_FREE_MR_QPS = 8


class Banked(TwoAllocators):
    """`banked` takes the least-loaded bank, and inside it the next QPN or the lowest CQN.

    With `reuse="lowest"`, a QP gets its bank's lowest free number too. For a strategy of your own,
    override `qp_banks` or `cq_banks`. The attributes `qpns` and `cqns` are the `BankAllocator`s.
    """

    probes = 1

    def __init__(self, geometry: Geometry, *, reuse: Reuse = "cyclic") -> None:
        self.qpns = qpn_allocator(geometry, reuse)
        self.cqns = cqn_allocator(geometry, "lowest")

    def qp_banks(self, request: QpRequest) -> Banks:
        """Return the banks that this QP may use. None allows all."""
        return None

    def cq_banks(self, ctx: Context | None) -> Banks:
        """Return the banks that a CQ of this context may use. None allows all."""
        return None

    def alloc_qpn(self, request: QpRequest) -> int:
        return self.qpns.alloc(self.qp_banks(request))

    def retire_qpn(self, qpn: int) -> None:
        self.qpns.retire(qpn)

    def alloc_cqn(self, ctx: Owner) -> int:
        return self.cqns.alloc(self.cq_banks(ctx))


class HnsAffinity(Banked):
    """Under `hns-affinity`, a QP whose send CQ is in bank c goes to bank 2c or 2c+1, or fails.

    With k QP banks for each CQ bank, and not hns's 2, it goes to one of k*c to k*c + k - 1.

    With `free_mr`, the CQ and the eight QPs that HIP08's driver makes for itself come first.
    They affect later choices, but are not among a device's queues or in its loads.
    """

    _kernel_banks: Banks = None  # The kernel's CQs may use these banks.
    _banks_beside = qp_banks_beside(Geometry(), "")  # An instance has its own on other devices.
    _needs_hns_banks = False

    def __init__(self, geometry: Geometry, *, free_mr: bool = False) -> None:
        if free_mr not in (False, True):
            raise ValueError(f"free_mr must be true or false, not {free_mr!r}")
        if not has_hns_banks(geometry):
            if free_mr or self._needs_hns_banks:  # These describe particular hardware.
                raise ValueError(
                    f"{'free_mr' if free_mr else type(self).__name__} needs 8 QP banks and 4 CQ"
                    f" banks, not {geometry.qp_banks} and {geometry.cq_banks}"
                )
            self._banks_beside = qp_banks_beside(geometry, type(self).__name__)
        super().__init__(geometry)
        if free_mr:
            try:
                bank = self.cqns.bank_of(self.cqns.alloc(self._kernel_banks))
                self.qpns.alloc_many(_FREE_MR_QPS, self._banks_beside[bank])
            except NoSpaceError as error:
                raise ValueError(f"the device has no room for free_mr's queues: {error}") from None

    def qp_banks(self, request: QpRequest) -> Banks:
        cq = request.send_cq
        return None if cq is None else self._banks_beside[cq.bank]


class HnsContext(HnsAffinity):
    """Under `hns-context`, all of a context's CQs go to the bank that it got when it opened."""

    context_banks: Banks = None  # A context may get these banks. None allows all.
    _kernel_banks = (0,)

    def __init__(self, geometry: Geometry, *, free_mr: bool = False) -> None:
        super().__init__(geometry, free_mr=free_mr)
        self._bank_of: dict[Context, int] = {}
        self._contexts = [0] * geometry.cq_banks

    def open_context(self, ctx: Context) -> None:
        banks = self.context_banks or range(len(self._contexts))
        bank = self._bank_of[ctx] = min(banks, key=self._contexts.__getitem__)
        self._contexts[bank] += 1

    def close_context(self, ctx: Context) -> None:
        self._contexts[self._bank_of.pop(ctx)] -= 1

    def cq_banks(self, ctx: Owner) -> Banks:
        return self._kernel_banks if ctx is None else (self._bank_of[ctx],)


class HnsLimitBank(HnsContext):
    """`hns-limit-bank` gives contexts CQ bank 0 or 3, and UD and many-SGE QPs QP bank 1 or 6."""

    context_banks = (0, 3)
    _needs_hns_banks = True

    def qp_banks(self, request: QpRequest) -> Banks:
        banks = super().qp_banks(request)
        if request.type == "UD" or request.max_send_sge > 2:
            return [bank for bank in (1, 6) if banks is None or bank in banks]
        return banks
