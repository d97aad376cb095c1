"""What a comparison's tables say: one a topic, workloads down and strategies across."""

from collections.abc import Iterator
from math import ceil, log10

from bankalloc.cli._tables import Row, Table, row_names
from bankalloc.cli._terminal import wait_note
from bankalloc.sim._geometry import has_hns_banks
from bankalloc.study import Result, Summary, summarize
from bankalloc.study._summary import (
    WORST_OF,
    Conditions,
    conditions_of,
    differences,
    strategy_notes,
    with_short_names,
    worst,
)

_MAX_ZERO_ROWS = 4

# For each metric that can have a table, in their order: its format, and what it means.
_TOPICS = {
    "imbalance": (".2f", "Balance: busiest bank's load over an even share."),
    "peak_bank_load": (".0f", "Peak: most QPs in one bank at once."),
    "peak_cq_bank_load": (".0f", "CQ peak: most CQs in one bank at once."),
    "min_reuse_distance": (".0f", "Reuse: fewest QPNs handed out before a freed one returns."),
    "min_reuse_seconds": (".1f", "Reuse time: fewest seconds before a freed QPN returns."),
    "affinity": (".0%", "Affinity: QPs whose bank pairs with their CQs'."),
    "failures": (".0f", "Failures: creates refused for lack of a number."),
    "probes_per_alloc": (".1f", "Probes: numbers examined for each QPN."),
    "ns_per_event": (".0f", "Time: this library's own nanoseconds for each event."),
}
_HOW_TO_READ = {
    "imbalance": "1.00 is best.",
    "peak_bank_load": "Lower is better.",
    "peak_cq_bank_load": "Lower is better.",
    "min_reuse_distance": "0: at once; -: never.",
    "min_reuse_seconds": "-: never.",
    "affinity": "100% is best.",
    "failures": "0 is best.",
    "probes_per_alloc": "1 is best.",
}
_TIME_NOTE = (
    "This includes the replay's own bookkeeping, which is most of it, so small differences are"
    " noise. To time the allocators themselves, run bankalloc bench."
)


def tables(results: list[Result], intervals: bool, baseline: str | None) -> Iterator[Table]:
    results, mixes = with_short_names(results)
    applies = {
        "min_reuse_seconds": any(result.time_wait for result in results),
        "probes_per_alloc": any(result.probes_per_alloc not in (1, None) for result in results),
    }
    for metric in _TOPICS:
        if not applies.get(metric, True) or all(getattr(r, metric) is None for r in results):
            continue
        if metric == "failures" and not any(result.failures for result in results):
            yield Table("No strategy refused a create.", [], [], [], [])
            continue
        if metric in WORST_OF:
            table = _table_of_worst(results, metric)
        else:
            table = _table_of_means(results, metric, baseline)
        if metric == "imbalance":
            _add_floor(table, results)
            table.notes.extend(_method(results, intervals, baseline))
        elif metric == "failures" and baseline is None:
            _fold_zeros(table)
        elif metric == "ns_per_event":
            table.notes.append(_TIME_NOTE)
        table.notes[:0], mixes = mixes, []  # Only the first table has these.
        yield table


def _table(results: list[Result], heading: str, cells: dict[tuple[Conditions, str], str]) -> Table:
    sources = {result.workload: result.source for result in results}
    columns, rows = list(dict.fromkeys(result.strategy for result in results)), []
    for each, settings in differences(map(conditions_of, results)).items():
        labels = [each.workload, sources[each.workload], *map(str, settings.values())]
        rows.append(Row(labels, [cells.get((each, strategy), "-") for strategy in columns]))
    return Table(heading.strip(), columns, rows, [], ["workload", "source", *settings])


def _table_of_worst(results: list[Result], metric: str) -> Table:
    """A cache must hold the highest peak, and one early reuse is a risk. A mean would hide both."""
    cells = {
        (conditions_of(each), each.strategy): _cell(each, metric, signed=False)
        for each in worst(results, metric)
    }
    table = _table(results, f"{_TOPICS[metric][1]} {_HOW_TO_READ[metric]}", cells)
    if (seeds := _seeds(results)) > 1:
        which = "least" if WORST_OF[metric] is min else "highest"
        table.notes.append(f"Each figure is the {which} over {seeds} seeds.")
    return table


