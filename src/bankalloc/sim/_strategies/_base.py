"""Define what a strategy is, the base of the built-in ones, and the two that ignore banks."""

from collections.abc import Callable, Sequence
from typing import Protocol

from bankalloc import BankAllocator
from bankalloc._core.arguments import Reuse
from bankalloc._core.layout import Layout
from bankalloc.sim._geometry import Geometry, counts_reserved, cq_layout, qp_layout
from bankalloc.sim._objects import Context, Owner, QpRequest


class Strategy(Protocol):
    """A strategy chooses a device's numbers.

    It is built from a `Geometry`, and its options as keywords.

    It may also have any of these. A subclass sets either method to None to say that it has none.

    * `retire_qpn(qpn)`, which is called when a QP is destroyed under time-wait. `free_qpn`
      follows when the number is due. A strategy that chooses by load stops counting it here.
    * `claim_qpn(qpn, request)`, which takes this very number, for `create_qp(qpn=...)`.
    * An attribute `probes`: how many candidates its latest `alloc_qpn` examined.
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


Banks = Sequence[int] | None  # These are the banks that are allowed. None allows all.


class TwoAllocators:
    """This base takes QPNs from one allocator and CQNs from another."""

    qpns: BankAllocator
    cqns: BankAllocator
    probes = 1

    def alloc_qpn(self, request: QpRequest) -> int:
        return self.qpns.alloc()

    def claim_qpn(self, qpn: int, request: QpRequest) -> None:
        self.qpns.claim(qpn)

    def free_qpn(self, qpn: int) -> None:
        self.qpns.free(qpn)

    def alloc_cqn(self, ctx: Owner) -> int:
        return self.cqns.alloc()

    def free_cqn(self, cqn: int) -> None:
        self.cqns.free(cqn)

    def open_context(self, ctx: Context) -> None:
        """Do nothing. A subclass may choose the context's bank here."""

    def close_context(self, ctx: Context) -> None:
        """Do nothing. A subclass may forget the context here."""


def qpn_allocator(g: Geometry, reuse: Reuse) -> BankAllocator:
    return _allocator(qp_layout(g), g.num_qps, g.reserved_qps, reuse, counts_reserved(g))


def cqn_allocator(g: Geometry, reuse: Reuse) -> BankAllocator:
    return _allocator(cq_layout(g), g.num_cqs, g.reserved_cqs, reuse, counts_reserved(g))


def _allocator(
    layout: Layout, size: int, reserved: int, reuse: Reuse, is_load: bool
) -> BankAllocator:
    """Return an allocator whose reserved IDs steer it only if they are load.

    A `BankAllocator` always counts them. So otherwise it reserves only as many as fall evenly on
    the banks, and the rest are retired.
    """
    even = reserved if is_load else reserved - reserved % layout.period
    ids = BankAllocator(size, layout.num_banks, reserved=even, reuse=reuse, bank_masks=layout.masks)
    for id in range(even, reserved):
        ids.retire(ids.claim(id))
    return ids


class SingleIda(TwoAllocators):
    """`ida` takes the lowest free number, as one IDA does."""

    def __init__(self, geometry: Geometry) -> None:
        self.qpns = BankAllocator(geometry.num_qps, 1, reserved=geometry.reserved_qps)
        self.cqns = BankAllocator(geometry.num_cqs, 1, reserved=geometry.reserved_cqs)


class Cyclic(TwoAllocators):
    """`cyclic` takes the next free QPN after the last, and the lowest CQN, as hns once did."""

    def __init__(self, geometry: Geometry) -> None:
        size = geometry.num_qps
        self.qpns = BankAllocator(size, 1, reserved=geometry.reserved_qps, reuse="cyclic")
        self.cqns = BankAllocator(geometry.num_cqs, 1, reserved=geometry.reserved_cqs)
