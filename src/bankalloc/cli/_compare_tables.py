"""Decide what a comparison's tables say.

One workload with one setting gets one table, with strategies down and metrics across. Otherwise
each metric gets a table, with workloads down and strategies across.
"""

from collections.abc import Iterator
from math import ceil, inf, log10
from statistics import median
from typing import NamedTuple

from bankalloc.cli._tables import FLOOR, Row, Table, paragraph, row_names
from bankalloc.cli._terminal import Lines
from bankalloc.study import Summary, summarize
from bankalloc.study._captions import (
    caveats,
    differences_of,
    seed_count,
    setting_notes,
    starting_state_notes,
    with_short_names,
)
from bankalloc.study._metrics import Results
from bankalloc.study._summary import WORST_OF, Conditions, conditions_of, shown_summaries

_MAX_ZERO_ROWS = 4


class _Topic(NamedTuple):
    column: str
    digits: str
    meaning: str
    how_to_read: str


_LOWER = "Lower is better."
_TOPICS = {
    "imbalance": _Topic(
        "imbalance", ".2f", "busiest bank's load over an even share", "1.00 is best."
    ),
    "peak_bank_load": _Topic("peak", ".0f", "most QPs in one bank at once", _LOWER),
    "peak_cq_bank_load": _Topic("CQ peak", ".0f", "most CQs in one bank at once", _LOWER),
    "min_reuse_distance": _Topic(
        "reuse", ".0f", "fewest QPNs handed out before a freed one returns", "0: at once; -: never."
    ),
    "min_reuse_seconds": _Topic(
        "reuse time", ".1f", "fewest seconds before a freed QPN returns", "-: never."
    ),
    "affinity": _Topic(
        "affinity", ".0%", "live QPs whose bank pairs with their CQs'", "100% is best."
    ),
    "failures": _Topic("failures", ".0f", "creates refused for lack of a number", "0 is best."),
    "probes_per_alloc": _Topic("probes", ".1f", "numbers examined for each QPN", "1 is best."),
    "ns_per_event": _Topic("time", ".0f", "this library's own nanoseconds for each event", ""),
}
_ALWAYS = (
    *("imbalance", "peak_bank_load", "peak_cq_bank_load"),
    *("affinity", "min_reuse_distance", "failures"),
)
_HIGHER_IS_BETTER = ("affinity", "min_reuse_distance", "min_reuse_seconds")
_FLOOR_NOTE = f"{FLOOR}: no strategy does better with full affinity and no refusals."
_TIME_NOTE = (
    "The time includes the replay's own bookkeeping, which is most of it, so small differences are"
    " noise. To time the allocators themselves, run bankalloc bench."
)


class _Cell(NamedTuple):
    text: str
    change: float | None  # This is relative to the baseline's figure.


def tables(results: Results, intervals: bool, baseline: str | None) -> Iterator[Table]:
    results, mixes = with_short_names(results)
    metrics = [each for each in _TOPICS if _applies(each, results)]
    method = list(_method(results, intervals, baseline))
    settings = [*mixes, *setting_notes(results)]
    if len(set(map(conditions_of, results))) == 1:
        table = _one_table(results, metrics, baseline)
        yield table._replace(notes=[*settings, *table.notes, *method])
        return
    for metric in metrics:
        if metric == "failures" and not any(result.failures for result in results):
            yield paragraph("No strategy refused a create.", [])
            continue
        table = _table_of(results, metric, baseline)
        if metric == "imbalance":
            table.notes.extend(method)
        elif metric == "failures" and baseline is None:
            _fold_zeros(table)
        yield table._replace(notes=[*settings, *table.notes])
        # Each note is said once, but for this one, without which a table alone would mislead.
        settings = starting_state_notes(results)


def _applies(metric: str, results: Results) -> bool:
    if metric == "min_reuse_seconds" and not any(result.time_wait for result in results):
        return False
    says_nothing = (None, 1) if metric == "probes_per_alloc" else (None,)
    return any(getattr(result, metric) not in says_nothing for result in results)


def _one_table(results: Results, metrics: list[str], baseline: str | None) -> Table:
    first = results[0]
    metrics = list(dict.fromkeys([*_ALWAYS, *metrics]))
    topics = [_TOPICS[metric] for metric in metrics]
    columns = [_cells(results, metric, baseline) for metric in metrics]
    rows = [Row([key[1]], [column[key].text for column in columns]) for key in columns[0]]
    notes = [f"{each.column}: {each.meaning}. {each.how_to_read}".strip() for each in topics]
    for floor in _floors(results).values():
        rows.append(Row([FLOOR], [floor, *[""] * len(metrics[1:])]))
        notes.append(_FLOOR_NOTE)
    notes.append("The peaks size each bank's cache. No figure here is an adapter's speed.")
    seeds = seed_count(results)
    if seeds > 1:
        notes.append(f"Peaks are the highest over {seeds} seeds, and reuse is the least.")
    notes += [_TIME_NOTE] if "ns_per_event" in metrics else []
    heading = f"Balance, peaks and affinity on {first.workload} ({first.source})"
    return Table(heading, [each.column for each in topics], rows, notes, ["strategy"])


