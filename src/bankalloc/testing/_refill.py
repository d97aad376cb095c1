"""Fill a table, empty it and fill it again, in a loop that is tight enough for a million IDs.

The loop has no model and writes no line of script for a call. It only counts the calls that are
right. To report a wrong one, the ordinary checker repeats those calls, and then makes the next.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress

from bankalloc._core.layout import layout_for
from bankalloc.testing._calls import Caller, Subject
from bankalloc.testing._cases import Dimensions


class Refill:
    """A refill fills a table until an alloc is refused, frees each ID, and fills it again."""

    def __init__(self, subject: Subject, dims: Dimensions, caller: Caller) -> None:
        self._subject = subject
        self._caller = caller
        self._size, num_banks, self._first = dims
        self._layout = layout_for(num_banks, subject.masks)
        self._room = self._size - self._first
        self._is_live = bytearray(self._room)
        self.length = 3 * self._room + 2

    def live_ids(self) -> Iterator[int]:
        return compress(range(self._first, self._size), self._is_live)

    def frees_at(self, call: int) -> bool:
        return self._room < call <= 2 * self._room

    def right_calls(self, count: int) -> Iterator[None]:
        """Make the first `count` calls, and yield after each. Stop at one that is wrong."""
        with suppress(Exception):
            for calls in self._fill, self._overfill, self._empty, self._fill, self._overfill:
                length = min(count, 1 if calls == self._overfill else self._room)
                if length:
                    yield from calls(length)
                count -= length

    def _fill(self, count: int) -> Iterator[None]:
        layout = self._layout
        first = self._first
        is_live = self._is_live
        loads = [layout.slots_below(first, bank) for bank in range(layout.num_banks)]
        # A balanced fill meets the banks' loads in ascending order, until each bank is full.
        spans = [range(load, layout.slots_below(self._size, n)) for n, load in enumerate(loads)]
        alloc = self._caller.method_for_loop("alloc", count, "")
        for least in sorted(chain(*spans))[:count]:
            id = alloc()
            bank = layout.bank_of(id)
            if id < first or is_live[id - first]:  # An ID past the end raises by itself.
                raise ValueError
            if loads[bank] != least and self._subject.balanced:
                raise ValueError
            is_live[id - first] = True
            loads[bank] += 1
            yield

    def _overfill(self, count: int) -> Iterator[None]:
        self._caller.refuse("alloc", why="the table is full", judge=lambda _: [])
        yield

    def _empty(self, count: int) -> Iterator[None]:
        free = self._caller.method_for_loop("free", count, f"{self._first} + n")
        for place in range(count):
            if self._subject.not_allocated.matches(free(self._first + place)):
                raise ValueError
            self._is_live[place] = False
            yield
