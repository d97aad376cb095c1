import csv
import io
import json
import sys
from pathlib import Path

import pytest

from bankalloc.cli import _terminal
from bankalloc.sim import STRATEGIES
from bankalloc.study import WORKLOADS
from tests.support import BUNDLED, DATA

KEYS = [
    *("workload", "strategy", "imbalance", "cq_imbalance", "peak_live", "peak_spread", "reuses"),
    *("min_reuse_distance", "highest_qpn", "send_affinity", "affinity", "failures"),
    "probes_per_alloc",
]
TRACE = "op,name\ncreate_qp,q\n"


def results(done):
    assert (done.status, done.err) == (0, "")
    return json.loads(done.out)["results"]


def test_json_and_csv_have_every_metric(run):
    as_json = run("compare", "--workload", "nvme", "--format", "json")
    assert json.loads(as_json.out)["version"] == 1
    assert json.loads(as_json.out)["sources"] == {"nvme": "recorded"}
    assert [list(row) for row in results(as_json)] == [KEYS] * 5
    as_csv = csv.DictReader(
        io.StringIO(run("compare", "--workload", "nvme", "--format", "csv").out)
    )
    assert list(as_csv) == [
        {key: "" if value is None else str(value) for key, value in row.items()}
        | {"source": "recorded"}
        for row in results(as_json)
    ]


def test_time_is_given_only_on_request(run):
    rows = results(run("compare", "-", "--time", "--format", "json", stdin=TRACE))
    assert all(row["ns_per_event"] > 0 and row["workload"] == "stdin" for row in rows)


def test_the_table_fits_80_columns_with_all_strategies_and_long_names(run):
    Path(name := "長" * 60 + ".csv").write_text(TRACE)
    out = run("compare", name, "--workload", "nvme", "--strategy", "all", "--time").out
    assert max(len(line) + line.count("長") for line in out.splitlines()) <= 80
    assert all(out.split().count(strategy) == 6 for strategy in STRATEGIES)


def test_a_recording_compares_as_its_csv(run):
    paths = (DATA / "recordings" / "nvme.events", BUNDLED / "nvme.csv")
    raw, table = (results(run("compare", path, "--format", "json")) for path in paths)
    assert raw == table


def test_help_describes_each_workload_in_one_line(run):
    lines = [" ".join(line.split()) for line in run("compare", "--help").out.splitlines()]
    assert all(f"{name} {text}" in lines for name, text in WORKLOADS.items())


@pytest.mark.parametrize("format", ["table", "csv"])
def test_a_files_name_stays_text(run, format):
    Path(name := "=1+[red]\x1b[2J.csv").write_text(TRACE)
    out = run("compare", name, "--format", format).out
    assert ("\n'" if format == "csv" else "\n") + r"=1+[red]\x1b[2J" in out


def test_plot_writes_a_figure_and_still_prints(run):
    assert "Balance" in run("compare", "-", "--plot", "a.svg", stdin=TRACE).out
    assert "hns-context" in Path("a.svg").read_text()


def test_progress_shows_only_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(_terminal, "_PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert run("compare", "--workload", "nvme").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "nvme: 308 events" in run("compare", "--workload", "nvme").err
