"""`BankAllocator`: pick the least-loaded bank, then a free ID in it."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import merge
from operator import index
from typing import Any, Final, SupportsIndex, cast, final

from bankalloc import _refusals, _snapshot
from bankalloc._arguments import integer
from bankalloc._banks import Banks
from bankalloc._blocks import Blocks
from bankalloc._defaults import QP_BANKS, Reuse
from bankalloc._errors import InUseError
from bankalloc._freeset import NONE
from bankalloc._guard import Guard, refuse_reentry
from bankalloc._layout import layout_for

MAX_SIZE: Final = 2**31
MAX_BATCH: Final = 2**24


@final
class BankAllocator:
    """Hands out IDs `0..size-1` so that the banks stay evenly loaded. Thread-safe.

    An ID's bank is `id % num_banks` or, with `bank_masks`, has as its bit i the parity of
    `id & bank_masks[i]`. IDs below `reserved` are never handed out, and count as load.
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
        num_banks: SupportsIndex = QP_BANKS,
        *,
        reserved: SupportsIndex = 0,
        reuse: Reuse = "lowest",
        bank_masks: Iterable[SupportsIndex] | None = None,
    ) -> None:
        stop = integer("size", size, 1, MAX_SIZE)
        self._layout: Final = layout_for(num_banks, bank_masks)
        start = integer("reserved", reserved, 0, stop)
        if reuse not in ("lowest", "cyclic"):
            raise ValueError(f"reuse must be 'lowest' or 'cyclic', not {reuse!r}")
        self._reuse: Final = reuse
        self._banks: Final = Banks(self._layout, start, stop, reuse == "cyclic")
        self._blocks: Final = Blocks(self._banks)
        self._guard: Final = Guard(self._banks)
        # `alloc` and `free` spell out `Guard.run` and the default layout, because the calls
        # would add a third to their time. This is the bank count, or 0 if there are masks.
        self._modulus: Final = self._layout.num_banks if bank_masks is None else 0

    @staticmethod
    def for_qpn(size: SupportsIndex = 2**20, reserved: SupportsIndex = 8) -> "BankAllocator":
        """QP numbers as the hns driver deals them: 8 banks, cyclic."""
        return BankAllocator(size, 8, reserved=reserved, reuse="cyclic")

    @staticmethod
    def for_cqn(size: SupportsIndex = 2**20, reserved: SupportsIndex = 0) -> "BankAllocator":
        """CQ numbers as the hns driver deals them: 4 banks, lowest first."""
        return BankAllocator(size, 4, reserved=reserved, reuse="lowest")

    def alloc(self, among: Iterable[SupportsIndex] | None = None) -> int:
        """Take an ID from the least-loaded bank that has one, of all or of those in `among`.

        Ties go to the lowest bank. Amortised O(log live), plus the length of `among`.

        Raises:
            NoSpaceError: those banks are full.
            ValueError: `among` is empty or names an unknown bank.
        """
        chosen = None if among is None else self._checked(among)
        guard = self._guard
        banks = self._banks
        if guard.lock._is_owned():
            refuse_reentry()
        try:
            guard.lock.acquire()
            if guard.damaged:
                guard.repair()

            if chosen is None:
                bank = banks.selector.charge_least()
            else:
                bank = banks.selector.charge_least_of(chosen)
            slot = banks.slots[bank].take_next() if bank >= 0 else NONE

            guard.lock.release()
            if guard.deferred:
                guard.settle()
        except BaseException:
            guard.recover()
            raise
        if bank < 0:
            raise _refusals.no_space(banks, 1, chosen)
        return slot * self._modulus + bank if self._modulus else self._layout.id_of(bank, slot)

    def free(self, id: SupportsIndex) -> None:
        """Give an ID back. Amortised O(log live). A finalizer or a signal handler may call it.

        Raises:
            NotAllocatedError: the ID is not live.
        """
        number = index(id)
        guard = self._guard
        banks = self._banks
        if guard.lock._is_owned() or not self._modulus:
            freed = guard.free(number)
        else:
            try:
                guard.lock.acquire()
                if guard.damaged:
                    guard.repair()

                bank = number % self._modulus
                freed = banks.slots[bank].release(number // self._modulus)
                if freed:
                    banks.selector.discharge(bank)
                    if number < banks.lowest_freed:
                        banks.lowest_freed = number

                guard.lock.release()
                if guard.deferred:
                    guard.settle()
            except BaseException:
                guard.recover()
                raise
        if not freed:
            raise _refusals.not_live(banks, number)

    def claim(self, id: SupportsIndex) -> int:
        """Take and return this very ID. Moves no cursor.

        Raises:
            InUseError: the ID is live or reserved.
            ValueError: the ID is out of range.
        """
        number = integer("id", id, 0, self.size - 1)
        if number < self.reserved:
            raise InUseError(f"ID {number} is reserved (IDs below {self.reserved} are)")
        if not self._guard.run(self._banks.claim, number):
            raise InUseError(f"ID {number} is already live")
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
        chosen = None if among is None else self._checked(among)
        ids = self._guard.run(self._banks.take_many, wanted, chosen)
        if ids is None:
            raise _refusals.no_space(self._banks, wanted, chosen)
        return ids

    def free_many(self, ids: Iterable[SupportsIndex]) -> None:
        """Give back all of `ids`, or none. `ids` may read this allocator as it goes.

        Raises:
            NotAllocatedError: an ID is not live, or is given twice.
        """
        numbers = [index(id) for id in ids]
        wrong = self._guard.run(self._banks.release_many, numbers)
        if wrong != NONE:
            raise _refusals.not_live(self._banks, numbers[wrong], numbers[wrong] in numbers[:wrong])

    def alloc_block(self, count: SupportsIndex, align: SupportsIndex = 1) -> range:
        """Take the lowest `count` consecutive free IDs that start at a multiple of `align`.

        Moves no cursor. Linear in `count`, and in the part-filled pages between the block
        and the last one of this shape, or the lowest ID that was freed since.

        Examples:
            >>> BankAllocator.for_qpn().alloc_block(4, align=16)
            range(16, 20)

        Raises:
            NoSpaceError: there is no such block.
            ValueError: `count` or `align` is below 1.
        """
        length, step = integer("count", count, 1), integer("align", align, 1)
        start = self._guard.run(self._blocks.take, length, step)
        if start == NONE:
            raise _refusals.no_block(self._banks, length, step)
        return range(start, start + length)

    def bank_of(self, id: SupportsIndex) -> int:
        """The bank of an ID, live or not. A ValueError if it is out of range."""
        return self._layout.bank_of(integer("id", id, 0, self.size - 1))

    @property
    def loads(self) -> tuple[int, ...]:
        """The live and reserved IDs in each bank."""
        return self._guard.run(self._banks.loads)

    @property
    def available(self) -> int:
        """How many IDs are free."""
        return self.size - sum(self.loads)

    @property
    def size(self) -> int:
        """How many IDs there are, reserved ones included."""
        return self._banks.size

    @property
    def num_banks(self) -> int:
        """How many banks there are."""
        return self._layout.num_banks

    @property
    def bank_masks(self) -> tuple[int, ...] | None:
        """The mask of each bit of a bank's number, or None where a bank is `id % num_banks`."""
        return self._layout.masks

    @property
    def reserved(self) -> int:
        """How many IDs, from 0 up, are never handed out."""
        return self._banks.reserved

    @property
    def reuse(self) -> Reuse:
        """The order in which a bank hands out its IDs."""
        return self._reuse

    def snapshot(self) -> dict[str, Any]:
        """The whole state as a dict for JSON, which `restore` reads."""
        live, cursors = self._guard.run(self._banks.contents)
        return _snapshot.of_banks(self._banks, self._reuse, live, cursors)

    @staticmethod
    def restore(data: Mapping[str, Any]) -> "BankAllocator":
        """A new allocator that goes on where the snapshot was taken.

        Raises:
            FormatError: the snapshot is damaged, or from a later release.
        """
        return _snapshot.load(data, "BankAllocator", 2, _from_snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.snapshot(),)

    def __len__(self) -> int:
        return sum(self.loads) - self.reserved

    def __contains__(self, id: object) -> bool:
        return self._guard.run(self._banks.is_live, index(cast(SupportsIndex, id)))

    def __iter__(self) -> Iterator[int]:
        """The live IDs, ascending. One that is freed before its turn is left out."""
        for id in merge(*[self._walk(bank) for bank in range(self.num_banks)]):
            if id in self:
                yield id

    def __repr__(self) -> str:
        masks = self.bank_masks
        shown = "" if masks is None else f" bank_masks=[{', '.join(map(hex, masks))}]"
        return (
            f"<BankAllocator size={self.size} num_banks={self.num_banks}{shown}"
            f" reserved={self.reserved} reuse={self._reuse!r}, {len(self)} live>"
        )

    def _checked(self, among: Iterable[SupportsIndex]) -> tuple[int, ...]:
        banks: tuple[Any, ...] = tuple(among)
        count = self._layout.num_banks
        for bank in banks:
            if type(bank) is not int or not 0 <= bank < count:
                return _as_banks(banks, count)
        if not banks:
            raise ValueError("among must name at least one bank")
        return banks

    def _walk(self, bank: int) -> Iterator[int]:
        id = -1
        while (id := self._guard.run(self._banks.next_live, bank, id + 1)) != NONE:
            yield id

    def _check(self) -> None:  # pragma: no mutate block
        """Assert the invariants."""
        self._banks._check()


def _as_banks(banks: Iterable[SupportsIndex], count: int) -> tuple[int, ...]:
    return tuple([integer("a bank", bank, 0, count - 1) for bank in banks])


def _from_snapshot(data: Mapping[str, Any]) -> BankAllocator:
    allocator = BankAllocator(**_snapshot.arguments(data))
    _snapshot.set_cursors(allocator._banks, data)
    for id in _snapshot.numbers(data, "live"):
        allocator.claim(id)
    return allocator


def _unpickle(data: Mapping[str, Any]) -> BankAllocator:
    """Stored pickles name this function, so it must stay in this module."""
    return BankAllocator.restore(data)
