"""The C library, called from C++, against what a model would write instead."""

from ctypes import c_void_p

import pytest

from benchmarks.builds import c_peers
from benchmarks.churn import BATCH

SIZE, BATCHES = 2**20, 16
CONTESTANTS = ["three-level bitmap", "bankalloc.c", "flat bitmap", "std::set"]


def churn_on(name, reuse, percent):
    """The function that chooses what to free, and the one that makes the calls."""
    peers, cyclic = c_peers(), reuse == "cyclic"
    fills = SIZE * percent // 100, SIZE if cyclic and percent == 95 else 0
    churn = c_void_p(peers.churn_new(CONTESTANTS.index(name), SIZE, cyclic, *fills))

    def choose():
        peers.churn_choose(churn, BATCHES)
        return (), {}

    return choose, lambda: peers.churn_run(churn)


@pytest.mark.parametrize("name", CONTESTANTS)
@pytest.mark.parametrize("percent", [1, 95])
@pytest.mark.parametrize("reuse", ["cyclic", "lowest"])
def test_free_and_alloc(timed, name, reuse, percent):
    choose, run = churn_on(name, reuse, percent)
    choose_too, ours = churn_on("bankalloc.c", reuse, percent)
    for _ in range(20):  # Each run gives a hash of its IDs.
        choose(), choose_too()
        assert run() == ours()
    timed(f"from C, {reuse}, {percent}% full", name, run, BATCHES * BATCH, choose, rounds=10)
