"""Two ways to get a number in a given bank out of one shared space, and what they cost.

Both examine free numbers until one falls in the least-loaded bank. Here they go straight
to the number that the scan would end on, and count the free numbers that it would pass.
"""

from typing import Any

from sortedcontainers import SortedList

from bankalloc import Ida, NoSpaceError
from bankalloc._core.layout import Layout, layout_for
from bankalloc._errors import InUseError, NotAllocatedError
from bankalloc._stored import SCAN_CLASS, blank, scan_state
from bankalloc.sim._geometry import Geometry, cq_layout, qp_layout
from bankalloc.sim._objects import QpRequest
from bankalloc.sim._strategies._base import TwoAllocators


class _Scan:
    """A scan from the lowest number each time or, with `resume`, from where the last ended."""

    def __init__(self, layout: Layout, size: int, reserved: int, resume: bool) -> None:
        self._layout, self._size, self._reserved, self._resume = layout, size, reserved, resume
        banks = range(layout.num_banks)
        self._slots = [Ida() for _ in banks]
        self._loads = [layout.slots_below(reserved, bank) for bank in banks]
        self._sizes = [layout.slots_below(size, bank) for bank in banks]
        self._room = [size - load for size, load in zip(self._sizes, self._loads, strict=True)]
        self._taken: SortedList[int] = SortedList()  # Live or retired.
        self._retired: set[int] = set()
        self._cursor = reserved
        self.probes = 0

    def alloc(self) -> int:
        with_room = [bank for bank, room in enumerate(self._room) if room]
        if not with_room:
            live = len(self._taken) - len(self._retired)
            raise NoSpaceError(f"no free ID in any bank: {live} live")
        bank = min(with_room, key=self._loads.__getitem__)
        passed = -self._free_below(self._cursor)
        try:
            id = self._take(bank, self._cursor)
        except NoSpaceError:
            passed += self._free_below(self._size)
            id = self._take(bank, self._reserved)
        self.probes = passed + self._free_below(id) + 1
        if self._resume:
            self._cursor = id + 1
        return id

    def claim(self, id: int) -> None:
        if not self._reserved <= id < self._size or id in self._taken:
            raise InUseError(f"ID {id} is not free")
        self._take(self._layout.bank_of(id), id)

    def retire(self, id: int) -> None:
        if id in self._retired or id not in self._taken:
            raise NotAllocatedError(f"cannot retire ID {id}: it is not live")
        self._retired.add(id)
        self._loads[self._layout.bank_of(id)] -= 1

    def free(self, id: int) -> None:
        slot, bank = self._layout.slot_and_bank(id)
        self._slots[bank].free(slot)
        self._taken.remove(id)
        self._room[bank] += 1
        self._loads[bank] -= id not in self._retired
        self._retired.discard(id)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {
            "banks": self._layout.num_banks,
            "masks": self._layout.masks,
            "size": self._size,
            "reserved": self._reserved,
            "resume": self._resume,
            "live": list(self._taken),
            "retired": sorted(self._retired),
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

    def _take(self, bank: int, start: int) -> int:
        first, stop = self._layout.slots_below(start, bank), self._sizes[bank]
        id = self._layout.id_of(bank, self._slots[bank].alloc_range(first, stop - 1))
        self._taken.add(id)
        self._room[bank] -= 1
        self._loads[bank] += 1
        return id

    def _free_below(self, id: int) -> int:
        return id - self._reserved - self._taken.bisect_left(id)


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
