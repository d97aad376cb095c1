"""Each reader reads what looks like data, or says why it does not."""

import quopri

import pytest

from bankalloc import BankAllocWarning, FormatError
from tests.formats.support import (
    FAULTS,
    FORMS,
    LISTING,
    PRETTY,
    RECORDING,
    brief,
    listed,
    names,
    owners,
    qpns,
)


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


def test_a_pid_that_is_not_understood_is_quoted():
    for read, text in [
        (names, 'op,name,pid\nopen_ctx,c,"1,2O4"\n'),
        (names, RECORDING.replace("pid=7", "pid=1,2O4")),
        (qpns, LISTING.replace("pid 1523", "pid 1,2O4")),
        (qpns, PRETTY.replace("1523", '"1,2O4"')),
    ]:
        with pytest.warns(BankAllocWarning, match="'1,2O4'"):
            assert read(text)
    with pytest.warns(BankAllocWarning, match="'x523'"):
        assert brief(listed(LISTING.replace("1523", "x523")))[1][2:] == (None,) * 2


def test_a_quoted_printable_mail_is_refused_with_the_command_that_decodes_it():
    with pytest.raises(FormatError, match="python -m quopri -d"):
        owners(FAULTS / "quoted-printable.txt")
    decoded = quopri.decodestring((FAULTS / "quoted-printable.txt").read_bytes()).decode()
    assert owners(decoded) == [("hns_0", 70123, "trainer")] * 3
    texts = [(qpns, FORMS[form]) for form in ("text", "JSON", "driver lines")]
    for read, text in [*texts, (names, RECORDING)]:
        for header in ("", "Content-transfer-encoding: Quoted-Printable\n\n"):
            with pytest.raises(FormatError, match="quoted-printable"):
                read(header + quopri.encodestring(text.encode()).decode())
