"""The table of ratios that `make bench` ends with."""

import platform
from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean, median

import bankalloc._freeset

COMPILED = not bankalloc._freeset.__file__.endswith(".py")
TARGETS = {
    "SortedList": 2,
    "bitarray": 2 if COMPILED else 0.85,
    "pyroaring": 2 if COMPILED else 0.85,
}

Key = tuple[object, ...]


class Figures:
    def __init__(self) -> None:
        self.laps: dict[Key, list[float]] = defaultdict(list)  # Nanoseconds, one for each lap.
        self.memory: dict[str, tuple[float, int]] = {}  # KiB held, and the target.
        self.replay: dict[int, tuple[float, int]] = {}  # Seconds and peak memory, by events.

    def rows(self, group: str) -> list[object]:
        return list(dict.fromkeys(key[1] for key in self.laps if key[0] == group))

    def ns(self, *key: object) -> float:
        return min(self.laps.get(key, [float("nan")]))

    def ratio(self, key: Key, base: Key) -> float:
        """The median over laps of one time by the other, which ran just beside it."""
        pairs = zip(self.laps.get(key, []), self.laps.get(base, []), strict=False)
        return median([time / other for time, other in pairs] or [float("nan")])


def report(figures: Figures) -> Iterator[str]:
    yield f"{'Compiled' if COMPILED else 'Pure Python'} build, Python {platform.python_version()}"
    for section in (_peers, _ida, _options, _stages, _device, _growth, _memory):
        lines = list(section(figures))
        if len(lines) > 1:
            yield from ["", *lines]


def _verdict(value: float, sign: str, target: float) -> str:
    met = value >= target if sign == ">=" else value <= target
    return f"{value:8.2f}   target {sign} {target:<5} {'met' if met else 'MISSED'}"


def _peers(figures: Figures) -> Iterator[str]:
    names, cells = ["bankalloc", *TARGETS, "empty calls"], figures.rows("peers")
    yield f"{'ns to free and allocate':<23}" + "".join(f"{name:>11} " for name in names).rstrip()
    for cell in cells:
        yield f"  {cell:<20}" + "".join(f"{figures.ns('peers', cell, n):>12.0f}" for n in names)
    for peer, target in TARGETS.items() if cells else ():
        ratios = [figures.ratio(("peers", c, peer), ("peers", c, "bankalloc")) for c in cells]
        label = f"speed over {peer}, geometric mean"
        yield f"  {label:<44}{_verdict(geometric_mean(ratios), '>=', target)}"


def _ida(figures: Figures) -> Iterator[str]:
    yield f"{'ns, BankAllocator and Ida':<26}{'banked':>8}{'Ida':>8}{'ratio':>8}"
    for row in figures.rows("ida"):
        banked, ida = ("ida", row, "BankAllocator"), ("ida", row, "Ida")
        times = f"{figures.ns(*banked):>8.0f}{figures.ns(*ida):>8.0f}"
        yield f"  {row:<24}{times}{figures.ratio(banked, ida):>8.2f}"


def _options(figures: Figures) -> Iterator[str]:
    yield "Time over the default"
    if figures.rows("among"):
        ratio = figures.ratio(("among", "pair"), ("among", "all"))
        yield f"  {'alloc(among=(2, 3))':<44}{_verdict(ratio, '<=', 1.7)}"
    for row in figures.rows("masks")[1:]:
        ratio = figures.ratio(("masks", row), ("masks", "none"))
        yield f"  {f'free and alloc, masks of {row}':<44}{ratio:8.2f}"


def _stages(figures: Figures) -> Iterator[str]:
    yield f"{'Stages of compare':<34}{'events/s':>10}"
    for stage in figures.rows("stage"):
        yield f"  {stage:<32}{1e9 / figures.ns('stage', stage):>10,.0f}"


def _device(figures: Figures) -> Iterator[str]:
    yield f"{'Replay of `mixed`':<26}{'ns/event':>8}{'over banked':>16}"
    for name in figures.rows("device"):
        ratio = figures.ratio(("device", name), ("device", "banked"))
        yield f"  {name:<24}{figures.ns('device', name):>8.0f}{ratio:>16.2f}"


def _growth(figures: Figures) -> Iterator[str]:
    yield "Growth in time"
    for reuse in figures.rows("live"):
        for live in (10_000, 100_000):
            ratio = figures.ratio(("live", reuse, 10 * live), ("live", reuse, live))
            yield f"  {f'{live:,} to {10 * live:,} live, {reuse}':<44}{_verdict(ratio, '<=', 1.5)}"
    for row in figures.rows("banks"):
        ratio = figures.ratio(("banks", row, 1024), ("banks", row, 8))
        yield f"  {f'8 to 1,024 banks, {row}':<44}{_verdict(ratio, '<=', 2)}"
    if figures.rows("blocks"):
        ratio = figures.ratio(("blocks", 5000), ("blocks", 500))
        yield f"  {'alloc_block, 500 to 5,000 calls':<44}{_verdict(ratio, '<=', 15)}"
    if figures.rows("optimum"):
        ratio = figures.ratio(("optimum", 200_000), ("optimum", 20_000))
        yield f"  {'optimum, 20,000 to 200,000 events':<44}{ratio:8.2f}"
    if figures.rows("close"):
        ratio = figures.ratio(("close", 100_000), ("close", 1000))
        yield f"  {'close_context, 1,000 to 100,000 other QPs':<44}{ratio:8.2f}"
    if len(figures.replay) == 2:
        ratio = figures.replay[1_000_000][0] / figures.replay[100_000][0]
        yield f"  {'replay, 100,000 to 1,000,000 events':<44}{_verdict(ratio, '<=', 12)}"


def _memory(figures: Figures) -> Iterator[str]:
    yield "Memory"
    for label, (kib, target) in figures.memory.items():
        yield f"  {f'{label}, KiB':<44}{_verdict(kib, '<=', target)}"
    if len(figures.replay) == 2:
        ratio = figures.replay[1_000_000][1] / figures.replay[100_000][1]
        yield f"  {'replay, 100,000 to 1,000,000 events, growth':<44}{_verdict(ratio, '<=', 1.5)}"
