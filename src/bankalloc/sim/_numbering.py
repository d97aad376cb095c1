"""The numbering engine: ask a strategy for a number, check its answer, and count the loads.

`Device` and `compare` both get their numbers here, so they cannot drift apart. It does not check
lifetimes: its callers have done that.
"""

from typing import Any

from bankalloc._core.arguments import integer
from bankalloc._core.layout import Layout
from bankalloc._errors import InUseError
from bankalloc.sim._geometry import Geometry, cq_layout, qp_layout
from bankalloc.sim._objects import Context, Cq, QpRequest
from bankalloc.sim._strategies._base import Strategy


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
        at_least[count] += 1
        if at_least[count] == at_least[0]:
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


class Numbers:
    """A device's live QPNs, or its live CQNs."""

    def __init__(self, what: str, layout: Layout, reserved: int, size: int) -> None:
        self.layout = layout
        self.loads = Tally([0] * layout.num_banks)
        self.bank_of: dict[int, int] = {}
        self._what, self._reserved, self._size = what, reserved, size

    def add(self, number: int) -> int:
        """Make a strategy's number live, and return it as a plain int. Raises as `claim` does."""
        if type(number) is not int or not 0 <= number < self._size:
            number = integer(self._what, number, 0, self._size - 1)
        if number < self._reserved or number in self.bank_of:
            state = "reserved" if number < self._reserved else "already live"
            raise InUseError(f"{self._what}, {number}, is {state}")
        bank = self.bank_of[number] = self.layout.bank_of(number)
        self.loads.add(bank)
        return number


class Numbering:
    """A strategy at work on a geometry. Each create passes on the strategy's NoSpaceError."""

    def __init__(self, strategy: Strategy, name: str, geometry: Geometry) -> None:
        self.strategy, self.name, self.geometry = strategy, name, geometry
        g, source = geometry, f"from strategy {name}"
        self.qpns = Numbers(f"the QPN {source}", qp_layout(g), g.reserved_qps, g.num_qps)
        self.cqns = Numbers(f"the CQN {source}", cq_layout(g), g.reserved_cqs, g.num_cqs)
        self.contexts_opened = 0

    def open_context(self, pid: int | None, comm: str | None) -> Context:
        ctx = Context(self.contexts_opened, pid=pid, comm=comm)
        self.strategy.open_context(ctx)
        self.contexts_opened += 1
        return ctx

    def close_context(self, ctx: Context) -> None:
        self.strategy.close_context(ctx)

    def create_cq(self, ctx: Context | None) -> Cq:
        cqn = self.cqns.add(self.strategy.alloc_cqn(ctx))
        return Cq(cqn, self.cqns.bank_of[cqn], ctx)

    def destroy_cq(self, cq: Cq) -> None:
        self.strategy.free_cqn(cq.cqn)
        self.cqns.loads.remove(self.cqns.bank_of.pop(cq.cqn))

    def take_qpn(self, request: QpRequest) -> int:
        """A number for a QP that is neither GSI nor SMI."""
        return self.qpns.add(self.strategy.alloc_qpn(request))

    def free_qpn(self, qpn: int) -> None:
        self.strategy.free_qpn(qpn)
        self.qpns.loads.remove(self.qpns.bank_of.pop(qpn))
