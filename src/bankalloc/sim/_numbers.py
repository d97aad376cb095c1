"""Ask a strategy for a number, check its answer, and keep a dead QP's number waiting.

`Device` and `compare` both get their numbers here, so they cannot drift apart. Lifetimes are not
checked, because both have done that.

Under a time-wait, the strategy gets a destroyed QP's number back only when the clock reaches its
due time. The clock never goes back and the wait is fixed, so the numbers fall due in the order of
their destroys, and one queue holds them.
"""

from collections import OrderedDict
from math import inf
from numbers import Integral, Real
from typing import Any, SupportsIndex, cast

from bankalloc._core.arguments import integer
from bankalloc._core.layout import Layout
from bankalloc._errors import InUseError, NoSpaceError
from bankalloc.sim._geometry import MAX_COUNT, Geometry, cq_layout, qp_layout
from bankalloc.sim._objects import Context, Cq, Owner, QpRequest, new_cq
from bankalloc.sim._strategies._actual import Actual
from bankalloc.sim._strategies._base import Strategy


def checked_time(name: str, time: Any) -> float:
    """Return a time or a wait as a plain int or float, or raise an error that names it."""
    if type(time) not in (int, float):
        if not isinstance(time, Real) or isinstance(time, bool):
            raise TypeError(f"{name} must be a number, not {type(time).__name__}")
        time = int(time) if isinstance(time, Integral) else float(time)
    if not 0 <= time < inf:
        raise ValueError(f"{name} must be finite and at least 0, not {time}")
    return cast(float, time)


class NumberSpace:
    """This has the QPNs or the CQNs that are taken. `what` is what an error calls one of them."""

    def __init__(self, what: str, layout: Layout, reserved: int, size: int) -> None:
        self.layout = layout
        self.taken: set[int] = set()  # These are live or waiting.
        # This has when each is due, oldest first.
        self.waiting: OrderedDict[int, float] = OrderedDict()
        self._what = what
        self._reserved = reserved
        self._size = size

    def take(self, number: int) -> int:
        """Check a number that a strategy gave, and return it as a plain int."""
        if type(number) is not int or not 0 <= number < self._size:
            number = integer(self._what, number, 0, self._size - 1)
        if number < self._reserved or number in self.taken:
            raise InUseError(f"{self._what}, {number}, is {self.why_not_free(number)}")
        self.taken.add(number)
        return number

    def why_not_free(self, number: int) -> str | None:
        if number in self.waiting:
            return f"waiting until time {self.waiting[number]}"
        if number in self.taken:
            return "already live"
        return "reserved" if number < self._reserved else None


class Numbering:
    """This runs a strategy on a geometry. Each create passes on the strategy's NoSpaceError."""

    def __init__(
        self, strategy: Strategy, name: str, geometry: Geometry, time_wait: float = 0
    ) -> None:
        self.strategy = strategy
        self.name = name
        self.geometry = geometry
        self.is_actual = isinstance(strategy, Actual)
        qpns = geometry.reserved_qps, geometry.num_qps
        cqns = geometry.reserved_cqs, geometry.num_cqs
        if self.is_actual:  # Only the geometry's banks apply to a trace's own QPNs.
            qpns = cqns = 0, MAX_COUNT
            time_wait = 0
        self.qpns = NumberSpace(f"the QPN from strategy {name}", qp_layout(geometry), *qpns)
        self.cqns = NumberSpace(f"the CQN from strategy {name}", cq_layout(geometry), *cqns)
        self.contexts_opened = 0
        self.time_wait = time_wait
        self.now: float = 0

    def open_context(self, pid: int | None, comm: str | None) -> Context:
        ctx = Context(self.contexts_opened, pid=pid, comm=comm)
        self.strategy.open_context(ctx)
        self.contexts_opened += 1
        return ctx

    def create_cq(self, ctx: Owner) -> Cq:
        cqn = self.cqns.take(self.strategy.alloc_cqn(ctx))
        return new_cq(cqn, self.cqns.layout.bank_of(cqn), ctx)

    def destroy_cq(self, cq: Cq) -> None:
        self.strategy.free_cqn(cq.cqn)
        self.cqns.taken.remove(cq.cqn)

    def take_qpn(self, request: QpRequest) -> int:
        """Return a number for a QP that is neither GSI nor SMI."""
        try:
            return self.qpns.take(self.strategy.alloc_qpn(request))
        except NoSpaceError as error:
            if count := len(self.qpns.waiting):
                waiting = f"{count} QPN{' is' if count == 1 else 's are'} waiting"
                error.args = (f"{str(error) or 'no free QPN'}; {waiting}",)
            raise

    def check_claim(self, qpn: SupportsIndex) -> int:
        """Return a QPN that the caller has chosen as a plain int, if `claim_qpn` can take it."""
        number = integer("qpn", qpn, 0, self.geometry.num_qps - 1)
        if getattr(self.strategy, "claim_qpn", None) is None:
            raise TypeError(
                f"strategy {self.name} cannot take a chosen QPN: it has no claim_qpn(qpn, request)"
            )
        if state := self.qpns.why_not_free(number):
            raise InUseError(f"QPN {number} is {state}")
        return number

    def claim_qpn(self, qpn: int, request: QpRequest) -> int:
        cast(Any, self.strategy).claim_qpn(qpn, request)
        return self.qpns.take(qpn)

    def release_qpn(self, qpn: int, may_wait: bool) -> None:
        """Free a dead QP's number now, or when its wait is over."""
        if self.time_wait and may_wait:
            if retire := getattr(self.strategy, "retire_qpn", None):
                retire(qpn)
            self.qpns.waiting[qpn] = self.now + self.time_wait
        else:
            self.strategy.free_qpn(qpn)
            self.qpns.taken.remove(qpn)

    def advance(self, now: float) -> None:
        """Move the clock on, and free the QPNs that are due. An earlier time changes nothing."""
        if now < self.now:
            return
        self.now = now
        waiting = self.qpns.waiting
        while waiting:
            oldest = next(iter(waiting))
            if waiting[oldest] > now:
                break
            self.end_wait(oldest)

    def end_wait(self, qpn: int) -> None:
        self.release_qpn(qpn, may_wait=False)
        del self.qpns.waiting[qpn]
