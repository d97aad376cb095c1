"""Traces as CSV."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bankalloc import FormatError
from bankalloc.formats._output import defuse, undo_defuse
from bankalloc.sim import Event
from bankalloc.sim._events import OPS, unknown_op
from bankalloc.sim._objects import qp_arguments

COLUMNS = ("op", "name", "ctx", "type", "send_cq", "recv_cq", "max_send_sge", "port")
DELIMITERS = ",;\t"

_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")  # Spreadsheets write 1 as 1.0.


class Header(NamedTuple):
    delimiter: str
    cells: list[str]


def find_header(line: str) -> Header | None:
    """The header, if this line is one. A ValueError if it is a wrong one, or an event."""
    for delimiter in DELIMITERS:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        keys = [_column_key(cell) for cell in cells]
        if "op" in keys and "name" in keys:
            for column in COLUMNS:
                if keys.count(_column_key(column)) > 1:
                    raise ValueError(f"the header has the column {column} twice")
            return Header(delimiter, keys)
        if len(cells) > 1 and any(cell.strip().lower() in OPS for cell in cells):
            raise ValueError("an event, but no header with the columns op and name came before it")
    return None


def read_table(lines: Iterable[str], header: Header, name: str, first: int) -> Iterator[Event]:
    """The events in the lines after the header, of which the first has the number `first`."""
    width = len(header.cells)
    keys = map(_column_key, COLUMNS)
    places = [header.cells.index(key) if key in header.cells else width for key in keys]
    for origin, row in _rows(lines, header.delimiter, name, first):
        if not any(row):
            continue
        try:
            if any(row[width:]):
                raise ValueError(f"{len(row)} cells, but the header has {width}")
            row += [""] * (width + 1 - len(row))
            cells = [row[place] for place in places]
            if cells[0].lower() in OPS:
                yield _event(cells, origin)
            elif not _is_remark(row, header):
                raise unknown_op(cells[0][:40])
        except ValueError as error:
            raise FormatError(f"{origin}: {error}") from None


def to_row(event: Event) -> list[object]:
    """An event's cells, in the order of COLUMNS. A ValueError if they would not read back."""
    if event.op not in OPS:
        raise unknown_op(event.op)
    row: list[object] = [event.op, _name_cell(event.name)]
    if event.op.startswith("create"):
        row.append(_name_cell(event.ctx))
    if event.op == "create_qp":
        type, sges, port = qp_arguments(event.type, event.max_send_sge, event.port)
        row += [type, _name_cell(event.send_cq), _name_cell(event.recv_cq), sges, port]
    return row + [""] * (len(COLUMNS) - len(row))


def _rows(
    lines: Iterable[str], delimiter: str, name: str, first: int
) -> Iterator[tuple[str, list[str]]]:
    """Each row's origin, and its cells without padding."""
    exhausted = False

    def feed() -> Iterator[str]:
        nonlocal exhausted
        yield from lines
        exhausted = True

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True)
    number = first
    try:
        for row in reader:
            if exhausted:  # The reader looks past a row's last line only from inside quotes.
                raise csv.Error("no closing quote")
            yield f"{name}, line {number}", [cell.strip() for cell in row]
            number = first + reader.line_num
    except csv.Error as error:
        raise FormatError(f"{name}, line {number}: a quoted cell does not end ({error})") from None


def _event(cells: list[str], origin: str) -> Event:
    op, name, ctx, type, send_cq, recv_cq, sge_cell, port_cell = cells
    op = op.lower()
    if not name:
        raise ValueError(f"{op} has no name")
    if op != "create_qp":
        owner = _name(ctx) if op == "create_cq" else None
        return Event(op, undo_defuse(name), owner, origin=origin)
    sges, port = _number("max_send_sge", sge_cell), _number("port", port_cell)
    type, sges, port = qp_arguments(type or "RC", sges, port)
    cqs = _name(send_cq), _name(recv_cq)
    return Event(op, undo_defuse(name), _name(ctx), type, *cqs, sges, port, origin)


def _is_remark(row: list[str], header: Header) -> bool:
    """A comment, a code fence, DOS's end mark, or the header again where files were joined."""
    keys = [_column_key(cell) for cell in row[: len(header.cells)]]
    return row[0].startswith(("#", "```", "\x1a")) or keys == header.cells


def _column_key(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _name(cell: str) -> str | None:
    return undo_defuse(cell) or None


def _number(column: str, cell: str) -> int:
    if match := _WHOLE_NUMBER.fullmatch(cell or "1"):
        return int(match[1])
    raise ValueError(f"{column} must be a whole number, not {cell[:40]!r}")


def _name_cell(name: str | None) -> str:
    if name is None:
        return ""
    if not name or name != name.strip() or re.search("[\0\r\ufeff]", name):
        raise ValueError(f"the name {name!r} is empty, padded or not text, and would not read back")
    return defuse(name)
