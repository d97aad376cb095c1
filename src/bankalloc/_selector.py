"""The least-loaded bank, found without comparing every load.

Invariant: no bank's load is below `_low`, and no bank before `_next` is at `_low`.
So the first bank from `_next` on that is at `_low` is the answer, and it is
usually `_next` itself. When it is not, `_tags`, the low byte of each load, lets
`bytearray.find` pass over a thousand banks in the time that Python compares two.

The selector knows nothing of capacity, and need not. Banks differ in size by at
most one ID and the larger ones come first, so when the least-loaded bank (ties
to the lowest) of any group is full, the whole group is.
"""

from typing import Final, final


@final
class Selector:
    """The banks' loads. Callers hold the lock."""

    def __init__(self, loads: list[int]) -> None:
        self.loads: Final = loads
        self._tags: Final = bytearray([load & 255 for load in loads])
        self._last: Final = len(loads) - 1
        self._low = min(loads)
        self._next = 0

    def charge_least(self) -> int:
        """Add one to the least load, and return its bank. Ties go to the lowest bank."""
        loads, low, bank = self.loads, self._low, self._next
        while loads[bank] != low:
            bank = self._tags.find(low & 255, bank + 1)
            if bank < 0:
                self._low = low = low + 1
                bank = 0
        loads[bank] = low = low + 1
        self._tags[bank] = low & 255
        if bank == self._last:
            self._low = low
            self._next = 0
        else:
            self._next = bank + 1
        return bank

    def charge_least_of(self, banks: list[int]) -> int:
        """Like `charge_least`, but among the given banks, which are ascending."""
        loads, best = self.loads, banks[0]
        for bank in banks:
            if loads[bank] < loads[best]:
                best = bank
        self.charge(best)
        return best

    def charge(self, bank: int) -> None:
        """Add one to a bank's load."""
        self.loads[bank] = load = self.loads[bank] + 1
        self._tags[bank] = load & 255

    def discharge(self, bank: int) -> None:
        """Take one from a bank's load."""
        self.loads[bank] = load = self.loads[bank] - 1
        self._tags[bank] = load & 255
        if load <= self._low and (load < self._low or bank < self._next):
            self._low = load
            self._next = bank

    def _check(self) -> None:
        """Assert the invariant."""
        assert min(self.loads) >= self._low
        assert self._low not in self.loads[: self._next]
        assert list(self._tags) == [load % 256 for load in self.loads]
