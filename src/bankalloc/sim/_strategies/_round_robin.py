"""`round-robin` is how the ionic driver spreads QPs over its two engines."""

from contextlib import suppress

from bankalloc import NoSpaceError
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import QpRequest
from bankalloc.sim._strategies._base import TwoAllocators, cqn_allocator, qpn_allocator


class RoundRobin(TwoAllocators):
    """Under `round-robin` the banks take turns, whatever their loads. Each gives its lowest QPN.

    A bank that is full passes the QP on to the next. Each call moves the turn on by one bank, also
    if it is refused. CQNs are as in `banked`.
    """

    probes = 1

    def __init__(self, geometry: Geometry) -> None:
        self.qpns = qpn_allocator(geometry, "lowest")
        self.cqns = cqn_allocator(geometry, "lowest")
        self._turn = 0

    def alloc_qpn(self, request: QpRequest) -> int:
        first = self._turn
        count = self.qpns.num_banks
        self._turn = (first + 1) % count
        for bank in range(first, first + count):
            with suppress(NoSpaceError):
                return self.qpns.alloc([bank % count])
        raise NoSpaceError("no free QPN in any bank")
