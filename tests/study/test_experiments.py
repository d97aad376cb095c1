"""Seeds, intervals, baselines and executors."""

from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict, replace
from multiprocessing import get_context

import pytest

from bankalloc import BankAllocWarning
from bankalloc.study import Summary, compare, events, summarize
from tests import subclasses
from tests.support import DATA


def made_up(strategy, values):
    (result,) = compare({"w": []}, {strategy: "ida"})
    return [replace(result, seed=seed, imbalance=value) for seed, value in values.items()]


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
            "late": DATA / "recordings" / "late-start.events",
            "once": events("channels:peers=2"),
            "kept": list(events("channels:peers=3")),
        }
        strategies = ["adaptive:slack=1,2,3,4,5,6,7,8", subclasses.Counted, "optimum"]
        with pytest.warns(BankAllocWarning, match="began late") as caught:
            results = compare(workloads, strategies, seeds=2, history=True, executor=executor)
        assert len(caught) == 1
        return list(map(asdict, results))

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
