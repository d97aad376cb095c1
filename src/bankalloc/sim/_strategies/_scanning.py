"""These two strategies get a number in a given bank out of one shared space, at a cost.

Both examine free numbers until one falls in the least-loaded bank. Here they go straight
to the number that the scan would end on, and count the free numbers that it would pass.
"""

from sortedcontainers import SortedList

from bankalloc import BankAllocator
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import QpRequest
from bankalloc.sim._strategies._base import TwoAllocators, cqn_allocator, qpn_allocator


class _Scan:
    """This scans from the lowest number each time or, with `resume`, from where it last ended."""

    def __init__(self, ids: BankAllocator, resume: bool) -> None:
        self._ids = ids
        self._resume = resume
        self._reserved = self._cursor = ids.size - ids.available  # Some of those may be retired.
        self._taken: SortedList[int] = SortedList()  # These are live or retired.
        self.probes = 0

    def alloc(self) -> int:
        ids = self._ids
        # Only the allocator knows which banks have room, so take an ID and give it back.
        id = ids.alloc()
        ids.free(id)
        bank = ids.bank_of(id)
        # That bank's next search then begins at the shared cursor.
        ids._engine.set_cursor(bank, ids._engine.layout.slots_below(self._cursor, bank))
        id = ids.alloc()
        passed = self._free_below(id) - self._free_below(self._cursor)
        self.probes = passed + 1 + (self._free_below(ids.size) if id < self._cursor else 0)
        self._taken.add(id)
        if self._resume:
            self._cursor = id + 1
        return id

    def claim(self, id: int) -> None:
        self._taken.add(self._ids.claim(id))

    def retire(self, id: int) -> None:
        self._ids.retire(id)

    def free(self, id: int) -> None:
        self._ids.free(id)
        self._taken.remove(id)

    def _free_below(self, id: int) -> int:
        return id - self._taken.bisect_left(id) - self._reserved


class _Scanning(TwoAllocators):
    qpns: _Scan  # type: ignore[assignment]
    cqns: _Scan  # type: ignore[assignment]
    _resume: bool

    def __init__(self, geometry: Geometry) -> None:
        self.qpns = _Scan(qpn_allocator(geometry, "cyclic"), self._resume)
        self.cqns = _Scan(cqn_allocator(geometry, "cyclic"), self._resume)

    def alloc_qpn(self, request: QpRequest) -> int:
        qpn = self.qpns.alloc()
        self.probes = self.qpns.probes
        return qpn

    def retire_qpn(self, qpn: int) -> None:
        self.qpns.retire(qpn)


class BitmapScan(_Scanning):
    """`bitmap-scan` steps one cursor over the free numbers until one is in the right bank."""

    _resume = True


class SharedIda(_Scanning):
    """`shared-ida` takes lowest numbers until one is in the right bank, and returns the rest."""

    _resume = False
