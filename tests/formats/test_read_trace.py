"""The readers keep to their limits, and give a result or a FormatError for any input."""

import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bankalloc import FormatError
from bankalloc.formats import read_listing, read_trace
from bankalloc.sim import Device, replay
from tests.formats.support import CSV_TRACE, EVENTS, LISTING, PRETTY, RECORDING, Endless, read

SPLICES = st.binary(max_size=3) | st.sampled_from(
    [b"\n", b"\r", b'"', b",", b"-1", b"9" * 5000, b"\\", b"\\ud800", b"{", b"=", "²".encode()]
)


@st.composite
def damaged(draw, text):
    data = draw(st.sampled_from([bytes, bytes, bytes, gzip.compress]))(
        text.encode(draw(st.sampled_from(["utf-8", "utf-8", "utf-8", "utf-16"])))
    )
    for _ in range(draw(st.integers(1, 4))):
        start, source = (draw(st.integers(0, len(data))) for _ in range(2))
        splice = draw(SPLICES | st.just(data[source : source + 40]))
        data = data[:start] + splice + data[start + draw(st.sampled_from([0, 1, 9, 9999])) :]
    return data


def replayed(file):
    return list(replay(read_trace(file), Device()))


@pytest.mark.filterwarnings("ignore:input")
@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (replayed, CSV_TRACE),
        (replayed, RECORDING),
        (read_listing, LISTING),
        (read_listing, PRETTY),
    ],
    ids=["table", "recording", "text listing", "JSON listing"],
)
@settings(max_examples=3 * settings().max_examples)
@given(data=st.data())
def test_damage_gives_a_result_or_an_error_that_names_the_file(reader, text, data):
    try:
        result = reader(io.BytesIO(data.draw(damaged(text))))
    except FormatError as error:
        result = str(error)
    assert isinstance(result, list | dict) or result.startswith("input")


def test_a_line_may_have_64_kib_and_no_more():
    line = "open_ctx,".ljust(64 * 1024, "x")
    assert len(read(f"op,name\n{line}\n")) == 1
    with pytest.raises(FormatError, match="line 2: longer than the limit of 64 KiB"):
        read(f"op,name\n{line}x\n")


@pytest.mark.parametrize("pack", [bytes, lambda unit: gzip.compress(unit * 1000)])
@pytest.mark.parametrize(
    ("unit", "message"),
    [(b"open_ctx,a\n", "too many events"), (b"\n", "too many empty"), (b"x", "64 KiB")],
)
def test_endless_input_is_refused_before_the_first_event(monkeypatch, pack, unit, message):
    monkeypatch.setattr("bankalloc.formats._read_trace.MAX_EVENTS", 50_000)
    with pytest.raises(FormatError, match=message):
        next(read_trace(Endless(pack(unit))))


def test_the_event_limit_is_exact(monkeypatch):
    monkeypatch.setattr("bankalloc.formats._read_trace.MAX_EVENTS", 4)
    assert read(CSV_TRACE) == EVENTS
    with pytest.raises(FormatError, match="too many events"):
        read(CSV_TRACE + "open_ctx,b\n")
