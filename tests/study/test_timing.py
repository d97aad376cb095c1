"""rate, start and hold, mixes, and functions as workloads."""

import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice, pairwise
from multiprocessing import get_context
from pathlib import Path

import pytest

from bankalloc.sim import Event
from bankalloc.study import compare, events, explain, plot


@pytest.fixture(autouse=True)
def _in_a_folder_with_traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a+b.csv").write_text(
        "op,name,type,time\ncreate_qp,q,GSI,7\ndestroy_qp,q,,8\ncreate_qp,q,,\ncreate_qp,r,,9\n"
        "destroy_qp,q,,8.5\n"
    )
    Path("untimed.csv").write_text("op,name\ncreate_qp,q\n")


def times(spec):
    return [event.time for event in events(spec)]


@pytest.mark.parametrize("name", ["nvme", "mixed", "near-full", "grow:clients=2"])
def test_a_rate_replaces_the_times_and_changes_nothing_else(name):
    assert list(events(f"{name}:rate=4")) == list(events(name))
    assert times(f"{name}:rate=4")[:3] == [0, 0.25, 0.5]
    assert times(f"{name}:rate=1e+1:start=2")[:2] == [2, 2.1]


def test_start_moves_a_recording_and_gives_other_workloads_a_rate():
    old = times("servers")
    assert times("servers:start=5") == pytest.approx([time - old[0] + 5 for time in old])
    assert times("perftest:start=0")[:2] == [0, 0.001]
    assert set(times("perftest")) == {None}


@pytest.mark.parametrize("job", ["all-to-all:ranks=9", "channels:local=3"])
def test_hold_lies_between_the_last_connection_and_the_first_exit(job):
    gaps = [(a.op, b.op, b.time - a.time) for a, b in pairwise(events(f"{job}:rate=1:hold=40"))]
    assert [gap for gap in gaps if gap[2] != 1] == [("create_qp", "close_ctx", 41)]


def test_a_mix_merges_by_time_keeps_names_apart_and_drops_special_qps():
    assert [(e.op[0], e.name, e.time) for e in events("a+b.csv+a+b.csv")] == [
        *[("c", "p0.q", 1), ("c", "p1.q", 1)],
        *[("c", "p0.r", 2), ("d", "p0.q", 2), ("c", "p1.r", 2), ("d", "p1.q", 2)],
    ]
    assert [event.name for event in events("a+b.csv")] == list("qqqrq")


def test_each_part_runs_on_its_own_seed_from_its_own_start():
    mix = list(events("channels:peers=9+channels:peers=9:start=+3", seed=5))
    for part, seed, start in (("p0.", 5, 0), ("p1.", 1005, 3)):
        own = [event for event in mix if event.name.startswith(part)]
        alone = events("channels:peers=9", seed=seed)
        assert ([e.name[3:] for e in own], own[0].time) == ([e.name for e in alone], start)


