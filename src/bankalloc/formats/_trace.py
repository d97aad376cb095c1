"""Read a trace of either kind, and write one as CSV."""

import csv
import gzip
import io
import os
from collections.abc import Iterable, Iterator
from itertools import islice

from bankalloc import FormatError
from bankalloc.formats._lines import check_limits, lines_of
from bankalloc.formats._output import replacing
from bankalloc.formats._recording import read_recording, starts_recording, survey
from bankalloc.formats._source import Source, open_input
from bankalloc.formats._table import COLUMNS, find_header, read_table, to_row
from bankalloc.sim import Event

MAX_TITLE_LINES = 1000


def read_trace(path: Source, device: str | None = None) -> Iterator[Event]:
    """Yield the events of a CSV trace or a recording, without holding them in memory.

    `path` may also be `-` for standard input, or an open file; gzip is unpacked.
    `device` picks one of a recording's devices. What had to be mended in a recording
    is told with `warnings.warn`.

    Raises:
        FormatError: the file cannot be read as a trace. The message gives file and line.
    """
    return read_until(path, device, None)


def read_until(path: Source, device: str | None, limit: int | None) -> Iterator[Event]:
    """Like `read_trace`, but stops after `limit` events and still tells what was mended."""
    with open_input(path) as source:
        check_limits(source)
        name, lines = source.name, lines_of(source)
        for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
            try:
                is_recording = starts_recording(line)
                header = None if is_recording else find_header(line)
            except ValueError as error:
                raise FormatError(f"{name}, line {number}: {error}") from None
            if header:
                yield from islice(read_table(lines, header, name, number + 1), limit)
                return
            if is_recording:
                found = survey(lines_of(source))
                body = islice(enumerate(lines_of(source), 1), number - 1, None)
                yield from read_recording(body, found, name, device, limit)
                return
        raise FormatError(
            f"{name} is not a trace: it is empty, or has neither a CSV header with the"
            " columns op and name nor the line '# rdma-events v1' of a recording"
        )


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
            writer = csv.writer(text, lineterminator="\n")
            writer.writerow(COLUMNS)
            writer.writerows(map(to_row, events))
