"""The allocators' arguments share these types, defaults and checks."""

from collections.abc import Iterable
from operator import index
from typing import Any, Literal, SupportsIndex

Integers = Iterable[SupportsIndex]
Among = tuple[int, ...] | None  # These are distinct banks, or None for all of them.
BankLoads = tuple[int, ...]  # This has a count for each bank.
Masks = tuple[int, ...]  # This has a mask for each bit of a bank's number.
Keywords = dict[str, Any]  # These are the keyword arguments of a call.
Reuse = Literal["lowest", "cyclic"]

NONE = -1  # An engine returns this in place of an ID, a slot or a bank when there is none.

QP_BANKS = 8
CQ_BANKS = 4


def integer(name: str, value: SupportsIndex, low: int, high: int | None = None) -> int:
    """Return `value` as a plain int in `low..high`, or raise an error that names it."""
    try:
        number = index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if high is None and number < low:
        raise ValueError(f"{name} must be at least {low}, not {number}")
    if high is not None and not low <= number <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {number}")
    return number
