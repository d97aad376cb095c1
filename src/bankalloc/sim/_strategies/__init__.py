"""Name the built-in strategies, and make an instance of a name with options or of a class."""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

from bankalloc.sim import _specs
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._strategies._adaptive import Adaptive, Paired
from bankalloc.sim._strategies._base import Cyclic, SingleIda, Strategy, StrategyClass
from bankalloc.sim._strategies._hns import Banked, HnsAffinity, HnsContext, HnsLimitBank
from bankalloc.sim._strategies._round_robin import RoundRobin
from bankalloc.sim._strategies._scanning import BitmapScan, SharedIda

OPTIMUM, ACTUAL = FROM_TRACE = "optimum", "actual"  # They need the trace, so `study` builds them.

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
        "adaptive": Adaptive,
        "round-robin": RoundRobin,
    }
)

_METHODS = [name for name in vars(Strategy) if not name.startswith("_")]


def name_of(strategy: str | Callable[..., object]) -> str:
    """Return what results and messages call a strategy, or a user's other class or function."""
    if isinstance(strategy, str):
        return strategy
    if isinstance(strategy, partial):
        return _specs.label(name_of(strategy.func), strategy.keywords)
    built_in = (name for name, cls in STRATEGIES.items() if cls is strategy)
    return next(built_in, getattr(strategy, "__name__", type(strategy).__name__))


def build(strategy: str | StrategyClass, geometry: Geometry) -> Strategy:
    """Return a fresh instance of a strategy that is given as a spec or as a class."""
    instance = factory_for(strategy)(geometry)
    if missing := [name for name in _METHODS if not callable(getattr(instance, name, None))]:
        raise TypeError(f"{name_of(strategy)} is not a strategy: it lacks {', '.join(missing)}")
    return instance


def factory_for(strategy: str | StrategyClass) -> StrategyClass:
    """Return the class that a spec names, with its options checked and bound."""
    if isinstance(strategy, str):
        _, name, options = _specs.single(strategy)
        cls: StrategyClass = imported(name, "strategy") if ":" in name else _built_in(name)
        _specs.check_options(name, options, _specs.options_of(cls))
        return partial(cls, **options) if options else cls
    if isinstance(strategy, partial) and not strategy.args:
        cls = strategy.func
        _specs.check_options(name_of(cls), strategy.keywords, _specs.options_of(cls))
    if not callable(strategy):
        raise TypeError(f"a strategy is given by name or as a class, not as {strategy!r}")
    return strategy


def _built_in(name: str) -> StrategyClass:
    if name in FROM_TRACE:
        raise ValueError(
            f"{name} must know the whole trace beforehand, and a Device learns of one call at"
            " a time: use it in study.compare, study.explain or the command bankalloc replay"
        )
    if name not in STRATEGIES:
        raise ValueError(f"unknown strategy {name!r}: use one of {', '.join(STRATEGIES)}")
    return STRATEGIES[name]


def imported(spec: str, what: str) -> Any:
    """Return the class or function that `module:Name` stands for. Errors call it `what`."""
    module_name, _, name = spec.rpartition(":")
    module_name = module_name.removesuffix(".py")
    failure = f"cannot load {what} {spec!r}"
    hint = "; an option is written key=value" if module_name in STRATEGIES else ""
    if not all(part.isidentifier() for part in [*module_name.split("."), name]):
        raise ValueError(f"{failure}: give it as module:Name, not as a path{hint}")
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ValueError(f"{failure}: {error}{hint}") from None
    if not hasattr(module, name):
        raise ValueError(f"{failure}: {module_name} has no {name}")
    cls = getattr(module, name)
    if not callable(cls):
        raise TypeError(f"{failure}: {name} is not a class")
    return cls
