"""Draw the figures. This is the only module that imports matplotlib when it is loaded.

A comparison has a row for each workload. On the left, each strategy has a strip that shows every
bank's load over time, and beside that a bar for its peak. On the right, each is a point of
imbalance against affinity.

A sweep over devices or waits has three panels a row, in which each strategy is a curve.

A benchmark has four panels, each with a bar for every allocator at every fill and wait.
"""

from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from itertools import cycle
from math import ceil
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from bankalloc._core import ENGINE
from bankalloc._core.arguments import Keywords
from bankalloc.formats._output import printable, shortened
from bankalloc.formats._source import warn
from bankalloc.study._bench import BenchResult, setting_of
from bankalloc.study._captions import Differences, axis_settings, differences_of, seed_count
from bankalloc.study._metrics import Result, Results
from bankalloc.study._summary import Conditions, conditions_of, shown_summaries, summarize

Style = Keywords  # These are for matplotlib.
Runs = dict[str, Results]  # This has the results of each strategy, one for each seed.
Families = dict[str, "Series"]
Labels = dict[str, str]  # This has the short name of each strategy.

_MAX_STRIPS = 12  # A workload has at most so many. A longer sweep shows some, evenly spaced.
_MAX_TALL_ROWS = 4
_GAP = 0.16  # This part of each strip's room stays empty.
# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
# Each series also has its own marker, which is hollow so that none is hidden.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000")
_MARKERS = "osD^vP*X<>"
_FLOOR: Style = {"color": "#666666", "linestyle": "--", "linewidth": 1}
# This draws an imbalance that holds at any affinity.
_LEVEL: Style = {"linestyle": ":", "linewidth": 1.8, "marker": ""}
_WHOLE: Style = {"clip_on": False, "in_layout": False}  # A marker on a panel's edge is drawn whole.
_BESIDE_A_POINT: Style = {
    "xytext": (-5, 4),
    "textcoords": "offset points",
    "ha": "right",
    "size": 8,
}
# A sweep's values are written beside its points if their affinities differ by this much.
_NOTE_WIDTH = 0.09

_MAX_TICKS = 8
_AXIS_LABELS = {
    "imbalance": "imbalance by {}: busiest bank\nover an even share (1.00 is best)",
    "peak_bank_load": "peak: most QPs in one bank\n(sizes its cache)",
    "affinity": "affinity: live QPs in a bank beside\ntheir CQs' (higher is better)",
}

# Each panel of a benchmark has a metric, a title, and the decimals on its bars.
_BENCH_PANELS = [
    ("imbalance", "Imbalance (1.00 is best)", 2),
    ("min_reuse_distance", "Reuse distance, in IDs (higher is safer)", 0),
    ("ns_per_pair", "Time for a free and an alloc, in ns", 0),
    ("bytes_per_id", "Memory for each live ID, in bytes", 1),
]


