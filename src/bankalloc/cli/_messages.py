"""One line on standard error for a warning, or for whatever stopped a command."""

import os
import sys
from pathlib import Path

from bankalloc import BankAllocError
from bankalloc.formats._output import printable

_PACKAGE = Path(__file__).parents[1]


def tell(kind: str, text: str) -> None:
    """Nobody may be listening, and that is no reason for a run to fail."""
    try:
        print(f"bankalloc: {kind}: {printable(text)}", file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def describe(error: BaseException) -> str:
    from bankalloc.study._compare import raised_at  # Not above, so that start-up is quick.

    file, line = raised_at(error)
    ours = Path(file).is_relative_to(_PACKAGE)
    if isinstance(error, MemoryError):
        text = "out of memory: try a smaller workload, or fewer strategies or --jobs at once"
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, BankAllocError) or (
        ours and isinstance(error, ValueError | TypeError | ImportError)
    ):
        text = str(error)
    else:  # Most likely from a user's strategy, whose author needs the place.
        said = f": {error}" if str(error) else ""
        text = f"{type(error).__name__}{said} (at {file}, line {line})"
    return ", ".join([text, *getattr(error, "__notes__", ())])
