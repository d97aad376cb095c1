"""Every number and refusal that a driver's own code gives."""

import pytest

from bankalloc.formats import read_trace
from bankalloc.sim import Device, Geometry, replay
from tests.support import DATA, GEOMETRIES, RECORDINGS, VECTORS, rows_of


@pytest.mark.parametrize("strategy", ["banked", "hns-affinity", "hns-context", "hns-limit-bank"])
@pytest.mark.parametrize("path", VECTORS + RECORDINGS, ids=lambda path: path.name)
def test_gives_what_the_driver_gives(path, strategy):
    device = Device(strategy, Geometry(**GEOMETRIES.get(path.name, {})))
    assert results_of(path, device) == [row[strategy] for row in rows_of(path)]


def results_of(path, device):
    return [
        ("" if outcome.number is None else str(outcome.number))
        if outcome.status == "ok"
        else outcome.status
        for outcome in replay(read_trace(path), device)
    ]


def test_round_robin_gives_what_the_ionic_driver_gives():
    path, geometry = (
        DATA / "vectors" / "ionic.csv.gz",
        Geometry(256, reserved_qps=2, qp_bank_masks=[8]),
    )
    expected = [row["round-robin"] for row in rows_of(path)]
    assert results_of(path, Device("round-robin", geometry)) == expected
    assert "ENOSPC" in expected
