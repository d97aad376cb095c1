"""Imbalance against affinity: a point for each strategy, a curve for each sweep."""

from itertools import cycle
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from bankalloc._output import printable, shortened
from bankalloc.study._metrics import Result

# Okabe and Ito's colours. Markers say again what colour says, and are hollow so that none hides.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000")
_MARKERS = "osD^vP*X<>"
_FLOOR: Any = {"color": "#666666", "linestyle": "--", "linewidth": 1}
_NOTE_WIDTH = 0.09  # In affinity. A sweep's values are written beside it where they have room.


class Series(NamedTuple):
    """Strategies that differ in one option's value alone, each with that value."""

    members: dict[str, str]
    style: dict[str, Any]


def styles_for(strategies: list[str]) -> dict[str, Series]:
    families: dict[str, dict[str, str]] = {}
    for strategy in strategies:
        family, value = _family(strategy, strategies)
        families.setdefault(family, {})[strategy] = value
    return {
        family: Series(
            members,
            {"color": colour, "marker": marker, "markerfacecolor": "none", "markeredgewidth": 1.4}
            | {"linestyle": "-" if len(members) > 1 else "", "linewidth": 1},
        )
        for (family, members), colour, marker in zip(
            families.items(), cycle(_COLOURS), cycle(_MARKERS)
        )
    }


def legend_for(series: dict[str, Series], with_floor: bool) -> tuple[list[Line2D], list[str]]:
    handles = [Line2D([], [], **each.style) for each in series.values()]
    names = list(shortened(series, 30).values())
    if with_floor:
        return [*handles, Line2D([], [], **_FLOOR)], [*names, "floor at full affinity"]
    return handles, names


def draw_tradeoff(panel: Axes, row: dict[str, list[Result]], series: dict[str, Series]) -> None:
    """Without affinity, as on other bank counts, the strategies stand side by side instead."""
    affine = any(_mean(runs, "affinity") is not None for runs in row.values())
    places, top = {strategy: place for place, strategy in enumerate(row)}, 1.1
    for family, (members, style) in series.items():
        points = []
        for strategy in filter(row.__contains__, members):
            x = _mean(row[strategy], "affinity") if affine else places[strategy]
            if x is not None and (y := _mean(row[strategy], "imbalance")) is not None:
                points.append((x, y, members[strategy]))
                top = max(top, y)
        xs, ys = [x for x, _, _ in points], [y for _, y, _ in points]
        panel.plot(xs, ys, label=printable(family), clip_on=False, in_layout=False, **style)
        noted = -1.0
        for x, y, value in sorted(points):
            if value and x - noted > _NOTE_WIDTH:
                note: Any = {"textcoords": "offset points", "ha": "right", "color": style["color"]}
                panel.annotate(printable(value), (x, y), (-5, 4), fontsize=8, **note)
                noted = x

    floors = [floor for runs in row.values() if (floor := _mean(runs, "affinity_floor"))]
    if floors:
        panel.axhline(min(floors), label="floor", **_FLOOR)
    top = max([top, *floors])
    panel.set_ylim(1 - 0.05 * (top - 1), top + 0.12 * (top - 1))
    panel.set_ylabel("imbalance (lower is better)")
    if affine:
        panel.set_xlim(0, 1.04)
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        panel.set_xlabel("affinity (higher is better)")
    else:
        panel.set_xlim(-0.5, len(row) - 0.5)
        panel.set_xticks([])
        panel.set_xlabel("strategies (no affinity to show)")


def _family(strategy: str, strategies: list[str]) -> tuple[str, str]:
    """A strategy's label without the last value that a sweep varies, and that value."""
    parts = strategy.split(":")
    for place in reversed(range(len(parts))):
        key, is_option, value = parts[place].partition("=")
        before, after = ":".join([*parts[:place], f"{key}="]), parts[place + 1 :]
        others = (other for other in strategies if other != strategy and other.startswith(before))
        if is_option and any(other.split(":")[place + 1 :] == after for other in others):
            return ":".join([f"{before}...", *after]), value
    return strategy, ""


def _mean(runs: list[Result], metric: str) -> float | None:
    values = [value for run in runs if (value := getattr(run, metric)) is not None]
    return fmean(values) if values else None
