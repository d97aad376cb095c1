"""These are the kit's limits on time."""

from collections.abc import Iterable, Iterator
from math import inf
from time import monotonic, process_time
from typing import TypeVar

T = TypeVar("T")

_SECONDS_TO_JUDGE = 2  # From then on, the pace of a loop shows whether it can end in time.


class OutOfTimeError(Exception):
    """A loop could not end before its deadline."""


class Deadline:
    """A deadline is so many seconds from now.

    A limit that can fail a check counts CPU time, so that a busy machine fails no test. It adds a
    twentieth of wall time, so that an allocator that only waits is stopped too. A limit that only
    shortens a report counts wall time.
    """

    def __init__(self, seconds: float = inf, *, in_cpu_time: bool = False) -> None:
        self._in_cpu_time = in_cpu_time
        self._end = self._now() + seconds

    def has_passed(self) -> bool:
        return self._now() > self._end

    def pace(self, steps: Iterable[T], count: int) -> Iterator[T]:
        """Yield these `count` steps, and raise OutOfTimeError once they cannot end in time."""
        start = self._now()
        stride = 1 + count // 4096  # Reading the clock costs more than a quick step does.
        for done, step in enumerate(steps):
            if done % stride == 0:
                spent = self._now() - start
                needed = spent * count / (done + 1) if spent > _SECONDS_TO_JUDGE else spent
                if start + needed > self._end:
                    raise OutOfTimeError
            yield step

    def _now(self) -> float:
        return process_time() + monotonic() / 20 if self._in_cpu_time else monotonic()


NEVER = Deadline()