def _table_of_means(results: list[Result], metric: str, baseline: str | None) -> Table:
    """Against a baseline, its own column shows its values, to give the differences a scale."""
    plain = summarize(results, metric)
    relative = plain if baseline is None else summarize(results, metric, baseline=baseline)
    cells = {}
    for summary, difference in zip(plain, relative, strict=True):
        signed = baseline not in (None, summary.strategy)
        shown = difference if signed else summary
        cells[conditions_of(summary), summary.strategy] = _cell(shown, metric, signed)
    ending = _HOW_TO_READ.get(metric, "") if baseline is None else "Signed: difference."
    return _table(results, f"{_TOPICS[metric][1]} {ending}", cells)


def _cell(summary: Summary, metric: str, signed: bool) -> str:
    if summary.mean is None:
        return "-"
    digits, _ = _TOPICS[metric]
    if metric == "imbalance" and signed:  # Gains can be small.
        digits = ".3f"
    if metric == "failures" and 0 < abs(summary.mean) < 1:  # A failure must not round to 0.
        digits = f".{ceil(-log10(abs(summary.mean)))}f"
    if metric == "affinity" and not signed and 0.99 < summary.mean < 1:  # Nor a miss to 100%.
        digits = f".{ceil(-log10(1 - summary.mean)) - 2}%"
    text = format(summary.mean, ("+z" if signed else "") + digits)
    if summary.high is None:
        return text
    return f"{text} ±{summary.high - summary.mean:{digits}}"


def _seeds(results: list[Result]) -> int:
    return len({result.seed for result in results} - {None})


def _add_floor(table: Table, results: list[Result]) -> None:
    """Refusals change a run's floor, so the column has the lowest."""
    floors: dict[Conditions, list[float]] = {conditions_of(result): [] for result in results}
    for summary in summarize(results, "affinity_floor"):
        floors[conditions_of(summary)] += [] if summary.mean is None else [summary.mean]
    if any(floors.values()):
        table.columns.append("floor")
        for row, found in zip(table.rows, floors.values(), strict=True):
            row.cells.append(f"{min(found):.2f}" if found else "-")
        table.notes.append("floor: no policy does better with full affinity and no refusals.")
    if any(floors[each] and each.geometry and not has_hns_banks(each.geometry) for each in floors):
        table.notes.append("Affinity on other banks than hns's 8 and 4 matches no known hardware.")


def _method(results: list[Result], intervals: bool, baseline: str | None) -> Iterator[str]:
    weights = dict.fromkeys(result.weight for result in results)
    short = row_names(result.workload for result in results)
    for weight in weights:
        names = dict.fromkeys(short[each.workload] for each in results if each.weight == weight)
        where = f" in {', '.join(names)}" if len(weights) > 1 else ""
        yield f"Balance is weighted by {weight}{where}."
    if len({result.time_wait for result in results}) > 1:
        unit = ", in seconds or, without times, in events" if len(weights) > 1 else ""
        yield f"wait: for how long a destroyed QP's number is kept back{unit}."
    elif results[0].time_wait:
        yield wait_note(results[0].time_wait, *weights)
    if baseline is not None:
        yield f"A signed figure is the strategy's minus that of {baseline}, on the same seed."
    seeds = _seeds(results)
    if intervals and seeds > 1:
        yield f"± gives the 95% interval of the mean over {seeds} seeds."
    elif intervals and seeds:
        yield "One seed gives no interval: add --seeds N."
    if intervals and any(result.seed is None for result in results):
        yield "A recording or a trace has one run, and so no interval."
    if not any(result.reuses for result in results):
        yield "No strategy reused a QPN."
    yield from strategy_notes(result.strategy for result in results)


def _fold_zeros(table: Table) -> None:
    zeros = [row for row in table.rows if set(row.cells) <= {"0", "0 ±0"}]
    if len(zeros) > _MAX_ZERO_ROWS:
        table.rows[:] = [row for row in table.rows if row not in zeros]
        label = f"the other {len(zeros)}"
        blanks = [""] * (len(table.label_headings) - 1)
        table.rows.append(Row([label, *blanks], ["0"] * len(table.columns)))
