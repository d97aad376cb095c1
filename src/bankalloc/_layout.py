"""Which bank a number is in, and which slot of that bank: the one place that knows.

A bank's slots count its IDs from 0, in ascending order.
"""

from array import array
from collections.abc import Iterable
from functools import lru_cache
from typing import Final, SupportsIndex, final

from bankalloc._arguments import integer
from bankalloc._defaults import Implied

MAX_MASKS: Final = 12
MAX_BANKS: Final = 4096
_BITS: Final = 32  # One more than an ID has, so that the size 2**31 has a place too.


class Layout:
    """The default: an ID's bank is `id % num_banks`."""

    def __init__(self, num_banks: int, masks: tuple[int, ...] | None = None) -> None:
        self.num_banks: Final = num_banks
        self.masks: Final = masks

    def bank_of(self, id: int) -> int:
        return id % self.num_banks

    def slot_of(self, id: int) -> int:
        return id // self.num_banks

    def id_of(self, bank: int, slot: int) -> int:
        return slot * self.num_banks + bank

    def slots_below(self, id: int, bank: int) -> int:
        """How many of a bank's IDs are below `id`: also its first slot from `id` on."""
        return (id - bank + self.num_banks - 1) // self.num_banks


@final
class MaskedLayout(Layout):
    """Bit i of an ID's bank is the parity of `id & masks[i]`.

    The masks can be XORed together until each has a lowest bit of its own, its pivot.
    Inside one bank a pivot follows from the bits above it, so an ID without its pivots is
    its slot, in order. `slot * num_banks + bank` is then a shuffle of the ID's bits that
    is linear under XOR, and both directions are looked up a byte at a time.
    """

    def __init__(self, masks: tuple[int, ...]) -> None:
        super().__init__(1 << len(masks), masks)
        self._pivots: Final = _pivots(masks)
        kept = [1 << bit for bit in range(_BITS) if not self._pivots >> bit & 1]
        rows = [*masks, *kept]
        self._shuffle: Final = _tables(rows)
        self._unshuffle: Final = _tables(_inverse(rows))

    def bank_of(self, id: int) -> int:
        return _look_up(self._shuffle, id) % self.num_banks

    def slot_of(self, id: int) -> int:
        return _look_up(self._shuffle, id) // self.num_banks

    def id_of(self, bank: int, slot: int) -> int:
        return _look_up(self._unshuffle, slot * self.num_banks + bank)

    def slots_below(self, id: int, bank: int) -> int:
        slot = self.slot_of(id)
        twin = self.id_of(bank, slot)  # Differs from `id` in pivots alone.
        if twin == id:
            return slot
        # The slots that share the twin's bits from the highest difference up lie on its side.
        below = (1 << (twin ^ id).bit_length()) - 1
        run = 1 << (below & ~self._pivots).bit_count()
        return slot - slot % run + (run if twin < id else 0)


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
    if num_banks != 1 << len(checked) and not isinstance(count, Implied):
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


def _tables(rows: list[int]) -> "array[int]":
    """For each value of each byte, the number whose bit i is its parity under `rows[i]`."""
    tables = array("L")
    for low in range(0, _BITS, 8):
        table = [0]
        for bit in range(low, low + 8):
            column = sum([(row >> bit & 1) << place for place, row in enumerate(rows)])
            table += [entry ^ column for entry in table]
        tables.extend(table)
    return tables


def _look_up(tables: "array[int]", value: int) -> int:
    if value >> _BITS:  # Negative or huge. It is no ID, and stays none.
        return value
    low = tables[value & 255] ^ tables[256 + (value >> 8 & 255)]
    return low ^ tables[512 + (value >> 16 & 255)] ^ tables[768 + (value >> 24)]
