"""The trace model: events, the table of ops, and the one pass that checks lifetimes."""

from bankalloc._trace._events import MAX_EVENTS, Event, make_event
from bankalloc._trace._lifetimes import NOBODY, Lifetimes, QpShape, Step
from bankalloc._trace._ops import BEGINS, ENDS, OPS, Kind, Op, op_named
from bankalloc._trace._qp_types import QP_TYPES, SPECIAL_QPNS, qp_arguments

__all__ = [
    "BEGINS",
    "ENDS",
    "MAX_EVENTS",
    "NOBODY",
    "OPS",
    "QP_TYPES",
    "SPECIAL_QPNS",
    "Event",
    "Kind",
    "Lifetimes",
    "Op",
    "QpShape",
    "Step",
    "make_event",
    "op_named",
    "qp_arguments",
]
