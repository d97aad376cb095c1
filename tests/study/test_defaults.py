"""With no option given, a figure answers the question that was asked."""

import ctypes
import os
import platform
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest

from bankalloc import BankAllocator, NoSpaceError
from bankalloc.formats import write_trace
from bankalloc.sim import Banked, BitmapScan, Device, Event, Geometry, Hooks, as_strategy, replay
from bankalloc.study import bench, compare, events, explain
from tests.support import DATA

BURST = DATA / "faults" / "an-hour-then-a-burst.csv"


def test_an_hour_outweighs_a_burst():
    (result,), found = compare([BURST], ["hns-affinity"]), explain(BURST, "hns-affinity")
    assert (result.imbalance, result.affinity_floor, result.weight) == (4, 4, "time")
    assert (found.imbalance, found.weight) == (4, "time")
    assert round(compare([BURST], ["hns-affinity"], weight="events")[0].imbalance, 2) == 1.43


@pytest.mark.parametrize(("workload", "weight"), [("nvme", "time"), ("perftest", "events")])
def test_each_workload_runs_on_its_own_clock(workload, weight):
    options = {"strategies": ["ida", "optimum"], "time_wait": 2, "history": True}
    assert compare([workload], **options) == compare([workload], weight=weight, **options)


def test_where_no_time_passes_samples_count_once_and_a_wait_never_ends():
    frozen = [replace(event, time=7) for event in events("nvme")]
    assert explain(frozen) == explain(frozen, weight="events")
    (result,) = compare({"w": frozen}, ["ida"], time_wait=2)
    assert (result.weight, result.reuses) == ("events", 0)
    assert compare({"w": frozen}, ["ida"], weight="time")[0].imbalance is None


def test_times_that_begin_late_still_count_for_a_wait():
    late = [Event("create_qp", str(n), time=n if n > 10_000 else None) for n in range(10_003)]
    (result,) = compare({"w": late}, ["ida"], time_wait=2)
    assert (result.weight, result.wait_unit) == ("time", "time")


@pytest.mark.parametrize("strategy", ["ida", "hns-context"])
def test_a_record_gives_back_its_reuses_and_failures(strategy):
    small, random = Geometry(num_qps=24, num_cqs=4), Random(0)
    device, qpns, refused = Device(strategy, small, time_wait=2, record=True), [], 0
    for step in range(400):
        device.advance(step / 10)
        refused += 1
        with suppress(NoSpaceError):
            if step % 50 == 0:
                cq = device.create_cq()
            else:
                qpns.append(device.create_qp(send_cq=cq).qpn)
            refused -= 1
        if device.qps and random.random() < 0.8:
            device.destroy_qp(random.choice(list(device.qps.values())))
    (result,) = compare({"run": device.events}, [strategy], small, time_wait=device.time_wait)
    assert (result.failures, result.reuses) == (refused, len(qpns) - len(set(qpns)))
    assert min(result.failures, result.reuses) > 20
    outcomes = replay(device.events, Device(strategy, small, time_wait=2))
    assert [o.number for o in outcomes if o.event.op == "create_qp" and o.created] == qpns
    assert compare({"run": device.events}, ["actual"])[0].failures == refused


@pytest.mark.parametrize("kind", ["qp", "cq"])
def test_a_refused_create_that_another_strategy_grants_gives_no_figure(kind, tmp_path):
    device = Device(geometry=Geometry(num_qps=9, num_cqs=1), record=True)
    with suppress(NoSpaceError):
        for _ in range(2):
            getattr(device, f"create_{kind}")()
    write_trace(device.events, path := tmp_path / "run.csv")
    for workload in (device.events, path, f"nvme+{path}:rate=5"):
        with pytest.raises(ValueError, match=r"banked grants.*run the model under this strategy"):
            explain(workload, "banked")
    kept = [event for event in device.events if event.name != "refused"]
    assert compare({"run": kept}, ["banked"])[0].failures == 0


def test_a_record_gives_back_a_run_with_rollbacks():
    class Firmware(Hooks):
        fails = True

        def post_create_qp(self, _):
            if self.fails:
                raise TimeoutError

        post_create_cq = post_open_context = post_create_qp

    device = Device(hooks=(hooks := Firmware()), record=True)
    for call in (device.open_context, device.create_cq, device.create_qp):
        with pytest.raises(TimeoutError):
            call()
    assert [(e.name, e.qpn) for e in device.events[-2:]] == [
        ("rolled-back", 8),
        ("rolled-back", None),
    ]
    hooks.fails = False
    run = [device.create_qp().qpn for _ in range(3)]
    outcomes = list(replay(device.events, twin := Device()))
    assert ([outcome.number for outcome in outcomes[6:]], run[0]) == (run, 16)
    assert twin.open_context().id == device.open_context().id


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


