"""What the synthetic workloads are written with."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from random import Random
from typing import Any, ClassVar

from bankalloc._core.arguments import integer
from bankalloc._trace import BEGINS, ENDS, MAX_EVENTS, Event, Kind
from bankalloc.sim import Geometry


class Script:
    """Names objects, and holds their events until the workload yields them with `flush`."""

    def __init__(self, random: Random, room: int) -> None:
        self.random = random
        self.room = room  # How many QPNs the device can hand out.
        self._pending: list[Event] = []
        self._flushed = 0

    def begin(self, kind: Kind, name: str | None = None, **values: Any) -> str:
        name = name or f"{kind}{self._flushed + len(self._pending)}"
        self._pending.append(Event(BEGINS[kind], name, **values))
        return name

    def end(self, kind: Kind, name: str) -> None:
        self._pending.append(Event(ENDS[kind], name))

    def flush(self) -> list[Event]:
        events, self._pending = self._pending, []
        self._flushed += len(events)
        return events

    def shuffled(self, count: int) -> list[int]:
        return self.random.sample(range(count), count)


@dataclass(frozen=True)
class Shape:
    """A seeded workload. Its fields are its options, and each is a count of at least 1."""

    name: ClassVar[str]
    about: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            count = getattr(self, field.name)
            if type(count) is not int:
                raise ValueError(f"{self.name}: {field.name} must be a whole number, not {count!r}")
            integer(f"{self.name}: {field.name}", count, 1)
        if self.size() > MAX_EVENTS:
            raise ValueError(
                f"{self.name} would have about {self.size():,} events:"
                f" the limit is {MAX_EVENTS:,} events in a trace"
            )

    def size(self) -> int:
        """The number of events or, where chance decides, a close bound on it."""
        raise NotImplementedError

    def write(self, script: Script) -> Iterator[Event]:
        raise NotImplementedError

    def device(self, geometry: Geometry) -> Geometry:
        """The device that it runs on."""
        return geometry
