"""What a sample weighs: one, or the seconds until the next."""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Literal

from bankalloc._trace import Step

Weight = Literal["events", "time"]

Times = Sequence[float] | None  # For each step of a batch, the seconds so far. None by events.


def check_weight(weight: object) -> None:
    if weight not in ("events", "time"):
        raise ValueError(f"weight must be 'events' or 'time', not {weight!r}")


def no_times(workload: str) -> ValueError:
    return ValueError(f"cannot weigh {workload} by time: its events have no times")


class Clock:
    """A trace's time. One that is missing or steps back counts as the latest so far."""

    def __init__(self) -> None:
        self.first: float | None = None
        self.latest: float | None = None

    @property
    def elapsed(self) -> float:
        return 0.0 if self.first is None or self.latest is None else self.latest - self.first

    def advance(self, steps: Iterable[Step]) -> list[float]:
        """The seconds since the first time, at each step."""
        times, elapsed = [], self.elapsed
        for step in steps:
            time = step.event.time
            if time is not None and (self.latest is None or time > self.latest) and isfinite(time):
                self.first = time if self.first is None else self.first
                self.latest, elapsed = time, time - self.first
            times.append(elapsed)
        return times


class Total:
    """A weighted sum of samples, which come a batch at a time."""

    def __init__(self) -> None:
        self.sum: float = 0
        self._value, self._since = 0, 0.0

    def add(self, values: Iterable[int], places: Iterable[int], times: Times) -> None:
        """`places` says at which of the batch's steps each value was sampled."""
        if times is None:
            self.sum += sum(values)
            return
        for value, place in zip(values, places, strict=True):
            self.sum += self._value * (times[place] - self._since)
            self._value, self._since = value, times[place]

    def until(self, end: float) -> float:
        """The sum, if the trace ends at this time."""
        return self.sum + self._value * (end - self._since)
