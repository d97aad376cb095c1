"""Hand out RDMA queue numbers so that an adapter's cache banks stay evenly loaded."""

from bankalloc._allocator import BankAllocator
from bankalloc._errors import (
    BankAllocError,
    FormatError,
    InUseError,
    NoSpaceError,
    NotAllocatedError,
)
from bankalloc._ida import Ida

__all__ = [
    "BankAllocError",
    "BankAllocator",
    "FormatError",
    "Ida",
    "InUseError",
    "NoSpaceError",
    "NotAllocatedError",
]
