"""`alloc_block` remembers how far it has searched. That must never show in a result."""

from random import Random

import pytest

from bankalloc import BankAllocator, NoSpaceError
from tests.core.test_allocator_model import answer, lowest_block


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
