"""What `among` and `bank_masks` cost."""

from functools import cache

import pytest

from bankalloc import BankAllocator
from benchmarks.churn import BATCH, Churn

MASKS = {"none": None, "middle bits": (0x8, 0x10, 0x20), "an XOR hash": (0x9, 0x12, 0x24)}


@pytest.mark.parametrize("banks", ["all", "pair"])
def test_among(timed, banks):
    def fill():
        alloc = BankAllocator.for_qpn().alloc
        if banks == "all":
            return [alloc() for _ in range(10_000)]
        return [alloc(among=(2, 3)) for _ in range(10_000)]

    assert len(set(timed(("among", banks), fill, 10_000, rounds=3))) == 10_000


@cache
def prepared(masks):
    return Churn(BankAllocator(2**20, reuse="cyclic", bank_masks=MASKS[masks]), 100_000)


@pytest.mark.parametrize("masks", MASKS)
def test_masks(timed, masks):
    churn = prepared(masks)
    timed(("masks", masks), churn.in_batches, BATCH, churn.choose)
    assert len(churn.allocator) == 100_000
