"""The op `tick`, with which a trace says when it ends."""

import io
import pickle

import pytest

from bankalloc import FormatError, study
from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import Device, Event, replay
from tests.support import DATA, repaired

BURST = DATA / "faults" / "last-burst.csv"


def tick(time):
    return Event("tick", "", time=time)


@pytest.fixture
def hour():
    """Eight QPs in one bank, which stay for an hour."""
    device = Device(record=True)
    qps = [device.create_qp() for _ in range(64)]
    device.advance(0.001)
    for qp in qps:
        if qp.bank:
            device.destroy_qp(qp)
    device.advance(3600)
    return device.events


def test_the_last_hour_counts_in_every_form(hour, tmp_path):
    write_trace(hour, path := tmp_path / "run.csv")
    for workload in (hour, path, f"{path}:start=9", f"{path}+{path}:start=3600"):
        (result,) = study.compare({"w": workload}, ["banked"], history=True)
        assert result.imbalance > 4
        assert result.history_times[-1] in (3600, 7200)
    assert study.compare([path], ["actual"])[0].imbalance == pytest.approx(8, abs=1e-4)
    assert study.explain(path, "actual").imbalance == pytest.approx(8, abs=1e-4)


def test_a_tick_is_an_event_and_makes_no_sample(hour, tmp_path):
    ends = (study.compare({"w": each}, ["ida"], weight="events") for each in (hour, hour[:-1]))
    assert next(ends)[0].imbalance == next(ends)[0].imbalance
    write_trace(hour, path := tmp_path / "run.csv")
    *_, last = study.events(f"{path}:rate=2")
    assert (last, last.time) == (tick(None), (len(hour) - 1) / 2)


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


def test_a_replay_advances_the_device_for_it():
    events = [Event("create_qp", "q"), Event("destroy_qp", "q"), tick(5)]
    *_, outcome = replay(events, device := Device(time_wait=5))
    assert (outcome.status, outcome.created, device.now, dict(device.waiting)) == (
        "ok",
        None,
        5,
        {},
    )


def test_a_trace_that_ends_in_a_burst_needs_a_tick_or_a_weight():
    events = list(read_trace(BURST))
    for call in (study.explain, lambda events: study.compare({"w": events}, ["optimum"])):
        with pytest.raises(ValueError, match=r"257 are live at its peak.*tick.*--weight events"):
            call(events)
    assert study.explain(events, weight="time").imbalance == 1
    later = [*events, tick(events[-1].time + 3600)]
    driver, best = study.compare({"w": later}, ["hns-context", "optimum"])
    assert round(driver.imbalance, 2) == 3.91 >= round(best.imbalance, 2)


def test_a_tick_needs_a_time():
    def read(text, **options):
        return list(read_trace(io.StringIO(text), **options))

    with pytest.raises(FormatError, match="line 2: a tick has no time"):
        read("op,name,time\ntick,3600\n")
    with pytest.raises(FormatError, match="event 1: a tick has no time"):
        list(replay([tick(None)], Device()))
    assert repaired(read, "op,name,time\ntick,,noon\n", "the time 'noon'") == []
    assert read("op,name,ctx\nopen_ctx,tick\ncreate_cq,a,tick\n")[1].ctx == "tick"
