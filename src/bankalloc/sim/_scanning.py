"""Two ways to get a number in a given bank out of one shared space, and what they cost.

Both examine free numbers until one falls in the least-loaded bank. Here they go straight
to the number that the scan would end on, and count the free numbers that it would pass.
"""

from sortedcontainers import SortedList

from bankalloc import Ida, NoSpaceError
from bankalloc._layout import Layout
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import QpRequest
from bankalloc.sim._spaces import TwoSpaces


class _Scan:
    """A scan from the lowest number each time or, with `resume`, from where the last ended."""

    def __init__(self, size: int, num_banks: int, reserved: int, resume: bool) -> None:
        self._size, self._reserved, self._resume = size, reserved, resume
        self._banks = [Ida() for _ in range(num_banks)]
        self._loads = [Layout(num_banks).slots_below(reserved, bank) for bank in range(num_banks)]
        self._live: SortedList[int] = SortedList()
        self._cursor = reserved
        self.probes = 0

    def alloc(self) -> int:
        if len(self._live) == self._size - self._reserved:
            raise NoSpaceError(f"no free ID in any bank: {len(self._live)} live")
        bank = self._loads.index(min(self._loads))
        try:
            id, wrapped = self._take(bank, self._cursor), 0
        except NoSpaceError:
            id, wrapped = self._take(bank, self._reserved), self._free_below(self._size)
        self.probes = wrapped + self._free_below(id) - self._free_below(self._cursor) + 1
        self._live.add(id)
        self._loads[bank] += 1
        if self._resume:
            self._cursor = id + 1
        return id

    def free(self, id: int) -> None:
        slot, bank = divmod(id, len(self._banks))
        self._banks[bank].free(slot)
        self._live.remove(id)
        self._loads[bank] -= 1

    def _take(self, bank: int, start: int) -> int:
        count = len(self._banks)
        first, stop = (Layout(count).slots_below(id, bank) for id in (start, self._size))
        return self._banks[bank].alloc_range(first, stop - 1) * count + bank

    def _free_below(self, id: int) -> int:
        return id - self._reserved - self._live.bisect_left(id)


class _Scanning(TwoSpaces[_Scan]):
    _resume: bool

    def __init__(self, geometry: Geometry) -> None:
        g = geometry
        self.qpns = _Scan(g.num_qps, g.qp_banks, g.reserved_qps, self._resume)
        self.cqns = _Scan(g.num_cqs, g.cq_banks, g.reserved_cqs, self._resume)

    def alloc_qpn(self, request: QpRequest) -> int:
        qpn = self.qpns.alloc()
        self.probes = self.qpns.probes
        return qpn


class BitmapScan(_Scanning):
    """`bitmap-scan`: step one cursor over the free numbers until one is in the right bank."""

    _resume = True


class SharedIda(_Scanning):
    """`shared-ida`: take lowest numbers until one is in the right bank, and return the rest."""

    _resume = False
