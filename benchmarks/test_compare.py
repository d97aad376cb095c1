"""`compare` as a whole."""

import pytest

from bankalloc import study
from tests.support import BUNDLED

CASES = {
    "a CSV": (BUNDLED / "mixed.csv", "events", 4354),
    "a recording": (BUNDLED / "servers.events", "events", 1470),
    "a recording by time": (BUNDLED / "servers.events", "time", 1470),
    "churn": ("churn", "events", 8030),
}


@pytest.mark.parametrize("case", CASES)
def test_compare(timed, case):
    workload, weight, events = CASES[case]

    def run():
        return study.compare([workload], weight=weight)

    group = "compare, five strategies, for each event"
    assert len(timed(group, case, run, events, rounds=1, laps=15)) == 5


def test_compare_on_a_host(timed, host):
    path, events = host.recording, host.events
    group, name = "compare, five strategies, for each event", "a host with 20,000 live QPs"
    results = timed(group, name, lambda: study.compare([path]), events, rounds=1, laps=5)
    assert results[0].peak_live == 20_000
