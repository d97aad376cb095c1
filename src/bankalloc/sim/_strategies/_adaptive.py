"""`adaptive`: full affinity, with each CQ placed by what is known when it is made.

A driver could run it: it keeps a few counters, and does constant work in integers.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import inf
from numbers import Real
from typing import Any, ClassVar

from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import Context, QpRequest
from bankalloc.sim._strategies._hns import PAIRS, HnsAffinity
from bankalloc.sim._strategies._paired import alloc_or_spill

Owner = Context | None  # None is the kernel.


class Adaptive(HnsAffinity):
    """`adaptive`: spread the contexts, and then the CQs of any that keeps making more.

    With `slack`, a QP gives up affinity rather than lift its bank above that many times an
    even share; 1 is as even as `banked`. It never refuses while a number is free.
    """

    _stored_as: ClassVar[Mapping[str, str]] = {
        "_slack": "slack",
        "_reserved": "reserved_loads",
        "_live": "live_loads",
        "_demand": "demands",
        "_home": "homes",
        "_residents": "residents",
        "_latest": "latest_banks",
        "_unused": "unused_cqns",
        "_settled": "settled_contexts",
        "_qps": "qps",
        "_qps_of": "qp_counts",
    }

    def __init__(self, geometry: Geometry, *, slack: float | None = None) -> None:
        super().__init__(geometry)
        self._slack = None if slack is None else _as_ratio(slack)
        self._reserved = self.qpns.loads
        self._live = [0] * geometry.qp_banks
        self._demand = [0] * geometry.cq_banks  # Live QPs that belong there, spilt or not.
        self._home: dict[Context, int] = {}  # The bank of a context's first CQ.
        self._residents = [0] * geometry.cq_banks  # How many contexts have that home.
        self._latest: dict[Owner, int] = {}  # The bank of an owner's newest CQ.
        self._unused: dict[Owner, int] = {}  # That CQ, while the next one should join it.
        self._settled: set[Owner] = set()
        self._qps: dict[int, tuple[Owner, int]] = {}  # Each one's owner, and where it belongs.
        self._qps_of: Counter[Owner] = Counter()

    def cq_banks(self, ctx: Owner) -> Sequence[int]:
        if ctx is not None and ctx not in self._home:
            # Jobs start together, before any load shows. Contexts are all there is to count.
            return (self._lightest(self._residents),)
        if ctx in self._unused or ctx in self._settled:
            # This may be the other CQ of the same QP.
            return (self._latest[ctx],)
        if ctx is not None and not self._qps_of[ctx]:
            # It is still setting up, so the load says nothing yet of where it will press.
            return (self._latest[ctx],)
        return (self._lightest([0] * len(PAIRS)),)

    def qp_banks(self, request: QpRequest) -> Sequence[int] | None:
        pair = super().qp_banks(request)
        if pair is None or self._slack is None:
            return pair
        own = min(pair, key=lambda bank: self._live[bank] + self._reserved[bank])
        numerator, denominator = self._slack
        limit = -(-numerator * (len(self._qps) + 1) // (denominator * len(self._live)))
        return pair if self._live[own] < limit else None

    def alloc_cqn(self, ctx: Owner) -> int:
        cqn = alloc_or_spill(self.cqns, self.cq_banks(ctx))
        bank = self._latest[ctx] = self.cqns.bank_of(cqn)
        if ctx is not None and ctx not in self._home:
            self._home[ctx] = bank
            self._residents[bank] += 1
        if ctx is None and ctx in self._unused:  # The kernel makes pools of CQs: two by two.
            del self._unused[ctx]
        else:
            self._unused[ctx] = cqn
        return cqn

    def free_cqn(self, cqn: int) -> None:
        super().free_cqn(cqn)
        if self._unused.get(None) == cqn:
            del self._unused[None]

    def alloc_qpn(self, request: QpRequest) -> int:
        qpn = alloc_or_spill(self.qpns, self.qp_banks(request))
        ctx, send, recv = request.ctx, request.send_cq, request.recv_cq
        bank = self.qpns.bank_of(qpn)
        _, belongs = self._qps[qpn] = ctx, send.bank if send else bank // 2
        self._live[bank] += 1
        self._demand[belongs] += 1
        self._qps_of[ctx] += 1
        if ctx is None or self._unused.get(ctx) in [cq.cqn for cq in (send, recv) if cq]:
            self._unused.pop(ctx, None)
        if ctx is not None and send and recv and send.bank != recv.bank:
            # It pairs new CQs with an old one, so spreading them costs affinity. Stop.
            self._settled.add(ctx)
            self._latest[ctx] = recv.bank if send.bank == self._latest[ctx] else send.bank
        return qpn

    def free_qpn(self, qpn: int) -> None:
        super().free_qpn(qpn)
        self._live[self.qpns.bank_of(qpn)] -= 1
        ctx, belongs = self._qps.pop(qpn)
        self._demand[belongs] -= 1
        self._qps_of[ctx] -= 1

    def close_context(self, ctx: Context) -> None:
        if ctx in self._home:
            self._residents[self._home.pop(ctx)] -= 1
        for books in (self._latest, self._unused, self._qps_of):
            books.pop(ctx, None)
        self._settled.discard(ctx)

    def _lightest(self, first: Sequence[int]) -> int:
        """The CQ bank with the least of `first`, then of QPs, then of CQs; the lowest of equals."""
        return min(zip(first, self._demand, self.cqns.loads, range(len(PAIRS)), strict=True))[-1]


def _as_ratio(slack: Any) -> tuple[int, int]:
    if isinstance(slack, bool) or not isinstance(slack, Real) or not 1 <= float(slack) < inf:
        raise ValueError(f"slack must be a number of at least 1, not {slack!r}")
    return Fraction(str(slack)).as_integer_ratio()  # As typed: 1.1 is 11/10.
