from itertools import islice
from pathlib import Path

import pytest

from bankalloc import BankAllocWarning
from bankalloc.sim import Geometry
from bankalloc.study import WORKLOADS, compare, events
from bankalloc.study._workloads._synthetic import PATTERNS

SYNTHETIC = [name for name, about in WORKLOADS.items() if about.startswith("synthetic")]


@pytest.mark.parametrize(
    ("spec", "peak"),
    [
        ("all-to-all", 8 * 56),
        ("all-to-all:ranks=10:local=3", 3 * 7),
        ("channels", 2 * 16 * 4),
        ("channels:peers=3:channels=2:local=5", 2 * 5 * 3 * 2),
        ("storage-target", 16 * 9),
        ("storage-target:hosts=3:queues=2:cpus=5", 3 * 3),
        ("survivors:clients=5:qps=3", 5 + 2),
        ("interleaved-jobs:ranks=2:qps=3", 12),
        ("near-full:qpns=40", 40),
        *{"mpi": 114, "perftest-jobs": 466, "servers": 68, "storage": 58}.items(),
    ],
)
def test_peaks_follow_from_the_options(spec, peak):
    assert {result.peak_live for result in compare([spec], ["banked"], seeds=3)} == {peak}


@pytest.mark.parametrize("name", SYNTHETIC)
def test_the_seed_alone_decides_the_events_and_the_size_is_known(name):
    first, again, other = (list(events(name, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == pytest.approx(PATTERNS[name]().size(), rel=0.25)


@pytest.mark.parametrize(
    "spec", ["churn:steps=9000000", "all-to-all:ranks=1000000", "survivors:clients=1:qps=4000000"]
)
def test_a_large_workload_streams(spec):
    assert len(list(islice(events(spec), 50))) == 50


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("churn:steps=10000000", "the limit is 10,000,000 events"),
        ("channels:peers=1000000", "the limit is 10,000,000 events"),
        ("grow:clients=0", "grow: clients must be at least 1"),
        ("grow:clients=1.5", "must be a whole number"),
        ("grow:clients=true", "must be a whole number"),
        ("all-to-all:ranks=4", r"ranks \(4\) must be more than local \(8\)"),
        ("grow:size=1", "its options are clients"),
        ("grow:5", "key=value"),
        ("nvme:size=1", "its options are rate, start$"),
        ("grow:clients=1,2", "is a sweep of 2"),
    ],
)
def test_a_senseless_size_is_refused_at_once(spec, message):
    with pytest.raises(ValueError, match=message):
        events(spec)


def test_sweeps_are_labelled_and_bounded():
    results = compare(["grow:clients=1,2"], ["adaptive:slack=1,1.5"])
    assert [(r.workload[-1], r.strategy) for r in results] == [
        (clients, f"adaptive:slack={slack}") for clients in "12" for slack in ("1", "1.5")
    ]
    with pytest.raises(ValueError, match="a sweep of 10,005 runs"):
        compare(["grow"], seeds=2001)
    with pytest.raises(ValueError, match="one is wanted"):
        compare(["grow"], {"a": "adaptive:slack=1,2"})


def test_a_name_wins_over_a_file_but_a_path_is_never_parsed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("grow", "grow:clients=1,2"):
        Path(name).write_text("op,name\ncreate_qp,q\n")
    results = compare(["grow", Path("grow"), "grow:clients=1,2"], ["ida"])
    assert [result.source for result in results] == ["synthetic", "trace", "trace"]


def test_near_fulls_events_need_its_small_device():
    (named,) = compare(["near-full"], ["banked"])
    (given,) = compare({"near-full": events("near-full")}, ["banked"], Geometry(num_qps=256))
    assert (given.failures, given.imbalance) == (named.failures, named.imbalance)


@pytest.mark.parametrize(
    ("spec", "fill"), [("churn:live=3000", 3000), ("near-full:qpns=3000", 2850)]
)
def test_the_default_steps_reach_a_larger_fill_and_too_few_give_one_warning(spec, fill):
    assert compare([spec], ["ida"])[0].peak_live >= 0.98 * fill
    with pytest.warns(
        BankAllocWarning, match=f"800 steps are too few.*steps={5 * fill}$"
    ) as caught:
        compare([f"{spec}:steps=800"], ["ida"], seeds=2)
    assert len(caught) == 1


def test_a_fill_beyond_the_limit_on_events_is_warned_of():
    with pytest.warns(BankAllocWarning, match="at most 10,000,000 events"):
        next(events("churn:live=5000000"))
