"""Time-wait, against a slow model and through every front end."""

import copy
import pickle
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bankalloc import InUseError, NoSpaceError
from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import STRATEGIES, Banked, Device, Event, Geometry, replay
from bankalloc.study import compare, events, explain
from bankalloc.testing import traces
from tests import subclasses
from tests.sim.support import FirmwareError, Spy, fail
from tests.support import DATA

SMALL = Geometry(num_qps=29, num_cqs=8, reserved_qps=3)


class SlowModel:
    """Looks at every QPN for every create."""

    def __init__(self, strategy, wait):
        self.strategy, self.wait, self.now = strategy, wait, 0
        self.live, self.destroyed_at, self.last = set(), {}, {}

    def waiting(self):
        due = {qpn: time + self.wait for qpn, time in self.destroyed_at.items()}
        return {qpn: time for qpn, time in due.items() if self.now < time}

    def create(self):
        free = sorted(set(range(3, 29)) - self.live - set(self.waiting()))
        if not free:
            return None
        bank = None
        if self.strategy not in ("ida", "cyclic"):
            loads = [qpn % 8 for qpn in [0, 1, 2, *self.live]]
            bank = min(sorted({qpn % 8 for qpn in free}), key=loads.count)
            free = [qpn for qpn in free if qpn % 8 == bank]
        cursor = bank if self.strategy == "banked" else None
        cycles = self.strategy in ("banked", "cyclic", "bitmap-scan")
        later = [qpn for qpn in free if cycles and qpn > self.last.get(cursor, -1)]
        qpn = self.last[cursor] = (later or free)[0]
        self.live.add(qpn)
        return qpn


@pytest.mark.parametrize("wait", [0, 1, 2.5, 9])
@pytest.mark.parametrize("strategy", ["ida", "cyclic", "banked", "bitmap-scan", "shared-ida"])
def test_a_device_follows_the_slow_model(strategy, wait):
    device, model = Device(strategy, SMALL, time_wait=wait), SlowModel(strategy, wait)
    random = Random(1)
    for step in range(1500):
        if (roll := random.random()) < 0.15:
            time = max(model.now + random.choice([-1, 0, 0.5, 1, 2]), 0)
            device.advance(time)
            model.now = max(model.now, time)
        elif roll < (0.7 if step % 300 < 150 else 0.4):
            if (expected := model.create()) is None:
                with pytest.raises(NoSpaceError):
                    device.create_qp()
            else:
                assert device.create_qp().qpn == expected
        elif model.live:
            qpn = random.choice(sorted(model.live))
            device.destroy_qp(device.qps[qpn])
            model.live.remove(qpn)
            model.destroyed_at[qpn] = model.now
        assert (device.now, dict(device.waiting)) == (model.now, model.waiting())
        if step % 97 == 0:
            device = pickle.loads(pickle.dumps(device)) if step % 2 else copy.copy(device)


@pytest.mark.parametrize("strategy", [*STRATEGIES, "adaptive:slack=1"])
def test_waiting_numbers_are_not_load(strategy):
    plain, waiting = (compare(["servers"], [strategy], time_wait=wait)[0] for wait in (0, 500))
    assert (plain.imbalance == waiting.imbalance) == (strategy != "ida")


def test_the_strategy_is_told_at_the_destroy_and_when_the_number_is_due():
    class Told(Banked):
        def retire_qpn(self, qpn):
            calls.append(("retire", qpn))
            super().retire_qpn(qpn)

        def free_qpn(self, qpn):
            calls.append(("free", qpn))
            super().free_qpn(qpn)

    for wait, expected in [(0, ["free"] * 2), (5, ["retire", "retire", "free", "free"])]:
        device, calls = Device(Told, time_wait=wait), []
        for qp in reversed([device.create_qp(), device.create_qp()]):
            device.destroy_qp(qp)
        device.advance(5)
        assert calls == list(zip(expected, [9, 8, 9, 8], strict=False))


def test_a_strategy_without_retire_gets_its_numbers_back_late():
    device = Device(subclasses.FromNothing, time_wait=2)
    device.destroy_qp(device.create_qp())
    assert (device.create_qp().qpn, sum(device.qp_loads)) == (9, 1)
    device.advance(2)
    assert device.create_qp().qpn == 8


