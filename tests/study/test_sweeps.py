"""`compare` runs on several seeds, devices and waits, here or on an executor."""

from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from bankalloc import BankAllocWarning
from bankalloc.sim import Banked, Geometry
from bankalloc.study import compare, events
from tests import subclasses
from tests.study.support import DEVICES
from tests.support import DATA


def test_only_synthetic_workloads_run_on_each_seed():
    results = compare(["nvme", "channels"], ["ida", "banked"], seed=5, seeds=2)
    assert [result.seed for result in results] == [None, None, 5, 5, 6, 6]
    assert compare(["grow"], ["cyclic"], seeds=2)[1] == compare(["grow"], ["cyclic"], seed=1)[0]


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
