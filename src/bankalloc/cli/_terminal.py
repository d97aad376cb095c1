"""The commands share these ways to print columns, CSV and progress."""

import csv
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Literal

from rich.cells import cell_len, chop_cells

from bankalloc.formats._output import escape_formula, printable, shortened

WIDTH = 80
_PROGRESS_DELAY = 0.5  # Seconds before progress is shown.

Lines = Iterator[str]
TableOrJson = Literal["table", "json"]


def fit(name: str, width: int) -> str:
    """Return a name as harmless text of at most `width` columns."""
    if len(name) <= width and name.isascii() and name.isprintable():
        return name
    return shortened([name], width, cell_len)[name]


def pad(text: str, width: int, right: bool = False) -> str:
    """Return text padded to `width` columns, however wide its characters are."""
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def wrapped(paragraphs: Iterable[str]) -> Lines:
    """Yield harmless lines that fit the terminal, however wide their characters are."""
    for paragraph in paragraphs:
        for line in textwrap.wrap(printable(paragraph), WIDTH, break_on_hyphens=False):
            yield from chop_cells(line, WIDTH)


def print_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print rows as they come. None is an empty cell."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(
            escape_formula(printable(cell)) if isinstance(cell, str) else cell for cell in row
        )


@contextmanager
def progress(wanted: bool = True, unit: str = "events") -> Iterator[Callable[..., None]]:
    """Give a function that shows a name, its events, and the runs done and due, on a terminal."""
    begun = monotonic()
    status = None
    # rich will replace the stream with a proxy.
    wanted = wanted and sys.stderr.isatty()

    def update(name: str, events: int, runs: tuple[int, int] = (0, 1)) -> None:
        nonlocal status
        if not wanted or monotonic() - begun < _PROGRESS_DELAY:
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        if status is None:
            status = Spinner("line")
            console = Console(stderr=True)
            stack.enter_context(
                Live(status, console=console, transient=True, redirect_stdout=False)
            )
        across = f"{runs[0]:,} of {runs[1]:,} runs done; " if runs[1] > 1 else ""
        status.update(text=Text(f"{across}{fit(name, 30)}: {events:,} {unit}"))

    with ExitStack() as stack:
        yield update
