"""Make a valid trace of a recording that began late or lost events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bankalloc import FormatError
from bankalloc.sim._trace import BEGINS, ENDS, SPECIAL_QPNS, Event, Kind, Op

# enum ib_qp_type. From 255 up, the types are drivers' own.
_TYPES = {0: "SMI", 1: "GSI", 2: "RC", 3: "UC", 4: "UD", 5: "RAW_IPV6", 6: "RAW_ETHERTYPE"}
_TYPES |= {8: "RAW_PACKET", 9: "XRC_INI", 10: "XRC_TGT", 255: "DRIVER"}

_PREFIX = {"ctx": "c", "cq": "cq", "qp": "qp"}
_NONE = -1


@dataclass(slots=True)
class Record:
    """One line of a recording. `numbers` begins with the host's number for the object."""

    op: Op
    device: str
    numbers: list[int]
    origin: str
    time: float | None
    pid: int | None
    comm: str | None


@dataclass(slots=True, eq=False)
class _Object:
    kind: Kind
    number: int
    name: str
    parents: tuple["_Object | None", ...]  # Its context, then a QP's CQs.
    holds: dict["_Object", None] = field(default_factory=dict)


class Mender:
    """Names one device's objects c1, cq1, qp1... and supplies the events that are missing."""

    def __init__(self) -> None:
        self._live: dict[Kind, dict[int, _Object]] = {kind: {} for kind in BEGINS}
        self._serial = dict.fromkeys(BEGINS, 0)
        self._dropped = self._created = self._ended = 0
        self._untracked = self._untracked_live = 0
        self._events: list[Event] = []

    def events(self, record: Record) -> list[Event]:
        """The record's event, after any that must have come before it."""
        self._record, self._events = record, []
        kind, number = record.op.kind, record.numbers[0]
        if number == 0 and kind == "qp" and self._is_untracked(record):
            return []
        if old := self._live[kind].get(number):
            self._ended += record.op.begins
            self._end(old)
        elif not record.op.begins:
            self._dropped += 1
        if record.op.begins:
            self._create(kind, *record.numbers)
        return self._events

    def may_be_cut(self, record: Record) -> bool:
        """Whether the record's last number could be the start of another live object's."""
        if record.op.begins and record.op.kind != "cq":  # The line ends with no object's number.
            return False
        number, live = record.numbers[-1], self._live["ctx" if record.op.begins else record.op.kind]
        return any(other != number and str(other).startswith(str(number)) for other in live)

    def remarks(self) -> Iterator[str]:
        """What was mended or left out."""
        if self._dropped or self._created or self._ended:
            yield (
                "the recording began late or lost events:"
                f" dropped {self._dropped} destroys of unseen objects,"
                f" created {self._created} unseen contexts and CQs at their first use"
            ) + (f", ended {self._ended} objects whose destroy is missing" if self._ended else "")
        if self._untracked:
            yield (
                f"left out {self._untracked} QP(s) numbered 0 that are not SMI: the kernel does"
                " not track them, so their destroys cannot be told apart"
            )

    def _is_untracked(self, record: Record) -> bool:
        """Whether a record of QP number 0 is of a QP that the kernel gave no tracking ID."""
        if record.op.begins and _TYPES.get(record.numbers[2]) != "SMI":
            self._untracked += 1
            self._untracked_live += 1
            return True
        if not record.op.begins and self._untracked_live:
            self._untracked_live -= 1
            return True
        return False

    def _create(self, kind: Kind, number: int, ctxn: int = _NONE, *of_qp: int) -> None:
        ctx = self._used("ctx", ctxn, None)
        if kind == "ctx":
            self._begin(kind, number, (None,), pid=self._record.pid, comm=self._record.comm)
        elif kind == "cq":
            self._begin(kind, number, (ctx,))
        else:
            code, send_cqn, recv_cqn, sges = of_qp
            if (type := _TYPES.get(min(code, 255))) is None:
                raise FormatError(f"{self._record.origin}: unknown QP type {code}")
            send, recv = self._used("cq", send_cqn, ctx), self._used("cq", recv_cqn, ctx)
            port = max(number >> 24, 1) if type in SPECIAL_QPNS else 1
            cqs = {"send_cq": send and send.name, "recv_cq": recv and recv.name}
            self._begin(
                kind, number, (ctx, send, recv), type=type, max_send_sge=sges, port=port, **cqs
            )

    def _used(self, kind: Kind, number: int, ctx: _Object | None) -> _Object | None:
        """A context or CQ that is being used. It is made live, and with the right owner."""
        if number == _NONE:
            return None
        if known := self._live[kind].get(number):
            if known.parents[0] is ctx:
                return known
            self._ended += 1
            self._end(known)
        self._created += 1
        return self._begin(kind, number, (ctx,))

    def _begin(
        self,
        kind: Kind,
        number: int,
        parents: tuple[_Object | None, ...],
        **fields: Any,
    ) -> _Object:
        self._serial[kind] += 1
        name, record = f"{_PREFIX[kind]}{self._serial[kind]}", self._record
        new = self._live[kind][number] = _Object(kind, number, name, parents)
        for parent in filter(None, parents):
            parent.holds[new] = None
        ctx = parents[0].name if parents[0] else None
        event = Event(BEGINS[kind], name, ctx, origin=record.origin, time=record.time, **fields)
        self._events.append(event)
        return new

    def _end(self, old: _Object) -> None:
        for held in list(old.holds):
            if old.kind == "cq":  # A context ends what it holds by itself, but a CQ cannot.
                self._ended += 1
                self._end(held)
            else:
                del self._live[held.kind][held.number]
        del self._live[old.kind][old.number]
        for parent in filter(None, old.parents):
            parent.holds.pop(old, None)
        origin, time = self._record.origin, self._record.time
        self._events.append(Event(ENDS[old.kind], old.name, origin=origin, time=time))
