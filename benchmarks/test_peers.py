"""The headline: bankalloc against the same allocator on other containers."""

from functools import cache

import pytest

from bankalloc import BankAllocator
from bankalloc.testing import check_allocator
from benchmarks.churn import BATCH, Churn
from benchmarks.peers import BitarrayPeer, EmptyCalls, RoaringPeer, SortedListPeer

SIZE = 2**20
PEERS = {"SortedList": SortedListPeer, "bitarray": BitarrayPeer, "pyroaring": RoaringPeer}
CONTESTANTS = {"bankalloc": BankAllocator, **PEERS, "empty calls": EmptyCalls}


@cache
def prepared(name, reuse, percent):
    wrapped = reuse == "cyclic" and percent == 95
    return Churn(CONTESTANTS[name](SIZE, 8, reuse=reuse), SIZE * percent // 100, SIZE * wrapped)


@pytest.mark.parametrize("name", CONTESTANTS)
@pytest.mark.parametrize("percent", [1, 95])
@pytest.mark.parametrize("reuse", ["cyclic", "lowest"])
def test_free_256_then_allocate_256(timed, name, reuse, percent):
    churn = prepared(name, reuse, percent)
    timed(("peers", f"{reuse}, {percent}% full", name), churn.in_batches, BATCH, churn.choose)
    assert len(churn.live) == SIZE * percent // 100


@pytest.mark.parametrize("reuse", ["cyclic", "lowest"])
@pytest.mark.parametrize("name", PEERS)
def test_a_peer_does_the_same_job(name, reuse):
    check_allocator(
        lambda size, banks, reserved: PEERS[name](size, banks, reuse=reuse),
        reuse=reuse,
        geometries=[(8, 8, 0), (40, 8, 0)],
        max_examples=10,
    )
