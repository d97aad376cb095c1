"""Read the QPs in the output of `rdma resource show qp`.

The input is split into rows of fields: by `json` if it is valid JSON, and otherwise by the patterns
in `_listing_fields`. Each row is a QP, a damaged QP, or part of another kind of listing. Whatever
looks like a QP in the text is counted against the rows that were read, so that none is lost without
a warning. A list of bare QPNs is read as rows with no other fields.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from bankalloc import FormatError
from bankalloc.formats._listing_fields import QP_LOOKALIKE, cleaned, fields_in, is_blank
from bankalloc.formats._source import Source, open_text, quoted_printable, warn
from bankalloc.sim._geometry import MAX_COUNT
from bankalloc.sim._trace import SPECIAL_QPNS

MAX_LISTING_SIZE = 512 * 2**20
_BARE = "QPNs"  # The device of a list of bare QPNs.
_MULTICAST = 0xFFFFFF
_TAIL_SIZE = 1024  # More than the longest row.

# The field that identifies each other kind of listing. An SRQ or a cm_id has an lqpn too.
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
_RAW_TEXT = re.compile(r"^(?:link|dev) \S+ [0-9 \n]{8}", re.MULTILINE)
_SUMMARY_TEXT = re.compile(r"^[0-9]+: \S+: pd [0-9]", re.MULTILINE)
_CUT = re.compile(
    r"""
    (?: \s(?:link[ ]\S*|link|lin|li) | \nl          # Text that stops in a row's first words,
      | comm[ ]\[[^\]\n]*                           # in a kernel owner's brackets,
      | [ ]\nlink[ ].*[ ]comm[ ].*[^\]\s]           # or before the space after a name.
    )\Z
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"([0-9]{1,10})(?:\.0)?|0[xX][0-9a-fA-F]{1,8}")
_QP_FIELD = re.compile(r"\b(?:link|dev|ifname|type)\b")
_QUOTED_PRINTABLE_HEADER = re.compile(r"^Content-Transfer-Encoding: *quoted-printable", re.I | re.M)
_QUOTED_PRINTABLE_ROW = re.compile(  # A process's name may end in =20, unless it is also wrapped.
    r'lqpn[ "](?:(?!comm [^\[]).){0,300}=(?:20)?$|comm .{0,15}=\n.{0,15}=20$', re.MULTILINE
)
_QUOTED_PRINTABLE_END = re.compile("=(?:20)?$", re.MULTILINE)
_TWO_HEADINGS = re.compile(r"\S(?:\t|[,;](?! )|  )\s*\S")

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

    It also takes bare QPNs, one to a line, and gives them as the device `"QPNs"`.
    `path` may also be `-` for standard input, or an open file, and may be compressed. A listing
    that is cut short, has a QP twice, or has one that cannot be read gives a BankAllocWarning.

    Raises:
        FormatError: the input has no QP rows and is not empty, or is too large.
    """
    with open_text(path) as (name, pieces):
        text = ""
        for piece in pieces:
            text += piece
            if len(text) > MAX_LISTING_SIZE:
                raise FormatError(f"{name}: larger than the limit of 512 MiB for a listing")
    if _is_quoted_printable(text):
        raise quoted_printable(name)
    listing = _Listing(text, _json_rows(text) or _bare_rows(text, name))
    if not listing.devices and (what := listing.what_else()):
        raise FormatError(
            f"{name} has no QP rows: it is {what}. Run `rdma resource show qp` instead,"
            " or cut the bare QPNs out of a log and give them one to a line"
        )
    for problem in listing.problems():
        warn(f"{name}: {problem}")
    return {
        device: sorted(qps.values(), key=lambda qp: qp.qpn)
        for device, qps in listing.devices.items()
    }


class _Listing:
    """Sorts the QPs from the other rows, and counts what could not be read."""

    def __init__(self, text: str, rows: list[_Row]) -> None:
        self.devices: dict[str, dict[tuple[int, int | None], ListedQp]] = {}
        self._other: str | None = None
        self._read = self._broken = self._repeated = 0
        self._garbled: list[str] = []  # For each such QP, its pid or port that is no number.
        self._in_list = self._has_owners = False
        self._last: _Row = {}
        self._text = "" if rows else cleaned(text)  # What is left to the patterns.
        self._lookalikes = len(QP_LOOKALIKE.findall(self._text))
        for row in rows or self._rows():
            self._add(row)
            self._last = row

    def what_else(self) -> str | None:
        """What an input without QPs is. None if it is an empty listing."""
        if self._other and not self._lookalikes:
            return self._other
        for key, pattern in (("data", _RAW_TEXT), ("qp", _SUMMARY_TEXT)):
            if pattern.search(self._text[-_TAIL_SIZE:]):
                return _OTHER_LISTINGS[key]
        if self._broken:
            return "a listing that is cut short or damaged in its first row"
        if self._lookalikes:
            return "a listing that has been escaped or rewritten, and is not as the tool prints it"
        return None if is_blank(self._text) else "an error message, or some other text"

    def problems(self) -> Iterator[str]:
        tail, last = self._text[-_TAIL_SIZE:], self._last
        # Whole text ends with a newline. A whole row has a state and then, unless its process
        # is a zombie or in another PID namespace, its owner.
        unfinished = "link" in last and "comm" not in last and not tail.endswith("\n")
        stateless = "state" not in tail.replace("\n", "").rpartition("lqpn")[2]
        ownerless = "link" in last and _is_qp(last) and "comm" not in last and self._has_owners
        unfinished |= ownerless and (stateless or "pid" in last)
        if self._broken:
            yield f"the listing is cut short or damaged: {self._broken} incomplete row(s) left out"
        elif self._in_list or unfinished or _CUT.search(tail):
            yield "the listing seems to be cut short, so QPs may be missing"
        if (unread := self._lookalikes - self._read - self._broken) > 0:
            yield (
                f"{unread} more QP(s) seem to be listed, and are left out:"
                " their rows are damaged, escaped, or joined to the row before"
            )
        if self._garbled:
            yield (
                f"{len(self._garbled)} QP(s) have a pid or a port that is no number,"
                f" such as {self._garbled[0][:40]!r}, which is left out"
            )
        if self._repeated:
            cause = ": the list may cover several adapters, which must be inspected one by one"
            counted = f"{self._repeated} QP(s) are listed more than once, and are counted once"
            yield counted + cause if _BARE in self.devices else counted

    def _rows(self) -> Iterator[_Row]:
        """A row ends where the next device is named, or a brace opens after a whole QP."""
        row: _Row = {}
        closed = False  # A second lqpn is a driver's field, or starts a row that lost its device.
        for key, text in fields_in(self._text):
            if key in ("[{", "]"):
                self._in_list = key == "[{"
            names_device = key in ("link", "dev") or (key == "ifname" and _device(row))
            if row and (names_device or key == "[{" or (key == "{" and "type" in row)):
                yield row
                row, closed = {}, False
            closed |= key == "lqpn" and key in row and "type" in row
            if key not in ("[{", "{", "]") and not closed:
                row.setdefault(key, text)  # Drivers' fields come later, and may repeat a key.
        if row:
            yield row

    def _add(self, row: _Row) -> None:
        if not _is_qp(row):
            other = next((what for key, what in _OTHER_LISTINGS.items() if key in row), None)
            if ("lqpn" in row or (_device(row) and "type" in row)) and not _has_other_id(row):
                self._broken += 1
            elif _device(row) or "dev" in row:  # Other tools have such keys too.
                self._other = self._other or other
            return
        device, _, port = _device(row).partition("/")
        comm, pid = row.get("comm"), _number(row.get("pid", "")) or None  # Once 0 for the kernel.
        if _is_garbled(row.get("pid", "")):  # With its name alone, it would pass for the kernel.
            comm = None
        elif comm and pid is None:
            comm = comm.removeprefix("[").removesuffix("]")
        qpn = _number(row["lqpn"]) or 0
        qp = ListedQp(qpn, row["type"], _number(row.get("port", port)), pid, comm)
        qps = self.devices.setdefault(device, {})
        key = qp.qpn, qp.port if qp.special else None
        self._read += 1
        texts = row.get("pid", ""), row.get("port", port)
        self._garbled += list(filter(_is_garbled, texts))[:1]
        if qps.setdefault(key, qp) is not qp:
            self._repeated += 1
        self._has_owners |= comm is not None


def _is_quoted_printable(text: str) -> bool:
    """A mail's header is not enough, because it is still there after decoding."""
    has_header = _QUOTED_PRINTABLE_HEADER.search(text)
    return bool((_QUOTED_PRINTABLE_END if has_header else _QUOTED_PRINTABLE_ROW).search(text))


