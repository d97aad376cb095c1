"""What commands share in printing: columns, CSV and progress."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

from rich.cells import cell_len, set_cell_size

from bankalloc.formats._output import defuse, printable

WIDTH = 80
_PATIENCE = 0.5  # Seconds before progress is shown.


def fit(name: str, width: int) -> str:
    """A name as harmless text of at most `width` columns."""
    text = printable(name)
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def pad(text: str, width: int, right: bool = False) -> str:
    """Text padded to `width` columns, however wide its characters are."""
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def print_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print rows as they come. None is an empty cell."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(defuse(printable(cell)) if isinstance(cell, str) else cell for cell in row)


@contextmanager
def progress(wanted: bool = True) -> Iterator[Callable[[str, int], None]]:
    """A function to call with a name and the events done. Slow runs on a terminal show it."""
    begun, status = monotonic(), None

    def update(name: str, events: int) -> None:
        nonlocal status
        if not (wanted and sys.stderr.isatty()) or monotonic() - begun < _PATIENCE:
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
        status.update(text=Text(f"{fit(name, 40)}: {events:,} events"))

    with ExitStack() as stack:
        yield update
