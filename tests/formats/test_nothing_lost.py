"""What looks like data is read, or refused, or warned of. Other warnings fail these tests."""

import html
import io
import json
import quopri
from dataclasses import asdict
from functools import partial

import pytest

from bankalloc import BankAllocWarning, FormatError
from bankalloc.formats import ListedQp, read_listing, read_trace, write_trace
from bankalloc.sim import Event
from bankalloc.study import compare, explain
from tests.formats import test_listing as listing
from tests.formats import test_recording as recording
from tests.support import BUNDLED, DATA, repaired

FAULTS = DATA / "faults"


def qpns(source, **options):
    found = read_listing(io.StringIO(source) if isinstance(source, str) else source, **options)
    return [qp.qpn for qps in found.values() for qp in qps]


def names(source, **options):
    source = io.StringIO(source) if isinstance(source, str) else source
    return [event.name for event in read_trace(source, **options)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hex-qpn.txt", [81]),
        ("pager.txt", [8, 9, 10]),
        ("ansible.txt", [8, 9, 10]),
        ("no-owner.txt", [8, 9]),
        ("command-above-listing.txt", [200, 201]),
        ("bare-numbers.txt", [16, 24, 32, 40]),
        ("comment-names-ops.csv", ["a"]),
        ("comment-has-quote.csv", ["a", "b", "c"]),
    ],
)
def test_files_that_were_misread(name, expected):
    assert (qpns if name.endswith(".txt") else names)(FAULTS / name) == expected


@pytest.mark.parametrize("form", ["text", "JSON"])
@pytest.mark.parametrize(
    "number", ["1O", "1,024", "1.5", "1e3", "1_4", "1 024", "0x", "14abc", "-4"]
)
def test_a_number_is_never_read_in_part(form, number):
    text = listing.FORMS[form].replace("lqpn 14", f"lqpn {number}").replace(":14,", f":{number},")
    assert repaired(qpns, text, "1 incomplete row") == [1, 122]


@pytest.mark.parametrize(
    ("form", "old", "new"),
    [
        ("text", "pid 1523", "pid 15z3"),
        ("text", "/1 lqpn 14", "/1x2 lqpn 14"),
        ("JSON", ":1523", ":15.23"),
    ],
)
def test_a_garbled_pid_or_port_is_told(form, old, new):
    with pytest.warns(BankAllocWarning, match="1 QP.* a pid or a port that is no number"):
        found = listing.read(listing.FORMS[form].replace(old, new))
    assert None in found["hns_0"][1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda row: row.replace("link ", "lnk "),
        lambda row: row.replace("link hns_0/1 ", ""),
        lambda row: row.upper(),
        lambda row: row.replace(" ", "="),
        lambda row: html.escape(json.dumps(listing.ROWS[1])) + "\n",
        lambda row: repr(listing.ROWS[1]) + "\n",
    ],
)
def test_a_row_that_cannot_be_read_is_counted(damage):
    first, second, third = listing.TEXT.splitlines(keepends=True)
    cause = r"line 2: 1 more QP\(s\) seem to be listed"
    found = repaired(listing.read, first + damage(second) + third, cause)
    assert listing.brief(found) == listing.QPS[::2]


@pytest.mark.parametrize("form", ["text", "JSON", "driver lines"])
def test_a_listing_inside_a_json_string_is_read_whole(form):
    assert qpns(json.dumps({"stdout": listing.FORMS[form]})) == [1, 14, 122]
    with pytest.raises(FormatError, match="escaped or rewritten"):
        qpns(html.escape(listing.FORMS["JSON"]))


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
        recording.read(recording.START.replace(old, new))


def test_comments_and_quoted_source_in_a_recording_are_no_data():
    noise = '# 14 destroy_qp dev=a qpn=2, Lost 9 events\n  printf("%llu close_ctx dev=%s ctxn=%u\n'
    assert recording.read(recording.START + noise) == recording.EVENTS


def test_untracked_qps_are_left_out_with_the_reason():
    with pytest.warns(BankAllocWarning, match=r"left out 8 QP\(s\) numbered 0") as caught:
        events = list(read_trace(FAULTS / "untracked-qps.events"))
    assert len(caught) == 1
    assert [sum(e.op == op for e in events) for op in ("create_qp", "destroy_qp")] == [8, 8]


@pytest.mark.parametrize("dropped", ["nothing", "Lost 243 events"])
def test_lost_events_are_told_once_from_standard_error(dropped):
    text = (FAULTS / "lost-with-stderr.events").read_text().replace(dropped, "")
    assert repaired(names, text, "Lost 243 events.*record again", also="is older")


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


def test_a_column_of_adapters_is_misnamed_only_if_there_are_several():
    text = "op,name,adapter\ncreate_qp,a,x\ncreate_qp,b,y\n"
    assert repaired(names, text, "'adapter'.*means dev") == names(text.replace(",y", ",x"))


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


def test_padding_changes_nothing_in_a_recording():
    text = (BUNDLED / "servers.events").read_text()
    plain, padded = (recording.read(each) for each in (text, text.replace("\n", " \n")))
    assert list(map(asdict, plain)) == list(map(asdict, padded))


