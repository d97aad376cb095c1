"""Lay the figure out: a row for each workload, with its strips beside its trade-off."""

from matplotlib.figure import Figure

from bankalloc._output import shortened
from bankalloc.study._metrics import Result
from bankalloc.study._plot._strips import draw_strips
from bankalloc.study._plot._tradeoff import draw_tradeoff, legend_for, styles_for

_MOST_STRIPS = 12  # For a workload. A longer sweep shows some, evenly spaced.


def draw(results: list[Result]) -> Figure:
    rows: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        rows.setdefault(result.workload, {}).setdefault(result.strategy, []).append(result)
    strategies = list(dict.fromkeys(result.strategy for result in results))
    labels, titles, styles = shortened(strategies, 26), shortened(rows, 70), styles_for(strategies)
    handles, names = legend_for(styles, any(r.affinity_floor is not None for r in results))

    row_height = max(0.42 * min(len(strategies), _MOST_STRIPS) + 0.8, 2.5)
    height = row_height * len(rows) + 0.5 + 0.22 * -(-len(handles) // 4)
    figure = Figure(figsize=(10, height), layout="constrained")
    panels = figure.subplots(len(rows), 2, width_ratios=(5, 3), squeeze=False)
    for (strips, tradeoff), (workload, row) in zip(panels, rows.items(), strict=True):
        firsts = [runs[0] for runs in row.values()]
        title = f"{titles[workload]} ({firsts[0].source})"
        if len(firsts) > _MOST_STRIPS:
            title += f", {_MOST_STRIPS} of {len(firsts)} strategies"
            last = _MOST_STRIPS - 1
            firsts = [firsts[round(n * (len(firsts) - 1) / last)] for n in range(_MOST_STRIPS)]
        strips.set_title(title, loc="left", fontweight="bold")
        draw_strips(strips, firsts, labels)
        draw_tradeoff(tradeoff, row, styles)
    figure.suptitle(
        "Simulated bank loads. A strip has a line for each bank, from 0 down: one shade is even."
    )
    figure.legend(handles, names, loc="outside lower center", ncols=4, frameon=False)
    return figure
