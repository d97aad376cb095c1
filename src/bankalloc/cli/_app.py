"""The list of commands, and the two that only print: `recorder` and `--version`."""

from importlib.resources import files
from typing import Annotated

import typer

from bankalloc import ENGINE, __version__
from bankalloc.cli import _bench, _compare, _explain, _inspect, _replay, _workload

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(_bench.bench)
app.command(epilog=_compare.EPILOG)(_compare.compare)
app.command()(_explain.explain)
app.command()(_replay.replay)
app.command()(_workload.workload)
app.command()(_inspect.inspect)


@app.command()
def recorder() -> None:
    """Print the bpftrace script that records a host's workload.

    \b
    bankalloc recorder > record.bt
    sudo bpftrace --unsafe record.bt 300 > host.events 2>&1
    bankalloc explain host.events --strategy actual

    That records for 300 seconds, or with no number until Ctrl-C. It needs bpftrace 0.22. With
    --unsafe, the script can run `rdma resource show`, so that it also sees the older QPs.
    """
    print((files("bankalloc.formats") / "record.bt").read_text("utf-8"), end="")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bankalloc {__version__}\nengine: {ENGINE}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and engine.")
    ] = False,
) -> None:
    """Study how RDMA queue numbers spread over an adapter's cache banks."""
