"""The free slots of one range of integers: the structure under `Ida` and under each bank.

Slots are bits, 1 for free, in pages of 1,024. A page exists only while it holds a
live slot, so memory follows what is live. Two shortcuts keep a search from walking
over slots that are taken:

* `_full` holds full pages, and `_edges` their runs in order, so that a search passes
  a run in one step. Both are lazy: a page enters when a search finds it full, and
  leaves when one of its slots is freed.
* `take_next` searches from `cursor`. To serve the lowest slot first, a set that is not
  cyclic lists every free slot below the cursor in `_holes`, sorted only when one is
  wanted. When that list outgrows its bound, the cursor drops to the lowest hole and
  the list is forgotten.

The bits and a cyclic cursor are the truth, and change in one statement. All else can be
worked out from them, which `repair` does after an interruption.

With p pages, taking or releasing a slot is O(1), or amortised O(log p) where it meets
a full page. Finding the next live slot is amortised O(log p).

A SortedList of free runs would be shorter, but pays for a sorted insert on every call.
A byte for each slot is simpler too, but a million of them miss the processor's cache.
A flat bitmap takes memory for the whole range, and is searched in linear time.
"""

from typing import Final, final

from sortedcontainers import SortedList

# Slot s is in page `s >> PAGE_SHIFT`, at the offset `s & IN_PAGE`.
PAGE_SHIFT: Final = 10
PAGE_SIZE: Final = 1 << PAGE_SHIFT
IN_PAGE: Final = PAGE_SIZE - 1
LAST_BYTE: Final = PAGE_SIZE // 8 - 1
MAX_HOLES: Final = 512
NONE: Final = -1


def _lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


