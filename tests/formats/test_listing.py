import gzip
import html
import io
import json
import textwrap
import tracemalloc
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bankalloc import BankAllocator, BankAllocWarning, FormatError
from bankalloc.formats import ListedQp, _listing, read_listing
from tests.formats.support import (
    FAULTS,
    FORMS,
    LISTING,
    LISTINGS,
    OTHER_LISTINGS,
    PRETTY,
    QPS,
    Endless,
    brief,
    listed,
    owners,
    qpns,
)
from tests.support import DATA, repaired

REAL = (LISTINGS / "two-devices-qp.txt").read_text()


def numbers(listing):
    return {name: [(qp.qpn, qp.type) for qp in qps] for name, qps in listing.items()}


def test_real_listings_agree():
    listing = listed(REAL)
    assert {name: len(qps) for name, qps in listing.items()} == {"rxe0": 46, "rxe1": 18}
    assert ListedQp(25, "UC", 1, 1111, "uc ping pong") in listing["rxe1"]
    for name in ("two-devices-qp-6.1.json", "two-devices-qp-7.1-pretty.json"):
        assert read_listing(LISTINGS / name) == listing


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_qps(form):
    assert brief(listed(FORMS[form])) == QPS


@pytest.mark.parametrize("quote", ["", "> "])
@pytest.mark.parametrize("form", ["text", "the 2020 bug", "driver lines", "JSON", "beside others"])
def test_records_may_be_wrapped_anywhere(form, quote):
    lines = FORMS[form].splitlines()
    for width in range(1, 100):
        cut = [line[at : at + width] for line in lines for at in range(0, len(line), width)]
        for pieces in (cut, [piece for line in lines for piece in textwrap.wrap(line, width)]):
            listing = listed("".join(f"{quote}{piece}\n" for piece in pieces))
            assert numbers(listing) == {"hns_0": [qp[:2] for qp in QPS]}, width


@pytest.mark.parametrize("as_json", [False, True])
def test_a_long_listing_is_read_whole(as_json):
    qpns = range(8, 6000)
    text = "".join(f"> link a/1 lqpn {n} type RC state RTS pid {n} comm x y \n" for n in qpns)
    rows = [
        {"ifname": "a", "port": 1, "lqpn": n, "type": "RC", "pid": n, "comm": "x y"} for n in qpns
    ]
    listing = listed(json.dumps(rows) if as_json else text)
    assert listing == {"a": [ListedQp(n, "RC", 1, n, "x y") for n in qpns]}


@pytest.mark.parametrize(
    "comm", ["type GSI", "lqpn 99", "link a/1 lqpn 5", "rdma res", "srqn 1", "]"]
)
def test_a_process_name_is_not_taken_for_fields(comm):
    expected = [*QPS[:2], (122, "UD", 77, comm)]
    assert brief(listed(LISTING.replace("comm ud", f"comm {comm}"))) == expected
    assert brief(listed(PRETTY.replace('"ud"', f'"{comm}"'))) == expected


@pytest.mark.parametrize(("text", "line"), [(LISTING, 2), (PRETTY, 15), ("$ ls\n" + PRETTY, 16)])
def test_a_row_without_a_proper_number_is_damage_at_its_line(text, line):
    damaged = text.replace("lqpn 14", "lqpn " + "9" * 20).replace(": 14,", ': "x",')
    assert brief(repaired(listed, damaged, f"line {line}: .*1 incomplete row")) == QPS[::2]


def test_an_empty_process_name_does_not_swallow_the_next_row():
    assert brief(listed(LISTING.replace("ib_send_bw", ""))) == [
        QPS[0],
        (14, "RC", 1523, None),
        QPS[2],
    ]


@pytest.mark.parametrize("form", ["text", "JSON", "a brace that ends the list"])
def test_a_listing_that_is_cut_anywhere_is_damaged_unless_its_last_qp_is_whole(form):
    text, expected = FORMS[form], [qp[:2] for qp in QPS]
    start, stop = text.rindex("link" if form == "text" else "{"), len(text.rstrip())
    for length in range(start + 1, stop):
        if form == "text" and "type UD" in text[:length]:
            with pytest.warns(UserWarning, match="line 3: the last row seems to be cut short"):
                assert numbers(listed(text[:length]))["hns_0"] == expected
        else:
            found = numbers(repaired(listed, text[:length], "cut short"))["hns_0"]
            assert found in (expected, expected[:2])


@pytest.mark.parametrize(("old", "new"), [("pid 1523", "pid 9"), ("rqpn 15", "rqpn 9"), ("7", "8")])
def test_one_qpn_in_two_rows_that_differ_is_damage(old, new):
    text = LISTING + LISTING.splitlines(keepends=True)[1].replace(old, new)
    assert brief(repaired(listed, text, "line 4: .*in rows that differ")) == QPS


def test_qpns_that_are_in_no_figure_may_be_listed_twice():
    for text in (
        LISTING + LISTING.splitlines(keepends=True)[0].replace("psn 0", "psn 5"),
        "1\n1\n8\n",
    ):
        with pytest.warns(UserWarning, match="more than once"):
            assert listed(text)


