"""Heat strips: for each strategy, every bank's load over time."""

from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import EngFormatter, MaxNLocator

from bankalloc.study._metrics import Result

_GAP = 0.16  # Between strips, as a part of the room that each has.


def draw_strips(panel: Axes, results: list[Result], labels: dict[str, str]) -> None:
    """The strips share one scale of colour, so that the darkest line is the busiest bank."""
    most = max((max(loads) for result in results for _, loads in result.history), default=1)
    scale, mesh = Normalize(0, most), None
    for place, result in enumerate(results):
        if result.history:
            by_bank = list(zip(*(loads for _, loads in result.history), strict=True))
            step = (1 - _GAP) / len(by_bank)
            rows = [place + _GAP / 2 + bank * step for bank in range(len(by_bank) + 1)]
            mesh = panel.pcolormesh(
                _edges(result), rows, by_bank, norm=scale, cmap="magma_r", rasterized=True
            )
    if mesh is not None:
        ticks = MaxNLocator(4, integer=True)
        panel.figure.colorbar(mesh, ax=panel, ticks=ticks, label="live QPs in the bank", pad=0.015)
    panel.set_ylim(len(results), 0)
    panel.set_yticks([n + 0.5 for n in range(len(results))], [labels[r.strategy] for r in results])
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)
    panel.set_xlabel("seconds" if results[0].weight == "time" else "events")
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=results[0].weight != "time"))
    if results[0].weight != "time":
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def _edges(result: Result) -> list[float]:
    """Where each sample begins, and where the last one ends."""
    if result.history_times:
        return list(result.history_times)
    return [*(events for events, _ in result.history), result.history[-1][0] + 1]
