"""`summarize` gives means, intervals and differences from a baseline."""

from dataclasses import replace

import pytest

from bankalloc.sim import Event
from bankalloc.study import Summary, compare, summarize
from tests.study.support import DEVICES


def made_up(strategy, values):
    (result,) = compare({"w": []}, {strategy: "ida"})
    return [replace(result, seed=s, imbalance=value, geometry=None) for s, value in values.items()]


def test_the_interval_is_students():
    (summary,) = summarize(made_up("a", {0: 1, 1: 2, 2: None, 3: 6}))
    margin = 4.302653 * (7 / 3) ** 0.5
    assert (summary.runs, summary.mean) == (3, 3)
    assert (summary.low, summary.high) == pytest.approx((3 - margin, 3 + margin))
    assert summarize(made_up("a", {0: 2})) == [Summary("w", "a", 1, 2, None, None)]
    assert summarize(made_up("a", {0: None})) == [Summary("w", "a", 0, None, None, None)]


def test_differences_are_paired_by_seed():
    results = made_up("a", {0: 1, 1: 5, 2: None}) + made_up("b", {2: 9, 1: 5.5, 0: 1.5, 3: 7})
    assert summarize(results, baseline="a") == [
        Summary("w", "a", 2, 0, 0, 0),
        Summary("w", "b", 2, 0.5, 0.5, 0.5),
    ]
    with pytest.raises(ValueError, match="'c' must be one of the strategies: a, b"):
        summarize(results, baseline="c")
    with pytest.raises(ValueError, match="unknown metric 'source'"):
        summarize(results, "source")


def test_unlike_runs_are_never_pooled():
    results = compare(["servers"], ["banked", "ida"], DEVICES, time_wait=[0, 500])
    results += compare(["servers"], ["banked", "ida"], weight="events")
    assert [(s.runs, s.mean, s.geometry, s.time_wait, s.weight) for s in summarize(results)] == [
        (1, r.imbalance, r.geometry, r.time_wait, r.weight) for r in results
    ]
    assert {s.mean for s in summarize(results, baseline="banked")[::2]} == {0}


def test_like_runs_on_one_seed_are_pooled_and_paired_in_their_order():
    results = [
        r for a, b in ((1, 2), (5, 6)) for r in made_up("a", {None: a}) + made_up("b", {None: b})
    ]
    assert summarize(results, baseline="a") == [
        Summary("w", "a", 2, 0, 0, 0),
        Summary("w", "b", 2, 1, 1, 1),
    ]


@pytest.mark.parametrize("baseline", [None, "ida"])
def test_a_run_that_is_given_twice_counts_once(baseline):
    results = compare(["nvme", "churn:live=16:steps=200"], ["ida", "cyclic"], seeds=3)
    assert summarize(results * 2, baseline=baseline) == summarize(results, baseline=baseline)
    with pytest.raises(ValueError, match=r"two different results are of cyclic on churn.* seed 2"):
        summarize([*results, replace(results[-1], failures=1)], baseline=baseline)


def test_equal_results_without_a_seed_keep_the_others_paired():
    runs = ((1, 2), (1, 4), (5, 7))
    results = [r for a, b in runs for r in made_up("a", {None: a}) + made_up("b", {None: b})]
    assert [(s.runs, s.mean) for s in summarize(results, baseline="a")] == [(3, 0), (3, 2)]


def test_runs_without_a_seed_all_count_unless_all_are_equal():
    def run(count, strategy="ida", **options):
        trace = [Event("create_qp", str(n)) for n in range(count)]
        return compare({"w": trace}, [strategy], **options)[0]

    runs = [run(count) for count in (1, 1, 1, 9)]
    assert [(s.runs, s.mean) for s in summarize(runs, "peak_live")] == [(4, 3)]
    assert summarize([run(5), run(5, history=True)])[0].runs == 1
    _, against = summarize([*runs, *[run(1, "banked")] * 4], "peak_live", baseline="ida")
    assert (against.runs, against.mean) == (4, -2)
