"""Read the QPs in the output of `rdma resource show qp`.

The input is split into rows of fields: by `json` if it is valid JSON, and otherwise by the patterns
in `_listing_fields`. Each row is a QP, a damaged QP, or part of another kind of listing. Whatever
looks like a QP's row in the text must have been read, so that none is lost in silence. A list of
bare QPNs is read as rows with no other fields. No row is kept, since there may be millions.
"""

import json
import re
import sys
from array import array
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, cast

from bankalloc import FormatError
from bankalloc.formats._listing_fields import MENTION, QP_LOOKALIKE, cleaned, fields_in, is_blank
from bankalloc.formats._report import Report
from bankalloc.formats._source import Source, open_text, quoted_printable, warn
from bankalloc.sim._geometry import MAX_COUNT
from bankalloc.sim._trace import SPECIAL_QPNS

MAX_LISTING_SIZE = 512 * 2**20
_BARE = "QPNs"  # Bare QPNs are listed under this device.
_MULTICAST = 0xFFFFFF
_TAIL_SIZE = 1024  # This is more than the longest row.

# This has the field that identifies each other kind of listing. An SRQ or a cm_id has an lqpn too.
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
_CUT_BEFORE_QPN = re.compile(r"(?:\n(?:l|li|lin|link|link \S*)|\slink \S*/\S*(?: l?q?p?n?)?\s*)\Z")
_CUT_AFTER_QPN = re.compile(
    r"""
    (?: comm[ ]\[[^\]\n]*                   # Text that stops in a kernel owner's brackets,
      | [ ]\nlink[ ].*[ ]comm[ ].*[^\]\s]   # or before the space after a name.
    )\Z
    """,
    re.VERBOSE,
)
# hns once closed a QP's object before its own fields, and so the list with a brace.
_MISPLACED_END = re.compile(r'\},?(?:\s*+"drv_\w+"[^,{}]*+,?)++\}(?!\s*,)')
_JSON_TO_BRACE = re.compile(r'(?:[^"}]++|"(?:[^"\\]|\\.)*+")*+\}')
_DETAILS = ("rqpn", "state", "rq-psn", "sq-psn", "pdn")  # They tell two rows of a QPN apart.
_NUMBER = re.compile(r"([0-9]{1,10})(?:\.0)?|0[xX][0-9a-fA-F]{1,8}")
_QP_FIELD = re.compile(r"\b(?:link|dev|ifname|type)\b")
_QUOTED_PRINTABLE_HEADER = re.compile(r"^Content-Transfer-Encoding: *quoted-printable", re.I | re.M)
_QUOTED_PRINTABLE_ROW = re.compile(  # A process's name may end in =20, unless it is also wrapped.
    r'lqpn[ "](?:(?!comm [^\[]).){0,300}=(?:20)?$|comm .{0,15}=\n.{0,15}=20$', re.MULTILINE
)
_QUOTED_PRINTABLE_END = re.compile("lqpn.{0,300}=(?:20)?$", re.MULTILINE)
_FILLER = re.compile(r"[$\t ]*|(?:#|```).*")  # This is a prompt, a comment or a code fence.
_TWO_HEADINGS = re.compile(r"\S(?:\t|[,;](?! )|  )\s*\S")

# A line of numbers alone, in decimal or hex, is data and no title.
_NUMBERS_ALONE = re.compile(
    r'(?:[\s,;"]*+[+-]?(?:0x)?[0-9a-f]++(?:\.[0-9]++)?\b)++[\s,;"]*+(?:#.*)?', re.I
)


class _Row(dict[str, str]):
    """A row has its fields, and the offset in the text of its QPN, or else of its start."""

    offset = 0


class ListedQp(NamedTuple):
    """This is one QP of a listing. A kernel user has no `pid`, and its module as `comm`."""

    qpn: int
    type: str
    port: int | None
    pid: int | None
    comm: str | None

    @property
    def special(self) -> bool:
        """Return whether this is a GSI or SMI QP, which adds no load."""
        return self.type in SPECIAL_QPNS


