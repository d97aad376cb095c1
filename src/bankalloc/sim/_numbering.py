"""The numbering engine: ask a strategy, check its answer, and keep the banks' loads.

`Device` and `Player` both number through it, so they cannot drift apart. It trusts its
caller on lifetimes.
"""

from bankalloc._core.arguments import integer
from bankalloc._core.layout import Layout
from bankalloc._errors import InUseError
from bankalloc.sim._geometry import Geometry, cq_layout, qp_layout
from bankalloc.sim._objects import Context, Cq, QpRequest, make_context, make_cq
from bankalloc.sim._strategies import Strategy


class Numbers:
    """The live numbers of one kind."""

    def __init__(self, source: str, layout: Layout, reserved: int, size: int) -> None:
        self.layout = layout
        self.loads = [0] * layout.num_banks
        self.banks: dict[int, int] = {}  # By number.
        self._source, self._reserved, self._size = source, reserved, size

    def add(self, number: int) -> int:
        """Note a strategy's number, and return it as a plain int. It has `claim`'s errors."""
        if type(number) is not int or not 0 <= number < self._size:
            number = integer(self._source, number, 0, self._size - 1)
        if number < self._reserved or number in self.banks:
            state = "reserved" if number < self._reserved else "already live"
            raise InUseError(f"{self._source}, {number}, is {state}")
        bank = self.banks[number] = self.layout.bank_of(number)
        self.loads[bank] += 1
        return number


class Numbering:
    """A strategy at work on a geometry. Each create passes on its NoSpaceError."""

    def __init__(self, strategy: Strategy, name: str, geometry: Geometry) -> None:
        self.strategy, self.name, self.geometry = strategy, name, geometry
        g, source = geometry, f"from strategy {name}"
        self.qpns = Numbers(f"the QPN {source}", qp_layout(g), g.reserved_qps, g.num_qps)
        self.cqns = Numbers(f"the CQN {source}", cq_layout(g), g.reserved_cqs, g.num_cqs)
        self.contexts_opened = 0

    def open_context(self, pid: int | None, comm: str | None) -> Context:
        ctx = make_context(self.contexts_opened, pid, comm)
        self.strategy.open_context(ctx)
        self.contexts_opened += 1
        return ctx

    def close_context(self, ctx: Context) -> None:
        self.strategy.close_context(ctx)

    def create_cq(self, ctx: Context | None) -> Cq:
        cqn = self.cqns.add(self.strategy.alloc_cqn(ctx))
        return make_cq(cqn, self.cqns.banks[cqn], ctx)

    def destroy_cq(self, cq: Cq) -> None:
        self.strategy.free_cqn(cq.cqn)
        self.cqns.loads[self.cqns.banks.pop(cq.cqn)] -= 1

    def take_qpn(self, request: QpRequest) -> int:
        """A number for a QP that is neither GSI nor SMI."""
        return self.qpns.add(self.strategy.alloc_qpn(request))

    def free_qpn(self, qpn: int) -> int:
        """Give a number back, and return its bank."""
        self.strategy.free_qpn(qpn)
        bank = self.qpns.banks.pop(qpn)
        self.qpns.loads[bank] -= 1
        return bank
