"""A quick search on a coarse picture: the load on each pair of banks, at some points in time.

Moving a group costs time only for the points at which it is live. The points are chosen so
that the work is linear in the trace, however many groups are live at once.
"""

from collections import defaultdict
from collections.abc import Callable
from operator import add, mul, sub
from random import Random

from bankalloc.study._optimum._problem import ANYWHERE, Homes, Problem

_FEWEST_POINTS = 48
_PASSES = 24  # How often the budget should let each group be placed.
_CALL = 12  # The fixed cost of a placement, in points.


class Sketch:
    def __init__(self, problem: Problem, budget: int) -> None:
        """`budget` is the work of one `improved`, counted in points that are looked at."""
        self._budget = budget
        self._weights: list[float] = []
        self._starts: dict[int, int] = {}
        self._profiles: dict[int, list[int]] = defaultdict(list)  # Live QPs, from the start on.
        self._sample(problem)
        self._area = {
            group: sum(map(mul, profile, self._weights[self._span(group)]))
            for group, profile in self._profiles.items()
        }
        self._live_at: list[list[int]] = [[] for _ in self._weights]
        for group in self._profiles:
            for live in self._live_at[self._span(group)]:
                live.append(group)
        self._loads: list[list[int]] = []
        self._spent = 0

    def improved(self, start: Homes, afresh: bool, random: Random) -> Homes:
        """Place the groups, greedily or as in `start`. Then take a few out and put them back."""
        homes, self._spent = list(start), 0
        self._loads = [[0] * len(self._weights) for _ in range(4)]
        for group in sorted(self._area, key=self._area.__getitem__, reverse=True):
            homes[group] = self._best_bank(group) if afresh else homes[group]
            self._shift(group, homes[group], add)
        crowded = [live for live in self._live_at if len(live) > 1]
        for _ in range(_PASSES * len(self._area) if crowded else 0):
            if self._spent > self._budget:
                break
            live = random.choice(crowded)
            self._replace(random.sample(live, min(len(live), random.randint(1, 4))), homes)
        return homes

    def _replace(self, groups: list[int], homes: Homes) -> None:
        """Place some groups anew, in this order, and keep that unless it is worse."""
        spans = [self._span(group) for group in groups]
        span = slice(min(each.start for each in spans), max(each.stop for each in spans))
        saved, before = [row[span] for row in self._loads], self._cost(span)
        for group in groups:
            self._shift(group, homes[group], sub)
        banks = {}
        for group in groups:
            banks[group] = self._best_bank(group)
            self._shift(group, banks[group], add)
        if self._cost(span) <= before:
            for group, bank in banks.items():
                homes[group] = bank
        else:
            for row, old in zip(self._loads, saved, strict=True):
                row[span] = old

    def _best_bank(self, group: int) -> int:
        """Where it lifts the peak least, and then where it meets the least load."""
        span, profile = self._span(group), self._profiles[group]
        rows, weights = [row[span] for row in self._loads], self._weights[span]
        peaks = list(map(max, *rows))
        self._spent += len(profile) + _CALL

        def cost(bank: int) -> tuple[float, float]:
            lifts = map(sub, map(add, rows[bank], profile), peaks)
            lifted = sum(
                [lift * each for lift, each in zip(lifts, weights, strict=True) if lift > 0]
            )
            return lifted, sum(map(mul, map(mul, rows[bank], profile), weights))

        return min(range(4), key=cost)

    def _cost(self, span: slice) -> float:
        self._spent += (span.stop - span.start) // 4
        peaks = map(max, *(row[span] for row in self._loads))
        return float(sum(map(mul, peaks, self._weights[span])))

    def _shift(self, group: int, bank: int, by: Callable[[int, int], int]) -> None:
        span, row = self._span(group), self._loads[bank]
        row[span] = map(by, row[span], self._profiles[group])

    def _span(self, group: int) -> slice:
        return slice(self._starts[group], self._starts[group] + len(self._profiles[group]))

    def _sample(self, problem: Problem) -> None:
        """Take a point each time that the weights have added up to another stride."""
        first: dict[int, float] = {}
        last: dict[int, float] = {}
        total = 0.0
        for _, group, _, weight in problem.changes:
            first.setdefault(group, total)
            last[group] = total
            total += weight
        counts: dict[int, int] = defaultdict(int)
        for _, group, step, _ in problem.changes:
            counts[group] += step
        spans = sum((total if counts[group] else last[group]) - first[group] for group in first)
        stride = min(spans * _PASSES / self._budget, total / _FEWEST_POINTS)
        if not stride:
            return

        counts, owed = {}, stride / 2
        for _, group, step, weight in problem.changes:
            counts[group] = counts.get(group, 0) + step
            if not counts[group] or group == ANYWHERE:
                del counts[group]
            strides, owed = divmod(owed + weight, stride)
            if strides:
                self._add_point(counts, strides)

    def _add_point(self, counts: dict[int, int], weight: float) -> None:
        point = len(self._weights)
        self._weights.append(weight)
        for group, count in counts.items():
            profile, start = self._profiles[group], self._starts.setdefault(group, point)
            profile += [0] * (point - start - len(profile))
            profile.append(count)
