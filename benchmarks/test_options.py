"""What each option and each kind of call costs."""

import copy
from random import Random

import pytest

from bankalloc import BankAllocator, Ida
from benchmarks.churn import BATCH, Churn

MIDDLE, HASHED = (0x8, 0x10, 0x20), (0x9, 0x12, 0x24)
OPTIONS = {
    "default": lambda: BankAllocator(2**24),
    "Ida": Ida,
    "masks on middle bits": lambda: BankAllocator(2**24, bank_masks=MIDDLE),
    "masks of an XOR hash": lambda: BankAllocator(2**24, bank_masks=HASHED),
    "1,024 banks": lambda: BankAllocator(2**24, 1024),
    "cyclic": lambda: BankAllocator(2**24, reuse="cyclic"),
    "cyclic, 1,024 banks": lambda: BankAllocator(2**24, 1024, reuse="cyclic"),
}


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("pattern", ["in_batches", "one_by_one"])
def test_option(timed, pattern, option):
    churn, group = Churn(OPTIONS[option](), 100_000), f"options, {pattern.replace('_', ' ')}"
    timed(group, option, getattr(churn, pattern), BATCH, churn.choose, target="<= 1.3")
    assert len(churn.allocator) == 100_000


@pytest.mark.parametrize("call", ["alloc()", "alloc(among=(2, 3))"])
def test_among(timed, call):
    def fill():
        alloc = BankAllocator.for_qpn().alloc
        if call == "alloc()":
            return [alloc() for _ in range(10_000)]
        return [alloc(among=(2, 3)) for _ in range(10_000)]

    assert len(set(timed("among", call, fill, 10_000, rounds=3, target="<= 1.7"))) == 10_000


@pytest.mark.parametrize("call", ["alloc_many", "free_many"])
def test_batch(timed, call):
    def setup():
        allocator = BankAllocator.for_qpn()
        return (allocator, 5000 if call == "alloc_many" else allocator.alloc_many(5000)), {}

    def run(allocator, argument):
        getattr(allocator, call)(argument)
        return allocator

    done = timed("batches, for each ID", call, run, 5000, setup, rounds=3)
    assert len(done) == (5000 if call == "alloc_many" else 0)


@pytest.mark.parametrize("live", [10, 10_000])
def test_deepcopy(timed, live):
    allocator = BankAllocator.for_qpn()
    allocator.alloc_many(live)
    twin = timed("deepcopy", f"{live:,} live", lambda: copy.deepcopy(allocator), rounds=3)
    assert len(twin) == live


@pytest.mark.parametrize("masks", [None, MIDDLE, HASHED], ids=["no masks", "middle", "XOR"])
def test_first_block_in_fragmented_space(timed, masks):
    allocator = BankAllocator(2**20, bank_masks=masks)
    for id in Random(1).sample(range(100_000), 50_000):
        allocator.claim(id)
    group, name = "the first alloc_block(32), 50,000 scattered IDs", f"masks {masks}"
    block = timed(group, name, lambda a: a.alloc_block(32), 1, copier(allocator), rounds=1)
    assert block.start > 99_000


def copier(allocator):
    return lambda: ((copy.copy(allocator),), {})


def test_a_block_after_a_low_free(timed):
    allocator = BankAllocator(2**21)
    allocator.free_many(allocator.alloc_many(1_000_000)[1::2])
    allocator.alloc_block(4)

    def free_a_low_id():
        allocator.free(allocator.claim(1))
        return (4,), {}

    group = "alloc_block(4) after one low free"
    block = timed(group, "500,000 holes", allocator.alloc_block, 1, free_a_low_id, rounds=1, laps=5)
    assert block.start > 999_999
