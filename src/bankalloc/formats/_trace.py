"""Read a trace of either kind."""

from collections.abc import Iterator
from itertools import islice

from bankalloc import FormatError
from bankalloc.formats._csv import Table
from bankalloc.formats._csv_writer import write_trace as write_trace  # Version 1 pickles look here.
from bankalloc.formats._header import Header, find_header, is_comment
from bankalloc.formats._lines import check_limits, lines_of
from bankalloc.formats._recording import read_recording, starts_recording
from bankalloc.formats._source import Input, Source, Warn, open_input, warn
from bankalloc.sim._trace import Event

MAX_TITLE_LINES = 1000


def read_trace(path: Source, device: str | None = None) -> Iterator[Event]:
    """Yield the events of a CSV trace or a recording, without holding them in memory.

    `path` may also be `-` for standard input, or an open file; gzip is unpacked.
    `device` picks one of a recording's devices. What had to be mended or is in doubt
    is told with a BankAllocWarning.

    Raises:
        FormatError: the file cannot be read as a trace. The message gives file and line.
    """
    return read_events(path, device)


def read_events(
    path: Source,
    device: str | None = None,
    limit: int | None = None,
    warn: Warn = warn,
    name: str | None = None,
) -> Iterator[Event]:
    """Like `read_trace`, but can stop after `limit` events and still tell what was mended."""
    with open_input(path) as source:
        source.name = name or source.name
        check_limits(source)
        number, header = _find_start(source)
        if header is None:
            yield from read_recording(source, number, device, limit, warn)
        else:
            lines = islice(lines_of(source), number, None)
            yield from islice(Table(lines, header, source.name, number + 1, warn), limit)


def _find_start(source: Input) -> tuple[int, Header | None]:
    """The number of the line that has the header, or that starts a recording.

    A header in a comment counts only if no other follows it.
    """
    commented = None
    for number, line in enumerate(islice(lines_of(source), MAX_TITLE_LINES), 1):
        try:
            if starts_recording(line):
                return number, None
            header = find_header(line)
        except ValueError as error:
            if commented:
                break
            raise FormatError(f"{source.name}, line {number}: {error}") from None
        if header and not is_comment(line):
            return number, header
        if header:
            commented = number, header
    if commented:
        return commented
    raise FormatError(
        f"{source.name} is not a trace: it is empty, or has neither a CSV header with the"
        " columns op and name nor the line '# rdma-events v1' of a recording"
    )
