"""Time contestants in short alternating laps, so that a busy machine slows all alike."""

import pytest

from benchmarks.report import Figures, report

FIGURES = Figures()


def pytest_generate_tests(metafunc):
    if "lap" in metafunc.fixturenames:
        laps = 1 if metafunc.config.getoption("benchmark_disable") else 25
        metafunc.parametrize("lap", range(laps))


def pytest_collection_modifyitems(items):
    def lap(item):
        return item.callspec.params.get("lap", 0) if hasattr(item, "callspec") else 0

    items.sort(key=lambda item: (item.location[:2], lap(item)))


@pytest.fixture
def figures():
    return FIGURES


@pytest.fixture
def timed(benchmark, lap):
    """Time `run`, which does `per` operations, and file the result under `key`."""

    def timed(key, run, per, setup=None, rounds=40):
        result = benchmark.pedantic(run, setup=setup, rounds=rounds, warmup_rounds=rounds // 8)
        if not benchmark.disabled:
            FIGURES.laps[key].append(benchmark.stats.stats.median / per * 1e9)
        return result

    return timed


def pytest_terminal_summary(terminalreporter):
    if FIGURES.laps:
        terminalreporter.section("ratios")
        for line in report(FIGURES):
            terminalreporter.line(line)
