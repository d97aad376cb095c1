"""Where a workload's events come from. Each kind is a recipe that another process can follow."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from random import Random
from typing import ClassVar

from bankalloc._trace import Event
from bankalloc.formats.internal import Warn, read_events
from bankalloc.sim import Geometry
from bankalloc.study._workloads._script import Script, Shape


class Workload:
    source: ClassVar[str] = "trace"

    def events(self, geometry: Geometry, seed: int, warn: Warn) -> Iterator[Event]:
        raise NotImplementedError

    def device(self, geometry: Geometry) -> Geometry:
        """The device that it runs on."""
        return geometry

    def may_have_times(self) -> bool:
        """False if it is known, without reading it, to have none."""
        return True

    def travels(self) -> bool:
        """Whether another process can read it, and more than once."""
        return True


@dataclass(frozen=True)
class Recorded(Workload):
    source = "recorded"
    file: str

    def events(self, geometry: Geometry, seed: int, warn: Warn) -> Iterator[Event]:
        with (files("bankalloc.study") / "recordings" / self.file).open("rb") as file:
            yield from read_events(file, warn=warn, name=self.file)

    def may_have_times(self) -> bool:
        return self.file.endswith(".events")


@dataclass(frozen=True)
class Synthetic(Workload):
    source = "synthetic"
    shape: Shape

    def events(self, geometry: Geometry, seed: int, warn: Warn) -> Iterator[Event]:
        device = self.device(geometry)
        random = Random(f"{self.shape.name} {seed}")
        return self.shape.write(Script(random, device.num_qps - device.reserved_qps))

    def device(self, geometry: Geometry) -> Geometry:
        return self.shape.device(geometry)

    def may_have_times(self) -> bool:
        return False


@dataclass(frozen=True)
class TraceFile(Workload):
    path: str
    device_name: str | None = None
    limit: int | None = None
    folder: str | None = None  # Where a relative path starts. A worker may be in another.

    def events(self, geometry: Geometry, seed: int, warn: Warn) -> Iterator[Event]:
        path = self.path
        if self.folder not in (None, os.getcwd()):
            path = os.path.join(self.folder or "", path)
        return read_events(path, self.device_name, self.limit, warn)

    def travels(self) -> bool:
        """Standard input, a pipe and /dev/fd/N mean nothing to another process."""
        return (
            self.path != "-"
            and os.path.isfile(self.path)
            and not self.path.startswith(("/dev/", "/proc/"))
        )


@dataclass(frozen=True, eq=False)
class Given(Workload):
    given: Iterable[Event]

    def events(self, geometry: Geometry, seed: int, warn: Warn) -> Iterator[Event]:
        return iter(self.given)

    def travels(self) -> bool:
        return isinstance(self.given, Sequence)
