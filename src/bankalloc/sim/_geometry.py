"""The shape of a device's two number spaces."""

from dataclasses import dataclass

from bankalloc._arguments import integer
from bankalloc._layout import MAX_BANKS

MAX_COUNT = 2**24  # A QPN has 24 bits on the wire.


@dataclass(frozen=True)
class Geometry:
    """How many QPNs and CQNs a device has, how many are reserved, and in how many banks.

    The defaults are the constants that the hns driver had for HIP08. QPNs 0 and 1
    belong to SMI and GSI, so at least two are reserved.
    """

    num_qps: int = 2**20
    num_cqs: int = 2**20
    reserved_qps: int = 8
    reserved_cqs: int = 0
    qp_banks: int = 8
    cq_banks: int = 4

    def __post_init__(self) -> None:
        self._require("num_qps", 2, MAX_COUNT)
        self._require("num_cqs", 1, MAX_COUNT)
        self._require("reserved_qps", 2, self.num_qps)
        self._require("reserved_cqs", 0, self.num_cqs)
        self._require("qp_banks", 1, MAX_BANKS)
        self._require("cq_banks", 1, MAX_BANKS)

    def _require(self, name: str, low: int, high: int) -> None:
        object.__setattr__(self, name, integer(name, getattr(self, name), low, high))


def has_bank_pairs(geometry: Geometry) -> bool:
    """Whether each CQ bank has its pair of QP banks, as on hns."""
    return (geometry.qp_banks, geometry.cq_banks) == (8, 4)
