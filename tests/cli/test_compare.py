import csv
import gzip
import html
import io
import json
import re
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bankalloc.cli import _terminal
from bankalloc.sim import STRATEGIES, Geometry
from bankalloc.study import WORKLOADS, compare, summarize
from tests.cli.support import TRACE, holds, results
from tests.support import BUNDLED, DATA

KEYS = [
    *("workload", "strategy", "imbalance", "cq_imbalance", "peak_live", "peak_spread", "reuses"),
    *("min_reuse_distance", "highest_qpn", "send_affinity", "affinity", "failures"),
    "probes_per_alloc",
]
LATER = ["time_wait", "min_reuse_seconds", "peak_bank_load"]


def test_json_and_csv_have_every_metric(run):
    as_json = run("compare", "--workload", "nvme", "--format", "json")
    assert json.loads(as_json.out) == {"version": 2, "results": results(as_json)}
    columns = [*KEYS, "source", "affinity_floor", "seed", "weight", *LATER, *asdict(Geometry())]
    columns += ["peak_cq_bank_load", "seconds", "wait_unit", "live_at_start"]
    assert [list(row) for row in results(as_json)] == [[*columns, "geometry"]] * 5
    as_csv = csv.DictReader(
        io.StringIO(run("compare", "--workload", "nvme", "--format", "csv").out)
    )
    assert as_csv.fieldnames == columns
    assert list(as_csv) == [
        {key: "" if row[key] is None else str(row[key]) for key in columns}
        for row in results(as_json)
    ]


def test_time_is_given_only_on_request(run):
    rows = results(run("compare", "-", "--time", "--format", "json", stdin=TRACE))
    assert all(row["ns_per_event"] > 0 and row["workload"] == "stdin" for row in rows)


def test_the_table_fits_80_columns_with_all_strategies_and_long_names(run):
    Path(name := "長" * 60 + ".csv").write_text(TRACE)
    out = run("compare", name, "--workload", "nvme", "--strategy", "all", "--time").out
    assert max(len(line) + line.count("長") for line in out.splitlines()) <= 80
    assert all(out.split().count(strategy) == 7 for strategy in STRATEGIES)


def test_a_recording_compares_as_its_csv(run):
    paths = (BUNDLED / "nvme.events", BUNDLED / "nvme.csv")
    raw, table = (
        results(run("compare", path, "--weight", "events", "--format", "json")) for path in paths
    )
    assert [row | {"min_reuse_seconds": None, "seconds": None} for row in raw] == table


def test_help_describes_each_workload_in_one_line(run):
    lines = [" ".join(line.split()) for line in run("compare", "--help").out.splitlines()]
    assert all(f"{name} {text}" in lines for name, text in WORKLOADS.items())


@pytest.mark.parametrize("format", ["table", "csv"])
def test_a_files_name_stays_text(run, format):
    Path(name := "=1+[red]\x1b[2J.csv").write_text(TRACE)
    out = run("compare", name, "--format", format).out
    assert ("\n'" if format == "csv" else " on ") + r"=1+[red]\x1b[2J" in out


def test_plot_writes_a_figure_and_still_prints(run):
    assert "Balance" in run("compare", "-", "--plot", "a.svg", stdin=TRACE).out
    assert "hns-context" in Path("a.svg").read_text()


