"""`Ida`: one space of IDs, with the interface of Linux's ID allocator."""

from collections.abc import Iterator, Mapping
from operator import index
from typing import Any, Final, SupportsIndex, cast, final

from bankalloc import _snapshot
from bankalloc._arguments import integer
from bankalloc._errors import InUseError, NoSpaceError, NotAllocatedError
from bankalloc._freeset import NONE, FreeSet
from bankalloc._guard import Books, Guard

MAX_ID: Final = 2**31 - 1


@final
class _Space(Books):
    """An Ida's books: one free set, and how many of its slots are live."""

    def __init__(self) -> None:
        self.slots = FreeSet(0, MAX_ID + 1, cyclic=False)
        self.count = 0

    def take_lowest(self, low: int, high: int) -> int:
        """Take the lowest free ID in `low..high`, or return NONE."""
        if low == 0 and high >= MAX_ID:  # The free set keeps this answer at hand.
            id = self.slots.take_next()
        else:
            id = self.slots.next_free(low)
            if id == NONE or id > high:
                return NONE
            self.slots.take(id)
        self.count += id != NONE
        return id

    def is_live(self, id: int) -> bool:
        return self.slots.is_live(id)

    def release(self, id: int) -> bool:
        freed = self.slots.release(id)
        self.count -= freed
        return freed

    def next_live(self, id: int) -> int:
        return self.slots.next_live(id)

    def live(self) -> list[int]:
        return self.slots.live()

    def clear(self) -> None:
        self.slots, self.count = FreeSet(0, MAX_ID + 1, cyclic=False), 0

    def repair(self) -> None:
        self.count = self.slots.repair()


@final
class Ida:
    """Hands out the lowest free ID in a range of `0..2**31-1`. Thread-safe.

    Ranges include both ends. Every call is amortised O(log live).

    Examples:
        >>> ida = Ida()
        >>> ida.alloc(), ida.alloc_min(100), ida.alloc_range(100, 199)
        (0, 100, 101)
        >>> ida.free(100)
        >>> list(ida)
        [0, 101]
    """

    def __init__(self) -> None:
        self._space: Final = _Space()
        self._guard: Final = Guard(self._space)

    def alloc_range(self, min: SupportsIndex, max: SupportsIndex) -> int:
        """Take the lowest free ID in `min..max`. A `max` past the limit means the limit.

        Raises:
            NoSpaceError: the range is full or empty.
            ValueError: a bound is negative.
        """
        return self._take(integer("min", min, 0), integer("max", max, 0))

    def alloc(self) -> int:
        """Take the lowest free ID."""
        return self._take(0, MAX_ID)

    def alloc_min(self, min: SupportsIndex) -> int:
        """Take the lowest free ID that is at least `min`."""
        return self.alloc_range(min, MAX_ID)

    def alloc_max(self, max: SupportsIndex) -> int:
        """Take the lowest free ID that is at most `max`."""
        return self.alloc_range(0, max)

    def free(self, id: SupportsIndex) -> None:
        """Give an ID back. A finalizer or a signal handler may call it.

        Raises:
            NotAllocatedError: the ID is not live. Linux only warns of this.
        """
        number = index(id)
        if not self._guard.free(number):
            raise NotAllocatedError(f"cannot free ID {number}: it is not allocated")

    def destroy(self) -> None:
        """Free every ID. The allocator stays usable."""
        self._guard.run(self._space.clear)

    def is_empty(self) -> bool:
        """Whether no ID is live."""
        return self._space.count == 0

    def exists(self, id: SupportsIndex) -> bool:
        """Whether this ID is live."""
        return self._guard.run(self._space.is_live, index(id))

    def find_first_range(self, min: SupportsIndex, max: SupportsIndex) -> int | None:
        """The lowest live ID in `min..max`, or None. A negative bound is a ValueError."""
        low, high = integer("min", min, 0), integer("max", max, 0)
        id = self._guard.run(self._space.next_live, low)
        return None if id == NONE or id > high else id

    def find_first(self) -> int | None:
        """The lowest live ID, or None."""
        return self.find_first_range(0, MAX_ID)

    def snapshot(self) -> dict[str, Any]:
        """The whole state as a dict for JSON, which `restore` reads."""
        return {"version": 1, "kind": "Ida", "live": sorted(self._guard.run(self._space.live))}

    @staticmethod
    def restore(data: Mapping[str, Any]) -> "Ida":
        """A new allocator that goes on where the snapshot was taken.

        Raises:
            FormatError: the snapshot is damaged, or from a later release.
        """
        return _snapshot.load(data, "Ida", 1, _from_snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.snapshot(),)

    def __len__(self) -> int:
        return self._space.count

    def __contains__(self, id: object) -> bool:
        return self.exists(cast(SupportsIndex, id))

    def __iter__(self) -> Iterator[int]:
        """The live IDs, ascending. One that is freed before its turn is left out."""
        id = self.find_first()
        while id is not None:
            yield id
            id = self.find_first_range(id + 1, MAX_ID)

    def __repr__(self) -> str:
        return f"<Ida, {self._space.count} live>"

    def _take(self, low: int, high: int) -> int:
        id = self._guard.run(self._space.take_lowest, low, high)
        if id == NONE:
            raise NoSpaceError(f"no free ID in {low}..{high}")
        return id

    def _check(self) -> None:  # pragma: no mutate block
        """Assert the invariants."""
        self._space.slots._check()
        assert self._space.count == len(self._space.slots.live())


def _from_snapshot(data: Mapping[str, Any]) -> Ida:
    ida = Ida()
    for id in _snapshot.numbers(data, "live"):
        if not ida._space.slots.take(integer("id", id, 0, MAX_ID)):
            raise InUseError(f"ID {id} is already live")
        ida._space.count += 1
    return ida


def _unpickle(data: Mapping[str, Any]) -> Ida:
    """Stored pickles name this function, so it must stay in this module."""
    return Ida.restore(data)
