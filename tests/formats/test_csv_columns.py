"""Unknown columns are judged by name and cells. Known ones are read as data tools write them."""

import csv
import io
from unittest import mock

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_trace
from bankalloc.sim import Device, replay
from bankalloc.study import compare
from tests.formats.support import names
from tests.support import DATA, RECORDINGS, VECTORS, repaired

FAULTS = DATA / "faults"
ROWS = ["open_ctx,0", "create_cq,c", "create_qp,a", "create_qp,b", "destroy_qp,a", "destroy_qp,b"]


def read(text, **options):
    return list(read_trace(io.StringIO(text), **options))


def with_column(name, cells, rows=ROWS):
    rows = [f"{row},{cell}\n" for row, cell in zip(rows, cells.split(","), strict=False)]
    return f"op,name,{name}\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        ("0,0,0.5,0.5,9,9", "time"),
        ("1000,2000,1990,3000,4000,5000", "time"),
        (",0,1,oops,7,9", "time"),
        (",".join(f"2026-01-05T10:00:0{n}Z" for n in range(6)), "time"),
        (",".join(f"1/5/2026 10:0{n}" for n in range(6)), "time"),
        (",0,0,0,,", "ctx"),
        ("NA,0.0,0.0,NA,NA,NA", "ctx"),
        (",,c,c,,", "send_cq"),
        (",,RC,ud,,", "type"),
    ],
)
def test_a_column_whose_cells_could_be_a_missing_ones_is_damage(cells, meant):
    cause = f"line 1: the column 'x' is unknown, and {meant} is missing.*rename it"
    assert len(repaired(read, with_column("x", cells), cause)) == len(ROWS)


@pytest.mark.parametrize("name", ["owner", "sport", "process"])
@pytest.mark.parametrize(
    "cells",
    [
        *("1,2,3,4,5,6", "7,7,7,7,7,7", "5,1,1,5,1,1", ",4,8,9,,", ",,RC,RC,,", "a,b,c,d,e,f"),
        *("", "10.0.0.1,10.0.0.2,10.0.0.3,10.0.0.4,10.0.0.5,10.0.0.6"),
        ",".join(f"00:11:22:33:44:5{n}" for n in range(6)),
    ],
)
def test_any_other_column_is_ignored(name, cells):
    assert read(with_column(name, cells + ",,,,,")) == read(with_column("", ",,,,,"))


@pytest.mark.parametrize(
    ("name", "meant", "damaged", "harmless"),
    [
        ("Time Stamp", "time", "1 ns,2 ns,3 ns,4 ns,5 ns,6 ns", "5,5,5,5,5,5"),
        ("ctx_id", "ctx", ",7,7,7,,", "7,,,,7,7"),
        ("send_cqn", "send_cq", ",,7,7,,", "7,7,NA,,7,7"),
        ("Recv-CQN", "recv_cq", ",,,7,,", ",,,,,"),
        ("qp_type", "type", ",,2,4,,", "a,b,2,2,c,d"),
        *((name, "dev", "a,a,b,a,a,a", "a,,a,a,a,a") for name in ("ib_dev", "HCA id", "nic")),
        ("adapter_name", "dev", "a,a,b,a,a,a", ",,,,,"),
    ],
)
def test_a_column_whose_name_suggests_a_missing_one_is_damage(name, meant, damaged, harmless):
    assert repaired(
        read, with_column(name, damaged), f"{name!r} is unknown, and {meant} is missing"
    )
    assert len(read(with_column(name, harmless))) == len(ROWS)


@pytest.mark.parametrize(
    ("file", "column"),
    [
        ("timestamp-with-unit", "timestamp"),
        ("send_cqn-column", "send_cqn"),
        ("two-adapters-device_name", "device_name"),
    ],
)
def test_a_plainly_named_column_is_not_dropped_in_silence(file, column):
    assert repaired(lambda path, **o: list(read_trace(path, **o)), FAULTS / f"{file}.csv", column)


@pytest.mark.parametrize(
    ("name", "usual", "last", "meant"),
    [("x", "0", "9.5", "time"), ("x", "RC", "UD", "type"), ("nic", "a", "b", "dev")],
)
def test_a_column_that_changes_only_in_its_last_row_is_still_seen(name, usual, last, meant):
    rows = [f"create_qp,q{n}" for n in range(3000)]
    text = with_column(name, ",".join([usual] * 2999 + [last]), rows)
    assert repaired(read, text, f"{meant} is missing")


