"""Draw a comparison: each bank's load over time, and imbalance by workload."""

import os
import textwrap
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bankalloc.formats._output import printable, replacing
from bankalloc.study._metrics import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

# Okabe and Ito's colours. Dashes and markers say again what colour says.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000", "#999999")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^vP*X<>"
_STYLE: Any = {
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bankalloc",
}

_Grid = dict[str, dict[str, Result]]


def check_target(path: str | os.PathLike[str]) -> str:
    """The format that `path` asks for. Raises what would stop `plot`, before any work is done."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg"):
        raise ValueError(f"cannot plot to {os.fspath(path)}: its name must end in .png or .svg")
    if not Path(path).parent.is_dir():
        raise ValueError(f"cannot plot to {os.fspath(path)}: there is no such folder")
    try:
        import_module("matplotlib")
    except ImportError:
        raise ImportError('plots need matplotlib: pip install "bankalloc[plot]"') from None
    return suffix[1:]


def plot(results: Iterable[Result], path: str | os.PathLike[str]) -> None:
    """Save a figure of `compare(..., history=True)` as PNG or SVG. Needs the extra `plot`."""
    format = check_target(path)
    grid: _Grid = {}
    for result in results:
        if result.peak_live and not result.history:
            raise ValueError("a plot needs the loads over time: call compare with history=True")
        grid.setdefault(result.workload, {})[result.strategy] = result
    if not grid:
        raise ValueError("there are no results to plot")

    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _draw(grid)
        with replacing(path) as file:
            metadata = {"Date": None} if format == "svg" else None
            figure.savefig(file, format=format, dpi=110, metadata=metadata)


def _draw(grid: _Grid) -> "Figure":
    from matplotlib.figure import Figure

    strategies = list(dict.fromkeys(name for row in grid.values() for name in row))
    heights = (1.5 * len(grid) + 1.2, (0.14 * len(strategies) + 0.15) * len(grid) + 1.3)
    width = max(1.7 * len(strategies) + 1, 8)
    figure = Figure(figsize=(width, sum(heights)), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).flat
    _draw_loads(top, grid, strategies)
    _draw_imbalance(bottom, grid, strategies)
    return figure


def _draw_loads(figure: "SubFigure", grid: _Grid, strategies: list[str]) -> None:
    rows = figure.subplots(len(grid), len(strategies), sharex="row", sharey="row", squeeze=False)
    for panels, row in zip(rows, grid.values(), strict=True):
        for panel, strategy in zip(panels, strategies, strict=True):
            if strategy in row:
                _draw_banks(panel, row[strategy])
        panels[0].set_ylabel(_workload_label(row))
        panels[0].set_ylim(bottom=0)
    for panel, strategy in zip(rows[0], strategies, strict=True):
        panel.set_title(_label(strategy), fontsize=11)
    for panel in rows[-1]:
        panel.set_xlabel("events")
    figure.suptitle("Live QPs in each bank (simulated): lines that coincide mean even banks")
    lines = max((panel.lines for panel in rows.flat), key=len)
    if 0 < len(lines) <= len(_COLOURS):
        labels = [f"bank {bank}" for bank in range(len(lines))]
        style: Any = {"frameon": False, "columnspacing": 0.9, "handletextpad": 0.4, "fontsize": 9}
        figure.legend(list(lines), labels, loc="outside lower center", ncols=8, **style)


def _draw_banks(panel: "Axes", result: Result) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    times = [events for events, _ in result.history]
    for bank, loads in enumerate(zip(*(loads for _, loads in result.history), strict=True)):
        colour, dashes = _COLOURS[bank % len(_COLOURS)], _DASHES[bank % len(_DASHES)]
        panel.plot(times, loads, color=colour, linestyle=dashes, lw=1.1, drawstyle="steps-post")
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator(3, integer=True))
        axis.set_major_formatter(EngFormatter(sep=""))


def _draw_imbalance(figure: "SubFigure", grid: _Grid, strategies: list[str]) -> None:
    panel = figure.subplots()
    markers, worst = [], 2.0
    for place, strategy in enumerate(strategies):
        shift = 0.8 * ((place + 0.5) / len(strategies) - 0.5)
        values = [row[strategy].imbalance if strategy in row else None for row in grid.values()]
        xs = [value for value in values if value is not None]
        ys = [y + shift for y, value in enumerate(values) if value is not None]
        colour = _COLOURS[place % len(_COLOURS)]
        panel.hlines(ys, 1, xs, color=colour, lw=1)
        markers += panel.plot(xs, ys, _MARKERS[place % len(_MARKERS)], color=colour, clip_on=False)
        for x, y in zip(xs, ys, strict=True):
            style: Any = {"textcoords": "offset points", "va": "center", "fontsize": 8}
            panel.annotate(f"{x:.2f}", (x, y), (7, 0), **style)
        worst = max([worst, *xs])
    panel.set_xscale("log")
    ticks = [
        tick for tick in (1, 1.25, 1.5, 3, *(2**n for n in range(1, 13))) if tick < worst * 1.1
    ]
    panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panel.minorticks_off()
    panel.set_xlim(0.98, worst * 1.12)
    panel.set_ylim(len(grid) - 0.5, -0.5)
    panel.set_yticks(range(len(grid)), [_workload_label(row) for row in grid.values()])
    for y in range(0, len(grid), 2):
        panel.axhspan(y - 0.5, y + 0.5, color="#f2f2f2", zorder=0)
    panel.set_xlabel("busiest bank / even share, over the run (1 is best; log scale)")
    figure.suptitle("Imbalance by workload")
    labels = [_label(strategy) for strategy in strategies]
    figure.legend(markers, labels, loc="outside lower center", ncols=5, frameon=False)


def _workload_label(row: dict[str, Result]) -> str:
    result = next(iter(row.values()))
    return f"{_label(result.workload)}\n({result.source})"


def _label(name: str) -> str:
    return textwrap.fill(printable(name), 16, max_lines=3, placeholder="...")
