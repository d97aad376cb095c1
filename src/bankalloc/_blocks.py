"""The search for consecutive free IDs, which lie across all the banks."""

from collections.abc import Callable

from bankalloc._freeset import NONE, PAGE_SIZE, FreeSet


def slots_below(id: int, bank: int, num_banks: int) -> int:
    """How many of a bank's IDs are below `id`: also its first slot from `id` on."""
    return (id - bank + num_banks - 1) // num_banks


def find_block(banks: list[FreeSet], start: int, stop: int, count: int, align: int) -> int:
    """The lowest multiple of `align` that begins `count` free IDs in `start..stop-1`, or NONE.

    Empty and full stretches cost nothing. Elsewhere the search reads a stripe at a time:
    the same page of every bank, woven back into the order of the IDs.
    """
    width = PAGE_SIZE * len(banks)
    gap = b"1" * min(count, width)
    while True:
        start = _round_up(_first(FreeSet.next_free, banks, start, stop), align)
        if start + count > stop:
            return NONE
        blocker = _first(FreeSet.next_live, banks, start, stop)
        if blocker >= start + count:
            return start
        # The padding lets a block run on past the stripe. The next turn checks that part.
        base = blocker - blocker % width
        stripe = _stripe(banks, blocker // width) + gap
        start = _round_up(blocker + 1, align)
        while start < base + width and not stripe.startswith(gap, start - base):
            start = _round_up(base + stripe.find(gap, start - base), align)


def _round_up(id: int, align: int) -> int:
    return id + -id % align


def _first(find: Callable[[FreeSet, int], int], banks: list[FreeSet], id: int, stop: int) -> int:
    """The first ID from `id` on that `find` finds in any bank, or else `stop`."""
    for bank, slots in enumerate(banks):
        slot = find(slots, slots_below(id, bank, len(banks)))
        if slot != NONE:
            stop = min(stop, slot * len(banks) + bank)
    return stop


def _stripe(banks: list[FreeSet], number: int) -> bytearray:
    stripe = bytearray(PAGE_SIZE * len(banks))
    for bank, slots in enumerate(banks):
        stripe[bank :: len(banks)] = slots.picture(number)
    return stripe
