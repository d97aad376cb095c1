"""No command prints a figure for a damaged file, or writes over its input."""

import json
import os
from pathlib import Path

import pytest

from tests.cli.support import TRACE, results
from tests.support import DATA

FAULTS = DATA / "faults"
TIMED = "op,name,time\ncreate_qp,q,1\ncreate_qp,r,2\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("process-for-ctx.csv", "line 1: the column 'process' is unknown, and ctx is missing"),
        ("elapsed-for-time.csv", "line 1: the column 'elapsed' is unknown, and time is missing"),
        ("mixed-zones.csv", "line 34: some dates have a time zone and some have none"),
        ("hex-qpn.csv", "line 4: the qpn '000120' is neither a decimal number with no leading"),
        ("two-qpn-columns.csv", "line 1: the header has the column qpn twice"),
        ("short-rows.csv", "line 20: the row is short and has no time"),
        ("lost-events.events", "line 5: Lost 212 events while recording: record again"),
        ("clock-restarts.csv", "line 4: the time goes back from 160.0 to 0.0"),
        ("thousands-point.csv", "line 4: in the time '1.020', the point may mark thousands"),
        ("cut-row.txt", "line 3: the listing is cut short"),
        ("two-hosts.txt", "line 3: 1 QP(s) are listed more than once, in rows that differ"),
    ],
)
def test_damage_is_an_error_unless_a_repair_is_asked_for(run, name, cause):
    for command in ["inspect"] if ".txt" in name else ["compare", "explain", "replay", "workload"]:
        refused, done = run(command, FAULTS / name), run(command, FAULTS / name, "--repair")
        assert (refused.status, done.status) == (2, 0)
        assert cause in refused.err
        assert "--repair" in refused.err
        assert f"warning: {FAULTS / name}, {cause}" in done.err
        assert refused.out == "" or command in ("replay", "workload")  # These two stream.
        if command == "workload":  # What a repair prints is a clean trace.
            assert run("workload", "-", stdin=done.out) == done._replace(err="")


def test_each_job_and_each_part_of_a_mix_obeys_the_flag(run):
    lost = FAULTS / "lost-events.events"
    arguments = "compare", lost, f"nvme+{lost}:start=1,2", "--time-wait", "0,1", "--jobs", 2
    assert "Lost 212 events" in run(*arguments).err
    done = run(*arguments, "--repair")
    assert (done.status, done.err.count("Lost 212 events")) == (0, 1)


def test_a_csv_of_two_adapters_needs_one_to_be_chosen(run):
    arguments = (
        "compare",
        FAULTS / "two-adapters.csv",
        "--strategy",
        "hns-affinity",
        "--format",
        "json",
    )
    assert "several devices (hns_0, hns_1)" in run(*arguments).err
    assert results(run(*arguments, "--device", "hns_0"))[0]["imbalance"] == 2.5


def test_only_replay_takes_a_device_for_a_csv_that_has_none(run):
    for command in ("compare", "explain", "workload"):
        assert "no column dev or device" in run(command, "-", "--device", "x", stdin=TRACE).err
    assert (
        run("replay", "-", "--device", "x", "--format", "rdma", stdin=TRACE).out[:8] == "link x/1"
    )


def test_a_comment_above_bare_qpns_may_say_anything(run):
    done = run("inspect", FAULTS / "comment-above-qpns.txt", "--format", "json")
    assert (json.loads(done.out)["devices"][0]["qpns"], done.err) == ([16, 17], "")


def test_a_late_start_is_an_error_in_a_mix_too(run):
    late = DATA / "recordings" / "late-start.events"
    for trace in (late, f"nvme+{late}"):
        assert (done := run("compare", trace)).status == 2
        assert "is older than the recording" in done.err


def test_a_file_wins_over_a_name_in_a_mix_too(run):
    Path("mpi").write_text(TIMED)
    assert results(run("compare", "mpi+mpi:start=1", "--format", "json"))[0]["peak_live"] == 4
    assert (
        results(run("compare", "--workload", "mpi+nvme", "--format", "json"))[0]["peak_live"] > 99
    )


def test_a_pipe_is_read_once_for_all_that_use_it(run):
    reader, writer = os.pipe()
    os.write(writer, TIMED.encode()), os.close(writer)
    pipe, options = f"/dev/fd/{reader}", ["--strategy", "ida", "--format", "json", "--jobs", 2]
    done = run("compare", pipe, f"{pipe}+{pipe}:start=1,2", "--time-wait", "0,1", *options)
    os.close(reader)
    assert [row["peak_live"] for row in results(done)] == [2, 2, 4, 4, 4, 4]


@pytest.mark.parametrize("trace", ["t.svg", "./t.svg:start=1", "nvme+t.svg", "link.csv"])
def test_a_plot_never_overwrites_a_trace(run, trace):
    Path("t.svg").write_text(TIMED)
    Path("link.csv").symlink_to("t.svg")
    done = run("compare", trace, "--plot", "t.svg")
    assert (done.status, done.out, Path("t.svg").read_text()) == (2, "", TIMED)
    assert "would overwrite the input" in done.err


def test_a_figure_of_too_many_rows_is_refused_before_the_run(run):
    done = run("compare", "--qp-banks", "8,16", "--time-wait", "0,1,2,3", "--plot", "a.png")
    assert (done.status, done.out) == (2, "")
    assert "60 rows, and the limit is 48" in done.err
