"""Check a trace's lifetimes, and turn its names into small integers.

No device takes part, so a trace is right or wrong whatever a strategy refuses, and one pass
serves any number of strategies. The handle of an object that has ended goes to a later one,
so a list that is indexed by handle grows only with what is live.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from bankalloc._errors import FormatError
from bankalloc._trace._events import Event
from bankalloc._trace._ops import Kind, Op, op_named
from bankalloc._trace._qp_types import SPECIAL_QPNS, qp_arguments

NOBODY = 0  # The handle of the kernel as a context, and of a CQ that a QP does without.

_WORDS = {"ctx": "context", "cq": "CQ", "qp": "QP"}

QpShape = tuple[str, int, int]  # Type, max_send_sge and port.

_shape = lru_cache(typed=True)(qp_arguments)  # A trace has only a few.


@dataclass(slots=True)
class Step:
    """An event that makes sense, with handles in place of names."""

    op: Op
    event: Event
    handle: int
    parents: tuple[int, ...] = ()  # Its context, then a QP's send and receive CQs.
    shape: QpShape = ("", 0, 0)  # Of a new QP.
    held: Sequence["Live"] = ()  # What ends with a context: QPs, then CQs, each oldest first.


@dataclass(slots=True, eq=False)
class Live:
    kind: Kind
    name: str
    handle: int
    parents: tuple[int, ...]

    def __str__(self) -> str:
        return f"{_WORDS[self.kind]} {self.name!r}"


class Lifetimes:
    """Follows a trace event by event."""

    def __init__(self) -> None:
        self.live: dict[Kind, dict[str, Live]] = {"ctx": {}, "cq": {}, "qp": {}}
        self._holds: dict[int, dict[Live, None]] = {}  # A context's queues; a CQ's QPs.
        self._special: dict[Live, tuple[str, int]] = {}  # Each GSI or SMI QP's type and port.
        self._spare: list[int] = []
        self._handles = self._events = 0

    def apply(self, event: Event) -> Step:
        """Follow an event. A FormatError with its origin if it is wrong."""
        self._events += 1
        try:
            op = op_named(event.op)
            return self._begin(op, event) if op.begins else self._end(op, event)
        except (TypeError, ValueError) as error:
            raise FormatError(f"{event.origin or f'event {self._events}'}: {error}") from None

    def held_by(self, kind: Kind, name: str) -> list[Live]:
        """A context's QPs and CQs, or a CQ's QPs, oldest first."""
        return list(self._holds.get(self.live[kind][name].handle, ()))

    def belongs(self, cq: str, ctx: str | None) -> bool:
        """Whether a live CQ is this live context's, or the kernel's."""
        owner = NOBODY if ctx is None else self.live["ctx"][ctx].handle
        return self.live["cq"][cq].parents[0] == owner

    def _begin(self, op: Op, event: Event) -> Step:
        if event.name in self.live[op.kind]:
            raise ValueError(f"{self.live[op.kind][event.name]} is already live")
        parents: list[int] = []
        for field, kind in op.parents:
            name = getattr(event, field)
            parent = None if name is None else self._find(kind, name)
            if parent and parents and parent.parents[0] != parents[0]:
                raise ValueError(f"{parent} belongs to another context than the QP")
            parents.append(parent.handle if parent else NOBODY)

        new = Live(op.kind, event.name, self._new_handle(), tuple(parents))
        step = Step(op, event, new.handle, new.parents)
        if op.kind == "qp":
            type, _, port = step.shape = _shape(event.type, event.max_send_sge, event.port)
            if type in SPECIAL_QPNS:
                if (type, port) in self._special.values():
                    raise ValueError(f"port {port} already has a live {type} QP")
                self._special[new] = type, port
        else:
            self._holds[new.handle] = {}
        self.live[op.kind][new.name] = new
        for handle in parents:
            if handle != NOBODY:
                self._holds[handle][new] = None
        return step

    def _end(self, op: Op, event: Event) -> Step:
        ending = self._find(op.kind, event.name)
        step = Step(op, event, ending.handle, ending.parents)
        if held := self._holds.get(ending.handle):
            if op.kind == "cq":
                raise ValueError(f"{ending} is still in use by {next(iter(held))}")
            step.held = sorted(held, key=lambda queue: queue.kind == "cq")
            for queue in step.held:
                self._forget(queue)
        self._forget(ending)
        return step

    def _forget(self, ended: Live) -> None:
        del self.live[ended.kind][ended.name]
        for handle in ended.parents:
            if handle != NOBODY:
                self._holds[handle].pop(ended, None)  # One CQ may be named twice.
        self._holds.pop(ended.handle, None)
        self._special.pop(ended, None)
        self._spare.append(ended.handle)

    def _find(self, kind: Kind, name: str) -> Live:
        if found := self.live[kind].get(name):
            return found
        raise ValueError(f"unknown {_WORDS[kind]} {name!r}: it was never created, or is destroyed")

    def _new_handle(self) -> int:
        if self._spare:
            return self._spare.pop()
        self._handles += 1
        return self._handles
