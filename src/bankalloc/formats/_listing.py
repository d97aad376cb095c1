"""The QPs in the output of `rdma resource show qp`."""

import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from bankalloc import FormatError
from bankalloc.formats._fields import Fields
from bankalloc.formats._source import Source, open_input
from bankalloc.sim._objects import SPECIAL_QPNS

MAX_BYTES = 512 * 2**20
COMMAND = "`rdma resource show qp`"

# The field that gives each other listing away. An SRQ or a cm_id has an lqpn too.
_OTHER_LISTINGS = {
    "srqn": "an SRQ listing",
    **dict.fromkeys(("cqn", "cqe"), "a CQ listing, whose cqn is a tracking ID, not the hardware's"),
    **dict.fromkeys(("qp-type", "ps", "cm-idn"), "a cm_id listing"),
    "qp": "a summary of resource counts",
    "mrn": "an MR listing",
    "pdn": "a PD listing",
    "ctxn": "a context listing",
    "data": "a raw (-r) listing",
}
_PORT = re.compile(r"/(?:[0-9]*|-)$")
_RAW_TEXT = re.compile(r"^(?:link|dev) \S+ [0-9 \n]{8}", re.MULTILINE)
# Text that stops in a row's first words, in a kernel owner's brackets, or before the
# space that the tool prints after a process's name.
_CUT = re.compile(r"(?:\s(?:link \S*|link|lin|li)|\nl|comm \[[^\]\n]*| \nlink .* comm .*[^\]\s])\Z")

_Row = dict[str, str]


class ListedQp(NamedTuple):
    """One QP of a listing. A kernel user has no `pid`, and its module as `comm`."""

    qpn: int
    type: str
    port: int | None
    pid: int | None
    comm: str | None

    @property
    def special(self) -> bool:
        """Whether this is a GSI or SMI QP, which adds no load."""
        return self.type in SPECIAL_QPNS


def read_listing(path: Source) -> dict[str, list[ListedQp]]:
    """Each device's QPs, by ascending QPN, from `rdma resource show qp` as text or JSON.

    `path` may also be `-` for standard input, or an open file; gzip is unpacked. A
    listing that is cut short, or has a QP twice, is told of with `warnings.warn`.

    Raises:
        FormatError: the input has no QP rows and is not empty, or is too large.
    """
    with open_input(path) as source:
        size = 0
        for block in source.blocks():
            if (size := size + len(block)) > MAX_BYTES:
                raise FormatError(f"{source.name}: larger than the limit of 512 MiB for a listing")
        listing = _Listing(Fields(source.text()))
    if not listing.devices and (what := listing.what_else()):
        raise FormatError(f"{source.name} has no QP rows: it is {what}. Run {COMMAND} instead")
    for problem in listing.problems():
        warnings.warn(f"{source.name}: {problem}", stacklevel=2)
    return {
        device: sorted(qps.values(), key=lambda qp: qp.qpn)
        for device, qps in listing.devices.items()
    }


class _Listing:
    """Gathers fields into rows, and sorts the QPs from the rest."""

    def __init__(self, fields: Fields) -> None:
        self.devices: dict[str, dict[tuple[int, int | None], ListedQp]] = {}
        self._fields = fields
        self._other: str | None = None
        self._broken = self._repeated = 0
        self._in_list = self._has_owners = False
        self._last: _Row = {}
        for row in self._rows():
            self._add(row)
            self._last = row

    def what_else(self) -> str | None:
        """What an input without QPs is. None if it is an empty listing."""
        if self._other:
            return self._other
        if _RAW_TEXT.search(self._fields.tail):
            return _OTHER_LISTINGS["data"]
        if self._broken:
            return "a listing that is cut short or damaged in its first row"
        return None if self._fields.blank else "an error message, or some other text"

    def problems(self) -> Iterator[str]:
        tail, last = self._fields.tail, self._last
        # A whole row ends with its owner, and whole text with a newline.
        unfinished = "link" in last and "comm" not in last and not tail.endswith("\n")
        ownerless = _is_qp(last) and "comm" not in last and self._has_owners
        if self._broken:
            yield f"the listing is cut short or damaged: {self._broken} incomplete row(s) left out"
        elif self._in_list or unfinished or ownerless or _CUT.search(tail):
            yield "the listing seems to be cut short, so QPs may be missing"
        if self._repeated:
            yield f"{self._repeated} QP(s) are listed more than once, and are counted once"

    def _rows(self) -> Iterator[_Row]:
        """A row ends where the next device is named, or a brace opens after a whole QP."""
        row: _Row = {}
        for key, value in self._fields:
            if key in ("[{", "]"):
                self._in_list = key == "[{"
            names_device = key in ("link", "dev") or (key == "ifname" and _device(row))
            if row and (names_device or key == "[{" or (key == "{" and "type" in row)):
                yield row
                row = {}
            if key not in ("[{", "{", "]"):
                row.setdefault(key, value)  # Drivers' fields come later, and may repeat a key.
        if row:
            yield row

    def _add(self, row: _Row) -> None:
        if not _is_qp(row):
            other = next((what for key, what in _OTHER_LISTINGS.items() if key in row), None)
            if ("lqpn" in row or (_device(row) and "type" in row)) and not _has_other_id(row):
                self._broken += 1
            else:
                self._other = self._other or other
            return
        device, port = _PORT.sub("", _device(row)), _device(row).partition("/")[2]
        comm, pid = row.get("comm"), _number(row.get("pid", "")) or None  # Once 0 for the kernel.
        if comm and pid is None:
            comm = comm.removeprefix("[").removesuffix("]")
        qp = ListedQp(int(row["lqpn"]), row["type"], _number(row.get("port", port)), pid, comm)
        qps = self.devices.setdefault(device, {})
        key = qp.qpn, qp.port if qp.special else None
        self._repeated += key in qps
        qps.setdefault(key, qp)
        self._has_owners |= comm is not None


def _device(row: _Row) -> str:
    return row.get("link") or row.get("ifname") or ""


def _is_qp(row: _Row) -> bool:
    whole = _device(row) and "type" in row and _number(row.get("lqpn", "")) is not None
    return bool(whole) and not _has_other_id(row)


def _has_other_id(row: _Row) -> bool:
    """Whether the row is another listing's. After `comm`, such a key is someone else's."""
    for key in row:
        if key in ("srqn", "qp-type", "ps", "cm-idn") or (key == "data" and "type" not in row):
            return True
        if key == "comm" and "type" in row:
            break
    return False


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,10}", text) else None
