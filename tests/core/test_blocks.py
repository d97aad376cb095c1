"""`alloc_block` remembers how far it has searched. That must never show in a result."""

from random import Random
from unittest import mock

import pytest

from bankalloc import BankAllocator, NoSpaceError
from bankalloc._core.freeset import FreeSet
from tests.core.support import answer, calls_among_holes, lowest_block
from tests.support import python_only


class Live(set):
    reserved, size = 3, 700


@pytest.mark.parametrize(
    "banks", [{"num_banks": n} for n in (1, 3, 8, 100)] + [{"bank_masks": (9, 18, 36)}]
)
def test_blocks_stay_the_lowest_among_frees_and_other_shapes(banks):
    random, live = Random(str(banks)), Live()
    allocator = BankAllocator(live.size, reserved=live.reserved, **banks)
    for _ in range(1500):
        if random.random() < 0.6:
            shape = random.choice([(4, 8), (4, 1), (2, 3), (40, 1), (1, random.randint(1, 200))])
            block = answer(allocator.alloc_block, *shape)
            assert block == lowest_block(live, *shape)
            live.update(() if block is NoSpaceError else block)
        elif live:
            start = random.choice(sorted(live))
            ids = live.intersection(range(start, start + random.choice([1, 1, 9, 60])))
            live -= ids
            allocator.free_many(ids) if len(ids) > 1 else allocator.free(start)
    allocator._check()


def test_a_block_avoids_retired_ids_and_takes_them_once_they_are_freed():
    allocator = BankAllocator(16)
    allocator.retire(allocator.claim(2))
    assert allocator.alloc_block(4) == range(3, 7)
    allocator.free(2)
    assert allocator.alloc_block(3) == range(3)


@pytest.mark.parametrize("seed", range(4))
def test_notes_on_earlier_searches_never_hide_a_block(seed):
    allocator = BankAllocator([5000, 20_000][seed % 2], reserved=1 + 700 * (seed // 2))
    assert sum(call[0] == "block" for call, _ in calls_among_holes(allocator, seed)) > 200


@python_only
def test_neither_more_shapes_nor_a_low_free_make_a_search_walk_the_holes_again():
    allocator = BankAllocator(2**30)
    for id in range(0, 40_000, 2):
        allocator.claim(id)
    allocator.alloc_block(2, 4)
    with mock.patch.object(
        FreeSet, "next_taken", autospec=True, side_effect=FreeSet.next_taken
    ) as step:
        for n in range(100):
            allocator.free(allocator.claim(2 * n + 1))
            allocator.alloc_block(2 + n, 4)
    assert step.call_count < 100 * 200  # One walk has 10,000 steps.
