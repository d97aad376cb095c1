"""The arguments and options that commands share."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bankalloc.sim import STRATEGIES, Geometry, _specs
from bankalloc.sim._strategies import imported
from bankalloc.sim._strategies._factory import Factory
from bankalloc.study import WORKLOADS, _settings
from bankalloc.study._workloads import Workload, is_built_in, trace_file

_DEFAULT = Geometry()
STRATEGY_HELP = (
    f"{', '.join(STRATEGIES)}, optimum, or your class as module:Name; options follow as :key=value"
)
TRACE_HELP = "A CSV trace, a recording, - for standard input, or a workload's name."

Trace = Annotated[str, Argument(metavar="TRACE", help=TRACE_HELP)]
Strategy = Annotated[str, Option(metavar="S", help=f"{STRATEGY_HELP}.")]
Seed = Annotated[int, Option(metavar="N", help="Seed of a synthetic workload.")]
Weight = Annotated[
    _settings.Weight, Option(help="Count each sample once, or for as long as it lasts.")
]
TimeWait = Annotated[
    float,
    Option(
        metavar="T",
        help="Let a destroyed QP's number wait for T events, or T seconds with --weight time.",
    ),
]
Allocators = Annotated[
    list[str] | None,
    Option(
        metavar="module:Factory",
        help="Also run your allocator, made by Factory(size, num_banks, reserved); repeatable.",
    ),
]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Also draw a figure, as .png, .svg or .pdf.")
]
DeviceName = Annotated[
    str | None, Option(metavar="NAME", help="Which of a recording's devices to use.")
]


def _count(name: str, help: str) -> tuple[str, Any]:
    text = f"{help}  [default: {getattr(_DEFAULT, name)}]"
    return name, Annotated[int | None, Option(metavar="N", help=text)]


def _masks(name: str, kind: str) -> tuple[str, Any]:
    text = f"A mask for each bit of a {kind}'s bank, such as 0x8,0x10,0x20."
    return name, Annotated[str | None, Option(metavar="M,...", help=text)]


_GEOMETRY = dict(
    [
        _count("num_qps", "QPNs on the device."),
        _count("num_cqs", "CQNs on the device."),
        _count("reserved_qps", "QPNs that are never handed out."),
        _count("reserved_cqs", "CQNs that are never handed out."),
        _count("qp_banks", "Banks that QPNs fall in."),
        _count("cq_banks", "Banks that CQNs fall in."),
        _masks("qp_bank_masks", "QPN"),
        _masks("cq_bank_masks", "CQN"),
    ]
)
QpBanks = Annotated[int | None, _GEOMETRY["qp_banks"].__metadata__[0]]
QpBankMasks = Annotated[str | None, _GEOMETRY["qp_bank_masks"].__metadata__[0]]


def with_geometry(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the geometry's flags, in place of its argument `geometry`."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {name: each for name in _GEOMETRY if (each := arguments.pop(name)) is not None}
        for name in given.keys() & {"qp_bank_masks", "cq_bank_masks"}:
            given[name] = parse_masks(given[name])
        command(geometry=Geometry(**given), **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "geometry"]
    keyword = inspect.Parameter.KEYWORD_ONLY
    flags = [
        inspect.Parameter(n, keyword, default=None, annotation=a) for n, a in _GEOMETRY.items()
    ]
    wrapper.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in own + flags}
    return wrapper


def parse_masks(text: str) -> list[int]:
    try:
        return [int(mask, 0) for mask in text.split(",")]
    except ValueError:
        raise ValueError(f"bank masks are numbers such as 0x8,0x10,0x20, not {text!r}") from None


def find_modules_here(specs: list[str]) -> None:
    """Let `module:Name` be a module in the current folder."""
    if any(":" in _specs.name_in(spec) for spec in specs) and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())


def factories(specs: list[str] | None) -> dict[str, Factory]:
    find_modules_here(specs or [])
    return {spec: imported(spec, "allocator") for spec in specs or []}


def workload_at(trace: str, device: str | None, limit: int | None = None) -> str | Workload:
    """What a TRACE stands for. A file wins over a workload of the same name."""
    if is_built_in(trace) and (not os.path.exists(trace) or os.path.isdir(trace)):
        return trace
    if trace != "-" and not os.path.lexists(trace) and not {".", os.sep} & set(trace):
        raise ValueError(f"{trace}: No such file or workload. Those are {', '.join(WORKLOADS)}")
    return trace_file(trace, device, limit)


def check_device(device: str | None, workloads: list[str | Workload]) -> None:
    if device is not None and not any(isinstance(each, Workload) for each in workloads):
        raise ValueError("--device picks one of a recording's devices, but no TRACE file is given")
