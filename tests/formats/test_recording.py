import warnings
from dataclasses import asdict
from random import Random

import pytest

from bankalloc import BankAllocWarning, FormatError
from bankalloc.formats import read_trace
from bankalloc.sim import Device, Event, replay
from tests.formats.support import FAULTS, RECORDING, names, recorded
from tests.support import BUNDLED, DATA, repaired

HERE = DATA / "recordings"
RECORDED_EVENTS = [
    Event("open_ctx", "c1"),
    Event("create_cq", "cq1", "c1"),
    Event("create_qp", "qp1", "c1", "RC", "cq1"),
    Event("create_qp", "qp2", "c1", "UD", "cq1", "cq1", 32),
]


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
        recorded(RECORDING, "b")


def test_bpftraces_own_lines_are_passed_over():
    assert recorded(RECORDING + "^C\n\n@sge[12]: 1\n") == RECORDED_EVENTS
    assert recorded("12 May, nvme on dev=a\n" + RECORDING) == RECORDED_EVENTS
    assert recorded(RECORDING.split("\n", 2)[2]) == RECORDED_EVENTS
    assert recorded("# rdma-events v1\n") == []


def test_in_version_1_an_older_object_is_damage():
    text = (HERE / "late-start.events").read_text()
    assert len(repaired(recorded, text, "QP .* is older than the recording.*record again")) == 12


def test_a_repair_creates_older_contexts_and_cqs_at_first_use():
    assert repaired(recorded, RECORDING.split("\n", 4)[4], "context 0 is older") == RECORDED_EVENTS


def test_special_and_driver_qps_get_their_port_and_type():
    line = "1 create_qp dev=a qpn={} ctxn=-1 type={} send_cqn=-1 recv_cqn=-1 max_send_sge=1\n"
    events = recorded(line.format(2 << 24 | 1, 1) + line.format(1 << 24, 0) + line.format(9, 4096))
    assert [(e.type, e.port) for e in events] == [("GSI", 2), ("SMI", 1), ("DRIVER", 1)]


@pytest.mark.parametrize(
    ("line", "cause", "supplied"),
    [
        ("Lost 2 events\nLost 3 events", "Lost 5 events", []),
        ("14 destroy_cq dev=a cqn=1", "CQ 1 is destroyed before its QPs", ["qp1", "qp2", "cq1"]),
        ("14 open_ctx dev=a ctxn=0", "context 0 is created twice", ["c1", "c2"]),
        (RECORDING.splitlines()[-1], "QP 26 is created twice", ["qp2", "qp3"]),
        (
            "14 create_qp dev=a qpn=9 ctxn=-1 type=2 send_cqn=1 recv_cqn=1 max_send_sge=1",
            "CQ 1 is used by another context",
            ["qp1", "qp2", "cq1", "cq2", "qp3"],
        ),
    ],
)
def test_lost_events_are_damage_and_a_repair_supplies_the_destroys(line, cause, supplied):
    events = repaired(recorded, f"{RECORDING}{line}\n", f"line 7: {cause}.*record again")
    assert [event.name for event in events[4:]] == supplied


def test_a_clock_that_restarts_is_damage():
    assert (
        repaired(recorded, RECORDING.replace("10 open", "2000000000 open"), "line 4: .*goes back")
        == RECORDED_EVENTS
    )


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_lost_the_rest_replays(seed):
    random = Random(seed)
    lines = (HERE / "two-devices.events").read_text().splitlines(keepends=True) * 3
    with pytest.warns(UserWarning, match="lost|goes back|older"):
        events = recorded(
            "".join(line for line in lines if random.random() > 0.3), "rxe0", repair=True
        )
    assert {outcome.status for outcome in replay(events, Device())} == {"ok"}


@pytest.mark.parametrize("ending", ["", "^C\n"])
def test_a_last_line_cut_anywhere_never_destroys_the_wrong_qp(ending):
    last = "14 destroy_qp dev=a qpn=26"
    for length in range(1, len(last)):
        with pytest.warns(UserWarning, match="line 7: .*cut off"):
            assert recorded(RECORDING + last[:length] + ending) == RECORDED_EVENTS
    with warnings.catch_warnings(action="error"):
        assert recorded(RECORDING + last + ending) == [*RECORDED_EVENTS, Event("destroy_qp", "qp2")]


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
        recorded(f"{RECORDING}{line}\n15 destroy_qp dev=a qpn=2\n")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\n12 ", "\\n12 ", "line 3: several events on one line"),
        ("ctxn=0\n11 ", "ctxn=011 ", "line 4: several events on one line"),
        ("# rdma-events v1\n", "> ", "line 2: an event that does not start its line"),
        ("\n12 create_cq dev", "\n> 12\tcreate_cq\tdev", "line 4: an event that does not start"),
        ("qpn=26", "qpn=2 6", "line 6: '6' does not belong"),
        ("qpn=26", "qpn=0x1a", "line 6: qpn must be a number"),
    ],
)
def test_a_recording_is_never_read_in_part(old, new, cause):
    with pytest.raises(FormatError, match=cause):
        recorded(RECORDING.replace(old, new))


def test_comments_and_quoted_source_in_a_recording_are_no_data():
    noise = '# 14 destroy_qp dev=a qpn=2, Lost 9 events\n  printf("%llu close_ctx dev=%s ctxn=%u\n'
    assert recorded(RECORDING + noise) == RECORDED_EVENTS


def test_untracked_qps_are_left_out_with_the_reason():
    with pytest.warns(BankAllocWarning, match=r"left out 8 QP\(s\) numbered 0") as caught:
        events = list(read_trace(FAULTS / "untracked-qps.events"))
    assert len(caught) == 1
    assert [sum(e.op == op for e in events) for op in ("create_qp", "destroy_qp")] == [8, 8]


@pytest.mark.parametrize("dropped", ["nothing", "Lost 243 events"])
def test_lost_events_are_told_once_from_standard_error(dropped):
    text = (FAULTS / "lost-with-stderr.events").read_text().replace(dropped, "")
    assert repaired(names, text, "Lost 243 events.*record again", also="is older")


def test_padding_changes_nothing_in_a_recording():
    text = (BUNDLED / "servers.events").read_text()
    plain, padded = (recorded(each) for each in (text, text.replace("\n", " \n")))
    assert list(map(asdict, plain)) == list(map(asdict, padded))


def test_a_full_map_is_named_before_a_late_start_is_blamed():
    cause, path = "'Map full', so creates are missing", FAULTS / "map-full.events"
    assert repaired(names, path, cause, also="is older")
