"""`Ida`: one space of IDs, with the interface of Linux's ID allocator."""

from collections.abc import Iterator, Mapping
from operator import index
from threading import Lock
from typing import Any, Final, SupportsIndex, cast, final

from bankalloc import _snapshot
from bankalloc._arguments import integer
from bankalloc._errors import InUseError, NoSpaceError, NotAllocatedError
from bankalloc._freeset import NONE, FreeSet

MAX_ID: Final = 2**31 - 1


@final
class Ida:
    """Hands out the lowest free ID in a range of `0..2**31-1`. Thread-safe.

    Ranges include both ends. Every call is amortised O(log live).

    >>> ida = Ida()
    >>> ida.alloc(), ida.alloc_min(100), ida.alloc_range(100, 199)
    (0, 100, 101)
    >>> ida.free(100)
    >>> list(ida)
    [0, 101]
    """

    def __init__(self) -> None:
        self._slots = FreeSet(0, MAX_ID + 1, cyclic=False)
        self._count = 0
        self._lock: Final = Lock()

    def alloc_range(self, min: SupportsIndex, max: SupportsIndex) -> int:
        """Take the lowest free ID in `min..max`. A `max` past the limit means the limit.

        Raises:
            NoSpaceError: the range is full or empty.
            ValueError: a bound is negative.
        """
        low, high = integer("min", min, 0), integer("max", max, 0)
        with self._lock:
            id = self._slots.next_free(low)
            if id == NONE or id > high:
                raise NoSpaceError(f"no free ID in {low}..{high}")
            self._slots.take(id)
            self._count += 1
        return id

    def alloc(self) -> int:
        """Take the lowest free ID: `alloc_range` over everything, by a quicker path."""
        with self._lock:
            id = self._slots.take_next()
            if id == NONE:
                raise NoSpaceError(f"no free ID in 0..{MAX_ID}")
            self._count += 1
        return id

    def alloc_min(self, min: SupportsIndex) -> int:
        """Take the lowest free ID that is at least `min`."""
        return self.alloc_range(min, MAX_ID)

    def alloc_max(self, max: SupportsIndex) -> int:
        """Take the lowest free ID that is at most `max`."""
        return self.alloc_range(0, max)

    def free(self, id: SupportsIndex) -> None:
        """Give an ID back.

        Raises:
            NotAllocatedError: the ID is not live. Linux only warns of this.
        """
        number = index(id)
        with self._lock:
            if not self._slots.release(number):
                raise NotAllocatedError(f"cannot free ID {number}: it is not allocated")
            self._count -= 1

    def destroy(self) -> None:
        """Free every ID. The allocator stays usable."""
        with self._lock:
            self._slots = FreeSet(0, MAX_ID + 1, cyclic=False)
            self._count = 0

    def is_empty(self) -> bool:
        """Whether no ID is live."""
        return self._count == 0

    def exists(self, id: SupportsIndex) -> bool:
        """Whether this ID is live."""
        number = index(id)
        with self._lock:
            return self._slots.is_live(number)

    def find_first_range(self, min: SupportsIndex, max: SupportsIndex) -> int | None:
        """The lowest live ID in `min..max`, or None. A negative bound is a ValueError."""
        low, high = integer("min", min, 0), integer("max", max, 0)
        with self._lock:
            id = self._slots.next_live(low)
        return None if id == NONE or id > high else id

    def find_first(self) -> int | None:
        """The lowest live ID, or None."""
        return self.find_first_range(0, MAX_ID)

    def snapshot(self) -> dict[str, Any]:
        """The whole state as a dict for JSON, which `restore` reads."""
        with self._lock:
            live = self._slots.live()
        return {"version": _snapshot.VERSION, "kind": "Ida", "live": sorted(live)}

    @staticmethod
    def restore(data: Mapping[str, Any]) -> "Ida":
        """A new allocator that goes on where the snapshot was taken.

        Raises:
            FormatError: the snapshot is damaged, or from a later release.
        """
        return _snapshot.load(data, "Ida", _from_snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.snapshot(),)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, id: object) -> bool:
        return self.exists(cast(SupportsIndex, id))

    def __iter__(self) -> Iterator[int]:
        """The live IDs, ascending. One that is freed before its turn is left out."""
        id = self.find_first()
        while id is not None:
            yield id
            id = self.find_first_range(id + 1, MAX_ID)

    def __repr__(self) -> str:
        return f"<Ida, {self._count} live>"

    def _check(self) -> None:  # pragma: no mutate block
        """Assert the invariants."""
        self._slots._check()
        assert self._count == len(self._slots.live())


def _from_snapshot(data: Mapping[str, Any]) -> Ida:
    ida = Ida()
    for id in _snapshot.numbers(data, "live"):
        if not ida._slots.take(integer("id", id, 0, MAX_ID)):
            raise InUseError(f"ID {id} is already live")
        ida._count += 1
    return ida


def _unpickle(data: Mapping[str, Any]) -> Ida:
    """Stored pickles name this function, so it must stay in this module."""
    return Ida.restore(data)
