"""Creates that the recording device refused."""

import pytest

from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import Event, Geometry
from bankalloc.study import compare
from tests.support import DATA

FAILED_CREATES = DATA / "faults" / "failed-creates.csv"
OWNERS = [Event("open_ctx", "c"), Event("create_cq", "x", "c")]
FAILED = Event("create_qp", "q", "c", send_cq="x", qpn=-12)


def test_a_failed_create_does_not_live_for_ever():
    with pytest.raises(ValueError, match=r"banked grants.*geometry or the time-wait") as caught:
        compare([FAILED_CREATES], ["banked"])
    assert "failed-creates.csv, line 10" in caught.value.__notes__[0]
    results = compare([FAILED_CREATES], ["actual", "banked"], Geometry(num_qps=16))
    assert [(each.peak_live, each.failures) for each in results] == [(8, 40)] * 2


def test_only_a_destroy_of_its_own_gives_it_a_lifetime():
    (result,) = compare({"w": [*OWNERS, FAILED, Event("destroy_qp", "q")]}, ["banked"])
    assert (result.peak_live, result.failures) == (1, 0)
    with pytest.raises(ValueError, match="banked grants"):
        compare({"w": [*OWNERS, FAILED, Event("close_ctx", "c")]}, ["banked"])


def test_it_holds_neither_its_name_nor_its_cq(tmp_path):
    events = [*OWNERS, FAILED, FAILED, Event("destroy_cq", "x"), Event("create_qp", "q", qpn=8)]
    write_trace(events, path := tmp_path / "run.csv")
    assert [event.qpn for event in read_trace(path)] == [event.qpn for event in events]
    (result,) = compare([path], ["actual"])
    assert (result.peak_live, result.failures) == (1, 2)
