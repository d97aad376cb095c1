"""Which bank an ID is in, and which slot of that bank.

A bank's slots count its IDs from 0, in ascending order. By default the bank is `id % num_banks`
and the slot `id // num_banks`. With masks, the ID's bits are first shuffled so that the same
rule holds. The native engine uses the tables that are built here.
"""

from array import array
from collections.abc import Iterable
from functools import lru_cache
from typing import SupportsIndex

from bankalloc._core.arguments import DefaultCount, integer

MAX_MASKS = 12
MAX_BANKS = 4096
_BITS = 32  # One more than an ID has, so that `slots_below` can take the size 2**31.


class Layout:
    """The default: an ID's bank is `id % num_banks`."""

    def __init__(self, num_banks: int, masks: tuple[int, ...] | None = None) -> None:
        self.num_banks = num_banks
        self.masks = masks

    def bank_of(self, id: int) -> int:
        return id % self.num_banks

    def slot_and_bank(self, id: int) -> tuple[int, int]:
        return divmod(id, self.num_banks)

    def id_of(self, bank: int, slot: int) -> int:
        return slot * self.num_banks + bank

    def slots_below(self, id: int, bank: int) -> int:
        """How many of a bank's IDs are below `id`: also its first slot from `id` on."""
        return (id - bank + self.num_banks - 1) // self.num_banks


class MaskedLayout(Layout):
    """Bit i of an ID's bank is the parity of `id & masks[i]`.

    XOR the masks together until each has a different lowest set bit, called its pivot. Within
    one bank, each pivot bit of an ID follows from the bits above it. So an ID with its pivot bits
    removed is its slot, and slots keep the order of their IDs.

    The map from an ID to `slot * num_banks + bank` is linear under XOR. It can therefore be
    looked up one byte at a time, in `shuffle`, and so can its inverse, in `unshuffle`.
    """

    def __init__(self, masks: tuple[int, ...]) -> None:
        super().__init__(1 << len(masks), masks)
        self._pivots = _pivots(masks)
        kept = [1 << bit for bit in range(_BITS) if not self._pivots >> bit & 1]
        rows = [*masks, *kept]
        self.shuffle = _tables(rows)
        self.unshuffle = _tables(_inverse(rows))

    def bank_of(self, id: int) -> int:
        return _look_up(self.shuffle, id) % self.num_banks

    def slot_and_bank(self, id: int) -> tuple[int, int]:
        return divmod(_look_up(self.shuffle, id), self.num_banks)

    def id_of(self, bank: int, slot: int) -> int:
        return _look_up(self.unshuffle, slot * self.num_banks + bank)

    def slots_below(self, id: int, bank: int) -> int:
        slot, _ = self.slot_and_bank(id)
        other = self.id_of(bank, slot)  # It differs from `id` only in pivot bits.
        if other == id:
            return slot
        # Take the highest bit in which the two differ. The bank's IDs that agree with `other`
        # from that bit up fill an aligned run of slots, and are all on the same side of `id`.
        lower_bits = (1 << (other ^ id).bit_length()) - 1
        run = 1 << (lower_bits & ~self._pivots).bit_count()
        return slot - slot % run + (run if other < id else 0)


def layout_for(
    count: SupportsIndex,
    masks: Iterable[SupportsIndex] | None,
    names: tuple[str, str] = ("num_banks", "bank_masks"),
) -> Layout:
    """The layout that a bank count and masks stand for. Errors call the two by `names`."""
    num_banks = integer(names[0], count, 1, MAX_BANKS)
    if masks is None:
        return Layout(num_banks)
    if not isinstance(masks, Iterable):
        raise TypeError(f"{names[1]} must be a list of integers, not {type(masks).__name__}")
    checked = tuple([integer(f"each of {names[1]}", mask, 1, 2**31 - 1) for mask in masks])
    if len(checked) > MAX_MASKS:
        raise ValueError(f"{names[1]} may have at most {MAX_MASKS} masks, not {len(checked)}")
    if _pivots(checked).bit_count() < len(checked):
        raise ValueError(f"{names[1]} must be independent, but one is the XOR of some others")
    if num_banks != 1 << len(checked) and not isinstance(count, DefaultCount):
        raise ValueError(
            f"{names[1]} gives {1 << len(checked)} banks, but {names[0]} is {num_banks}"
        )
    return _masked(checked)


@lru_cache(maxsize=32)
def _masked(masks: tuple[int, ...]) -> Layout:
    return MaskedLayout(masks)


def _pivots(masks: tuple[int, ...]) -> int:
    """The pivots, as one mask. A mask that depends on the others has none."""
    reduced: dict[int, int] = {}
    for mask in masks:
        while mask & -mask in reduced:
            mask ^= reduced[mask & -mask]
        if mask:
            reduced[mask & -mask] = mask
    return sum(reduced)


def _inverse(rows: list[int]) -> list[int]:
    """The inverse of a matrix of bits, by Gauss-Jordan elimination beside the identity."""
    rows = [row | 1 << (_BITS + place) for place, row in enumerate(rows)]
    for bit in range(_BITS):
        place = next(place for place in range(bit, _BITS) if rows[place] >> bit & 1)
        chosen = rows.pop(place)
        rows = [row ^ chosen if row >> bit & 1 else row for row in rows]
        rows.insert(bit, chosen)
    return [row >> _BITS for row in rows]


def _tables(rows: list[int]) -> memoryview:
    """For each value of each byte, the number whose bit i is its parity under `rows[i]`."""
    tables = array("I")
    for low in range(0, _BITS, 8):
        table = [0]
        for bit in range(low, low + 8):
            column = sum([(row >> bit & 1) << place for place, row in enumerate(rows)])
            table += [entry ^ column for entry in table]
        tables.extend(table)
    return memoryview(tables.tobytes()).cast("I")


def _look_up(tables: memoryview, value: int) -> int:
    if value >> _BITS:  # A negative or huge number stays out of range.
        return value
    low = tables[value & 255] ^ tables[256 + (value >> 8 & 255)]
    return low ^ tables[512 + (value >> 16 & 255)] ^ tables[768 + (value >> 24)]
