"""No part of a compressed, encoded or piped file may vanish."""

import gzip
import io
import os
import shutil
import sys
import threading
import time

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_listing, read_trace
from tests.formats.support import CSV_TRACE, EVENTS, FAULTS, LISTING, QPS, brief, trace


@pytest.mark.parametrize("name", ["padded.events.xz", "corrupt.events.xz"])
def test_xz_is_refused_with_the_command_that_unpacks_it(name):
    with pytest.raises(FormatError, match="xz -dc"):
        trace(FAULTS / name)


def test_utf_16_may_end_in_a_chinese_name():
    assert list(read_trace(FAULTS / "utf16-ends-in-chinese.csv"))[-1].comm == "存储"


def test_an_archive_is_told_to_be_unpacked(tmp_path):
    (tmp_path / "a.csv").write_text(CSV_TRACE)
    archives = [shutil.make_archive(tmp_path / "b", f, tmp_path, "a.csv") for f in ("zip", "gztar")]
    for path in [*archives, FAULTS / "pzstd.events.zst"]:
        with pytest.raises(FormatError, match="if it is an archive, unpack it"):
            trace(path)


def test_utf_16_may_be_joined_have_any_script_and_lack_its_last_line_end():
    parts = ["请看下面的队列对列表\n", "", LISTING, "Merci, René"]
    data = b"".join(part.encode("utf-16") for part in parts)
    assert brief(read_listing(io.BytesIO(data))) == QPS


@pytest.mark.skipif(sys.platform == "win32", reason="needs non-blocking pipes")
@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize(
    ("pack", "mode", "buffering"), [(gzip.compress, "rb", 0), (bytes, "rb", -1), (bytes, "r", -1)]
)
def test_a_slow_pipe_is_read_to_its_end(pack, mode, buffering, blocking):
    def write():
        with open(writer, "wb", buffering=0) as pipe:
            for part in (data[:1], data[1:70], data[70:]):
                pipe.write(part)
                time.sleep(0.02)

    data, (reader, writer) = pack(CSV_TRACE.encode()), os.pipe()
    os.set_blocking(reader, blocking)
    (thread := threading.Thread(target=write)).start()
    with open(reader, mode, buffering, None if "b" in mode else "utf-8") as pipe:
        assert (trace(pipe), os.get_blocking(reader)) == (EVENTS, blocking)
    thread.join()