class NotebookFigure(Figure):
    """A notebook shows a plain `Figure` only after pyplot has been used, and this one always."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=self.dpi)
        return image.getvalue()


def _new_figure(width: float, height: float) -> Figure:
    return NotebookFigure(figsize=(width, height), layout="constrained")


def with_drawable_names(results: list[Any]) -> list[Any]:
    """Return the results, with an escape for each character that the font lacks.

    It warns of those.
    """
    font = get_font(findfont(FontProperties()))
    keys = ["allocator"] if isinstance(results[0], BenchResult) else ["workload", "strategy"]
    names = {getattr(result, key): None for result in results for key in keys}
    shown = {name: printable(name, lambda char: font.get_char_index(ord(char))) for name in names}
    if lacking := [printable(name) for name in names if printable(shown[name]) != printable(name)]:
        warn(
            f"the plot's font cannot draw {', '.join(lacking[:5])}, so the missing characters are"
            " written as escapes; an .svg file keeps them"
        )
    return [replace(each, **{key: shown[getattr(each, key)] for key in keys}) for each in results]


def draw(results: Results, notes: Sequence[str] = ()) -> Figure:
    rows: dict[str, Runs] = {}
    for result in results:
        rows.setdefault(result.workload, {}).setdefault(result.strategy, []).append(result)
    strategies = list(dict.fromkeys(result.strategy for result in results))
    labels = shortened(strategies, 26)
    titles = shortened(rows, 70)
    styles = _styles_for(strategies)
    for name in _without_affinity(results) & styles.keys():
        styles[name].style.update(_LEVEL)

    unlike = differences_of(results)
    is_compact = len(rows) > _MAX_TALL_ROWS  # The rows are then low, and share their axes' labels.
    row_height = max(0.42 * min(len(strategies), _MAX_STRIPS) + 0.8, 0.13 * len(strategies), 3.1)
    row_height *= 0.5 if is_compact else 1
    height = row_height * len(rows) + 0.5 + 0.2 * (ceil((len(styles) + 1) / 4) + len(notes))
    figure = _new_figure(11, height)
    grid = figure.add_gridspec(len(rows), 3, width_ratios=(9, 3, 6))
    for place, (workload, row) in enumerate(rows.items()):
        strips, tradeoff, peaks = (figure.add_subplot(grid[place, n]) for n in (0, 2, 1))
        _draw_peaks(peaks, row, styles, labels)
        firsts = [runs[0] for runs in row.values()]
        title = _row_title(titles[workload], firsts[0], unlike[conditions_of(firsts[0])])
        if len(firsts) > _MAX_STRIPS:
            title += f", {_MAX_STRIPS} of {len(firsts)} strategies"
            last = _MAX_STRIPS - 1
            firsts = [firsts[round(n * (len(firsts) - 1) / last)] for n in range(_MAX_STRIPS)]
        strips.set_title(title, loc="left", fontweight="bold")
        _draw_strips(strips, firsts, labels)
        _draw_tradeoff(tradeoff, row, styles)
        if is_compact:
            tradeoff.set_ylabel(f"imbalance\nby {firsts[0].weight}")
            if place < len(rows) - 1:
                peaks.set_xlabel("")
                tradeoff.set_xlabel("")
    how_to_read = "A strip has a line for each bank, from 0 down: one shade is even."
    how_to_read += " It shows the first seed." if seed_count(results) > 1 else ""
    _annotate(figure, results, [*notes, how_to_read], {n: each.style for n, each in styles.items()})
    return figure


def draw_sweep(results: Results, notes: Sequence[str] = ()) -> Figure:
    unlike = differences_of(results)
    on_axis, ticks, places = _x_axis(unlike)
    titles = shortened(dict.fromkeys(result.workload for result in results), 70)
    # The key is the title, with the settings that are not on the axis.
    rows: dict[str, Results] = {}
    for result in results:
        others = {n: each for n, each in unlike[conditions_of(result)].items() if n not in on_axis}
        rows.setdefault(_row_title(titles[result.workload], result, others), []).append(result)
    strategies = dict.fromkeys(result.strategy for result in results)
    styles = {name: _style(n, curve=True) for n, name in enumerate(strategies)}

    figure = _new_figure(10, 2.6 * len(rows) + 0.8 + 0.2 * len(notes))
    grid = figure.subplots(len(rows), 3, squeeze=False)
    first_rows: dict[str, Any] = {}  # A workload's other rows share the scales of its first.
    for panels, (title, row) in zip(grid, rows.items(), strict=True):
        panels[0].set_title(title, loc="left", fontweight="bold")
        weights = " or ".join(dict.fromkeys(result.weight for result in row))
        _draw_curve(panels[0], summarize(row, "affinity_floor"), places, _FLOOR)
        first_row = first_rows.setdefault(row[0].workload, panels)
        for panel, above, (metric, label) in zip(
            panels, first_row, _AXIS_LABELS.items(), strict=True
        ):
            panel.sharey(above)
            summaries = shown_summaries(row, metric)
            for name, style in styles.items():
                _draw_curve(panel, [s for s in summaries if s.strategy == name], places, style)
            panel.set_xticks(list(ticks), ticks.values())
            panel.set(xlabel=" / ".join(on_axis), ylabel=label.format(weights))
            panel.set_xlim(-0.3, max(places.values()) + 0.3)
    # This comes last, because a limit ends the scaling of the rows that share it.
    for _, peak, affinity in grid:
        peak.set_ylim(bottom=0)
        affinity.set_ylim(-0.06, 1.06)
        affinity.yaxis.set_major_formatter(PercentFormatter(1))
    _annotate(figure, results, notes, styles)
    return figure


def _x_axis(
    unlike: Differences,
) -> tuple[list[str], dict[int, str], dict[Conditions, int]]:
    """Return the settings that are on the axis, the ticks, and each run's place."""
    first, *_ = names = axis_settings(unlike)
    steps = {row[first]: row for row in unlike.values()}
    order = list(steps) if None in steps else sorted(steps)
    shown = range(0, len(order), ceil(len(order) / _MAX_TICKS))
    ticks = {x: " / ".join(str(steps[order[x]][n]) for n in names) for x in shown}
    return names, ticks, {each: order.index(row[first]) for each, row in unlike.items()}


def _draw_curve(
    panel: Axes, summaries: list[Any], places: dict[Conditions, int], style: Style
) -> None:
    """Draw one strategy's means.

    Of several means at one place, as the strategies' floors are, it draws the lowest.
    """
    known = sorted([each for each in summaries if each.mean is not None], key=lambda s: -s.mean)
    points = dict(sorted({places[conditions_of(each)]: each for each in known}.items()))
    panel.plot(list(points), [each.mean for each in points.values()], **style, **_WHOLE)
    for x, each in points.items():
        if each.high is not None:
            panel.vlines(x, each.low, each.high, style["color"], linewidth=1)


