"""The strategies that know nothing of banks."""

from typing import Any

from bankalloc import BankAllocator, Ida
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._strategies._spaces import TwoSpaces


class SingleIda(TwoSpaces[BankAllocator]):
    """`ida`: the lowest free number, as one IDA gives it."""

    def __init__(self, geometry: Geometry) -> None:
        self.qpns = BankAllocator(geometry.num_qps, 1, reserved=geometry.reserved_qps)
        self.cqns = BankAllocator(geometry.num_cqs, 1, reserved=geometry.reserved_cqs)

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        for name, old in list(vars(self).items()):
            if isinstance(old, _IdaRange):
                setattr(self, name, old.migrated())


class _IdaRange:
    """What version 1 pickles have in place of each allocator."""

    _ida: Ida
    _min: int
    _max: int

    def migrated(self) -> BankAllocator:
        allocator = BankAllocator(self._max + 1, 1, reserved=self._min)
        for id in self._ida:
            allocator.claim(id)
        return allocator


class Cyclic(TwoSpaces[BankAllocator]):
    """`cyclic`: the next free QPN after the last, and the lowest CQN. hns before banks."""

    def __init__(self, geometry: Geometry) -> None:
        g = geometry
        self.qpns = BankAllocator(g.num_qps, 1, reserved=g.reserved_qps, reuse="cyclic")
        self.cqns = BankAllocator(g.num_cqs, 1, reserved=g.reserved_cqs)
