"""Every number and refusal that the hns driver's own code gives."""

import pytest

from bankalloc.formats import read_trace
from bankalloc.sim import Device, Geometry, replay
from tests.support import GEOMETRIES, RECORDINGS, VECTORS, rows_of


@pytest.mark.parametrize("strategy", ["banked", "hns-affinity", "hns-context", "hns-limit-bank"])
@pytest.mark.parametrize("path", VECTORS + RECORDINGS, ids=lambda path: path.name)
def test_gives_what_the_driver_gives(path, strategy):
    device = Device(strategy, Geometry(**GEOMETRIES.get(path.name, {})))
    given = [
        ("" if outcome.number is None else str(outcome.number))
        if outcome.status == "ok"
        else outcome.status
        for outcome in replay(read_trace(path), device)
    ]
    assert given == [row[strategy] for row in rows_of(path)]