def test_cqns_special_qps_and_rolled_back_creates_never_wait():
    device = Device("ida", hooks=Spy(), time_wait=5)
    device.destroy_cq(device.create_cq())
    device.destroy_qp(device.create_qp(type="GSI"))
    device.hooks.plan = {"post_create_qp": fail}
    with pytest.raises(FirmwareError):
        device.create_qp()
    device.hooks.plan = {}
    assert (device.create_cq().cqn, device.create_qp().qpn, dict(device.waiting)) == (0, 8, {})


def test_a_refusal_says_how_many_are_waiting():
    device = Device(geometry=Geometry(num_qps=10), time_wait=1)
    ctx = device.open_context()
    device.create_qp(ctx), device.create_qp(ctx)
    device.close_context(ctx)
    with pytest.raises(NoSpaceError, match=r"; 2 QPNs are waiting$"):
        device.create_qp()
    with pytest.raises(TypeError):
        device.waiting[8] = 0


def test_a_strategy_may_not_hand_out_a_waiting_number():
    class Forgetful(subclasses.FromNothing):
        def retire_qpn(self, qpn):
            self.free_qpn(qpn)

    device = Device(Forgetful, time_wait=3)
    device.destroy_qp(device.create_qp())
    with pytest.raises(InUseError, match="Forgetful, 8, is waiting until time 3"):
        device.create_qp()


@pytest.mark.parametrize("wrong", [-1, float("nan"), float("inf"), "1", None])
def test_a_bad_wait_or_time_is_named(wrong):
    error = ValueError if isinstance(wrong, int | float) else TypeError
    for call, name in [
        (lambda: Device(time_wait=wrong), "time_wait"),
        (lambda: Device().advance(wrong), "now"),
        (lambda: compare(["nvme"], time_wait=wrong), "time_wait"),
        (lambda: explain("nvme", time_wait=wrong), "time_wait"),
    ]:
        with pytest.raises(error, match=f"^{name} must be"):
            call()


def test_a_fraction_of_an_event_suggests_seconds():
    with pytest.raises(ValueError, match="--weight time"):
        compare(["nvme"], time_wait=0.5, weight="events")
    assert compare(["nvme"], ["ida"], time_wait=np.float32(0.5), weight="time")[0].time_wait == 0.5


def test_replay_advances_the_clock_before_each_event():
    trace = [Event("create_qp", "a", time=1), Event("destroy_qp", "a", time=2)]
    trace += [Event("create_qp", "b"), Event("create_qp", "c", time=4.9)]
    trace += [Event("create_qp", "d", time=5)]
    assert [o.number for o in replay(trace, Device("ida", time_wait=3))] == [8, None, 9, 10, 8]


@pytest.mark.parametrize("wait", [0, 1])
def test_a_replay_calls_a_subclasss_advance(wait):
    class Ticking(Device):
        def advance(self, now):
            ticks.append(now)
            super().advance(now)

    ticks = []
    trace = [Event("open_ctx", str(time), time=time) for time in (1, None, 3)]
    list(replay(trace, Ticking(time_wait=wait)))
    assert ticks == [1, 3]


@pytest.mark.parametrize("wait", [0, 1])
@pytest.mark.parametrize("time", [float("nan"), float("inf"), -float("inf")])
def test_a_replay_refuses_a_time_that_is_not_finite(time, wait):
    with pytest.raises(ValueError, match="finite"):
        list(replay([Event("open_ctx", "a", time=time)], Device(time_wait=wait)))


def test_a_trace_that_begins_below_zero_replays_with_and_without_a_wait():
    trace = [Event("create_qp", "a", time=-9), Event("destroy_qp", "a", time=-8)]
    trace += [
        Event("create_qp", name, time=time) for name, time in [("b", -7), ("c", -6), ("d", 3)]
    ]
    for wait, expected in [(0, [8, 8, 9, 10]), (2, [8, 9, 8, 10])]:
        outcomes = replay(trace, Device("ida", time_wait=wait))
        assert [each.number for each in outcomes if each.created] == expected
        (result,) = compare({"w": trace}, ["ida"], time_wait=wait)
        assert result.min_reuse_seconds == max(wait, 1)


