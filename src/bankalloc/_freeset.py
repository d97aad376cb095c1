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

With p pages, taking or releasing a slot is O(1), or amortised O(log p) where it meets
a full page. Finding the next live slot is amortised O(log p).

A SortedList of free runs would be shorter, but pays for a sorted insert on every call.
A byte for each slot is simpler too, but a million of them miss the processor's cache.
A flat bitmap takes memory for the whole range, and is searched in linear time.
"""

from typing import Final, final

from sortedcontainers import SortedList

# Slot s is in page `s >> 10`, at byte `s >> 3 & 127`, and is bit `s & 7` of that byte.
PAGE_SIZE: Final = 1024
MAX_HOLES: Final = 512
NONE: Final = -1


def _lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


_BIT: Final = [1 << n for n in range(8)]
_LOWEST_BIT: Final = [_lowest_bit(byte) for byte in range(256)]
_ALL_FREE: Final = bytearray([255] * (PAGE_SIZE // 8))
_ALL_BITS: Final = int.from_bytes(_ALL_FREE, "little")


@final
class FreeSet:
    """Slots `start..stop-1`, all free at first. Callers hold the lock."""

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
        self._edges: Final[SortedList[int]] = SortedList()  # A run's first, one past its last.

    def take_next(self) -> int:
        """Take the slot whose turn it is: the lowest, or the next in the cycle. NONE if full."""
        while self._holes:
            if not self._descending:
                self._holes.sort(reverse=True)
                self._descending = True
            slot = self._holes.pop()
            if self.take(slot):  # It may have been taken by number since it was freed.
                return slot

        # The common case, spelt out for speed: the cursor's own page has room.
        slot = self.cursor
        page = self._pages.get(slot >> 10)
        if page is not None:
            at = slot >> 3 & 127
            byte = page[at]
            ahead = byte >> (slot & 7)
            while not ahead and at < 127:
                at += 1
                ahead = byte = page[at]
                slot = (slot | 7) + 1
            slot += _LOWEST_BIT[ahead]
            if ahead and slot < self.stop:
                page[at] = byte - _BIT[slot & 7]
                self.cursor = slot + 1
                return slot

        slot = self.next_free(self.cursor)
        if slot == NONE:
            slot = self.next_free(self.start)
        if slot != NONE:
            self.take(slot)
            self.cursor = slot + 1
        return slot

    def take(self, slot: int) -> bool:
        """Take this very slot, which must be in range. False if it is live."""
        page = self._pages.get(slot >> 10)
        if page is None:
            page = self._add_page(slot >> 10)
        at, bit = slot >> 3 & 127, _BIT[slot & 7]
        byte = page[at]
        if byte & bit:
            page[at] = byte - bit
            return True
        return False

    def release(self, slot: int) -> bool:
        """Free a slot, in range or not. False if it is not live."""
        page = self._pages.get(slot >> 10)
        if page is None:
            return False
        at, bit = slot >> 3 & 127, _BIT[slot & 7]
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
        if self._full and slot >> 10 in self._full:
            self._toggle_full(slot >> 10)
        if byte == 255 and page == _ALL_FREE:
            self._drop_page(slot >> 10)
        return True

    def is_live(self, slot: int) -> bool:
        """Whether a slot, in range or not, is live."""
        return not self._pages.get(slot >> 10, _ALL_FREE)[slot >> 3 & 127] & _BIT[slot & 7]

    def next_free(self, slot: int) -> int:
        """The first free slot from `slot` on, or NONE. `slot` is at least `start`."""
        while slot < self.stop:
            number = slot >> 10
            free = self._free_bits(number)
            if ahead := free >> (slot & 1023):
                slot += _lowest_bit(ahead)
                return slot if slot < self.stop else NONE
            if not free and number not in self._full:
                self._toggle_full(number)
            number = number + 1 if free else self._edges[self._edges.bisect_right(number)]
            slot = number << 10
        return NONE

    def next_live(self, slot: int) -> int:
        """The first live slot from `slot` on, or NONE."""
        if ahead := self._live_bits(slot >> 10) >> (slot & 1023):
            return slot + _lowest_bit(ahead)
        if self._order is None:
            self._order = SortedList(self._pages)
        after = self._order.bisect_right(slot >> 10)
        return NONE if after == len(self._order) else self.next_live(self._order[after] << 10)

    def live(self) -> list[int]:
        """Every live slot, in no order."""
        slots = []
        for number in self._pages:
            bits = self._live_bits(number)
            while bits:
                slots.append(number * PAGE_SIZE + _lowest_bit(bits))
                bits &= bits - 1
        return slots

    def picture(self, number: int) -> bytes:
        """A page as text, lowest slot first: `1` for free and `0` for live."""
        return bin(self._free_bits(number))[2:].zfill(PAGE_SIZE)[::-1].encode()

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

    def _forget_holes(self) -> None:
        self.cursor = min(self._holes)
        self._holes.clear()

    def _add_page(self, number: int) -> bytearray:
        page = self._pages[number] = _ALL_FREE.copy()
        if self._order is not None:
            self._order.add(number)
        return page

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
