"""Every strategy through Device."""

import pytest

from bankalloc import BankAllocator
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


@pytest.mark.parametrize("layer", ["BankAllocator", "Device"])
def test_a_device_beside_the_bare_allocator(timed, layer):
    qpns, device = BankAllocator.for_qpn(), Device()
    calls = (
        (qpns.alloc, qpns.free)
        if layer == "BankAllocator"
        else (device.create_qp, device.destroy_qp)
    )

    def run(create=calls[0], destroy=calls[1]):
        for each in [create() for _ in range(256)]:
            destroy(each)

    timed("a create and a destroy", layer, run, 256, rounds=10)
    assert (len(qpns), len(device.qps)) == (0, 0)
