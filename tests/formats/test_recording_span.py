"""Recordings of version 2, which begin with what is live."""

import gzip
import io
import tracemalloc
from collections import deque
from functools import partial

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_listing, read_trace
from bankalloc.sim import Device, replay
from bankalloc.study import compare, explain
from tests.formats.support import recorded
from tests.support import DATA, live_at_the_end, repaired

RUNNING = DATA / "running"


def qp(qpn, send=1, recv=None, ctxn=0, word="live_qp", dev="a", sges=0):
    cqs = f"send_cqn={send} recv_cqn={recv or send}"
    return f"{word} dev={dev} qpn={qpn} ctxn={ctxn} type=2 {cqs} max_send_sge={sges}"


def created(qpn, **fields):
    return qp(qpn, word="create_qp", **fields)


def recording(*lines, step=1.0):
    """The lines, `step` seconds apart. A bare `tick` gets its true count."""
    text = "# rdma-events v2\n"
    for n, line in enumerate(lines):
        line = f"tick lines={text.count(' dev=')}" if line == "tick" else line
        text += f"{round(n * step * 1e9)} {line}\n"
    return text


def in_brief(events):
    return [event.qpn if event.op == "create_qp" else event.op for event in events]


OWNERS = "live_ctx dev=a ctxn=0 pid=7 comm=db", "live_cq dev=a cqn=1 ctxn=0"
OPENING = ["open_ctx", "create_cq"]
COUNT = "count_qp dev=a n={}".format


@pytest.mark.parametrize(
    ("name", "seconds", "peak", "imbalances"),
    [
        ("newcomers", 58.0, 41, [1.0482, 2.1704, 1.7630]),
        ("busy", 51.0, 46, [1.0665, 2.3873, 1.8099]),
        ("idle", 12.4, 29, [1.0741, 2.6667, 2.2222]),
    ],
)
def test_a_real_host_gets_its_true_figures(name, seconds, peak, imbalances):
    events = list(read_trace(path := RUNNING / f"{name}.events.gz"))
    assert [event.op for event in events].index("tick") == len(events) - 1
    assert round(events[-1].time - events[0].time, 1) == seconds
    results = compare([path], ["actual", "hns-context", "adaptive"])
    assert [round(result.imbalance, 4) for result in results] == imbalances
    assert results[0].peak_bank_load == peak
    assert explain(path, "actual").contexts[0].comm == "db"


def test_version_1_opens_unless_it_shows_an_older_object():
    (result,) = compare([RUNNING / "newcomers-v1.events.gz"], ["actual"])
    assert (round(result.imbalance, 2), result.peak_bank_load) == (1.14, 7)
    with pytest.raises(FormatError, match="older than the recording"):
        compare([RUNNING / "busy-v1.events.gz"])


def test_a_lost_line_shows_in_the_ticks_without_bpftraces_message():
    with pytest.raises(FormatError, match="a tick says that 4260 lines came before it"):
        next(read_trace(RUNNING / "lost.events.gz"))


@pytest.mark.parametrize("length", range(205_000, 400_000, 21_317))
def test_a_recording_that_is_cut_anywhere_is_right_up_to_its_last_tick(length):
    text = gzip.decompress((RUNNING / "busy.events.gz").read_bytes()).decode()
    *cut, tick = recorded(text[:length])
    assert (cut, tick.op) == (recorded(text)[: len(cut)], "tick")
    assert cut[-1].time < tick.time + 0.01


def test_what_is_live_is_created_at_the_count_oldest_first():
    lines = ["live_ctx dev=a ctxn=4 pid=9 comm=young", OWNERS[0]]
    lines += [f"live_cq dev=a cqn={cqn} ctxn=0" for cqn in (3, 1, 2)]
    lines += [qp(20, 3, 1), qp(21, 1, sges=4), qp(22, 1, 2), qp(23, -1)] * 2
    events = recorded(recording(*lines, COUNT(4), "tick"))
    cq = "create_cq"
    assert in_brief(events) == ["open_ctx", "open_ctx", 23, cq, 21, cq, 22, cq, 20, "tick"]
    assert [event.time for event in events] == [13] * 9 + [14]
    assert [event.comm for event in events[:2]] == ["db", "young"]
    assert [event.max_send_sge for event in events if event.qpn] == [1, 4, 1, 1]


def test_an_event_wins_over_a_list_and_only_the_whole_part_is_read():
    before = created(30), "destroy_qp dev=a qpn=31"
    during = "destroy_qp dev=a qpn=20", qp(20), created(21, sges=3), qp(21), qp(31)
    later = qp(40), COUNT(99), "destroy_qp dev=a qpn=21", "destroy_cq dev=a cqn=77"
    text = recording(*before, *OWNERS, *during, COUNT(2), *later, "tick", created(50), "garbage x")
    events = recorded(text)
    assert in_brief(events) == [*OPENING, 21, 31, "destroy_qp", "tick"]
    assert events[2].max_send_sge == 3


def test_a_create_that_is_printed_after_its_count_is_one_qp():
    events = recorded(recording(*OWNERS, qp(20), COUNT(1), created(20, sges=3), "tick", step=0.01))
    assert (in_brief(events), events[2].max_send_sge) == ([*OPENING, 20, "tick"], 3)


