"""The Python engine's free set, against a plain set."""

from itertools import count
from random import Random

from bankalloc._core.arguments import NONE
from bankalloc._core.freeset import PAGE_SIZE, FreeSet


def test_searches_agree_with_a_plain_set_as_pages_fill_and_empty():
    random, slots, taken = Random(1), FreeSet(), set()
    for _ in range(150):
        start = random.randrange(6 * PAGE_SIZE)
        run = set(range(start, start + random.choice([1, 5, 2 * PAGE_SIZE])))
        if random.random() < 0.5:
            for slot in run - taken:
                slots.take(slot)
            taken |= run
        else:
            assert {slot for slot in run if slots.release(slot)} == run & taken
            taken -= run
        for slot in (0, start, start - start % PAGE_SIZE, random.randrange(9 * PAGE_SIZE)):
            assert slots.is_taken(slot) == (slot in taken)
            assert slots.next_free(slot) == next(n for n in count(slot) if n not in taken)
            assert slots.next_taken(slot) == min((n for n in taken if n >= slot), default=NONE)
        assert sorted(slots.taken()) == sorted(taken)
        slots.check()
