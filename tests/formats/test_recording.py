import io
import warnings
from random import Random

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_trace
from bankalloc.sim import Device, Event, replay
from tests.support import BUNDLED, DATA, repaired

HERE = DATA / "recordings"
START = """\
Attaching 8 probes...
# rdma-events v1
10 open_ctx dev=a ctxn=0 pid=7 comm=x dev=b ctxn=9
12 create_cq dev=a cqn=1 ctxn=0
11 create_qp dev=a qpn=2 ctxn=0 type=2 send_cqn=1 recv_cqn=-1 max_send_sge=1
13 create_qp dev=a qpn=26 ctxn=0 type=4 send_cqn=1 recv_cqn=1 max_send_sge=32
"""
EVENTS = [
    Event("open_ctx", "c1"),
    Event("create_cq", "cq1", "c1"),
    Event("create_qp", "qp1", "c1", "RC", "cq1"),
    Event("create_qp", "qp2", "c1", "UD", "cq1", "cq1", 32),
]


def read(text, device=None, **options):
    return list(read_trace(io.StringIO(text), device, **options))


@pytest.mark.parametrize(
    ("raw", "device", "table"),
    [
        (BUNDLED / "nvme.events", None, BUNDLED / "nvme.csv"),
        ("two-devices.events", "rxe0", HERE / "two-devices-rxe0.csv"),
        ("two-devices.events", "rxe1", HERE / "two-devices-rxe1.csv"),
    ],
)
def test_a_recording_gives_the_events_of_its_csv(raw, device, table):
    assert list(read_trace(HERE / raw, device)) == list(read_trace(table))


def test_one_of_several_devices_must_be_named():
    with pytest.raises(FormatError, match=r"several devices \(rxe0, rxe1\).*--device"):
        next(read_trace(HERE / "two-devices.events"))
    with pytest.raises(FormatError, match="no device 'b'; it has a"):
        read(START, "b")


def test_bpftraces_own_lines_are_passed_over():
    assert read(START + "^C\n\n@sge[12]: 1\n") == EVENTS
    assert read("12 May, nvme on dev=a\n" + START) == EVENTS
    assert read(START.split("\n", 2)[2]) == EVENTS
    assert read("# rdma-events v1\n") == []


def test_in_version_1_an_older_object_is_damage():
    text = (HERE / "late-start.events").read_text()
    assert len(repaired(read, text, "QP .* is older than the recording.*record again")) == 12


def test_a_repair_creates_older_contexts_and_cqs_at_first_use():
    assert repaired(read, START.split("\n", 4)[4], "context 0 is older") == EVENTS


def test_special_and_driver_qps_get_their_port_and_type():
    line = "1 create_qp dev=a qpn={} ctxn=-1 type={} send_cqn=-1 recv_cqn=-1 max_send_sge=1\n"
    events = read(line.format(2 << 24 | 1, 1) + line.format(1 << 24, 0) + line.format(9, 4096))
    assert [(e.type, e.port) for e in events] == [("GSI", 2), ("SMI", 1), ("DRIVER", 1)]


@pytest.mark.parametrize(
    ("line", "cause", "supplied"),
    [
        ("Lost 2 events\nLost 3 events", "Lost 5 events", []),
        ("14 destroy_cq dev=a cqn=1", "CQ 1 is destroyed before its QPs", ["qp1", "qp2", "cq1"]),
        ("14 open_ctx dev=a ctxn=0", "context 0 is created twice", ["c1", "c2"]),
        (START.splitlines()[-1], "QP 26 is created twice", ["qp2", "qp3"]),
        (
            "14 create_qp dev=a qpn=9 ctxn=-1 type=2 send_cqn=1 recv_cqn=1 max_send_sge=1",
            "CQ 1 is used by another context",
            ["qp1", "qp2", "cq1", "cq2", "qp3"],
        ),
    ],
)
def test_lost_events_are_damage_and_a_repair_supplies_the_destroys(line, cause, supplied):
    events = repaired(read, f"{START}{line}\n", f"line 7: {cause}.*record again")
    assert [event.name for event in events[4:]] == supplied


def test_a_clock_that_restarts_is_damage():
    assert (
        repaired(read, START.replace("10 open", "2000000000 open"), "line 4: .*goes back") == EVENTS
    )


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_lost_the_rest_replays(seed):
    random = Random(seed)
    lines = (HERE / "two-devices.events").read_text().splitlines(keepends=True) * 3
    with pytest.warns(UserWarning, match="lost|goes back|older"):
        events = read("".join(line for line in lines if random.random() > 0.3), "rxe0", repair=True)
    assert {outcome.status for outcome in replay(events, Device())} == {"ok"}


@pytest.mark.parametrize("ending", ["", "^C\n"])
def test_a_last_line_cut_anywhere_never_destroys_the_wrong_qp(ending):
    last = "14 destroy_qp dev=a qpn=26"
    for length in range(1, len(last)):
        with pytest.warns(UserWarning, match="line 7: .*cut off"):
            assert read(START + last[:length] + ending) == EVENTS
    with warnings.catch_warnings(action="error"):
        assert read(START + last + ending) == [*EVENTS, Event("destroy_qp", "qp2")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("14 destroy_qp dev=a", "destroy_qp has no qpn"),
        ("14 destroy_qp dev=a qpn=x", "qpn must be a number"),
        ("14 modify_qp dev=a qpn=2", "unknown event 'modify_qp'"),
        ("destroy_qp dev=a qpn=2", "an event with no timestamp"),
        ("# rdma-events v3", "a recording of version 'v3'"),
    ],
)
def test_damage_before_the_end_gives_line_and_cause(line, cause):
    with pytest.raises(FormatError, match=f"input, line 7: {cause}"):
        read(f"{START}{line}\n15 destroy_qp dev=a qpn=2\n")
