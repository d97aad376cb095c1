"""github.com/bedrock-kv/bedrock/pull/289 (from its text alone). Going back to a saved state brings
back its live IDs but keeps the newer free list, so an ID freed since the save is live and on
offer at once.

`Fixed` is the same allocator with the fault off.
"""

from bankalloc import NoSpaceError, NotAllocatedError


class Faulty:
    FAULT = True

    def __init__(self, size, num_banks, reserved):
        self.low, self.size, self.top, self.spare, self.live = reserved, size, reserved, [], set()

    def snapshot(self):
        return sorted(self.live)

    def restore(self, saved):
        self.live = set(saved)
        if not self.FAULT:
            self.top = max(saved, default=self.low - 1) + 1
            self.spare = [id for id in range(self.low, self.top) if id not in self.live]

    def alloc(self):
        if not self.spare:
            if self.top == self.size:
                raise NoSpaceError
            self.spare.append(self.top)
            self.top += 1
        self.live.add(id := self.spare.pop())
        return id

    def free(self, id):
        if id not in self.live:
            raise NotAllocatedError(id)
        self.live.remove(id)
        self.spare.append(id)


class Fixed(Faulty):
    FAULT = False
