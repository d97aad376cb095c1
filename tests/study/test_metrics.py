"""`compare` and `explain` against the definitions, on a `Device`."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bankalloc import BankAllocWarning
from bankalloc.sim import (
    STRATEGIES,
    Banked,
    BitmapScan,
    Event,
    Geometry,
)
from bankalloc.study import compare, explain
from tests.study import oracle
from tests.support import DATA

CASES = given(
    events=oracle.timed_traces(),
    strategy=st.sampled_from(list(STRATEGIES)),
    geometry=st.sampled_from(
        [
            Geometry(),
            Geometry(19, 6, 3),
            Geometry(70, qp_bank_masks=[9, 2, 32]),
            Geometry(qp_banks=6, cq_banks=2),
            Geometry(40, 9, qp_banks=3, cq_banks=3),
        ]
    ),
    weight=st.sampled_from(["events", "time", None]),
)


@CASES
def test_balance_and_its_floor_are_as_defined(events, strategy, geometry, weight):
    assume(any(event.time is not None for event in events))
    assume(strategy != "hns-limit-bank" or geometry.qp_banks == 8)
    assume(weight or not oracle.clock_misses_the_load(events))
    k = geometry.qp_banks // geometry.cq_banks
    (result,) = compare({"w": events}, [strategy], geometry, weight=weight, history=True)
    found = oracle.samples(events, strategy, geometry, weight)
    assert result.history == tuple((played, loads) for played, _, loads, _ in found)
    assert result.imbalance == oracle.over_even_share(found, lambda _, loads: max(loads))
    assert result.affinity_floor == oracle.over_even_share(found, partial(oracle.floor, k=k))
    assert result.peak_bank_load == max((max(loads) for _, _, loads, _ in found), default=0)
    for name, cqs in ("send_affinity", ["send_cq"]), ("affinity", ["send_cq", "recv_cq"]):
        assert getattr(result, name) == oracle.affinity(found, cqs, k)
    if result.send_affinity == 1 and result.imbalance:
        assert result.affinity_floor <= result.imbalance


@CASES
def test_shares_are_as_defined(events, strategy, geometry, weight):
    assume(any(event.time is not None for event in events))
    assume(strategy != "hns-limit-bank" or geometry.qp_banks == 8)
    assume(weight or not oracle.clock_misses_the_load(events))
    found = oracle.samples(events, strategy, geometry, weight)
    contexts, cqs = Counter(), Counter()
    for _, qps, loads, each in found:
        for qp in qps:
            if loads[qp.bank] == max(loads) and each:
                contexts[qp.ctx] += each / loads.count(max(loads))
                cqs[qp.send_cq] += each / loads.count(max(loads))
    explanation = explain(events, strategy, geometry, weight=weight)
    for rows, charges in ((explanation.contexts, contexts), (explanation.cqs, cqs)):
        expected = [charge / charges.total() for _, charge in charges.most_common()]
        assert [row.share for row in rows] == pytest.approx(expected)
    worst = max(found, key=lambda sample: max(sample[2]) - min(sample[2]), default=None)
    assert (worst and (worst[0], worst[2])) == (
        explanation.worst and (explanation.worst.event, explanation.worst.loads)
    )


def test_an_explanation_tells_apart_objects_that_reuse_a_name():
    job = [Event("create_cq", "x", "c"), Event("create_qp", "q", "c", send_cq="x")]
    events = [Event("open_ctx", "c", pid=1, comm="a"), *job, Event("close_ctx", "c", time=5)]
    events += [Event("open_ctx", "c", pid=2, comm="b"), *job, Event("create_qp", "k", time=6)]
    found = explain(events, "banked", weight="events")
    assert [(row.ctx, row.pid, row.comm) for row in found.contexts] == [
        ("c", 2, "b"),
        ("c", 1, "a"),
        (None, None, None),
    ]
    assert [(row.name, row.bank, row.peak_qps) for row in found.cqs[:2]] == [("x", 0, 1)] * 2
    assert (found.worst.event, found.worst.time) == (3, 5)


def test_by_time_a_sample_counts_for_as_long_as_it_lasts():
    # Two banks: (1, 0) for 1 s, (1, 1) for none, (2, 1) for 2 s, and (2, 0) for 7 s.
    events = [
        Event("create_qp", name, time=time) for name, time in zip("abc", (10, 11, 9), strict=True)
    ]
    events += [Event("destroy_qp", "b", time=13), Event("create_cq", "x", time=20)]
    (result,) = compare({"w": events}, ["ida"], Geometry(qp_banks=2), weight="time")
    assert (result.imbalance, result.cq_imbalance, result.affinity_floor) == (19 / 12, None, None)


@pytest.mark.parametrize("gap", [1e-6, 0])
def test_a_state_that_lasts_outlives_the_thinning_of_a_history(gap):
    burst = [Event("create_qp", str(n), time=n // 5002 * 1000 + n * gap) for n in range(12_000)]
    (result,) = compare({"w": burst}, ["banked"], history=True)
    assert {5002, 10_004, 12_000} <= {events for events, _ in result.history}
    assert len(result.history) + 1 == len(result.history_times) < 4100


def test_a_workload_without_times_is_named_or_left_out():
    for workloads in (["nvme", "churn"], {"churn": [Event("create_qp", "q")]}):
        with pytest.raises(ValueError, match="cannot weigh churn by time"):
            compare(workloads, weight="time")
    with pytest.warns(BankAllocWarning, match="left out mixed, perftest, grow.*no times"):
        results = compare(strategies=["ida"], weight="time")
    assert [r.workload for r in results] == ["nvme", "mpi", "perftest-jobs", "servers", "storage"]
    with pytest.raises(ValueError, match="weight must be"):
        compare(["nvme"], weight="seconds")


def test_a_strategy_sees_owners_and_is_held_to_its_numbers():
    seen = []

    class Wrong(Banked):
        def alloc_qpn(self, request):
            seen.append((request.ctx.comm, request.send_cq.ctx is request.ctx))
            return 8

    with pytest.raises(Exception, match="QPN from strategy Wrong, 8, is already live") as caught:
        compare(["perftest-jobs"], [Wrong])
    assert seen == [("ib_write_bw", True)] * 2
    assert caught.value.__notes__[0].startswith("while replaying perftest-jobs.events, line ")


@pytest.mark.parametrize("probes", [None, "3", -1, float("nan")])
def test_senseless_probes_are_the_strategys_fault(probes):
    with pytest.raises(ValueError, match="the probes of strategy Odd must be a count"):
        compare(["nvme"], [type("Odd", (Banked,), {"probes": probes})])


def test_a_stop_iteration_is_the_strategys_fault():
    class Spent(Banked):
        def alloc_qpn(self, request):
            return next(iter(()))

    with pytest.raises(RuntimeError, match=r"strategy Spent.* raised StopIteration"):
        compare({"w": [replace(Event("create_qp", "q"), time=1)]}, [Spent])


def test_probes_are_not_guessed_for_a_subclass_with_its_own_search():
    def alloc_qpn(self, request):
        return super(type(self), self).alloc_qpn(request)

    own = {"alloc_qpn": alloc_qpn}
    strategies = [
        type("Searches", (Banked,), own),
        type("Counts", (Banked,), own | {"probes": 3}),
        type("Inherits", (Banked,), {}),
        type("Scans", (BitmapScan,), own),
    ]
    *probes, scans = [result.probes_per_alloc for result in compare(["nvme"], strategies)]
    assert (probes, scans > 1) == ([None, 3, 1], True)


def test_short_connections_do_not_hide_the_long_lived_qps_that_spilled():
    (result,) = compare([DATA / "running" / "twin.events.gz"], ["adaptive:slack=1.5"])
    assert round(result.affinity, 2) == 0.73
