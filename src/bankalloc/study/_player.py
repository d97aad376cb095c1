"""Play a trace under one strategy, and log what it does to the banks.

This is a replay without a `Device`: it has no hooks, no second check of lifetimes and no object
for each QP. It plays a batch of steps straight on the numbering engine, and returns a log for the
observers in `_metrics` to read.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Real
from typing import Any

from bankalloc._errors import NoSpaceError
from bankalloc.sim._numbering import Numbering
from bankalloc.sim._objects import QpRequest, new_request
from bankalloc.sim._replay import note_event
from bankalloc.sim._trace import (
    BEGINS,
    ENDS,
    REFUSED,
    ROLLED_BACK,
    SPECIAL_QPNS,
    TICK,
    Step,
    TraceObject,
)
from bankalloc.study._clock import Ticks, Weigher, Weights

_NO_WEIGHTS = Weights(())


@dataclass(slots=True)
class Change:
    """A QP was created or destroyed. The last three fields describe the loads afterwards."""

    index: int  # Of the step, in its batch.
    number: int
    bank: int
    request: QpRequest  # What it was created with.
    delta: int  # 1 for a create, and -1 for a destroy.
    live: int
    busiest: int
    emptiest: int


@dataclass
class Log:
    """What one batch of steps did. GSI and SMI QPs are left out throughout.

    The loads are sampled after each step that changes them. Closing a context can make many
    changes in one step, so a sample is the last change of its step. Samples are keyed by index.
    A run's last log has no steps, and brings the weights of the last samples.
    """

    steps: Sequence[Step]
    played: int  # The events before this batch.
    ticks: Ticks
    qp_changes: list[Change] = field(default_factory=list)
    qp_samples: dict[int, Change] = field(default_factory=dict)
    live_cqs: dict[int, int] = field(default_factory=dict)
    busiest_cq_load: dict[int, int] = field(default_factory=dict)
    refused: int = 0  # Creates of either kind.
    probes: float = 0
    qp_weights: Weights = _NO_WEIGHTS
    cq_weights: Weights = _NO_WEIGHTS

    def follow(self, loads: list[int]) -> Iterator[Change]:
        """Apply the changes of QPs to `loads`, and pause at each sample."""
        for change in self.qp_changes:
            loads[change.bank] += change.delta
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
        self._qp_weigher, self._cq_weigher, self._played = Weigher(), Weigher(), 0

    def play(self, steps: Sequence[Step], ticks: Ticks) -> Log:
        log = self._log = Log(steps, self._played, ticks)
        self._requests.clear()
        try:
            for index, step in enumerate(steps):
                if ticks.for_wait:
                    self.numbering.advance(ticks.for_wait[index])
                _ACTIONS[step.op.name](self, index, step.target)
        except Exception as error:
            note_event(error, step.event, self.numbering.name)
            raise
        self._played += len(steps)
        log.qp_weights = self._qp_weigher.weigh(log.qp_samples, ticks)
        log.cq_weights = self._cq_weigher.weigh(log.live_cqs, ticks)
        return log

    def finish(self, end: Ticks) -> Log:
        qps, cqs = self._qp_weigher.weigh([0], end), self._cq_weigher.weigh([0], end)
        return Log((), self._played, end, qp_weights=qps, cq_weights=cqs)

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
            if target.is_called(REFUSED):
                self._check_grant(target)
            self.numbering.destroy_cq(cq)
            self._log_cqs(index)

    def _create_qp(self, index: int, qp: TraceObject) -> None:
        if (request := self._request_for(qp)) is None:
            return
        try:
            qpn = self.numbering.take_qpn(request)
        except NoSpaceError:
            self._log.refused += 1
            return
        self._qpns[qp] = qpn
        self._log_qp(index, qpn, self.numbering.qpns.bank_of[qpn], request, +1)
        probes = getattr(self.numbering.strategy, "probes", 0)
        self._log.probes += probes if type(probes) is int and probes >= 0 else self._count(probes)

    def _destroy_qp(self, index: int, qp: TraceObject) -> None:
        if (qpn := self._qpns.pop(qp, None)) is not None and (request := self._request_for(qp)):
            if qp.is_called(REFUSED):
                self._check_grant(qp)
            may_wait = bool(self.numbering.time_wait) and not qp.is_called(ROLLED_BACK)
            self._log_qp(index, qpn, self.numbering.release_qpn(qpn, may_wait), request, -1)

    def _check_grant(self, ended: TraceObject) -> None:
        """A queue that a device refused has no lifetime, so no figure can count it."""
        if self.numbering.knows_cqns:
            raise ValueError(
                f"{self.numbering.name} grants a create that the recording device refused, and"
                " nobody knows how long that queue would have lived: run the model under this"
                f" strategy, or leave out the events named {REFUSED!r}"
            )
        self._log.refused += ended.kind == "cq"  # `actual` has no CQNs to learn this from.

    def _log_cqs(self, index: int) -> None:
        loads, log = self.numbering.cqns.loads, self._log
        log.live_cqs[index], log.busiest_cq_load[index] = loads.total, loads.largest

    def _log_qp(self, index: int, qpn: int, bank: int, request: QpRequest, delta: int) -> None:
        loads, log = self.numbering.qpns.loads, self._log
        live, busiest, emptiest = loads.total, loads.largest, loads.smallest
        change = Change(index, qpn, bank, request, delta, live, busiest, emptiest)
        log.qp_changes.append(change)
        log.qp_samples[index] = change

    def _request_for(self, qp: TraceObject) -> QpRequest | None:
        """None for a GSI or SMI QP, and for a QP whose CQ was refused."""
        key = qp.ctx, qp.send_cq, qp.recv_cq, qp.arguments
        if request := self._requests.get(key):
            return request
        objects, (type, sges, port) = self._objects, qp.arguments
        if type in SPECIAL_QPNS or qp.send_cq not in objects or qp.recv_cq not in objects:
            return None
        ctx, send, recv = objects[qp.ctx], objects[qp.send_cq], objects[qp.recv_cq]
        request = self._requests[key] = new_request(ctx, type, send, recv, sges, port)
        return request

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
