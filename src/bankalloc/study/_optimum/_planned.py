"""The strategy that follows a placement."""

from collections.abc import Sequence

from bankalloc import NoSpaceError
from bankalloc.sim import Context, Geometry, HnsAffinity
from bankalloc.study._optimum._problem import ANYWHERE, Homes


class Planned(HnsAffinity):
    """`hns-affinity`, with the bank of each of a trace's CQs settled beforehand."""

    def __init__(self, geometry: Geometry, groups: Sequence[int], homes: Homes) -> None:
        super().__init__(geometry)
        self._groups, self._homes = iter(groups), homes
        self._placed: dict[int, int] = {}

    def alloc_cqn(self, ctx: Context | None) -> int:
        group = next(self._groups)
        if group == ANYWHERE:
            return self.cqns.alloc()
        if group in self._placed:
            return self.cqns.alloc([self._placed[group]])
        try:
            cqn = self.cqns.alloc([self._homes[group]])
        except NoSpaceError:  # The group has no CQ yet, so it can move.
            cqn = self.cqns.alloc()
        self._placed[group] = self.cqns.bank_of(cqn)
        return cqn
