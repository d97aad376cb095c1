import csv
import io
import json
import re
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from bankalloc import ENGINE
from tests.cli.support import holds
from tests.support import DATA

SMALL = ["bench", "--size", 512, "--live", "64,50%", "--time-wait", "0"]
MINE = """\
from bankalloc import BankAllocator
def lowest(size, num_banks, reserved):
    return BankAllocator(size, num_banks, reserved=reserved)
"""


def test_the_table_names_the_engine_and_fits_80_columns(run):
    out = run("bench", "--size", 2**14, "--live", 1, "--banks", 1, "--time-wait", "20000").out
    assert f"on the {ENGINE} engine" in out.splitlines()[0]
    assert "even by construction" in out
    assert "bankalloc compare" in " ".join(out.split())
    assert max(map(len, out.splitlines())) <= 80


def test_a_run_that_reuses_nothing_says_how_long_it_was(run, monkeypatch):
    monkeypatch.setattr("bankalloc.study._bench.MAX_PAIRS", 3000)
    lines = run("bench", "--live", 8, "--time-wait", 0, "--format", "markdown").out.splitlines()
    header, _, _, cyclic, *_ = (line for line in lines if line.startswith("|"))
    assert header.startswith("| allocator ")
    assert "none in 3000" in cyclic


def test_the_last_lines_answer_from_the_rows_above(run):
    out = run("bench", "--size", 512, "--live", "8,64", "--time-wait", "0,50").out
    opening, *groups, _, answer = out.split("\n\n")
    names = ["ida", "cyclic", "banked-lowest", "banked"]
    assert [line.partition(":")[0] for line in opening.splitlines()[1:]] == names
    rows = {}
    for group in groups:
        setting, _, *lines = group.splitlines()
        rows[setting[:-1]] = {name: cells for name, *cells in map(str.split, lines)}
    assert list(rows) == [f"{live} live, wait {wait}" for live in (8, 64) for wait in (0, 50)]
    for cost, column in ("Time", 0), ("Memory", 1):
        ratios = [float(r["banked"][column]) / float(r["ida"][column]) for r in rows.values()]
        ends = re.findall(r"[0-9.]{4,}", re.search(f"{cost}: .*", answer)[0])
        expected = pytest.approx([min(ratios), max(ratios)], rel=0.03)
        assert [float(ends[0]), float(ends[-1])] == expected
    worst = max(rows, key=lambda setting: float(rows[setting]["ida"][2]))
    assert f"Worst imbalance of ida: {rows[worst]['ida'][2]}, at {worst}." in answer
    assert "Worst imbalance of banked: 1.00, at " in answer


def test_the_figure_names_the_banks(run):
    run(*SMALL, "--banks", 4, "--plot", "a.svg")
    assert "512 IDs in 4 banks" in Path("a.svg").read_text()


def test_json_and_csv_agree_and_a_plot_is_written(run):
    found = json.loads(run(*SMALL, "--format", "json", "--plot", "a.png").out)
    rows = list(csv.DictReader(io.StringIO(run(*SMALL, "--format", "csv").out)))
    assert (found["version"], found["engine"], len(rows)) == (1, ENGINE, 8)
    assert [list(row) for row in rows] == [list(row) for row in found["results"]]
    assert [float(row["imbalance"]) for row in rows] == [r["imbalance"] for r in found["results"]]
    assert Path("a.png").stat().st_size > 10_000


def test_one_factory_goes_into_bench_and_compare(run):
    Path("my_pool.py").write_text(MINE)
    flags = ["--allocator", "my_pool:lowest", "--format", "json"]
    *_, lowest, _, mine = json.loads(run(*SMALL, *flags).out)["results"]
    assert (mine["allocator"], mine["imbalance"]) == ("my_pool:lowest", lowest["imbalance"])
    results = json.loads(run("compare", "nvme", "--jobs", 2, *flags).out)["results"]
    assert [row["strategy"] for row in results][-2:] == ["hns-context", "my_pool:lowest"]


@pytest.mark.parametrize(
    "command", ["bench --size 64 --live 64 --time-wait 5", "compare nvme --num-qps 16"]
)
def test_an_allocator_with_its_own_exception_is_told_the_way(run, command):
    pool = """
class Pool:
    def __init__(self, size, num_banks, reserved):
        spare = list(range(reserved, size))
        self.alloc, self.free = spare.pop, spare.append
class Wrapped(Pool):
    def __init__(self, *geometry):
        super().__init__(*geometry)
        spare = self.alloc.__self__
        self.alloc = lambda: spare.pop() if spare else -1
"""
    Path("own_error.py").write_text(pool)
    error = run(*command.split(), "--allocator", "own_error:Pool").err
    assert "wrap it so that it raises bankalloc.NoSpaceError or returns -1" in error
    assert "no_space=[IndexError]" in error
    assert run(*command.split(), "--allocator", "own_error:Wrapped").status == 0


def test_progress_shows_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr("bankalloc.cli._terminal._PROGRESS_DELAY", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "256 live, wait 0: 4,096 pairs" in run(*SMALL).err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--live", "0"], "live (0) must be from 1"),
        (["--live", "4,096"], "write 4096, not 4,096"),
        (["--time-wait", "1.5"], "--time-wait must be whole numbers"),
        (["--allocator", "json"], "cannot load allocator 'json': give it as module:Name"),
        (["--size", "1"], "a size of 1 is too small for every default of live"),
        (
            ["--allocator", "bankalloc:BankAllocator"],
            "factory that takes (size, num_banks, reserved)",
        ),
        (["--plot", "a.jpg"], "must end in"),
    ],
)
def test_bad_flags_are_named(run, flags, cause):
    done = run("bench", *flags)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_every_released_figure_holds(run):
    old = json.loads((DATA / "stored" / "bench-v1.json").read_text())
    command = "bench --size 4096 --live 64,99% --time-wait 0,100 --format json"
    new = json.loads(run(*command.split()).out)
    for stored, row in zip(old["results"], new["results"], strict=True):
        stored |= {key: row[key] for key in ("ns_per_pair", "bytes_per_id")}  # The machine's.
    assert holds(old | {"engine": ENGINE}, new)


def test_a_run_that_needs_gigabytes_says_so_first_and_then_gives_advice_that_fits(run, monkeypatch):
    monkeypatch.setattr("bankalloc.study._bench._compare_at", Mock(side_effect=MemoryError))
    assert run("bench", "--size", 2**24, "--live", "90%").err.splitlines() == [
        "bankalloc: warning: a run with 15,099,494 live IDs needs about 9 GB of memory",
        "bankalloc: error: out of memory: try fewer --live IDs",
    ]