def read_listing(path: Source, *, repair: bool = False) -> dict[str, list[ListedQp]]:
    """Read each device's QPs, by ascending QPN, from `rdma resource show qp` as text or JSON.

    It also takes bare QPNs, one to a line, and gives them as the device `"QPNs"`. `path` may also
    be `-` for standard input, or an open file, and may be compressed. With `repair`, damage gives a
    BankAllocWarning and not an error, so QPs may be missing.

    Raises:
        FormatError: the input is damaged, has no QP rows and is not empty, or is too large.
    """
    with open_text(path) as (name, pieces):
        text = ""
        for piece in pieces:
            text += piece
            if len(text) > MAX_LISTING_SIZE:
                raise FormatError(f"{name}: larger than the limit of 512 MiB for a listing")
    if _is_quoted_printable(text):
        raise quoted_printable(name)
    lines = text.count("\n") + 1
    report = Report(name, "read_listing", repair, warn)
    listing = _Listing(text, lines, report)
    if not listing.read_json():
        text = cleaned(text)
        listing = _Listing(text, lines, report)
        listing.read_text()
    if not listing.devices and (what := listing.what_else()):
        raise FormatError(
            f"{name} has no QP rows: it is {what}. Run `rdma resource show qp` instead,"
            " or cut the bare QPNs out of a log and give them one to a line"
        )
    listing.report_problems()
    by_qpn = attrgetter("qpn")
    return {device: sorted(qps.values(), key=by_qpn) for device, qps in listing.devices.items()}


