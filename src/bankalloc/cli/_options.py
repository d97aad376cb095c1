"""The commands share these arguments and options."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from typer import Argument, Option

from bankalloc._core.arguments import Keywords
from bankalloc.sim import STRATEGIES, Geometry, _specs
from bankalloc.sim._strategies import FROM_TRACE, imported
from bankalloc.sim._strategies._factory import Factory

T = TypeVar("T")

STRATEGY_HELP = (
    f"{', '.join([*STRATEGIES, *FROM_TRACE])}, or your class as module:Name;"
    " options follow as :key=value"
)
TRACE_HELP = "A CSV trace, a recording, - for standard input, a workload's name, or a mix A+B."

Trace = Annotated[str, Argument(metavar="TRACE", help=TRACE_HELP)]
Strategy = Annotated[str, Option(metavar="S", help=f"{STRATEGY_HELP}.")]
Seed = Annotated[int, Option(metavar="N", help="Seed of a synthetic workload.")]
Weight = Annotated[
    Literal["events", "time"] | None,
    Option(
        help="Count each sample once, or for as long as it lasts."
        "  [default: time, if the workload has times]"
    ),
]
WAIT_HELP = "Let a destroyed QP's number wait for T seconds or, without times, T events"
TimeWait = Annotated[float, Option(metavar="T", help=f"{WAIT_HELP}.")]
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
DeviceName = Annotated[str | None, Option(metavar="NAME", help="Which of a file's devices to use.")]
Repair = Annotated[
    bool, Option("--repair", help="Go on with a damaged file. The figures may then be wrong.")
]


def _flag(name: str, kind: Any, metavar: str, help: str) -> Keywords:
    default = getattr(Geometry(), name)
    text = help if default is None else f"{help}  [default: {default}]"
    return {name: Annotated[kind | None, Option(metavar=metavar, help=text)]}


_MASKS = "A mask for each bit of a {}'s bank, such as 0x8,0x10,0x20."
_GEOMETRY = {
    **_flag("num_qps", int, "N", "QPNs on the device."),
    **_flag("num_cqs", int, "N", "CQNs on the device."),
    **_flag("reserved_qps", int, "N", "QPNs that are never handed out."),
    **_flag("reserved_cqs", int, "N", "CQNs that are never handed out."),
    **_flag("qp_banks", int, "N", "Banks that QPNs fall in."),
    **_flag("cq_banks", int, "N", "Banks that CQNs fall in."),
    **_flag("qp_bank_masks", str, "M,...", _MASKS.format("QPN")),
    **_flag("cq_bank_masks", str, "M,...", _MASKS.format("CQN")),
}
_BANK_LISTS = {
    **_flag("qp_banks", str, "N,...", "Banks that QPNs fall in; commas sweep."),
    **_flag("cq_banks", str, "N,...", "Banks that CQNs fall in; commas sweep."),
}
QpBanks = Annotated[int | None, _GEOMETRY["qp_banks"].__metadata__[0]]
QpBankMasks = Annotated[str | None, _GEOMETRY["qp_bank_masks"].__metadata__[0]]


def with_geometry(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the geometry's flags, in place of its argument `geometry`.

    If that argument is `geometries`, the two counts of banks may be lists.
    """
    own = dict(inspect.signature(command).parameters)
    sweeps = "geometries" in own
    del own["geometries" if sweeps else "geometry"]
    flags = _GEOMETRY | _BANK_LISTS if sweeps else _GEOMETRY

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {name: each for name in flags if (each := arguments.pop(name)) is not None}
        for name in given.keys() & {"qp_bank_masks", "cq_bank_masks"}:
            given[name] = parse_masks(given[name])
        if not sweeps:
            return command(geometry=Geometry(**given), **arguments)
        lists = {n: numbers(n, given[n], int) if n in _BANK_LISTS else [given[n]] for n in given}
        return command(geometries=[Geometry(**each) for each in _specs.choices(lists)], **arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    own |= {n: inspect.Parameter(n, keyword, default=None, annotation=a) for n, a in flags.items()}
    wrapper.__signature__ = inspect.Signature([*own.values()])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: each.annotation for name, each in own.items()}
    return wrapper


def numbers(name: str, text: str, kind: Callable[[str], T]) -> list[T]:
    """Return the values of a flag that takes several, with commas."""
    flag = f"--{name.replace('_', '-')}"
    if re.search(",0[0-9]{2}(?![0-9])", text):  # That is a mark of thousands, as in 4,096.
        raise ValueError(f"in {flag} {text}, commas separate the values: write 4096, not 4,096")
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise ValueError(f"{flag} must be {what} with commas between, not {text!r}") from None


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
    for spec in specs or []:
        if "=" in spec:
            raise ValueError(
                f"--allocator takes no options, so {spec!r} cannot be loaded: give module:Factory,"
                " and set the options in a factory of your own"
            )
    find_modules_here(specs or [])
    return {spec: imported(spec, "allocator") for spec in specs or []}
