"""The strategies: one family a file, and the registry."""

from bankalloc.sim._strategies._adaptive import Adaptive
from bankalloc.sim._strategies._hns import Banked, HnsAffinity, HnsContext, HnsLimitBank
from bankalloc.sim._strategies._paired import Paired
from bankalloc.sim._strategies._protocol import Strategy, StrategyClass
from bankalloc.sim._strategies._registry import (
    OPTIMUM,
    STRATEGIES,
    build,
    factory_for,
    name_of,
    runnable_on,
)
from bankalloc.sim._strategies._scanning import BitmapScan, SharedIda
from bankalloc.sim._strategies._unbanked import Cyclic, SingleIda

__all__ = [
    "OPTIMUM",
    "STRATEGIES",
    "Adaptive",
    "Banked",
    "BitmapScan",
    "Cyclic",
    "HnsAffinity",
    "HnsContext",
    "HnsLimitBank",
    "Paired",
    "SharedIda",
    "SingleIda",
    "Strategy",
    "StrategyClass",
    "build",
    "factory_for",
    "name_of",
    "runnable_on",
]
