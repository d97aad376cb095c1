"""The strategies that know nothing of banks."""

from bankalloc import BankAllocator, Ida
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._spaces import TwoSpaces


class _IdaRange:
    """The IDs `start..stop-1` of one `Ida`."""

    def __init__(self, start: int, stop: int) -> None:
        self._ida, self._min, self._max = Ida(), start, stop - 1

    def alloc(self) -> int:
        return self._ida.alloc_range(self._min, self._max)

    def free(self, id: int) -> None:
        self._ida.free(id)


class SingleIda(TwoSpaces[_IdaRange]):
    """`ida`: the lowest free number."""

    def __init__(self, geometry: Geometry) -> None:
        self.qpns = _IdaRange(geometry.reserved_qps, geometry.num_qps)
        self.cqns = _IdaRange(geometry.reserved_cqs, geometry.num_cqs)


class Cyclic(TwoSpaces[BankAllocator]):
    """`cyclic`: the next free QPN after the last, and the lowest CQN. hns before banks."""

    def __init__(self, geometry: Geometry) -> None:
        g = geometry
        self.qpns = BankAllocator(g.num_qps, 1, reserved=g.reserved_qps, reuse="cyclic")
        self.cqns = BankAllocator(g.num_cqs, 1, reserved=g.reserved_cqs)
