"""`compare` as a whole, beside the last release."""

import pytest

import bankalloc.study
from benchmarks.builds import release
from tests.support import BUNDLED

CASES = {
    "a CSV": (BUNDLED / "mixed.csv", "events", 4354),
    "a recording": (BUNDLED / "servers.events", "events", 1470),
    "a recording by time": (BUNDLED / "servers.events", "time", 1470),
    "churn": ("churn", "events", 8030),
}


@pytest.mark.parametrize("version", ["0.2.0", "this"])
@pytest.mark.parametrize("case", CASES)
def test_compare(timed, case, version):
    study = (bankalloc if version == "this" else release()).study
    workload, weight, events = CASES[case]

    def run():
        return study.compare([workload], weight=weight)

    group = f"compare, five strategies, {case}, for each event"
    assert len(timed(group, version, run, events, rounds=1, laps=15, target="<= 1")) == 5
