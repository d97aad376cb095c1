"""Work out which bank an ID is in, and which slot of that bank.

A bank's slots count its IDs from 0, in ascending order.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import SupportsIndex

from bankalloc._core.arguments import QP_BANKS, Integers, Masks, integer

MAX_MASKS = 12
MAX_BANKS = 4096


class Layout:
    """In the default layout, an ID's bank is `id % num_banks`."""

    def __init__(self, num_banks: int, masks: Masks | None = None) -> None:
        self.num_banks = num_banks
        self.masks = masks

    @property
    def period(self) -> int:
        """Return a count of IDs of which each multiple, from 0, falls evenly on the banks."""
        return self.num_banks

    def bank_of(self, id: int) -> int:
        return id % self.num_banks

    def slot_and_bank(self, id: int) -> tuple[int, int]:
        return divmod(id, self.num_banks)

    def id_of(self, bank: int, slot: int) -> int:
        return slot * self.num_banks + bank

    def slots_below(self, id: int, bank: int) -> int:
        """Return how many of a bank's IDs are below `id`.

        That is also its first slot from `id` on.
        """
        return (id - bank + self.num_banks - 1) // self.num_banks


class MaskedLayout(Layout):
    """Bit i of an ID's bank is the parity of `id & masks[i]`.

    A pivot is a bit of an ID that changes the bank in a way that the bits below it cannot. There
    are as many pivots as independent masks. Within one bank, each pivot follows from the bits above
    it. So an ID with its pivots removed is its slot, and slots keep the order of their IDs.
    """

    masks: Masks

    def __init__(self, masks: Masks) -> None:
        super().__init__(2 ** len(masks), masks)
        self.pivots: list[int] = []  # They are powers of two, in ascending order.
        self._flips = {0: 0}  # This has each bank's ID in which only pivots are set.
        for bit in (2**n for n in range(31)):
            change = self.bank_of(bit)
            if change not in self._flips:
                self._flips |= {bank ^ change: id | bit for bank, id in self._flips.items()}
                self.pivots.append(bit)

    @property
    def period(self) -> int:
        return 2 * self.pivots[-1] if self.pivots else 1

    def bank_of(self, id: int) -> int:
        bank = 0
        for mask in reversed(self.masks):
            bank = 2 * bank + (id & mask).bit_count() % 2
        return bank

    def slot_and_bank(self, id: int) -> tuple[int, int]:
        slot = id
        for pivot in reversed(self.pivots):
            slot = slot // (2 * pivot) * pivot + slot % pivot
        return slot, self.bank_of(id)

    def id_of(self, bank: int, slot: int) -> int:
        id = slot
        for pivot in self.pivots:  # Move the bits apart, to leave a 0 at each pivot.
            id = 2 * id - id % pivot
        return id | self._flips[bank ^ self.bank_of(id)]

    def slots_below(self, id: int, bank: int) -> int:
        slot, _ = self.slot_and_bank(id)
        other = self.id_of(bank, slot)  # It differs from `id` only in pivot bits.
        if other == id:
            return slot
        # Take the highest bit in which the two differ. The bank's IDs that agree with `other`
        # from that bit up fill an aligned run of slots, and are all on the same side of `id`.
        lower_bits = (1 << (other ^ id).bit_length()) - 1
        run = 1 << (lower_bits & ~sum(self.pivots)).bit_count()
        return slot - slot % run + (run if other < id else 0)


def layout_for(
    count: SupportsIndex | None,
    masks: Integers | None,
    names: tuple[str, str] = ("num_banks", "bank_masks"),
    default: int = QP_BANKS,
) -> Layout:
    """Return the layout that a bank count and masks stand for. Errors call the two by `names`."""
    num_banks = integer(names[0], default if count is None else count, 1, MAX_BANKS)
    if masks is None:
        return Layout(num_banks)
    if not isinstance(masks, Iterable):
        raise TypeError(f"{names[1]} must be a list of integers, not {type(masks).__name__}")
    checked = tuple([integer(f"each of {names[1]}", mask, 1, 2**31 - 1) for mask in masks])
    if len(checked) > MAX_MASKS:
        raise ValueError(f"{names[1]} may have at most {MAX_MASKS} masks, not {len(checked)}")
    if len(_masked(checked).pivots) < len(checked):
        raise ValueError(f"{names[1]} must be independent, but one is the XOR of some others")
    if count is not None and num_banks != 1 << len(checked):
        raise ValueError(
            f"{names[1]} gives {1 << len(checked)} banks, but {names[0]} is {num_banks}"
        )
    return _masked(checked)


_masked = lru_cache(maxsize=32)(MaskedLayout)
