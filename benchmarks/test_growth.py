"""How time grows with live IDs, banks and the size of a device."""

from functools import cache

import pytest

from bankalloc import BankAllocator
from bankalloc.sim import Device
from bankalloc.study import compare
from benchmarks.churn import BATCH, Churn

REUSE = ["cyclic", "lowest"]


@cache
def prepared(live, banks, reuse, pattern):
    return Churn(BankAllocator(2**24, banks, reuse=reuse), live)


@pytest.mark.parametrize("live", [10_000, 100_000, 1_000_000])
@pytest.mark.parametrize("reuse", REUSE)
def test_more_live_ids(timed, reuse, live):
    churn = prepared(live, 8, reuse, None)
    timed(("live", reuse, live), churn.in_batches, BATCH, churn.choose)
    assert len(churn.allocator) == live


@pytest.mark.parametrize("banks", [8, 1024])
@pytest.mark.parametrize("pattern", ["in_batches", "one_by_one"])
@pytest.mark.parametrize("reuse", REUSE)
def test_more_banks(timed, reuse, pattern, banks):
    churn = prepared(100_000, banks, reuse, pattern)
    key = "banks", f"{reuse}, {pattern.replace('_', ' ')}", banks
    timed(key, getattr(churn, pattern), BATCH, churn.choose)
    assert len(churn.allocator) == 100_000


@cache
def device_with(others):
    device = Device()
    ctx = device.open_context()
    for _ in range(others):
        device.create_qp(ctx)
    return device


@pytest.mark.parametrize("others", [1000, 100_000])
def test_closing_a_context_beside_many_qps(timed, others):
    device = device_with(others)

    def client():
        ctx = device.open_context()
        for _ in range(8):
            device.create_qp(ctx)
        return (ctx,), {}

    assert len(timed(("close", others), device.close_context, 1, client)) == 8


@pytest.mark.parametrize("count", [500, 5000])
def test_more_blocks(timed, count):
    def take():
        allocator = BankAllocator(2**20)
        return [allocator.alloc_block(4, align=8) for _ in range(count)]

    assert timed(("blocks", count), take, 1, rounds=1)[-1].start == 8 * (count - 1)


@pytest.mark.parametrize("steps", [20_000, 200_000])
def test_optimum_on_a_longer_trace(benchmark, figures, steps):
    clients = steps // (2000 if benchmark.disabled else 20)
    arguments = [f"grow:clients={clients}"], ["optimum"]
    (result,) = benchmark.pedantic(compare, arguments, rounds=2)
    if not benchmark.disabled:
        figures.laps["optimum", steps].append(benchmark.stats.stats.min)
    assert result.affinity == 1
