"""Which of a trace's names are live, and whether its next event makes sense.

No device takes part, so a trace is right or wrong whatever a strategy refuses.
"""

from bankalloc import FormatError
from bankalloc.sim._events import OPS, Event, unknown_op
from bankalloc.sim._objects import SPECIAL_QPNS, qp_arguments

_KINDS = {"ctx": "context", "cq": "CQ", "qp": "QP"}

Key = tuple[str, str]  # The kind ("ctx", "cq" or "qp") and the name.


def key_of(event: Event) -> Key:
    """The object that an event creates or destroys."""
    return event.op.partition("_")[2], event.name


class Names:
    """Follows a trace event by event."""

    def __init__(self) -> None:
        self.live: dict[Key, Event] = {}  # The event that created each object.
        self._holds: dict[Key, dict[Key, None]] = {}  # A context's queues; a CQ's QPs.
        self._special: dict[tuple[str, int], Key] = {}  # By type and port.
        self._count = 0

    def apply(self, event: Event) -> list[Key]:
        """Follow an event, and return the objects that it ends. A FormatError if it is wrong."""
        self._count += 1
        try:
            if event.op not in OPS:
                raise unknown_op(event.op)
            if event.op.startswith(("open", "create")):
                self._begin(key_of(event), event)
                return []
            return self._end(key_of(event))
        except (TypeError, ValueError) as error:
            raise FormatError(f"{event.origin or f'event {self._count}'}: {error}") from None

    def dependents(self, key: Key) -> list[Key]:
        """A context's QPs and CQs, or a CQ's QPs, oldest first."""
        return list(self._holds.get(key, ()))

    def _begin(self, key: Key, event: Event) -> None:
        if key in self.live:
            raise ValueError(f"{_describe(key)} is already live")
        parents = _parents(key, event)
        for parent in parents:
            self._require(parent)
            if parent[0] == "cq" and self.live[parent].ctx != event.ctx:
                raise ValueError(f"{_describe(parent)} belongs to another context than the QP")
        if key[0] == "qp":
            type, _, port = qp_arguments(event.type, event.max_send_sge, event.port)
            if type in SPECIAL_QPNS and self._special.setdefault((type, port), key) != key:
                raise ValueError(f"port {port} already has a live {type} QP")
        else:
            self._holds[key] = {}
        self.live[key] = event
        for parent in parents:
            self._holds[parent][key] = None

    def _end(self, key: Key) -> list[Key]:
        self._require(key)
        held = self.dependents(key)
        if held and key[0] == "cq":
            raise ValueError(f"{_describe(key)} is still in use by {_describe(held[0])}")
        ended = [*reversed(held), key]  # Newest first, so that QPs go before their CQs.
        for each in ended:
            event = self.live.pop(each)
            for parent in _parents(each, event):
                self._holds[parent].pop(each, None)
            if each[0] == "qp":
                self._special.pop((event.type.upper(), event.port), None)
            else:
                del self._holds[each]
        return ended

    def _require(self, key: Key) -> None:
        if key not in self.live:
            raise ValueError(f"unknown {_describe(key)}: it was never created, or is destroyed")


def _parents(key: Key, event: Event) -> list[Key]:
    parents = [] if key[0] == "ctx" or event.ctx is None else [("ctx", event.ctx)]
    if key[0] == "qp":
        parents += [("cq", cq) for cq in (event.send_cq, event.recv_cq) if cq is not None]
    return parents


def _describe(key: Key) -> str:
    return f"{_KINDS[key[0]]} {key[1]!r}"
