"""A driver simulator: contexts, CQs and QPs, numbered by a strategy."""

from bankalloc.sim._device import Device
from bankalloc.sim._events import Event, Outcome
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._hns import Banked, HnsAffinity, HnsContext, HnsLimitBank
from bankalloc.sim._hooks import Hooks
from bankalloc.sim._objects import Context, Cq, Qp, QpRequest
from bankalloc.sim._paired import Paired
from bankalloc.sim._replay import replay
from bankalloc.sim._scanning import BitmapScan, SharedIda
from bankalloc.sim._strategy import STRATEGIES, Strategy
from bankalloc.sim._unbanked import Cyclic, SingleIda

__all__ = [
    "STRATEGIES",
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
    "replay",
]
