"""Which results belong together, and their means over the seeds, with intervals."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cache
from itertools import chain, count
from math import cos, pi, sin, sqrt, tan
from operator import attrgetter
from statistics import mean, stdev
from typing import Any, NamedTuple

from bankalloc.sim._geometry import Geometry
from bankalloc.sim._specs import name_in
from bankalloc.sim._strategies import ACTUAL
from bankalloc.study._metrics import METRICS, Result
from bankalloc.study._settings import Weight
from bankalloc.study._workloads._names import is_mix

_metrics_of = attrgetter(*METRICS)
GEOMETRY_FIELDS = [each.name for each in fields(Geometry)]

# The metrics that tables and figures show at their worst over the seeds.
WORST_OF: dict[str, Any] = {
    "peak_bank_load": max,
    "peak_cq_bank_load": max,
    "min_reuse_distance": min,
    "min_reuse_seconds": min,
}

_NOTES = {
    "hns-limit-bank": "in this mode the hardware concentrates its resources on half the banks, and"
    " its makers report it as faster. Its imbalance here does not mean that it is slow.",
    ACTUAL: "the trace's own QPNs, to which no wait applies. A trace has no CQNs. The bundled"
    " recordings have soft-RoCE's cyclic QPNs, and not an hns adapter's.",
}


@dataclass(frozen=True)
class Summary:
    """A metric's mean over `runs` runs. `low` and `high` bound its 95% interval.

    From one run there is no interval, and from none no mean.
    """

    workload: str
    strategy: str
    runs: int
    mean: float | None
    low: float | None
    high: float | None
    _: KW_ONLY
    geometry: Geometry | None = None
    time_wait: float = 0
    weight: Weight = "events"


class Conditions(NamedTuple):
    """Results are pooled or compared only if they agree in all of these."""

    workload: str
    geometry: Geometry | None
    time_wait: float
    weight: Weight

    def settings(self) -> dict[str, Any]:
        """The geometry's fields, the wait and the weight. Masks are as the flags take them."""
        found = {name: getattr(self.geometry, name, None) for name in GEOMETRY_FIELDS}
        masks = {k: ",".join(map(hex, v)) for k, v in found.items() if isinstance(v, tuple)}
        return found | masks | {"time_wait": self.time_wait, "weight": self.weight}


def conditions_of(result: Result | Summary) -> Conditions:
    return Conditions(result.workload, result.geometry, result.time_wait, result.weight)


def differences(conditions: Iterable[Conditions]) -> dict[Conditions, dict[str, Any]]:
    """For each of the conditions, the settings in which they differ, by their headings."""
    rows = {each: each.settings() for each in dict.fromkeys(conditions)}
    first, firsts = next(iter(rows.values())), {each.workload: row for each, row in rows.items()}

    def varies(name: str) -> bool:
        # A workload may have a clock or a size of device of its own, which is not a sweep.
        is_own = name in ("weight", "num_qps")
        return any(
            row[name] != (firsts[each.workload] if is_own else first)[name]
            for each, row in rows.items()
        )

    weights = {each.weight for each in rows}
    unit = "" if len(weights) > 1 else " (s)" if "time" in weights else " (events)"
    headings = {"qp_banks": "QP banks", "cq_banks": "CQ banks", "time_wait": f"wait{unit}"}
    names = list(filter(varies, first))
    return {each: {headings.get(n, n): row[n] for n in names} for each, row in rows.items()}


def axis_settings(unlike: dict[Conditions, dict[str, Any]]) -> list[str]:
    """What a sweep's figure has on its x axis: the first setting that varies, and any that vary
    with it. Each value of the others gets a row.
    """
    rows = list(unlike.values())
    first = next(iter(rows[0]))
    steps = {row[first]: row for row in rows}
    return [name for name in rows[0] if all(row[name] == steps[row[first]][name] for row in rows)]


def is_sweep(conditions: Collection[Conditions]) -> bool:
    """Whether some workload ran on several devices or waits."""
    return len(set(conditions)) > len({each.workload for each in conditions})


def strategy_notes(strategies: Iterable[str]) -> list[str]:
    """What a reader must know who sees the figures of these strategies."""
    names = set(map(name_in, strategies))
    return [f"{name}: {note}" for name, note in _NOTES.items() if name in names]


def with_short_names(results: list[Result]) -> tuple[list[Result], list[str]]:
    """The results with a short name for each mix, and a note for each that gives its real one."""
    names = dict.fromkeys(result.workload for result in results)
    mixes = list(filter(is_mix, names))
    numbered = (f"mix {n}" for n in count(1))
    aliases = chain(["mix"] if len(mixes) == 1 else [], numbered)
    short = dict(zip(mixes, (alias for alias in aliases if alias not in names), strict=False))
    renamed = [replace(each, workload=short.get(each.workload, each.workload)) for each in results]
    return renamed, [f"{alias}: {name}" for name, alias in short.items()]


