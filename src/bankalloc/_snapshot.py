"""Snapshots: the two allocators' state as plain dicts, and the checks on reading one.

Version 2 adds `bank_masks`, and is written only where there are masks. A release that knows
nothing of them then refuses the snapshot, rather than put its IDs in the wrong banks.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from bankalloc._arguments import integer
from bankalloc._banks import Banks
from bankalloc._errors import BankAllocError, FormatError

T = TypeVar("T")


def of_banks(banks: Banks, reuse: str, live: list[int], cursors: list[int]) -> dict[str, Any]:
    masks = banks.layout.masks
    return {
        "version": 1 if masks is None else 2,
        "kind": "BankAllocator",
        "size": banks.size,
        "num_banks": banks.layout.num_banks,
        **({} if masks is None else {"bank_masks": list(masks)}),
        "reserved": banks.reserved,
        "reuse": reuse,
        "cursors": cursors if reuse == "cyclic" else [],
        "live": sorted(live),
    }


def arguments(data: Mapping[str, Any]) -> dict[str, Any]:
    """What to build a `BankAllocator` with."""
    if data["version"] == 1 and data.get("bank_masks") is not None:
        raise ValueError("it has bank_masks, which need version 2")
    return {
        **{key: number(data, key) for key in ("size", "num_banks", "reserved")},
        "reuse": data["reuse"],
        "bank_masks": numbers(data, "bank_masks") if data["version"] == 2 else None,
    }


def set_cursors(banks: Banks, data: Mapping[str, Any]) -> None:
    cursors = numbers(data, "cursors")
    expected = len(banks.slots) if data["reuse"] == "cyclic" else 0
    if len(cursors) != expected:
        raise ValueError(f"it has {len(cursors)} cursors, not {expected}")
    for bank, cursor in enumerate(cursors):
        slots = banks.slots[bank]
        slots.cursor = integer(f"the cursor of bank {bank}", cursor, slots.start, slots.stop)


def load(data: object, kind: str, latest: int, build: Callable[[Mapping[str, Any]], T]) -> T:
    """Check the envelope and call `build`. Whatever it rejects becomes a FormatError."""
    try:
        if not isinstance(data, Mapping):
            raise TypeError(f"it is a {type(data).__name__}, not a dict")
        if not 1 <= number(data, "version") <= latest:
            raise ValueError(
                f"its version is {data['version']}, and this release reads up to {latest}"
            )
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
