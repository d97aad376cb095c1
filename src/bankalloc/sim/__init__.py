"""Simulate a driver's contexts, CQs and QPs, which a strategy numbers."""

from bankalloc.sim._device import Device
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._hooks import Hooks
from bankalloc.sim._objects import Context, Cq, Qp, QpRequest
from bankalloc.sim._replay import Outcome, replay
from bankalloc.sim._strategies import STRATEGIES
from bankalloc.sim._strategies._adaptive import Adaptive, Paired
from bankalloc.sim._strategies._base import Cyclic, SingleIda, Strategy, StrategyClass
from bankalloc.sim._strategies._factory import as_strategy
from bankalloc.sim._strategies._hns import Banked, HnsAffinity, HnsContext, HnsLimitBank
from bankalloc.sim._strategies._round_robin import RoundRobin
from bankalloc.sim._strategies._scanning import BitmapScan, SharedIda
from bankalloc.sim._trace import Event

__all__ = [
    "STRATEGIES",
    "Adaptive",
    "Banked",
    "BitmapScan",
    "Context",
    "Cq",
    "Cyclic",
    "Device",
    "Event",
    "Geometry",
    "HnsAffinity",
    "HnsContext",
    "HnsLimitBank",
    "Hooks",
    "Outcome",
    "Paired",
    "Qp",
    "QpRequest",
    "RoundRobin",
    "SharedIda",
    "SingleIda",
    "Strategy",
    "StrategyClass",
    "as_strategy",
    "replay",
]
