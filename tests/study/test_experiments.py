"""Seeds, intervals, baselines and executors."""

from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import pytest

from bankalloc import BankAllocWarning
from bankalloc.sim import Banked, Event, Geometry
from bankalloc.study import Summary, compare, events, summarize
from tests import subclasses
from tests.support import DATA


def made_up(strategy, values):
    (result,) = compare({"w": []}, {strategy: "ida"})
    return [replace(result, seed=s, imbalance=value, geometry=None) for s, value in values.items()]


def test_only_synthetic_workloads_run_on_each_seed():
    results = compare(["nvme", "channels"], ["ida", "banked"], seed=5, seeds=2)
    assert [result.seed for result in results] == [None, None, 5, 5, 6, 6]
    assert compare(["grow"], ["cyclic"], seeds=2)[1] == compare(["grow"], ["cyclic"], seed=1)[0]


def test_the_interval_is_students():
    (summary,) = summarize(made_up("a", {0: 1, 1: 2, 2: None, 3: 6}))
    margin = 4.302653 * (7 / 3) ** 0.5
    assert (summary.runs, summary.mean) == (3, 3)
    assert (summary.low, summary.high) == pytest.approx((3 - margin, 3 + margin))
    assert summarize(made_up("a", {0: 2})) == [Summary("w", "a", 1, 2, None, None)]
    assert summarize(made_up("a", {0: None})) == [Summary("w", "a", 0, None, None, None)]


def test_differences_are_paired_by_seed():
    results = made_up("a", {0: 1, 1: 5, 2: None}) + made_up("b", {2: 9, 1: 5.5, 0: 1.5, 3: 7})
    assert summarize(results, baseline="a") == [
        Summary("w", "a", 2, 0, 0, 0),
        Summary("w", "b", 2, 0.5, 0.5, 0.5),
    ]
    with pytest.raises(ValueError, match="'c' must be one of the strategies: a, b"):
        summarize(results, baseline="c")
    with pytest.raises(ValueError, match="unknown metric 'source'"):
        summarize(results, "source")


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(ThreadPoolExecutor, marks=pytest.mark.slow),
        lambda count: ProcessPoolExecutor(count, get_context("spawn")),
    ],
)
def test_an_executor_changes_neither_results_nor_order_nor_warnings(make):
    def run(executor):
        workloads = {
            "a": "grow:clients=9",
            "late": DATA / "faults" / "untracked-qps.events",
            "once": events("channels:peers=2"),
            "kept": list(events("channels:peers=3")),
        }
        strategies = ["adaptive:slack=1,2,3,4,5,6,7,8", subclasses.Counted, "optimum"]
        with pytest.warns(BankAllocWarning, match="numbered 0") as caught:
            results = compare(workloads, strategies, seeds=2, history=True, executor=executor)
        assert len(caught) == 1
        return results

    with make(2) as executor:
        assert run(executor) == run(None)


def test_a_failure_cancels_the_runs_that_wait():
    futures = []

    class FirstFails(Executor):
        def submit(self, work, *arguments):
            futures.append(Future())
            if len(futures) == 1:
                futures[0].set_exception(KeyError())
            return futures[-1]

    with pytest.raises(KeyError):
        compare(["grow"], ["ida"], seeds=3, executor=FirstFails())
    assert [future.cancelled() for future in futures] == [False, True, True]


def test_a_churns_default_steps_grow_in_a_worker_too():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert compare(["churn:live=2000"], ["ida"], executor=executor)[0].peak_live > 1960


DEVICES = [Geometry(), Geometry(qp_banks=16, cq_banks=8)]


def test_a_sweep_gives_the_results_of_its_single_runs_in_order():
    def run(geometry, wait, executor=None):
        workloads = {"a": "grow:clients=3", "b": events("nvme")}
        return compare(
            workloads, ["ida", "adaptive"], geometry, time_wait=wait, seeds=2, executor=executor
        )

    singly = [row for geometry in DEVICES for wait in (0, 7) for row in run(geometry, wait)]
    with ThreadPoolExecutor(2) as pool:
        assert (
            run(DEVICES, (0, 7, 7.0))
            == run(iter(DEVICES), [0, 7], pool)
            == sorted(singly, key=lambda r: r.workload)
        )
    assert compare(["near-full"], ["ida"])[0].geometry == Geometry(num_qps=256)


def test_a_misfit_or_a_bad_list_is_an_error_before_anything_runs():
    class Unused(Banked):
        def alloc_qpn(self, request):
            raise AssertionError

    for strategy in ("hns-limit-bank", "optimum"):
        with pytest.raises(ValueError, match="not 6 and 4"):
            compare(["nvme"], [Unused, strategy], [Geometry(), Geometry(qp_banks=6)])
    with pytest.raises(ValueError, match="at least one value"):
        compare(["nvme"], [Unused], time_wait=[])
    with pytest.raises(TypeError, match="must be a Geometry, not 16"):
        compare(["nvme"], [Unused], [Geometry(), 16])


def test_unlike_runs_are_never_pooled():
    results = compare(["servers"], ["banked", "ida"], DEVICES, time_wait=[0, 500])
    results += compare(["servers"], ["banked", "ida"], weight="events")
    assert [(s.runs, s.mean, s.geometry, s.time_wait, s.weight) for s in summarize(results)] == [
        (1, r.imbalance, r.geometry, r.time_wait, r.weight) for r in results
    ]
    assert {s.mean for s in summarize(results, baseline="banked")[::2]} == {0}


def test_like_runs_on_one_seed_are_pooled_and_paired_in_their_order():
    results = [
        r for a, b in ((1, 2), (5, 6)) for r in made_up("a", {None: a}) + made_up("b", {None: b})
    ]
    assert summarize(results, baseline="a") == [
        Summary("w", "a", 2, 0, 0, 0),
        Summary("w", "b", 2, 1, 1, 1),
    ]


@pytest.mark.parametrize("baseline", [None, "ida"])
def test_a_run_that_is_given_twice_counts_once(baseline):
    results = compare(["nvme", "churn:live=16:steps=200"], ["ida", "cyclic"], seeds=3)
    assert summarize(results * 2, baseline=baseline) == summarize(results, baseline=baseline)
    with pytest.raises(ValueError, match=r"two different results are of cyclic on churn.* seed 2"):
        summarize([*results, replace(results[-1], failures=1)], baseline=baseline)


def test_equal_results_without_a_seed_keep_the_others_paired():
    runs = ((1, 2), (1, 4), (5, 7))
    results = [r for a, b in runs for r in made_up("a", {None: a}) + made_up("b", {None: b})]
    assert [(s.runs, s.mean) for s in summarize(results, baseline="a")] == [(3, 0), (3, 2)]


def test_runs_without_a_seed_all_count_unless_all_are_equal():
    def run(count, strategy="ida", **options):
        trace = [Event("create_qp", str(n)) for n in range(count)]
        return compare({"w": trace}, [strategy], **options)[0]

    runs = [run(count) for count in (1, 1, 1, 9)]
    assert [(s.runs, s.mean) for s in summarize(runs, "peak_live")] == [(4, 3)]
    assert summarize([run(5), run(5, history=True)])[0].runs == 1
    _, against = summarize([*runs, *[run(1, "banked")] * 4], "peak_live", baseline="ida")
    assert (against.runs, against.mean) == (4, -2)
