"""This is the command `bankalloc workload`."""

import sys
from itertools import chain, islice
from typing import Annotated

from typer import Argument

from bankalloc.cli import _options as opt
from bankalloc.cli import tell
from bankalloc.formats._csv import write_rows
from bankalloc.formats._output import printable
from bankalloc.formats._source import warn
from bankalloc.sim import Geometry, _specs
from bankalloc.study import WORKLOADS
from bankalloc.study._settings import Settings
from bankalloc.study._workloads import resolve, workload_options
from bankalloc.study._workloads._files import files_of
from bankalloc.study._workloads._names import single


@opt.with_geometry
def workload(
    trace: Annotated[str | None, Argument(metavar="TRACE", help=opt.TRACE_HELP)] = None,
    *,
    seed: opt.Seed = 0,
    device: opt.DeviceName = None,
    repair: opt.Repair = False,
    geometry: Geometry,
) -> None:
    """List the workloads with their options, or print one as CSV."""
    if trace is None:
        _print_list(geometry)
        return
    named = single(trace, files_first=True)
    chosen = resolve(named, files_of([named], device, repair))
    events = chosen.events(Settings(geometry, seed), warn)
    first = list(islice(events, 1))  # A file that is no trace fails before anything is printed.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    write_rows(chain(first, events), sys.stdout, printable if sys.stdout.isatty() else str)
    needed = chosen.device(geometry)
    if needed != geometry:
        tell("note", f"this trace is for a smaller device: use it with --num-qps {needed.num_qps}")


def _print_list(geometry: Geometry) -> None:
    for name, about in WORKLOADS.items():
        print(f"{name:<17}{about}")
        if options := workload_options(name):
            print(f"{'':<17}{_specs.label(name, options)}")
        needed = resolve(name).device(geometry)
        if needed != geometry:
            print(f"{'':<17}as a file, it needs --num-qps {needed.num_qps}")
    print("\nEach, and a file, takes rate=EVENTS_A_SECOND and start=SECONDS.")
    print("A+B runs several at once.")
    print("all-to-all and channels take hold=SECONDS, for which the job runs before it exits.")
