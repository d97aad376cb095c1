"""The workload of most benchmarks: free some random live IDs, then allocate as many."""

from random import Random

BATCH = 256


class Churn:
    """An allocator with `live` IDs in it.

    With `filled`, that many are taken first and a random part of them is freed, which
    scatters the free IDs and brings cyclic cursors to where they wrap.
    """

    def __init__(self, allocator, live, filled=0):
        self.allocator, self.random = allocator, Random(1)
        self.live = [allocator.alloc() for _ in range(max(live, filled))]
        self.random.shuffle(self.live)
        while len(self.live) > live:
            allocator.free(self.live.pop())

    def choose(self):
        """Not timed: take a random batch off the list of live IDs."""
        live, batch = self.live, []
        for _ in range(BATCH):
            place = self.random.randrange(len(live))
            live[place], live[-1] = live[-1], live[place]
            batch.append(live.pop())
        return (batch,), {}

    def in_batches(self, batch):
        alloc, free = self.allocator.alloc, self.allocator.free
        for id in batch:
            free(id)
        self.live += [alloc() for _ in batch]

    def one_by_one(self, batch):
        alloc, free = self.allocator.alloc, self.allocator.free
        for id in batch:
            free(id)
            self.live.append(alloc())
