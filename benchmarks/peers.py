"""What a user would write instead: the same allocator on three well-known containers.

Each has a least-load scan, a lock and a double-free check, and gives the same IDs as
`BankAllocator`. The three repeat each other on purpose: a shared base class would
charge them for method calls that a user would not write. They take their lock with
`acquire` and `release`, which is faster than a `with` statement.
"""

from threading import Lock

from bitarray import bitarray
from pyroaring import BitMap
from sortedcontainers import SortedList

from bankalloc import NoSpaceError, NotAllocatedError


class Peer:
    """The state that all three share. `size` is a multiple of `num_banks`."""

    def __init__(self, size: int, num_banks: int = 8, *, reuse: str = "lowest") -> None:
        self.size, self.num_banks, self.per_bank = size, num_banks, size // num_banks
        self.cyclic = reuse == "cyclic"
        self.loads = [0] * num_banks
        self.cursors = [0] * num_banks
        self.banks = [self.all_free(self.per_bank) for _ in range(num_banks)]
        self.lock = Lock()

    @staticmethod
    def all_free(count: int) -> SortedList | bitarray | BitMap:
        raise NotImplementedError


class SortedListPeer(Peer):
    """A sorted list of free slots for each bank."""

    @staticmethod
    def all_free(count: int) -> SortedList:
        return SortedList(range(count))

    def alloc(self) -> int:
        self.lock.acquire()
        try:
            loads = self.loads
            bank = loads.index(min(loads))
            if loads[bank] == self.per_bank:
                raise NoSpaceError
            free = self.banks[bank]
            if self.cyclic:
                slot = next(free.irange(self.cursors[bank]), None)
                if slot is None:
                    slot = free[0]
                free.remove(slot)
                self.cursors[bank] = slot + 1
            else:
                slot = free.pop(0)
            loads[bank] += 1
            return slot * self.num_banks + bank
        finally:
            self.lock.release()

    def free(self, id: int) -> None:
        bank, slot = id % self.num_banks, id // self.num_banks
        self.lock.acquire()
        try:
            free = self.banks[bank]
            if not 0 <= id < self.size or slot in free:
                raise NotAllocatedError(id)
            free.add(slot)
            self.loads[bank] -= 1
        finally:
            self.lock.release()


class BitarrayPeer(Peer):
    """A flat bitmap for each bank, 1 for free."""

    @staticmethod
    def all_free(count: int) -> bitarray:
        return ~bitarray(count)

    def alloc(self) -> int:
        self.lock.acquire()
        try:
            loads = self.loads
            bank = loads.index(min(loads))
            if loads[bank] == self.per_bank:
                raise NoSpaceError
            free = self.banks[bank]
            if self.cyclic:
                slot = free.find(1, self.cursors[bank])
                if slot < 0:
                    slot = free.find(1)
                self.cursors[bank] = slot + 1
            else:
                slot = free.find(1)
            free[slot] = 0
            loads[bank] += 1
            return slot * self.num_banks + bank
        finally:
            self.lock.release()

    def free(self, id: int) -> None:
        bank, slot = id % self.num_banks, id // self.num_banks
        self.lock.acquire()
        try:
            free = self.banks[bank]
            if not 0 <= id < self.size or free[slot]:
                raise NotAllocatedError(id)
            free[slot] = 1
            self.loads[bank] -= 1
        finally:
            self.lock.release()


class RoaringPeer(Peer):
    """A compressed bitmap of free slots for each bank."""

    @staticmethod
    def all_free(count: int) -> BitMap:
        return BitMap(range(count))

    def alloc(self) -> int:
        self.lock.acquire()
        try:
            loads = self.loads
            bank = loads.index(min(loads))
            if loads[bank] == self.per_bank:
                raise NoSpaceError
            free = self.banks[bank]
            if self.cyclic:
                try:
                    slot = free.next_set_bit(self.cursors[bank])
                except ValueError:
                    slot = free.min()
                self.cursors[bank] = slot + 1
            else:
                slot = free.min()
            free.remove(slot)
            loads[bank] += 1
            return slot * self.num_banks + bank
        finally:
            self.lock.release()

    def free(self, id: int) -> None:
        bank, slot = id % self.num_banks, id // self.num_banks
        self.lock.acquire()
        try:
            free = self.banks[bank]
            if not 0 <= id < self.size or slot in free:
                raise NotAllocatedError(id)
            free.add(slot)
            self.loads[bank] -= 1
        finally:
            self.lock.release()
