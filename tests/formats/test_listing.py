import gzip
import io
import json
import textwrap
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bankalloc import BankAllocator, BankAllocWarning, FormatError
from bankalloc.formats import ListedQp, _listing, read_listing
from tests.formats.test_trace import Endless
from tests.support import DATA, repaired

HERE = DATA / "listings"
REAL = (HERE / "two-devices-qp.txt").read_text()

TEXT = (
    "link hns_0/1 lqpn 1 type GSI state RTS sq-psn 0 comm [ib_core] \n"
    "link hns_0/1 lqpn 14 rqpn 15 type RC state RTS sq-psn 7 pdn 2 pid 1523 comm ib_send_bw \n"
    "link hns_0/1 lqpn 122 type UD state RTS sq-psn 0 pdn 3 pid 77 comm ud \n"
)
QPS = [(1, "GSI", None, "ib_core"), (14, "RC", 1523, "ib_send_bw"), (122, "UD", 77, "ud")]
ROWS = [
    {"ifindex": 4, "ifname": "hns_0", "port": 1, "lqpn": qpn, "type": type, "state": "RTS"}
    | ({"pid": pid} if pid else {})
    | {"comm": comm}
    for qpn, type, pid, comm in QPS
]
PRETTY = json.dumps(ROWS, indent=4)
DRIVER = "drv_sqid 9 drv_idx 0 drv_wr_id 0xffff8881 drv_idx 1 type 7 lqpn 9"
OTHERS = {
    "CQ listing.*not the hardware": (HERE / "two-devices-cq.txt").read_text(),
    "summary": (HERE / "two-devices-summary.txt").read_text(),
    "SRQ": "dev hns_0 srqn 0 type BASIC lqpn 17-24 pdn 1 pid 9 comm srq \n",
    "an SRQ": '[{"ifname":"hns_0","srqn":0,"type":"BASIC","lqpn":"17","pid":9,"comm":"srq"}]\n',
    "cm_id": "link hns_0/1 lqpn 17 qp-type RC state CONNECT ps TCP cm-idn 1 comm [nvme_rdma] \n",
    "a cm_id": '[{"ifname":"hns_0","port":1,"lqpn":17,"qp-type":"RC","cm-idn":1}]\n',
    "context": "dev hns_0 ctxn 0 pid 9 comm rping \n",
    "a CQ": '[{"ifindex":4,"ifname":"hns_0","cqn":0,"cqe":1023,"ctxn":2,"comm":"x"}]\n',
    "raw": '[{"ifindex":4,"ifname":"hns_0","port":1,"data":[2,0,0,0,255,1]}]\n',
    "a raw": "link hns_0/1 2 0 0 0 255 1 0 0 0 0 18 0\n",
    "an error message": "$ rdma res show qp\nFailed to open NETLINK_RDMA socket\n",
}
FORMS = {
    "text": TEXT,
    "no port": TEXT.replace("/1 ", "/- "),
    "the 2020 bug": TEXT.replace("/1 ", "/"),
    "pid 0 for the kernel": TEXT.replace("comm [", "pid 0 comm ["),
    "wrapped owners": TEXT.replace("ib_", "ib\n_").replace("comm ud", "comm u\nd"),
    "commands": f'$ rdma r s qp | grep "link hns_0/1 lqpn 8 type RC"\n{TEXT}',
    "no trailing spaces": TEXT.replace(" \n", "\n"),
    "driver lines": TEXT.replace(" \n", f" \n    {DRIVER}\n    {DRIVER}\n"),
    "driver fields in line": TEXT.replace(" \n", f" {DRIVER}\n"),
    "one line": TEXT.replace(" \n", f" \\    {DRIVER}\n"),
    "prompts": f"[root@h ~]# rdma -dd res show qp link hns_0/1 lqpn 8 type RC\n{TEXT}[root@h ~]# ",
    "mail": "On Monday, a link broke:\n" + textwrap.indent(TEXT, "> > ") + "Thanks\n",
    "reflowed": textwrap.fill("$ rdma res show qp\n" + TEXT, 72) + "\n",
    "colours": TEXT.replace("lqpn", "\x1b[01;31m\x1b[Klqpn\x1b[m\x1b[K"),
    "beside others": "".join(OTHERS.values()) + TEXT + "".join(OTHERS.values()),
    "JSON": json.dumps(ROWS, separators=(",", ":")),
    "pretty JSON in a mail": textwrap.indent(PRETTY, "> "),
    "sorted JSON": json.dumps(ROWS, sort_keys=True),
    "JSON lines": "\n".join(map(json.dumps, ROWS)),
    "fields outside the braces": PRETTY.replace("},", '},\n"drv_sq_wqe_cnt": 128\n},'),
    "fields in their own braces": PRETTY.replace("},", '},{\n"drv_state": 1, "type": "X"\n},'),
    "a brace that ends the list": PRETTY.removesuffix("\n]") + ',\n"drv_a": 1,\n"drv_b": 0\n}\n',
    "no opening braces": PRETTY.replace(",\n    {", ","),
}


def read(text, **options):
    return read_listing(io.BytesIO(text.encode()), **options)


def brief(listing):
    assert list(listing) == ["hns_0"]
    return [(qp.qpn, qp.type, qp.pid, qp.comm) for qp in listing["hns_0"]]


def numbers(listing):
    return {name: [(qp.qpn, qp.type) for qp in qps] for name, qps in listing.items()}