def _table_of(results: Results, metric: str, baseline: str | None) -> Table:
    sources = {result.workload: result.source for result in results}
    strategies = list(dict.fromkeys(result.strategy for result in results))
    cells = _cells(results, metric, baseline)
    floors = _floors(results) if metric == "imbalance" else {}
    columns = [*strategies, FLOOR] if floors else strategies
    rows = []
    for each, settings in differences_of(results).items():
        labels = [each.workload, sources[each.workload], *map(str, settings.values())]
        texts = [cells[each, name].text if (each, name) in cells else "-" for name in strategies]
        rows.append(Row(labels, [*texts, floors.get(each, "-")] if floors else texts))

    if baseline is not None and len(sources) > 1:
        changes: dict[str, list[float]] = {name: [] for name in columns}
        for (_, name), cell in cells.items():
            if cell.change is not None:
                changes[name].append(cell.change)
        the_worst = min if metric in _HIGHER_IS_BETTER else max
        for label, pick in ("median change", median), ("worst change", the_worst):
            texts = [f"{pick(each):+z.1%}" if each else "" for each in changes.values()]
            rows.append(Row([label, *[""] * len(labels[1:])], texts))

    column, _, meaning, ending = _TOPICS[metric]
    notes = [_TIME_NOTE] if metric == "ns_per_event" else [_FLOOR_NOTE] if floors else []
    seeds = seed_count(results)
    if metric in WORST_OF and seeds > 1:
        which = "least" if WORST_OF[metric] is min else "highest"
        notes.append(f"Each figure is the {which} over {seeds} seeds.")
    title = "Balance" if metric == "imbalance" else column[0].upper() + column[1:]
    heading = f"{title}: {meaning}. {ending}".strip()
    return Table(heading, columns, rows, notes, ["workload", "source", *settings])


def _cells(
    results: Results, metric: str, baseline: str | None
) -> dict[tuple[Conditions, str], _Cell]:
    """Return each strategy's own figure, and then its change from the baseline's."""
    summaries = shown_summaries(results, metric)
    means = {(conditions_of(each), each.strategy): each.mean for each in summaries}
    differences = summarize(results, metric, baseline=baseline)
    cells = {}
    for summary, difference in zip(summaries, differences, strict=True):
        conditions = conditions_of(summary)
        text = _figure(summary, metric)
        base = means.get((conditions, baseline or ""))
        change = None
        if base and summary.mean is not None and summary.strategy != baseline:
            change = summary.mean / base - 1
            # A change's interval is from the differences on each seed, so it can be the narrower.
            margin = _margin(difference, ".1%", base) if summary.high is not None else ""
            text += f" ({change:+z.1%}{margin})"
        cells[conditions, summary.strategy] = _Cell(text, change)
    return cells


def _figure(summary: Summary, metric: str) -> str:
    if summary.mean is None:
        return "-"
    digits = _TOPICS[metric].digits
    if metric == "failures" and 0 < summary.mean < 1:  # A failure must not round to 0.
        digits = f".{ceil(-log10(summary.mean))}f"
    if metric == "affinity" and 0.99 < summary.mean < 1:  # Nor may a miss round to 100%.
        digits = f".{ceil(-log10(1 - summary.mean)) - 2}%"
    return format(summary.mean, digits) + _margin(summary, digits)


def _margin(summary: Summary, digits: str, unit: float = 1) -> str:
    if summary.high is None or summary.mean is None:
        return ""
    return f" ±{(summary.high - summary.mean) / unit:{digits}}"


def _floors(results: Results) -> dict[Conditions, str]:
    """Return the floor under each of the conditions. Refusals change it, so this is the lowest."""
    lowest: dict[Conditions, float] = {}
    for summary in summarize(results, "affinity_floor"):
        each = conditions_of(summary)
        lowest[each] = min(lowest.get(each, inf), summary.mean or inf)
    return {each: f"{floor:.2f}" for each, floor in lowest.items() if floor < inf}


def _method(results: Results, intervals: bool, baseline: str | None) -> Lines:
    weights = dict.fromkeys(result.weight for result in results)
    short = row_names(result.workload for result in results)
    for weight in weights:
        names = dict.fromkeys(short[each.workload] for each in results if each.weight == weight)
        where = f" in {', '.join(names)}" if len(weights) > 1 else ""
        yield f"Balance is weighted by {weight}{where}."
    if baseline is not None:
        yield f"In brackets is the change from {baseline}, on the same seeds."
    seeds = seed_count(results)
    if intervals and seeds > 1:
        yield f"± gives the 95% interval of the mean over {seeds} seeds."
    elif intervals and seeds:
        yield "One seed gives no interval: add --seeds N."
    if intervals and any(result.seed is None for result in results):
        yield "A recording or a trace has one run, and so no interval."
    if not any(result.reuses for result in results):
        yield "No strategy reused a QPN."
    yield from caveats(results)


def _fold_zeros(table: Table) -> None:
    zeros = [row for row in table.rows if set(row.cells) <= {"0", "0 ±0"}]
    if len(zeros) > _MAX_ZERO_ROWS:
        table.rows[:] = [row for row in table.rows if row not in zeros]
        label = f"the other {len(zeros)}"
        blanks = [""] * (len(table.label_headings) - 1)
        table.rows.append(Row([label, *blanks], ["0"] * len(table.columns)))
