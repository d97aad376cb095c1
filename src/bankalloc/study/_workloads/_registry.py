"""The built-in workloads by name, and how a spec, a path or events become a workload."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from types import MappingProxyType

from bankalloc import _specs
from bankalloc._trace import Event
from bankalloc.formats.internal import warn
from bankalloc.sim import Geometry
from bankalloc.study._workloads._applications import AllToAll, Channels, StorageTarget
from bankalloc.study._workloads._sources import Given, Recorded, Synthetic, TraceFile, Workload
from bankalloc.study._workloads._synthetic import Churn, Grow, InterleavedJobs, NearFull, Survivors

_RECORDED = {
    "mixed": ("mixed.csv", "NVMe-oF, perftest, libfabric and more, overlapping"),
    "perftest": ("perftest.csv", "five overlapping perftest runs of 16 to 128 QPs"),
    "nvme": ("nvme.events", "kernel NVMe-oF host and target, with reconnects"),
    "mpi": ("mpi.events", "three Open MPI all-to-all jobs of 4 to 8 ranks"),
    "perftest-jobs": ("perftest-jobs.events", "six overlapping perftest runs of 8 to 128 QPs"),
    "servers": ("servers.events", "rping servers with 99 clients, qperf and more"),
    "storage": ("storage.events", "kernel NVMe-oF, NFS over RDMA and iSER"),
}
_SYNTHETIC = {
    shape.name: shape
    for shape in (
        Grow,
        Churn,
        Survivors,
        InterleavedJobs,
        NearFull,
        AllToAll,
        Channels,
        StorageTarget,
    )
}

WORKLOADS: Mapping[str, str] = MappingProxyType(
    {name: f"recorded: {about}" for name, (_, about) in _RECORDED.items()}
    | {name: f"synthetic: {shape.about}" for name, shape in _SYNTHETIC.items()}
)

WorkloadSpec = str | os.PathLike[str] | Iterable[Event]


def events(
    workload: WorkloadSpec, geometry: Geometry | None = None, *, seed: int = 0
) -> Iterator[Event]:
    """The events of a built-in workload, with any options, or of a trace. They stream.

    `geometry` matters to `near-full` alone, which aims at 95% of its device.

    Examples:
        >>> sum(event.op == "create_qp" for event in events("all-to-all:ranks=16:local=4"))
        48
    """
    return resolve(workload).events(geometry or Geometry(), seed, warn)


def is_built_in(spec: object) -> bool:
    """Whether a spec is a workload's name, or is one with options and not a file's path."""
    if not isinstance(spec, str):
        return False
    return spec in WORKLOADS or (spec.partition(":")[0] in WORKLOADS and not os.path.exists(spec))


def options_of(name: str) -> dict[str, object]:
    """A built-in workload's options, with their defaults."""
    return {f.name: f.default for f in fields(_SYNTHETIC[name])} if name in _SYNTHETIC else {}


def resolve(spec: WorkloadSpec | Workload) -> Workload:
    if isinstance(spec, Workload):
        return spec
    if not isinstance(spec, str | os.PathLike):
        return Given(spec)
    if is_built_in(spec):
        _, name, options = _specs.single(str(spec))
        if name not in WORKLOADS:
            raise ValueError(f"{spec!r}: an option is written key=value")
        _specs.check_options(name, options, options_of(name))
        if name in _RECORDED:
            return Recorded(_RECORDED[name][0])
        return Synthetic(_SYNTHETIC[name](**options))
    if isinstance(spec, str) and spec != "-" and not os.path.exists(spec):
        raise ValueError(f"{spec!r} is neither a file nor a workload: {', '.join(WORKLOADS)}")
    return TraceFile(os.fspath(spec))


def stem(spec: object) -> str:
    """A workload's label: a built-in one's spec, or `run` for the file `logs/run.csv.gz`."""
    if is_built_in(spec):
        return str(spec)
    if isinstance(spec, TraceFile):
        spec = spec.path
    if not isinstance(spec, str | os.PathLike):
        raise TypeError("a workload is a name or a path; give events as {name: events}")
    path = os.fspath(spec)
    return "stdin" if path == "-" else Path(path.removesuffix(".gz")).stem
