"""A QP's row is never lost in silence, and a sentence is never taken for one."""

import html
import json

import pytest

from bankalloc import BankAllocWarning
from bankalloc.formats import read_listing
from tests.formats.support import FAULTS, FORMS, LISTING, QPS, ROWS, brief, listed, qpns
from tests.support import repaired


@pytest.mark.parametrize("form", ["text", "JSON"])
@pytest.mark.parametrize(
    "number", ["1O", "1,024", "1.5", "1e3", "1_4", "1 024", "0x", "14abc", "-4"]
)
def test_a_number_is_never_read_in_part(form, number):
    text = FORMS[form].replace("lqpn 14", f"lqpn {number}").replace(":14,", f":{number},")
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
        found = listed(FORMS[form].replace(old, new))
    assert None in found["hns_0"][1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda row: row.replace("link ", "lnk "),
        lambda row: row.replace("link hns_0/1 ", ""),
        lambda row: row.upper(),
        lambda row: row.replace(" ", "="),
        lambda row: html.escape(json.dumps(ROWS[1])) + "\n",
        lambda row: repr(ROWS[1]) + "\n",
    ],
)
def test_a_row_that_cannot_be_read_is_counted(damage):
    first, second, third = LISTING.splitlines(keepends=True)
    cause = r"line 2: 1 more QP\(s\) seem to be listed"
    found = repaired(listed, first + damage(second) + third, cause)
    assert brief(found) == QPS[::2]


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
    first, rest = LISTING.split("\n", 1)
    text = f"{sentence}\n{first}\n{sentence}\n{rest}{sentence}\n"
    assert brief(listed(text)) == QPS


@pytest.mark.parametrize("row", ["lqpn 9 tpye RC state RTS", "lqpn 9 rqpn 3 ty", "lqpn 9 ty"])
def test_a_damaged_row_is_no_sentence(row):
    assert repaired(listed, f"link hns_0/1 {row}\n{LISTING}", "1 incomplete row")
