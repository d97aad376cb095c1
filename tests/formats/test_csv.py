"""A CSV trace is read as people save it."""

import bz2
import gzip
import io
import lzma
import re
from functools import partial

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_trace
from bankalloc.sim import Event
from tests.formats.support import CSV_TRACE, EVENTS, names, read, zstd
from tests.support import repaired

SAVED = {
    **{codec: CSV_TRACE.encode(codec) for codec in ("utf-8-sig", "utf-16")},
    "big-endian UTF-16": f"\ufeff{CSV_TRACE}".encode("utf-16-be"),
    "gzip of UTF-16": gzip.compress(CSV_TRACE.encode("utf-16")),
    **{
        f"{module.__name__} in two streams": b"".join(
            module.compress(part.encode()) for part in (CSV_TRACE[:70], CSV_TRACE[70:])
        )
        for module in (gzip, zstd)
    },
    "bars": CSV_TRACE.replace(",", "|"),
    "a title that names ops": "open_ctx, create_cq, create_qp\n" + CSV_TRACE,
    "semicolons": "sep=;\n" + CSV_TRACE.replace(",", ";"),
    "tabs": CSV_TRACE.replace(",", "\t"),
    "CRLF": CSV_TRACE.replace("\n", "\r\n"),
    "CR": CSV_TRACE.replace("\n", "\r"),
    "no last newline": CSV_TRACE.rstrip(),
    "padding": CSV_TRACE.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CSV_TRACE),
    "letter case": CSV_TRACE.replace("op,name", "OP,Name")
    .replace("_qp", "_QP")
    .replace("UD", "ud"),
    "spaced headers": CSV_TRACE.replace("send_cq", "Send CQ"),
    "titles and empty rows": 'Run 7, "Tuesday\n\n' + CSV_TRACE.replace("\n", "\n,,,\n\n"),
    "comments": CSV_TRACE + "# the end\n",
    "code fences": f"```csv\n{CSV_TRACE}```\n",
    "header again": CSV_TRACE + CSV_TRACE.splitlines()[0],
    "short rows": CSV_TRACE.replace(",,,,,", ""),
    "other columns": "".join(f"x,{line},y\n" for line in CSV_TRACE.splitlines()),
    "floats": CSV_TRACE.replace(",3", ",3.0"),
}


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
        (CSV_TRACE + "make_qp,q\n", "line 6: unknown op 'make_qp'"),
        (CSV_TRACE + "create_qp,\n", "line 6: create_qp has no name"),
        (CSV_TRACE + "create_qp,q,,XX\n", "line 6: unknown QP type 'XX'"),
        (CSV_TRACE + "create_qp,q,,,,,1.5\n", "line 6: max_send_sge must be a whole number"),
        (CSV_TRACE + "create_qp,q,,,,,,extra\n", "line 6: 8 cells, but the header has 7"),
        (CSV_TRACE + 'create_qp,"q\ncreate_qp,r\n', "line 6: a quoted cell does not end"),
        ("op,name,port\ncreate_qp,q,0\n", "line 2: port must be from 1 to 255"),
        (CSV_TRACE + "\0", "has binary data"),
        (CSV_TRACE.encode("utf-16-le"), "has binary data"),
        (CSV_TRACE.encode() + CSV_TRACE.encode("utf-16"), "has binary data"),
        (b"PK\x03\x04\x14\x00", "has binary data: if it is an archive, unpack it"),
        *(
            (damage(module.compress(CSV_TRACE.encode())), "compressed data is cut or damaged")
            for module in (gzip, zstd)
            for damage in (lambda data: data[:-9], lambda data: data + b"x" + data)
        ),
        (lzma.compress(CSV_TRACE.encode()), "unpack it with `xz -dc`"),
        (bz2.compress(CSV_TRACE.encode()), "unpack it with `bzip2 -dc`"),
    ],
    ids=lambda each: each[-30:] if isinstance(each, str) else "bytes",  # Gzip data has the time.
)
def test_bad_input_gives_line_and_cause(content, message):
    with pytest.raises(FormatError, match=f"^input.*{message}"):
        read(content)


@pytest.mark.parametrize("column", ["dev", "Device"])
def test_one_device_of_a_csv_is_read(column):
    text = f"op,name,time,{column}\ncreate_qp,a,9,x\ncreate_qp,b,1,y\n"
    assert (names(text, device="x"), names(text, device="y")) == (["a"], ["b"])
    assert names(text.replace("1,y", "9,")) == ["a", "b"]
    for device, cause in [(None, r"several devices \(x, y\)"), ("z", "no device 'z'; it has x, y")]:
        with pytest.raises(FormatError, match=cause):
            names(text, device=device, repair=True)
    on_x = partial(names, device="x")
    assert repaired(on_x, text + "create_qp,c\n", "line 4: the row names no device") == ["a"]
    with pytest.raises(FormatError, match="no column dev or device"):
        on_x("op,name\n")


@pytest.mark.parametrize(
    "text",
    [
        "# columns: id,op,name\nop,name\ncreate_qp,a\n",
        "# op,name\ncreate_qp,a\n",
        "name,op\n# b,create_qp\na,create_qp\n",
        'op,name\n#create_qp,b,"c,d\n\x1acreate_qp,a\n',
    ],
)
def test_a_comment_is_never_data(text):
    assert names(text) == ["a"]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("name,op\n#1,create_qp\n", "starts with # may be an event"),
        ('op,name,note\ncreate_qp,a,"x\ncreate_qp,b,y"\n', "line 2: a quoted cell runs on"),
        ("op,name,ctx,type\nopen_ctx,a,open_ctx,b\n", "two rows had run together"),
    ],
)
def test_a_row_in_doubt_is_damage(text, doubt):
    assert len(repaired(names, text, doubt)) == 1