def test_progress_shows_only_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(_terminal, "_PROGRESS_DELAY", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert run("compare", "--workload", "nvme").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = run("compare", "--workload", "nvme", "--workload", "mpi").err
    assert "5 of 10 runs done; mpi: 630 events" in shown


def test_the_default_output_leads_with_balance_and_the_floor(run):
    lines = run("compare").out.splitlines()
    assert [lines[1].split(), lines[2].split()[-2:]] == [["affinity"], ["hns-context", "floor"]]
    assert sum("The device has" in line for line in lines) == 1
    assert [line.split()[1] for line in lines[3:18]] == ["recorded"] * 7 + ["synthetic"] * 8
    assert lines[4].split()[-2:] == ["2.44", "2.28"]
    assert lines[-1].split() == ["the", "other", "14", *"00000"]
    assert max(map(len, lines)) <= 80


def test_intervals_and_differences_show_in_tables_and_json(run):
    arguments = ["compare", "--workload", "nvme", "--workload", "all-to-all:ranks=16", "--seeds", 3]
    arguments += ["--strategy", "banked", "--strategy", "paired", "--baseline", "banked"]
    summary = json.loads(run(*arguments, "--format", "json").out)["summary"]
    assert [(row["runs"], row["low"] is None) for row in summary[1::2]] == [(1, True), (3, False)]
    out = run(*arguments, "--format", "markdown").out
    nvme, synthetic, median, worst = (line.split("|")[4].strip() for line in out.splitlines()[4:8])
    results = compare(["nvme", "all-to-all:ranks=16"], ["banked", "paired"], seeds=3)
    base, own, base_too, own_too = summarize(results)
    changes = [own.mean / base.mean - 1, own_too.mean / base_too.mean - 1]
    margin = (summary[3]["high"] - summary[3]["mean"]) / base_too.mean
    assert nvme == f"1.61 ({changes[0]:+.1%})"
    assert synthetic.startswith(f"{own_too.mean:.2f} ±")
    assert synthetic.endswith(f" ({changes[1]:+.1%} ±{margin:.1%})")
    assert (median, worst) == (f"{sum(changes) / 2:+.1%}", f"{max(changes):+.1%}")
    assert "| affinity floor |" in out
    assert "has one run, and so no interval" in out
    assert "summary" not in run("compare", "--workload", "nvme", "--format", "json").out


def test_the_worst_change_in_affinity_is_the_largest_loss(run):
    flags = ["--strategy", "hns-context", "--strategy", "banked", "--baseline", "hns-context"]
    affinity = run("compare", "mpi", "storage", *flags).out.partition("Affinity:")[2]
    assert re.search(r"worst change +-100.0%", affinity)


def test_in_markdown_a_name_stays_text(run):
    Path(name := "a|*b*<i>_c_[d](e)`f`\\&amp;g_h.csv").write_text(TRACE)
    page = (
        MarkdownIt("commonmark")
        .enable("table")
        .render(run("compare", name, "nvme", "--format", "markdown").out)
    )
    assert page.count(f"<td>{html.escape(name[:-4])}</td>") == page.count("<table>") == 5


@pytest.mark.parametrize("name", ["@name", "#12", ":smile:", "www.a.b", "`a@b|c``*"])
def test_in_markdown_what_a_forge_would_link_is_code(run, name):
    Path(f"{name}.csv").write_text(TRACE)
    for others, shown in ([], " on <code>{}</code> "), (["nvme"], "<td><code>{}</code></td>"):
        out = run("compare", f"./{name}.csv", *others, "--format", "markdown").out
        assert shown.format(name) in MarkdownIt("commonmark").enable("table").render(out)


def test_long_labels_stay_distinct(run):
    stems = [f"{'x' * 40}{middle}{'y' * 40}{end}" for middle in "ab" for end in "12"]
    for stem in stems:
        Path(f"{stem}.csv").write_text(TRACE)
    lines = run("compare", *(f"{stem}.csv" for stem in stems)).out.splitlines()
    assert len({line.split()[0] for line in lines[2:6]}) == 4


def test_a_target_fails_before_the_run_and_a_failed_plot_keeps_the_table(run, monkeypatch):
    Path("folder.png").mkdir()
    assert run("compare", "nothing.csv", "--plot", "folder.png").err.endswith("Is a directory\n")
    monkeypatch.setattr("bankalloc.study.plot", lambda *_: 1 / 0)
    done = run("compare", "-", "--plot", "a.png", stdin=TRACE)
    assert (done.status, done.out[:7]) == (2, "Balance")


def test_a_users_recording_compares_by_time(run):
    given = run("compare", BUNDLED / "mpi.events", "--weight", "time", "--format", "json")
    assert {row["weight"] for row in results(given)} == {"time"}
    assert results(given) != results(run("compare", "mpi", "--format", "json"))


def test_the_tables_name_the_wait_and_its_unit(run):
    by_time = run("compare", "servers", "--weight", "time", "--time-wait", 60).out
    assert "waits for 60 seconds." in by_time
    assert by_time.splitlines()[1].split()[-2:] == ["reuse", "time"]
    assert by_time.splitlines()[2].split()[-1] == "60.2"
    assert "waits for 1,000 events." in run("compare", "perftest", "--time-wait", 1000).out
    assert "waits for 5 seconds." in run("explain", "nvme", "--time-wait", 5).out
    assert (
        "whole number of events in perftest" in run("compare", "perftest", "--time-wait", 0.5).err
    )


def test_a_table_says_which_rows_are_by_time(run):
    out = " ".join(run("compare", "nvme", "perftest", "mpi", "--time-wait", 2).out.split())
    assert "weighted by time in nvme, mpi. Balance is weighted by events in perftest." in out
    assert "waits for 2 seconds or, without times, 2 events." in out
    assert "Balance is weighted by events.\n" in run("compare", "perftest").out


def test_a_file_and_a_mix_with_one_short_name_stay_two_rows(run):
    Path("mix.csv").write_text(TRACE)
    out = run("compare", "mix.csv", "nvme+nvme", "--strategy", "ida").out
    assert [line.split()[:2] for line in out.splitlines()[2:4]] == [["mix", "trace"], ["mix", "1"]]


def test_a_peak_is_the_highest_over_the_seeds(run):
    arguments = [
        "compare",
        "grow:clients=9",
        "--qp-banks",
        "8,16",
        "--seeds",
        "4",
        "--strategy",
        "paired",
    ]
    peaks = [row["peak_bank_load"] for row in results(run(*arguments, "--format", "json"))]
    assert len(set(peaks[:4])) > 1
    shown = [int(row[-1]) for row in table(run(*arguments).out, "Peak")[:2]]
    assert shown == [max(peaks[:4]), max(peaks[4:])]


def test_an_affinity_below_100_percent_is_not_rounded_up_to_it(run):
    rows = [f"create_qp,{n},a,{'b' if n == 500 else 'a'}" for n in range(1000)]
    trace = "\n".join(["op,name,send_cq,recv_cq", "create_cq,a", "create_cq,b", *rows])
    assert " 99.9" in run("compare", "-", "--strategy", "hns-affinity", stdin=trace).out


def test_an_allocator_with_options_is_told_that_it_takes_none(run):
    assert "takes no options" in run("compare", "--allocator", "bankalloc:Ida:option=").err


def table(out, heading):
    """The rows of the table with this heading, without their labels."""
    rows = out.partition(f"{heading}:")[2].partition("\n\n")[0].splitlines()[2:]
    return [row.split(maxsplit=2)[-1].split() for row in rows if not row.endswith(".")]


def test_reuse_shows_plain_values_against_a_baseline_that_never_reuses(run):
    flags = ["--strategy", "ida", "--strategy", "banked", "--baseline", "banked"]
    assert table(run("compare", "nvme", "mpi", *flags).out, "Reuse")[0] == ["0", "-"]
    rows = run("compare", "nvme", *flags).out.splitlines()[2:4]
    assert [row.split()[-2] for row in rows] == ["0", "-"]


def test_over_seeds_reuse_is_the_least_and_one_failure_is_not_0(run, monkeypatch):
    (first,) = compare(["grow:clients=1"], ["ida"])
    runs = [replace(first, seed=seed, min_reuse_distance=None) for seed in range(27)]
    runs += [replace(first, seed=n, min_reuse_distance=n, failures=n == 29) for n in (27, 28, 29)]
    monkeypatch.setattr("bankalloc.cli._compare.execute", lambda *_: runs)
    out = run("compare", "grow", "--seeds", 30).out
    assert out.splitlines()[2].split()[-3:] == ["27", "0.03", "±0.07"]


def test_a_table_of_dashes_is_left_out_and_the_misleading_ones_have_notes(run):
    out = run("compare", "-", "--strategy", "hns-limit-bank", "--time", stdin=TRACE).out
    assert ("Reuse:" in out, "Affinity:" in out, "No strategy reused" in out) == (
        False,
        False,
        True,
    )
    for text in ("its makers report it as faster", "run bankalloc bench"):
        assert text in " ".join(out.split())
        assert text not in " ".join(run("compare", "nvme").out.split())
    assert "half the" in run("explain", "nvme", "--strategy", "hns-limit-bank:free_mr=true").out


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("compare-v1.json", "compare --workload nvme --workload churn"),
        (
            "compare-v1-sweep.json",
            "compare nvme --strategy ida --strategy adaptive --time-wait 0,5",
        ),
        (
            "compare-v1-seeds.json",
            "compare --workload nvme --workload survivors:clients=20 --strategy ida"
            " --strategy adaptive --seeds 2 --baseline ida",
        ),
        (
            "compare-v1-wait.json",
            "compare servers --strategy ida --strategy adaptive --weight time --time-wait 2"
            " --baseline ida",
        ),
    ],
)
def test_json_has_every_value_of_earlier_releases(run, file, command):
    old = json.loads((DATA / "stored" / file).read_text())
    sources, shared = old.pop("sources"), {"weight": old.pop("weight", "events")}
    for row in old["results"]:  # Version 2 has these in each result.
        row |= shared | {"source": sources[row["workload"]]}
    old = {key: each for key, each in old.items() if key != "time_wait"} | {"version": 2}
    assert holds(old, json.loads(run(*as_then(command), "--format", "json").out))