def test_all_unknown_columns_are_judged_in_one_pass():
    def passes(count):
        text = with_column(",".join(f"x{n}" for n in range(count)), "a,b,c,d,e,f")
        with mock.patch("csv.reader", side_effect=csv.reader) as reader:
            read(text)
        return reader.call_count

    assert passes(40) == passes(1) == passes(0) + 1


def test_a_table_that_is_no_trace_is_told_what_one_needs():
    with pytest.raises(FormatError, match=r"connection, opened, closed.*each destroy needs a row"):
        list(read_trace(FAULTS / "lifetimes.csv"))


def test_nan_and_null_are_empty_in_any_letter_case():
    events = list(read_trace(FAULTS / "lower-case-nan.csv"))
    assert [event.qpn for event in events] == [8, None, None, None]
    (event,) = read("op,name,ctx,type,time,qpn\ncreate_qp,a,null,Na,NAN,Null\n")
    assert (event.ctx, event.type, event.time, event.qpn) == (None, "RC", None, None)


def test_a_tools_index_is_no_time_even_with_rows_left_out():
    assert len(read(with_column("", "0,1,5,6,9,20"))) == len(ROWS)


def test_without_destroys_only_a_column_with_no_gap_may_be_the_time():
    assert len(read(with_column("x", ",4,8,9"))) == 4
    assert repaired(read, with_column("x", "0,4,8,9"), "time is in seconds")


def test_only_its_name_can_show_that_a_column_has_sges():
    assert repaired(read, with_column("sges", ",,2"), "'sges'.*means max_send_sge")
    assert read("op,name,max_send_sge,max_recv_sge\n") == []


@pytest.mark.parametrize("path", [*VECTORS, *RECORDINGS], ids=lambda path: path.name)
def test_the_columns_of_our_own_vectors_pass(path):
    assert next(read_trace(path))


def test_a_time_column_with_another_name_gives_its_figure_once_it_is_renamed():
    text = (FAULTS / "elapsed-for-time.csv").read_text().replace("elapsed", "time")
    assert compare({"w": read(text)}, ["hns-affinity"])[0].imbalance == 4


@pytest.mark.parametrize(
    "name", ["sport", "note", "title-names-ops", "from-pandas", "from-r", "six-decimals"]
)
def test_ordinary_files_are_read_whole(name):
    lines = (path := FAULTS / f"{name}.csv").read_text().splitlines()
    assert len(list(read_trace(path))) == len(lines) - 1 - ("title" in name)
    assert any(outcome.number for outcome in replay(read_trace(path), Device()))


def test_a_reference_finds_its_object_and_na_is_empty_unless_it_is_a_name():
    rows = "open_ctx,100000\nopen_ctx,NULL\ncreate_cq,a,1e+05\ncreate_cq,b,NA\ncreate_cq,c,NULL\n"
    events = read(f"op,name,ctx\n{rows}close_ctx,NULL\ncreate_cq,d,NULL\n")
    assert [e.ctx for e in events if e.op == "create_cq"] == ["100000", None, "NULL", None]


def test_three_zeros_may_be_thousands():
    with pytest.raises(FormatError, match=r"port must be a whole number, not '1\.000'"):
        read("op,name,port\ncreate_qp,q,1.000\n")


@pytest.mark.parametrize("twice", ["time,Time", "pid,pid", "dev,device", "Send CQ,send_cq"])
def test_any_known_column_twice_is_damage(twice):
    assert repaired(read, f"op,name,{twice}\n", "has the column .* twice") == []


def test_a_short_row_may_end_with_a_number_that_its_op_uses():
    text = "op,name,ctx,pid,time\nopen_ctx,7,,9\ncreate_cq,3,7\ndestroy_cq,3\ntick,,,,5\n"
    assert len(read(text)) == 4


def test_a_column_of_adapters_is_misnamed_only_if_there_are_several():
    text = "op,name,adapter\ncreate_qp,a,x\ncreate_qp,b,y\n"
    assert repaired(names, text, "'adapter'.*means dev") == names(text.replace(",y", ",x"))
