"""This commit beside another, with `make bench BASELINE=commit`."""

import copy
import pickle
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

import bankalloc.study
from benchmarks.builds import baseline, command
from benchmarks.churn import BATCH, Churn
from tests.support import DATA, python_engine

LISTING = DATA / "listings" / "two-devices-qp.txt"

pytestmark = pytest.mark.parametrize("version", ["baseline", "this"])


@pytest.fixture
def package(version):
    other = baseline()
    return bankalloc if version == "this" else other


@pytest.mark.parametrize("percent", [1, 95])
@pytest.mark.parametrize(
    "options",
    [{"reuse": "cyclic"}, {"reuse": "lowest"}, {"bank_masks": (9, 18, 36)}, {"num_banks": 1024}],
    ids=["cyclic", "lowest", "masks", "1,024 banks"],
)
@pytest.mark.parametrize("engine", ["native", "Python"])
def test_free_and_alloc(timed, package, version, engine, options, percent):
    if engine == "Python":
        package = python_engine(Path(package.__file__).parents[1])
    live = 2**20 * percent // 100
    churn = Churn(package.BankAllocator(2**20, **options), live)
    group = f"baseline: {engine}, {options}, {percent}% full"
    target = "<= 0.9" if "reuse" in options else "<= 1"
    timed(group, version, churn.in_batches, BATCH, churn.choose, rounds=10, target=target)
    assert len(churn.allocator) == live


CALLS = {
    "alloc among two": lambda a, _: a.free(a.alloc((2, 3))),
    "retire": lambda a, _: (a.retire(id := a.alloc()), a.free(id)),
    "claim": lambda a, _: a.free(a.claim(77_777)),
    "alloc_block": lambda a, _: a.free_many(a.alloc_block(4, 8)),
    "an Ida's alloc": lambda _, ida: ida.free(ida.alloc()),
    "an Ida's alloc_range": lambda _, ida: ida.free(ida.alloc_range(5000, 99_999)),
}


@pytest.mark.parametrize("call", CALLS)
def test_other_calls(timed, package, version, call):
    allocator = package.BankAllocator.for_qpn()
    allocator.alloc_many(10_000)
    ida = package.Ida()
    for _ in range(10_000):
        ida.alloc()

    def run(call=CALLS[call]):
        for _ in range(BATCH):
            call(allocator, ida)

    timed(f"baseline: {call}, and a free", version, run, BATCH, target="<= 1")
    assert len(allocator) == len(ida) == 10_000


@pytest.mark.parametrize("call", ["alloc_many", "free_many", "deepcopy of 10", "deepcopy of 5000"])
def test_batches_and_copies(timed, package, version, call):
    def setup():
        a = package.BankAllocator.for_qpn()
        if call == "alloc_many":
            return (a.alloc_many, 5000), {}
        ids = a.alloc_many(10 if call.endswith("10") else 5000)
        return (a.free_many, ids) if call == "free_many" else (copy.deepcopy, a), {}

    result = timed(f"baseline: {call}", version, lambda f, x: f(x), 1, setup, target="<= 1")
    assert (result is None) == (call == "free_many")


@pytest.mark.parametrize("workload", ["mixed", "servers", "churn"])
def test_compare(timed, package, version, workload):
    def run():
        return package.study.compare([workload])

    group = f"baseline: compare {workload}"
    assert len(timed(group, version, run, rounds=1, laps=15, target="<= 1")) == 5


@pytest.mark.parametrize("form", ["recording", "csv"])
@pytest.mark.parametrize(("name", "speedup"), [("compare", 2), ("explain", 1.6)])
def test_a_command_on_a_host(timed, package, version, host, name, speedup, form):
    run = partial(command, package, name, getattr(host, form))
    group = f"baseline: bankalloc {name}, on a {form} with 20,000 live QPs"
    target = f"<= {1 / speedup}"
    assert "imbalance" in timed(group, version, run, host.events, rounds=1, laps=3, target=target)


@pytest.mark.parametrize(
    ("arguments", "target"),
    [(["compare"], "<= 1"), (["--version"], "<= 1.11"), (["inspect", LISTING], "<= 1.11")],
    ids=["compare", "version", "inspect"],
)
def test_a_quick_command(timed, package, version, arguments, target):
    run = partial(command, package, *arguments)
    assert timed(
        f"baseline: bankalloc {arguments[0]}", version, run, rounds=1, laps=9, target=target
    )


@pytest.mark.parametrize(
    ("strategy", "case", "speedup"),
    [
        ("banked", "a shared CQ", 1.8),
        ("banked", "no CQ", 1.8),
        ("hns-context", "a shared CQ", 1.8),
        ("adaptive", "a shared CQ", 1),
        ("banked", "a record", 1.5),
        ("banked", "hooks", 1),
        ("banked", "a CQ for each QP", 1),
    ],
)
def test_device(timed, package, version, strategy, case, speedup):
    class Firmware(package.sim.Hooks):
        def post_create_qp(self, qp):
            pass

        def pre_destroy_qp(self, qp):
            pass

    def setup():
        hooks = Firmware() if case == "hooks" else None
        device = package.sim.Device(strategy, hooks=hooks, record=case == "a record")
        ctx = device.open_context()
        return (device, ctx, None if case == "no CQ" else device.create_cq(ctx)), {}

    def with_one_cq(device, ctx, cq):
        for qp in [device.create_qp(ctx, send_cq=cq, recv_cq=cq) for _ in range(BATCH)]:
            device.destroy_qp(qp)
        return device

    def with_own_cqs(device, ctx, _):
        cqs = (device.create_cq(ctx) for _ in range(BATCH))
        for qp in [device.create_qp(ctx, send_cq=cq, recv_cq=cq) for cq in cqs]:
            device.destroy_qp(qp)
            device.destroy_cq(qp.send_cq)
        return device

    run = with_own_cqs if case == "a CQ for each QP" else with_one_cq
    group = f"baseline: a create and a destroy, {strategy}, {case}"
    device = timed(group, version, run, BATCH, setup, rounds=10, target=f"<= {1 / speedup:.3}")
    assert not device.qps


def test_a_pickle_of_a_record(timed, package, version):
    device = package.sim.Device(record=True)
    for _ in range(10_000):
        device.destroy_qp(device.create_qp())
    modules = getattr(package, "own_modules", {})

    def run():
        with mock.patch.dict(sys.modules, modules):  # Pickle finds a class by its module's name.
            return pickle.loads(pickle.dumps(device))

    group = "baseline: pickle and load a Device, for each recorded event"
    assert len(timed(group, version, run, 20_000, rounds=1, laps=5, target="<= 1").events) == 20_000
