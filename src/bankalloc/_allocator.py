"""`BankAllocator`: pick the least-loaded bank, then a free ID in it."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import merge
from operator import index
from threading import Lock
from typing import Any, Final, Literal, SupportsIndex, cast, final

from bankalloc import _snapshot
from bankalloc._arguments import integer
from bankalloc._blocks import find_block, slots_below
from bankalloc._errors import InUseError, NoSpaceError, NotAllocatedError
from bankalloc._freeset import NONE, FreeSet
from bankalloc._selector import Selector

MAX_SIZE: Final = 2**31
MAX_BANKS: Final = 4096
MAX_BATCH: Final = 2**24


@final
class BankAllocator:
    """Hands out IDs `0..size-1` so that the banks stay evenly loaded. Thread-safe.

    An ID's bank is `id % num_banks`. IDs below `reserved` are never handed out, and
    count as load. Inside a bank, `reuse="lowest"` takes the lowest free ID, and
    `"cyclic"` the next free one after the last it took. A call that raises changes nothing.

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
        num_banks: SupportsIndex = 8,
        *,
        reserved: SupportsIndex = 0,
        reuse: Literal["lowest", "cyclic"] = "lowest",
    ) -> None:
        self._size: Final = integer("size", size, 1, MAX_SIZE)
        self._num_banks: Final = integer("num_banks", num_banks, 1, MAX_BANKS)
        self._reserved: Final = integer("reserved", reserved, 0, self._size)
        if reuse not in ("lowest", "cyclic"):
            raise ValueError(f"reuse must be 'lowest' or 'cyclic', not {reuse!r}")
        self._reuse: Final = reuse
        # Slot s of bank b is the ID s * num_banks + b.
        self._banks: Final = [
            FreeSet(
                slots_below(self._reserved, bank, self._num_banks),
                slots_below(self._size, bank, self._num_banks),
                reuse == "cyclic",
            )
            for bank in range(self._num_banks)
        ]
        self._selector: Final = Selector([slots.start for slots in self._banks])
        self._lock: Final = Lock()

    @staticmethod
    def for_qpn(size: SupportsIndex = 2**20, reserved: SupportsIndex = 8) -> "BankAllocator":
        """QP numbers as the hns driver deals them: 8 banks, cyclic."""
        return BankAllocator(size, 8, reserved=reserved, reuse="cyclic")

    @staticmethod
    def for_cqn(size: SupportsIndex = 2**20, reserved: SupportsIndex = 0) -> "BankAllocator":
        """CQ numbers as the hns driver deals them: 4 banks, lowest first."""
        return BankAllocator(size, 4, reserved=reserved, reuse="lowest")

    def alloc(self, among: Iterable[SupportsIndex] | None = None) -> int:
        """Take an ID from the least-loaded bank, of all or of those in `among`.

        Ties go to the lowest bank. Amortised O(log live), plus the length of `among`.

        Raises:
            NoSpaceError: those banks are full.
            ValueError: `among` is empty or names an unknown bank.
        """
        banks = None if among is None else self._chosen(among)
        self._lock.acquire()  # Here and in `free`, as `with` would take twice as long.
        try:
            if banks is None:
                bank = self._selector.charge_least()
            else:
                bank = self._selector.charge_least_of(banks)
            slot = self._banks[bank].take_next()
            if slot < 0:
                self._selector.discharge(bank)
                raise self._no_space(1, banks)
            return slot * self._num_banks + bank
        finally:
            self._lock.release()

    def free(self, id: SupportsIndex) -> None:
        """Give an ID back. Amortised O(log live).

        Raises:
            NotAllocatedError: the ID is not live.
        """
        number = index(id)
        bank = number % self._num_banks
        self._lock.acquire()
        try:
            if not self._banks[bank].release(number // self._num_banks):
                raise self._not_live(number)
            self._selector.discharge(bank)
        finally:
            self._lock.release()

    def claim(self, id: SupportsIndex) -> int:
        """Take and return this very ID. Moves no cursor.

        Raises:
            InUseError: the ID is live or reserved.
            ValueError: the ID is out of range.
        """
        number = integer("id", id, 0, self._size - 1)
        if number < self._reserved:
            raise InUseError(f"ID {number} is reserved (IDs below {self._reserved} are)")
        with self._lock:
            self._claim(number)
        return number

    def alloc_many(
        self, count: SupportsIndex, among: Iterable[SupportsIndex] | None = None
    ) -> list[int]:
        """The IDs that `count` calls of `alloc(among)` give: all of them, or none.

        Raises:
            NoSpaceError: those banks have fewer free IDs.
            ValueError: `count` is not in `0..2**24`, or `among` is wrong.
        """
        wanted = integer("count", count, 0, MAX_BATCH)
        banks = None if among is None else self._chosen(among)
        with self._lock:
            if self._room(banks) < wanted:
                raise self._no_space(wanted, banks)
            selector = self._selector
            ids = []
            for _ in range(wanted):
                bank = selector.charge_least() if banks is None else selector.charge_least_of(banks)
                ids.append(self._banks[bank].take_next() * self._num_banks + bank)
        return ids

    def free_many(self, ids: Iterable[SupportsIndex]) -> None:
        """Give back all of `ids`, or none. `ids` may read this allocator as it goes.

        Raises:
            NotAllocatedError: an ID is not live, or is given twice.
        """
        numbers = [index(id) for id in ids]
        with self._lock:
            seen = set()
            for number in numbers:
                if not self._is_live(number):
                    raise self._not_live(number)
                if number in seen:
                    raise NotAllocatedError(f"cannot free ID {number}: it is given twice")
                seen.add(number)
            for number in numbers:
                self._banks[number % self._num_banks].release(number // self._num_banks)
                self._selector.discharge(number % self._num_banks)

    def alloc_block(self, count: SupportsIndex, align: SupportsIndex = 1) -> range:
        """Take the lowest `count` consecutive free IDs that start at a multiple of `align`.

        Moves no cursor. Linear in `count` and in the part-filled pages below the block.

        >>> BankAllocator.for_qpn().alloc_block(4, align=16)
        range(16, 20)

        Raises:
            NoSpaceError: there is no such block.
            ValueError: `count` or `align` is below 1.
        """
        length, step = integer("count", count, 1), integer("align", align, 1)
        with self._lock:
            start = find_block(self._banks, self._reserved, self._size, length, step)
            if start == NONE:
                raise NoSpaceError(
                    f"no block of {length} free IDs starts at a multiple of {step}:"
                    f" {self._room(None)} of {self._size} IDs are free"
                )
            for id in range(start, start + length):
                self._claim(id)
        return range(start, start + length)

    def bank_of(self, id: SupportsIndex) -> int:
        """The bank of an ID, live or not. A ValueError if it is out of range."""
        return integer("id", id, 0, self._size - 1) % self._num_banks

    @property
    def loads(self) -> tuple[int, ...]:
        """The live and reserved IDs in each bank."""
        with self._lock:
            return tuple(self._selector.loads)

    @property
    def available(self) -> int:
        """How many IDs are free."""
        return self._size - sum(self.loads)

    @property
    def size(self) -> int:
        """How many IDs there are, reserved ones included."""
        return self._size

    @property
    def num_banks(self) -> int:
        """How many banks there are."""
        return self._num_banks

    @property
    def reserved(self) -> int:
        """How many IDs, from 0 up, are never handed out."""
        return self._reserved

    @property
    def reuse(self) -> Literal["lowest", "cyclic"]:
        """The order in which a bank hands out its IDs."""
        return self._reuse

    def snapshot(self) -> dict[str, Any]:
        """The whole state as a dict for JSON, which `restore` reads."""
        with self._lock:
            live = [
                slot * self._num_banks + bank
                for bank, slots in enumerate(self._banks)
                for slot in slots.live()
            ]
            cursors = [slots.cursor for slots in self._banks if self._reuse == "cyclic"]
        return {
            "version": _snapshot.VERSION,
            "kind": "BankAllocator",
            "size": self._size,
            "num_banks": self._num_banks,
            "reserved": self._reserved,
            "reuse": self._reuse,
            "cursors": cursors,
            "live": sorted(live),
        }

    @staticmethod
    def restore(data: Mapping[str, Any]) -> "BankAllocator":
        """A new allocator that goes on where the snapshot was taken.

        Raises:
            FormatError: the snapshot is damaged, or from a later release.
        """
        return _snapshot.load(data, "BankAllocator", _from_snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.snapshot(),)

    def __len__(self) -> int:
        return sum(self.loads) - self._reserved

    def __contains__(self, id: object) -> bool:
        number = index(cast(SupportsIndex, id))
        with self._lock:
            return self._is_live(number)

    def __iter__(self) -> Iterator[int]:
        """The live IDs, ascending. One that is freed before its turn is left out."""
        for id in merge(*[self._walk(bank) for bank in range(self._num_banks)]):
            if id in self:
                yield id

    def __repr__(self) -> str:
        return (
            f"<BankAllocator size={self._size} num_banks={self._num_banks}"
            f" reserved={self._reserved} reuse={self._reuse!r}, {len(self)} live>"
        )

    def _chosen(self, among: Iterable[SupportsIndex]) -> list[int]:
        banks = sorted({integer("a bank", bank, 0, self._num_banks - 1) for bank in among})
        if not banks:
            raise ValueError("among must name at least one bank")
        return banks

    def _walk(self, bank: int) -> Iterator[int]:
        slot = 0
        while True:
            with self._lock:
                slot = self._banks[bank].next_live(slot)
            if slot == NONE:
                return
            yield slot * self._num_banks + bank
            slot += 1

    # The methods below expect the lock to be held.

    def _claim(self, id: int) -> None:
        bank = id % self._num_banks
        if not self._banks[bank].take(id // self._num_banks):
            raise InUseError(f"ID {id} is already live")
        self._selector.charge(bank)

    def _is_live(self, id: int) -> bool:
        return self._banks[id % self._num_banks].is_live(id // self._num_banks)

    def _room(self, banks: list[int] | None) -> int:
        loads = self._selector.loads
        if banks is None:
            return self._size - sum(loads)
        return sum(self._banks[bank].stop - loads[bank] for bank in banks)

    def _no_space(self, wanted: int, banks: list[int] | None) -> NoSpaceError:
        room = self._room(banks)
        lack = "no free ID" if room == 0 else f"{wanted} IDs wanted but only {room} free"
        if banks is None:
            live = self._size - self._reserved - room
            return NoSpaceError(f"{lack} in any bank: {live} live, {self._reserved} reserved")
        return NoSpaceError(f"{lack} in banks {banks}: {self._room(None) - room} free elsewhere")

    def _not_live(self, id: int) -> NotAllocatedError:
        if not 0 <= id < self._size:
            return NotAllocatedError(f"cannot free ID {id}: it is outside 0..{self._size - 1}")
        state = "reserved" if id < self._reserved else "not allocated"
        return NotAllocatedError(f"cannot free ID {id}: it is {state}")

    def _check(self) -> None:  # pragma: no mutate block
        """Assert the invariants."""
        self._selector._check()
        for slots, load in zip(self._banks, self._selector.loads, strict=True):
            slots._check()
            assert load == slots.start + len(slots.live())


def _from_snapshot(data: Mapping[str, Any]) -> BankAllocator:
    allocator = BankAllocator(
        _snapshot.number(data, "size"),
        _snapshot.number(data, "num_banks"),
        reserved=_snapshot.number(data, "reserved"),
        reuse=data["reuse"],
    )
    cursors = _snapshot.numbers(data, "cursors")
    expected = allocator.num_banks if allocator.reuse == "cyclic" else 0
    if len(cursors) != expected:
        raise ValueError(f"it has {len(cursors)} cursors, not {expected}")
    for bank, cursor in enumerate(cursors):
        slots = allocator._banks[bank]
        slots.cursor = integer(f"the cursor of bank {bank}", cursor, slots.start, slots.stop)
    for id in _snapshot.numbers(data, "live"):
        allocator.claim(id)
    return allocator


def _unpickle(data: Mapping[str, Any]) -> BankAllocator:
    """Stored pickles name this function, so it must stay in this module."""
    return BankAllocator.restore(data)
