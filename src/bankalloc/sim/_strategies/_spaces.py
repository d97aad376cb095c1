"""The base of the built-in strategies."""

from typing import Generic, Protocol, TypeVar

from bankalloc._stored import Stateful
from bankalloc.sim._objects import Context, QpRequest


class Space(Protocol):
    def alloc(self) -> int: ...

    def free(self, id: int, /) -> None: ...


S = TypeVar("S", bound=Space)


class TwoSpaces(Stateful, Generic[S]):
    """A strategy that takes QPNs from one allocator and CQNs from another."""

    qpns: S
    cqns: S
    probes = 1

    def alloc_qpn(self, request: QpRequest) -> int:
        return self.qpns.alloc()

    def free_qpn(self, qpn: int) -> None:
        self.qpns.free(qpn)

    def alloc_cqn(self, ctx: Context | None) -> int:
        return self.cqns.alloc()

    def free_cqn(self, cqn: int) -> None:
        self.cqns.free(cqn)

    def open_context(self, ctx: Context) -> None:
        pass

    def close_context(self, ctx: Context) -> None:
        pass
