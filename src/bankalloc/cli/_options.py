"""The options that commands share."""

import importlib
import os
import sys
from typing import Annotated

from typer import Option

from bankalloc.sim import STRATEGIES, Geometry
from bankalloc.sim._strategy import StrategyClass

DEFAULT = Geometry()
STRATEGY_HELP = f"{', '.join(STRATEGIES)}, or your class as module:Name"

NumQps = Annotated[int, Option(metavar="N", help="QPNs on the device.")]
NumCqs = Annotated[int, Option(metavar="N", help="CQNs on the device.")]
ReservedQps = Annotated[int, Option(metavar="N", help="QPNs that are never handed out.")]
ReservedCqs = Annotated[int, Option(metavar="N", help="CQNs that are never handed out.")]
QpBanks = Annotated[int, Option(metavar="N", help="Banks that QPNs fall in.")]
CqBanks = Annotated[int, Option(metavar="N", help="Banks that CQNs fall in.")]
DeviceName = Annotated[
    str | None, Option(metavar="NAME", help="Which of a recording's devices to use.")
]


def load_strategy(spec: str) -> str | StrategyClass:
    """A built-in strategy's name as it is, or the class that `module:Name` stands for."""
    if ":" not in spec:
        return spec
    module_name, _, name = spec.rpartition(":")
    module_name = module_name.removesuffix(".py")
    if not all(part.isidentifier() for part in [*module_name.split("."), name]):
        raise ValueError(f"cannot load strategy {spec!r}: give it as module:Name, not as a path")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ValueError(f"cannot load strategy {spec!r}: {error}") from None
    if not hasattr(module, name):
        raise ValueError(f"cannot load strategy {spec!r}: {module_name} has no {name}")
    strategy: StrategyClass = getattr(module, name)
    return strategy
