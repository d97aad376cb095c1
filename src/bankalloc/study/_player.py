"""Play a trace under one strategy, and log what it does to the banks.

This is a replay without a `Device`: it has no hooks, no second check of lifetimes and no object
for each QP. It plays a batch of steps straight on the numbering engine, and returns a log for the
observers in `_metrics` to read.

The log has columns, and no object for each change. Those would outlive their batch's first garbage
collections, and so cause full ones, which visit every live QP.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from math import inf
from numbers import Real
from operator import ne
from typing import Any, NamedTuple

from bankalloc._errors import NoSpaceError
from bankalloc.sim._numbering import Numbering
from bankalloc.sim._objects import QpRequest, new_request
from bankalloc.sim._replay import note_event
from bankalloc.sim._trace import (
    BEGINS,
    ENDS,
    MAX_REQUESTS,
    REFUSED,
    ROLLED_BACK,
    SPECIAL_QPNS,
    TICK,
    Step,
    TraceObject,
)
from bankalloc.study._clock import Readings, Weigher, Weights


class Changes(NamedTuple):
    """Creates and destroys of QPs. The last three columns describe the loads afterwards."""

    indexes: list[int]  # Of the steps, in their batch.
    deltas: list[int]  # 1 for a create, and -1 for a destroy.
    qpns: list[int]
    banks: list[int]
    requests: list[QpRequest]  # What each QP was created with.
    live: list[int]
    busiest: list[int]
    emptiest: list[int]


class Log(NamedTuple):
    """What one batch of steps did. GSI and SMI QPs are left out throughout.

    The loads are sampled after each step that changes them. Closing a context can make many
    changes in one step, so a sample is the last change of its step. A run's last log has no steps,
    and brings the weights of the last samples.
    """

    steps: Sequence[Step]
    played: int  # The events before this batch.
    readings: Readings
    qps: Changes
    is_sample: list[bool]  # For each of those.
    qp_weights: Weights
    cqs: dict[int, tuple[int, int]]  # By index: the live CQs, and those of the busiest bank.
    cq_weights: Weights
    refused: int  # Creates of either kind.
    probes: float

    def sampled(self, column: list[int]) -> list[int]:
        """Of a value for each change, those of the samples."""
        is_each = len(self.qp_weights.of_previous) == len(column)
        return column if is_each else list(compress(column, self.is_sample))

    def follow(self, loads: list[int]) -> Iterator[int]:
        """Apply the changes to `loads`, and pause at each sample with the index of its step."""
        qps = self.qps
        for index, bank, delta, is_sample in zip(
            qps.indexes, qps.banks, qps.deltas, self.is_sample, strict=True
        ):
            loads[bank] += delta
            if is_sample:
                yield index


class Player:
    """Plays a trace under one strategy."""

    def __init__(self, numbering: Numbering) -> None:
        self.numbering = numbering
        # The Context or Cq for each of the trace's, unless it was refused.
        self._objects: dict[TraceObject | None, Any] = {None: None}
        self._qpns: dict[TraceObject, int] = {}  # Of each QP that got one.
        self._requests: dict[int, QpRequest] = {}  # By ID. They are slow to make.
        self._qp_weigher, self._cq_weigher, self._played = Weigher(), Weigher(), 0

    def play(self, steps: Sequence[Step], readings: Readings) -> Log:
        """With no steps, `readings` is the end of the trace."""
        self._changes: list[Any] = []  # The fields of `Changes`, for one change after the other.
        self._cqs: dict[int, tuple[int, int]] = {}
        self._steps, self._refused, self._probes = steps, 0, 0.0
        advance, for_wait = self.numbering.advance, readings.for_wait
        try:
            for index, step in enumerate(steps):
                if for_wait:
                    advance(for_wait[index])
                _ACTIONS[step.op.name](self, index, step.target)
        except Exception as error:
            note_event(error, step.event, self.numbering.name)
            raise
        width = len(Changes._fields)
        qps = Changes(*[self._changes[column::width] for column in range(width)])
        self._changes.clear()
        is_sample = list(map(ne, qps.indexes, [*qps.indexes[1:], None]))
        samples = list(compress(qps.indexes, is_sample))
        qp_weights = self._qp_weigher.weigh(samples if steps else [0], readings)
        cq_weights = self._cq_weigher.weigh(self._cqs if steps else [0], readings)
        played, self._played = self._played, self._played + len(steps)
        counts = self._refused, self._probes
        return Log(
            steps, played, readings, qps, is_sample, qp_weights, self._cqs, cq_weights, *counts
        )

    def _open_context(self, index: int, target: TraceObject) -> None:
        event = self._steps[index].event
        self._objects[target] = self.numbering.open_context(event.pid, event.comm)

    def _close_context(self, index: int, target: TraceObject) -> None:
        for queue in self._steps[index].leftovers:
            _ACTIONS[ENDS[queue.kind]](self, index, queue)
        self.numbering.close_context(self._objects.pop(target))

    def _create_cq(self, index: int, target: TraceObject) -> None:
        try:
            self._objects[target] = self.numbering.create_cq(self._objects[target.ctx])
        except NoSpaceError:
            self._refused += 1
        else:
            self._log_cqs(index)

    def _destroy_cq(self, index: int, target: TraceObject) -> None:
        if cq := self._objects.pop(target, None):
            if target.fate == REFUSED:
                self._check_grant(target)
            self.numbering.destroy_cq(cq)
            self._log_cqs(index)

    def _log_cqs(self, index: int) -> None:
        loads = self.numbering.cqns.loads
        self._cqs[index] = loads.total, loads.largest

    def _create_qp(self, index: int, qp: TraceObject) -> None:
        numbering = self.numbering
        if (request := self._requests.get(qp.request_id) or self._request_for(qp)) is None:
            return
        try:
            qpn = self._qpns[qp] = numbering.take_qpn(request)
        except NoSpaceError:
            self._refused += 1
            return
        bank, loads = numbering.qpns.bank_of[qpn], numbering.qpns.loads
        self._changes += index, 1, qpn, bank, request, loads.total, loads.largest, loads.smallest
        probes = getattr(numbering.strategy, "probes", 0)
        self._probes += probes if type(probes) is int and probes >= 0 else self._count(probes)

    def _destroy_qp(self, index: int, qp: TraceObject) -> None:
        numbering = self.numbering
        if (qpn := self._qpns.pop(qp, None)) is None:
            return
        if qp.fate == REFUSED:
            self._check_grant(qp)
        request = self._requests.get(qp.request_id) or self._request_for(qp)
        bank, loads = numbering.release_qpn(qpn, qp.fate != ROLLED_BACK), numbering.qpns.loads
        self._changes += index, -1, qpn, bank, request, loads.total, loads.largest, loads.smallest

    def _check_grant(self, ended: TraceObject) -> None:
        """A queue that a device refused has no lifetime, so no figure can count it."""
        if self.numbering.knows_cqns:
            raise ValueError(
                f"{self.numbering.name} grants a create that the recording device refused, and"
                " nobody knows how long that queue would have lived: run the model under this"
                f" strategy, or leave out the events named {REFUSED!r}"
            )
        self._refused += ended.kind == "cq"  # `actual` has no CQNs to learn this from.

    def _request_for(self, qp: TraceObject) -> QpRequest | None:
        """None for a GSI or SMI QP, and for a QP whose CQ was refused."""
        objects, (type, sges, port) = self._objects, qp.arguments
        if type in SPECIAL_QPNS or qp.send_cq not in objects or qp.recv_cq not in objects:
            return None
        ctx, send, recv = objects[qp.ctx], objects[qp.send_cq], objects[qp.recv_cq]
        if len(self._requests) == MAX_REQUESTS:
            self._requests.clear()
        request = self._requests[qp.request_id] = new_request(ctx, type, send, recv, sges, port)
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
