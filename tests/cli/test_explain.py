import json

import pytest

from tests.support import DATA


def test_json_has_the_documented_keys(run):
    found = json.loads(run("explain", "perftest-jobs", "--weight", "time", "--format", "json").out)
    keys = ["version", "weight", "imbalance", "affinity_floor", "worst", "contexts", "cqs"]
    keys += ["time_wait", "failures"]
    assert (list(found), found["version"], found["weight"]) == (keys, 1, "time")
    assert list(found["worst"]) == ["event", "time", "loads", "seconds"]
    assert list(found["contexts"][0]) == ["ctx", "pid", "comm", "share"]
    assert list(found["cqs"][0]) == ["name", "ctx", "bank", "peak_qps", "share"]


@pytest.mark.parametrize(
    ("workload", "culprit"),
    [("perftest-jobs", "ib_read_bw (pid 953)"), ("servers", "rping"), ("storage", "the kernel")],
)
def test_the_table_names_the_culprit_within_five_lines(run, workload, culprit):
    lines = run("explain", workload).out.splitlines()
    assert culprit in lines[4]
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (["perftest"], "no strategy can get below 2.28, so one could remove at most 11%"),
        (["perftest", "--strategy", "banked"], "it gives some affinity up"),
        (["perftest", "--strategy", "cyclic", "--qp-banks", 6], "no multiple of the CQ banks"),
        (["grow", "--strategy", "banked"], "nothing for a strategy to remove"),
        (["-"], "nothing to explain"),
    ],
)
def test_a_sentence_says_what_a_strategy_could_remove(run, arguments, verdict):
    assert verdict in " ".join(run("explain", *arguments, stdin="op,name\n").out.split())


def test_the_worst_moment_can_be_replayed_even_under_optimum(run):
    worst = json.loads(run("explain", "nvme", "--strategy", "optimum", "--format", "json").out)[
        "worst"
    ]
    out = run("replay", "nvme", "--strategy", "optimum", "--until", worst["event"]).out
    assert f"Live QPs by bank: {' '.join(map(str, worst['loads']))}\n" in out


@pytest.mark.parametrize(("host", "peak"), [("newcomers", 41), ("busy", 46), ("idle", 29)])
def test_a_running_hosts_true_peak_stands_beside_its_imbalance(run, host, peak):
    out = run("explain", DATA / "running" / f"{host}.events.gz", "--strategy", "actual").out
    assert out.splitlines()[1] == f"Peak: {peak} QPs in one bank."


def test_an_idle_hosts_worst_moment_has_its_true_loads(run):
    out = run("explain", DATA / "running" / "idle.events.gz", "--strategy", "actual").out
    assert "Worst moment (the largest spread), after event 268" in out
    assert "0.000 s from the start:\n26 27 29 28 26 27 26 27\n" in out
    assert not any(word in out for word in ("a strategy", "no strategy", "afresh"))


def test_refused_creates_are_told(run):
    out = run("explain", DATA / "faults" / "failed-creates.csv", "--strategy", "actual").out
    assert "Refused: 40 creates" in out
    assert "Refused" not in run("explain", "nvme").out


@pytest.mark.parametrize(
    ("command", "times"),
    [
        ("explain", 1),
        ("compare --strategy actual --strategy ida", 1),
        ("compare --format markdown", 1),
        ("compare nvme --strategy ida", 4),
        ("compare --strategy actual", 0),
    ],
)
def test_each_table_says_that_the_older_qps_were_placed_afresh(run, command, times):
    out = " ".join(run(*command.split(), DATA / "running" / "idle.events.gz").out.split())
    note = "idle begins with 216 live QPs. A simulated strategy placed them afresh, with no past"
    assert out.count(note) == times + ("nvme" in command)