@given(
    trace=traces(60),
    strategy=st.sampled_from([*STRATEGIES]),
    wait=st.integers(0, 20),
    weight=st.sampled_from(["events", "time"]),
)
def test_compare_measures_what_a_device_does(trace, strategy, wait, weight):
    geometry = replace(SMALL, num_qps=14)
    trace = [replace(e, time=n * n // 16) for n, e in enumerate([Event("open_ctx", "-"), *trace])]
    on_clock = trace if weight == "time" else [replace(e, time=n) for n, e in enumerate(trace)]
    freed_at, gaps, failures = {}, [], 0
    outcomes = replay(on_clock, Device(strategy, geometry, time_wait=wait))
    for event, outcome in zip(trace, outcomes, strict=True):
        failures += outcome.status == "ENOSPC"
        freed_at |= {qp.qpn: event.time for qp in outcome.destroyed if getattr(qp, "qpn", 0) > 1}
        if event.op == "create_qp" and outcome.number in freed_at:
            gaps.append(event.time - freed_at.pop(outcome.number))
    (result,) = compare({"w": trace}, [strategy], geometry, time_wait=wait, weight=weight)
    assert (result.failures, result.reuses, result.time_wait) == (failures, len(gaps), wait)
    assert result.min_reuse_seconds == min(gaps, default=None)
    found = explain(trace, strategy, geometry, time_wait=wait, weight=weight)
    assert (found.imbalance, found.time_wait) == (result.imbalance, wait)


def test_on_servers_only_banking_stays_even_under_a_wait():
    for wait, expected in [(0, [1.23, 1.97, 1.07]), (60, [1.96, 1.97, 1.07])]:
        results = compare(["servers"], ["ida", "cyclic", "banked"], weight="time", time_wait=wait)
        assert [round(result.imbalance, 2) for result in results] == expected
        assert results[0].min_reuse_seconds >= wait
    assert compare(["perftest"], ["ida"])[0].min_reuse_seconds is None


def test_optimum_plans_with_the_wait_on_a_device_that_it_fills():
    trace, geometry = list(events("churn:live=6:steps=60:clients=2")), Geometry(num_qps=40)
    plain, waiting = (compare({"w": trace}, ["optimum"], geometry, time_wait=t)[0] for t in (0, 50))
    assert waiting.failures > plain.failures
    assert waiting.affinity == 1


def test_stored_devices_keep_their_waiting_numbers_and_record():
    stored = pickle.loads((DATA / "stored" / "devices-v3.pickle").read_bytes())
    assert len(stored) == 10
    for device in stored.values():
        assert (device.now, dict(device.waiting), len(device.events)) == (2, {8: 7}, 3)
        with pytest.raises(InUseError):
            device.create_qp(qpn=8)
        device.advance(7)
        assert device.create_qp(qpn=8).qpn == 8


@pytest.mark.parametrize("name", ["time_wait", "now", "waiting", "events", "contexts"])
def test_the_clock_and_the_views_cannot_be_assigned(name):
    with pytest.raises(AttributeError, match=name):
        setattr(Device(), name, 60)


@pytest.mark.parametrize(
    ("times", "wait"),
    [
        ([round(125.8 + step / 10, 1) for step in range(30)], 1),
        ([1798268072123456789 + step for step in range(30)], 7),
    ],
    ids=["tenths", "nanoseconds"],
)
def test_a_saved_run_reads_back_and_compare_agrees_with_its_device(times, wait, tmp_path):
    device, qpns = Device("ida", time_wait=wait, record=True), []
    for time in times:
        device.advance(time)
        qpns.append((qp := device.create_qp()).qpn)
        device.destroy_qp(qp)
    write_trace(device.events, path := tmp_path / "run.csv")
    assert [event.time for event in read_trace(path)][::2] == times
    (result,) = compare([path], ["ida"], weight="time", time_wait=wait)
    assert (result.highest_qpn, result.reuses) == (max(qpns), len(qpns) - len(set(qpns)))


def test_compare_still_waits_on_a_clock_that_starts_below_zero():
    trace = [Event(op, "q", time=n - 50) for n in range(9) for op in ("create_qp", "destroy_qp")]
    assert compare({"w": trace}, ["ida"], weight="time", time_wait=3)[0].highest_qpn == 10
