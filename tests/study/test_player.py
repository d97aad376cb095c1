"""Creates that the recording device refused."""

from contextlib import suppress
from random import Random

import pytest

from bankalloc import NoSpaceError
from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import Device, Event, Geometry, Hooks, replay
from bankalloc.study import compare, events, explain
from tests.study.support import CLOSES, Closes
from tests.support import DATA

FAILED_CREATES = DATA / "faults" / "failed-creates.csv"
OWNERS = [Event("open_ctx", "c"), Event("create_cq", "x", "c")]
FAILED = Event("create_qp", "q", "c", send_cq="x", qpn=-12)


def test_a_failed_create_does_not_live_for_ever():
    with pytest.raises(ValueError, match=r"banked grants.*geometry or the time-wait") as caught:
        compare([FAILED_CREATES], ["banked"])
    assert "failed-creates.csv, line 10" in caught.value.__notes__[0]
    results = compare([FAILED_CREATES], ["actual", "banked"], Geometry(num_qps=16))
    assert [(each.peak_live, each.failures) for each in results] == [(8, 40)] * 2


def test_only_a_destroy_of_its_own_gives_it_a_lifetime():
    (result,) = compare({"w": [*OWNERS, FAILED, Event("destroy_qp", "q")]}, ["banked"])
    assert (result.peak_live, result.failures) == (1, 0)
    with pytest.raises(ValueError, match="banked grants"):
        compare({"w": [*OWNERS, FAILED, Event("close_ctx", "c")]}, ["banked"])


def test_it_holds_neither_its_name_nor_its_cq(tmp_path):
    events = [*OWNERS, FAILED, FAILED, Event("destroy_cq", "x"), Event("create_qp", "q", qpn=8)]
    write_trace(events, path := tmp_path / "run.csv")
    assert [event.qpn for event in read_trace(path)] == [event.qpn for event in events]
    (result,) = compare([path], ["actual"])
    assert (result.peak_live, result.failures) == (1, 2)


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


def test_a_users_allocator_is_closed_however_a_run_ends():
    compare(["nvme"], [CLOSES], [Geometry(), Geometry(qp_banks=4)], time=True)
    explain("nvme", CLOSES)
    with pytest.raises(ValueError, match="unknown QP"):
        compare({"w": [Event("destroy_qp", "q")]}, [CLOSES])
    assert Closes.live == 0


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
