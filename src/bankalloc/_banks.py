"""The books of a `BankAllocator`: a free set for each bank, and the selector over them."""

from collections.abc import Sequence
from typing import Final, final

from bankalloc._freeset import NONE, FreeSet
from bankalloc._guard import Books
from bankalloc._layout import Layout
from bankalloc._selector import selector_for


@final
class Banks(Books):
    """Callers hold the lock. A refusal is a result here, and never an exception."""

    __slots__ = ("_unfinished", "layout", "lowest_freed", "reserved", "selector", "size", "slots")

    def __init__(self, layout: Layout, reserved: int, size: int, cyclic: bool) -> None:
        self.layout: Final = layout
        self.reserved: Final = reserved
        self.size: Final = size
        self.slots: Final = [
            FreeSet(layout.slots_below(reserved, bank), layout.slots_below(size, bank), cyclic)
            for bank in range(layout.num_banks)
        ]
        self.selector = selector_for(
            [slots.start for slots in self.slots], [slots.stop for slots in self.slots]
        )
        self.lowest_freed = 0  # Since the last search for a block, which resets it.
        # While a batch runs: the IDs to free and the cursors to put back, should it be cut short.
        self._unfinished: tuple[Sequence[int], dict[int, int]] | None = None

    def is_live(self, id: int) -> bool:
        return self.slots[self.layout.bank_of(id)].is_live(self.layout.slot_of(id))

    def claim(self, id: int) -> bool:
        """Take an ID that is in range. False if it is live."""
        bank = self.layout.bank_of(id)
        if not self.slots[bank].take(self.layout.slot_of(id)):
            return False
        self.selector.charge(bank)
        return True

    def release(self, id: int) -> bool:
        bank = self.layout.bank_of(id)
        if not self.slots[bank].release(self.layout.slot_of(id)):
            return False
        self.selector.discharge(bank)
        self.lowest_freed = min(self.lowest_freed, id)
        return True

    def take_many(self, count: int, among: tuple[int, ...] | None) -> list[int] | None:
        """The next `count` IDs, or None if there are fewer."""
        if self.room(among) < count:
            return None
        selector = self.selector
        ids: list[int] = []
        cursors: dict[int, int] = {}
        self._unfinished = ids, cursors
        for _ in range(count):
            bank = selector.charge_least() if among is None else selector.charge_least_of(among)
            slots = self.slots[bank]
            cursors.setdefault(bank, slots.cursor)
            ids.append(self.layout.id_of(bank, slots.upcoming()))  # Noted before it is taken.
            slots.take_next()
        self._unfinished = None
        return ids

    def take_block(self, start: int, count: int) -> None:
        """Take consecutive IDs, which are free."""
        for id in range(start, start + count):
            self._unfinished = range(start, id + 1), {}
            self.claim(id)
        self._unfinished = None

    def release_many(self, ids: list[int]) -> int:
        """Free all, and return NONE. Or free none, and return the place of one that is wrong."""
        seen = set()
        for place, id in enumerate(ids):
            if id in seen or not self.is_live(id):
                return place
            seen.add(id)
        self._unfinished = ids, {}
        for id in ids:
            self.release(id)
        self._unfinished = None
        return NONE

    def repair(self) -> None:
        if self._unfinished is not None:
            ids, cursors = self._unfinished
            for slots in self.slots:
                slots.repair()
            for id in ids:
                self.slots[self.layout.bank_of(id)].release(self.layout.slot_of(id))
            for bank, cursor in cursors.items():
                self.slots[bank].cursor = cursor
            self._unfinished = None
        loads = [slots.start + slots.repair() for slots in self.slots]
        self.selector = selector_for(loads, self.selector.sizes)
        self.lowest_freed = 0

    def loads(self) -> tuple[int, ...]:
        return tuple(self.selector.loads)

    def room(self, among: tuple[int, ...] | None) -> int:
        """How many IDs are free, in all banks or in some."""
        if among is None:
            return self.size - sum(self.selector.loads)
        return sum([self.slots[bank].stop - self.selector.loads[bank] for bank in set(among)])

    def next_live(self, bank: int, id: int) -> int:
        """A bank's first live ID from `id` on, or NONE."""
        slot = self.slots[bank].next_live(self.layout.slots_below(id, bank))
        return NONE if slot == NONE else self.layout.id_of(bank, slot)

    def next_free(self, bank: int, id: int) -> int:
        """A bank's first free ID from `id` on, or NONE. `id` is not reserved."""
        slot = self.slots[bank].next_free(self.layout.slots_below(id, bank))
        return NONE if slot == NONE else self.layout.id_of(bank, slot)

    def contents(self) -> tuple[list[int], list[int]]:
        """The live IDs in no order, and each bank's cursor."""
        live = [
            self.layout.id_of(bank, slot)
            for bank, slots in enumerate(self.slots)
            for slot in slots.live()
        ]
        return live, [slots.cursor for slots in self.slots]

    def _check(self) -> None:  # pragma: no mutate block
        """Assert the invariants."""
        assert self._unfinished is None
        self.selector._check()
        for slots, load in zip(self.slots, self.selector.loads, strict=True):
            slots._check()
            assert load == slots.start + len(slots.live())
