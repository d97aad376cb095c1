"""Play checked steps straight on the numbering engine, and log what they do to the banks.

This is a replay with no `Device`: no hooks, no second check of lifetimes, and a number in
place of an object for each QP.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Real
from typing import Any

from bankalloc._errors import NoSpaceError
from bankalloc._trace import BEGINS, ENDS, NOBODY, SPECIAL_QPNS, Step
from bankalloc.sim._blame import blame
from bankalloc.sim._numbering import Numbering
from bankalloc.sim._objects import QpRequest, make_request

Loads = tuple[int, ...]

# A QP that begins or ends: the step's place in the batch, the QP's handle, its send CQ's, its
# number and bank, and its request or, where it ends, None. A plain tuple, for speed.
QpChange = tuple[int, int, int, int, int, QpRequest | None]

_NO_NUMBER = object()  # For a queue that was refused or skipped, and for a GSI or SMI QP.


@dataclass
class Log:
    """What one batch of steps did. GSI and SMI QPs are left out throughout."""

    steps: Sequence[Step]
    played: int  # The events before this batch.
    qp_changes: list[QpChange] = field(default_factory=list)
    qp_loads: dict[int, Loads] = field(default_factory=dict)  # After each step that changed them.
    cq_loads: dict[int, Loads] = field(default_factory=dict)
    handed_out: int = 0  # QPNs.
    refused: int = 0  # Creates of either kind.
    probes: float = 0


class Player:
    def __init__(self, numbering: Numbering) -> None:
        self.numbering = numbering
        self._objects: dict[int, Any] = {NOBODY: None}  # By handle: a Context, a Cq or a QPN.
        self._requests: dict[object, QpRequest] = {}  # Most QPs repeat one, and it is slow to make.
        self._log = Log((), 0)

    def play(self, steps: Sequence[Step]) -> Log:
        self._log = Log(steps, self._log.played + len(self._log.steps))
        self._requests.clear()
        at = 0
        try:
            for at, step in enumerate(steps):
                _ACTIONS[step.op.name](self, at, step)
        except Exception as error:
            blame(error, steps[at].event, self.numbering.name)
            raise
        return self._log

    def _open_context(self, at: int, step: Step) -> None:
        self._objects[step.handle] = self.numbering.open_context(step.event.pid, step.event.comm)

    def _close_context(self, at: int, step: Step) -> None:
        for queue in step.held:
            _ACTIONS[ENDS[queue.kind]](self, at, queue)
        self.numbering.close_context(self._objects[step.handle])
        self._requests.clear()  # Its handle will go to another.

    def _create_cq(self, at: int, step: Step) -> None:
        try:
            self._objects[step.handle] = self.numbering.create_cq(self._objects[step.parents[0]])
            self._log.cq_loads[at] = tuple(self.numbering.cqns.loads)
        except NoSpaceError:
            self._objects[step.handle] = _NO_NUMBER
            self._log.refused += 1

    def _destroy_cq(self, at: int, step: Step) -> None:
        if (cq := self._objects[step.handle]) is not _NO_NUMBER:
            self.numbering.destroy_cq(cq)
            self._log.cq_loads[at] = tuple(self.numbering.cqns.loads)
        self._requests.clear()

    def _create_qp(self, at: int, step: Step) -> None:
        numbering, log = self.numbering, self._log
        self._objects[step.handle] = _NO_NUMBER
        request = self._requests.get((step.parents, step.shape)) or self._new_request(step)
        if request is None:
            return
        try:
            qpn = self._objects[step.handle] = numbering.take_qpn(request)
        except NoSpaceError:
            log.refused += 1
            return
        bank = numbering.qpns.banks[qpn]
        log.qp_changes.append((at, step.handle, step.parents[1], qpn, bank, request))
        log.qp_loads[at] = tuple(numbering.qpns.loads)
        log.handed_out += 1
        probes = getattr(numbering.strategy, "probes", 0)
        log.probes += probes if type(probes) is int and probes >= 0 else self._odd_probes(probes)

    def _destroy_qp(self, at: int, step: Step) -> None:
        if (qpn := self._objects[step.handle]) is not _NO_NUMBER:
            bank = self.numbering.free_qpn(qpn)
            self._log.qp_changes.append((at, step.handle, step.parents[1], qpn, bank, None))
            self._log.qp_loads[at] = tuple(self.numbering.qpns.loads)

    def _new_request(self, step: Step) -> QpRequest | None:
        """None for a QP that gets no number from the strategy."""
        ctx, send, recv = map(self._objects.__getitem__, step.parents)
        type, sges, port = step.shape
        if type in SPECIAL_QPNS or send is _NO_NUMBER or recv is _NO_NUMBER:
            return None
        request = make_request(ctx, type, send, recv, sges, port)
        self._requests[step.parents, step.shape] = request
        return request

    def _odd_probes(self, probes: Any) -> float:
        if isinstance(probes, Real) and 0 <= float(probes) < inf:
            return float(probes)
        raise ValueError(
            f"the probes of strategy {self.numbering.name} must be a count, not {probes!r}"
        )


_ACTIONS: dict[str, Callable[[Player, int, Any], None]] = {
    BEGINS["ctx"]: Player._open_context,
    ENDS["ctx"]: Player._close_context,
    BEGINS["cq"]: Player._create_cq,
    ENDS["cq"]: Player._destroy_cq,
    BEGINS["qp"]: Player._create_qp,
    ENDS["qp"]: Player._destroy_qp,
}