def test_json_has_every_value_of_version_2(run):
    old = json.loads((DATA / "stored" / "compare-v2.json").read_text())
    command = "compare nvme --strategy ida --strategy adaptive --time-wait 0,5 --format json"
    assert holds(old, json.loads(run(*command.split()).out))


@pytest.mark.parametrize("file", ["explain-v1-ties.json", "explain-v1-seconds.json"])
def test_an_explanation_has_every_value_since_tied_banks_share_a_sample(run, file):
    old = json.loads((DATA / "stored" / file).read_text())
    new = json.loads(run("explain", "mpi", "--format", "json").out)
    for key in ("contexts", "cqs"):  # The shares are now summed in another order.
        shares = [[row.pop("share") for row in each[key]] for each in (new, old)]
        assert shares[0] == pytest.approx(shares[1], rel=0, abs=1e-14)
    assert holds(old, new)


def as_then(command):
    """The stored output is weighted by events."""
    return command.split() + ([] if "--weight" in command else ["--weight", "events"])


def test_an_explanation_has_every_key_of_earlier_releases_and_their_values_but_the_shares(run):
    old = json.loads((DATA / "stored" / "explain-v1.json").read_text())
    new = json.loads(run("explain", "servers", "--format", "json").out)
    for key in ("contexts", "cqs"):  # Tied banks now share a sample.
        assert old.pop(key)[0].keys() == new[key][0].keys()
    assert holds(old, new)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("compare-v1.csv", "compare --workload nvme --workload churn"),
        ("compare-v1-wait.csv", "compare servers --strategy ida --weight time --time-wait 2"),
        *(
            (file, "compare nvme --strategy ida --strategy adaptive --time-wait 0,5 --weight time")
            for file in ("compare-v2.csv", "compare-v3.csv", "compare-v4.csv")
        ),
        ("compare-v1-sweep.csv", "compare nvme --strategy ida --strategy adaptive --time-wait 0,5"),
    ],
)
def test_csv_has_every_cell_of_earlier_releases(run, file, command):
    old = csv.DictReader(io.StringIO((DATA / "stored" / file).read_text()))
    new = csv.DictReader(io.StringIO(run(*as_then(command), "--format", "csv").out))
    assert new.fieldnames[: len(old.fieldnames)] == old.fieldnames
    assert holds(list(old), list(new))


