"""Decide whether a run is measured by time or by events, when it is sampled, and with what weight.

Nothing else decides that. By default, a workload is weighted by time if time passes in it.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bankalloc.study._settings import Settings, Weight
from bankalloc.study._timeline import Floats, Ints, Timeline

_FEW = 8  # A loop that creates and destroys this many QPs at each step is an ordinary test.


class Clock:
    """A clock has a timeline's times, as one run's settings use them.

    `label` names it in errors.
    """

    def __init__(self, timeline: Timeline, settings: Settings, label: str) -> None:
        self.timeline = timeline
        self.label = label
        self.time_wait = settings.time_wait
        self.elapsed = np.zeros(0)  # This has each event's seconds since the first time.
        self.seconds: float | None = None
        if timeline.times is None:
            check_untimed(settings, label)
        else:
            self.elapsed = (timeline.times - timeline.times[0]).astype(float)
            self.seconds = self.elapsed.item(-1)
        self.weight: Weight = settings.weight or ("time" if self.seconds else "events")
        self.wait_unit: Weight | None = None
        if self.time_wait:
            self.wait_unit = settings.weight or ("events" if self.seconds is None else "time")

        # The starting state is the opens and creates that a trace begins with, at its first time.
        self.starting_events = 0
        if self.seconds:
            at_first_time = int(np.argmax(self.elapsed > 0))
            self.starting_events = min(at_first_time, timeline.before_first_end)

    @cached_property
    def for_wait(self) -> Sequence[float]:
        """Return the time-wait's clock at each event.

        It counts from 0, as that of a `Device` does. Counting from the first time would round
        differently, and a QPN could then fall due an event earlier or later.
        """
        times = self.timeline.times
        if times is None or self.wait_unit == "events":
            return range(1, self.timeline.length + 1)
        readings = times - min(times[0], 0)
        readings[: self.timeline.before_first_time] = 0
        return list(readings.tolist())

    def samples(self, events: Ints) -> tuple[Ints, Floats]:
        """Given the event of each change, return the changes that a sample follows, and its weight.

        A sample follows an event's last change, and the starting state counts as one event. By
        time, it weighs as much as the seconds until the next sample, or until the trace's end.
        """
        merged = np.maximum(events, self.starting_events - 1)
        samples = np.flatnonzero(np.diff(merged, append=-1)).astype(np.int32)
        if self.weight == "events":
            return samples, np.ones(len(samples))
        return samples, np.diff(self.elapsed[events[samples]], append=self.elapsed[-1])

    def check_that_it_sees_the_load(self) -> None:
        """Refuse to weigh by time if most QPs are live for no time at all."""
        if self.weight != "time":
            return
        changes = self.timeline.qp_changes
        changes = changes.without(self.timeline.refused_qps | self.timeline.rolled_back)
        samples, weights = self.samples(changes.event)
        live = np.cumsum(changes.delta)[samples]
        peak = live.max(initial=0)
        lasting = live[weights > 0].max(initial=0)
        if peak > _FEW and peak > 2 * lasting:
            raise ValueError(
                f"by time, most QPs of {self.label} would count for nothing: {peak:,} are live at"
                f" its peak, but at most {lasting:,} for any length of time. If it ends just as"
                " they arrive, end it with a tick that says how long they stay. If they come and go"
                " within one step of its clock, give it finer times. Or use --weight events (in"
                ' Python, weight="events")'
            )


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
