"""Whatever is done to a file, a reader gives a result or a FormatError."""

import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bankalloc import FormatError
from bankalloc.formats import read_listing, read_trace
from bankalloc.sim import Device, replay
from tests.formats import test_listing, test_recording, test_trace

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
        (replayed, test_trace.CLEAN),
        (replayed, test_recording.START),
        (read_listing, test_listing.TEXT),
        (read_listing, test_listing.PRETTY),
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
