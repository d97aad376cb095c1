"""The starting state, and a clock that misses the load."""

from dataclasses import replace

import pytest

from bankalloc.sim import Event
from bankalloc.study import compare, explain, plot
from tests.support import DATA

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
