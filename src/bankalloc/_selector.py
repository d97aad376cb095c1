"""The least-loaded bank that has room, found without comparing every load.

Invariant: no bank with room has a load below `_low`, and none before `_next` is at
`_low`. So the first one from `_next` on that is at `_low` is the answer, and it is
usually `_next` itself.
"""

from typing import Final, final

from bankalloc._freeset import NONE

FEW_BANKS: Final = 8
_ABOVE_ANY_LOAD: Final = 2**32
_FULL_TAG: Final = 255


class Selector:
    """The banks' loads, and the most that each can hold. Callers hold the lock."""

    __slots__ = ("_count", "_low", "_next", "loads", "sizes")

    def __init__(self, loads: list[int], sizes: list[int]) -> None:
        self.loads: Final = loads
        self.sizes: Final = sizes
        self._count: Final = len(loads)
        self._low = 0
        self._next = 0

    def charge_least(self) -> int:
        """Add one to the least load, and return its bank: the lowest of equals, or NONE."""
        bank = self._next
        low = self._low
        loads = self.loads
        while True:
            if bank == self._count:
                low += 1
                if low not in loads and (low := self._least_with_room()) == _ABOVE_ANY_LOAD:
                    return NONE
                self._low = low
                bank = 0
            if loads[bank] == low and low < self.sizes[bank]:
                loads[bank] = low + 1
                self._next = bank + 1
                return bank
            bank += 1

    def charge_least_of(self, banks: tuple[int, ...]) -> int:
        """Like `charge_least`, but among the given banks."""
        best, least, loads = NONE, _ABOVE_ANY_LOAD, self.loads
        for bank in banks:
            load = loads[bank]
            if (load < least or (load == least and bank < best)) and load < self.sizes[bank]:
                best, least = bank, load
        if best != NONE:
            loads[best] = least + 1
        return best

    def charge(self, bank: int) -> None:
        """Add one to a bank's load."""
        self.loads[bank] += 1

    def discharge(self, bank: int) -> None:
        """Take one from a bank's load."""
        self.loads[bank] = load = self.loads[bank] - 1
        if load <= self._low and (load < self._low or bank < self._next):
            self._low = load
            self._next = bank

    def _least_with_room(self) -> int:
        pairs = zip(self.loads, self.sizes, strict=True)
        return min([load for load, size in pairs if load < size], default=_ABOVE_ANY_LOAD)

    def _check(self) -> None:  # pragma: no mutate block
        """Assert the invariant."""
        for bank, (load, size) in enumerate(zip(self.loads, self.sizes, strict=True)):
            assert load == size or (size > load and (load, bank) >= (self._low, self._next))


@final
class WideSelector(Selector):
    """The same choices among many banks, where stepping from one to the next is too slow.

    It keeps a byte for each bank, made from its load. `bytearray.find` passes over a
    thousand of those in the time of a few steps.
    """

    def __init__(self, loads: list[int], sizes: list[int]) -> None:
        super().__init__(loads, sizes)
        self._tags: Final = bytearray(len(loads))
        for bank in range(len(loads)):
            self._tag(bank)

    def charge_least(self) -> int:
        while True:
            bank = self._tags.find(self._low % _FULL_TAG, self._next)
            if bank < 0:
                low, self._next = self._low + 1, 0
                self._low = low if low % _FULL_TAG in self._tags else self._least_with_room()
                if self._low == _ABOVE_ANY_LOAD:
                    return NONE
            elif self.loads[bank] == self._low:
                self.charge(bank)
                self._next = bank + 1
                return bank
            else:
                self._next = bank + 1

    def charge_least_of(self, banks: tuple[int, ...]) -> int:
        bank = super().charge_least_of(banks)
        if bank != NONE:
            self._tag(bank)
        return bank

    def charge(self, bank: int) -> None:
        self.loads[bank] += 1
        self._tag(bank)

    def discharge(self, bank: int) -> None:
        Selector.discharge(self, bank)
        self._tags[bank] = self.loads[bank] % _FULL_TAG

    def _tag(self, bank: int) -> None:
        load = self.loads[bank]
        self._tags[bank] = load % _FULL_TAG if load < self.sizes[bank] else _FULL_TAG

    def _check(self) -> None:  # pragma: no mutate block
        super()._check()
        assert self._tags == WideSelector(self.loads, self.sizes)._tags


def selector_for(loads: list[int], sizes: list[int]) -> Selector:
    return Selector(loads, sizes) if len(loads) <= FEW_BANKS else WideSelector(loads, sizes)
