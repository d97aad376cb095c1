"""`bankalloc compare`."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from bankalloc import study
from bankalloc.cli import _options as opt
from bankalloc.cli._compare_tables import tables
from bankalloc.cli._pool import pool
from bankalloc.cli._tables import Format, print_tables
from bankalloc.cli._terminal import print_csv, progress
from bankalloc.sim import STRATEGIES, Geometry
from bankalloc.sim._strategies import runnable_on
from bankalloc.sim._strategies._factory import FactoryStrategyClass
from bankalloc.study._compare import DEFAULT_STRATEGIES, execute, plan
from bankalloc.study._metrics import COLUMNS
from bankalloc.study._plots import check_target
from bankalloc.study._settings import Settings
from bankalloc.study._summary import check_baseline

EPILOG = "\b\nWorkloads:\n" + "\n".join(f"{n:<17}{text}" for n, text in study.WORKLOADS.items())


@opt.with_geometry
def compare(
    traces: Annotated[
        list[str] | None,
        Argument(metavar="TRACE", help="CSV traces or recordings; - is standard input."),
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
    weight: opt.Weight = "events",
    time_wait: opt.TimeWait = 0,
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
    geometry: Geometry,
) -> None:
    """Compare strategies: balance, reuse, affinity and failures."""
    if plot:
        check_target(plot)
    settings = Settings(geometry, seed, weight, time_wait, time, history=plot is not None)
    workloads = _workloads(traces or [], workload or [], device) or None
    runs = plan(workloads, _strategies(strategy or [], allocator, geometry), settings, seeds or 1)
    check_baseline(baseline, runs[0].strategies)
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


def _workloads(traces: list[str], names: list[str], device: str | None) -> list[object]:
    for name in names:
        if name.partition(":")[0] not in study.WORKLOADS:
            raise ValueError(f"unknown workload {name!r}: use one of {', '.join(study.WORKLOADS)}")
    given = [opt.workload_at(trace, device) for trace in dict.fromkeys(traces)]
    opt.check_device(device, given)
    return [*given, *names]


def _strategies(specs: list[str], allocators: list[str] | None, geometry: Geometry) -> list[object]:
    opt.find_modules_here(specs)
    chosen: list[object] = [] if specs else [*runnable_on(DEFAULT_STRATEGIES, geometry)]
    for spec in specs:
        chosen += runnable_on(STRATEGIES, geometry) if spec == "all" else [spec]
    factories = opt.factories(allocators)
    return chosen + [FactoryStrategyClass(factory, spec) for spec, factory in factories.items()]


def _print(
    results: list[study.Result], format: Format, time: bool, summary: bool, baseline: str | None
) -> None:
    keys = [key for key in COLUMNS if time or key != "ns_per_event"]
    if format == "csv":
        print_csv(keys, ([getattr(result, key) for key in keys] for result in results))
    elif format == "json":
        keys = [key for key in keys if key not in ("source", "weight")]
        document = {
            "version": 1,
            "results": [{key: getattr(result, key) for key in keys} for result in results],
            "sources": {result.workload: result.source for result in results},
            "weight": results[0].weight,
            "time_wait": results[0].time_wait,
        }
        if summary:
            document["baseline"] = baseline
            document["summary"] = [asdict(s) for s in study.summarize(results, baseline=baseline)]
        print(json.dumps(document, indent=2))
    else:
        print_tables(tables(results, summary, baseline), format)
