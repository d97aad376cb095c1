"""This commit beside another, with `make bench BASELINE=commit`."""

import copy
from functools import partial

import pytest

import bankalloc.study
from benchmarks.builds import baseline, command
from benchmarks.churn import BATCH, Churn
from tests.support import DATA

LISTING = DATA / "listings" / "two-devices-qp.txt"

pytestmark = pytest.mark.parametrize("version", ["baseline", "this"])


@pytest.fixture
def package(version):
    other = baseline()
    return bankalloc if version == "this" else other


@pytest.mark.parametrize("percent", [1, 95])
@pytest.mark.parametrize(
    "options",
    [{"reuse": "cyclic"}, {"reuse": "lowest"}, {"bank_masks": (9, 18, 36)}],
    ids=["cyclic", "lowest", "masks"],
)
def test_free_and_alloc(timed, package, version, options, percent):
    live = 2**20 * percent // 100
    churn = Churn(package.BankAllocator(2**20, **options), live)
    group = f"baseline: {options}, {percent}% full"
    timed(group, version, churn.in_batches, BATCH, churn.choose, target="<= 1")
    assert len(churn.allocator) == live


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


@pytest.mark.parametrize("with_cqs", [False, True], ids=["no CQs", "CQs"])
def test_device(timed, package, version, with_cqs):
    device = package.sim.Device()
    cq = device.create_cq() if with_cqs else None

    def run():
        for qp in [device.create_qp(send_cq=cq, recv_cq=cq) for _ in range(BATCH)]:
            device.destroy_qp(qp)

    group = f"baseline: a Device's create and destroy, {'with' if with_cqs else 'no'} CQs"
    timed(group, version, run, BATCH, rounds=10, target="<= 1")
    assert not device.qps