SWEEP = (
    "compare nvme --qp-banks 8,16 --time-wait 0,9 --strategy ida --strategy paired --baseline ida"
)


def test_a_sweep_has_a_row_for_each_device_and_wait_in_every_format(run):
    wanted = [(8, 0), (8, 9), (16, 0), (16, 9)]
    out = run(*SWEEP.split()).out
    assert out.splitlines()[1].split() == [
        "QP",
        "banks",
        "wait",
        "(s)",
        "ida",
        "paired",
        "affinity",
        "floor",
    ]
    assert [tuple(map(int, row[:2])) for row in table(out, "Peak")] == wanted
    assert (
        "| workload | source   | QP banks | wait (s) |"
        in run(*SWEEP.split(), "--format", "markdown").out
    )
    found = json.loads(run(*SWEEP.split(), "--format", "json", "--jobs", 2).out)
    for key in ("results", "summary"):
        assert [(r["geometry"]["qp_banks"], r["time_wait"]) for r in found[key][::2]] == wanted
    rows = list(csv.DictReader(io.StringIO(run(*SWEEP.split(), "--format", "csv").out)))
    assert [(int(row["qp_banks"]), int(row["time_wait"])) for row in rows[::2]] == wanted


def test_csv_has_masks_as_the_flags_take_them(run):
    out = run("compare", "nvme", "--qp-bank-masks", "8,16,32", "--format", "csv").out
    assert ',8,4,"0x8,0x10,0x20",,11,' in out.splitlines()[-1]


def test_all_leaves_out_what_does_not_fit_one_device_and_standard_input_is_swept(run):
    done = run(
        "compare", "-", "--qp-banks", "8,16", "--strategy", "all", "--format", "csv", stdin=TRACE
    )
    assert done.err.endswith(
        "left out hns-limit-bank, which cannot run on 16 QP banks and 4 CQ banks\n"
    )
    assert [row["peak_live"] for row in csv.DictReader(io.StringIO(done.out))] == ["1"] * 21


