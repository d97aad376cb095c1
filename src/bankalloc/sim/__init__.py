"""A driver simulator: contexts, CQs and QPs, numbered by a strategy."""

from bankalloc._stored import alias_moved_modules as _alias_moved_modules
from bankalloc._trace import Event
from bankalloc.sim._device import Device
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._hooks import Hooks
from bankalloc.sim._objects import Context, Cq, Qp, QpRequest
from bankalloc.sim._outcome import Outcome
from bankalloc.sim._replay import replay
from bankalloc.sim._strategies import (
    STRATEGIES,
    Adaptive,
    Banked,
    BitmapScan,
    Cyclic,
    HnsAffinity,
    HnsContext,
    HnsLimitBank,
    Paired,
    SharedIda,
    SingleIda,
    Strategy,
    StrategyClass,
)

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
    "SharedIda",
    "SingleIda",
    "Strategy",
    "StrategyClass",
    "replay",
]

_alias_moved_modules(__name__)
