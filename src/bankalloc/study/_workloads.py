"""The built-in workloads, and users' traces as workloads."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from random import Random
from types import MappingProxyType
from typing import NamedTuple

from bankalloc.formats import read_trace
from bankalloc.sim import Event, Geometry
from bankalloc.study import _synthetic

NEAR_FULL_QPNS = 248  # With the 8 that are reserved by default, a device of 256.

_RECORDED = {
    "mixed": "NVMe-oF, perftest, libfabric and more, overlapping",
    "perftest": "five overlapping perftest runs of 16 to 128 QPs",
    "nvme": "kernel NVMe-oF host and target, with reconnects",
}
_SYNTHETIC: dict[str, tuple[Callable[[Random, int], list[Event]], str]] = {
    "grow": (_synthetic.grow, "clients connect and never leave"),
    "churn": (_synthetic.churn, "QPs come and go with random lifetimes"),
    "survivors": (_synthetic.survivors, "each client opens 8 QPs and keeps the first"),
    "interleaved-jobs": (_synthetic.interleaved_jobs, "two jobs start together and one exits"),
    "near-full": (_synthetic.near_full, "churn on a small, almost full device"),
}

WORKLOADS: Mapping[str, str] = MappingProxyType(
    {name: f"recorded: {text}" for name, text in _RECORDED.items()}
    | {name: f"synthetic: {text}" for name, (_, text) in _SYNTHETIC.items()}
)

WorkloadSpec = str | os.PathLike[str] | Iterable[Event]


class Workload(NamedTuple):
    source: str
    events: Iterable[Event]
    geometry: Geometry


def resolve(spec: WorkloadSpec, geometry: Geometry, seed: int) -> Workload:
    """The events of a built-in workload's name, or of a trace's path, or the events given."""
    if not isinstance(spec, str | os.PathLike):
        return Workload("trace", spec, geometry)
    if spec in _RECORDED:
        return Workload("recorded", _bundled(f"{spec}.csv"), geometry)
    if spec in _SYNTHETIC:
        room = geometry.num_qps - geometry.reserved_qps
        if spec == "near-full":
            room = min(room, NEAR_FULL_QPNS)
            geometry = replace(geometry, num_qps=geometry.reserved_qps + room)
        write = _SYNTHETIC[str(spec)][0]
        return Workload("synthetic", write(Random(f"{spec} {seed}"), room), geometry)
    if isinstance(spec, str) and spec != "-" and not os.path.exists(spec):
        raise ValueError(f"{spec!r} is neither a file nor a workload: {', '.join(WORKLOADS)}")
    return Workload("trace", read_trace(spec), geometry)


def stem(spec: object) -> str:
    """The workload name of a file: `run` for `logs/run.csv.gz`."""
    if not isinstance(spec, str | os.PathLike):
        raise TypeError("a workload is a name or a path; give events as {name: events}")
    path = os.fspath(spec)
    return "stdin" if path == "-" else Path(path.removesuffix(".gz")).stem


def _bundled(name: str) -> Iterator[Event]:
    with (files("bankalloc.study") / "recordings" / name).open("rb") as file:
        yield from read_trace(file)