def _row_title(name: str, result: Result, settings: Keywords) -> str:
    return ", ".join([f"{name} ({result.source})", *(f"{n}: {v}" for n, v in settings.items())])


def _annotate(
    figure: Figure, results: Results, notes: Sequence[str], styles: dict[str, Style]
) -> None:
    """Add the title, whose first line ends with the first note, and the legend."""
    lines = [f"Simulated bank loads. {printable(''.join(notes[:1]))}", *map(printable, notes[1:])]
    seeds = seed_count(results)
    if seeds > 1:
        lines.append(f"Means of {seeds} seeds, with bars for 95% intervals. A peak is the highest.")
    figure.suptitle("\n".join(fill(line, 125, break_on_hyphens=False) for line in lines))
    if any(result.affinity_floor is not None for result in results):
        styles = styles | {"affinity floor": _FLOOR}
    handles = [Line2D([], [], **each) for each in styles.values()]
    names = shortened(styles, 30)
    figure.legend(handles, list(names.values()), loc="outside lower center", ncols=4, frameon=False)


def draw_bench(results: list[BenchResult], notes: Sequence[str]) -> Figure:
    settings = list(dict.fromkeys(map(setting_of, results)))
    names = shortened(dict.fromkeys(result.allocator for result in results), 26)
    figure = _new_figure(10, 2 * len(settings) * (0.11 * len(names) + 0.1) + 2.2)
    panels = figure.subplots(2, 2, sharey=True).flat
    for panel, (metric, title, decimals) in zip(panels, _BENCH_PANELS, strict=True):
        start = 1 if metric == "imbalance" else 0
        for result in results:
            order = list(names).index(result.allocator)
            y = settings.index(setting_of(result)) + 0.8 * (order + 0.5) / len(names)
            length = getattr(result, metric)
            text = "-" if length is None else f"{length:,.{decimals}f}"
            alpha = 1.0
            if length is None and metric == "min_reuse_distance":
                length = result.pairs
                text = f"none in {length:,}"
                alpha = 0.35
            colour = _COLOURS[order % len(_COLOURS)]
            width = (length or start) - start
            bar = panel.barh(y, width, 0.75 / len(names), start, color=colour, alpha=alpha)
            panel.bar_label(bar, [text], padding=2, fontsize=7)
        panel.set_title(title, loc="left", fontweight="bold")
        if metric in ("min_reuse_distance", "bytes_per_id"):
            panel.set_xscale("symlog", linthresh=1)
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.margins(x=0.25)
        panel.set(xlim=(start, None), ylim=(len(settings) - 0.1, -0.1))
        panel.set_yticks(np.arange(0.4, len(settings)), settings)
    patches = [Patch(color=colour) for _, colour in zip(names, cycle(_COLOURS))]
    figure.legend(patches, list(names.values()), loc="outside lower center", ncols=6, frameon=False)
    where = f"{notes[0]}on the {ENGINE} engine"
    figure.suptitle(f"What banking buys (above) and costs (below): {where}")
    return figure


def _draw_strips(panel: Axes, results: Results, labels: Labels) -> None:
    """Draw the strips. They share one scale of colour, so the darkest line is the busiest bank."""
    most = max((max(loads) for result in results for _, loads in result.history), default=1)
    scale = Normalize(0, most)
    mesh = None
    for place, result in enumerate(results):
        if result.history:
            by_bank = np.transpose([loads for _, loads in result.history])
            rows = place + np.linspace(_GAP / 2, 1 - _GAP / 2, len(by_bank) + 1)
            mesh = panel.pcolormesh(
                _edges(result), rows, by_bank, norm=scale, cmap="magma_r", rasterized=True
            )
    if mesh is not None:
        ticks = MaxNLocator(4, integer=True)
        panel.figure.colorbar(mesh, ax=panel, ticks=ticks, label="live QPs", pad=0.015)
    panel.set_ylim(len(results), 0)
    panel.set_yticks(np.arange(0.5, len(results)), [labels[r.strategy] for r in results])
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)
    by_events = results[0].weight == "events"
    panel.set_xlabel("events" if by_events else "seconds")
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=by_events))
    if by_events:
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_peaks(panel: Axes, row: Runs, series: Families, labels: Labels) -> None:
    """Draw a bar for each peak.

    Each bar is beside its strategy's strip. If some have none, the bars are named.
    """
    colours = {name: style["color"] for members, style in series.values() for name in members}
    for place, (strategy, runs) in enumerate(row.items()):
        peak = shown_summaries(runs, "peak_bank_load")[0].mean
        if peak is not None:
            bar = panel.barh(place + 0.5, peak, 0.5, color=colours[strategy])
            panel.bar_label(bar, [f"{peak:,.0f}"], padding=2)
    named = row if len(row) > _MAX_STRIPS else {}
    panel.set_yticks(np.arange(0.5, len(named)), [labels[name] for name in named], size=7)
    panel.set_ylim(len(row), 0)
    panel.margins(x=0.35)
    panel.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    panel.set_xlabel(_AXIS_LABELS["peak_bank_load"])


