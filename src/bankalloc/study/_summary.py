"""Means over seeds, with intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import cos, pi, sin, sqrt, tan
from statistics import mean, stdev

from bankalloc._stored import pickled_by_name
from bankalloc.study._metrics import METRICS, Result


@pickled_by_name("study")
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


def summarize(
    results: Iterable[Result], metric: str = "imbalance", *, baseline: str | None = None
) -> list[Summary]:
    """The mean and Student's 95% interval for each workload and strategy. None is skipped.

    With `baseline`, the label of one of the strategies, the figures are of the differences:
    each strategy minus the baseline, on the same seed.
    """
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}: use one of {', '.join(METRICS)}")
    cells: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        cells.setdefault((result.workload, result.strategy), []).append(result)
    check_baseline(baseline, [strategy for _, strategy in cells])

    summaries = []
    for (workload, strategy), runs in cells.items():
        values = [(run.seed, getattr(run, metric)) for run in runs]
        bases = dict.fromkeys((seed for seed, _ in values), 0)
        if baseline is not None:
            bases = {run.seed: getattr(run, metric) for run in cells.get((workload, baseline), [])}
        kept = [each - bases[seed] for seed, each in values if None not in (each, bases.get(seed))]
        summaries.append(Summary(workload, strategy, len(kept), *_interval(kept)))
    return summaries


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
    """For whole degrees of freedom this is a finite series in the powers of the cosine."""
    odd = freedom % 2
    series, term = 0.0, cos(angle) ** odd
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / pi * (angle + sin(angle) * series) if odd else sin(angle) * series