def _bare_rows(text: str, name: str) -> list[_Row]:
    """A row for each line, if most lines are a number and nothing else. Otherwise nothing."""
    if _QP_FIELD.search(text):
        return []
    lines = [line.strip('" ') for line in cleaned(text).split("\n") if line.strip("$\t ")]
    lines = [line for line in lines if line and not line.startswith(("#", "```"))]
    title = lines.pop(0) if lines and not any(map(str.isdigit, lines[0])) else ""
    cells = [re.split('"?[\t,;]', line) for line in lines]
    if 2 * sum(_number(row[0].strip()) is not None for row in cells) <= len(lines):
        return []
    if _TWO_HEADINGS.search(title) or 2 * sum(len(row) > 1 for row in cells) > len(lines):
        raise FormatError(f"{name} is a table: give its column of QPNs alone, one to a line")
    rows, special = [], {qpn: type for type, qpn in SPECIAL_QPNS.items()}
    for line in map(str.strip, lines):
        qpn = None if re.match("0[0-9]", line) else _number(line)  # 0010 may be hex.
        if qpn is None or qpn >= MAX_COUNT:
            raise FormatError(
                f"{name} is a list of QPNs, but {line[:40]!r} is not one: write each below 2**24,"
                " in hex with 0x or in decimal with no leading zero"
            )
        if qpn != _MULTICAST:
            rows.append({"ifname": _BARE, "lqpn": line, "type": special.get(qpn, "UNKNOWN")})
    if len(rows) < len(lines):
        warn(f"{name}: 0xffffff is the address of multicast packets and no QP, so it is left out")
    return rows


def _json_rows(text: str) -> list[_Row]:
    """Every object in valid JSON that lists QPs, at any depth. Otherwise nothing."""
    rows: list[_Row] = []

    def add_row(pairs: list[tuple[str, object]]) -> None:
        rows.append({})
        for key, each in pairs:
            if isinstance(each, str):
                rows[-1].setdefault(key, each)  # A driver's own fields may repeat a key.

    try:
        json.loads(text, object_pairs_hook=add_row, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return []
    return rows if any(map(_is_qp, rows)) else []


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


def _is_garbled(text: str) -> bool:
    return text not in ("", "-") and _number(text) is None


def _number(text: str) -> int | None:
    match = _NUMBER.fullmatch(text)
    return None if match is None else int(match[1]) if match[1] else int(text, 16)
