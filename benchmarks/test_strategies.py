"""BankAllocator against Ida, and then every strategy through Device."""

from functools import cache

import pytest

from bankalloc import BankAllocator, Ida
from bankalloc.formats import read_trace
from bankalloc.sim import STRATEGIES, Device, replay
from benchmarks.churn import BATCH, Churn
from tests.support import BUNDLED

ALLOCATORS = {"BankAllocator": lambda: BankAllocator(2**20), "Ida": Ida}
SPACES = {"churn": (100_000, 0), "fragmented": (100_000, 200_000)}


@cache
def prepared(name, space):
    return Churn(ALLOCATORS[name](), *SPACES[space])


@cache
def mixed():
    return list(read_trace(BUNDLED / "mixed.csv"))


@pytest.mark.parametrize("name", ALLOCATORS)
def test_fill(timed, name):
    def fill():
        alloc = ALLOCATORS[name]().alloc
        return [alloc() for _ in range(10_000)]

    assert timed(("ida", "fill", name), fill, 10_000, rounds=3) == list(range(10_000))


@pytest.mark.parametrize("name", ALLOCATORS)
@pytest.mark.parametrize("space", SPACES)
def test_churn(timed, name, space):
    # Lowest-first reuse heals a fragmented space, so there every lap starts afresh.
    churn = prepared(name, space) if space == "churn" else Churn(ALLOCATORS[name](), *SPACES[space])
    timed(("ida", space, name), churn.in_batches, BATCH, churn.choose)
    assert len(churn.allocator) == 100_000


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_recording_through_the_device(timed, strategy):
    def play():
        return sum(outcome.status == "ok" for outcome in replay(mixed(), Device(strategy)))

    assert timed(("device", strategy), play, len(mixed()), rounds=1) == len(mixed())
