"""Read out the two allocators, for iteration, snapshots, copies and pickles.

A snapshot is a plain dict, and has the lowest version that can hold it: 2 if there are masks, and 3
if there are retired IDs.
"""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from heapq import merge
from typing import Any, Self, TypeVar

from bankalloc._core import Engine, EngineOwner
from bankalloc._core.arguments import NONE, Keywords, integer
from bankalloc._errors import BankAllocError, FormatError

T = TypeVar("T")
Snapshot = Mapping[str, Any]


class AllocatorBase(EngineOwner):
    """This base counts, iterates and copies.

    A copy has its own engine, and the same class and attributes.
    """

    def __len__(self) -> int:
        return self._engine.count_live()

    def __iter__(self) -> Iterator[int]:
        """Yield the live IDs in ascending order. One that is freed before its turn is left out."""
        engine = self._engine  # A second `__init__` may give the allocator another.

        def live_in(bank: int) -> Iterator[int]:
            slot = -1
            while (slot := engine.next_live(bank, slot + 1)) != NONE:
                yield engine.layout.id_of(bank, slot)

        return filter(engine.is_live, merge(*map(live_in, range(engine.layout.num_banks))))

    def __copy__(self) -> Self:
        twin = self._with_engine(self._engine.copy())
        if state := self.__getstate__():
            twin.__setstate__(state)
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = memo[id(self)] = self._with_engine(self._engine.copy())
        if state := self.__getstate__():
            twin.__setstate__(deepcopy(state, memo))
        return twin

    def __getstate__(self) -> Any:
        state: Any = object.__getstate__(self)
        slots = state[1] if isinstance(state, tuple) else {}
        slots.pop("_engine", None)
        return (dict(vars(self)), slots) if slots else dict(vars(self))

    def __setstate__(self, state: object) -> None:
        set_attributes(self, state)

    @classmethod
    def _with_engine(cls, engine: Engine) -> Self:
        allocator = cls.__new__(cls)
        allocator._engine = engine
        return allocator

    def _check(self) -> None:
        """Assert the invariants."""
        self._engine.check()


def set_attributes(owner: object, state: Any) -> None:
    """Do what pickle does for a class with no `__setstate__`."""
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(owner).update(attributes or {})
    for name, value in slots.items():
        setattr(owner, name, value)


def of_bank_allocator(engine: Engine) -> dict[str, Any]:
    live, retired, cursors = engine.contents()
    masks = engine.layout.masks
    return {
        "version": 3 if retired else 1 if masks is None else 2,
        "kind": "BankAllocator",
        "size": engine.size,
        "num_banks": engine.layout.num_banks,
        **({} if masks is None else {"bank_masks": list(masks)}),
        "reserved": engine.reserved,
        "reuse": "cyclic" if engine.cyclic else "lowest",
        "cursors": cursors if engine.cyclic else [],
        "live": sorted(live),
        **({"retired": sorted(retired)} if retired else {}),
    }


def arguments(data: Snapshot) -> Keywords:
    """Return the arguments that a snapshot's `BankAllocator` was made with."""
    version = data["version"]
    has_masks = data.get("bank_masks") is not None
    if version == 1 and has_masks:
        raise ValueError("it has bank_masks, which need version 2")
    if version < 3 and data.get("retired"):
        raise ValueError("it has retired IDs, which need version 3")
    return {
        **{key: number(data, key) for key in ("size", "num_banks", "reserved")},
        "reuse": data["reuse"],
        "bank_masks": numbers(data, "bank_masks") if has_masks or version == 2 else None,
    }


def set_cursors(engine: Engine, data: Snapshot) -> None:
    layout = engine.layout
    cursors = numbers(data, "cursors")
    expected = layout.num_banks if engine.cyclic else 0
    if len(cursors) != expected:
        raise ValueError(f"it has {len(cursors)} cursors, not {expected}")
    for bank, cursor in enumerate(cursors):
        start, stop = (layout.slots_below(id, bank) for id in (engine.reserved, engine.size))
        engine.set_cursor(bank, integer(f"the cursor of bank {bank}", cursor, start, stop))


def load(data: object, kind: str, latest: int, build: Callable[[Snapshot], T]) -> T:
    """Check the version and kind, and call `build`. Whatever it rejects becomes a FormatError."""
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


def number(data: Snapshot, key: str) -> int:
    """Return the integer under `key`. JSON's `true` is not one."""
    value = data[key]
    if type(value) is not int:
        raise TypeError(f"{key} must be an integer")
    return value


def numbers(data: Snapshot, key: str) -> list[int]:
    """Return the list of integers under `key`."""
    values = data[key]
    if not isinstance(values, list) or any(type(value) is not int for value in values):
        raise TypeError(f"{key} must be a list of integers")
    return values
