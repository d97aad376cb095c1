"""The numbering engine: ask a strategy for a number, check its answer, and count the loads.

`Device` and `compare` both get their numbers here, so they cannot drift apart. It does not check
lifetimes: its callers have done that.

Time-wait lives here too. A destroyed QP's number stops counting as load at once, but the strategy
gets it back only when the clock reaches its due time. The clock never goes back and the wait is
fixed, so the numbers fall due in the order of their destroys, and one queue holds them.
"""

from collections import OrderedDict
from math import inf
from numbers import Integral, Real
from typing import Any, SupportsIndex, cast

from bankalloc._core.arguments import integer
from bankalloc._core.layout import Layout
from bankalloc._errors import InUseError, NoSpaceError
from bankalloc.sim._geometry import MAX_COUNT, Geometry, cq_layout, qp_layout
from bankalloc.sim._objects import Context, Cq, QpRequest, new_cq
from bankalloc.sim._strategies._actual import Actual
from bankalloc.sim._strategies._base import Strategy


def checked_time(name: str, time: Any) -> float:
    """A time or a wait as a plain int or float, or an error that names it."""
    if not isinstance(time, Real) or isinstance(time, bool):
        raise TypeError(f"{name} must be a number, not {type(time).__name__}")
    number = int(time) if isinstance(time, Integral) else float(time)
    if not 0 <= number < inf:
        raise ValueError(f"{name} must be finite and at least 0, not {number}")
    return number


class Tally:
    """Counts that go up and down by one, with the largest and the smallest always at hand."""

    def __init__(self, counts: Any) -> None:
        """`counts` is a list of zeros, or a defaultdict, whose smallest count stays 0."""
        self.counts = counts
        self.total = self.largest = self.smallest = 0
        self._at_least = [len(counts)]  # For n up to the largest: how many counts are n or more.

    def add(self, key: int) -> None:
        count = self.counts[key] = self.counts[key] + 1
        at_least = self._at_least
        self.total += 1
        if count > self.largest:
            self.largest = count
            at_least.append(0)
        reached = at_least[count] = at_least[count] + 1
        if reached == at_least[0]:
            self.smallest = count

    def remove(self, key: int) -> None:
        count = self.counts[key] = self.counts[key] - 1
        at_least = self._at_least
        self.total -= 1
        if count < self.smallest:
            self.smallest = count
        at_least[count + 1] -= 1
        if not at_least[-1]:
            self.largest = count
            at_least.pop()


class LiveNumbers:
    """A device's live QPNs, or its live CQNs."""

    def __init__(self, what: str, layout: Layout, reserved: int, size: int) -> None:
        self.layout = layout
        self.loads = Tally([0] * layout.num_banks)
        self.bank_of: dict[int, int] = {}
        self.waiting: OrderedDict[int, float] = OrderedDict()  # When each is due, oldest first.
        self._what, self._reserved, self._size = what, reserved, size

    def add(self, number: int) -> int:
        """Make a strategy's number live, and return it as a plain int. Raises as `claim` does."""
        if type(number) is not int or not 0 <= number < self._size:
            number = integer(self._what, number, 0, self._size - 1)
        if number < self._reserved or number in self.bank_of or number in self.waiting:
            raise InUseError(f"{self._what}, {number}, is {self.why_not_free(number)}")
        bank = self.bank_of[number] = self.layout.bank_of(number)
        self.loads.add(bank)
        return number

    def why_not_free(self, number: int) -> str | None:
        if number in self.bank_of:
            return "already live"
        if number in self.waiting:
            return f"waiting until time {self.waiting[number]}"
        return "reserved" if number < self._reserved else None


class Numbering:
    """A strategy at work on a geometry. Each create passes on the strategy's NoSpaceError."""

    def __init__(
        self, strategy: Strategy, name: str, geometry: Geometry, time_wait: float = 0
    ) -> None:
        self.strategy, self.name, self.geometry = strategy, name, geometry
        g, source = geometry, f"from strategy {name}"
        self.knows_cqns = not isinstance(strategy, Actual)
        if isinstance(strategy, Actual):  # Only the geometry's banks apply to a trace's own QPNs.
            qp_range, cq_range, time_wait = (0, MAX_COUNT), (0, MAX_COUNT), 0
        else:
            qp_range, cq_range = (g.reserved_qps, g.num_qps), (g.reserved_cqs, g.num_cqs)
        self.qpns = LiveNumbers(f"the QPN {source}", qp_layout(g), *qp_range)
        self.cqns = LiveNumbers(f"the CQN {source}", cq_layout(g), *cq_range)
        self.contexts_opened = 0
        self.time_wait = time_wait
        self.now: float = 0

    def open_context(self, pid: int | None, comm: str | None) -> Context:
        ctx = Context(self.contexts_opened, pid=pid, comm=comm)
        self.strategy.open_context(ctx)
        self.contexts_opened += 1
        return ctx

    def close_context(self, ctx: Context) -> None:
        self.strategy.close_context(ctx)

    def create_cq(self, ctx: Context | None) -> Cq:
        cqn = self.cqns.add(self.strategy.alloc_cqn(ctx))
        return new_cq(cqn, self.cqns.bank_of[cqn], ctx)

    def destroy_cq(self, cq: Cq) -> None:
        self.strategy.free_cqn(cq.cqn)
        self.cqns.loads.remove(self.cqns.bank_of.pop(cq.cqn))

    def take_qpn(self, request: QpRequest) -> int:
        """A number for a QP that is neither GSI nor SMI."""
        try:
            return self.qpns.add(self.strategy.alloc_qpn(request))
        except NoSpaceError as error:
            if count := len(self.qpns.waiting):
                waiting = f"{count} QPN{' is' if count == 1 else 's are'} waiting"
                error.args = (f"{str(error) or 'no free QPN'}; {waiting}",)
            raise

    def check_claim(self, qpn: SupportsIndex) -> int:
        """A QPN that the caller has chosen, as a plain int, if `claim_qpn` can take it."""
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
        return self.qpns.add(qpn)

    def release_qpn(self, qpn: int, may_wait: bool = True) -> int:
        """End a QP, and return its bank. Its number is freed now, or when its wait is over."""
        if self.time_wait and may_wait:
            if retire := getattr(self.strategy, "retire_qpn", None):
                retire(qpn)
            self.qpns.waiting[qpn] = self.now + self.time_wait
        else:
            self.strategy.free_qpn(qpn)
        self.qpns.loads.remove(bank := self.qpns.bank_of.pop(qpn))
        return bank

    def advance(self, now: float) -> None:
        """Move the clock on, and free the QPNs that are due. An earlier time changes nothing."""
        if now < self.now:
            return
        self.now, waiting = now, self.qpns.waiting
        while waiting and waiting[qpn := next(iter(waiting))] <= now:
            self.end_wait(qpn)

    def end_wait(self, qpn: int) -> None:
        self.strategy.free_qpn(qpn)
        del self.qpns.waiting[qpn]
