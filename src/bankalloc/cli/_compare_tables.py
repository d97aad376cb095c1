"""What a comparison's tables say: one a topic, workloads down and strategies across."""

from collections.abc import Iterator
from typing import NamedTuple

from bankalloc.cli._tables import Row, Table
from bankalloc.cli._terminal import wait_note
from bankalloc.study import Result, Summary, summarize

_MAX_ZERO_ROWS = 4


class _Topic(NamedTuple):
    metric: str
    format: str
    heading: str
    ideal: str


_BALANCE = _Topic(
    "imbalance", ".2f", "Balance: busiest bank's load over an even share.", "1.00 is best."
)
_FAILURES = _Topic(
    "failures", ".0f", "Failures: creates refused for lack of a number.", "0 is best."
)
_ALWAYS = (
    _BALANCE,
    _Topic(
        "min_reuse_distance",
        ".0f",
        "Reuse: fewest QPNs handed out before a freed one returns.",
        "0: at once; -: never.",
    ),
    _Topic("affinity", ".0%", "Affinity: QPs whose bank pairs with their CQs'.", "100% is best."),
    _FAILURES,
)
_PROBES = _Topic("probes_per_alloc", ".1f", "Probes: numbers examined for each QPN.", "1 is best.")
_REUSE_TIME = _Topic(
    "min_reuse_seconds",
    ".1f",
    "Reuse time: fewest seconds before a freed QPN returns.",
    "-: never.",
)
_TIME = _Topic("ns_per_event", ".0f", "Time: this library's own nanoseconds for each event.", "")


def tables(results: list[Result], intervals: bool, baseline: str | None) -> Iterator[Table]:
    topics = list(_ALWAYS)
    if results[0].time_wait and any(result.min_reuse_seconds is not None for result in results):
        topics.insert(2, _REUSE_TIME)
    if any(result.probes_per_alloc not in (1, None) for result in results):
        topics.append(_PROBES)
    if any(result.ns_per_event is not None for result in results):
        topics.append(_TIME)
    for topic in topics:
        table = _table(results, topic, baseline)
        if topic is _BALANCE:
            _add_floor(table, results, baseline)
            table.notes.extend(_method(results, intervals, baseline))
        elif topic is _FAILURES and baseline is None:
            _fold_zeros(table)
        yield table


def _table(results: list[Result], topic: _Topic, baseline: str | None) -> Table:
    """Against a baseline, its own column shows its values, to give the differences a scale."""
    rows = {result.workload: Row(result.workload, result.source, []) for result in results}
    plain = summarize(results, topic.metric)
    differences = plain if baseline is None else summarize(results, topic.metric, baseline=baseline)
    for summary, difference in zip(plain, differences, strict=True):
        signed = baseline not in (None, summary.strategy)
        rows[summary.workload].cells.append(_cell(difference if signed else summary, topic, signed))
    strategies = list(dict.fromkeys(result.strategy for result in results))
    if baseline is not None:
        return Table(f"{topic.heading} Signed: difference.", strategies, [*rows.values()], [])
    return Table(f"{topic.heading} {topic.ideal}".strip(), strategies, [*rows.values()], [])


def _cell(summary: Summary, topic: _Topic, signed: bool) -> str:
    if summary.mean is None:
        return "-"
    digits = ".3f" if signed and topic is _BALANCE else topic.format  # Gains can be small.
    text = format(summary.mean, ("+z" if signed else "") + digits)
    if summary.high is None:
        return text
    return f"{text} ±{summary.high - summary.mean:{digits}}"


def _add_floor(table: Table, results: list[Result], baseline: str | None) -> None:
    """Refusals change a run's floor, so the column has the lowest."""
    floors: dict[str, float] = {}
    for summary in summarize(results, "affinity_floor"):
        if summary.mean is not None:
            floors[summary.workload] = min(summary.mean, floors.get(summary.workload, summary.mean))
    if floors:
        table.columns.append("floor")
        for row in table.rows:
            row.cells.append(f"{floors[row.label]:.2f}" if row.label in floors else "-")
        table.notes.append("floor: no policy that keeps every QP beside its send CQ can do better.")


def _method(results: list[Result], intervals: bool, baseline: str | None) -> Iterator[str]:
    if results[0].weight == "time":
        yield "Balance is weighted by time."
    if results[0].time_wait:
        yield wait_note(results[0].time_wait, results[0].weight)
    if baseline is not None:
        yield f"A signed figure is the strategy's minus that of {baseline}, on the same seed."
    seeds = len({result.seed for result in results} - {None})
    if intervals and seeds > 1:
        yield f"± gives the 95% interval of the mean over {seeds} seeds."
    elif intervals and seeds:
        yield "One seed gives no interval: add --seeds N."
    if intervals and any(result.seed is None for result in results):
        yield "A recording or a trace has one run, and so no interval."


def _fold_zeros(table: Table) -> None:
    zeros = [row for row in table.rows if set(row.cells) <= {"0", "0 ±0"}]
    if len(zeros) > _MAX_ZERO_ROWS:
        table.rows[:] = [row for row in table.rows if row not in zeros]
        label = f"the other {len(zeros)}" if table.rows else f"all {len(zeros)}"
        table.rows.append(Row(label, "", ["0"] * len(table.columns)))
