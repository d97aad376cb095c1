"""Two ways to get a number in a given bank out of one shared space, and what they cost.

Both examine free numbers until one falls in the least-loaded bank. Here they go straight
to the number that the scan would end on, and count the free numbers that it would pass.
"""

from typing import Any

from sortedcontainers import SortedList

from bankalloc import BankAllocator, InUseError
from bankalloc._core.layout import Layout, layout_for
from bankalloc._stored import SCAN_CLASS, blank, scan_state
from bankalloc.sim._geometry import Geometry, cq_layout, qp_layout
from bankalloc.sim._objects import QpRequest
from bankalloc.sim._strategies._base import TwoAllocators


class _Scan:
    """A scan from the lowest number each time or, with `resume`, from where the last ended."""

    def __init__(self, layout: Layout, size: int, reserved: int, resume: bool) -> None:
        self._layout, self._resume, self._cursor = layout, resume, reserved
        self._ids = BankAllocator(
            size, layout.num_banks, reserved=reserved, reuse="cyclic", bank_masks=layout.masks
        )
        self._taken: SortedList[int] = SortedList()  # Live or retired.
        self.probes = 0

    def alloc(self) -> int:
        ids = self._ids
        ids.free(trial := ids.alloc())  # This shows which bank is the least loaded.
        bank = self._layout.bank_of(trial)
        ids._engine.set_cursor(bank, self._layout.slots_below(self._cursor, bank))
        id = ids.alloc()
        passed = self._free_below(id) - self._free_below(self._cursor)
        self.probes = passed + 1 + (self._free_below(ids.size) if id < self._cursor else 0)
        self._taken.add(id)
        if self._resume:
            self._cursor = id + 1
        return id

    def claim(self, id: int) -> None:
        if not 0 <= id < self._ids.size:
            raise InUseError(f"ID {id} is not free")
        self._taken.add(self._ids.claim(id))

    def retire(self, id: int) -> None:
        self._ids.retire(id)

    def free(self, id: int) -> None:
        self._ids.free(id)
        self._taken.remove(id)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {
            "banks": self._layout.num_banks,
            "masks": self._layout.masks,
            "size": self._ids.size,
            "reserved": self._ids.reserved,
            "resume": self._resume,
            "live": list(self._taken),
            "retired": [id for id in self._taken if id not in self._ids],
            "cursor": self._cursor,
            "probes": self.probes,
        }
        return blank, (SCAN_CLASS,), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = scan_state(state)
        layout = layout_for(state["banks"], state["masks"])
        _Scan.__init__(self, layout, state["size"], state["reserved"], state["resume"])
        for id in state["live"]:
            self.claim(id)
        for id in state["retired"]:
            self.retire(id)
        self._cursor, self.probes = state["cursor"], state["probes"]

    def _free_below(self, id: int) -> int:
        return id - self._taken.bisect_left(id) - self._ids.reserved


class _Scanning(TwoAllocators[_Scan]):
    _resume: bool

    def __init__(self, geometry: Geometry) -> None:
        g = geometry
        self.qpns = _Scan(qp_layout(g), g.num_qps, g.reserved_qps, self._resume)
        self.cqns = _Scan(cq_layout(g), g.num_cqs, g.reserved_cqs, self._resume)

    def alloc_qpn(self, request: QpRequest) -> int:
        qpn = self.qpns.alloc()
        self.probes = self.qpns.probes
        return qpn

    def retire_qpn(self, qpn: int) -> None:
        self.qpns.retire(qpn)


class BitmapScan(_Scanning):
    """`bitmap-scan`: step one cursor over the free numbers until one is in the right bank."""

    _resume = True


class SharedIda(_Scanning):
    """`shared-ida`: take lowest numbers until one is in the right bank, and return the rest."""

    _resume = False