def test_a_mix_has_a_source_streams_and_sweeps():
    mixes = ["nvme+mpi", "nvme+a+b.csv", "a+b.csv+grow:clients=1:rate=1e+3,5"]
    results = compare(mixes, ["banked"], seeds=2, weight="time")
    assert [(r.source, r.seed) for r in results] == [
        ("recorded", None),
        ("trace", None),
        *[("synthetic", 0), ("synthetic", 1)] * 2,
    ]
    assert results[-1].workload == "a+b.csv+grow:clients=1:rate=5"
    assert compare(["nvme+nvme"], ["ida"])[0].peak_live == 2 * 38
    assert explain("storage+mpi", weight="time").contexts[0].ctx is None
    assert len(list(islice(events("churn:steps=9000000+nvme"), 50))) == 50


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("churn:rate=0", "churn: rate must be a number above 0, not 0"),
        ("churn:rate=fast", "rate must be a number above 0, not 'fast'"),
        ("nvme+mpi:start=-1", "mpi: start must be a number of at least 0"),
        ("channels:hold=true", "hold must be a number"),
        ("channels:hold=1e999", "hold must be a number"),
        ("churn:hold=1", "unknown option 'hold' for churn"),
        ("nvme+near-full", "near-full changes the device"),
        ("nvme+nvmf", "'nvmf' is neither a file nor a workload"),
        ("nvme+", "'' is neither"),
        ("nvme+untimed.csv", "untimed.csv cannot be part of a mix: its events have no times"),
        ("churn", "as in churn:rate=100"),
        ("churn:rate=1e-306", "at rate=1e-306, its times would be too large"),
        ("nvme:start=1e308", "start must be a number of at least 0 and below 1e100"),
        ("a+b.csv:hold=1", "unknown option 'hold' for a.b.csv"),
        pytest.param("+".join(["nvme"] * 2000), "at most 64 parts", id="2,000 parts"),
        ("churn:steps=9000000+churn:steps=9000000", "the limit is 10,000,000 events"),
        ("churn:steps=9999960+a+b.csv", "about 10,000,003 events"),
    ],
)
def test_a_bad_part_or_option_is_named(spec, message):
    with pytest.raises(ValueError, match=message):
        compare([spec], ["ida"], weight="time")


def test_a_file_takes_a_start_and_a_rate():
    assert times("a+b.csv:start=5") == [5, 6, 6, 7, 7]
    assert times("untimed.csv:rate=2:start=3+a+b.csv:rate=1") == [2, 3, 3, 4]
    labels = [result.workload for result in compare(["a+b.csv:start=1,2"], ["ida"])]
    assert labels == ["a+b:start=1", "a+b:start=2"]


@pytest.mark.parametrize("time", [float("nan"), float("inf"), -1e308])
def test_a_time_that_is_not_finite_is_an_error(time):
    with pytest.raises(ValueError, match="event 1: a time must be finite"):
        compare({"w": [Event("create_qp", "q", time=time)]})


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
@pytest.mark.parametrize(
    "call",
    [
        "compare(['nvme'], time_wait=range(10**9))",
        "compare(['nvme'], geometry=itertools.repeat(None))",
        "compare(['grow'], seeds=10**9)",
        "compare(['+'.join(['nvme:start=' + ','.join(map(str, range(9999)))] * 64)])",
        "bench(live=range(1, 10**9))",
        "bench(live=range(1, 9999), time_wait=range(9999))",
    ],
)
def test_a_huge_sweep_is_refused_in_little_memory_and_time(call):
    limits = "resource.setrlimit(resource.RLIMIT_AS, [2**29] * 2); signal.alarm(60)"
    code = f"import itertools, resource, signal; from bankalloc.study import *; {limits}; {call}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "the limit of 10,000" in done.stderr.splitlines()[-1]


def growing(seed):
    return (Event("create_qp", str(n)) for n in range(seed + 1))


def test_a_function_runs_on_each_seed_in_a_worker_or_here():
    workloads = {"plain": growing, "local": lambda seed: growing(seed), "mix": "nvme+a+b.csv"}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        results = compare(workloads, ["ida"], seed=3, seeds=2, time_wait=[0, 1], executor=pool)
    assert [(r.source, r.seed, r.peak_live) for r in results[:8]] == [
        ("synthetic", 3, 4),
        ("synthetic", 4, 5),
    ] * 4
    assert len(list(events(growing, seed=6))) == sum(explain(growing, seed=6).worst.loads) * 7


@pytest.mark.parametrize("waits", [0, [0, 1]])
def test_a_figure_names_a_mix_once(waits):
    name = "storage+all-to-all:ranks=16:start=20:hold=40+channels:peers=2:start=30:hold=20"
    results = compare([name], ["ida"], time_wait=waits, history=True)
    plot([*results, replace(results[0], workload="c++")], "a.svg")
    svg = Path("a.svg").read_text()
    assert (svg.count(name), svg.count(">c++ (")) == (1, 1)
