"""Make a valid trace of a recording that began late or lost events."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from bankalloc import FormatError
from bankalloc.sim import Event
from bankalloc.sim._names import Key, Names
from bankalloc.sim._objects import SPECIAL_QPNS

# enum ib_qp_type. From 255 up, the types are drivers' own.
_TYPES = {0: "SMI", 1: "GSI", 2: "RC", 3: "UC", 4: "UD", 5: "RAW_IPV6", 6: "RAW_ETHERTYPE"}
_TYPES |= {8: "RAW_PACKET", 9: "XRC_INI", 10: "XRC_TGT", 255: "DRIVER"}

_BEGIN = {"ctx": "open_ctx", "cq": "create_cq", "qp": "create_qp"}
_END = {"ctx": "close_ctx", "cq": "destroy_cq", "qp": "destroy_qp"}
_PREFIX = {"ctx": "c", "cq": "cq", "qp": "qp"}
_NONE = -1


class Record(NamedTuple):
    """One line of a recording."""

    op: str
    device: str
    fields: dict[str, int]
    origin: str


class Mender:
    """Names one device's objects c1, cq1, qp1... and supplies the events that are missing."""

    def __init__(self) -> None:
        self._names = Names()
        self._name_of: dict[tuple[str, int], str] = {}  # By kind and the host's number.
        self._number_of: dict[Key, int] = {}
        self._serial: Counter[str] = Counter()
        self._dropped = self._created = self._ended = 0
        self._origin = ""

    def events(self, record: Record) -> Iterator[Event]:
        """The record's event, after any that must have come before it."""
        self._origin, fields = record.origin, record.fields
        kind = record.op.partition("_")[2]
        number = fields[kind + "n"]
        name = self._name_of.get((kind, number))
        if record.op == _END[kind]:
            if name is None:
                self._dropped += 1
            else:
                yield from self._end((kind, name))
            return
        if name is not None:
            yield from self._end_unseen((kind, name))
        if kind == "ctx":
            yield self._begin("ctx", number)
            return
        yield from self._ensure("ctx", fields["ctxn"], None)
        ctx = self._name_of.get(("ctx", fields["ctxn"]))
        if kind == "cq":
            yield self._begin("cq", number, ctx=ctx)
        else:
            yield from self._create_qp(fields, ctx)

    def may_be_cut(self, record: Record) -> bool:
        """Whether the record's last number could be the start of another live object's."""
        key, number = list(record.fields.items())[-1]
        return record.op != "open_ctx" and any(
            kind + "n" == key and other != number and str(other).startswith(str(number))
            for kind, other in self._name_of
        )

    def summary(self) -> str | None:
        """What was mended, if anything."""
        if not (self._dropped or self._created or self._ended):
            return None
        return (
            "the recording began late or lost events:"
            f" dropped {self._dropped} destroys of unseen objects,"
            f" created {self._created} unseen contexts and CQs at their first use"
        ) + (f", ended {self._ended} objects whose destroy is missing" if self._ended else "")

    def _create_qp(self, fields: dict[str, int], ctx: str | None) -> Iterator[Event]:
        type = _TYPES.get(min(fields["type"], 255))
        if type is None:
            raise FormatError(f"{self._origin}: unknown QP type {fields['type']}")
        yield from self._ensure("cq", fields["send_cqn"], ctx)
        yield from self._ensure("cq", fields["recv_cqn"], ctx)
        yield self._begin(
            "qp",
            fields["qpn"],
            ctx=ctx,
            type=type,
            send_cq=self._name_of.get(("cq", fields["send_cqn"])),
            recv_cq=self._name_of.get(("cq", fields["recv_cqn"])),
            max_send_sge=fields["max_send_sge"],
            port=max(fields["qpn"] >> 24, 1) if type in SPECIAL_QPNS else 1,
        )

    def _ensure(self, kind: str, number: int, ctx: str | None) -> Iterator[Event]:
        """See that a context or CQ which is being used is live, and has the right owner."""
        if number == _NONE:
            return
        if name := self._name_of.get((kind, number)):
            if self._names.live[kind, name].ctx == ctx:
                return
            yield from self._end_unseen((kind, name))
        self._created += 1
        yield self._begin(kind, number, ctx=ctx)

    def _begin(self, kind: str, number: int, **fields: Any) -> Event:
        self._serial[kind] += 1
        name = f"{_PREFIX[kind]}{self._serial[kind]}"
        event = Event(_BEGIN[kind], name, origin=self._origin, **fields)
        self._names.apply(event)
        self._name_of[kind, number], self._number_of[kind, name] = name, number
        return event

    def _end_unseen(self, key: Key) -> Iterator[Event]:
        self._ended += 1
        return self._end(key)

    def _end(self, key: Key) -> Iterator[Event]:
        if key[0] == "cq":
            for qp in self._names.dependents(key):
                yield from self._end_unseen(qp)
        event = Event(_END[key[0]], key[1], origin=self._origin)
        for kind, name in self._names.apply(event):
            del self._name_of[kind, self._number_of.pop((kind, name))]
        yield event