_BYTE_AT: Final = [offset // 8 for offset in range(PAGE_SIZE)]
_BIT_AT: Final = [1 << offset % 8 for offset in range(PAGE_SIZE)]
_LOWEST_BIT: Final = [_lowest_bit(byte) for byte in range(256)]
_ALL_FREE: Final = bytearray([255] * (PAGE_SIZE // 8))
_ALL_BITS: Final = int.from_bytes(_ALL_FREE, "little")


@final
class FreeSet:
    """Slots `start..stop-1`, all free at first. Callers hold the lock."""

    __slots__ = (
        "_cyclic",
        "_descending",
        "_edges",
        "_full",
        "_holes",
        "_order",
        "_pages",
        "cursor",
        "start",
        "stop",
    )

    def __init__(self, start: int, stop: int, cyclic: bool) -> None:
        self.start: Final = start
        self.stop: Final = stop
        self.cursor = start
        self._cyclic: Final = cyclic
        self._holes: Final[list[int]] = []
        self._descending = True  # Whether `_holes` is known to be in that order.
        self._pages: Final[dict[int, bytearray]] = {}
        self._order: SortedList[int] | None = None  # The keys of `_pages`, once asked for.
        self._full: Final[set[int]] = set()
        self._edges: SortedList[int] = SortedList()  # A run's first, one past its last.

    def take_next(self) -> int:
        """Take the slot whose turn it is: the lowest, or the next in the cycle. NONE if full."""
        # The two common cases are spelt out for speed: a hole, and room in the cursor's page.
        while self._holes:
            if not self._descending:
                self._sort_holes()
            slot = self._holes.pop()
            try:
                page = self._pages[slot >> PAGE_SHIFT]
            except KeyError:
                page = self._page_for(slot)
            offset = slot & IN_PAGE
            at = _BYTE_AT[offset]
            bit = _BIT_AT[offset]
            byte = page[at]
            if byte & bit:  # It may have been taken by number since it was freed.
                page[at] = byte - bit
                return slot

        slot = self.cursor
        try:
            page = self._pages[slot >> PAGE_SHIFT]
        except KeyError:
            return self._take_from(slot)
        offset = slot & IN_PAGE
        at = _BYTE_AT[offset]
        bit = _BIT_AT[offset]
        byte = page[at]
        if not byte & bit:
            ahead = byte & -bit
            while not ahead:
                if at == LAST_BYTE:
                    return self._take_from(slot - offset + PAGE_SIZE)
                at += 1
                ahead = byte = page[at]
            bit = ahead & -ahead
            slot += 8 * at + _LOWEST_BIT[ahead] - offset
        if slot >= self.stop:
            return self._take_from(self.start)
        page[at], self.cursor = byte - bit, slot + 1
        return slot

    def upcoming(self) -> int:
        """The slot that `take_next` would take."""
        if not self._descending:
            self._sort_holes()
        while self._holes:
            if not self.is_live(self._holes[-1]):
                return self._holes[-1]
            self._holes.pop()
        if self.cursor < self.stop and not self.is_live(self.cursor):
            return self.cursor
        return self._next_in_cycle(self.cursor)

    def take(self, slot: int) -> bool:
        """Take this very slot, which must be in range. False if it is live."""
        page, offset = self._page_for(slot), slot & IN_PAGE
        if page[_BYTE_AT[offset]] & _BIT_AT[offset]:
            page[_BYTE_AT[offset]] -= _BIT_AT[offset]
            return True
        return False

    def release(self, slot: int) -> bool:
        """Free a slot, in range or not. False if it is not live."""
        number = slot >> PAGE_SHIFT
        try:
            page = self._pages[number]
        except KeyError:
            return False
        offset = slot & IN_PAGE
        at = _BYTE_AT[offset]
        bit = _BIT_AT[offset]
        byte = page[at]
        if byte & bit:
            return False
        page[at] = byte = byte + bit
        if not self._cyclic and slot < self.cursor:
            holes = self._holes
            if self._descending and holes and slot > holes[-1]:
                self._descending = False
            holes.append(slot)
            if len(holes) > MAX_HOLES:
                self._forget_holes()
        if self._full and number in self._full:
            self._toggle_full(number)
        if byte == 255 and page == _ALL_FREE:
            self._drop_page(number)
        return True

    def is_live(self, slot: int) -> bool:
        """Whether a slot, in range or not, is live."""
        page, offset = self._pages.get(slot >> PAGE_SHIFT, _ALL_FREE), slot & IN_PAGE
        return not page[_BYTE_AT[offset]] & _BIT_AT[offset]

    def next_free(self, slot: int) -> int:
        """The first free slot from `slot` on, or NONE. `slot` is at least `start`."""
        while slot < self.stop:
            number = slot >> PAGE_SHIFT
            free = self._free_bits(number)
            if ahead := free >> (slot & IN_PAGE):
                slot += _lowest_bit(ahead)
                return slot if slot < self.stop else NONE
            if not free and number not in self._full:
                self._toggle_full(number)
            number = number + 1 if free else self._edges[self._edges.bisect_right(number)]
            slot = number << PAGE_SHIFT
        return NONE

    def next_live(self, slot: int) -> int:
        """The first live slot from `slot` on, or NONE."""
        if not self._pages:
            return NONE
        if ahead := self._live_bits(slot >> PAGE_SHIFT) >> (slot & IN_PAGE):
            return slot + _lowest_bit(ahead)
        if self._order is None:
            self._order = SortedList(self._pages)
        after = self._order.bisect_right(slot >> PAGE_SHIFT)
        return (
            NONE if after == len(self._order) else self.next_live(self._order[after] << PAGE_SHIFT)
        )

    def live(self) -> list[int]:
        """Every live slot, in no order."""
        slots = []
        for number in self._pages:
            bits = self._live_bits(number)
            while bits:
                slots.append(number * PAGE_SIZE + _lowest_bit(bits))
                bits &= bits - 1
        return slots

    def free_flags(self, start: int, stop: int) -> bytes:
        """Up to a page's worth of slots as text, lowest first: `1` for free and `0` for live."""
        number = start >> PAGE_SHIFT
        bits = self._free_bits(number) | self._free_bits(number + 1) << PAGE_SIZE
        bits = bits >> (start & IN_PAGE) | 1 << 2 * PAGE_SIZE  # The top bit keeps leading zeros.
        return bin(bits)[: start - stop - 1 : -1].encode()

    def repair(self) -> int:
        """Forget every shortcut, however a call left it, and return how many slots are live."""
        self._order = None
        self._full.clear()
        self._edges = SortedList()
        self._holes.clear()
        if not self._cyclic:
            self.cursor = self.start
        for number in [number for number, page in self._pages.items() if page == _ALL_FREE]:
            del self._pages[number]
        return sum([self._live_bits(number).bit_count() for number in self._pages])

    def _next_in_cycle(self, start: int) -> int:
        slot = self.next_free(start)
        return self.next_free(self.start) if slot == NONE else slot

    def _take_from(self, start: int) -> int:
        slot = self._next_in_cycle(start)
        if slot != NONE:
            page, offset = self._page_for(slot), slot & IN_PAGE
            at = _BYTE_AT[offset]
            page[at], self.cursor = page[at] - _BIT_AT[offset], slot + 1
        return slot

    def _free_bits(self, number: int) -> int:
        return int.from_bytes(self._pages.get(number, _ALL_FREE), "little")

    def _live_bits(self, number: int) -> int:
        return self._free_bits(number) ^ _ALL_BITS

    def _toggle_full(self, number: int) -> None:
        self._full.symmetric_difference_update([number])
        for edge in (number, number + 1):  # An edge that two runs would share joins them.
            if edge in self._edges:
                self._edges.remove(edge)
            else:
                self._edges.add(edge)

    def _sort_holes(self) -> None:
        self._holes.sort(reverse=True)
        self._descending = True

    def _forget_holes(self) -> None:
        self.cursor = min(self._holes)
        self._holes.clear()

    def _page_for(self, slot: int) -> bytearray:
        number = slot >> PAGE_SHIFT
        if number not in self._pages:
            self._pages[number] = _ALL_FREE.copy()
            if self._order is not None:
                self._order.add(number)
        return self._pages[number]

    def _drop_page(self, number: int) -> None:
        del self._pages[number]
        if self._order is not None:
            self._order.remove(number)
        if not self._pages:  # Nothing is live: give back the tables, which never shrink.
            self._pages.clear()
            self._full.clear()
            if self._holes:
                self._forget_holes()

    def _check(self) -> None:  # pragma: no mutate block
        """Assert the invariants."""
        live = self.live()
        assert _ALL_FREE not in self._pages.values()
        assert all(self.start <= slot < self.stop for slot in live)
        assert self._order is None or list(self._order) == sorted(self._pages)
        assert not any(self._free_bits(number) for number in self._full)
        assert list(self._edges) == sorted(self._full ^ {number + 1 for number in self._full})
        assert self.start <= self.cursor <= self.stop
        assert len(self._holes) <= (0 if self._cyclic else MAX_HOLES)
        assert not self._descending or self._holes == sorted(self._holes, reverse=True)
        if not self._cyclic:
            below = {slot for slot in live if slot < self.cursor}
            assert below.union(self._holes) == set(range(self.start, self.cursor))
