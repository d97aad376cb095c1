"""What a strategy is, and the built-in ones by name."""

import warnings
from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Protocol

from bankalloc.sim._geometry import Geometry, has_bank_pairs
from bankalloc.sim._hns import Banked, HnsAffinity, HnsContext, HnsLimitBank
from bankalloc.sim._objects import Context, QpRequest
from bankalloc.sim._paired import Paired
from bankalloc.sim._scanning import BitmapScan, SharedIda
from bankalloc.sim._unbanked import Cyclic, SingleIda


class Strategy(Protocol):
    """Chooses a device's numbers. It is built from a `Geometry`.

    It may also have an attribute `probes`: how many candidates its latest
    `alloc_qpn` examined.
    """

    def alloc_qpn(self, request: QpRequest, /) -> int:
        """Take a QPN, or raise NoSpaceError. Never called for a GSI or SMI QP."""

    def free_qpn(self, qpn: int, /) -> None:
        """Give a QPN back."""

    def alloc_cqn(self, ctx: Context | None, /) -> int:
        """Take a CQN, or raise NoSpaceError. `ctx` is None for a kernel user."""

    def free_cqn(self, cqn: int, /) -> None:
        """Give a CQN back."""

    def open_context(self, ctx: Context, /) -> None:
        """Note a new context."""

    def close_context(self, ctx: Context, /) -> None:
        """Forget a context. Its numbers have been given back."""


StrategyClass = Callable[[Geometry], Strategy]

STRATEGIES: Mapping[str, StrategyClass] = MappingProxyType(
    {
        "ida": SingleIda,
        "cyclic": Cyclic,
        "bitmap-scan": BitmapScan,
        "shared-ida": SharedIda,
        "banked": Banked,
        "hns-affinity": HnsAffinity,
        "hns-context": HnsContext,
        "hns-limit-bank": HnsLimitBank,
        "paired": Paired,
    }
)

_NEED_BANK_PAIRS = [
    name
    for name, cls in STRATEGIES.items()
    if isinstance(cls, type) and issubclass(cls, HnsAffinity)
]
_METHODS = [name for name in vars(Strategy) if not name.startswith("_")]


def name_of(strategy: str | StrategyClass) -> str:
    """What results and messages call a strategy."""
    if isinstance(strategy, str):
        return strategy
    built_in = (name for name, cls in STRATEGIES.items() if cls is strategy)
    return next(built_in, getattr(strategy, "__name__", type(strategy).__name__))


def suited(names: Collection[str], geometry: Geometry) -> list[str]:
    """The built-in strategies that can run on a geometry, with a warning about the others."""
    unfit = [] if has_bank_pairs(geometry) else [n for n in names if n in _NEED_BANK_PAIRS]
    if unfit:
        warnings.warn(f"left out {', '.join(unfit)}: they need 8 and 4 banks", stacklevel=3)
    return [name for name in names if name not in unfit]


def build(strategy: str | StrategyClass, geometry: Geometry) -> Strategy:
    """A fresh instance of a strategy that is given by name or as a class."""
    if isinstance(strategy, str):
        if strategy not in STRATEGIES:
            raise ValueError(f"unknown strategy {strategy!r}: use one of {', '.join(STRATEGIES)}")
        strategy = STRATEGIES[strategy]
    if not callable(strategy):
        raise TypeError(f"a strategy is given by name or as a class, not as {strategy!r}")
    instance = strategy(geometry)
    if missing := [name for name in _METHODS if not callable(getattr(instance, name, None))]:
        raise TypeError(f"{name_of(strategy)} is not a strategy: it lacks {', '.join(missing)}")
    return instance
