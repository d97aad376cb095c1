"""Find what a workload's text stands for: a built-in workload, a file, or a mix `A+B` of those.

Each part may have options, and commas in those make a sweep. Nothing here reads a file.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from bankalloc.sim import _specs
from bankalloc.study._workloads._synthetic import PATTERNS

MAX_PARTS = 64
_MAX_PATH = 4096
FILE_OPTIONS = ("rate", "start")

RECORDED = {
    "mixed": ("mixed.csv", "NVMe-oF, perftest, libfabric and more, overlapping"),
    "perftest": ("perftest.csv", "five overlapping perftest runs of 16 to 128 QPs"),
    "nvme": ("nvme.events", "kernel NVMe-oF host and target, with reconnects"),
    "mpi": ("mpi.events", "three Open MPI all-to-all jobs of 4 to 8 ranks"),
    "perftest-jobs": ("perftest-jobs.events", "six overlapping perftest runs of 8 to 128 QPs"),
    "servers": ("servers.events", "rping servers with 99 clients, qperf and more"),
    "storage": ("storage.events", "kernel NVMe-oF, NFS over RDMA and iSER"),
}

WORKLOADS: Mapping[str, str] = MappingProxyType(
    {name: f"recorded: {about}" for name, (_, about) in RECORDED.items()}
    | {name: f"synthetic: {pattern.about}" for name, pattern in PATTERNS.items()}
)

_PLUS = re.compile(r"(?<![=,])(?<![0-9.][eE])\+|\+(?![0-9.])")  # It leaves out the one in 1e+3.
_OPTIONS = re.compile(r"(?::[^:=/]*+=[^:/]*+)++\Z")


class Part(NamedTuple):
    name: str  # This names a built-in workload, or is a file's path.
    options: str  # These are as they were typed, such as ":start=5".
    is_file: bool

    @property
    def spec(self) -> str:
        """Return the text that `_specs` can parse.

        A path is left out, since it may have a colon.
        """
        return self.options if self.is_file else self.name + self.options


@dataclass(frozen=True)
class Named:
    """This is one workload that was given as text. With several parts, it is a mix."""

    parts: tuple[Part, ...]

    @property
    def label(self) -> str:
        """Return the workload as it was typed, but `run` for the file `logs/run.csv.gz`."""
        name, options, is_file = self.parts[0]
        if len(self.parts) > 1 or not is_file:
            return "+".join(part.name + part.options for part in self.parts)
        stem = Path(re.sub(r"\.(gz|zst)$", "", name)).stem
        return ("stdin" if name == "-" else stem) + options

    @property
    def paths(self) -> list[str]:
        return [part.name for part in self.parts if part.is_file]


def swept(spec: object, files_first: bool = False) -> list[Any]:
    """Return the workloads that a spec stands for. Anything but text or a path stands for itself.

    `files_first` says that a file wins over a built-in workload of the same name.
    """
    if isinstance(spec, os.PathLike):
        return [Named((Part(os.fspath(spec), "", True),))]
    if not isinstance(spec, str):
        return [spec]
    choices = []
    for text in _split(spec):
        part = _part(text, files_first)
        start = 0 if part.is_file else len(part.name)
        choices.append([part._replace(options=s.label[start:]) for s in _specs.sweep(part.spec)])
        _specs.check_runs(prod(map(len, choices)))
    return list(map(Named, _specs.bounded_product(choices)))


def single(spec: object, files_first: bool = False) -> Any:
    """Return the one workload that a spec stands for. A sweep is an error."""
    return _specs.only(swept(spec, files_first), spec)


def is_mix(text: str) -> bool:
    """Return whether text has several parts, and each is a workload or a file."""
    parts = _split(text) if 0 < len(_PLUS.findall(text)) < MAX_PARTS else []
    return len(parts) > 1 and all(map(_is_known, parts))


def _split(text: str) -> list[str]:
    """Return the parts of a mix. The path of a file that exists stays whole."""
    pieces = _PLUS.split(text)
    parts = []
    if len(pieces) > MAX_PARTS and not _as_file(text):
        raise ValueError(f"a mix has at most {MAX_PARTS} parts, and this one has {len(pieces):,}")
    while pieces:
        # A path takes in all but the last of its pieces, which may end with options.
        starts = accumulate(len(piece) + 1 for piece in pieces[:-1])
        counts = range(sum(start < _MAX_PATH for start in starts) + 1, 1, -1)
        count = next((n for n in counts if _as_file("+".join(pieces[:n]))), 1)
        parts.append("+".join(pieces[:count]))
        del pieces[:count]
    return parts if any(map(_is_known, parts)) else [text]


def _is_known(text: str) -> bool:
    return text.partition(":")[0] in WORKLOADS or bool(_as_file(text))


def _part(text: str, files_first: bool) -> Part:
    name = text.partition(":")[0]
    file = _as_file(text)
    if name in WORKLOADS:
        if file and file.name == name:  # Both have the name. A folder never wins.
            keys = _specs.sweep(file.options)[0].options.keys()
            if not files_first or os.path.isdir(name) or not keys <= set(FILE_OPTIONS):
                file = None
        return file or Part(name, text[len(name) :], False)
    if file:
        return file
    if files_first and {".", os.sep} & set(text):
        return Part(text, "", True)  # Reading it will say what is wrong with the path.
    if files_first:
        raise ValueError(f"{text}: No such file or workload. Those are {', '.join(WORKLOADS)}")
    raise ValueError(f"{text!r} is neither a file nor a workload: {', '.join(WORKLOADS)}")


def _as_file(text: str) -> Part | None:
    """Return the file that exists at this path, or else at the path before its options."""
    for path in (text, _OPTIONS.sub("", text)):
        options = text[len(path) :]
        if (path == "-" or os.path.lexists(path)) and not _PLUS.search(options):
            return Part(path, options, True)
    return None
