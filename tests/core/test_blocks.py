"""`alloc_block` remembers how far it has searched. That must never show in a result."""

from random import Random

import pytest

from bankalloc import BankAllocator, NoSpaceError
from bankalloc._blocks import MAX_SHAPES
from tests.core.test_allocator_model import answer, lowest_block


class Live(set):
    reserved, size = 3, 700


@pytest.mark.parametrize("banks", [1, 3, 8, 100])
def test_blocks_stay_the_lowest_among_frees_and_other_shapes(banks):
    random, live = Random(banks), Live()
    allocator = BankAllocator(live.size, banks, reserved=live.reserved)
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
    assert len(allocator._blocks._searched) == MAX_SHAPES


def test_a_search_goes_on_from_the_last_block_or_the_lowest_free():
    allocator = BankAllocator(2**20)
    for _ in range(100):
        last = allocator.alloc_block(4, align=8)
    assert allocator._blocks._searched == {(4, 8): last.start}
    allocator.free(402)
    allocator.alloc_block(1)
    assert allocator._blocks._searched == {(4, 8): 399, (1, 1): 4}
