"""A comparison as text: one table a topic, workloads down and strategies across."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len

from bankalloc.cli._terminal import WIDTH, fit, pad
from bankalloc.study import Result


class _Topic(NamedTuple):
    metric: str
    format: str
    heading: str


_TOPICS = (
    _Topic("imbalance", ".2f", "Balance: busiest bank's load over an even share. 1.00 is best."),
    _Topic(
        "min_reuse_distance",
        "d",
        "Reuse: fewest QPNs handed out before a freed one returns. 0: at once; -: never.",
    ),
    _Topic("affinity", ".0%", "Affinity: QPs whose bank pairs with their CQs'. 100% is best."),
    _Topic("failures", "d", "Failures: creates refused for lack of a number. 0 is best."),
)
_PROBES = _Topic("probes_per_alloc", ".1f", "Probes: numbers examined for each QPN. 1 is best.")
_TIME = _Topic("ns_per_event", ".0f", "Time: this library's own nanoseconds for each event.")


def table_lines(results: list[Result]) -> Iterator[str]:
    topics = list(_TOPICS)
    if any(result.probes_per_alloc not in (1, None) for result in results):
        topics.append(_PROBES)
    if any(result.ns_per_event is not None for result in results):
        topics.append(_TIME)
    for topic in topics:
        if topic is not topics[0]:
            yield ""
        yield topic.heading
        yield from _table(results, topic)


def _table(results: list[Result], topic: _Topic) -> Iterator[str]:
    sources = {result.workload: result.source for result in results}
    names = [fit(workload, 28) for workload in sources]
    width = max(map(cell_len, names))
    stubs = [f"{pad(name, width)}  {s:<9}" for name, s in zip(names, sources.values(), strict=True)]
    stubs.insert(0, " " * cell_len(stubs[0]))

    columns: dict[str, list[str]] = {}
    for result in results:
        value = getattr(result, topic.metric)
        cell = "-" if value is None else format(value, topic.format)
        columns.setdefault(result.strategy, [fit(result.strategy, 36)]).append(cell)

    lines = stubs
    for column in columns.values():
        width = max(4, *map(cell_len, column)) + 2
        if cell_len(lines[0]) + width > WIDTH:  # The other strategies go in a block below.
            yield from [*lines, ""]
            lines = stubs
        lines = [
            line + pad(cell, width, right=True) for line, cell in zip(lines, column, strict=True)
        ]
    yield from lines