@pytest.mark.parametrize("is_before", [True, False])
def test_a_count_is_met_by_what_is_known_at_some_moment_near_it(is_before):
    near = (
        [created(21), "destroy_qp dev=a qpn=21", COUNT(3)] if is_before else [COUNT(3), created(21)]
    )
    lines = *OWNERS, qp(20), qp(22), *near, "tick"
    assert {20, 22} <= set(in_brief(whole := recorded(recording(*lines, step=0.09))))
    cause = "counted 3 QPs, but had listed only 2"
    assert repaired(recorded, recording(*lines, step=0.11), cause) == whole


def test_neither_churn_nor_a_later_list_excuses_missing_qps():
    with pytest.raises(FormatError, match="counted 300 QPs, but had listed only 100"):
        list(read_trace(DATA / "faults" / "count-300-listed-100.events"))
    assert repaired(recorded, recording(*OWNERS, COUNT(1), qp(20), "tick", step=0.01), "counted 1")


def test_another_programs_earlier_list_does_not_hide_the_processes():
    assert explain(DATA / "faults" / "monitor-first.events", "actual").contexts[0].comm == "db"


def test_a_device_in_another_network_namespace_is_not_taken_for_a_new_one():
    with pytest.raises(FormatError, match="network namespace"):
        list(read_trace(DATA / "faults" / "other-namespace.events", "rxe1"))


@pytest.mark.parametrize(
    ("lines", "evidence"),
    [
        (
            [
                "create_cq dev=b cqn=0 ctxn=-1",
                "open_ctx dev=b ctxn=0",
                created(9, send=0, ctxn=-1, dev="b"),
            ],
            None,
        ),
        (["open_ctx dev=b ctxn=1"], "first context is numbered 1"),
        (["open_ctx dev=b ctxn=0", "create_cq dev=b cqn=3 ctxn=0"], "first CQ is numbered 3"),
        (["open_ctx dev=b ctxn=0", created(9, send=4, dev="b")], "CQ 4 was never created"),
        (["create_cq dev=b cqn=0 ctxn=0"], "context 0 was never created"),
        (["destroy_qp dev=b qpn=9"], "QP 9 was never created"),
        ([qp(9, dev="b")], "listed before its first event"),
    ],
)
def test_a_device_with_no_count_must_show_that_it_is_new(lines, evidence):
    text = recording(*OWNERS, qp(20), COUNT(1), "tick", *lines, "tick")
    if evidence:
        assert repaired(partial(recorded, device="b"), text, f"{evidence}.*network namespace")
    else:
        assert in_brief(recorded(text, "b")) == ["create_cq", "open_ctx", 9, "tick"]


@pytest.mark.parametrize("version", ["0.20", "0.27"])
def test_other_versions_of_bpftrace_end_with_the_qps_that_the_kernel_listed(version):
    devices = read_listing(RUNNING / f"bpftrace-{version}.listing.gz")
    assert len(devices["rxe0"]) > 20
    for device, qps in devices.items():
        events = read_trace(RUNNING / f"bpftrace-{version}.events.gz", device)
        assert live_at_the_end(events) == [(q.qpn, q.type, q.pid and (q.pid, q.comm)) for q in qps]


def test_a_count_that_is_not_met_is_passed_over_for_one_that_is():
    events = recorded(recording(COUNT(1), "tick", *OWNERS, qp(20), COUNT(1), "tick"))
    assert [event.time for event in events] == [5, 5, 5, 6]


def test_a_device_with_no_count_was_added_later():
    new = created(9, dev="b", send=-1, ctxn=-1)
    text = recording(*OWNERS, qp(20), COUNT(1), "tick", new, "tick")
    assert (in_brief(recorded(text, "a")), in_brief(recorded(text, "b"))) == (
        [*OPENING, 20, "tick"],
        [9, "tick"],
    )
    with pytest.raises(FormatError, match="has no count"):
        recorded(recording(qp(9, dev="b"), COUNT(0), "tick"), "b")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([*OWNERS, COUNT(0), "tick lines=4"], "4 lines came before it, but only 3.*chrt -f 10"),
        (["tick", created(20), "tick"], "no count.*install.*rdma, or record for longer"),
        (["tick", *OWNERS, qp(20), COUNT(1)], "before the first tick.*record for longer"),
        ([COUNT(0), "destroy_qp dev=a qpn=9", "tick"], "QP 9 is destroyed, but.*record again"),
        ([COUNT(0), "tick lines=1\n# rdma-events v2", "tick"], "a second recording"),
    ],
)
def test_damage_says_what_to_do_and_a_repair_replays(lines, cause):
    events = repaired(recorded, recording(*lines), cause)
    assert {outcome.status for outcome in replay(events, Device())} == {"ok"}


@pytest.mark.slow
def test_memory_follows_the_live_objects():
    def peak(rounds):
        lines = [*OWNERS, *map(qp, range(10, 500)), COUNT(490)]
        for n in range(1000, 1000 + rounds):
            lines += [created(n), f"destroy_qp dev=a qpn={n}", COUNT(490), "tick lines=1"]
        source = io.BytesIO(recording(*lines).encode())
        tracemalloc.start()
        deque(read_trace(source), 0)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)  # The first read imports the decoders, which would count too.
    assert peak(18_000) < 1.2 * peak(6000)
