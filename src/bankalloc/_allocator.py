"""`BankAllocator` picks the least-loaded bank, and then a free ID in it."""

from operator import index
from typing import Any, SupportsIndex, cast

from bankalloc._core import Engine, fast_path, snapshots
from bankalloc._core.arguments import NONE, Among, BankLoads, Integers, Masks, Reuse, integer
from bankalloc._core.layout import layout_for
from bankalloc._core.snapshots import Snapshot
from bankalloc._errors import InUseError, NoSpaceError, NotAllocatedError

MAX_SIZE = 2**31
MAX_BATCH = 2**24


class BankAllocator(snapshots.AllocatorBase):
    """A `BankAllocator` hands out IDs `0..size-1` and keeps the banks even. It is thread-safe.

    An ID's bank is `id % num_banks` or, with `bank_masks`, has as its bit i the parity of
    `id & bank_masks[i]`. With neither, there are 8 banks.
    IDs below `reserved` are never handed out, and count as load.
    Inside a bank, `reuse="lowest"` takes the lowest free ID, and `"cyclic"` the next free
    one after the last it took. A call that is refused changes nothing, and one that is
    interrupted happens whole or not at all.

    Examples:
        >>> qpns = BankAllocator.for_qpn()
        >>> qpns.alloc(), qpns.alloc(among=[6, 7])
        (8, 14)
        >>> qpns.free(8)
        >>> list(qpns), qpns.loads
        ([14], (1, 1, 1, 1, 1, 1, 2, 1))
    """

    def __init__(
        self,
        size: SupportsIndex,
        num_banks: SupportsIndex | None = None,
        *,
        reserved: SupportsIndex = 0,
        reuse: Reuse = "lowest",
        bank_masks: Integers | None = None,
    ) -> None:
        stop = integer("size", size, 1, MAX_SIZE)
        layout = layout_for(num_banks, bank_masks)
        start = integer("reserved", reserved, 0, stop)
        if reuse not in ("lowest", "cyclic"):
            raise ValueError(f"reuse must be 'lowest' or 'cyclic', not {reuse!r}")
        self._engine = Engine(layout, stop, start, reuse == "cyclic")

    @staticmethod
    def for_qpn(size: SupportsIndex = 2**20, reserved: SupportsIndex = 8) -> "BankAllocator":
        """Return a QPN allocator like that of Linux 5.12's hns driver: 8 banks, cyclic."""
        return BankAllocator(size, 8, reserved=reserved, reuse="cyclic")

    @staticmethod
    def for_cqn(size: SupportsIndex = 2**20, reserved: SupportsIndex = 0) -> "BankAllocator":
        """Return a CQN allocator like that of Linux 5.12's hns driver: 4 banks, lowest first."""
        return BankAllocator(size, 4, reserved=reserved, reuse="lowest")

    @fast_path
    def alloc(self, among: Integers | None = None) -> int:
        """Take an ID from the least-loaded bank that has one, of all or of those in `among`.

        Ties go to the lowest bank. O(log banks + log live), plus the length of `among`.

        Raises:
            NoSpaceError: those banks are full.
            ValueError: `among` is empty or names an unknown bank.
        """
        banks = None if among is None else self._checked_banks(among)
        id = self._engine.alloc(banks)
        if id == NONE:
            raise self._no_space(1, banks)
        return id

    @fast_path
    def free(self, id: SupportsIndex) -> None:
        """Give a live or retired ID back. A finalizer or a signal handler may call it.

        O(log banks + log live).

        Raises:
            NotAllocatedError: the ID is neither live nor retired.
        """
        number = index(id)
        if not self._engine.free(number):
            raise self._not_allocated("free", number)

    @fast_path
    def retire(self, id: SupportsIndex) -> None:
        """Stop counting a live ID as load, but do not hand it out again until it is freed.

        Examples:
            >>> ids = BankAllocator(4, 2)
            >>> ids.retire(ids.alloc())
            >>> ids.loads, ids.retired, ids.alloc()
            ((0, 0), 1, 2)

        Raises:
            NotAllocatedError: the ID is not live.
        """
        number = index(id)
        if not self._engine.retire(number):
            state = "already retired" if self._engine.is_retired(number) else None
            raise self._not_allocated("retire", number, state)

    @fast_path
    def claim(self, id: SupportsIndex) -> int:
        """Take and return this very ID. It does not affect the cyclic order.

        Raises:
            InUseError: the ID is live, retired or reserved.
            ValueError: the ID is out of range.
        """
        number = integer("id", id, 0, self.size - 1)
        if number < self.reserved:
            raise InUseError(f"ID {number} is reserved (IDs below {self.reserved} are)")
        if not self._engine.claim(number):
            state = "retired" if self._engine.is_retired(number) else "already live"
            raise InUseError(f"ID {number} is {state}")
        return number

    def alloc_many(self, count: SupportsIndex, among: Integers | None = None) -> list[int]:
        """Take the IDs that `count` calls of `alloc(among)` would give: all of them, or none.

        Raises:
            NoSpaceError: those banks have fewer free IDs.
            ValueError: `count` is not in `0..2**24`, or `among` is wrong.
        """
        wanted = integer("count", count, 0, MAX_BATCH)
        banks = None if among is None else self._checked_banks(among)
        ids = self._engine.alloc_many(wanted, banks)
        if ids is None:
            raise self._no_space(wanted, banks)
        return ids

    @fast_path
    def free_many(self, ids: Integers) -> None:
        """Give back all of `ids`, or none. `ids` may read this allocator as it goes.

        Raises:
            NotAllocatedError: an ID is neither live nor retired, or is given twice.
        """
        numbers = list(map(index, ids))
        wrong = self._engine.free_many(numbers)
        if wrong != NONE:
            state = "given twice" if numbers[wrong] in numbers[:wrong] else None
            raise self._not_allocated("free", numbers[wrong], state)

    def alloc_block(self, count: SupportsIndex, align: SupportsIndex = 1) -> range:
        """Take the lowest `count` consecutive free IDs that start at a multiple of `align`.

        It does not affect the cyclic order. The first search with an alignment costs at most
        O(banks * log live) for each gap that it passes. Later ones pass those gaps again only near
        an ID that was freed or taken since.

        Examples:
            >>> BankAllocator.for_qpn().alloc_block(4, align=16)
            range(16, 20)

        Raises:
            NoSpaceError: there is no such block.
            ValueError: `count` or `align` is below 1.
        """
        length = integer("count", count, 1)
        step = integer("align", align, 1)
        start = (
            NONE if length > self.size else self._engine.alloc_block(length, min(step, self.size))
        )
        if start == NONE:
            raise NoSpaceError(
                f"no block of {length} free IDs starts at a multiple of {step}:"
                f" {self.available} of {self.size} IDs are free"
            )
        return range(start, start + length)

    def bank_of(self, id: SupportsIndex) -> int:
        """Return the bank of an ID, live or not. Raise a ValueError if it is out of range."""
        return self._engine.layout.bank_of(integer("id", id, 0, self.size - 1))

    @property
    def loads(self) -> BankLoads:
        """Return the live and reserved IDs in each bank."""
        return self._engine.loads()

    @property
    def available(self) -> int:
        """Return how many IDs are free."""
        return self._engine.room(None)

    @property
    def retired(self) -> int:
        """Return how many IDs are retired."""
        return self._engine.count_retired()

    @property
    def size(self) -> int:
        """Return how many IDs there are, reserved ones included."""
        return self._engine.size

    @property
    def num_banks(self) -> int:
        """Return how many banks there are."""
        return self._engine.layout.num_banks

    @property
    def bank_masks(self) -> Masks | None:
        """Return the mask of each bit of a bank's number, or None if that is `id % num_banks`."""
        return self._engine.layout.masks

    @property
    def reserved(self) -> int:
        """Return how many IDs, from 0 up, are never handed out."""
        return self._engine.reserved

    @property
    def reuse(self) -> Reuse:
        """Return the order in which a bank hands out its IDs."""
        return "cyclic" if self._engine.cyclic else "lowest"

    def snapshot(self) -> dict[str, Any]:
        """Return the whole state as a dict for JSON, which `restore` reads."""
        return snapshots.of_bank_allocator(self._engine)

    @staticmethod
    def restore(data: Snapshot) -> "BankAllocator":
        """Return a new allocator that goes on where the snapshot was taken.

        Raises:
            FormatError: the snapshot is damaged, or from a later release.
        """
        return snapshots.load(data, "BankAllocator", 3, _from_snapshot)

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (BankAllocator.snapshot(self), type(self)), self.__getstate__() or None

    def __contains__(self, id: object) -> bool:
        return self._engine.is_live(index(cast(SupportsIndex, id)))

    def __repr__(self) -> str:
        masks = self.bank_masks
        shown = "" if masks is None else f" bank_masks=[{', '.join(map(hex, masks))}]"
        retired = f", {self.retired} retired" if self.retired else ""
        return (
            f"<BankAllocator size={self.size} num_banks={self.num_banks}{shown}"
            f" reserved={self.reserved} reuse={self.reuse!r}, {len(self)} live{retired}>"
        )

    def _checked_banks(self, among: Integers) -> Among:
        last = self.num_banks - 1
        banks = {integer("a bank", bank, 0, last) for bank in among}
        if not banks:
            raise ValueError("among must name at least one bank")
        return tuple(banks)

    def _no_space(self, wanted: int, among: Among) -> NoSpaceError:
        room = min(self._engine.room(among), wanted - 1)  # Another thread may have freed some.
        lack = "no free ID" if room == 0 else f"{wanted} IDs wanted but only {room} free"
        if among is not None:
            elsewhere = self.available - room
            return NoSpaceError(f"{lack} in banks {sorted(among)}: {elsewhere} free elsewhere")
        retired = self.retired
        live = self.size - self.reserved - retired - room
        held = f", {retired} retired" if retired else ""
        return NoSpaceError(f"{lack} in any bank: {live} live, {self.reserved} reserved{held}")

    def _not_allocated(self, verb: str, id: int, state: str | None = None) -> NotAllocatedError:
        if not 0 <= id < self.size:
            state = f"outside 0..{self.size - 1}"
        elif id < self.reserved:
            state = "reserved"
        return NotAllocatedError(f"cannot {verb} ID {id}: it is {state or 'not allocated'}")


def _from_snapshot(data: Snapshot) -> BankAllocator:
    allocator = BankAllocator(**snapshots.arguments(data))
    snapshots.set_cursors(allocator._engine, data)
    for id in snapshots.numbers(data, "live"):
        allocator.claim(id)
    for id in snapshots.numbers(data, "retired") if data["version"] == 3 else ():
        allocator.retire(allocator.claim(id))
    return allocator


def _unpickle(data: Snapshot, cls: type[BankAllocator] = BankAllocator) -> BankAllocator:
    """Make an allocator from its pickle. Stored pickles name this function, so it must not move."""
    return cls._with_engine(BankAllocator.restore(data)._engine)
