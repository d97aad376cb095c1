"""The least-loaded bank, found without comparing every load.

Invariant: no bank's load is below `_low`, and no bank before `_next` is at `_low`.
So the first bank from `_next` on that is at `_low` is the answer, and it is usually
`_next` itself. When it is not, a few banks are simply stepped through. With many,
`_tags` holds the low byte of each load, and `bytearray.find` passes over a thousand
of those in the time of a few steps.

The selector knows nothing of capacity, and need not. Banks differ in size by at
most one ID and the larger ones come first, so when the least-loaded bank (ties
to the lowest) of any group is full, the whole group is.
"""

from typing import Final, final

FEW_BANKS: Final = 8


@final
class Selector:
    """The banks' loads. Callers hold the lock."""

    def __init__(self, loads: list[int]) -> None:
        self.loads: Final = loads
        self._count: Final = len(loads)
        self._many: Final = len(loads) > FEW_BANKS
        self._tags: Final = bytearray([load & 255 for load in loads])  # Kept up only if many.
        self._low = min(loads)
        self._next = 0

    def charge_least(self) -> int:
        """Add one to the least load, and return its bank. Ties go to the lowest bank."""
        bank = self._next
        while True:
            if bank == self._count:
                self._low += 1
                bank = 0
            if self.loads[bank] == self._low:
                break
            bank += 1
            if self._many:
                found = self._tags.find(self._low & 255, bank)
                bank = self._count if found < 0 else found
        self._next = bank + 1
        self.loads[bank] = load = self._low + 1
        if self._many:
            self._tags[bank] = load & 255
        return bank

    def charge_least_of(self, banks: list[int]) -> int:
        """Like `charge_least`, but among the given banks, which are ascending."""
        bank = min(banks, key=self.loads.__getitem__)
        self.charge(bank)
        return bank

    def charge(self, bank: int) -> None:
        """Add one to a bank's load."""
        self.loads[bank] = load = self.loads[bank] + 1
        if self._many:
            self._tags[bank] = load & 255

    def discharge(self, bank: int) -> None:
        """Take one from a bank's load."""
        self.loads[bank] = load = self.loads[bank] - 1
        if self._many:
            self._tags[bank] = load & 255
        if load <= self._low and (load < self._low or bank < self._next):
            self._low = load
            self._next = bank

    def _check(self) -> None:  # pragma: no mutate block
        """Assert the invariant."""
        assert min(self.loads) >= self._low
        assert self._low not in self.loads[: self._next]
        assert not self._many or list(self._tags) == [load % 256 for load in self.loads]
