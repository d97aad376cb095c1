"""Hand out RDMA queue numbers so that an adapter's cache banks stay evenly loaded."""

import os as _os

from bankalloc import _stored  # noqa: F401 - it lets stored pickles find modules that have moved.
from bankalloc._allocator import BankAllocator
from bankalloc._core import ENGINE
from bankalloc._errors import (
    BankAllocError,
    BankAllocWarning,
    FormatError,
    InUseError,
    NoSpaceError,
    NotAllocatedError,
)
from bankalloc._ida import Ida

__version__ = "0.7.0"

__all__ = [
    "ENGINE",
    "BankAllocError",
    "BankAllocWarning",
    "BankAllocator",
    "FormatError",
    "Ida",
    "InUseError",
    "NoSpaceError",
    "NotAllocatedError",
    "get_include",
]


def get_include() -> str:
    """Return the folder of `bankalloc.h` and `bankalloc.c`, for a C or C++ program to compile."""
    return _os.path.join(_os.path.dirname(__file__), "c")
