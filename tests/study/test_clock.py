"""The starting state, and a clock that misses the load."""

import io
from dataclasses import replace

import pytest

from bankalloc import FormatError, study
from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import Device, Event, replay
from bankalloc.study import compare, events, explain, plot
from tests.support import DATA, repaired

BURST = DATA / "faults" / "an-hour-then-a-burst.csv"
BURST_OF_QPS = DATA / "faults" / "last-burst.csv"

EVEN_HOST = DATA / "faults" / "even-host.events"
WHOLE_SECONDS = DATA / "faults" / "whole-seconds.csv"


def creates(count, time, prefix="q", **fields):
    return [Event("create_qp", f"{prefix}{n}", time=time, **fields) for n in range(count)]


@pytest.mark.parametrize("weight", ["time", "events"])
def test_the_starting_state_is_one_sample(weight):
    (result,) = compare([EVEN_HOST], ["actual"], weight=weight, history=True)
    assert (result.peak_spread, result.imbalance, result.live_at_start) == (0, 1, 80)
    assert [loads for _, loads in result.history] == [(10,) * 8]
    assert explain(EVEN_HOST, "actual", weight=weight).worst.loads == (10,) * 8


def test_it_ends_at_the_first_destroy_or_later_time_and_needs_time_to_pass():
    def live_at_start(events):
        return compare({"w": events}, ["ida"])[0].live_at_start

    tick = Event("tick", "", time=9)
    assert live_at_start([*creates(3, 5), *creates(1, 6, "later"), tick]) == 3
    assert live_at_start([*creates(2, 5), Event("destroy_qp", "q0"), *creates(1, 5), tick]) == 2
    assert live_at_start(creates(3, 5)) == live_at_start(creates(3, None)) == 0


def test_a_figure_says_that_the_older_qps_were_placed_afresh():
    for strategy, is_said in ("ida", True), ("actual", False):
        title = plot(compare([EVEN_HOST], {"mine": strategy}, history=True)).get_suptitle()
        assert ("begins with 80 live QPs" in " ".join(title.split())) == is_said


def test_jobs_within_one_step_of_the_clock_are_an_error():
    with pytest.raises(ValueError, match=r"65 are live.*tick.*finer times.*--weight events"):
        compare([WHOLE_SECONDS], ["hns-context"])
    assert round(explain(WHOLE_SECONDS, weight="events").imbalance, 2) == 3.67
    assert explain(WHOLE_SECONDS, weight="time").imbalance == 1


@pytest.mark.parametrize(("lasting", "most_late"), [(1, 7), (10, 10)])
def test_a_peak_may_be_eight_or_twice_what_lasts(lasting, most_late):
    early = [Event("create_qp", "gsi", type="GSI", time=0), *creates(lasting, 0, "early")]
    assert explain([*early, *creates(most_late, 1)], "ida").imbalance == 1
    with pytest.raises(ValueError, match=f"at most {lasting} for any length of time"):
        explain([*early, *creates(most_late + 1, 1)])


def test_refused_creates_are_not_part_of_that_peak():
    events = [*creates(1, 0, "real", qpn=8), *creates(20, 1, qpn=-12)]
    assert explain(events, "actual").failures == 20


def test_a_clock_in_nanoseconds_loses_no_digit():
    start = 1_800_000_000_000_000_001
    events = [Event("create_qp", "a"), Event("destroy_qp", "a"), Event("create_qp", "b")]
    events = [replace(event, time=start + n) for n, event in enumerate(events)]
    reuses = [r.reuses for r in compare({"w": events}, ["ida"], time_wait=[1, 2])]
    assert reuses == [1, 0]
    worst = explain(events).worst
    assert (worst.time, worst.seconds) == (start, 0)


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
    events = list(read_trace(BURST_OF_QPS))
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
