"""Give each contestant one row in pytest-benchmark's tables, and end with ratios."""

import pytest

from benchmarks.host import write_recording
from benchmarks.report import Contestant, Figures, report

FIGURES = Figures()


@pytest.fixture
def figures():
    return FIGURES


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """A large host's recording, and its number of events."""
    return write_recording(tmp_path_factory.mktemp("host") / "host.events", 100_000), 100_000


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
