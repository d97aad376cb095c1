import bz2
import gzip
import io
import lzma
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bankalloc import FormatError
from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import Event
from bankalloc.testing import traces
from tests.support import DATA

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

CLEAN = """\
op,name,ctx,type,send_cq,recv_cq,max_send_sge
open_ctx,café,,,,,
create_cq,cq,café,,,,
create_qp,qp,café,UD,cq,cq,3
destroy_qp,qp,,,,,
"""
EVENTS = [
    Event("open_ctx", "café"),
    Event("create_cq", "cq", "café"),
    Event("create_qp", "qp", "café", "UD", "cq", "cq", 3),
    Event("destroy_qp", "qp"),
]
SAVED = {
    **{codec: CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16")},
    "big-endian UTF-16": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    **{
        f"{module.__name__} in two streams": b"".join(
            module.compress(part.encode()) for part in (CLEAN[:70], CLEAN[70:])
        )
        for module in (gzip, zstd)
    },
    "bars": CLEAN.replace(",", "|"),
    "a title that names ops": "open_ctx, create_cq, create_qp\n" + CLEAN,
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "padding": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "letter case": CLEAN.replace("op,name", "OP,Name").replace("_qp", "_QP").replace("UD", "ud"),
    "spaced headers": CLEAN.replace("send_cq", "Send CQ"),
    "titles and empty rows": 'Run 7, "Tuesday\n\n' + CLEAN.replace("\n", "\n,,,\n\n"),
    "comments": CLEAN + "# the end\n",
    "code fences": f"```csv\n{CLEAN}```\n",
    "header again": CLEAN + CLEAN.splitlines()[0],
    "short rows": CLEAN.replace(",,,,,", ""),
    "other columns": "".join(f"x,{line},y\n" for line in CLEAN.splitlines()),
    "floats": CLEAN.replace(",3", ",3.0"),
}


def read(content):
    return list(read_trace(io.BytesIO(content.encode() if isinstance(content, str) else content)))


@pytest.mark.parametrize("form", SAVED)
def test_a_trace_is_read_as_people_save_it(form):
    assert read(SAVED[form]) == EVENTS


def test_bytes_that_are_not_utf_8_keep_two_names_apart():
    events = read("op,name\nopen_ctx,é\nopen_ctx,è\n".encode("cp1252"))
    assert [event.name for event in events] == [r"\xe9", r"\xe8"]


def test_only_op_and_name_are_needed():
    (event,) = read_trace(io.StringIO("title\nname,op\n\nq,create_qp\n"))
    assert (event, event.origin) == (Event("create_qp", "q", None, "RC"), "input, line 4")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not a trace"),
        ("a,b\n1,2\n", "is not a trace"),
        ("open_ctx,a\nop,name\n", "line 1: an event, but no header"),
        ("op,name,Name\n", "line 1: the header has the column name twice"),
        (CLEAN + "make_qp,q\n", "line 6: unknown op 'make_qp'"),
        (CLEAN + "create_qp,\n", "line 6: create_qp has no name"),
        (CLEAN + "create_qp,q,,XX\n", "line 6: unknown QP type 'XX'"),
        (CLEAN + "create_qp,q,,,,,1.5\n", "line 6: max_send_sge must be a whole number"),
        (CLEAN + "create_qp,q,,,,,,extra\n", "line 6: 8 cells, but the header has 7"),
        (CLEAN + 'create_qp,"q\ncreate_qp,r\n', "line 6: a quoted cell does not end"),
        ("op,name,port\ncreate_qp,q,0\n", "line 2: port must be from 1 to 255"),
        (CLEAN + "\0", "has binary data"),
        (CLEAN.encode("utf-16-le"), "has binary data"),
        (CLEAN.encode() + CLEAN.encode("utf-16"), "has binary data"),
        (b"PK\x03\x04\x14\x00", "has binary data: if it is an archive, unpack it"),
        *(
            (damage(module.compress(CLEAN.encode())), "compressed data is cut or damaged")
            for module in (gzip, zstd)
            for damage in (lambda data: data[:-9], lambda data: data + b"x" + data)
        ),
        (lzma.compress(CLEAN.encode()), "unpack it with `xz -dc`"),
        (bz2.compress(CLEAN.encode()), "unpack it with `bzip2 -dc`"),
    ],
    ids=lambda each: each[-30:] if isinstance(each, str) else "bytes",  # Gzip data has the time.
)
def test_bad_input_gives_line_and_cause(content, message):
    with pytest.raises(FormatError, match=f"^input.*{message}"):
        read(content)


def test_a_line_may_have_64_kib_and_no_more():
    line = "open_ctx,".ljust(64 * 1024, "x")
    assert len(read(f"op,name\n{line}\n")) == 1
    with pytest.raises(FormatError, match="line 2: longer than the limit of 64 KiB"):
        read(f"op,name\n{line}x\n")


class Endless(io.RawIOBase):
    """A pipe that never closes."""

    def __init__(self, unit):
        self.unit = unit

    def read(self, size):
        return self.unit * (size // len(self.unit))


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
    assert read(CLEAN) == EVENTS
    with pytest.raises(FormatError, match="too many events"):
        read(CLEAN + "open_ctx,b\n")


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


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "trace.csv"
    write_trace(EVENTS, path)
    with pytest.raises(ValueError, match="would not read back"):
        write_trace([*EVENTS[:2], Event("open_ctx", " padded")], path)
    assert list(read_trace(path)) == EVENTS
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    write_trace(EVENTS, link)
    assert list(read_trace(real)) == EVENTS
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "link"])
def test_writing_to_standard_output_keeps_the_file_behind_it(tmp_path, path, mode):
    (tmp_path / "link").symlink_to("/dev/stdout")
    code = f"import bankalloc.formats as f; print(1); f.write_trace([], {path!r}); print(2)"
    with open(tmp_path / "log", mode) as log:
        print("old", file=log, flush=True)
        subprocess.run([sys.executable, "-c", code], stdout=log, cwd=tmp_path, check=True)
    assert [line[:3] for line in (tmp_path / "log").read_text().split()] == ["old", "1", "op,", "2"]
