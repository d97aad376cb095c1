"""`bench` and `as_strategy`, on allocators whose costs and habits are known."""

import copy
import pickle
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from bankalloc import BankAllocator, InUseError, NoSpaceError
from bankalloc.sim import Device, Event, Geometry, as_strategy
from bankalloc.study import BenchResult, bench, compare, plot
from bankalloc.testing import check_allocator

BUILT_IN = ["ida", "cyclic", "banked-lowest", "banked"]


class Plain:
    """`banked`, without `retire`, and refusing in its own way."""

    def __init__(self, size, num_banks, reserved, refusal=None):
        self.inner = BankAllocator(size, num_banks, reserved=reserved, reuse="cyclic")
        self.refusal = refusal

    def alloc(self):
        return self.inner.alloc() if self.inner.available else self.refusal

    def free(self, id):
        self.inner.free(id)


def cyclic_banks(size, num_banks, reserved):
    return BankAllocator(size, num_banks, reserved=reserved, reuse="cyclic")


def run(*factories, **options):
    results = bench(factories, **{"size": 256, "live": 64, "time_wait": 0} | options)
    return {result.allocator: result for result in results}


def untimed(result):
    return replace(result, allocator="", ns_per_pair=0, bytes_per_id=0)


def test_every_combination_runs_and_defaults_that_do_not_fit_are_left_out():
    results = bench(size=1000)
    assert [(r.live, r.time_wait, r.allocator) for r in results] == [
        (live, wait, name) for live in (64, 900) for wait in (0, 1000) for name in BUILT_IN
    ]
    assert all(r.pairs >= 1000 and (r.failures > 0) == (r.time_wait > 0) for r in results)
    assert pickle.loads(pickle.dumps(results)) == results


