"""Give each contestant one row in pytest-benchmark's tables, and end with ratios."""

from types import SimpleNamespace

import pytest

from bankalloc.formats import read_trace, write_trace
from benchmarks.host import write_recording
from benchmarks.report import Contestant, Figures, report

FIGURES = Figures()


@pytest.fixture
def figures():
    return FIGURES


@pytest.fixture(scope="session")
def host(tmp_path_factory, pytestconfig):
    """A large host's recording, its CSV, and its number of events."""
    events = 30_000 if pytestconfig.getoption("benchmark_disable") else 200_000
    recording = write_recording(tmp_path_factory.mktemp("host") / "host.events", events)
    write_trace(read_trace(recording), table := recording.with_suffix(".csv"))
    return SimpleNamespace(recording=recording, csv=table, events=events)


@pytest.fixture
def timed(benchmark):
    """Time `run`, which does `per` operations. A lap is `rounds` calls of it.

    A contestant's ratio is its time over that of the first in its group, and `target` is a
    bound on that, such as `"<= 1.3"`.
    """

    def timed(group, name, run, per=1, setup=None, rounds=40, laps=25, target=None):
        benchmark.group, benchmark.extra_info["operations"] = group, per
        count = rounds * max(laps // 5, 1)
        result = benchmark.pedantic(run, setup=setup, rounds=count, warmup_rounds=rounds // 8)
        if not benchmark.disabled:
            FIGURES.groups[group][name] = Contestant(run, setup, per, rounds, laps, target)
        return result

    return timed


def pytest_terminal_summary(terminalreporter):
    if FIGURES.groups:
        terminalreporter.section("ratios, from alternating laps")
        for line in report(FIGURES):
            terminalreporter.line(line)
