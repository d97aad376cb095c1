"""Run a command, and end in one clear line, or in silence, when it cannot finish."""

import io
import os
import sys
import warnings
from typing import NoReturn

from bankalloc import BankAllocWarning
from bankalloc.cli._messages import describe, tell

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141  # The last two as a shell reports signals.


def main() -> NoReturn:
    """The entry point of `bankalloc` and `python -m bankalloc`."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        tell("error", "standard output is closed, so there is nowhere to put the results")
        sys.exit(_BAD_INPUT)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", BankAllocWarning)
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
        tell("error", describe(error))
        sys.exit(_BAD_INPUT)
    sys.exit(0)


def _abandon_output() -> None:
    """Keep Python from failing again as it exits, over output that cannot be written."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    tell("warning", str(message))