def summarize(
    results: Iterable[Result], metric: str = "imbalance", *, baseline: str | None = None
) -> list[Summary]:
    """The mean and Student's 95% interval for each workload and strategy. None is skipped.

    Results that differ in `geometry`, `time_wait` or `weight` are never pooled. A seed that is
    given twice counts once, and so do results without a seed if all have the same metrics. With
    `baseline`, the label of one of the strategies, the figures are of the differences: each
    strategy minus the baseline, on the same seed or else in their order.

    Raises:
        ValueError: two different results have the same labels, settings and seed.
    """
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}: use one of {', '.join(METRICS)}")
    cells = _cells(results)
    check_baseline(baseline, [strategy for _, strategy in cells])
    summaries = []
    for (each, strategy), runs in cells.items():
        bases = runs if baseline is None else cells.get((each, baseline), {})
        pairs = _distinct_runs([(runs[key], bases[key]) for key in runs if key in bases])
        if baseline is None:
            values = [getattr(result, metric) for result, _ in pairs]
        else:
            values = [_difference(result, base, metric) for result, base in pairs]
        known = [value for value in values if value is not None]
        summary = Summary(each.workload, strategy, len(known), *_interval(known))
        summaries.append(replace(summary, **each._asdict()))
    return summaries


def worst(results: Iterable[Result], metric: str) -> list[Summary]:
    """As `summarize`, but with the worst value in place of the mean, which would hide a risk."""
    summaries = []
    for (each, strategy), runs in _cells(results).items():
        known = [value for run in runs.values() if (value := getattr(run, metric)) is not None]
        value = WORST_OF[metric](known, default=None)
        summary = Summary(each.workload, strategy, len(known), value, None, None)
        summaries.append(replace(summary, **each._asdict()))
    return summaries


def _cells(results: Iterable[Result]) -> dict[tuple[Conditions, str], dict[str, Result]]:
    """For each cell of a table, its runs by the key that pairs them with another strategy's."""
    cells: dict[tuple[Conditions, str], dict[str, Result]] = defaultdict(dict)
    for result in results:
        runs = cells[conditions_of(result), result.strategy]
        key = f"run {len(runs)}" if result.seed is None else f"seed {result.seed}"
        if _metrics_of(runs.setdefault(key, result)) != _metrics_of(result):
            raise ValueError(
                f"two different results are of {result.strategy} on {result.workload},"
                f" with the same settings and {key}: give them labels of their own"
            )
    return cells


def _distinct_runs(pairs: list[tuple[Result, Result]]) -> list[tuple[Result, Result]]:
    """Of those without a seed, only the first if nothing tells them apart."""
    unseeded = [pair for pair in pairs if pair[0].seed is None]
    if len({tuple(map(_metrics_of, pair)) for pair in unseeded}) == 1:
        return [pair for pair in pairs if pair[0].seed is not None] + unseeded[:1]
    return pairs


def _difference(result: Result, base: Result, metric: str) -> Any:
    value, other = getattr(result, metric), getattr(base, metric)
    return None if value is None or other is None else value - other


def check_baseline(baseline: str | None, strategies: Iterable[str]) -> None:
    labels = list(dict.fromkeys(strategies))
    if baseline is not None and baseline not in labels:
        raise ValueError(
            f"the baseline {baseline!r} must be one of the strategies: {', '.join(labels)}"
        )


def _interval(values: list[float]) -> tuple[float | None, float | None, float | None]:
    if len(values) < 2:
        return float(values[0]) if values else None, None, None
    middle = float(mean(values))
    margin = _students_t(len(values) - 1) * stdev(values) / sqrt(len(values))
    return middle, middle - margin, middle + margin


@cache
def _students_t(freedom: int) -> float:
    """The t that has 95% of the distribution between -t and t, by bisection on its angle.

    >>> [round(_students_t(freedom), 3) for freedom in (1, 2, 19, 1000)]
    [12.706, 4.303, 2.093, 1.962]
    """
    low, high = 0.0, pi / 2
    for _ in range(55):
        angle = (low + high) / 2
        low, high = (angle, high) if _mass_within(angle, freedom) < 0.95 else (low, angle)
    return sqrt(freedom) * tan(low)


def _mass_within(angle: float, freedom: int) -> float:
    """The share of Student's distribution between -t and t, where t = sqrt(freedom) * tan(angle).

    For whole degrees of freedom, this is a finite series in the cosine's odd or even powers.
    """
    odd = freedom % 2
    series, term = 0.0, cos(angle) ** odd
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / pi * (angle + sin(angle) * series) if odd else sin(angle) * series