def times(cells, delimiter=",", **options):
    rows = [f'open_ctx{delimiter}{n}{delimiter}"{cell}"\n' for n, cell in enumerate(cells)]
    text = delimiter.join(["op", "name", "time\n"]) + "".join(rows)
    return [event.time for event in read_trace(io.StringIO(text), **options)]


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1,5", "1,020"], ",", [1.5, 1.02]),
        (["-2e-3", "\uff11\uff0e\uff15", "7"], ",", [-0.002, 1.5, 7]),
        (["294.673", "295", "294.001"], ";", [294.673, 295, 294.001]),
        (["2026-01-05 10:00:07.5", "2026-01-05T10:00:08,25"], ",", [1767607207.5, 1767607208.25]),
        (
            ["2026-01-05T11:00:00+01:00", "", "20260105T100001Z"],
            ";",
            [1767607200, None, 1767607201],
        ),
        (["0,125", "1234,567"], ",", [0.125, 1234.567]),
        (["1,020", "2,5"], ";", [1.02, 2.5]),
    ],
)
def test_times_that_can_mean_only_one_thing_are_read(cells, delimiter, expected):
    assert times(cells, delimiter) == expected


@pytest.mark.parametrize(
    "cell",
    [
        *("noon", "inf", "1e999", "1,020", "1,010.5", "1.010,5", "1 010"),
        *("2026-01-05", "1/5/2026 10:00", "2026-13-05 10:00", "2026-01-05 10:00"),
    ],
)
def test_any_other_time_is_damage_and_is_repaired_as_empty(cell):
    assert repaired(times, ["1", cell, cell], f"line 3: .*the time '{cell}'") == [1, None, None]


@pytest.mark.parametrize(
    ("cells", "cause", "expected"),
    [
        (["1,020", "998.5"], "'1,020', the comma may mark thousands", [None, 998.5]),
        (["998.5", "1,020"], "'1,020', the comma may mark thousands", [998.5, None]),
        (["0,5", "1.020"], "'1.020', the point may mark thousands", [0.5, 1.02]),
        (["1,5", "2.5"], "'1,5' has a decimal comma, but others have a point", [1.5, 2.5]),
        (["2026-01-05 10:00", "7"], "a date, but other times are plain numbers", [None, 7]),
        (["5", "4.2", "3.9"], "line 4: the time goes back from 5.0 to 3.9", [5, 4.2, 5]),
    ],
)
def test_times_that_disagree_are_damage(cells, cause, expected):
    assert repaired(partial(times, delimiter=";"), cells, cause) == expected


@pytest.mark.parametrize("weight", ["events", "time"])
def test_a_time_that_is_not_understood_gives_no_figure(weight):
    for call in (compare, explain):
        with pytest.raises(FormatError, match=r"the time '1,010\.500'"):
            call(FAULTS / "grouped-times.csv", weight=weight)


def test_a_pid_that_is_not_understood_is_quoted():
    for read, text in [
        (names, 'op,name,pid\nopen_ctx,c,"1,2O4"\n'),
        (names, recording.START.replace("pid=7", "pid=1,2O4")),
        (qpns, listing.TEXT.replace("pid 1523", "pid 1,2O4")),
        (qpns, listing.PRETTY.replace("1523", '"1,2O4"')),
    ]:
        with pytest.warns(BankAllocWarning, match="'1,2O4'"):
            assert read(text)
    with pytest.warns(BankAllocWarning, match="'x523'"):
        assert (
            listing.brief(listing.read(listing.TEXT.replace("1523", "x523")))[1][2:] == (None,) * 2
        )


def owners(source):
    found = read_listing(io.StringIO(source) if isinstance(source, str) else source)
    return [(device, qp.pid, qp.comm) for device, qps in found.items() for qp in qps]


def test_a_quoted_printable_mail_is_refused_with_the_command_that_decodes_it():
    with pytest.raises(FormatError, match="python -m quopri -d"):
        owners(FAULTS / "quoted-printable.txt")
    decoded = quopri.decodestring((FAULTS / "quoted-printable.txt").read_bytes()).decode()
    assert owners(decoded) == [("hns_0", 70123, "trainer")] * 3
    texts = [(qpns, listing.FORMS[form]) for form in ("text", "JSON", "driver lines")]
    for read, text in [*texts, (names, recording.START)]:
        for header in ("", "Content-transfer-encoding: Quoted-Printable\n\n"):
            with pytest.raises(FormatError, match="quoted-printable"):
                read(header + quopri.encodestring(text.encode()).decode())


@pytest.mark.parametrize("form", ["text", "JSON", "driver lines"])
def test_bytes_that_are_not_utf_8_stay_in_a_process_name(form):
    data = listing.FORMS[form].replace("ib_send_bw", "éèx y").encode("cp1252")
    assert owners(io.BytesIO(data))[1:] == [("hns_0", 1523, r"\xe9\xe8x y"), ("hns_0", 77, "ud")]


