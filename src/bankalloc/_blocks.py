"""The search for consecutive free IDs, which lie across all the banks.

It reads a window of IDs at a time, and doubles the window while it finds nothing. A narrow
one is read ID by ID. Once it is wide enough to pay for asking every bank, full and empty
stretches are passed in one step. A search starts where the last one for the same shape of
block ended, unless an ID below that has been freed since.
"""

from collections.abc import Callable
from typing import Final, final

from bankalloc._banks import Banks
from bankalloc._freeset import NONE, PAGE_SIZE

MAX_SHAPES: Final = 64
_NARROW: Final = 8  # IDs a bank, up to which a window is read ID by ID.


@final
class Blocks:
    """Takes blocks from the banks. Callers hold the lock."""

    def __init__(self, banks: Banks) -> None:
        self._banks: Final = banks
        self._searched: dict[tuple[int, int], int] = {}  # By count and align: none starts lower.

    def take(self, count: int, align: int) -> int:
        """Take the lowest `count` free IDs from a multiple of `align`. The first, or NONE."""
        banks = self._banks
        if banks.lowest_freed < banks.size:
            self._searched = {
                shape: min(start, banks.lowest_freed - shape[0] + 1)
                for shape, start in self._searched.items()
            }
            banks.lowest_freed = banks.size
        start = max(self._searched.pop((count, align), 0), banks.reserved)
        start = _find(banks, start, count, align)
        if len(self._searched) == MAX_SHAPES:
            del self._searched[next(iter(self._searched))]
        self._searched[count, align] = banks.size if start == NONE else start
        if start != NONE:
            banks.take_block(start, count)
        return start


def _find(banks: Banks, start: int, count: int, align: int) -> int:
    narrow = _NARROW * len(banks.slots)
    widest = PAGE_SIZE * len(banks.slots) if banks.layout.masks is None else 2 * narrow
    width = count
    while (start := _round_up(start, align)) + count <= banks.size:
        width = min(2 * width, widest)
        if width > narrow:
            start = _round_up(_first(banks, banks.next_free, start), align)
            blocker = _first(banks, banks.next_live, start)
            if start + count <= blocker:
                return start
            start = _round_up(blocker + 1, align)
        # The padding lets a block run on past the window. The next turn checks that part.
        gap = b"1" * min(count, width)
        flags, at = _free_flags(banks, start, width) + gap, 0
        while at < width and not flags.startswith(gap, at):
            at = _round_up(flags.find(gap, at), align)
        start += at
        if at + count <= width and start + count <= banks.size:
            return start
    return NONE


def _round_up(id: int, align: int) -> int:
    return id + -id % align


def _first(banks: Banks, find: Callable[[int, int], int], start: int) -> int:
    """The first ID from `start` on that `find` finds in any bank, or else the size."""
    found = [find(bank, min(start, banks.size)) for bank in range(len(banks.slots))]
    return min([id for id in found if id != NONE], default=banks.size)


def _free_flags(banks: Banks, start: int, width: int) -> bytes:
    """`width` IDs as text: `1` for free and `0` for live."""
    layout, count = banks.layout, len(banks.slots)
    if layout.masks is not None or width <= _NARROW * count:
        return b"".join([b"0" if banks.is_live(id) else b"1" for id in range(start, start + width)])
    flags = bytearray(width)
    for at in range(count):  # Without masks, the banks take turns.
        bank = layout.bank_of(start + at)
        first, stop = layout.slots_below(start, bank), layout.slots_below(start + width, bank)
        flags[at::count] = banks.slots[bank].free_flags(first, stop)
    return bytes(flags)
