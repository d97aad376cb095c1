"""A trace gives the same figures after a round trip through a data tool, with its defaults."""

import shutil
import subprocess

import pytest

from bankalloc.formats import write_trace
from bankalloc.study import WORKLOADS, compare, events
from bankalloc.study._metrics import METRICS
from tests.support import DATA

OTHERS = {"host": DATA / "running" / "idle.events.gz", "model": DATA / "faults" / "from-pandas.csv"}


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    return subprocess.check_output([program, *arguments])


def pandas(path):
    pytest.importorskip("pandas").read_csv(path).to_csv(path)


def polars(path):
    pytest.importorskip("polars").read_csv(path, infer_schema_length=None).write_csv(path)


def r(path):
    run("Rscript", "-e", f"write.csv(read.csv('{path}'), '{path}')")


def r_with_commas(path):
    run("Rscript", "-e", f"write.csv2(read.csv('{path}'), '{path}')")


def sqlite3(path):
    command = "-header", ":memory:", f".import --csv '{path}' trace", "select * from trace"
    path.write_bytes(run("sqlite3", *command))


def figures(path):
    kept = [event for event in events(path) if event.name != "refused"]
    strategies = ["adaptive", *["actual"] * any(event.qpn for event in kept)]
    return [getattr(each, key) for each in compare({"w": kept}, strategies) for key in METRICS]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tools"),
    [
        *((name, [pandas, r]) for name in WORKLOADS),
        *(
            (name, [tool])
            for name in OTHERS
            for tool in (pandas, polars, r, r_with_commas, sqlite3)
        ),
    ],
)
def test_a_round_trip_changes_no_figure(name, tools, tmp_path):
    write_trace(events(OTHERS.get(name, name)), path := tmp_path / "trace.csv")
    text, expected = path.read_bytes(), figures(path)
    for tool in tools:
        path.write_bytes(text)
        tool(path)
        assert path.read_bytes() != text or tool is polars
        assert figures(path) == pytest.approx(expected)  # R keeps 15 digits of a time.
