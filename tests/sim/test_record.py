"""A device's record gives back its run."""

import copy
import pickle
from contextlib import suppress
from dataclasses import asdict, replace
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bankalloc import FormatError, InUseError, NoSpaceError
from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import STRATEGIES, Device, Event, Geometry, Hooks, replay
from bankalloc.study import compare, events, explain
from bankalloc.testing import traces
from tests import subclasses
from tests.sim.support import FirmwareError, Spy, fail
from tests.support import DATA

SMALL = Geometry(num_qps=32, num_cqs=4)
CALLS = ["open", "close", "cq", "drop cq", "qp", "qp", "qp", "pin", "gsi", "drop qp", "advance"]


class Firmware(Hooks):
    fails = False

    def post_create_qp(self, _):
        if self.fails:
            raise TimeoutError

    post_create_cq = post_open_context = post_create_qp


def make_call(device, call, n):
    def pick(objects):
        objects = list(objects)
        return objects[n % len(objects)]

    ctx = pick([None, *device.contexts.values()])
    cq = pick([None, *(cq for cq in device.cqs.values() if cq.ctx is ctx)])
    match call:
        case "open":
            device.open_context()
        case "close" if ctx:
            device.close_context(ctx)
        case "cq":
            device.create_cq(ctx)
        case "drop cq" if cq:
            device.destroy_cq(cq)
        case "qp" | "pin":
            qpn = n if call == "pin" else None
            device.create_qp(ctx, pick(["RC", "UD"]), cq, cq, pick([1, 2, 64]), qpn=qpn)
        case "gsi":
            device.create_qp(ctx, "GSI", port=n % 2 + 1)
        case "drop qp" if device.qps:
            device.destroy_qp(pick(device.qps.values()))
        case "advance":
            device.advance(device.now + n / 10)


def state(device):
    return list(device.qps), list(device.cqs), device.qp_loads, dict(device.waiting), device.now


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(
    wait=st.sampled_from([0, 2]),
    calls=st.lists(
        st.tuples(st.sampled_from(CALLS), st.integers(0, 31), st.sampled_from([0, 0, 0, 1])),
        max_size=40,
    ),
)
@example(wait=2, calls=[(call, n % 32, n % 7 == 0) for n, call in enumerate(CALLS * 30)])
def test_any_record_plays_back_through_a_csv(strategy, wait, calls, tmp_path):
    device = Device(strategy, SMALL, hooks=Firmware(), time_wait=wait, record=True)
    failures = 0
    for call, n, device.hooks.fails in calls:
        try:
            with suppress(TimeoutError, InUseError):
                make_call(device, call, n)
        except NoSpaceError:
            failures += 1
    if not device.events:
        return
    write_trace(device.events, path := tmp_path / "record.csv")

    twin = Device(strategy, SMALL, time_wait=wait)
    outcomes = list(replay(read_trace(path), twin))
    qps = [each for each in outcomes if each.event.op == "create_qp"]
    assert [each.number for each in qps] == [each.event.qpn for each in qps]
    assert state(twin) == state(device)
    assert sum(each.status != "ok" for each in outcomes) == failures
    (result,) = compare({"run": read_trace(path)}, [strategy], SMALL, time_wait=wait, weight="time")
    assert result.failures == failures


@pytest.fixture
def migrated():
    """The record of 64 QPs that were all moved into bank 0."""
    device = Device(record=True)
    cq = device.create_cq()
    for n in range(64):
        device.create_qp(send_cq=cq, qpn=800 + 8 * n)
    device.advance(10)
    return device.events


def test_every_strategy_keeps_pinned_qps_where_they_were(migrated):
    results = compare({"run": migrated}, [*STRATEGIES, "optimum", "actual"])
    assert {(each.imbalance, each.peak_bank_load, each.failures) for each in results} == {
        (8, 64, 0)
    }
    assert explain(migrated, "banked").worst.loads == (64, 0, 0, 0, 0, 0, 0, 0)
    unpinned = [replace(each, qpn_pinned=False) for each in migrated]
    assert compare({"run": unpinned}, ["banked"])[0].imbalance == 1


def test_a_mix_keeps_the_pins_and_two_copies_collide(migrated, tmp_path):
    write_trace(migrated, path := tmp_path / "run.csv")
    assert sum(each.qpn_pinned for each in events(f"{path}+{path}")) == 128
    assert compare([f"{path}+{path}"], ["banked"], weight="events")[0].failures == 64


