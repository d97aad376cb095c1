"""No part of a file may vanish."""

import gzip
import io
import os
import shutil
import sys
import threading
import time
import tracemalloc
from contextlib import suppress

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_listing, read_trace, write_trace
from bankalloc.sim import Event
from tests.formats import test_listing as listing
from tests.formats.test_trace import CLEAN, EVENTS
from tests.support import DATA, repaired

FAULTS = DATA / "faults"


def trace(source):
    return list(read_trace(source))


@pytest.mark.parametrize("name", ["padded.events.xz", "corrupt.events.xz"])
def test_xz_is_refused_with_the_command_that_unpacks_it(name):
    with pytest.raises(FormatError, match="xz -dc"):
        trace(FAULTS / name)


def test_utf_16_may_end_in_a_chinese_name():
    assert list(read_trace(FAULTS / "utf16-ends-in-chinese.csv"))[-1].comm == "存储"


def test_an_archive_is_told_to_be_unpacked(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    archives = [shutil.make_archive(tmp_path / "b", f, tmp_path, "a.csv") for f in ("zip", "gztar")]
    for path in [*archives, FAULTS / "pzstd.events.zst"]:
        with pytest.raises(FormatError, match="if it is an archive, unpack it"):
            trace(path)


def test_no_flipped_bit_in_a_zst_that_we_wrote_gives_other_events(tmp_path):
    events = [Event("create_qp", f"q{n * n}") for n in range(40)]
    write_trace(events, path := tmp_path / "a.csv.zst")
    data = path.read_bytes()
    for at in range(len(data)):
        with suppress(FormatError):
            assert trace(io.BytesIO(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])) == events


def test_utf_16_may_be_joined_have_any_script_and_lack_its_last_line_end():
    parts = ["请看下面的队列对列表\n", "", listing.TEXT, "Merci, René"]
    data = b"".join(part.encode("utf-16") for part in parts)
    assert listing.brief(read_listing(io.BytesIO(data))) == listing.QPS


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

    data, (reader, writer) = pack(CLEAN.encode()), os.pipe()
    os.set_blocking(reader, blocking)
    (thread := threading.Thread(target=write)).start()
    with open(reader, mode, buffering, None if "b" in mode else "utf-8") as pipe:
        assert (trace(pipe), os.get_blocking(reader)) == (EVENTS, blocking)
    thread.join()


@pytest.mark.parametrize("name", ["decoded-mail.txt", "prose.txt"])
def test_every_row_in_a_mail_is_read(name):
    assert [qp.qpn for qp in read_listing(FAULTS / name)["rxe0"]] == list(range(17, 25))


@pytest.mark.parametrize(
    "sentence",
    [
        "The QP with lqpn 14 has type RC and hangs:",
        "One of them (lqpn 99, type RC) is gone. Why lqpn 99?",
        "On link hns_0/1, lqpn 99 has type UD.",
        "link hns_0/1 lqpn 14 hangs",
        "I mean the one on link hns_0/1 with lqpn 14.",
        "Why has link hns_0/1 lqpn 99 got type RC and state ERR?",
        "Is lqpn 14 on link hns_0/1 of type RC?",
    ],
)
def test_a_sentence_that_mentions_a_qp_is_neither_a_row_nor_damage(sentence):
    first, rest = listing.TEXT.split("\n", 1)
    text = f"{sentence}\n{first}\n{sentence}\n{rest}{sentence}\n"
    assert listing.brief(listing.read(text)) == listing.QPS


@pytest.mark.parametrize("row", ["lqpn 9 tpye RC state RTS", "lqpn 9 rqpn 3 ty", "lqpn 9 ty"])
def test_a_damaged_row_is_no_sentence(row):
    assert repaired(listing.read, f"link hns_0/1 {row}\n{listing.TEXT}", "1 incomplete row")


@pytest.mark.parametrize("form", ["text", "JSON"])
def test_a_listing_keeps_no_row(form):
    rows = {
        "text": "link a/1 lqpn {0} rqpn {0} type RC state RTS rq-psn 7 sq-psn 9 pid 77 comm job \n",
        "JSON": '{{"ifname":"a","port":1,"lqpn":{0},"type":"RC","state":"RTS","comm":"job"}},',
    }
    text = "".join(map(rows[form].format, range(10_000)))
    source = io.BytesIO((f"[{text[:-1]}]" if form == "JSON" else text).encode())
    tracemalloc.start()
    (qps,) = read_listing(source).values()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(qps), peak < 450 * len(qps)) == (10_000, True)
