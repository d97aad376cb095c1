"""The search for consecutive free IDs, which lie across all the banks."""

from bankalloc._freeset import NONE, PAGE_SIZE, FreeSet


def slots_below(id: int, bank: int, num_banks: int) -> int:
    """How many of a bank's IDs are below `id`: also its first slot from `id` on."""
    return (id - bank + num_banks - 1) // num_banks


def find_block(banks: list[FreeSet], start: int, stop: int, count: int, align: int) -> int:
    """The lowest multiple of `align` that begins `count` free IDs in `start..stop-1`, or NONE.

    Empty stretches cost nothing. Elsewhere the search reads a stripe at a time: the
    same page of every bank, woven back into the order of the IDs.
    """
    width = PAGE_SIZE * len(banks)
    gap = b"1" * min(count, width)
    start = _round_up(start, align)
    while start + count <= stop:
        blocker = _next_live(banks, start)
        if blocker == NONE or blocker >= start + count:
            return start
        # The padding lets a block run on past the stripe. The next turn checks that part.
        base = blocker - blocker % width
        stripe = _stripe(banks, blocker // width) + gap
        start = _round_up(blocker + 1, align)
        while start < base + width and not stripe.startswith(gap, start - base):
            start = _round_up(base + stripe.find(gap, start - base), align)
    return NONE


def _round_up(id: int, align: int) -> int:
    return id + -id % align


def _next_live(banks: list[FreeSet], id: int) -> int:
    num_banks = len(banks)
    slots = [banks[bank].next_live(slots_below(id, bank, num_banks)) for bank in range(num_banks)]
    ids = [slot * num_banks + bank for bank, slot in enumerate(slots) if slot != NONE]
    return min(ids, default=NONE)


def _stripe(banks: list[FreeSet], number: int) -> bytearray:
    stripe = bytearray(PAGE_SIZE * len(banks))
    for bank, slots in enumerate(banks):
        stripe[bank :: len(banks)] = slots.picture(number)
    return stripe
