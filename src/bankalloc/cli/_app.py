"""List the commands, and define the two that only print: `recorder` and `--version`."""

from importlib import import_module
from importlib.resources import files
from typing import Annotated

import typer

from bankalloc import ENGINE, __version__

_COMMANDS = ("bench", "compare", "explain", "replay", "workload", "inspect")


def app_for(first_argument: str) -> typer.Typer:
    """Return the application. Most commands load NumPy, so it has only those that may be needed."""
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    is_known = first_argument in (*_COMMANDS, "recorder", "--version")
    for name in _COMMANDS:
        if name == first_argument or not is_known:
            module = import_module(f"bankalloc.cli._{name}")
            app.command(epilog=getattr(module, "EPILOG", None))(getattr(module, name))
    app.command()(recorder)
    return app


def recorder() -> None:
    """Print the bpftrace script that records a host's workload.

    \b
    bankalloc recorder > record.bt
    sudo chrt -f 10 bpftrace --unsafe record.bt 300 > host.events 2>&1
    bankalloc explain host.events --strategy actual

    That records for 300 seconds, or with no number until Ctrl-C. It needs bpftrace 0.20. With
    --unsafe, the script can run `rdma resource show`, so that it also sees the older QPs.
    """
    print((files("bankalloc.formats") / "record.bt").read_text("utf-8"), end="")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bankalloc {__version__}\nengine: {ENGINE}")
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and engine.")
    ] = False,
) -> None:
    """Study how RDMA queue numbers spread over an adapter's cache banks."""
