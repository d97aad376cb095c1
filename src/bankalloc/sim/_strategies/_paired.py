"""`paired`: affinity, with CQs placed where their QPs will weigh least."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from bankalloc import BankAllocator, NoSpaceError
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import Context, QpRequest
from bankalloc.sim._strategies._hns import HnsAffinity


class Paired(HnsAffinity):
    """`paired`: pin a context at its first CQ, spread kernel CQs, and never refuse early."""

    _stored_as: ClassVar[Mapping[str, str]] = {"_bank_of": "homes", "_pinned": "residents"}

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self._bank_of: dict[Context, int] = {}
        self._pinned = [0] * geometry.cq_banks

    def cq_banks(self, ctx: Context | None) -> Sequence[int]:
        if ctx is not None and ctx in self._bank_of:
            return (self._bank_of[ctx],)
        qps, cqs = self.qpns.loads, self.cqns.loads
        best = min(range(4), key=lambda c: (self._pinned[c], qps[2 * c] + qps[2 * c + 1], cqs[c]))
        return (best,)

    def alloc_qpn(self, request: QpRequest) -> int:
        return alloc_or_spill(self.qpns, self.qp_banks(request))

    def alloc_cqn(self, ctx: Context | None) -> int:
        banks = self.cq_banks(ctx)
        cqn = alloc_or_spill(self.cqns, banks)
        if ctx is not None and ctx not in self._bank_of:
            self._bank_of[ctx] = banks[0]
            self._pinned[banks[0]] += 1
        return cqn

    def close_context(self, ctx: Context) -> None:
        if ctx in self._bank_of:
            self._pinned[self._bank_of.pop(ctx)] -= 1


def alloc_or_spill(allocator: BankAllocator, banks: Sequence[int] | None) -> int:
    """A number from these banks or, if they are full, from any."""
    try:
        return allocator.alloc(banks)
    except NoSpaceError:
        if not allocator.available:
            raise
    return allocator.alloc()