@pytest.mark.parametrize("what", OTHER_LISTINGS)
def test_other_input_is_refused_with_what_it_is(what):
    with pytest.raises(FormatError, match=f"no QP rows.*{what}.*rdma resource show qp"):
        listed(OTHER_LISTINGS[what])


@pytest.mark.parametrize("text", ["", "\n", "[]\n", "[ ]", "[{}]", "h:~# rdma res show qp\nh:~# "])
def test_an_empty_listing_is_just_empty(text):
    assert listed(text) == {}


def test_gsi_and_smi_are_known_by_type_on_each_port():
    rows = [(1, 0, "SMI"), (1, 1, "GSI"), (2, 1, "GSI"), (1, 200, "GSI"), (1, 1, "RC")]
    listing = listed("".join(f"link a/{port} lqpn {n} type {type} \n" for port, n, type in rows))
    assert [(qp.qpn, qp.special) for qp in listing["a"]] == [
        *((0, True), (1, True), (1, True), (1, False), (200, True))
    ]


def test_a_qp_that_is_pasted_twice_counts_once():
    with pytest.warns(UserWarning, match="3 QP.* more than once"):
        assert brief(listed(LISTING + PRETTY)) == QPS


def test_a_listing_can_seed_an_allocator():
    qpns = BankAllocator.for_qpn()
    with warnings.catch_warnings(action="error"):
        for qp in listed(REAL)["rxe1"]:
            if not qp.special:
                qpns.claim(qp.qpn)
    assert qpns.loads == (3, 4, 3, 3, 3, 3, 3, 3)


@pytest.mark.parametrize("unit", [b" ", gzip.compress(b" " * 10**6)])
def test_endless_input_is_refused(monkeypatch, unit):
    monkeypatch.setattr(_listing, "MAX_LISTING_SIZE", 10**7)
    with pytest.raises(FormatError, match="limit of 512 MiB"):
        read_listing(Endless(unit))


FIELDS = ["rqpn 0", "type RC", "state INIT", "rq-psn 0", "sq-psn 5", "path-mig-state MIGRATED"]


@given(
    st.sampled_from([(77, "job"), (77, "my app 2"), (None, "ib_core")]),
    st.permutations([*FIELDS, "pdn 4", "drv_state RTS", "pid", "comm"]),
)
def test_a_row_is_read_whatever_the_order_of_its_fields(owner, fields):
    pid, comm = owner
    texts = {"pid": f"pid {pid}" if pid else "", "comm": f"comm {comm if pid else [comm]}"}
    row = " ".join(filter(None, (texts.get(each, each) for each in fields))).replace("'", "")
    text = "".join(f"link hns_0/1 lqpn {qpn} {row} \n" for qpn in (19, 20))
    expected = [(qpn, "RC", 1, pid, comm) for qpn in (19, 20)]
    assert read_listing(io.StringIO(text)) == {"hns_0": expected}


def test_a_real_listing_may_have_pdn_before_type():
    (qps,) = read_listing(DATA / "faults" / "pdn-before-type.txt").values()
    assert [(qp.qpn, qp.type) for qp in qps] == [(1, "GSI"), (19, "RC")]


def test_a_warning_counts_the_repeated_qps_and_not_their_rows():
    with pytest.warns(BankAllocWarning, match=r" 2 QP\(s\) are listed more than once"):
        read_listing(DATA / "faults" / "listed-three-times.txt")


@pytest.mark.parametrize("form", ["text", "JSON", "driver lines"])
def test_a_listing_inside_a_json_string_is_read_whole(form):
    assert qpns(json.dumps({"stdout": FORMS[form]})) == [1, 14, 122]
    with pytest.raises(FormatError, match="escaped or rewritten"):
        qpns(html.escape(FORMS["JSON"]))


@pytest.mark.parametrize("form", ["text", "JSON", "driver lines"])
def test_bytes_that_are_not_utf_8_stay_in_a_process_name(form):
    data = FORMS[form].replace("ib_send_bw", "éèx y").encode("cp1252")
    assert owners(io.BytesIO(data))[1:] == [("hns_0", 1523, r"\xe9\xe8x y"), ("hns_0", 77, "ud")]


def test_an_odd_name_is_read_whole():
    assert [comm for *_, comm in owners(FAULTS / "odd-names.txt")] == ["drv_test", "job"]
    assert [comm for *_, comm in owners(FAULTS / "odd-names.json")] == ['say "lqpn"', "drv_test"]
    for form in ("no trailing spaces", "driver lines", "driver fields in line", "one line"):
        text = FORMS[form]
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
    assert qpns(f"{command}\n{LISTING}{command}\n") == [1, 14, 122]


def test_a_name_may_end_as_quoted_printable_does():
    text = (FAULTS / "name-ends-in-20.txt").read_text()
    assert owners(text) == [("hns_0", 44, "job=20")]
    assert owners(text.replace("=20", "=")) == [("hns_0", 44, "job=")]
    for encoded in ("jo=\nb=20", "[ib_core]=20"):
        with pytest.raises(FormatError, match="quoted-printable"):
            qpns(text.replace("job=20", encoded))


@pytest.mark.slow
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