def test_an_odd_name_is_read_whole():
    assert [comm for *_, comm in owners(FAULTS / "odd-names.txt")] == ["drv_test", "job"]
    assert [comm for *_, comm in owners(FAULTS / "odd-names.json")] == ['say "lqpn"', "drv_test"]
    for form in ("no trailing spaces", "driver lines", "driver fields in line", "one line"):
        text = listing.FORMS[form]
        assert owners(text.replace("ib_send_bw", "drv_test"))[1][2] == "drv_test"
        assert owners(text.replace("ib_send_bw", ""))[1][2] is None
    quoted = "> " + (FAULTS / "odd-names.json").read_text()
    assert owners(quoted)[0][2] == 'say "lqpn"'


@pytest.mark.parametrize(
    "command",
    [
        "$ grep 'lqpn 200' qps.txt",
        "root@h:~# ./find-owner --lqpn 200 lqpn 7",
        "[root@h ~]# echo link a/1 lqpn 8 type RC",
        "I ran rdma statistic qp bind link a/1 lqpn 9 first.",
    ],
)
def test_a_command_that_mentions_lqpn_draws_no_warning(command):
    assert qpns(f"{command}\n{listing.TEXT}{command}\n") == [1, 14, 122]


@pytest.mark.parametrize(
    "text",
    [
        "Run 2 on link hns_0/1\n16\n24\n",
        "16\n#type RC state RTS\n24\n",
        "16\n0x18\n",
        "QPN\r\n\r\n 0X0010 \r\n24",
        "$ grep -o 0x.* log\n# run 2\n> 24\n> 16\n",
    ],
)
def test_bare_qpns_are_a_listing(text):
    assert read_listing(io.StringIO(text)) == {
        "QPNs": [ListedQp(qpn, "UNKNOWN", None, None, None) for qpn in (16, 24)]
    }


@pytest.mark.parametrize("wrong", ["1a", "000018", "0x1000000", "24 25", "1,024"])
def test_a_bare_qpn_that_could_be_misread_is_refused(wrong):
    with pytest.raises(FormatError, match=f"'{wrong}' is not one"):
        qpns(f"8\n9\n{wrong}\n")


def test_a_full_map_is_named_before_a_late_start_is_blamed():
    cause, path = "'Map full', so creates are missing", FAULTS / "map-full.events"
    assert repaired(names, path, cause, also="is older")


@pytest.mark.parametrize("first", ["ff", "0x1 2", "16 # mine", "-4"])
def test_a_first_line_that_may_be_a_number_is_no_title(first):
    with pytest.raises(FormatError, match=f"line 1: .*'{first}' is not one"):
        qpns(f"{first}\n8\n9\n")


@pytest.mark.parametrize(
    "text",
    [
        (FAULTS / "empty-qpn-column.tsv").read_text(),
        *("frame\tqpn\n1\n2\n", "1\t\n2\t\n3\t0x48\n", "frame,qpn\n1,\n2,\n", "No.   QPN\n1\n2\n"),
        *('"frame";"qpn"\r\n"1";""\r\n', "qpn\tframe\n\t1\n\t2\n", "7,0x48\n8,0x49\n"),
    ],
)
def test_no_row_of_a_table_is_a_bare_qpn(text):
    with pytest.raises(FormatError, match="is a table: give its column of QPNs alone"):
        qpns(text)
    assert qpns("QPNs, sorted\n\t8\n\t9\t\n\t10\n") == [8, 9, 10]


def test_the_multicast_address_is_no_qp_and_a_duplicate_may_be_another_adapters():
    with pytest.warns(BankAllocWarning, match="0xffffff is the address of multicast"):
        assert qpns(FAULTS / "multicast-address.txt") == [0x48, 0x51]
    with pytest.warns(BankAllocWarning, match="multicast"):
        assert qpns("0xffffff\n") == []
    cause = "line 4: .*several adapters, which must be inspected one by one"
    assert repaired(qpns, FAULTS / "two-adapters.txt", cause) == [576, 578, 704]


@pytest.mark.parametrize(
    "text",
    ['{"data": [{"qpn": 8}]}', '{"qp": 5, "cqn": 3}', " local address: LID 0000 QPN 0x0108\n"],
)
def test_another_tools_output_is_not_taken_for_a_listing_and_points_to_bare_qpns(text):
    with pytest.raises(FormatError, match=r"some other text.*bare QPNs"):
        qpns(text)


def test_a_name_may_end_as_quoted_printable_does():
    text = (FAULTS / "name-ends-in-20.txt").read_text()
    assert owners(text) == [("hns_0", 44, "job=20")]
    assert owners(text.replace("=20", "=")) == [("hns_0", 44, "job=")]
    for encoded in ("jo=\nb=20", "[ib_core]=20"):
        with pytest.raises(FormatError, match="quoted-printable"):
            qpns(text.replace("job=20", encoded))


def test_a_later_row_shows_what_a_comma_means():
    found = read_trace(FAULTS / "tabs-and-decimal-commas.tsv")
    assert [event.time for event in found] == [578.003, 578.013, 1581.651]
    assert times(["1,020"] * 3000 + ["2,5"]) == [1.02] * 3000 + [2.5]
