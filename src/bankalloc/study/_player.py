"""Play a trace under one strategy, and log what it does to the banks.

This is a replay without a `Device`: it has no hooks, no second check of lifetimes and no object
for each QP. It plays a batch of steps straight on the numbering engine, and returns a log for the
observers in `_metrics` to read.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Real
from typing import Any

from bankalloc._errors import NoSpaceError
from bankalloc.sim._numbering import Numbering
from bankalloc.sim._objects import Cq, QpRequest, new_request
from bankalloc.sim._replay import note_event
from bankalloc.sim._trace import BEGINS, ENDS, SPECIAL_QPNS, TICK, Step, TraceObject
from bankalloc.study._clock import Ticks


@dataclass(slots=True)
class Change:
    """A QP was created or destroyed. The last three fields describe the loads afterwards."""

    index: int  # Of the step, in its batch.
    number: int
    bank: int
    send_cq: Cq | None
    request: QpRequest | None  # What it was created with, or None for a destroy.
    live: int
    busiest: int
    emptiest: int


@dataclass
class Log:
    """What one batch of steps did. GSI and SMI QPs are left out throughout.

    The loads are sampled after each step that changes them. Closing a context can make many
    changes in one step, so a sample is the last change of its step. Samples are keyed by index.
    """

    steps: Sequence[Step]
    played: int  # The events before this batch.
    times: Sequence[float] | None  # This and the next are as in `Ticks`.
    seconds: Sequence[float] | None = None
    qp_changes: list[Change] = field(default_factory=list)
    qp_samples: dict[int, Change] = field(default_factory=dict)
    live_cqs: dict[int, int] = field(default_factory=dict)
    busiest_cq_load: dict[int, int] = field(default_factory=dict)
    refused: int = 0  # Creates of either kind.
    probes: float = 0

    def times_of(self, samples: Iterable[int]) -> list[float] | None:
        return None if self.times is None else [self.times[index] for index in samples]

    def follow(self, loads: list[int]) -> Iterator[Change]:
        """Apply the changes of QPs to `loads`, and pause at each sample."""
        for change in self.qp_changes:
            loads[change.bank] += 1 if change.request else -1
            if self.qp_samples[change.index] is change:
                yield change


class Player:
    """Plays a trace under one strategy."""

    def __init__(self, numbering: Numbering) -> None:
        self.numbering = numbering
        # The Context or Cq for each of the trace's, unless it was refused.
        self._objects: dict[TraceObject | None, Any] = {None: None}
        self._qpns: dict[TraceObject, int] = {}  # Of each QP that got one.
        self._requests: dict[object, QpRequest] = {}  # They are slow to make, and most repeat.
        self._log = Log((), 0, None)

    def play(self, steps: Sequence[Step], ticks: Ticks) -> Log:
        times, seconds, for_wait = ticks
        self._log = Log(steps, self._log.played + len(self._log.steps), times, seconds)
        self._requests.clear()
        try:
            for index, step in enumerate(steps):
                if for_wait:
                    self.numbering.advance(for_wait[index])
                _ACTIONS[step.op.name](self, index, step.target)
        except Exception as error:
            note_event(error, step.event, self.numbering.name)
            raise
        return self._log

    def _open_context(self, index: int, ctx: TraceObject) -> None:
        event = self._log.steps[index].event
        self._objects[ctx] = self.numbering.open_context(event.pid, event.comm)

    def _close_context(self, index: int, ctx: TraceObject) -> None:
        for queue in self._log.steps[index].leftovers:
            _ACTIONS[ENDS[queue.kind]](self, index, queue)
        self.numbering.close_context(self._objects.pop(ctx))

    def _create_cq(self, index: int, target: TraceObject) -> None:
        try:
            self._objects[target] = self.numbering.create_cq(self._objects[target.ctx])
        except NoSpaceError:
            self._log.refused += 1
        else:
            self._log_cqs(index)

    def _destroy_cq(self, index: int, target: TraceObject) -> None:
        if cq := self._objects.pop(target, None):
            self.numbering.destroy_cq(cq)
            self._log_cqs(index)

    def _create_qp(self, index: int, qp: TraceObject) -> None:
        key = qp.ctx, qp.send_cq, qp.recv_cq, qp.arguments
        if (request := self._requests.get(key)) is None:
            if (request := self._request_for(qp)) is None:
                return
            self._requests[key] = request
        try:
            qpn = self.numbering.take_qpn(request)
        except NoSpaceError:
            self._log.refused += 1
            return
        self._qpns[qp] = qpn
        self._log_qp(index, qpn, self.numbering.qpns.bank_of[qpn], request.send_cq, request)
        probes = getattr(self.numbering.strategy, "probes", 0)
        self._log.probes += probes if type(probes) is int and probes >= 0 else self._count(probes)

    def _destroy_qp(self, index: int, qp: TraceObject) -> None:
        if (qpn := self._qpns.pop(qp, None)) is not None:
            bank = self.numbering.release_qpn(qpn)
            self._log_qp(index, qpn, bank, self._objects[qp.send_cq], None)

    def _log_cqs(self, index: int) -> None:
        loads, log = self.numbering.cqns.loads, self._log
        log.live_cqs[index], log.busiest_cq_load[index] = loads.total, loads.largest

    def _log_qp(
        self, index: int, qpn: int, bank: int, cq: Cq | None, request: QpRequest | None
    ) -> None:
        loads, log = self.numbering.qpns.loads, self._log
        change = Change(index, qpn, bank, cq, request, loads.total, loads.largest, loads.smallest)
        log.qp_changes.append(change)
        log.qp_samples[index] = change

    def _request_for(self, qp: TraceObject) -> QpRequest | None:
        """None for a GSI or SMI QP, and for a QP whose CQ was refused."""
        objects, (type, sges, port) = self._objects, qp.arguments
        if type in SPECIAL_QPNS or qp.send_cq not in objects or qp.recv_cq not in objects:
            return None
        return new_request(
            objects[qp.ctx], type, objects[qp.send_cq], objects[qp.recv_cq], sges, port
        )

    def _count(self, probes: Any) -> float:
        if isinstance(probes, Real) and 0 <= float(probes) < inf:
            return float(probes)
        raise ValueError(
            f"the probes of strategy {self.numbering.name} must be a count, not {probes!r}"
        )


_ACTIONS: dict[str, Callable[[Player, int, TraceObject], None]] = {
    BEGINS["ctx"]: Player._open_context,
    ENDS["ctx"]: Player._close_context,
    BEGINS["cq"]: Player._create_cq,
    ENDS["cq"]: Player._destroy_cq,
    BEGINS["qp"]: Player._create_qp,
    ENDS["qp"]: Player._destroy_qp,
    TICK.name: lambda *_: None,
}
