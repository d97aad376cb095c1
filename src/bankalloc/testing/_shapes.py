"""The geometries that an allocator is tried on."""

from collections.abc import Iterator

Shape = tuple[int, int, int]  # size, num_banks, reserved

# Smallest first, so that the first faults found are the short ones. The last few cross
# the ends of 32-bit and 64-bit words.
SMALL: list[Shape] = [
    *(
        (size, banks, reserved)
        for size in (1, 2, 3, 5, 7, 9)
        for banks in (1, 2, 3, 4)
        for reserved in (0, 1, 3)
        if reserved <= size and banks <= size + 1
    ),
    *((13, 5, 2), (16, 8, 8), (19, 8, 0), (27, 8, 11), (32, 4, 0), (33, 1, 1), (67, 1, 0)),
    *((71, 8, 2), (131, 2, 5)),
]

_TABLE = 4200  # Just past 64 words of 64 bits, and four pages of 1,024.


def for_masks(masks: tuple[int, ...]) -> list[Shape]:
    """Small tables, and a window across each bit that a mask has."""
    banks = 2 ** len(masks)
    shapes = [(size, banks, reserved) for size, _, reserved in SMALL]
    for bit in range(31):
        if any(mask >> bit & 1 for mask in masks):
            shapes.append(_window(2**bit, banks, 2**31))
            shapes += [(2 ** (bit + 1) + 3, banks, 1)] if bit < 8 else []
    return sorted(set(shapes), key=lambda shape: (shape[0] - shape[2] > 9, shape))


def windows(max_size: int, bank_counts: list[int]) -> Iterator[Shape]:
    """A few dozen free IDs across each power of two, up to it, and at the very top."""
    for banks in bank_counts:
        yield max_size, banks, max(max_size - 255, 0)
    for bit in range(7, (max_size - 1).bit_length()):
        for banks in _some(bank_counts, bit):
            yield _window(2**bit, banks, max_size)
        yield _window(2**bit, bank_counts[bit % len(bank_counts)], 2**bit)


def tables(max_size: int, bank_counts: list[int]) -> Iterator[Shape]:
    """Tables to fill: one that ends on a page's edge, and one just past a tree's second level."""
    for banks in _some(bank_counts, 0):
        yield min(1024, max_size), banks, 0
        yield min(_TABLE + banks - 1, max_size), banks, min(1, max_size - 1)


def rounds(max_size: int, bank_counts: list[int]) -> Iterator[Shape]:
    """Tables whose every ID fits a counter of 8 or 16 bits exactly."""
    if max_size >= 2**8:
        yield from ((2**8, banks, reserved) for banks in bank_counts for reserved in (0, 1))
    if max_size >= 2**16:
        yield from ((2**16, bank_counts[0], 1), (2**16, bank_counts[-1], 0))


def _window(edge: int, banks: int, max_size: int) -> Shape:
    half = min(2 * banks, 64) + 5
    return min(edge + half + 1, max_size), banks, max(edge - half, 0)


def _some(bank_counts: list[int], turn: int) -> list[int]:
    """The fewest banks, the most, and one other in turn."""
    return sorted({bank_counts[0], bank_counts[-1], bank_counts[turn % len(bank_counts)]})