def _edges(result: Result) -> list[float]:
    """Return where each sample begins, and where the last one ends."""
    if result.history_times:
        return list(result.history_times)
    return [*(events for events, _ in result.history), result.history[-1][0] + 1]


class Series(NamedTuple):
    """A series has the strategies that differ in one option's value alone, each with that value."""

    members: dict[str, str]
    style: Style


def _without_affinity(results: Results) -> set[str]:
    """Return the strategies whose affinity is unknown, as `actual`'s is, unless all are."""
    known = {result.strategy for result in results if result.affinity is not None}
    return {result.strategy for result in results} - known if known else set()


def _styles_for(strategies: list[str]) -> Families:
    families: dict[str, dict[str, str]] = {}
    for strategy in strategies:
        family, value = _family(strategy, strategies)
        families.setdefault(family, {})[strategy] = value
    return {
        family: Series(members, _style(n, curve=len(members) > 1))
        for n, (family, members) in enumerate(families.items())
    }


def _style(n: int, curve: bool) -> Style:
    return {
        "color": _COLOURS[n % len(_COLOURS)],
        "marker": _MARKERS[n % len(_MARKERS)],
        "markerfacecolor": "none",
        "markeredgewidth": 1.4,
        "linestyle": "-" if curve else "",
        "linewidth": 1,
    }


def _draw_tradeoff(panel: Axes, row: Runs, series: Families) -> None:
    """Draw imbalance against affinity.

    Where there is no affinity, the strategies stand side by side.
    """
    results = [run for runs in row.values() for run in runs]
    affinity, imbalance, floor = (
        {each.strategy: each for each in summarize(results, metric) if each.mean is not None}
        for metric in ("affinity", "imbalance", "affinity_floor")
    )
    places = {strategy: place for place, strategy in enumerate(row)}
    for family, (members, style) in series.items():
        points: list[tuple[Any, Any, str]] = []
        for strategy in filter(imbalance.__contains__, members):
            y: Any = imbalance[strategy]
            if (affinity and strategy not in affinity) or not style["marker"]:
                panel.axhline(y.mean, **style | _LEVEL)
                continue
            x: Any = affinity.get(strategy)
            at = x.mean if x else places[strategy]
            points.append((at, y.mean, members[strategy]))
            if y.high is not None:
                panel.vlines(at, y.low, y.high, style["color"], linewidth=1)
            if x and x.high is not None:
                panel.hlines(y.mean, x.low, x.high, style["color"], linewidth=1)
        panel.plot(
            [x for x, _, _ in points],
            [y for _, y, _ in points],
            label=printable(family),
            **style,
            **_WHOLE,
        )
        noted = -1.0
        for x, y, value in sorted(points):
            if value and x - noted > _NOTE_WIDTH:
                panel.annotate(printable(value), (x, y), color=style["color"], **_BESIDE_A_POINT)
                noted = x

    floors = [each.mean for each in floor.values() if each.mean]
    if floors:
        panel.axhline(min(floors), label="floor", **_FLOOR)
    top = max(panel.dataLim.y1, 1.1)
    panel.set_ylim(1 - 0.05 * (top - 1), top + 0.12 * (top - 1))
    panel.set_ylabel(_AXIS_LABELS["imbalance"].format(results[0].weight))
    if affinity:
        panel.set_xlim(-0.05, 1.05)
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        panel.set_xlabel(_AXIS_LABELS["affinity"])
    else:
        panel.set_xlim(-0.5, len(row) - 0.5)
        panel.set_xticks([])
        panel.set_xlabel("strategies (no affinity to show)")


def _family(strategy: str, strategies: list[str]) -> tuple[str, str]:
    """Return a strategy's label without the last value that a sweep varies, and that value."""
    parts = strategy.split(":")
    for place in reversed(range(len(parts))):
        key, is_option, value = parts[place].partition("=")
        before = ":".join([*parts[:place], f"{key}="])
        after = parts[place + 1 :]
        others = (other for other in strategies if other != strategy and other.startswith(before))
        if is_option and any(other.split(":")[place + 1 :] == after for other in others):
            return ":".join([f"{before}...", *after]), value
    return strategy, ""
