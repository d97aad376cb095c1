"""How time grows with live IDs, blocks and the size of a device or a trace."""

import pytest

from bankalloc import BankAllocator
from bankalloc.sim import Device
from bankalloc.study import compare
from benchmarks.churn import BATCH, Churn


@pytest.mark.parametrize("live", [10_000, 100_000, 1_000_000])
@pytest.mark.parametrize("reuse", ["cyclic", "lowest"])
def test_more_live_ids(timed, reuse, live):
    churn = Churn(BankAllocator(2**24, reuse=reuse), live)
    timed(f"more live IDs, {reuse}", f"{live:,}", churn.in_batches, BATCH, churn.choose)
    assert len(churn.allocator) == live


@pytest.mark.parametrize("others", [1000, 100_000])
def test_closing_a_context_beside_many_qps(timed, others):
    device = Device()
    for _ in range(others):
        device.create_qp()

    def client():
        ctx = device.open_context()
        for _ in range(8):
            device.create_qp(ctx)
        return (ctx,), {}

    assert (
        len(timed("close_context", f"{others:,} other QPs", device.close_context, 1, client)) == 8
    )


@pytest.mark.parametrize("count", [500, 5000])
def test_more_blocks(timed, count):
    def take():
        allocator = BankAllocator(2**20)
        return [allocator.alloc_block(4, align=8) for _ in range(count)]

    blocks = timed("alloc_block(4, align=8), for each", f"{count:,} calls", take, count, rounds=1)
    assert blocks[-1].start == 8 * (count - 1)


@pytest.mark.parametrize("shapes", [64, 65, 1024])
def test_blocks_of_more_shapes(timed, shapes):
    wanted = [(1 + n % shapes // 4, 1 << n % 4) for n in range(10_000)]

    def take():
        allocator = BankAllocator(2**24)
        return [allocator.alloc_block(*shape) for shape in wanted]

    group = "alloc_block, by how many counts and alignments it sees"
    blocks = timed(group, f"{shapes:,} shapes", take, len(wanted), rounds=1, laps=5)
    assert [len(block) for block in blocks] == [count for count, _ in wanted]


@pytest.mark.parametrize("events", [5000, 50_000])
def test_optimum_on_a_longer_trace(benchmark, timed, events):
    workload = f"grow:clients={events // (1000 if benchmark.disabled else 20)}"

    def run():
        return compare([workload], ["optimum"])

    (result,) = timed("optimum on grow", f"{events:,} events", run, rounds=1, laps=2)
    assert result.affinity == 1
