"""What is written to a CSV trace reads back as it was."""

import gzip
import io
from contextlib import suppress
from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bankalloc import FormatError
from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import Event
from bankalloc.testing import traces
from tests.formats.support import EVENTS, read, trace, zstd
from tests.support import BUNDLED, DATA


@pytest.mark.parametrize(
    "event",
    [
        Event("destroy_qp", "q", "c"),
        Event("create_cq", "x", send_cq="y"),
        Event("open_ctx", 5),
        Event("open_ctx", "a\ud800"),
        Event("open_ctx", '"' * 40_000),
        Event("create_qp", "q", ctx=""),
        Event("create_qp", "q", max_send_sge=10**20),
        Event("open_ctx", "c", time=float("nan")),
        Event("open_ctx", "c", pid=-1),
        Event("open_ctx", "c", qpn=8),
        Event("create_qp", "q", qpn=1.5),
        Event("open_ctx", "c", comm=" a"),
    ],
)
def test_an_event_that_would_not_read_back_is_refused(tmp_path, event):
    with pytest.raises(ValueError, match="event 1 would not read back"):
        write_trace([event], tmp_path / "a.csv")


def test_time_and_owners_go_from_a_recording_through_csv(tmp_path):
    events = list(read_trace(BUNDLED / "mpi.events"))
    assert (events[2].time, events[2].pid, events[2].comm) == (302.584924798, 667, "a2a")
    assert all(event.time and (event.pid is None) == (event.op != "open_ctx") for event in events)
    write_trace(events, tmp_path / "a.csv")
    for back, event in zip(read_trace(tmp_path / "a.csv"), events, strict=True):
        assert asdict(back) | {"origin": ""} == asdict(event) | {"origin": ""}


@pytest.mark.parametrize("name", ["trace.csv", "trace.csv.gz", "trace.csv.zst"])
@given(
    events=traces(30), odd=st.text("'=+-@\",; \n\t#é", min_size=1).filter(lambda s: s == s.strip())
)
def test_what_is_written_reads_back(tmp_path_factory, name, events, odd):
    path = tmp_path_factory.getbasetemp() / name
    events = [*events, Event("open_ctx", odd), Event("create_cq", odd, odd)]
    write_trace(events, path)
    assert list(read_trace(path)) == events


ODD_NAMES = st.sampled_from(
    ["a", "0", "0.0", "1e+05", "100000", "NA", "'NA", "tick", "open_ctx", "-1", "#", "op", "name"]
) | st.lists(st.sampled_from(["\n", ",", "|", '"', "'", " ", "\x1a", "tick", "a"])).map("".join)
ANY_EVENTS = st.builds(
    Event,
    st.sampled_from(["open_ctx", "close_ctx", "create_cq", "create_qp", "tick"]),
    ODD_NAMES,
    ctx=st.none() | ODD_NAMES,
    time=st.none() | st.integers(0, 2) | st.floats(-1, 2) | st.sampled_from([1.125, 2**60, 1e22]),
    comm=st.none() | ODD_NAMES.filter(bool),
)


@settings(max_examples=5 * settings().max_examples)
@given(st.lists(ANY_EVENTS, max_size=12))
def test_whatever_the_writer_takes_the_reader_gives_back(tmp_path_factory, events):
    path, taken = tmp_path_factory.getbasetemp() / "any.csv", []
    write_trace(taken, path)
    for event in events:
        with suppress(ValueError):
            write_trace([*taken, event], path)
            taken.append(event)
    assert [asdict(replace(each, origin="")) for each in read_trace(path)] == [*map(asdict, taken)]


def test_odd_names_are_written_and_a_time_that_goes_back_is_not(tmp_path):
    events = [Event("open_ctx", name, comm=name) for name in ("open_ctx", "NA", "0", "0.0")]
    events += [Event("create_cq", f"of {event.name}", event.name) for event in events]
    write_trace(events, path := tmp_path / "a.csv")
    assert [(e, e.comm) for e in read_trace(path)] == [(e, e.comm) for e in events]
    with pytest.raises(ValueError, match="event 2 would not read back: the time goes back"):
        write_trace([Event("create_qp", "a", time=5), Event("create_qp", "b", time=1)], path)


def test_a_file_is_compressed_as_its_name_says_or_refused(tmp_path):
    for name, module in ("a.GZ", gzip), ("a.zst", zstd):
        write_trace(EVENTS, tmp_path / name)
        assert read(module.decompress((tmp_path / name).read_bytes())) == EVENTS
    for name in ("a.csv.xz", "a.bz2", "a.zip"):
        with pytest.raises(ValueError, match=r"ends in \.gz or \.zst"):
            write_trace(EVENTS, tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_stored_trace_opens_and_gains_only_columns(tmp_path):
    stored = DATA / "stored" / "trace-v1.csv"
    events = list(read_trace(stored))
    assert events[2] == Event("create_qp", "é", 'job, "one"', "UD", "=cq", None, 3, 2)
    write_trace(events, tmp_path / "again.csv")
    header, *rows = stored.read_text("utf-8").splitlines()
    expected = [f"{header},time,pid,comm,qpn,qpn_pinned", *(f"{row},,,,," for row in rows)]
    assert (tmp_path / "again.csv").read_text("utf-8").splitlines() == expected


def test_no_flipped_bit_in_a_zst_that_we_wrote_gives_other_events(tmp_path):
    events = [Event("create_qp", f"q{n * n}") for n in range(40)]
    write_trace(events, path := tmp_path / "a.csv.zst")
    data = path.read_bytes()
    for at in range(len(data)):
        with suppress(FormatError):
            assert trace(io.BytesIO(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])) == events
