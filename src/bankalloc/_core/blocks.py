"""Find consecutive free IDs, in the Python engine.

Those lie in different banks, so this keeps a second copy of what is taken, by ID. A search steps
from one taken ID that is in the block's way to the next.

The IDs are divided into regions of 256, and each 16 regions make one of the next level. A search
that takes long in a region leaves a note there, for its alignment: how far it got, and the longest
run of free IDs from an aligned start on the way. A search for a longer block skips that part.
Taking an ID only shortens runs, so every note stays true. Each run in a note ends at a taken ID of
the same region, so freeing an ID voids only the notes of the regions that have it.
"""

from collections.abc import Iterable

from bankalloc._core.arguments import NONE
from bankalloc._core.freeset import FreeSet

_LEVEL_SHIFT = 4
_SHIFTS = range(8, 33, _LEVEL_SHIFT)  # A region has 2**shift IDs.
_STEPS_WORTH_A_NOTE = 16


class BlockFinder:
    def __init__(self, taken: Iterable[int]) -> None:
        self.ids = FreeSet(taken)
        # This has where to resume and the longest run, by a region's shift and index and by
        # alignment.
        self._notes: dict[tuple[int, int], dict[int, tuple[int, int]]] = {}

    def release(self, id: int) -> None:
        self.ids.release(id)
        for shift in _SHIFTS if self._notes else ():
            self._notes.pop((shift, id >> shift), None)

    def find(self, count: int, align: int, first: int, stop: int) -> int:
        """Return the start of the lowest block in `first..stop-1`, or NONE."""
        self._count = count
        self._align = align
        self._stop = stop
        self._steps = 0
        self._start_from(first)
        self._search(_SHIFTS[-1], 0)
        return self._start if self._start + count <= stop else NONE

    def _start_from(self, id: int) -> None:
        self._start = id + -id % self._align

    def _search(self, shift: int, longest: int) -> int:
        """Move the start on, for as long as a taken ID of its region is in the block's way.

        Returns the longest run that it passed. That includes `longest`, which is for the starts in
        this region that the caller has passed already.
        """
        index = self._start >> shift
        steps_before = self._steps
        end = (index + 1) << shift
        resume_at, noted = self._notes.get((shift, index), {}).get(self._align, (0, 0))
        if noted < self._count and resume_at > self._start:
            self._start_from(resume_at)
            longest = noted  # It covers what the caller has passed, too.
        latest = longest  # This is the longest run among the starts that the latest move passed.
        while (start := self._start) + self._count <= self._stop:
            obstacle = self.ids.next_taken(start)
            if obstacle == NONE or obstacle >= min(start + self._count, end):
                break
            part = shift - _LEVEL_SHIFT
            if part in _SHIFTS and start >> part == obstacle >> part:
                longest = max(longest, self._search(part, latest))
                latest = 0  # If it left that part, it passed only taken IDs of the next.
            else:
                latest = obstacle - start
                longest = max(longest, latest)
                self._start_from(self.ids.next_free(obstacle))
            self._steps += 1
        if self._steps - steps_before >= _STEPS_WORTH_A_NOTE:
            self._notes.setdefault((shift, index), {})[self._align] = min(self._start, end), longest
        return longest
