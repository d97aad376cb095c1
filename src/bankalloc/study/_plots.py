"""Check a figure's target, and write it whole or not at all."""

import os
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bankalloc.formats._output import FilePath, check_writable, replacing
from bankalloc.study._bench import BenchResult
from bankalloc.study._captions import (
    axis_settings,
    caveats,
    differences,
    setting_notes,
    with_short_names,
)
from bankalloc.study._metrics import Result
from bankalloc.study._summary import Conditions, conditions_of, is_sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# This metadata leaves the date out of each format, so that a figure repeats byte for byte.
_METADATA: dict[str, Any] = {"png": None, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_MAX_ROWS = 48
_MAX_HEIGHT = 30_000  # A PNG is at most this many pixels tall.
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bankalloc",
}


def check_target(path: FilePath | None) -> str:
    """Return the format that `path` asks for.

    Raise what would stop `plot`, before any work is done.
    """
    try:
        import_module("matplotlib")
    except ImportError:
        raise ImportError('plots need matplotlib: pip install "bankalloc[plot]"') from None
    if path is None:
        return "png"  # A notebook shows that.
    format = Path(path).suffix.lower()[1:]
    failure = f"cannot plot to {os.fspath(path)}"
    if format not in _METADATA:
        raise ValueError(f"{failure}: its name must end in .pdf, .png or .svg")
    if not Path(path).parent.is_dir():
        raise ValueError(f"{failure}: there is no such folder")
    check_writable(path)
    return format


def check_rows(conditions: list[Conditions]) -> None:
    """Refuse a comparison whose figure would be too long to draw or to read."""
    rows: set[object] = {each.workload for each in conditions}
    if is_sweep(conditions):
        unlike = differences(conditions)
        on_axis = axis_settings(unlike)
        rows = {
            (each.workload, *(value for name, value in settings.items() if name not in on_axis))
            for each, settings in unlike.items()
        }
    if len(rows) > _MAX_ROWS:
        raise ValueError(
            f"the figure would have {len(rows):,} rows, and the limit is {_MAX_ROWS}:"
            " plot fewer workloads, or sweep fewer settings"
        )


def plot(
    results: Iterable[Result] | Iterable[BenchResult], path: FilePath | None = None
) -> "Figure":
    """Draw a figure of `compare(..., history=True)` or of `bench`. It shows in a notebook.

    With `path`, it is also saved as PNG, SVG or PDF. It needs the extra `plot`. With several seeds,
    the loads are the first seed's, the points are means and a peak is the highest. If a workload
    ran on several devices or waits, the figure has curves over those, and needs no `history`.
    """
    format = check_target(path)
    rows: list[Any] = list(results)
    if not rows:
        raise ValueError("there are no results to plot")
    of_bench = isinstance(rows[0], BenchResult)
    conditions = [] if of_bench else list(map(conditions_of, rows))
    check_rows(conditions)
    of_sweep = is_sweep(conditions)
    if not (of_bench or of_sweep) and any(
        result.peak_live and not result.history for result in rows
    ):
        raise ValueError("a plot needs the loads over time: call compare with history=True")

    if of_bench:
        notes = [rows[0]._table]
    else:
        rows[:], mixes = with_short_names(rows)
        notes = [" ".join(setting_notes(rows)), *mixes, *caveats(rows)]

    import matplotlib.style

    from bankalloc.study._figures import draw, draw_bench, draw_sweep, with_drawable_names

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        if format == "svg":  # Its text stays text, for the viewer's fonts to draw.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        else:
            rows = with_drawable_names(rows)
        figure = (draw_bench if of_bench else draw_sweep if of_sweep else draw)(rows, notes)
        dpi = min(110, _MAX_HEIGHT / figure.get_figheight())
        figure.set_dpi(dpi)
        if path is not None:
            with replacing(path) as file:
                figure.savefig(file, format=format, dpi=dpi, metadata=_METADATA[format])
    return figure
