import tracemalloc
from dataclasses import replace
from itertools import groupby

import pytest

from bankalloc.sim import STRATEGIES, Banked, Event, Geometry
from bankalloc.study import WORKLOADS, Result, compare, explain
from bankalloc.study._metrics import MAX_HISTORY
from tests.study.support import WORKED
from tests.support import BUNDLED


def one(events, strategy="ida", geometry=None, **options):
    (result,) = compare({"w": events}, [strategy], geometry, **options)
    return result


def test_every_metric_on_a_worked_example():
    result = one(WORKED, geometry=Geometry(num_qps=11), history=True)
    assert replace(result, history=()) == Result(
        *("w", "ida"),
        imbalance=1.0,
        cq_imbalance=1.0,
        peak_live=3,
        peak_spread=1,
        reuses=1,
        min_reuse_distance=0,
        highest_qpn=10,
        send_affinity=(1 + 2 + 2 + 1 + 1) / (1 + 2 + 2 + 1 + 2),
        affinity=(1 + 1 + 1) / (1 + 2 + 2 + 1 + 2),
        failures=1,
        probes_per_alloc=1.0,
        ns_per_event=None,
        source="trace",
        history=(),
        affinity_floor=1.0,
        peak_bank_load=1,
        peak_cq_bank_load=1,
        geometry=Geometry(num_qps=11),
    )
    samples = [(events, sum(loads)) for events, loads in result.history]
    assert samples == [(5, 1), (6, 2), (7, 3), (9, 2), (10, 3), (11, 1)]


def test_imbalance_is_a_ratio_of_sums():
    # Two banks: the loads go (1, 0), (1, 1), (2, 1), (2, 0).
    events = [*(Event("create_qp", name) for name in "abc"), Event("destroy_qp", "b")]
    result = one(events, geometry=Geometry(qp_banks=2))
    assert (result.imbalance, result.peak_spread) == (6 / 5, 2)
    kernel_cqs = [Event("create_cq", name) for name in "abc"]
    assert one(kernel_cqs, "hns-context").cq_imbalance == (1 + 2 + 3) / 3


def test_reuse_distance_counts_the_qpns_in_between():
    loop = [Event("create_qp", "q"), Event("destroy_qp", "q")] * 5
    result = one(loop, "banked", Geometry(num_qps=32))
    assert (result.reuses, result.min_reuse_distance) == (2, 2)


def test_what_does_not_exist_is_none():
    result = one([Event("create_qp", "gsi", type="GSI")])
    assert (result.imbalance, result.highest_qpn, result.probes_per_alloc) == (None, None, None)
    assert one(WORKED, geometry=Geometry(qp_banks=6)).affinity is None


def test_only_banking_gives_balance_and_late_reuse_together():
    ida, cyclic, banked = compare(["survivors"], ["ida", "cyclic", "banked"])
    assert (ida.min_reuse_distance, cyclic.reuses, banked.reuses) == (0, 0, 0)
    assert max(ida.imbalance, banked.imbalance) < 1.05
    assert cyclic.imbalance > 7


def test_on_the_recordings_all_three_are_about_as_even():
    results = compare(["mixed", "perftest", "nvme"], ["ida", "cyclic", "banked"])
    assert all(1.005 < result.imbalance < 1.075 for result in results)
    assert {result.source for result in results} == {"recorded"}


@pytest.mark.parametrize("seed", range(3))
def test_near_full_wraps_and_fails(seed):
    (result,) = compare(["near-full"], ["banked"], seed=seed)
    assert min(result.failures, result.reuses) > 0


def test_the_seed_alone_decides_a_synthetic_workload():
    first, again, other = (compare(["churn"], ["cyclic"], seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_scans_probe_more_than_banked_on_a_fragmented_space():
    results = compare(["churn"], ["banked", "bitmap-scan", "shared-ida"])
    assert [result.probes_per_alloc > 1 for result in results] == [False, True, True]


def test_paths_classes_and_generators_go_where_names_do():
    class Mine(Banked):
        pass

    by_name, by_path = compare(["nvme", BUNDLED / "nvme.events"], [Mine])
    assert by_path == replace(by_name, workload="nvme (2)", source="trace")
    assert by_name.strategy == "Mine"
    results = compare({"once": iter(WORKED)}, STRATEGIES, time=True)
    assert [(r.peak_live, r.ns_per_event > 0) for r in results] == [(4, True)] * len(STRATEGIES)


def test_the_defaults_leave_out_what_the_banks_do_not_suit():
    with pytest.warns(UserWarning, match="left out hns-affinity, hns-context"):
        results = compare(WORKLOADS, geometry=Geometry(64, qp_banks=6))
    assert len(results) == 3 * len(WORKLOADS)


def test_history_is_thinned_and_keeps_its_end():
    history = one([Event("create_qp", str(n)) for n in range(10_002)], history=True).history
    assert MAX_HISTORY / 2 <= len(history) <= MAX_HISTORY + 1
    assert [events for events, _ in (history[0], history[-1])] == [1, 10_002]


def test_a_lone_function_is_a_strategy():
    def mine(geometry):
        return Banked(geometry)

    assert [result.strategy for result in compare("nvme", mine)] == ["mine"]


def test_a_live_qp_costs_each_strategy_little_more_than_two_entries_of_a_dict():
    def peak(strategies):
        tracemalloc.start()
        try:
            compare(["grow:clients=550"], strategies)  # About 10,000 QPs.
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert (peak(["ida", "cyclic", "banked"]) - peak(["ida"])) / 2 / 10_000 < 130


def test_progress_moves_while_the_trace_is_read_and_while_each_strategy_plays():
    calls = []

    class Logged(Banked):
        def alloc_qpn(self, request):
            calls.append("played")
            return super().alloc_qpn(request)

    events = [Event("create_qp", str(n)) for n in range(3000)]
    compare({"w": events}, {"a": Logged, "b": Logged}, progress=lambda _, done: calls.append(done))
    steps = [step for step, _ in groupby(calls)]
    counts = [step for step in steps if step != "played"]
    assert (counts, counts[-1]) == (sorted(counts), 3000)
    assert min(steps.index("played"), steps.count("played") // 2) > 3


def test_a_sweep_reads_its_workload_once():
    geometries = [Geometry(), Geometry(qp_banks=4)]
    results = compare({"once": iter(WORKED)}, ["ida"], geometries, time_wait=[0, 1])
    assert [result.peak_live for result in results] == [4] * 4


def test_many_banks_take_no_more_memory_than_a_few():
    def peak(banks):
        tracemalloc.start()
        try:
            # `ida` has no banks of its own, so only what the study holds for them counts.
            explain("grow:clients=200", "ida", Geometry(qp_banks=banks))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4096) < peak(8) + 2e6  # A byte for each bank and event would be 16 MB.


def test_a_client_that_reconnects_gets_its_qpn_back_after_one_banks_numbers():
    client = [Event("create_qp", "q"), Event("destroy_qp", "q")] * 9000
    (result,) = compare({"client": client}, ["banked"], Geometry(num_qps=65536))
    assert result.min_reuse_distance == 8190
