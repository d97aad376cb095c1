"""Run a command, and end in one clear line, or in silence, when it cannot finish."""

import io
import os
import sys
import traceback
import warnings
from pathlib import Path
from typing import NoReturn

from bankalloc import BankAllocError

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141  # The last two as a shell reports signals.


def main() -> NoReturn:
    """The entry point of `bankalloc` and `python -m bankalloc`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", UserWarning)
                warnings.showwarning = _show_warning
                from bankalloc.cli._app import app  # Here, so that Ctrl-C is quiet from the start.

                app(prog_name="bankalloc")
        except SystemExit as exit:
            if isinstance(exit.__context__, BrokenPipeError):  # Typer would end with status 1.
                raise exit.__context__ from None
            raise
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        _abandon_output()
        sys.exit(_PIPE_CLOSED)
    except Exception as error:
        _abandon_output()
        _tell("error", _describe(error))
        sys.exit(_BAD_INPUT)
    sys.exit(0)


def _abandon_output() -> None:
    """Keep Python from failing again as it exits, over output that cannot be written."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _describe(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(place.filename).is_relative_to(Path(__file__).parents[1])
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, BankAllocError) or (
        ours and isinstance(error, ValueError | TypeError | ImportError)
    ):
        text = str(error)
    else:  # Most likely from a user's strategy, whose author needs the place.
        text = f"{type(error).__name__}: {error} (at {place.filename}, line {place.lineno})"
    return ", ".join([text, *getattr(error, "__notes__", ())])


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    _tell("warning", str(message))


def _tell(kind: str, text: str) -> None:
    from bankalloc.formats._output import printable

    print(f"bankalloc: {kind}: {printable(text)}", file=sys.stderr)
