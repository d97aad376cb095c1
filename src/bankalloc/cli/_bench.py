"""This is the command `bankalloc bench`."""

import json
from collections.abc import Iterator
from dataclasses import asdict, astuple
from itertools import groupby
from operator import attrgetter
from typing import Annotated

from typer import Option

from bankalloc import ENGINE, study
from bankalloc.cli import _options as opt
from bankalloc.cli._tables import Format, Row, Table, paragraph, print_tables
from bankalloc.cli._terminal import print_csv, progress
from bankalloc.study._bench import DEFAULT_LIVE, DEFAULT_WAITS, BenchResult, setting_of
from bankalloc.study._plots import check_target

_COLUMNS = ["ns/pair", "bytes/ID", "imbalance", "reuse", "failures"]
_ALLOCATORS = [
    "ida: the lowest free ID, with no banks, as Linux's IDA gives it.",
    "cyclic: the next free ID after the last one, with no banks.",
    "banked-lowest: the least-loaded bank, and then its lowest free ID.",
    "banked: the least-loaded bank, and then its next free ID, as in the hns driver.",
]
_NOTES = [
    "wait: for how many allocs a dead ID is kept back.",
    "ns/pair: one free and one alloc, with the loop that calls them.",
    "imbalance: the busiest bank's load over an even share; 1.00 is best.",
    "reuse: the fewest IDs handed out before a freed one returns; 0 is at once."
    " A cyclic order guarantees nothing, and a client that reconnects stays in one bank, so under"
    " banked its ID returns after about size / banks. Only a wait is a guarantee.",
    "With no wait an IDA is even by construction, since it takes back the ID that was just freed."
    " To see real programs, run bankalloc compare.",
]


def bench(
    *,
    size: Annotated[int, Option(metavar="N", help="IDs in the table.")] = 2**16,
    banks: Annotated[int, Option(metavar="N", help="Banks that the IDs fall in.")] = 8,
    live: Annotated[
        str | None,
        Option(metavar="N,...", help="Live IDs, as counts or percentages.  [default: 64,4096,90%]"),
    ] = None,
    time_wait: Annotated[
        str, Option(metavar="N,...", help="For how many allocs a dead ID is kept back.")
    ] = ",".join(map(str, DEFAULT_WAITS)),
    allocator: opt.Allocators = None,
    seed: Annotated[int, Option(metavar="N", help="Seed of the lifetimes.")] = 0,
    format: Annotated[Format, Option(help="json and csv have every figure.")] = "table",
    plot: opt.Plot = None,
) -> None:
    """Compare banking with a plain IDA: time, memory, balance and reuse."""
    if plot:
        check_target(plot)
    fills = DEFAULT_LIVE if live is None else opt.numbers("live", live, str)
    waits = opt.numbers("time_wait", time_wait, int)
    with progress(unit="pairs") as update:
        results = study.bench(
            opt.factories(allocator),
            size=size,
            num_banks=banks,
            live=fills,
            time_wait=waits,
            seed=seed,
            progress=update,
        )
    try:
        if format == "csv":
            print_csv(asdict(results[0]), map(astuple, results))
        elif format == "json":
            settings = {"engine": ENGINE, "size": size, "num_banks": banks, "seed": seed}
            rows = list(map(asdict, results))
            print(json.dumps({"version": 1, **settings, "results": rows}, indent=2))
        else:
            heading = f"{results[0]._table}on the {ENGINE} engine."
            opening = paragraph(heading, _ALLOCATORS)
            notes = paragraph("How to read these:", _NOTES)
            print_tables([opening, *_tables(results), notes, _answer(results)], format)
    finally:  # Neither is lost if the other fails.
        if plot:
            study.plot(results, plot)


def _tables(results: list[BenchResult]) -> Iterator[Table]:
    for setting, group in groupby(results, setting_of):
        yield Table(f"{setting}:", _COLUMNS, list(map(_row, group)), [], ["allocator"])


def _answer(results: list[BenchResult]) -> Table:
    """Return what banking cost and gained against an IDA, over all of a run's settings."""
    idas = [each for each in results if each.allocator == "ida"]
    bankeds = [each for each in results if each.allocator == "banked"]
    lines = []
    for cost, field in ("Time", "ns_per_pair"), ("Memory", "bytes_per_id"):
        figures = (map(attrgetter(field), rows) for rows in (bankeds, idas))
        ratios = [ours / theirs for ours, theirs in zip(*figures, strict=True) if ours and theirs]
        if ratios:
            ends = dict.fromkeys(f"{end(ratios):.2f}" for end in (min, max))
            lines.append(f"{cost}: banked takes {' to '.join(ends)} times as much as ida.")
    for rows in idas, bankeds:
        worst = max(rows, key=lambda each: each.imbalance or 0)
        figure = f"{worst.imbalance:.2f}, at {setting_of(worst)}"
        lines.append(f"Worst imbalance of {worst.allocator}: {figure}.")
    return paragraph("What banking costs and gains against an IDA:", lines)


def _row(result: BenchResult) -> Row:
    distance = result.min_reuse_distance
    cells = [
        f"{result.ns_per_pair:.0f}",
        "-" if result.bytes_per_id is None else f"{result.bytes_per_id:.1f}",
        "-" if result.imbalance is None else f"{result.imbalance:.2f}",
        f"none in {result.pairs}" if distance is None else str(distance),
        str(result.failures),
    ]
    return Row([result.allocator], cells)
