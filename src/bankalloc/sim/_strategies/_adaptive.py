"""These are this project's own strategies, `paired` and `adaptive`.

Both keep each QP beside its send CQ, as the driver does. They differ from it in where they put the
CQs, and in using another bank when the right one is full. A driver could run them: they keep a few
counters, and do constant work in integers. The manual gives each rule with its reason.
"""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import inf
from numbers import Real

from bankalloc import BankAllocator, NoSpaceError
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import Context, Owner, QpRequest
from bankalloc.sim._strategies._base import Banks
from bankalloc.sim._strategies._hns import HnsAffinity


class Paired(HnsAffinity):
    """`paired` pins a context at its first CQ, spreads kernel CQs, and never refuses early."""

    probes = 1

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self._bank_of: dict[Owner, int] = {}
        self._pinned = [0] * geometry.cq_banks

    def cq_banks(self, ctx: Owner) -> Sequence[int]:
        if ctx in self._bank_of:
            return (self._bank_of[ctx],)
        qps = self.qpns.loads
        cqs = self.cqns.loads
        beside = [sum(qps[banks[0] : banks[-1] + 1]) for banks in self._banks_beside]
        return (_least(self._pinned, beside, cqs),)

    def alloc_qpn(self, request: QpRequest) -> int:
        return _alloc_or_spill(self.qpns, self.qp_banks(request))

    def alloc_cqn(self, ctx: Owner) -> int:
        banks = self.cq_banks(ctx)
        cqn = _alloc_or_spill(self.cqns, banks)
        if ctx is not None and ctx not in self._bank_of:
            self._bank_of[ctx] = banks[0]
            self._pinned[banks[0]] += 1
        return cqn

    def close_context(self, ctx: Context) -> None:
        if ctx in self._bank_of:
            self._pinned[self._bank_of.pop(ctx)] -= 1


def _least(*counts: Sequence[int]) -> int:
    """Return the CQ bank with the least first count. Later counts, then its number, break ties."""
    keys = list(zip(*counts, strict=True))
    return keys.index(min(keys))


def _alloc_or_spill(allocator: BankAllocator, banks: Banks) -> int:
    """Take a number from these banks or, if they are full, from any."""
    try:
        return allocator.alloc(banks)
    except NoSpaceError:
        if not allocator.available:
            raise
    return allocator.alloc()


