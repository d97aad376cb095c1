"""Keep the trace that a `Device` records of itself."""

from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

from bankalloc.sim._objects import Context, Cq, Owner, Qp, QpRequest, qp_key
from bankalloc.sim._trace import REFUSED, ROLLED_BACK, TICK, Event, new_event


class EventList(list[Event]):
    """This list is quick to pickle and to copy, since a record can have millions of events.

    It is pickled as a column for each field. Stored pickles name `_from_columns`.
    """

    def __reduce__(self) -> tuple[object, ...]:
        if set(map(type, self)) != {Event}:
            return EventList, (list(self),)
        columns = (list(map(attrgetter(field.name), self)) for field in fields(Event))
        return _from_columns, tuple(columns)

    def __deepcopy__(self, memo: object) -> "EventList":
        return EventList(self)  # Events are immutable.


def _from_columns(*columns: list[Any]) -> EventList:
    return EventList(map(new_event, *columns))


class Record:
    """A record turns a device's calls into events. Each method takes the time of its call."""

    def __init__(self) -> None:
        self.events = EventList()
        # This has the name of each live object. None stands for the kernel, or for no CQ.
        self._names: dict[Context | Cq | Qp | None, Any] = {None: None}

    def name(self, new: Context | Cq | Qp) -> str:
        """Give a new object its name."""
        if isinstance(new, Qp):
            name = f"qp{qp_key(new.qpn, new)}"
        else:
            name = f"cq{new.cqn}" if isinstance(new, Cq) else f"c{new.id}"
        self._names[new] = name
        return name

    def open_context(self, ctx: Context, time: float) -> None:
        self._append(new_event("open_ctx", self.name(ctx), time=time, pid=ctx.pid, comm=ctx.comm))

    def create_cq(self, ctx: Owner, cq: Cq | None, time: float) -> None:
        """Add a CQ's create.

        If it was refused, `cq` is None, and a destroy follows to free the name.
        """
        name = REFUSED if cq is None else self.name(cq)
        self._append(new_event("create_cq", name, self._names[ctx], time=time))
        if cq is None:
            self._append(new_event("destroy_cq", REFUSED, time=time))

    def create_qp(self, request: QpRequest, qp: Qp | None, is_pinned: bool, time: float) -> None:
        """Add a QP's create.

        If it was refused, `qp` is None, and a destroy follows to free the name.
        """
        names = self._names
        event = new_event(
            "create_qp",
            REFUSED if qp is None else self.name(qp),
            names[request.ctx],
            request.type,
            names[request.send_cq],
            names[request.recv_cq],
            request.max_send_sge,
            request.port,
            time=time,
            qpn=None if qp is None else qp.qpn,
            qpn_pinned=is_pinned,
        )
        self._append(event)
        if qp is None:
            self._append(new_event("destroy_qp", REFUSED, time=time))

    def mark_rolled_back(self, qp: Qp) -> None:
        """Rename the QP of the last event, so that a replay knows that it was never in use."""
        self._names[qp] = ROLLED_BACK
        self.events[-1] = replace(self.events[-1], name=ROLLED_BACK)

    def end(self, op: str, ended: Context | Cq | Qp, time: float) -> None:
        self._append(new_event(op, self._names.pop(ended), time=time))

    def tick(self, time: float) -> None:
        if time != (self.events[-1].time if self.events else 0):
            self._append(new_event(TICK.name, "", time=time))

    def _append(self, event: Event) -> None:
        """Add an event.

        It takes the place of a last tick, since it has that time or a later one.
        """
        events = self.events
        if events and events[-1].op == "tick":
            events[-1] = event
        else:
            events.append(event)
