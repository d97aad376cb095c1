"""apache/cassandra-gocql-driver 91135b0 (pull 707). When the swap of a word fails because a
neighbouring bit changed, the free bit is skipped and the wrong word is reloaded. A nearly full
table then refuses although an ID was free during the whole call.

`Fixed` is the same allocator with the fault off.
"""

from threading import Lock

from bankalloc import NoSpaceError, NotAllocatedError


class Faulty:
    FAULT = True

    def __init__(self, size, num_banks, reserved):
        self.low, self.size, self.turn, self.atomic = reserved, size, 0, Lock()
        spare = 2**size - 2**reserved
        self.words = [spare >> n & 2**64 - 1 for n in range(0, size, 64)]

    def swap(self, n, old, new):
        with self.atomic:
            same = self.words[n] == old
            if same:
                self.words[n] = new
            return same

    def alloc(self):
        first = self.turn = (self.turn + 1) % len(self.words)
        for step in range(len(self.words)):
            n = (first + step) % len(self.words)
            word, bit = self.words[n], 0
            while rest := word >> bit:
                bit += (rest & -rest).bit_length() - 1
                if self.swap(n, word, word ^ 1 << bit):
                    return n * 64 + bit
                word = self.words[first if self.FAULT else n]
                bit += self.FAULT
        raise NoSpaceError

    def free(self, id):
        with self.atomic:
            if not self.low <= id < self.size or self.words[id // 64] >> id % 64 & 1:
                raise NotAllocatedError(id)
            self.words[id // 64] |= 1 << id % 64


class Fixed(Faulty):
    FAULT = False