class Adaptive(HnsAffinity):
    """`adaptive` spreads the contexts over the banks, and also the CQs of a context with many.

    With `slack`, a QP gives up affinity rather than raise its bank's load above that many times
    an even share; 1 is as even as `banked`. It never refuses while a number is free.
    """

    probes = 1

    def __init__(self, geometry: Geometry, *, slack: float | None = None) -> None:
        super().__init__(geometry)
        self._slack = None if slack is None else _as_ratio(slack)
        self._reserved = self.qpns.loads  # This counts the reserved QPNs in each bank.
        self._live = [0] * geometry.qp_banks  # This counts the live QPs in each bank.
        self._demand = [0] * geometry.cq_banks  # This counts them by the bank of their send CQ.
        self._home: dict[Context, int] = {}  # A context's home is the bank of its first CQ.
        self._residents = [0] * geometry.cq_banks  # This counts the contexts of each home.
        self._latest: dict[Owner, int] = {}  # This has the bank of each owner's newest CQ.
        self._unused: dict[Owner, int] = {}  # That CQ, until a QP uses it.
        self._settled: set[Owner] = set()  # All later CQs of these owners go to one bank.
        self._qps: dict[int, tuple[Owner, int]] = {}  # This has each QPN's owner and CQ bank.
        self._qps_of: Counter[Owner] = Counter()

    def cq_banks(self, ctx: Owner) -> Sequence[int]:
        if ctx is not None and ctx not in self._home:
            # Jobs often start together, before there is any load, so count contexts first.
            return (_least(self._residents, self._demand, self.cqns.loads),)
        # After an unused CQ, this may be the other CQ of the same QP. And while a context is still
        # setting up, the loads do not show its QPs.
        is_setting_up = ctx is not None and not self._qps_of[ctx]
        if ctx in self._unused or ctx in self._settled or is_setting_up:
            return (self._latest[ctx],)
        return (_least(self._demand, self.cqns.loads),)

    def qp_banks(self, request: QpRequest) -> Banks:
        banks = super().qp_banks(request)
        if banks is None or self._slack is None:
            return banks
        own = min(banks, key=lambda bank: self._live[bank] + self._reserved[bank])
        numerator, denominator = self._slack
        # Both sides of the comparison are multiplied by the denominator and by the banks.
        limit = numerator * (len(self._qps) + 1)
        return banks if self._live[own] * denominator * len(self._live) < limit else None

    def alloc_cqn(self, ctx: Owner) -> int:
        cqn = _alloc_or_spill(self.cqns, self.cq_banks(ctx))
        bank = self._latest[ctx] = self.cqns.bank_of(cqn)
        if ctx is not None and ctx not in self._home:
            self._home[ctx] = bank
            self._residents[bank] += 1
        if ctx is None and ctx in self._unused:  # The kernel's CQs are placed two at a time.
            del self._unused[ctx]
        else:
            self._unused[ctx] = cqn
        return cqn

    def free_cqn(self, cqn: int) -> None:
        super().free_cqn(cqn)
        if self._unused.get(None) == cqn:
            del self._unused[None]

    def alloc_qpn(self, request: QpRequest) -> int:
        qpn = _alloc_or_spill(self.qpns, self.qp_banks(request))
        self._count_qp(qpn, request)
        return qpn

    def claim_qpn(self, qpn: int, request: QpRequest) -> None:
        super().claim_qpn(qpn, request)
        self._count_qp(qpn, request)

    def retire_qpn(self, qpn: int) -> None:
        super().retire_qpn(qpn)
        self._forget_qp(qpn)

    def free_qpn(self, qpn: int) -> None:
        super().free_qpn(qpn)
        if qpn in self._qps:  # It was not retired first.
            self._forget_qp(qpn)

    def close_context(self, ctx: Context) -> None:
        if ctx in self._home:
            self._residents[self._home.pop(ctx)] -= 1
        for table in (self._latest, self._unused, self._qps_of):
            table.pop(ctx, None)
        self._settled.discard(ctx)

    def _count_qp(self, qpn: int, request: QpRequest) -> None:
        ctx = request.ctx
        send = request.send_cq
        recv = request.recv_cq
        bank = self.qpns.bank_of(qpn)
        cq_bank = send.bank if send else bank // len(self._banks_beside[0])
        self._qps[qpn] = ctx, cq_bank
        self._live[bank] += 1
        self._demand[cq_bank] += 1
        self._qps_of[ctx] += 1
        if ctx is None or self._unused.get(ctx) in [cq.cqn for cq in (send, recv) if cq]:
            self._unused.pop(ctx, None)
        if ctx is not None and send and recv and send.bank != recv.bank:
            # It uses each new CQ with an old one, so spreading its CQs would lose affinity.
            self._settled.add(ctx)
            self._latest[ctx] = recv.bank if send.bank == self._latest[ctx] else send.bank

    def _forget_qp(self, qpn: int) -> None:
        self._live[self.qpns.bank_of(qpn)] -= 1
        ctx, cq_bank = self._qps.pop(qpn)
        self._demand[cq_bank] -= 1
        self._qps_of[ctx] -= 1


def _as_ratio(slack: object) -> tuple[int, int]:
    if isinstance(slack, bool) or not isinstance(slack, Real) or not 1 <= float(slack) < inf:
        raise ValueError(f"slack must be a number of at least 1, not {slack!r}")
    return Fraction(str(slack)).as_integer_ratio()  # So 1.1 is exactly 11/10.
