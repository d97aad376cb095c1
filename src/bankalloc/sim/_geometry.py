"""Describe the size and banks of a device's two number spaces, and which banks share a cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from bankalloc._core.arguments import CQ_BANKS, QP_BANKS, integer
from bankalloc._core.layout import Layout, layout_for

MAX_COUNT = 2**24  # A QPN has 24 bits on the wire.
_NOT_GIVEN = cast(int, None)  # An instance has a number in its place.


@dataclass(frozen=True)
class Geometry:
    """A geometry gives a device's counts of QPNs and CQNs, of reserved ones, and of banks.

    The defaults are the constants that the hns driver had for HIP08. QPNs 0 and 1
    belong to SMI and GSI, so at least two are reserved. Masks are as `BankAllocator`'s
    `bank_masks`, and imply the number of banks. With neither, there are 8 and 4.
    """

    num_qps: int = 2**20
    num_cqs: int = 2**20
    reserved_qps: int = 8
    reserved_cqs: int = 0
    qp_banks: int = _NOT_GIVEN
    cq_banks: int = _NOT_GIVEN
    qp_bank_masks: Sequence[int] | None = field(default=None, kw_only=True)
    cq_bank_masks: Sequence[int] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._require("num_qps", 2, MAX_COUNT)
        self._require("num_cqs", 1, MAX_COUNT)
        self._require("reserved_qps", 2, self.num_qps)
        self._require("reserved_cqs", 0, self.num_cqs)
        for kind, default in (("qp", QP_BANKS), ("cq", CQ_BANKS)):
            count, masks = names = f"{kind}_banks", f"{kind}_bank_masks"
            layout = layout_for(getattr(self, count), getattr(self, masks), names, default)
            object.__setattr__(self, count, layout.num_banks)
            object.__setattr__(self, masks, layout.masks)

    def _require(self, name: str, low: int, high: int) -> None:
        object.__setattr__(self, name, integer(name, getattr(self, name), low, high))


def qp_layout(geometry: Geometry) -> Layout:
    return layout_for(geometry.qp_banks, geometry.qp_bank_masks)


def cq_layout(geometry: Geometry) -> Layout:
    return layout_for(geometry.cq_banks, geometry.cq_bank_masks)


def has_affinity(geometry: Geometry) -> bool:
    """Return whether each CQ bank can share its cache with the same number of QP banks."""
    return geometry.qp_banks % geometry.cq_banks == 0


def qp_banks_beside(geometry: Geometry, strategy: str) -> tuple[tuple[int, ...], ...]:
    """Return, for each CQ bank, the QP banks that share its cache.

    On hns those are two. A QP there has affinity.
    """
    if not has_affinity(geometry):
        raise ValueError(
            f"{strategy} needs a number of QP banks that is a multiple of the number of CQ banks,"
            f" not {geometry.qp_banks} and {geometry.cq_banks}"
        )
    k = geometry.qp_banks // geometry.cq_banks
    return tuple(tuple(range(first, first + k)) for first in range(0, geometry.qp_banks, k))


def has_hns_banks(geometry: Geometry) -> bool:
    return (geometry.qp_banks, geometry.cq_banks) == (QP_BANKS, CQ_BANKS)


def counts_reserved(geometry: Geometry) -> bool:
    """Return whether reserved numbers are load, as they are in the hns driver."""
    has_masks = geometry.qp_bank_masks is not None or geometry.cq_bank_masks is not None
    return has_hns_banks(geometry) and not has_masks


def geometry_or_default(geometry: Geometry | None) -> Geometry:
    if geometry is not None and not isinstance(geometry, Geometry):
        raise TypeError(f"geometry must be a Geometry, not {geometry!r}")
    return geometry or Geometry()
