"""github.com/kubernetes/kubernetes/issues/96416. Claiming a number that is already held succeeds,
by design, and a restart does that to every one. Each repeat was counted again, so the table
looked full early.

`Fixed` is the same allocator with the fault off. Its claim also succeeds on a live ID.
"""

from itertools import chain

from bankalloc import InUseError, NoSpaceError, NotAllocatedError


class Faulty:
    FAULT = True

    def __init__(self, size, num_banks, reserved):
        self.low, self.size, self.at, self.live, self.count = reserved, size, reserved, set(), 0

    def claim(self, id):
        if not 0 <= id < self.size:
            raise ValueError(id)
        if id < self.low:
            raise InUseError(id)
        self.count += self.FAULT or id not in self.live
        self.live.add(id)
        return id

    def alloc(self):
        if self.count >= self.size - self.low:
            raise NoSpaceError
        lap = chain(range(self.at, self.size), range(self.low, self.at))
        id = next(id for id in lap if id not in self.live)
        self.live.add(id)
        self.at, self.count = id + 1, self.count + 1
        return id

    def free(self, id):
        if id not in self.live:
            raise NotAllocatedError(id)
        self.live.remove(id)
        self.count -= 1


class Fixed(Faulty):
    FAULT = False