def test_a_pin_that_is_not_free_is_refused_with_ebusy():
    pinned = Event("create_qp", "b", qpn=8, qpn_pinned=True)
    trace = [Event("create_qp", "a"), pinned, Event("destroy_qp", "b")]
    assert [each.status for each in replay(trace, Device())] == ["ok", "EBUSY", "ok"]
    (result,) = compare({"w": trace}, ["banked"])
    assert (result.failures, result.peak_live) == (1, 1)


@pytest.mark.parametrize(
    ("qpn", "strategy", "error", "cause"),
    [
        (32, "banked", ValueError, "qpn must be from 0 to 31"),
        (9, subclasses.FromNothing, TypeError, "claim_qpn"),
        (None, "banked", FormatError, "qpn"),
    ],
)
def test_a_pin_that_cannot_be_claimed_is_an_error(qpn, strategy, error, cause):
    trace = [Event("create_qp", "a", qpn=qpn, qpn_pinned=True)]
    with pytest.raises(error, match=cause):
        list(replay(trace, Device(strategy, SMALL)))
    with pytest.raises(error, match=cause):
        compare({"w": trace}, [strategy], SMALL)


@pytest.mark.parametrize("wait", [0, 60])
def test_the_return_of_a_rolled_back_number_is_no_reuse(wait):
    device = Device("ida", time_wait=wait, record=True)
    failing = mock.patch.object(Hooks, "post_create_qp", side_effect=TimeoutError)
    with failing, pytest.raises(TimeoutError):
        device.create_qp()
    assert device.create_qp().qpn == 8
    device.advance(100)
    (result,) = compare({"run": device.events}, ["ida"], time_wait=wait)
    assert (result.reuses, result.min_reuse_seconds) == (0, None)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_has_the_whole_record_and_goes_on_alone(clone):
    device = Device(record=True)
    device.create_qp(device.open_context(7, "job"), "UD", qpn=77)
    device.advance(3)
    before = list(map(asdict, device.events))
    twin = clone(device)
    assert list(map(asdict, twin.events)) == before
    twin.destroy_qp(twin.qps[77])
    assert (twin.events[-1], len(twin.events)) == (Event("destroy_qp", "qp77"), 3)
    assert list(map(asdict, device.events)) == before


def test_the_record_has_what_succeeded_with_the_clock(tmp_path):
    device = Device(hooks=Spy(), record=True)
    ctx = device.open_context(pid=7, comm="job")
    device.advance(1.5)
    qp = device.create_qp(ctx, "ud", device.create_cq(ctx), None, 2, 3, qpn=77)
    for hook, call in [
        ("post_create_qp", device.create_qp),
        ("pre_destroy_qp", lambda: device.destroy_qp(qp)),
        ("post_destroy_qp", lambda: device.destroy_qp(qp)),
    ]:
        device.hooks.plan = {hook: fail}
        with pytest.raises(FirmwareError):
            call()
    device.close_context(ctx)
    expected = [
        Event("open_ctx", "c0", time=0, pid=7, comm="job"),
        Event("create_cq", "cq0", "c0", time=1.5),
        Event(
            "create_qp", "qp77", "c0", "UD", "cq0", None, 2, 3, time=1.5, qpn=77, qpn_pinned=True
        ),
        Event("create_qp", "rolled-back", time=1.5, qpn=8),
        Event("destroy_qp", "rolled-back", time=1.5),
        Event("destroy_qp", "qp77", time=1.5),
        Event("destroy_cq", "cq0", time=1.5),
        Event("close_ctx", "c0", time=1.5),
    ]
    assert list(map(asdict, device.events)) == list(map(asdict, expected))
    write_trace(device.events, tmp_path / "a.csv")
    assert list(read_trace(tmp_path / "a.csv")) == expected


@given(traces())
def test_a_record_plays_back_to_the_same_numbers(trace):
    def created(trace, device):
        return [o.number for o in replay(trace, device) if o.created]

    first, second = Device("hns-context", record=True), Device("hns-context")
    assert created(trace, first) == created(first.events, second)
    assert (list(second.qps), second.events) == (list(first.qps), [])


def test_a_record_has_one_tick_and_only_at_its_end():
    events = (device := Device(record=True)).events
    device.advance(0), device.advance(1), device.advance(2), device.advance(1)
    assert [(event.op, event.time) for event in events] == [("tick", 2)]
    device.create_qp(), device.advance(2)
    assert [event.op for event in events] == ["create_qp"]
    device.advance(3)
    assert [event.time for event in pickle.loads(pickle.dumps(device)).events] == [2, 3]


def test_a_stored_record_gains_its_tick():
    *_, last = pickle.loads((DATA / "stored" / "record-v5.pickle").read_bytes()).events
    assert (last.op, last.time) == ("tick", 9)
