"""Write a trace as CSV, and refuse what would not read back."""

import csv
import gzip
import io
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import IO

from bankalloc.formats._csv import parse_row
from bankalloc.formats._header import CSV_COLUMNS
from bankalloc.formats._lines import MAX_LINE
from bankalloc.formats._output import defuse, replacing
from bankalloc.sim._trace import MAX_EVENTS, Event, op_named, qp_arguments

_UNREADABLE = re.compile("[\0\r\ufeff\ud800-\udfff]")


def write_trace(events: Iterable[Event], path: str | os.PathLike[str]) -> None:
    """Save events as a CSV trace, compressed if `path` ends in `.gz`.

    If this raises, a file that was at `path` is as it was.

    Raises:
        ValueError: an event would not read back as it is.
    """
    with replacing(path) as file:
        packed = os.fspath(path).endswith(".gz")
        stream = gzip.GzipFile("", "wb", fileobj=file, mtime=0) if packed else file
        with io.TextIOWrapper(stream, "utf-8", newline="") as text:
            write_rows(events, text)


def write_rows(events: Iterable[Event], text: IO[str]) -> None:
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(CSV_COLUMNS)
    for count, event in enumerate(events, 1):
        try:
            if count > MAX_EVENTS:
                raise ValueError(f"the limit is {MAX_EVENTS:,} events in a trace")
            writer.writerow(_checked_row(event))
        except ValueError as error:
            where = event.origin or f"event {count}"
            raise ValueError(f"{where} would not read back: {error}") from None


def _checked_row(event: Event) -> list[str]:
    op = op_named(event.op)
    values = {"op": op.name, "name": event.name, "pid": event.pid, "comm": event.comm or None}
    values |= {field: getattr(event, field) for field in op.references}
    if op.begins and op.kind == "qp":
        type, sges, port = qp_arguments(event.type, event.max_send_sge, event.port)
        values |= {"type": type, "max_send_sge": sges, "port": port}
        event = replace(event, type=type) if type != event.type else event
    row = [
        "" if (each := values.get(column)) is None else defuse(str(each)) for column in CSV_COLUMNS
    ]
    row[CSV_COLUMNS.index("time")] = "" if event.time is None else str(event.time)

    text = ",".join(row)
    if _UNREADABLE.search(text):
        raise ValueError("a name holds a NUL, a carriage return or something that is not text")
    if len(text) > MAX_LINE // 8 and _written_size(row) > MAX_LINE:
        raise ValueError("its line is longer than the limit of 64 KiB")
    back = parse_row(op, [cell.strip() for cell in row], "")
    for column in CSV_COLUMNS:
        given, read = getattr(event, column), getattr(back, column)
        if given != read and (column, given) != ("comm", ""):
            raise ValueError(f"the {column} of this {op.name}, {given!r}, would become {read!r}")
    return row


def _written_size(row: list[str]) -> int:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(row)
    return len(line.getvalue().encode()) - 1