def test_a_mix_goes_into_every_command_and_a_table_names_it_once(run):
    mix = "storage+all-to-all:ranks=16:start=20:hold=40"
    out = run("compare", mix, "--weight", "time", "--qp-banks", "8,16").out
    assert (out.count(mix), out.splitlines()[3].split()[:3]) == (1, ["mix", "synthetic", "8"])
    assert max(map(len, out.splitlines())) <= 80
    trace = run("workload", mix).out
    (direct,) = results(run("compare", "--workload", mix, "--strategy", "ida", "--format", "json"))
    (piped,) = results(run("compare", "-", "--strategy", "ida", "--format", "json", stdin=trace))
    assert direct == piped | {"workload": mix, "seed": 0, "source": "synthetic"}
    assert run("replay", mix, "--until", 400) == run("replay", "-", "--until", 400, stdin=trace)
    assert "the kernel" in run("explain", mix, "--weight", "time").out
    twice = (
        run("compare", "-", "--format", "json", stdin=trace),
        run("compare", "nvme+-", "--time-wait", "0,1", "--format", "json", stdin=trace),
    )
    assert results(twice[1])[-1]["peak_live"] >= results(twice[0])[0]["peak_live"]


def test_a_trace_is_the_same_as_gzip_from_a_pipe_and_as_excel_saves_it(run):
    text = (BUNDLED / "perftest.csv").read_text()
    Path("stdin.txt").write_bytes(text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"))
    command = [sys.executable, "-m", "bankalloc", "compare", "-", "--format", "json"]
    piped = json.loads(subprocess.check_output(command, input=gzip.compress(text.encode())))
    bundled = results(run("compare", "perftest", "--format", "json"))
    assert piped["results"] == results(run("compare", "stdin.txt", "--format", "json"))
    assert piped["results"] == [row | {"workload": "stdin", "source": "trace"} for row in bundled]


def test_both_peaks_are_always_shown_and_no_failures_take_a_line(run):
    out = run("compare", "channels", "mpi", "--strategy", "banked", "--strategy", "hns-context").out
    assert (table(out, "Peak")[0], table(out, "CQ peak")[0]) == (["16", "64"], ["32", "128"])
    assert out.endswith("\n\nNo strategy refused a create.\n")


def test_one_workload_gets_one_table_with_a_row_for_each_strategy(run):
    strategies = ["--strategy", "banked", "--strategy", "hns-context"]
    heading, columns, *rows = run("compare", "channels", *strategies).out.splitlines()
    assert heading.endswith("on channels (synthetic)")
    assert columns.split() == ["imbalance", "peak", "CQ", "peak", "affinity", "reuse", "failures"]
    for row, r in zip(rows, compare(["channels"], ["banked", "hns-context"]), strict=False):
        peaks = f"{r.peak_bank_load} {r.peak_cq_bank_load}"
        assert row.split() == f"{r.strategy} {r.imbalance:.2f} {peaks} {r.affinity:.0%} - 0".split()
    assert (rows[2].split(), "" in rows) == (["affinity", "floor", "1.00"], False)


@pytest.mark.parametrize("others", [[], ["mpi"]])
def test_the_first_table_and_every_figure_name_the_banks_and_the_wait(run, others):
    out = run("compare", "nvme", *others, "--qp-banks", 16, "--time-wait", 2, "--plot", "a.svg").out
    tables = [each for each in out.split("\n\n") if "\n" in each.strip()][:1]
    explained = run("explain", "nvme", "--qp-banks", 16, "--time-wait", 2).out
    for text in (*tables, Path("a.svg").read_text()):
        assert ("The workload lasts 22.6" in text) == (not others)
    for text in (*tables, explained, Path("a.svg").read_text()):
        assert "16 QP banks and 4 CQ banks" in text
        assert "waits for 2" in text


def test_a_wait_has_its_own_unit_where_no_time_passes(run):
    path = DATA / "faults" / "equal-times.csv"
    for command in ("compare", "explain", "replay"):
        assert "waits for 4 seconds" in run(command, path, "--time-wait", 4).out
    assert "wait (s)" in run("compare", path, "--time-wait", "0,4").out
    rows = results(run("compare", path, "perftest", "--time-wait", "0,4", "--format", "json"))
    facts = [(row["seconds"], row["wait_unit"]) for row in rows[::5]]
    assert facts == [(0, None), (0, "time"), (None, None), (None, "events")]


def test_only_a_page_with_a_bundled_recording_speaks_of_those(run):
    assert "bundled" in run("compare", "nvme", "--strategy", "actual").out
    for command in ("compare", "explain", "replay"):
        assert "bundled" not in run(command, BUNDLED / "nvme.events", "--strategy", "actual").out


def test_a_label_with_a_plus_is_no_mix(run):
    Path("nvme+patch.csv").write_text(TRACE)
    assert "on nvme+patch (trace)" in run("compare", "nvme+patch.csv").out
