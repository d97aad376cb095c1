"""Play a timeline under one strategy, and note the number that each QP and CQ gets.

This is a replay without a `Device`. It has no hooks, no second check of lifetimes and no object for
each QP, and calls the strategy through the same `Numbering`.
"""

from array import array
from itertools import islice
from math import inf
from numbers import Real
from time import perf_counter_ns
from typing import Any

import numpy as np

from bankalloc._core.arguments import NONE
from bankalloc._errors import InUseError, NoSpaceError
from bankalloc.sim import Geometry, StrategyClass
from bankalloc.sim._geometry import qp_layout
from bankalloc.sim._numbers import Numbering
from bankalloc.sim._objects import QpRequest, new_request
from bankalloc.sim._replay import note_event
from bankalloc.sim._strategies import build, name_of
from bankalloc.sim._strategies._factory import close_allocators
from bankalloc.sim._trace import REFUSED
from bankalloc.study._clock import Clock
from bankalloc.study._loads import Loads
from bankalloc.study._timeline import (
    BATCH,
    CLOSE_CTX,
    CREATE_CQ,
    CREATE_QP,
    DESTROY_CQ,
    DESTROY_QP,
    NOBODY,
    OPEN_CTX,
    Ints,
    OnProgress,
)


class Played:
    """This plays the clock's timeline under a strategy, and keeps what the strategy did.

    `qpns`, `qp_banks` and `cq_banks` are by row, and have NONE for a queue that got no number.
    `progress` is called now and then with how many events have been played.
    """

    def __init__(
        self,
        strategy: str | StrategyClass,
        geometry: Geometry,
        clock: Clock,
        progress: OnProgress = lambda _: None,
    ) -> None:
        self.clock = clock
        self.timeline = clock.timeline
        instance = build(strategy, geometry)
        self.numbering = Numbering(instance, name_of(strategy), geometry, clock.time_wait)
        self.failures = 0
        self.probes = 0.0
        self.claims = 0  # This many QPs got their pinned number.
        self._qpns = array("i", [NONE]) * len(self.timeline.real_qpns)
        self.qpns = np.asarray(self._qpns)  # It shares its memory with that array.
        self.cq_banks = np.full(len(self.timeline.cqs), NONE, np.int32)
        self._pins = {} if self.numbering.is_actual else self.timeline.pins
        # These two have the live Context or Cq of each row, unless it was refused.
        self._contexts: dict[int, Any] = {NOBODY: None}
        self._cqs: dict[int, Any] = {NOBODY: None}
        self._requests = list(self.timeline.requests)
        self._made: list[QpRequest | None] = [None] * len(self._requests)

        start = perf_counter_ns()
        try:
            self._play(progress)
        finally:
            self.nanoseconds = perf_counter_ns() - start
            close_allocators(instance)
        del self._made  # A trace with a CQ for each QP has very many.
        self.qp_banks = np.where(self.qpns == NONE, NONE, _banks_of(self.qpns, geometry))
        self.qps = Loads(self.timeline.qp_changes, self.qp_banks, geometry.qp_banks, clock)

    def _play(self, progress: OnProgress) -> None:
        timeline = self.timeline
        numbering = self.numbering
        methods = {
            OPEN_CTX: self._open_context,
            CLOSE_CTX: self._close_context,
            CREATE_CQ: self._create_cq,
            DESTROY_CQ: self._destroy_cq,
            CREATE_QP: self._create_qp,
        }
        qpns = self._qpns
        times = self.clock.for_wait if numbering.time_wait else None
        changes = zip(timeline.event.data, timeline.action.data, timeline.row.data, strict=True)
        for _ in range(0, len(timeline.event), BATCH):
            try:
                for event, action, row in islice(changes, BATCH):
                    if times:
                        numbering.advance(times[event])
                    if action != DESTROY_QP:
                        methods[action](row)
                    elif qpns[row] != NONE:
                        numbering.release_qpn(qpns[row], row not in timeline.rolled_back)
            except Exception as error:
                note_event(error, timeline.origin(event), numbering.name)
                raise
            progress(event)
        progress(timeline.length)

    def _open_context(self, row: int) -> None:
        _, pid, comm = self.timeline.contexts[row]
        self._contexts[row] = self.numbering.open_context(pid, comm)

    def _close_context(self, row: int) -> None:
        self.numbering.strategy.close_context(self._contexts.pop(row))

    def _create_cq(self, row: int) -> None:
        _, ctx = self.timeline.cqs[row]
        try:
            cq = self._cqs[row] = self.numbering.create_cq(self._contexts[ctx])
        except NoSpaceError:
            self.failures += 1
            return
        self.cq_banks[row] = cq.bank
        if row in self.timeline.refused_cqs:
            self._check_grant()
            self.failures += 1  # `actual` has no CQNs to learn this from.

    def _destroy_cq(self, row: int) -> None:
        if row in self._cqs:
            self.numbering.destroy_cq(self._cqs.pop(row))

    def _create_qp(self, row: int) -> None:
        number = self.timeline.request_of[row]
        request = self._made[number] or self._make_request(number)
        if request is None:
            return
        if row in self._pins:
            self._claim(row, request)
            return
        try:
            self._qpns[row] = self.numbering.take_qpn(request)
        except NoSpaceError:
            self.failures += 1
            return
        if row in self.timeline.refused_qps:
            self._check_grant()
        probes = getattr(self.numbering.strategy, "probes", 0)
        if type(probes) is not int or probes < 0:
            probes = self._checked(probes)
        self.probes += probes

    def _claim(self, row: int, request: QpRequest) -> None:
        try:
            qpn = self.numbering.check_claim(self._pins[row])
            self._qpns[row] = self.numbering.claim_qpn(qpn, request)
        except (InUseError, NoSpaceError):
            self.failures += 1
            return
        if row in self.timeline.refused_qps:
            self._check_grant()
        self.claims += 1

    def _make_request(self, number: int) -> QpRequest | None:
        """Return None if one of the request's CQs was refused."""
        ctx, send, recv, (type, sges, port) = self._requests[number]
        cqs = self._cqs
        if send in cqs and recv in cqs:
            owner = self._contexts[ctx]
            self._made[number] = new_request(owner, type, cqs[send], cqs[recv], sges, port)
        return self._made[number]

    def _check_grant(self) -> None:
        """Raise an error for a create that a device refused.

        It has no lifetime for a figure to count.
        """
        if not self.numbering.is_actual:
            raise ValueError(
                f"{self.numbering.name} grants a create that the recording device refused, and"
                " nobody knows how long that queue would have lived. The geometry or the time-wait"
                " may differ from that device's. If not, run the model under this strategy, or"
                f" leave out the events named {REFUSED!r} and those with a negative qpn"
            )

    def _checked(self, probes: object) -> float:
        if isinstance(probes, Real) and 0 <= float(probes) < inf:
            return float(probes)
        raise ValueError(
            f"the probes of strategy {self.numbering.name} must be a count, not {probes!r}"
        )


def _banks_of(qpns: Ints, geometry: Geometry) -> Ints:
    if geometry.qp_bank_masks is None:
        return qpns % geometry.qp_banks
    return np.fromiter(map(qp_layout(geometry).bank_of, qpns.tolist()), np.int32)
