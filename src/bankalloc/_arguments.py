"""Checks on integer arguments."""

from operator import index
from typing import SupportsIndex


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
