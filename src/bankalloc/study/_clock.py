"""Whether a run is measured by time or by events, and what each sample weighs.

Nothing else decides that. By default, a workload is weighted by time if time passes in it. Its
events are not held, so that is known only once it has happened. Until then each sample counts once.
When time first passes, those samples turn out to have lasted 0 seconds, and the `Weights` of that
batch say to start over.

A time-wait must have its unit from the start, so there the clock looks ahead for a time.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, compress, islice
from operator import lt, sub
from typing import NamedTuple

from bankalloc.sim._trace import Event, Step
from bankalloc.study._settings import Settings, Weight

MAX_SECONDS = 1e100  # Far below the point at which a sum of times could overflow.
_LOOK_AHEAD = 10_000  # Events.


class Stopwatch:
    """Follows a trace's times. One that is missing or steps back counts as the latest so far.

    It counts from the first time or, for a time-wait, from 0 as a `Device` does: subtracting the
    first time would round differently, and a QPN could fall due an event earlier or later.
    """

    def __init__(self, from_zero: bool = False) -> None:
        self.first: float | None = None
        self.latest: float | None = None
        self.elapsed = self._origin = 0.0
        self._from_zero = from_zero

    def advance(self, events: Iterable[Event]) -> list[float]:
        """The seconds that have elapsed at each event."""
        times = []
        for event in events:
            if (time := event.time) is not None:
                if not -MAX_SECONDS < time < MAX_SECONDS:
                    where = event.origin or f"{event.op} {event.name}"
                    raise ValueError(f"{where}: a time must be finite and below 1e100, not {time}")
                if self.first is None:
                    self.first, self._origin = time, min(time, 0) if self._from_zero else time
                if self.latest is None or time > self.latest:
                    self.latest, self.elapsed = time, time - self._origin
            times.append(self.elapsed)
        return times


class Readings(NamedTuple):
    """The clock at each event of a batch."""

    times: Sequence[float] | None  # The elapsed seconds, when weighing by time.
    seconds: Sequence[float] | None  # The same under either weight, once there are times.
    for_wait: Sequence[float] | None  # In the unit of the time-wait, if there is one.
    starts_over: bool = False  # Whether the batch before this one was weighted by events.


class Weights(NamedTuple):
    """A sample's weight is known when the next comes. So each of a batch's samples brings the
    weight of the one before it, and the end of the trace brings that of the last.
    """

    of_previous: Sequence[float]
    starts_over: bool = False  # Whether all earlier weights must be forgotten.
    are_ones: bool = False  # As by events. Those are quicker to sum.


class Weigher:
    """Weighs one series of samples, which are given by their indexes in a batch."""

    def __init__(self) -> None:
        self._since = 0.0

    def weigh(self, samples: Collection[int], readings: Readings) -> Weights:
        if (times := readings.times) is None:
            return Weights([1] * len(samples), are_ones=True)
        starts = [self._since, *[times[index] for index in samples]]
        self._since = starts[-1]
        return Weights(list(map(sub, starts[1:], starts)), readings.starts_over)


class WeightedSum:
    """The sum of a value over the samples, each time multiplied by the sample's weight."""

    def __init__(self) -> None:
        self.total, self._latest = 0.0, 0

    def add(self, values: list[int], weights: Weights) -> None:
        previous, total = [self._latest, *values], 0.0 if weights.starts_over else self.total
        if weights.are_ones:
            self.total = total + sum(previous[: len(weights.of_previous)])
        else:  # Not with `sum`, which rounds floats differently from Python 3.12 on.
            for weight, value in zip(weights.of_previous, previous, strict=False):
                total += weight * value
            self.total = total
        self._latest = values[-1] if values else self._latest


class Clock:
    """One run's clock. Take the events from `events`, since it may have read some."""

    def __init__(self, events: Iterable[Event], settings: Settings, label: str) -> None:
        self.events: Iterator[Event] = iter(events)
        self.wait_unit = (settings.weight or "events") if settings.time_wait else None
        self._settings, self._label, self._played = settings, label, 0
        self._live = self._most_lasting = 0  # QPs: now, and the most that were live for any time.
        self._watch, self._wait_watch = Stopwatch(), Stopwatch(from_zero=True)
        if settings.time_wait and settings.weight is None:
            ahead = list(islice(self.events, _LOOK_AHEAD))
            self.events = chain(ahead, self.events)
            if any(event.time is not None for event in ahead):
                self.wait_unit = "time"
            else:
                check_untimed(settings, label)

    @property
    def weight(self) -> Weight:
        return self._settings.weight or ("time" if self._watch.elapsed else "events")

    @property
    def seconds(self) -> float | None:
        """From the first time to the latest."""
        return None if self._watch.first is None else self._watch.elapsed

    def advance(self, steps: Sequence[Step]) -> Readings:
        events, before, weight = [step.event for step in steps], self._watch.elapsed, self.weight
        seconds = self._watch.advance(events)
        live = [self._live, *[step.live for step in steps]]
        lasting = compress(live, map(lt, [before, *seconds], seconds))
        self._live, self._most_lasting = live[-1], max([self._most_lasting, *lasting])
        return self._readings(seconds, self.wait_times(events), self.weight != weight)

    def _readings(
        self, seconds: list[float], for_wait: Sequence[float] | None, starts_over: bool
    ) -> Readings:
        times = seconds if self.weight == "time" else None
        return Readings(times, None if self.seconds is None else seconds, for_wait, starts_over)

    def wait_times(self, events: Sequence[Event]) -> Sequence[float] | None:
        """The time-wait's clock at each event. `advance` calls this, so use one or the other."""
        if self.wait_unit is None:
            return None
        seconds = self._wait_watch.advance(events)
        if self.wait_unit == "time":
            return seconds
        if self._wait_watch.first is not None and self._settings.weight is None:
            raise ValueError(
                f"{self._label} has times, but none in its first {_LOOK_AHEAD:,} events:"
                " say what the time-wait counts, with --weight time or --weight events"
            )
        self._played += len(events)
        return range(self._played - len(events) + 1, self._played + 1)

    def stop(self) -> Readings:
        """The clock at the trace's end, as if for one more event."""
        if self._watch.first is None and self._wait_watch.first is None:
            check_untimed(self._settings, self._label)
        by_default = self.weight == "time" and self._settings.weight is None
        if by_default and self._live > 2 * self._most_lasting:
            raise ValueError(
                f"{self._label} ends just as most of its QPs arrive, so by time they would count"
                f" for nothing: {self._live:,} are live at its end, and at most"
                f" {self._most_lasting:,} for any length of time. End it with a tick that says how"
                ' long they stay, or use --weight events (in Python, weight="events")'
            )
        return self._readings([self._watch.elapsed], None, False)


def check_untimed(settings: Settings, label: str) -> None:
    """Refuse the settings that a workload without times cannot have."""
    if settings.weight == "time":
        problem = f"cannot weigh {label} by time"
    elif settings.time_wait % 1:
        problem = f"a time-wait of {settings.time_wait} is not a whole number of events in {label}"
    else:
        return
    raise ValueError(
        f"{problem}: its events have no times. A workload gets them from the option rate,"
        " as in churn:rate=100"
    )
