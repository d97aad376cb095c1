"""A sparse bitmap allocator with the whole interface, and faults that only real sizes show.

`Mended` is every fault's twin. Each subclass breaks one thing, and `needs` is the keywords
that it takes to catch it.
"""

import threading
from collections import defaultdict
from contextlib import nullcontext

from bankalloc import InUseError, NoSpaceError, NotAllocatedError

LARGE = {"max_size": 2**31}


class Mended:
    """Lowest first, without banks: words of 64 bits, under a level that marks the full ones."""

    def __init__(self, size, num_banks, reserved):
        self.size, self.reserved = size, reserved
        self.words, self.full, self.count = defaultdict(int), set(), 0
        self.lock = threading.RLock()

    def is_live(self, id):
        return self.words.get(id // 64, 0) >> id % 64 & 1

    def mark(self, id):
        self.words[id // 64] |= 1 << id % 64
        self.count += 1
        if self.words[id // 64] == 2**64 - 1:
            self.full.add(id // 64)
        return id

    def unmark(self, id):
        self.words[id // 64] &= ~(1 << id % 64)
        self.count -= 1
        self.full.discard(id // 64)

    def search(self, id):
        while id // 64 in self.full or self.is_live(id):
            id = (id | 63) + 1 if id // 64 in self.full else id + 1
        return id

    def alloc_range(self, low, high):
        with self.lock:
            id = self.search(low)
            if id > high or self.count == self.size - self.reserved:
                raise NoSpaceError
            return self.mark(id)

    def alloc(self):
        return self.alloc_range(self.reserved, self.size - 1)

    def free(self, id):
        with self.lock:
            if not self.is_live(id):
                raise NotAllocatedError
            self.unmark(id)

    def claim(self, id):
        with self.lock:
            if id < self.reserved or self.is_live(id):
                raise InUseError
            return self.mark(id)

    def fits(self, start, count):
        return not any(map(self.is_live, range(start, start + count)))

    def alloc_block(self, count, align):
        with self.lock:
            first = self.search(self.reserved)
            for start in range(first + -first % align, self.size - count + 1, align):
                if self.fits(start, count):
                    return [self.mark(id) for id in range(start, start + count)]
            raise NoSpaceError

    def alloc_many(self, count):
        with self.lock:
            if self.count + count > self.size - self.reserved:
                raise NoSpaceError
            return [self.alloc() for _ in range(count)]

    def free_many(self, ids):
        with self.lock:
            if len(set(ids)) < len(ids) or not all(map(self.is_live, ids)):
                raise NotAllocatedError
            for id in ids:
                self.unmark(id)


class KeepsAPagesLastWordFull(Mended):
    needs = LARGE

    def unmark(self, id):
        was_full = id // 64 in self.full
        super().unmark(id)
        if was_full and id % 1024 == 1023:
            self.full.add(id // 64)


class SkipsTheSecondLevelsFirstWord(Mended):
    needs = LARGE

    def search(self, id):
        found = super().search(id)
        return super().search(found + 64) if id < 64 and found == 4096 else found


class CountsLiveIdsIn12Bits(Mended):
    needs = LARGE

    def mark(self, id):
        super().mark(id)
        self.count %= 4096
        return id

    def free(self, id):
        if not self.count:
            raise NotAllocatedError
        super().free(id)


class TruncatesAFreeTo24Bits(Mended):
    needs = LARGE

    def free(self, id):
        super().free(id if self.is_live(id) or id < 2**23 else id ^ 2**24)


class OverflowsAtTheTop(Mended):
    needs = LARGE

    def search(self, id):
        return (super().search(id) + 2**31) % 2**32 - 2**31

    def alloc(self):
        return self.mark(id) if (id := self.search(self.reserved)) < 0 else super().alloc()


class WrapsAGenerationOf16Bits(Mended):
    needs, frees = LARGE, 0

    def free(self, id):
        super().free(id)
        self.frees += 1
        if self.frees == 2**16:
            self.words.clear()


class ClaimForgetsToCount(Mended):
    needs = {"calls": ["claim"]}

    def claim(self, id):
        super().claim(id)
        self.count -= 1
        self.free = lambda id: super(ClaimForgetsToCount, self).free(id) if self.count else 1 / 0
        return id


class ClaimsTheReserved(Mended):
    needs = {"calls": ["claim"]}

    def claim(self, id):
        return id if id == self.reserved - 1 else super().claim(id)


class BlockChecksOnlyItsFirstWord(Mended):
    needs = {"calls": ["alloc_block"], **LARGE}

    def fits(self, start, count):
        return super().fits(start, min(count, 64 - start % 64))


class BlockSkipsTheRestOfAWord(Mended):
    """After a short run that crosses into a word, its search goes on at the next word."""

    needs = {"calls": ["alloc_block"]}

    def fits(self, start, count):
        edge = start - start % 64
        crosses = edge > self.reserved and not self.is_live(edge - 1) and not self.is_live(edge)
        if crosses and any(map(self.is_live, range(edge, start))) and self.count > 100:
            return False
        return super().fits(start, count)


class BlockIgnoresAlignment(Mended):
    needs = {"calls": ["alloc_block"]}

    def alloc_block(self, count, align):
        return super().alloc_block(count, min(align, 2))


class BlockIsNotTheLowest(Mended):
    needs = {"calls": ["alloc_block"], "reuse": "lowest", "geometries": [(40, 1, 0)]}

    def fits(self, start, count):
        return super().fits(start, count) and (start > 0 or not super().fits(1, count + 63))


class BatchKeepsItsPart(Mended):
    needs = {"calls": ["alloc_many"]}

    def alloc_many(self, count):
        return [self.alloc() for _ in range(count)]


class FreeManyStopsHalfWay(Mended):
    needs = {"calls": ["free_many"]}

    def free_many(self, ids):
        for id in ids:
            self.free(id)


class RangeRunsOnePast(Mended):
    needs = {"calls": ["alloc_range"]}

    def alloc_range(self, low, high):
        return super().alloc_range(low, min(high + 1, self.size - 1))


class HasNoLock(Mended):
    needs = {"threads": 4}

    def __init__(self, *geometry):
        super().__init__(*geometry)
        self.lock = nullcontext()


class FreesOutsideTheLock(Mended):
    needs = {"threads": 4}

    def free(self, id):
        if not self.is_live(id):
            raise NotAllocatedError
        word = self.words[id // 64] & ~(1 << id % 64)
        with self.lock:
            self.unmark(id)
            self.words[id // 64] = word


class ClaimChecksBeforeItLocks(Mended):
    needs = {"threads": 4, "calls": ["claim"]}

    def claim(self, id):
        if id < self.reserved or self.is_live(id):
            raise InUseError
        with self.lock:
            return self.mark(id)


PLANTED = Mended.__subclasses__()
