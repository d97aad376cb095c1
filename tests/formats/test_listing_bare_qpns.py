"""A list of bare QPNs is a listing."""

import io

import pytest

from bankalloc import BankAllocWarning, FormatError
from bankalloc.formats import ListedQp, read_listing
from tests.formats.support import FAULTS, qpns
from tests.support import repaired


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