class _Listing:
    """This sorts the QPs from the other rows, and counts what could not be read."""

    def __init__(self, text: str, lines: int, report: Report) -> None:
        self.devices: dict[str, dict[object, ListedQp]] = defaultdict(dict)
        self._details: dict[str, dict[object, str]] = defaultdict(dict)  # It has the same keys.
        self._text = text
        self._lines = lines
        self._report = report
        self._loose = ""  # This has the text, if it is left to the patterns.
        self._first_line = 1
        self._other: str | None = None
        # These have the offsets of such rows. `_seen` has both the whole and the broken ones.
        self._seen = array("q")
        self._broken = array("q")
        # These have the offset of each QP's second row, by its device and its key.
        self._repeated: dict[object, int] = {}
        self._conflicts: dict[object, int] = {}
        self._unread: list[int] = []
        # This has each pid or port that is no number, one for each QP.
        self._garbled: list[str] = []
        self._in_list = self._has_owners = False
        self._last = _Row()

    def read_json(self) -> bool:
        """Read the objects at any depth. Return whether the text is JSON that lists QPs."""
        end = 0

        def add_row(pairs: list[tuple[str, object]]) -> None:
            nonlocal end  # The objects come in the order of their closing braces.
            start = end
            end = cast(re.Match[str], _JSON_TO_BRACE.match(self._text, end)).end()
            row = _Row()
            found = self._text.find('"lqpn"', start, end)
            row.offset = end - 1 if found < 0 else found
            for key, each in pairs:
                if isinstance(each, str):
                    row.setdefault(key, each)  # A driver's own fields may repeat a key.
            self._add(row)

        try:
            json.loads(self._text, object_pairs_hook=add_row, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            return False
        return bool(self.devices)

    def read_text(self) -> None:
        self._first_line = 0  # Cleaned text starts with a newline of its own.
        is_bare = _is_bare(self._text, self._report.name)
        self._loose = "" if is_bare else self._text
        for row in self._bare_rows() if is_bare else self._rows():
            self._add(row)
            self._last = row
        for match in QP_LOOKALIKE.finditer(self._loose):
            place = bisect(self._seen, match.start())
            if not place or self._seen[place - 1] != match.start():
                self._unread.append(match.start())

    def what_else(self) -> str | None:
        """Return what an input without QPs is. Return None if it is an empty listing."""
        if self._other and not self._unread and not self._broken:
            return self._other
        for key, pattern in (("data", _RAW_TEXT), ("qp", _SUMMARY_TEXT)):
            if pattern.search(self._loose[-_TAIL_SIZE:]):
                return _OTHER_LISTINGS[key]
        if self._broken:
            return "a listing that is cut short or damaged in its first row"
        if self._unread:
            return "a listing that has been escaped or rewritten, and is not as the tool prints it"
        return None if is_blank(self._loose) else "an error message, or some other text"

    def report_problems(self) -> None:
        self._report_lost_rows()
        report = self._report
        if self._conflicts:
            cause = (
                f"{len(self._conflicts)} QP(s) are listed more than once"
                f"{'' if _BARE in self.devices else ', in rows that differ'}: the list may cover"
                " several adapters, which must be inspected one by one"
            )
            report.damage(
                self._origin(min(self._conflicts.values())), cause, "each is counted once"
            )
        if self._repeated:
            message = f"{len(self._repeated)} QP(s) are listed more than once, and are counted once"
            report.note(self._origin(min(self._repeated.values())), message)
        if self._garbled:
            report.note(
                report.name,
                f"{len(self._garbled)} QP(s) have a pid or a port that is no number,"
                f" such as {self._garbled[0][:40]!r}, which is left out",
            )

    def _report_lost_rows(self) -> None:
        report = self._report
        tail = self._loose[-_TAIL_SIZE:]
        end = self._origin(len(self._text) - len(tail) + len(tail.rstrip()))
        is_open = self._in_list and not _MISPLACED_END.search(self._loose, self._last.offset)
        if self._broken:
            cause = (
                f"the listing is cut short or damaged: it has {len(self._broken)} incomplete row(s)"
            )
            report.damage(self._origin(self._broken[0]), cause, "those are left out")
        elif is_open or _CUT_BEFORE_QPN.search(tail):
            report.damage(end, "the listing is cut short", "the QPs before the cut are counted")
        elif self._is_cut_after_a_qpn(tail):
            report.note(end, "the last row seems to be cut short, so any later QPs are left out")
        if self._unread:
            cause = (
                f"{len(self._unread)} more QP(s) seem to be listed, in rows that are damaged,"
                " escaped, or joined to the row before"
            )
            report.damage(self._origin(self._unread[0]), cause, "those are left out")

    def _is_cut_after_a_qpn(self, tail: str) -> bool:
        """Return whether the text seems to stop within the last row, after its QPN.

        Whole text ends with a newline. A whole row has a state and then an owner, unless its
        process is a zombie or in another PID namespace.
        """
        last = self._last
        if "link" in last and "comm" not in last:
            needs_owner = self._has_owners and ("state" not in last or "pid" in last)
            if (_is_qp(last) and needs_owner) or not tail.endswith("\n"):
                return True
        return bool(_CUT_AFTER_QPN.search(tail))

    def _origin(self, offset: int) -> str:
        line = self._text.count("\n", 0, offset) + self._first_line
        return self._report.origin(min(line, self._lines))  # Unescaping can add lines.

    def _rows(self) -> Iterator[_Row]:
        """Yield the rows. One ends at the next device's name, or at a brace after a whole QP."""
        row = _Row()
        closed = False  # A second lqpn is a driver's field, or starts a row that lost its device.
        for key, text, offset in fields_in(self._loose):
            if key in ("[{", "]"):
                self._in_list = key == "[{"
            names_device = key in ("link", "dev") or (key == "ifname" and _device(row))
            if row and (names_device or key == "[{" or (key == "{" and "type" in row)):
                yield row
                row = _Row()
                closed = False
            closed |= key == "lqpn" and key in row and "type" in row
            # Drivers' fields come later, and may repeat a key.
            if key not in ("[{", "{", "]") and key not in row and not closed:
                if not row or key == "lqpn":
                    row.offset = offset
                row[key] = text
        if row:
            yield row

    def _bare_rows(self) -> Iterator[_Row]:
        special = {qpn: type for type, qpn in SPECIAL_QPNS.items()}
        for offset, line in _title_and_lines(self._text)[1]:
            line = line.strip()
            qpn = None if re.match("0[0-9]", line) else _number(line)  # 010 may be in hex.
            if qpn is None or qpn >= MAX_COUNT:
                raise FormatError(
                    f"{self._origin(offset)}: this is a list of QPNs, but {line[:40]!r} is not one:"
                    " write each below 2**24, in hex with 0x or in decimal with no leading zero"
                )
            if qpn == _MULTICAST:
                message = "0xffffff is the address of multicast packets and no QP: it is left out"
                self._report.note(self._report.name, message)
            else:
                row = _Row(ifname=_BARE, lqpn=line, type=special.get(qpn, "UNKNOWN"))
                row.offset = offset
                yield row

    def _add(self, row: _Row) -> None:
        device, _, port = _device(row).partition("/")
        if self._loose and _is_prose(row, self._loose):
            for key in ("lqpn", "type"):
                row.pop(key, None)
        if _is_qp(row):
            self._add_qp(row, device, row.get("port", port))
        elif (device or not self._loose) and _has_qp_fields(row):
            self._broken.append(row.offset)
        else:
            if device or "dev" in row:  # Other tools have such keys too.
                kinds = (what for key, what in _OTHER_LISTINGS.items() if key in row)
                self._other = self._other or next(kinds, None)
            return
        self._seen.append(row.offset)

    def _add_qp(self, row: _Row, device: str, port: str) -> None:
        comm = row.get("comm")
        pid_text = row.get("pid", "")
        pid = _number(pid_text) or None  # Old versions of the tool print 0 for the kernel.
        if _is_garbled(pid_text):  # With its name alone, it would pass for the kernel.
            comm = None
        elif comm and pid is None:
            comm = comm.removeprefix("[").removesuffix("]")
        self._garbled += list(filter(_is_garbled, (pid_text, port)))[:1]
        self._has_owners |= comm is not None
        qpn = _number(row["lqpn"]) or 0
        type = sys.intern(row["type"])
        qp = ListedQp(qpn, type, _number(port), pid, comm and sys.intern(comm))
        key = (qpn, qp.port) if qp.special else qpn
        details = " ".join([row.get(each, "") for each in _DETAILS]).rstrip()
        first = self.devices[device].setdefault(key, qp)
        if first is not qp:
            before = self._details[device].get(key, "")
            pairs = zip(before.split(" "), details.split(" "), strict=False)
            is_same = device != _BARE and first == qp and all(a == b for a, b in pairs if a and b)
            is_in_no_figure = qp.special or qpn in SPECIAL_QPNS.values()
            repeats = self._repeated if is_same or is_in_no_figure else self._conflicts
            repeats.setdefault((device, key), row.offset)
        elif details:
            self._details[device][key] = details


def _is_quoted_printable(text: str) -> bool:
    """Return whether the rows are quoted-printable. A mail's header stays after decoding."""
    has_header = _QUOTED_PRINTABLE_HEADER.search(text)
    return bool((_QUOTED_PRINTABLE_END if has_header else _QUOTED_PRINTABLE_ROW).search(text))


def _title_and_lines(text: str) -> tuple[str, Iterator[tuple[int, str]]]:
    """Return a list's title, if any, and the offset and text of each line that should be a QPN."""
    stripped = ((match.start(), match[0].strip('" ')) for match in re.finditer(".+", text))
    lines = (each for each in stripped if not _FILLER.fullmatch(each[1]))
    first = next(lines, None)
    if first and _NUMBERS_ALONE.fullmatch(first[1]):
        return "", chain([first], lines)
    return first[1] if first else "", lines


def _is_bare(text: str, name: str) -> bool:
    """Return whether most lines are a number and nothing else."""
    title, lines = _title_and_lines(text)
    count = numbers = with_columns = 0
    for _, line in lines:
        if _QP_FIELD.search(line):
            return False
        first, *others = re.split('"?[\t,;]', line)
        count += 1
        with_columns += bool(others)
        numbers += _number(first.strip()) is not None
    if 2 * numbers <= count or QP_LOOKALIKE.search(title):
        return False
    if _TWO_HEADINGS.search(title) or 2 * with_columns > count:
        raise FormatError(f"{name} is a table: give its column of QPNs alone, one to a line")
    return True


def _device(row: _Row) -> str:
    return row.get("link") or row.get("ifname") or ""


def _is_qp(row: _Row) -> bool:
    whole = _device(row) and "type" in row and _number(row.get("lqpn", "")) is not None
    return bool(whole) and not _has_other_id(row)


def _is_prose(row: _Row, text: str) -> bool:
    """Return whether the fields are from a sentence.

    A state with no type or no QPN is a damaged row's.
    """
    is_row = "lqpn" in row and not MENTION.match(text, row.offset)
    return not is_row and ("state" not in row or row.keys() >= {"lqpn", "type"})


def _has_qp_fields(row: _Row) -> bool:
    return ("lqpn" in row or bool(_device(row) and "type" in row)) and not _has_other_id(row)


def _has_other_id(row: _Row) -> bool:
    """Return whether the row is another listing's. After `comm`, such a key is someone else's."""
    for key in row:
        if key in ("srqn", "qp-type", "ps", "cm-idn") or (key == "data" and "type" not in row):
            return True
        if key == "comm" and "type" in row:
            break
    return False


def _is_garbled(text: str) -> bool:
    return text not in ("", "-") and _number(text) is None


@lru_cache(maxsize=256)  # A row's numbers are each looked at several times.
def _number(text: str) -> int | None:
    match = _NUMBER.fullmatch(text)
    return None if match is None else int(match[1]) if match[1] else int(text, 16)
