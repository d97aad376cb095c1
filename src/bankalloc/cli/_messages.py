"""One line on standard error for a warning, or for whatever stopped a command."""

import os
import re
import sys
import traceback
from pathlib import Path

from bankalloc import BankAllocError
from bankalloc._output import printable

_PACKAGE = Path(__file__).parents[1]
_FRAME = re.compile(r'^  File "(.*)", line ([0-9]+)', re.MULTILINE)


def tell(kind: str, text: str) -> None:
    """Nobody may be listening, and that is no reason for a run to fail."""
    try:
        print(f"bankalloc: {kind}: {printable(text)}", file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def describe(error: BaseException) -> str:
    file, line = _place(error)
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


def _place(error: BaseException) -> tuple[str, str]:
    """Where an error was first raised, be that in a worker or as a StopIteration."""
    cause = error.__cause__
    if type(cause).__name__ == "_RemoteTraceback":  # All that a process pool passes on is text.
        text = str(cause)
        text = text.partition("\nStopIteration")[0] if isinstance(error, RuntimeError) else text
    else:
        first = cause if isinstance(cause, StopIteration) else error
        text = "".join(traceback.format_tb(first.__traceback__))
    frames: list[tuple[str, str]] = _FRAME.findall(text)
    return frames[-1] if frames else ("an unknown place", "0")