def test_the_time_is_that_of_the_calls_alone(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("bankalloc.study._bench.perf_counter_ns", lambda: clock.now)

    class Spins(Plain):
        def alloc(self):
            clock.now += 700
            return super().alloc()

        def retire(self, id):
            clock.now += 20

        def free(self, id):
            clock.now += 300
            super().free(id)

    found = run(Spins)
    assert (found["Spins"].ns_per_pair, found["banked"].ns_per_pair) == (1000, 0)
    assert run(Spins, time_wait=10)["Spins"].ns_per_pair == 1020


def test_the_memory_is_what_the_allocator_holds():
    class Hoards(Plain):
        def __init__(self, *geometry):
            super().__init__(*geometry)
            self.hoard = bytes(640_000)

    found = run(Hoards, Plain)
    assert found["Hoards"].bytes_per_id - found["Plain"].bytes_per_id == pytest.approx(10_000, 0.01)
    assert 0 < found["banked"].bytes_per_id < 300


def test_an_allocator_that_fills_one_bank_first_is_as_uneven_as_can_be():
    def one_bank(size, num_banks, reserved):
        inner = BankAllocator(size, num_banks)
        return SimpleNamespace(alloc=partial(inner.alloc, [0]), free=inner.free)

    found = run(one_bank, size=1024)
    assert (found["one_bank"].imbalance, found["banked"].imbalance) == (63.5 / 8, 1)


def test_only_banking_stays_even_under_a_wait_and_the_wait_bounds_reuse():
    found = run(size=4096, time_wait=500)
    assert min(found["ida"].imbalance, found["cyclic"].imbalance) > 1.3
    assert found["banked"].imbalance == found["banked-lowest"].imbalance == 1
    assert found["ida"].min_reuse_distance == 500 <= found["banked"].min_reuse_distance


@pytest.mark.parametrize("wait", [0, 30, 192, 193])
def test_the_metrics_are_those_of_compare_on_the_same_calls(wait):
    trace = []

    class Logged:
        def __init__(self, *geometry):
            self.inner = BankAllocator(*geometry[:2], reuse="cyclic")
            self.events = [] if trace else trace  # The second instance is for memory.
            self.retire = lambda id: self.events.append(Event("destroy_qp", str(id)))

        def alloc(self):
            id = self.inner.alloc([0, 1, 2, 3, 4, 5, 6, 7][: 8 if wait > 30 else 7])
            self.events.append(Event("create_qp", str(id)))
            return id

        def free(self, id):
            self.inner.free(id)
            self.retire(id) if not wait else None

    found = run(Logged, time_wait=wait)
    assert all((result.failures > 0) == (wait > 192) for result in found.values())
    qpns = iter([int(event.name) + 8 for event in trace if event.op == "create_qp"])
    same = as_strategy(lambda *_: SimpleNamespace(alloc=partial(next, qpns), free=id))
    (expected,) = compare({"w": trace}, [same])
    assert found["Logged"].min_reuse_distance == expected.min_reuse_distance
    assert found["Logged"].imbalance == pytest.approx(expected.imbalance, 0.002)  # It has the fill.


def test_each_way_to_refuse_counts_alike_and_the_seed_decides_the_rest():
    factories = {"none": Plain, "negative": partial(Plain, refusal=-28)}
    first, again, other = (
        list(map(untimed, bench(factories, size=99, live="50%", time_wait=60, seed=seed)))
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert first[-1] == first[-2]
    assert (first[-1].live, first[-1].failures > 0) == (49, True)


def test_every_instance_is_closed():
    made, closed = [], []

    class Closes(Plain):
        def __init__(self, *geometry):
            super().__init__(*geometry)
            made.append(self)

        def close(self):
            closed.append(self)

    run(Closes)
    assert closed == made != []


@pytest.mark.parametrize("after", [3, 100])
@pytest.mark.parametrize(
    ("wrong", "message"),
    [(None, "Bad, [0-9]+, is already live"), (256, "Bad must be from 0 to 255, not 256")],
)
def test_a_wrong_id_is_an_error_that_names_the_allocator(after, wrong, message):
    class Bad(Plain):
        calls = 0

        def alloc(self):
            self.calls += 1
            return super().alloc() if self.calls < after else wrong or min(self.inner)

    with pytest.raises((InUseError, ValueError), match=message):
        run(Bad)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"live": 0}, "live must be from 1 to 256, not 0"),
        ({"live": [64, 257]}, "live must be from 1 to 256, not 257"),
        ({"live": "0.1%"}, r"live \(0.1%\) must be from 1"),
        ({"live": "half"}, "a count or a percentage"),
        ({"live": []}, "at least one value"),
        ({"time_wait": -1}, "time_wait must be from 0"),
        ({"time_wait": 0.5}, "time_wait must be an integer"),
        ({"num_banks": 0}, "num_banks must be from 1"),
        ({"allocators": {"ida": Plain}}, "give yours another label"),
        ({"allocators": ["Plain"]}, "must be a factory"),
        ({"allocators": [slice]}, "slice does not make an allocator: it lacks alloc and free"),
        ({"allocators": [lambda *_: Plain(9, 1, 0)]}, "refused after 9 IDs"),
    ],
)
def test_bad_arguments_are_named(wrong, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bench(**{"size": 256, "live": 64} | wrong)


def test_the_figure_has_a_bar_for_every_figure(tmp_path):
    results = [
        BenchResult("a", 64, 0, 5000, 120, 9.5, 1.25, None, 0),
        BenchResult("b", 64, 0, 5000, 130, 3.5, 1.0, 7, 0),
    ]
    widths = [[bar.get_width() for bar in panel.patches] for panel in plot(results).axes]
    assert widths == [[0.25, 0], [5000, 7], [120, 130], [9.5, 3.5]]
    plot(results, tmp_path / "a.svg")
    assert "none in 5,000" in (tmp_path / "a.svg").read_text()


def test_a_factory_as_a_strategy_gives_the_figures_of_its_twin():
    def lowest(size, num_banks, reserved):
        return BankAllocator(size, num_banks, reserved=reserved)

    ours, built_in = compare(["servers"], [as_strategy(lowest), "banked:reuse=lowest"], time_wait=9)
    assert ours == replace(built_in, strategy="lowest", probes_per_alloc=None)
    assert built_in.reuses > 0


@pytest.mark.parametrize("refusal", [None, -28])
def test_a_factory_may_refuse_in_its_own_way_and_lack_retire_and_claim(refusal):
    strategy = pickle.loads(pickle.dumps(as_strategy(partial(Plain, refusal=refusal))))
    device = Device(strategy, Geometry(num_qps=9), time_wait=1)
    device.destroy_qp(device.create_qp())
    with pytest.raises(NoSpaceError, match=f"refused with {refusal}; 1 QPN is waiting"):
        device.create_qp()
    with pytest.raises(TypeError, match="has no claim_qpn"):
        device.create_qp(qpn=8)
    for twin in (copy.deepcopy(device), pickle.loads(pickle.dumps(device)), device):
        twin.advance(1)
        assert twin.create_qp().qpn == 8
    assert Device(as_strategy(cyclic_banks)).create_qp(qpn=77).qpn == 77


class Refuses(Plain):
    def alloc(self):
        if not self.inner.available and isinstance(self.refusal, type):
            raise self.refusal
        return super().alloc()

    def claim(self, id):
        if id in self.inner and isinstance(self.refusal, type):
            raise self.refusal
        return self.refusal if id in self.inner else self.inner.claim(id)


@pytest.mark.parametrize(
    ("way", "named"),
    [(False, []), (np.False_, []), (np.int32(-1), []), (IndexError, [IndexError])]
    + [(way, [way]) for way in (2**32 - 1, "full", None)],
    ids=repr,
)
def test_a_refusal_means_the_same_in_all_three_tools(way, named):
    factory = partial(Refuses, refusal=way)
    check_allocator(factory, no_space=named, in_use=named, geometries=[(9, 2, 0)], max_examples=1)
    strategy = pickle.loads(pickle.dumps(as_strategy(factory, no_space=named, in_use=named)))
    ours, built_in = compare(["near-full"], [strategy, "banked"])
    assert ours.failures == built_in.failures > 0
    *_, built_in, ours = bench([factory], size=64, live=64, time_wait=5, no_space=named)
    assert ours.failures == built_in.failures > 0
    shared = strategy(Geometry())
    assert Device(lambda _: shared).create_qp(qpn=9).qpn == 9
    with pytest.raises(InUseError, match="the allocator refused with"):
        Device(lambda _: shared).create_qp(qpn=9)


def test_ways_to_refuse_are_a_list():
    for call in (partial(as_strategy, Plain), bench):
        with pytest.raises(TypeError, match=r"no_space must be a list, such as \[KeyError\]"):
            call(no_space=KeyError)
