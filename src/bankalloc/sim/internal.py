"""What the packages above use of the simulator. This is not part of the public interface."""

from bankalloc.sim._geometry import cq_layout, has_bank_pairs, qp_layout
from bankalloc.sim._numbering import Numbering
from bankalloc.sim._player import Loads, Log, Player
from bankalloc.sim._strategies import OPTIMUM, build, factory_for, name_of, runnable_on

__all__ = [
    "OPTIMUM",
    "Loads",
    "Log",
    "Numbering",
    "Player",
    "build",
    "cq_layout",
    "factory_for",
    "has_bank_pairs",
    "name_of",
    "qp_layout",
    "runnable_on",
]
