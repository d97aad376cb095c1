"""The headline: bankalloc against the same allocator on other containers."""

import pytest

import bankalloc
from bankalloc.testing import check_allocator
from benchmarks.builds import empty_calls
from benchmarks.churn import BATCH, Churn
from benchmarks.peers import BitarrayPeer, RoaringPeer, SortedListPeer
from tests.support import python_engine

SIZE = 2**20
PEERS = {"SortedList": SortedListPeer, "bitarray": BitarrayPeer, "pyroaring": RoaringPeer}
NAMES = ["native engine", "Python engine", *PEERS, "empty calls"]


def contestant(name):
    if name in ("native engine", "empty calls") and bankalloc.ENGINE != "native":
        pytest.skip("needs the native engine")
    if name == "empty calls":
        return empty_calls()
    return PEERS.get(name) or (python_engine() if "Python" in name else bankalloc).BankAllocator


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("percent", [1, 95])
@pytest.mark.parametrize("reuse", ["cyclic", "lowest"])
def test_free_and_alloc(timed, name, reuse, percent):
    live, wrapped = SIZE * percent // 100, reuse == "cyclic" and percent == 95
    churn = Churn(contestant(name)(SIZE, 8, reuse=reuse), live, SIZE * wrapped)
    timed(f"free and alloc, {reuse}, {percent}% full", name, churn.in_batches, BATCH, churn.choose)
    assert len(churn.live) == live


@pytest.mark.parametrize("reuse", ["cyclic", "lowest"])
@pytest.mark.parametrize("name", PEERS)
def test_a_peer_does_the_same_job(name, reuse):
    check_allocator(
        lambda size, banks, reserved: PEERS[name](size, banks, reuse=reuse),
        reuse=reuse,
        geometries=[(8, 8, 0), (40, 8, 0)],
        max_examples=10,
    )