def test_real_listings_agree():
    listing = read(REAL)
    assert {name: len(qps) for name, qps in listing.items()} == {"rxe0": 46, "rxe1": 18}
    assert ListedQp(25, "UC", 1, 1111, "uc ping pong") in listing["rxe1"]
    for name in ("two-devices-qp-6.1.json", "two-devices-qp-7.1-pretty.json"):
        assert read_listing(HERE / name) == listing


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_qps(form):
    assert brief(read(FORMS[form])) == QPS


@pytest.mark.parametrize("quote", ["", "> "])
@pytest.mark.parametrize("form", ["text", "the 2020 bug", "driver lines", "JSON", "beside others"])
def test_records_may_be_wrapped_anywhere(form, quote):
    lines = FORMS[form].splitlines()
    for width in range(1, 100):
        cut = [line[at : at + width] for line in lines for at in range(0, len(line), width)]
        for pieces in (cut, [piece for line in lines for piece in textwrap.wrap(line, width)]):
            listing = read("".join(f"{quote}{piece}\n" for piece in pieces))
            assert numbers(listing) == {"hns_0": [qp[:2] for qp in QPS]}, width


@pytest.mark.parametrize("as_json", [False, True])
def test_a_long_listing_is_read_whole(as_json):
    qpns = range(8, 6000)
    text = "".join(f"> link a/1 lqpn {n} type RC state RTS pid {n} comm x y \n" for n in qpns)
    rows = [
        {"ifname": "a", "port": 1, "lqpn": n, "type": "RC", "pid": n, "comm": "x y"} for n in qpns
    ]
    listing = read(json.dumps(rows) if as_json else text)
    assert listing == {"a": [ListedQp(n, "RC", 1, n, "x y") for n in qpns]}


@pytest.mark.parametrize(
    "comm", ["type GSI", "lqpn 99", "link a/1 lqpn 5", "rdma res", "srqn 1", "]"]
)
def test_a_process_name_is_not_taken_for_fields(comm):
    expected = [*QPS[:2], (122, "UD", 77, comm)]
    assert brief(read(TEXT.replace("comm ud", f"comm {comm}"))) == expected
    assert brief(read(PRETTY.replace('"ud"', f'"{comm}"'))) == expected


@pytest.mark.parametrize(("text", "line"), [(TEXT, 2), (PRETTY, 15), ("$ ls\n" + PRETTY, 16)])
def test_a_row_without_a_proper_number_is_damage_at_its_line(text, line):
    damaged = text.replace("lqpn 14", "lqpn " + "9" * 20).replace(": 14,", ': "x",')
    assert brief(repaired(read, damaged, f"line {line}: .*1 incomplete row")) == QPS[::2]


def test_an_empty_process_name_does_not_swallow_the_next_row():
    assert brief(read(TEXT.replace("ib_send_bw", ""))) == [QPS[0], (14, "RC", 1523, None), QPS[2]]


@pytest.mark.parametrize("form", ["text", "JSON", "a brace that ends the list"])
def test_a_listing_that_is_cut_anywhere_is_damaged_unless_its_last_qp_is_whole(form):
    text, expected = FORMS[form], [qp[:2] for qp in QPS]
    start, stop = text.rindex("link" if form == "text" else "{"), len(text.rstrip())
    for length in range(start + 1, stop):
        if form == "text" and "type UD" in text[:length]:
            with pytest.warns(UserWarning, match="line 3: the last row seems to be cut short"):
                assert numbers(read(text[:length]))["hns_0"] == expected
        else:
            found = numbers(repaired(read, text[:length], "cut short"))["hns_0"]
            assert found in (expected, expected[:2])


@pytest.mark.parametrize(("old", "new"), [("pid 1523", "pid 9"), ("rqpn 15", "rqpn 9"), ("7", "8")])
def test_one_qpn_in_two_rows_that_differ_is_damage(old, new):
    text = TEXT + TEXT.splitlines(keepends=True)[1].replace(old, new)
    assert brief(repaired(read, text, "line 4: .*in rows that differ")) == QPS


def test_qpns_that_are_in_no_figure_may_be_listed_twice():
    for text in (TEXT + TEXT.splitlines(keepends=True)[0].replace("psn 0", "psn 5"), "1\n1\n8\n"):
        with pytest.warns(UserWarning, match="more than once"):
            assert read(text)


@pytest.mark.parametrize("what", OTHERS)
def test_other_input_is_refused_with_what_it_is(what):
    with pytest.raises(FormatError, match=f"no QP rows.*{what}.*rdma resource show qp"):
        read(OTHERS[what])


@pytest.mark.parametrize("text", ["", "\n", "[]\n", "[ ]", "[{}]", "h:~# rdma res show qp\nh:~# "])
def test_an_empty_listing_is_just_empty(text):
    assert read(text) == {}


def test_gsi_and_smi_are_known_by_type_on_each_port():
    rows = [(1, 0, "SMI"), (1, 1, "GSI"), (2, 1, "GSI"), (1, 200, "GSI"), (1, 1, "RC")]
    listing = read("".join(f"link a/{port} lqpn {n} type {type} \n" for port, n, type in rows))
    assert [(qp.qpn, qp.special) for qp in listing["a"]] == [
        *((0, True), (1, True), (1, True), (1, False), (200, True))
    ]


def test_a_qp_that_is_pasted_twice_counts_once():
    with pytest.warns(UserWarning, match="3 QP.* more than once"):
        assert brief(read(TEXT + PRETTY)) == QPS


def test_a_listing_can_seed_an_allocator():
    qpns = BankAllocator.for_qpn()
    with warnings.catch_warnings(action="error"):
        for qp in read(REAL)["rxe1"]:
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