class Closes(BankAllocator):
    live = 0

    def __init__(self, size, num_banks, reserved):
        super().__init__(size, num_banks, reserved=reserved)
        Closes.live += 1

    def close(self):
        Closes.live -= 1


CLOSES = as_strategy(Closes)


def test_a_users_allocator_is_closed_however_a_run_ends():
    compare(["nvme"], [CLOSES], [Geometry(), Geometry(qp_banks=4)], time=True)
    explain("nvme", CLOSES)
    with pytest.raises(ValueError, match="unknown QP"):
        compare({"w": [Event("destroy_qp", "q")]}, [CLOSES])
    assert Closes.live == 0


class Mallocs(BankAllocator):
    def __init__(self, size, num_banks, reserved):
        super().__init__(size, num_banks, reserved=reserved)
        self.libc = ctypes.CDLL(None)
        self.libc.malloc.restype = ctypes.c_void_p
        self.table, self.other = self.libc.malloc(64_000), bytes(128_000)

    def close(self):
        self.libc.free(ctypes.c_void_p(self.table))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs mallinfo2")
def test_memory_from_malloc_counts_once_beside_pythons():
    *_, mallocs, closes = bench([Mallocs, Closes], size=1024, live=64, time_wait=0)
    assert mallocs.bytes_per_id - closes.bytes_per_id == pytest.approx(1000 + 2000, 0.05)


def test_memory_that_cannot_be_measured_is_none():
    tracemalloc.start()
    try:
        *_, banked, closes = bench([Closes], size=64, live=8, time_wait=0)
    finally:
        tracemalloc.stop()
    assert (banked.bytes_per_id > 0, closes.bytes_per_id) == (True, None)


def test_short_connections_do_not_hide_the_long_lived_qps_that_spilled():
    (result,) = compare([DATA / "running" / "twin.events.gz"], ["adaptive:slack=1.5"])
    assert round(result.affinity, 2) == 0.73


SMALL_BLOCKS = """
import numpy
from bankalloc import BankAllocator
from bankalloc.study import bench

def holding(block):
    class Holds(BankAllocator):
        def __init__(self, size, num_banks, reserved):
            super().__init__(size, num_banks, reserved=reserved)
            self.blocks = [block() for _ in range(1000)]
    return Holds

kinds = [lambda: None, lambda: bytes(367), lambda: numpy.zeros(400, "u1")]
*_, none, plain, arrays = bench(list(map(holding, kinds)), size=2048, live=1000, time_wait=0)
print(plain.bytes_per_id - none.bytes_per_id, arrays.bytes_per_id - none.bytes_per_id)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs mallinfo2")
@pytest.mark.parametrize("allocator", ["default", "malloc"])
def test_small_blocks_count_once_wherever_they_come_from(allocator):
    environment = os.environ | {"PYTHONMALLOC": allocator}
    printed = subprocess.check_output([sys.executable, "-c", SMALL_BLOCKS], env=environment)
    assert list(map(float, printed.split())) == pytest.approx([400, 400 + 112], rel=0.1)


def test_a_number_that_was_rolled_back_does_not_wait_in_a_replay(tmp_path):
    class Flaky(Hooks):
        def post_create_qp(self, qp):
            if random.random() < 0.3:
                raise TimeoutError

    small, random = Geometry(num_qps=24), Random(0)
    device = Device("ida", small, hooks=Flaky(), time_wait=3, record=True)
    for step in range(300):
        device.advance(step / 10)
        with suppress(NoSpaceError, TimeoutError):
            device.destroy_qp(device.create_qp())
    write_trace(device.events, path := tmp_path / "run.csv")
    outcomes = list(replay(events(path), Device("ida", small, time_wait=3)))
    assert [each.number for each in outcomes] == [event.qpn for event in device.events]
    ida, actual = compare([path], ["ida", "actual"], small, time_wait=3, history=True)
    assert (ida.history, ida.failures) == (actual.history, actual.failures)
    assert ida.failures > 20
