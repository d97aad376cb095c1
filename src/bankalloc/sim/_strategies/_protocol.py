"""What a strategy is."""

from collections.abc import Callable
from typing import Protocol

from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import Context, QpRequest


class Strategy(Protocol):
    """Chooses a device's numbers. It is built from a `Geometry`, and its options as keywords.

    It may also have an attribute `probes`: how many candidates its latest
    `alloc_qpn` examined.
    """

    def alloc_qpn(self, request: QpRequest, /) -> int:
        """Take a QPN, or raise NoSpaceError. Never called for a GSI or SMI QP."""

    def free_qpn(self, qpn: int, /) -> None:
        """Give a QPN back."""

    def alloc_cqn(self, ctx: Context | None, /) -> int:
        """Take a CQN, or raise NoSpaceError. `ctx` is None for a kernel user."""

    def free_cqn(self, cqn: int, /) -> None:
        """Give a CQN back."""

    def open_context(self, ctx: Context, /) -> None:
        """Note a new context."""

    def close_context(self, ctx: Context, /) -> None:
        """Forget a context. Its numbers have been given back."""


StrategyClass = Callable[[Geometry], Strategy]
