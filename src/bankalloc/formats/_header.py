"""The header of a CSV trace: finding it, and the columns that only nearly match."""

import csv
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from bankalloc.sim._trace import OPS

CORE_COLUMNS = ("op", "name", "ctx", "type", "send_cq", "recv_cq", "max_send_sge", "port")
CSV_COLUMNS = (*CORE_COLUMNS, "time", "pid", "comm")
DELIMITERS = ",;\t"

# Other names that people give the optional columns, as `column_key` spells them.
_ALIASES = {
    "ctx": "u?(ctx|ctxt|context)|owner",
    "type": "(qp|ibqp)?(type|typ)|qpt",
    "send_cq": "(send|snd|s|tx|sq)?cq",
    "recv_cq": "(recv|receive|rcv|r|rx|rq)cq",
    "max_send_sge": "(max|num)?(send)?sge",
    "port": "(ib|qp)?port",
    "time": "time|timestamp|ts|seconds|secs|nsecs",
    "pid": "pid|tgid|processid",
    "comm": "comm|command|process",
}
_SUFFIX = "(n|s|id|no|num|number|name|idx|index|handle|sec|ms|us|ns)?"


class Header(NamedTuple):
    delimiter: str
    cells: list[str]  # As written.
    keys: list[str]


def column_key(cell: str) -> str:
    """A column's name without case, spaces or punctuation: `Send CQ` is `send_cq`."""
    return re.sub(r"[\W_]", "", cell).lower()


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def find_header(line: str) -> Header | None:
    """The header, if this line is one. A ValueError if it is a wrong one, or an event."""
    for delimiter in DELIMITERS:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        keys = [column_key(cell) for cell in cells]
        if "op" in keys and "name" in keys:
            for column in CORE_COLUMNS:
                if keys.count(column_key(column)) > 1 and not is_comment(line):
                    raise ValueError(f"the header has the column {column} twice")
            return Header(delimiter, cells, keys)
        is_event = len(cells) > 1 and any(cell.strip().lower() in OPS for cell in cells)
        if is_event and not is_comment(line):
            raise ValueError("an event, but no header with the columns op and name came before it")
    return None


def near_misses(header: Header) -> Iterator[str]:
    """A remark on each ignored column that looks like one which the header lacks."""
    known = [column_key(column) for column in CSV_COLUMNS]
    for cell, key in zip(header.cells, header.keys, strict=True):
        missing = (column for column in _ALIASES if column_key(column) not in header.keys)
        meant = [column for column in missing if key not in known and _resembles(key, column)]
        if meant:
            best = max(meant, key=lambda column: _likeness(key, column))
            yield f"the column {cell.strip()[:40]!r} is ignored: if it means {best}, rename it"


def _resembles(key: str, column: str) -> bool:
    """Another name for the column, or a slip in typing it. A short name has few near misses."""
    wanted = column_key(column)
    swaps = {
        wanted[:at] + wanted[at : at + 2][::-1] + wanted[at + 2 :] for at in range(len(wanted))
    }
    if key in swaps or re.fullmatch(f"({_ALIASES[column]}){_SUFFIX}", key):
        return True
    return _likeness(key, column) >= (0.8 if len(wanted) > 4 else 0.88)


def _likeness(key: str, column: str) -> float:
    return SequenceMatcher(None, key[:40], column_key(column)).ratio()
