"""Several tests of the allocators share these helpers."""

import copy
import json
import pickle
from random import Random

from bankalloc import BankAllocError, NoSpaceError

PAGE_SIZE = 1024  # The slots in a leaf of the native engine, or four pages of the Python one.
COPIES = [
    copy.copy,
    copy.deepcopy,
    lambda allocator: pickle.loads(pickle.dumps(allocator)),
    lambda allocator: type(allocator).restore(json.loads(json.dumps(allocator.snapshot()))),
]


def answer(call, *arguments):
    try:
        return call(*arguments)
    except (BankAllocError, ValueError) as error:
        return type(error)


def lowest_block(model, count, align):
    run = 0
    for id in range(model.reserved, model.size):
        run = 0 if id in model else run + 1
        if run >= count and (id + 1 - count) % align == 0:
            return range(id + 1 - count, id + 1)
    return NoSpaceError


def calls_among_holes(allocator, seed, steps=400):
    """Make calls, and yield each with its result, which is checked against a plain search."""
    random, size, first = Random(seed), allocator.size, allocator.reserved
    taken = bytearray([1] * first + [0] * (size - first))
    id = first
    while id < size:  # Mostly short holes, with a few long ones that cross the ends of regions.
        taken[id] = 1
        yield ("claim", id), allocator.claim(id)
        id += random.choices([1, 2, 3, 6, 20, 300], [200, 200, 60, 9, 2, 0.2])[0]
    for _ in range(steps):
        if random.random() < 0.4:
            start = random.choice([random.randrange(size), random.randrange(size // 256) * 256])
            for id in range(max(start - 2, first), min(start + random.choice([1, 4, 12]), size)):
                if taken[id]:
                    taken[id] = 0
                    yield ("free", id), allocator.free(id) or 0
            continue
        count, align = random.choice([1, 2, 3, 4, 5, 8, 13, 40]), random.choice([1, 1, 2, 3, 8])
        start = 0
        while (start := taken.find(bytes(count), start)) > 0 and start % align:
            start += -start % align
        try:
            found = allocator.alloc_block(count, align).start
            taken[found : found + count] = [1] * count
        except Exception as error:  # The class may be that of a second copy of the package.
            found = None if type(error).__name__ == "NoSpaceError" else error
        assert found == (None if start < 0 else start), (count, align)
        yield ("block", count, align), found
