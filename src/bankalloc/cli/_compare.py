"""`bankalloc compare`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bankalloc import study
from bankalloc.cli import _options as opt
from bankalloc.cli._comparison_table import table_lines
from bankalloc.cli._terminal import print_csv, progress
from bankalloc.formats import read_trace
from bankalloc.sim import STRATEGIES, Geometry
from bankalloc.sim._strategy import suited
from bankalloc.study._compare import DEFAULT_STRATEGIES, by_name
from bankalloc.study._metrics import METRICS
from bankalloc.study._plot import check_target
from bankalloc.study._workloads import WorkloadSpec, stem

EPILOG = "\b\nWorkloads:\n" + "\n".join(f"{n:<17}{text}" for n, text in study.WORKLOADS.items())


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def compare(
    traces: Annotated[
        list[Path] | None,
        Argument(metavar="TRACE", help="CSV traces or recordings; - is standard input."),
    ] = None,
    workload: Annotated[
        list[str] | None,
        Option(metavar="W", help="A built-in workload; repeatable. Default: all, if no TRACE."),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        Option(
            metavar="S",
            help=f"{opt.STRATEGY_HELP}, or all; repeatable."
            f" Default: {', '.join(DEFAULT_STRATEGIES)}.",
        ),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Seed of the synthetic workloads.")] = 0,
    time: Annotated[bool, Option("--time", help="Also time this library itself.")] = False,
    format: Annotated[Format, Option(help="json and csv have every metric.")] = Format.table,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw a figure, as .png or .svg.")
    ] = None,
    device: opt.DeviceName = None,
    num_qps: opt.NumQps = opt.DEFAULT.num_qps,
    num_cqs: opt.NumCqs = opt.DEFAULT.num_cqs,
    reserved_qps: opt.ReservedQps = opt.DEFAULT.reserved_qps,
    reserved_cqs: opt.ReservedCqs = opt.DEFAULT.reserved_cqs,
    qp_banks: opt.QpBanks = opt.DEFAULT.qp_banks,
    cq_banks: opt.CqBanks = opt.DEFAULT.cq_banks,
) -> None:
    """Compare strategies: balance, reuse, affinity and failures."""
    geometry = Geometry(num_qps, num_cqs, reserved_qps, reserved_cqs, qp_banks, cq_banks)
    if plot:
        check_target(plot)
    workloads = _workloads(traces or [], workload or [], device)
    strategies = {
        spec: opt.load_strategy(spec)
        for given in strategy or ()
        for spec in (suited(STRATEGIES, geometry) if given == "all" else [given])
    }
    with progress() as update:
        results = study.compare(
            workloads or None,
            strategies or None,
            geometry,
            seed=seed,
            time=time,
            history=plot is not None,
            progress=update,
        )
    if plot:
        study.plot(results, plot)
    _print(results, format, time)


def _workloads(traces: list[Path], names: list[str], device: str | None) -> dict[str, WorkloadSpec]:
    for name in names:
        if name not in study.WORKLOADS:
            raise ValueError(f"unknown workload {name!r}: use one of {', '.join(study.WORKLOADS)}")
    if device is not None and not traces:
        raise ValueError("--device picks one of a recording's devices, but no TRACE is given")
    return {
        name: read_trace(item, device) if isinstance(item, Path) else item
        for name, item in by_name([*traces, *names], stem).items()
    }


def _print(results: list[study.Result], format: Format, time: bool) -> None:
    keys = ["workload", "strategy", *(key for key in METRICS if time or key != "ns_per_event")]
    if format is Format.json:
        rows = [{key: getattr(result, key) for key in keys} for result in results]
        sources = {result.workload: result.source for result in results}
        print(json.dumps({"version": 1, "results": rows, "sources": sources}, indent=2))
    elif format is Format.csv:
        keys.append("source")
        print_csv(keys, ([getattr(result, key) for key in keys] for result in results))
    else:
        print(*table_lines(results), sep="\n")
