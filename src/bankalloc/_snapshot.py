"""What the snapshots of `BankAllocator` and `Ida` share: the envelope and its checks."""

from collections.abc import Callable, Mapping
from typing import Any, Final, TypeVar

from bankalloc._errors import BankAllocError, FormatError

VERSION: Final = 1

T = TypeVar("T")


def load(data: object, kind: str, build: Callable[[Mapping[str, Any]], T]) -> T:
    """Check the envelope and call `build`. Whatever it rejects becomes a FormatError."""
    try:
        if not isinstance(data, Mapping):
            raise TypeError(f"it is a {type(data).__name__}, not a dict")
        if number(data, "version") != VERSION:
            raise ValueError(f"its version is {data['version']}, and this release reads {VERSION}")
        if data["kind"] != kind:
            raise ValueError(f"its kind is {data['kind']!r}")
        return build(data)
    except KeyError as error:
        raise FormatError(f"bad {kind} snapshot: {error} is missing") from None
    except (BankAllocError, TypeError, ValueError) as error:
        raise FormatError(f"bad {kind} snapshot: {error}") from None


def number(data: Mapping[str, object], key: str) -> int:
    """The integer under `key`. JSON's `true` is not one."""
    value = data[key]
    if type(value) is not int:
        raise TypeError(f"{key} must be an integer")
    return value


def numbers(data: Mapping[str, object], key: str) -> list[int]:
    """The list of integers under `key`."""
    values = data[key]
    if not isinstance(values, list) or any(type(value) is not int for value in values):
        raise TypeError(f"{key} must be a list of integers")
    return values
