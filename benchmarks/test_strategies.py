"""Every strategy through Device."""

import pytest

from bankalloc.formats import read_trace
from bankalloc.sim import STRATEGIES, Device, replay
from tests.support import BUNDLED


@pytest.mark.parametrize("strategy", sorted(STRATEGIES, key=lambda name: name != "banked"))
def test_a_recording_through_the_device(timed, strategy):
    events = list(read_trace(BUNDLED / "mixed.csv"))

    def play():
        return sum(outcome.status == "ok" for outcome in replay(events, Device(strategy)))

    group = "mixed through a Device, for each event"
    assert timed(group, strategy, play, len(events), rounds=1, laps=10) == len(events)
