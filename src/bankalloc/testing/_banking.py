"""Which IDs are in which bank, for the model. It shares no code with the allocator's layout."""

from collections.abc import Iterable
from functools import lru_cache
from operator import index

from bankalloc._core.arguments import DefaultCount

_BITS = 33


class ByRemainder:
    masks: tuple[int, ...] | None = None

    def __init__(self, num_banks: int) -> None:
        self.num_banks = num_banks

    def bank_of(self, id: int) -> int:
        return id % self.num_banks

    def count_below(self, id: int, bank: int) -> int:
        return len(range(bank, id, self.num_banks))

    def first_from(self, id: int, bank: int) -> int:
        return id + (bank - id) % self.num_banks


class ByMasks(ByRemainder):
    """An aligned run of 2**n IDs is spread evenly over the banks that its low bits can reach."""

    masks: tuple[int, ...]

    def __init__(self, masks: tuple[int, ...]) -> None:
        self.num_banks, self.masks = 2 ** len(masks), masks
        self.reach = [{0}]  # By n: the banks of the IDs below 2**n.
        for bit in range(_BITS):
            banks, flip = self.reach[-1], self.bank_of(1 << bit)
            self.reach.append(banks if flip in banks else banks | {bank ^ flip for bank in banks})

    def bank_of(self, id: int) -> int:
        return sum((id & mask).bit_count() % 2 << bit for bit, mask in enumerate(self.masks))

    def count_below(self, id: int, bank: int) -> int:
        runs = ((id >> n + 1 << n + 1, n) for n in range(_BITS) if id >> n & 1)
        return sum(2**n // len(self.reach[n]) for start, n in runs if self._has(start, n, bank))

    def first_from(self, id: int, bank: int) -> int:
        n = 0
        while not self._has(id, n, bank):  # Pass ever longer runs,
            id += 1 << n
            n = min((id & -id).bit_length() - 1, _BITS)
        for half in reversed(range(n)):  # then narrow the one that has the bank.
            id += 0 if self._has(id, half, bank) else 1 << half
        return id

    def _has(self, start: int, n: int, bank: int) -> bool:
        return self.bank_of(start) ^ bank in self.reach[n]


def banking_for(num_banks: int, masks: Iterable[int] | None) -> ByRemainder:
    if masks is None:
        return ByRemainder(index(num_banks))
    banking = _by_masks(tuple(map(index, masks)))
    if num_banks != banking.num_banks and not isinstance(num_banks, DefaultCount):
        raise ValueError(f"bank_masks gives {banking.num_banks} banks, not {num_banks}")
    return banking


@lru_cache(maxsize=16)
def _by_masks(masks: tuple[int, ...]) -> ByMasks:
    if len(masks) > 12 or not all(0 < mask < 2**31 for mask in masks):
        raise ValueError("bank_masks must be at most 12 numbers from 1 to 2**31 - 1")
    banking = ByMasks(masks)
    if len(banking.reach[-1]) < banking.num_banks:
        raise ValueError("bank_masks must be independent under XOR")
    return banking
