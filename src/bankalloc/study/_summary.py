"""Find which results belong together, and give their means over the seeds, with intervals."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass, fields
from functools import cache
from math import cos, pi, sin, sqrt, tan
from operator import attrgetter
from statistics import mean, stdev
from typing import NamedTuple

from bankalloc._core.arguments import Keywords
from bankalloc.sim._geometry import Geometry
from bankalloc.study._metrics import METRICS, Result
from bankalloc.study._settings import Weight

_metrics_of = attrgetter(*METRICS)
GEOMETRY_FIELDS = [each.name for each in fields(Geometry)]

# Tables and figures show these metrics at their worst over the seeds.
WORST_OF = {
    "peak_bank_load": max,
    "peak_cq_bank_load": max,
    "min_reuse_distance": min,
    "min_reuse_seconds": min,
}


@dataclass(frozen=True)
class Summary:
    """A summary has a metric's mean over `runs` runs. `low` and `high` bound its 95% interval.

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

    def settings(self) -> Keywords:
        """Return the geometry's fields, the wait and the weight.

        Masks are as the flags take them.
        """
        found = {name: getattr(self.geometry, name, None) for name in GEOMETRY_FIELDS}
        masks = {k: ",".join(map(hex, v)) for k, v in found.items() if isinstance(v, tuple)}
        return found | masks | {"time_wait": self.time_wait, "weight": self.weight}


def conditions_of(result: Result | Summary) -> Conditions:
    return Conditions(result.workload, result.geometry, result.time_wait, result.weight)


def is_sweep(conditions: Collection[Conditions]) -> bool:
    """Return whether some workload ran on several devices or waits."""
    return len(set(conditions)) > len({each.workload for each in conditions})


def summarize(
    results: Iterable[Result], metric: str = "imbalance", *, baseline: str | None = None
) -> list[Summary]:
    """Return the mean and Student's 95% interval for each workload and strategy. None is skipped.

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
        known = []
        for result, base in pairs:
            value = getattr(result, metric)
            origin = 0 if baseline is None else getattr(base, metric)
            if value is not None and origin is not None:
                known.append(value - origin)
        summaries.append(_summary(each, strategy, known))
    return summaries


def shown_summaries(results: Iterable[Result], metric: str) -> list[Summary]:
    """Return what a table or a figure shows of a metric. That is usually what `summarize` gives.

    But a cache must hold the highest peak, and one early reuse is a risk, so those metrics have the
    worst value in place of the mean.
    """
    if metric not in WORST_OF:
        return summarize(results, metric)
    summaries = []
    for (each, strategy), runs in _cells(results).items():
        known = [value for run in runs.values() if (value := getattr(run, metric)) is not None]
        worst = [WORST_OF[metric](known)] if known else []
        summaries.append(_summary(each, strategy, worst))
    return summaries


def _cells(results: Iterable[Result]) -> dict[tuple[Conditions, str], dict[str, Result]]:
    """Return, for each cell of a table, its runs by the key that pairs them with another's."""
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
    """Return the pairs.

    Of those without a seed, keep only the first if nothing tells them apart.
    """
    unseeded = [pair for pair in pairs if pair[0].seed is None]
    if len({tuple(map(_metrics_of, pair)) for pair in unseeded}) == 1:
        return [pair for pair in pairs if pair[0].seed is not None] + unseeded[:1]
    return pairs


def check_baseline(baseline: str | None, strategies: Iterable[str]) -> None:
    labels = list(dict.fromkeys(strategies))
    if baseline is not None and baseline not in labels:
        raise ValueError(
            f"the baseline {baseline!r} must be one of the strategies: {', '.join(labels)}"
        )


def _summary(conditions: Conditions, strategy: str, values: list[float]) -> Summary:
    middle = float(mean(values)) if values else None
    low = high = None
    if middle is not None and len(values) > 1:
        margin = _students_t(len(values) - 1) * stdev(values) / sqrt(len(values))
        low = middle - margin
        high = middle + margin
    return Summary(
        strategy=strategy, runs=len(values), mean=middle, low=low, high=high, **conditions._asdict()
    )


@cache
def _students_t(freedom: int) -> float:
    """Return the t that has 95% of the distribution between -t and t, by bisection on its angle.

    >>> [round(_students_t(freedom), 3) for freedom in (1, 2, 19, 1000)]
    [12.706, 4.303, 2.093, 1.962]
    """
    low = 0.0
    high = pi / 2
    for _ in range(55):
        angle = (low + high) / 2
        low, high = (angle, high) if _mass_within(angle, freedom) < 0.95 else (low, angle)
    return sqrt(freedom) * tan(low)


def _mass_within(angle: float, freedom: int) -> float:
    """Return the share of Student's distribution within t = sqrt(freedom) * tan(angle) of 0.

    For whole degrees of freedom, this is a finite series in the cosine's odd or even powers.
    """
    odd = freedom % 2
    series = 0.0
    term = cos(angle) ** odd
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / pi * (angle + sin(angle) * series) if odd else sin(angle) * series
