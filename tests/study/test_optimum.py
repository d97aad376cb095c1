from itertools import product
from random import Random

import pytest
from hypothesis import given, settings

from bankalloc.sim import Event, Geometry, HnsAffinity
from bankalloc.study import _optimum, compare, explain
from bankalloc.testing import traces


def small_trace(seed, cqs=5):
    random, live = Random(seed), []
    events = [Event("create_cq", str(cq), time=0) for cq in range(cqs)]
    for step in range(16):
        time = step + random.random() ** 4 * 9
        if live and random.random() < 0.4:
            count = random.randint(1, len(live))
            events += [Event("destroy_qp", live.pop(0), time=time) for _ in range(count)]
        else:
            cq = str(random.randrange(cqs))
            for n in range(random.randint(1, 6)):
                live.append(f"{step}.{n}")
                events.append(Event("create_qp", live[-1], send_cq=cq, time=time))
    return events


def brute_force(events, weight, cqs=5):
    def placed(banks):
        class Placed(HnsAffinity):
            def cq_banks(self, ctx):
                return [banks[len(self.cqns)]]

        return Placed

    # The banks are alike, so the first CQ may as well be in bank 0.
    placements = {str(b): placed((0, *b)) for b in product(range(4), repeat=cqs - 1)}
    return min(r.imbalance for r in compare({"w": events}, placements, weight=weight))


@pytest.mark.slow
@pytest.mark.parametrize("weight", ["events", "time"])
def test_the_search_is_within_1_percent_of_brute_force_nine_times_in_ten(monkeypatch, weight):
    monkeypatch.setattr(_optimum, "_TRIES_PER_GROUP", 100)  # Too few to try every placement.
    close = 0
    for seed in range(10):
        events = small_trace(seed)
        best = brute_force(events, weight)
        (found,) = compare({"w": events}, ["optimum"], weight=weight)
        assert found.imbalance >= best - 1e-9
        close += found.imbalance <= 1.01 * best
    assert close >= 9


@pytest.mark.parametrize(
    ("workload", "bound"), {"mixed": 1.49, "nvme": 1.15, "mpi": 1.10, "servers": 1.04}.items()
)
def test_on_recordings_it_lies_between_the_floor_and_every_strategy(workload, bound):
    best, *others = compare([workload], ["optimum", "adaptive", "hns-context"])
    assert best.affinity == 1
    assert best.affinity_floor <= best.imbalance <= min(bound, *(r.imbalance for r in others))


@pytest.mark.parametrize("geometry", [Geometry(reserved_qps=11), Geometry(19, 6, 3)])
@settings(max_examples=settings().max_examples // 3)
@given(events=traces(40))
def test_it_keeps_full_affinity_and_repeats(geometry, events):
    best, driver = compare({"w": events}, ["optimum", "hns-context"], geometry)
    assert best.affinity in (1, None)
    assert explain(events, "optimum", geometry).imbalance == best.imbalance
    if best.imbalance and geometry.num_qps > 19:
        assert best.imbalance <= driver.imbalance


def test_what_it_cannot_do_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="optimum needs a number of QP banks"):
        compare(["nvme"], ["optimum"], Geometry(qp_banks=6))
    with pytest.raises(ValueError, match="it has no options"):
        compare(["nvme"], ["optimum:tries=3"])
    monkeypatch.setattr(_optimum, "MAX_OPTIMUM_EVENTS", 307)
    with pytest.raises(ValueError, match=r"nvme is too long for optimum.*307 events"):
        compare(["nvme"], ["optimum"])


@pytest.mark.parametrize(("qp_banks", "cq_banks"), [(16, 8), (12, 3), (4, 4), (4, 1)])
def test_at_any_ratio_it_lies_between_the_floor_and_the_driver(qp_banks, cq_banks):
    geometry = Geometry(qp_banks=qp_banks, cq_banks=cq_banks)
    best, driver = compare(["storage"], ["optimum", "hns-context"], geometry)
    assert best.affinity_floor <= best.imbalance <= driver.imbalance
    assert (best.affinity, best.imbalance < driver.imbalance) == (1, cq_banks > 1)
