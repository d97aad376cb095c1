"""This is the command `bankalloc compare`."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bankalloc import study
from bankalloc.cli import _options as opt
from bankalloc.cli._compare_tables import tables
from bankalloc.cli._pool import pool
from bankalloc.cli._tables import Format, print_tables
from bankalloc.cli._terminal import print_csv, progress
from bankalloc.sim import STRATEGIES, Geometry
from bankalloc.sim._refusal import refusal_for
from bankalloc.sim._strategies._factory import FactoryStrategyClass
from bankalloc.study._compare import DEFAULT_STRATEGIES, StrategySpec, execute, plan
from bankalloc.study._metrics import COLUMNS
from bankalloc.study._plots import check_rows, check_target
from bankalloc.study._settings import combinations
from bankalloc.study._summary import GEOMETRY_FIELDS, Conditions, check_baseline, conditions_of
from bankalloc.study._workloads._files import files_of
from bankalloc.study._workloads._names import Named, swept

EPILOG = "\b\nWorkloads:\n" + "\n".join(f"{n:<17}{text}" for n, text in study.WORKLOADS.items())


@opt.with_geometry
def compare(
    traces: Annotated[
        list[str] | None,
        Argument(metavar="TRACE", help="Files, workloads or mixes A+B; - is standard input."),
    ] = None,
    *,
    workload: Annotated[
        list[str] | None,
        Option(
            metavar="W",
            help="A built-in workload, with options as :key=value; commas sweep; repeatable."
            " Default: all, if no TRACE.",
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        Option(
            metavar="S",
            help=f"all, {opt.STRATEGY_HELP}; commas sweep; repeatable."
            f" Default: {', '.join(DEFAULT_STRATEGIES)}.",
        ),
    ] = None,
    allocator: opt.Allocators = None,
    weight: opt.Weight = None,
    time_wait: Annotated[
        str, Option(metavar="T,...", help=f"{opt.WAIT_HELP}; commas sweep.")
    ] = "0",
    seed: opt.Seed = 0,
    seeds: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Run synthetic workloads on N seeds, and show intervals."),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="S", help="Show each strategy's difference from this one.")
    ] = None,
    jobs: Annotated[int, Option(metavar="N", min=1, help="Processes to use.")] = 1,
    time: Annotated[
        bool, Option("--time", help="Also time the whole replay. To time allocators, use bench.")
    ] = False,
    format: Annotated[Format, Option(help="json and csv have every metric.")] = "table",
    plot: opt.Plot = None,
    device: opt.DeviceName = None,
    repair: opt.Repair = False,
    geometries: list[Geometry],
) -> None:
    """Compare strategies: balance, reuse, affinity and failures."""
    if plot:
        check_target(plot)
    waits = opt.numbers("time_wait", time_wait, float)
    sweep = combinations(geometries, waits, seed=seed, weight=weight, time=time)
    if plot and len(sweep) == 1:  # The figure of a sweep does not show the loads over time.
        sweep = [replace(sweep[0], history=True)]
    traces = traces or []
    names = workload or []
    workloads = _workloads(traces, names)
    files = files_of(workloads, device, repair)
    is_sweep = len(workloads) > len(traces + names)
    strategies = _strategies(strategy or [], allocator)
    optional = [each for each in STRATEGIES if each in strategies and each not in (strategy or [])]
    runs = plan(workloads or None, strategies, sweep, seeds or 1, optional, files, is_sweep)
    if plot:
        _check_is_no_input(plot, workloads)
        check_rows([Conditions(r.label, r.device, r.settings.time_wait, "events") for r in runs])
    for run in runs:
        check_baseline(baseline, run.strategies)
    total = sum(len(run.strategies) for run in runs)
    with pool(min(jobs, total)) as executor, progress() as update:
        results = execute(
            runs, executor, lambda done, label, events: update(label, events, (done, total))
        )
    try:
        _print(results, format, time, summary=bool(seeds or baseline), baseline=baseline)
    finally:  # Neither is lost if the other fails, as when the table is piped to `head`.
        if plot:
            study.plot(results, plot)


def _workloads(traces: list[str], names: list[str]) -> list[Named]:
    for name in names:
        if name.partition(":")[0] not in study.WORKLOADS and "+" not in name:
            raise ValueError(f"unknown workload {name!r}: use one of {', '.join(study.WORKLOADS)}")
    found = [each for trace in traces for each in swept(trace, files_first=True)]
    return found + [each for name in names for each in swept(name)]


def _check_is_no_input(output: Path, workloads: list[Named]) -> None:
    for path in {path for workload in workloads for path in workload.paths}:
        with suppress(OSError):  # One of the two does not exist.
            if os.path.samefile("/dev/stdin" if path == "-" else path, output):
                raise ValueError(f"cannot plot to {output}: that would overwrite the input {path}")


def _strategies(specs: list[str], allocators: list[str] | None) -> list[StrategySpec]:
    opt.find_modules_here(specs)
    chosen: list[StrategySpec] = []
    for spec in specs or DEFAULT_STRATEGIES:
        chosen += STRATEGIES if spec == "all" else [spec]
    factories = opt.factories(allocators)
    refusals = refusal_for("no_space"), refusal_for("in_use")
    return chosen + [
        FactoryStrategyClass(each, *refusals, spec) for spec, each in factories.items()
    ]


def _print(
    results: list[study.Result], format: Format, time: bool, summary: bool, baseline: str | None
) -> None:
    keys = [key for key in COLUMNS if time or key != "ns_per_event"]
    at = keys.index("geometry")
    keys[at : at + 1] = GEOMETRY_FIELDS
    values = (vars(result) | conditions_of(result).settings() for result in results)
    rows = [{key: each[key] for key in keys} for each in values]
    if format == "csv":
        print_csv(keys, (row.values() for row in rows))
    elif format == "json":
        for row, result in zip(rows, results, strict=True):
            row["geometry"] = result.geometry
        document: dict[str, object] = {"version": 2, "results": rows}
        if summary:
            document["baseline"] = baseline
            document["summary"] = study.summarize(results, baseline=baseline)
        print(json.dumps(document, indent=2, default=asdict))
    else:
        print_tables(tables(results, summary, baseline), format)
