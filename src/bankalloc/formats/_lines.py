"""A trace's lines, and its limits."""

import re
from collections.abc import Iterator

from bankalloc import FormatError
from bankalloc.formats._source import Input
from bankalloc.sim._trace import MAX_EVENTS

MAX_LINE = 64 * 1024
LINES_PER_EVENT = 4  # Room for blank lines, but an end to a file of nothing else.

_EVENT = re.compile(r"_(?:(?<=create_)|(?<=destroy_)|(?<=open_)|(?<=close_)).*")


def check_limits(source: Input) -> None:
    """Refuse an oversized trace, at a fraction of the cost of parsing it."""
    events = lines = 0
    for text in whole_lines(source):
        events += len(_EVENT.findall(text.lower()))
        lines += text.count("\n")
        if events > MAX_EVENTS or lines > MAX_EVENTS * LINES_PER_EVENT:
            what = "events" if events > MAX_EVENTS else "empty or other lines"
            raise FormatError(
                f"{source.name}: too many {what}: the limit is {MAX_EVENTS:,} events in a trace"
            )


def lines_of(source: Input) -> Iterator[str]:
    """Each line, with its newline if it has one."""
    for text in whole_lines(source):
        *lines, last = text.split("\n")
        for line in lines:
            yield line + "\n"
        if last:
            yield last


def whole_lines(source: Input) -> Iterator[str]:
    """The text in pieces that end where lines do."""
    number, rest = 1, ""
    for piece in source.text():
        text = rest + piece
        # No piece is longer than the limit, so only a line that spans pieces can be.
        if len(text.partition("\n")[0].encode()) > MAX_LINE:
            raise FormatError(f"{source.name}, line {number}: longer than the limit of 64 KiB")
        if "\0" in text:
            number += text.count("\n", 0, text.index("\0"))
            raise FormatError(f"{source.name}, line {number}: binary data, not UTF-8 or UTF-16")
        end = text.rfind("\n") + 1
        yield text[:end]
        number, rest = number + text.count("\n"), text[end:]
    yield rest
