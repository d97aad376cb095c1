"""The ratios that `make bench` ends with.

pytest-benchmark times one contestant after the other, and a busy machine can slow one of them
alone. So for the ratios, the contestants of a group run again and take turns in short laps.
"""

import gc
import platform
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import geometric_mean, median
from time import perf_counter_ns

import bankalloc

PEERS = ("SortedList", "bitarray", "pyroaring")


@dataclass
class Contestant:
    run: Callable
    setup: Callable | None
    per: int
    rounds: int
    laps: int
    target: str | None
    times: list[float] = field(default_factory=list)  # Nanoseconds an operation, for each lap.

    def lap(self) -> None:
        spent = []
        for _ in range(self.rounds):
            arguments, _ = self.setup() if self.setup else ((), {})
            start = perf_counter_ns()
            self.run(*arguments)
            spent.append(perf_counter_ns() - start)
        self.times.append(median(spent) / self.per)

    def over(self, other: "Contestant") -> float:
        """The median over the laps of this one's time by the other's, which ran beside it."""
        return median(ours / theirs for ours, theirs in zip(self.times, other.times, strict=True))


class Figures:
    def __init__(self) -> None:
        self.groups: dict[str, dict[str, Contestant]] = defaultdict(dict)
        self.memory: dict[str, tuple[float, str | None]] = {}  # A figure and its target.


def report(figures: Figures) -> Iterator[str]:
    yield f"The {bankalloc.ENGINE} engine, Python {platform.python_version()}"
    gc.freeze()  # Otherwise a collection charges one contestant for the others' objects.
    for title, group in figures.groups.items():
        first = next(iter(group.values()))
        for _ in range(first.laps):
            for contestant in group.values():
                contestant.lap()
        yield from ["", f"{title:<62}{'ns':>14}{'ratio':>9}"]
        for name, each in group.items():
            verdict = _verdict(each.over(first), None if each is first else each.target)
            yield f"  {name:<60}{min(each.times):>14,.0f}{verdict}"
    yield from _against_peers(figures)
    if figures.memory:
        yield from ["", "Memory"]
        yield from (f"  {label:<74}{_verdict(*each)}" for label, each in figures.memory.items())


def _verdict(value: float, target: str | None) -> str:
    if target is None:
        return f"{value:9.2f}"
    sign, bound = target.split()
    met = value >= float(bound) if sign == ">=" else value <= float(bound)
    return f"{value:9.2f}   target {target}: {'met' if met else 'MISSED'}"


def _against_peers(figures: Figures) -> Iterator[str]:
    lines = [
        ("the fastest peer's time over the native engine's", PEERS, "native engine", ">= 6"),
        ("the native engine's over two empty native calls", ["native engine"], "empty calls", None),
        ("SortedList's over the Python engine's", ["SortedList"], "Python engine", ">= 1"),
        ("the fastest peer's over the Python engine's", PEERS, "Python engine", None),
        ("the Python engine's over the native engine's", ["Python engine"], "native engine", None),
    ]
    yield from ["", "Against peers: the ratio in each case, and the geometric mean"]
    for line in lines:
        yield from _mean_ratio(figures.groups.values(), *line)

    targets = {"three-level bitmap": "<= 0.65", "baseline": "<= 0.6"}
    for compiler in ("gcc", "clang"):
        titles = [title for title in figures.groups if title.startswith(f"peers in C, {compiler}")]
        cases = [figures.groups[title] for title in titles]
        for peer in cases[0] if cases else ():
            if peer != "bankalloc.c":
                label = f"{compiler}: ours over {peer}"
                yield from _mean_ratio(cases, label, ["bankalloc.c"], peer, targets.get(peer))


def _mean_ratio(groups, label, names, base, target) -> Iterator[str]:
    """Yield a line with the time of the fastest of `names` over that of `base`, if those ran."""
    if cases := [case for case in groups if {*names, base} <= set(case)]:
        ratios = [min(case[name].over(case[base]) for name in names) for case in cases]
        each = " ".join(f"{ratio:5.2f}" for ratio in ratios)
        yield f"  {label:<51}{each:>23}{_verdict(geometric_mean(ratios), target)}"
