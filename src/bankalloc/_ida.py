"""`Ida` is one space of IDs, with the interface of Linux's ID allocator."""

from operator import index
from typing import Any, SupportsIndex, cast

from bankalloc._core import Engine, fast_path, snapshots
from bankalloc._core.arguments import NONE, integer
from bankalloc._core.layout import Layout
from bankalloc._core.snapshots import Snapshot
from bankalloc._errors import InUseError, NoSpaceError, NotAllocatedError

MAX_ID = 2**31 - 1


class Ida(snapshots.AllocatorBase):
    """An `Ida` hands out the lowest free ID in a range of `0..2**31-1`. It is thread-safe.

    Ranges include both ends. Every call is O(log live).

    Examples:
        >>> ida = Ida()
        >>> ida.alloc(), ida.alloc_min(100), ida.alloc_range(100, 199)
        (0, 100, 101)
        >>> ida.free(100)
        >>> list(ida)
        [0, 101]
    """

    def __init__(self) -> None:
        self._engine = Engine(Layout(1), MAX_ID + 1, 0, False)

    @fast_path
    def alloc_range(self, min: SupportsIndex, max: SupportsIndex) -> int:
        """Take the lowest free ID in `min..max`. A `max` past the limit means the limit.

        Raises:
            NoSpaceError: the range is full or empty.
            ValueError: a bound is negative.
        """
        low = integer("min", min, 0)
        high = integer("max", max, 0)
        id = self._engine.alloc_range(low, MAX_ID if high > MAX_ID else high)
        if id == NONE:
            raise NoSpaceError(f"no free ID in {low}..{high}")
        return id

    @fast_path
    def alloc(self) -> int:
        """Take the lowest free ID."""
        id = self._engine.alloc(None)
        if id == NONE:
            raise NoSpaceError(f"no free ID in 0..{MAX_ID}")
        return id

    def alloc_min(self, min: SupportsIndex) -> int:
        """Take the lowest free ID that is at least `min`."""
        return self.alloc_range(min, MAX_ID)

    def alloc_max(self, max: SupportsIndex) -> int:
        """Take the lowest free ID that is at most `max`."""
        return self.alloc_range(0, max)

    @fast_path
    def free(self, id: SupportsIndex) -> None:
        """Give an ID back. A finalizer or a signal handler may call it.

        Raises:
            NotAllocatedError: the ID is not live. Linux only warns of this.
        """
        number = index(id)
        if not self._engine.free(number):
            raise NotAllocatedError(f"cannot free ID {number}: it is not allocated")

    def destroy(self) -> None:
        """Free every ID. The allocator stays usable."""
        self._engine.clear()

    def is_empty(self) -> bool:
        """Return whether no ID is live."""
        return self._engine.count_live() == 0

    def exists(self, id: SupportsIndex) -> bool:
        """Return whether this ID is live."""
        return self._engine.is_live(index(id))

    def find_first_range(self, min: SupportsIndex, max: SupportsIndex) -> int | None:
        """Return the lowest live ID in `min..max`, or None. A negative bound is a ValueError."""
        low = integer("min", min, 0)
        high = integer("max", max, 0)
        id = NONE if low > MAX_ID else self._engine.next_live(0, low)
        return None if id == NONE or id > high else id

    def find_first(self) -> int | None:
        """Return the lowest live ID, or None."""
        return self.find_first_range(0, MAX_ID)

    def snapshot(self) -> dict[str, Any]:
        """Return the whole state as a dict for JSON, which `restore` reads."""
        live, _, _ = self._engine.contents()
        return {"version": 1, "kind": "Ida", "live": sorted(live)}

    @staticmethod
    def restore(data: Snapshot) -> "Ida":
        """Return a new allocator that goes on where the snapshot was taken.

        Raises:
            FormatError: the snapshot is damaged, or from a later release.
        """
        return snapshots.load(data, "Ida", 1, _from_snapshot)

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (Ida.snapshot(self), type(self)), self.__getstate__() or None

    def __contains__(self, id: object) -> bool:
        return self.exists(cast(SupportsIndex, id))

    def __repr__(self) -> str:
        return f"<Ida, {self._engine.count_live()} live>"


def _from_snapshot(data: Snapshot) -> Ida:
    ida = Ida()
    for id in snapshots.numbers(data, "live"):
        if not ida._engine.claim(integer("id", id, 0, MAX_ID)):
            raise InUseError(f"ID {id} is already live")
    return ida


def _unpickle(data: Snapshot, cls: type[Ida] = Ida) -> Ida:
    """Make an `Ida` from its pickle. Stored pickles name this function, so it must not move."""
    return cls._with_engine(Ida.restore(data)._engine)
