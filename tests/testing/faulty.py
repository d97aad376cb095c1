"""A driver-style allocator, and one subclass for each kind of fault that drivers have had."""

from bankalloc import NoSpaceError, NotAllocatedError


class Right:
    def __init__(self, size, num_banks, reserved):
        self.banks = num_banks
        self.ids = self.usable(reserved, size)
        self.loads = [len(range(bank, reserved, num_banks)) for bank in range(num_banks)]
        self.last, self.live = [-1] * num_banks, set()

    def usable(self, reserved, size):
        return range(reserved, size)

    def alloc(self):
        free = [id for id in self.ids if id not in self.live]
        if not free:
            self.refused()
            raise NoSpaceError
        bank = self.choose(sorted({id % self.banks for id in free}))
        id = self.last[bank] = self.order([id for id in free if id % self.banks == bank], bank)
        self.live.add(id)
        self.loads[bank] += 1
        return id

    def choose(self, banks):
        return min(banks, key=self.loads.__getitem__)

    def order(self, free, bank):
        return next((id for id in free if id > self.last[bank]), free[0])

    def free(self, id):
        if id not in self.live:
            return self.bad_free(id)
        self.live.remove(id)
        self.loads[id % self.banks] -= 1
        return None

    def refused(self):
        pass

    def bad_free(self, id):
        raise NotAllocatedError


class HandsOutTheLastReserved(Right):
    def usable(self, reserved, size):
        return range(max(reserved - 1, 0), size)


class SkipsTheFirst(Right):
    def usable(self, reserved, size):
        return range(reserved + 1, size)


class RunsPastTheEnd(Right):
    def usable(self, reserved, size):
        return range(reserved, size + 1)


class LosesTheOddEnd(Right):
    def usable(self, reserved, size):
        return range(reserved, size - size % self.banks)


class LosesBit63(Right):
    def usable(self, reserved, size):
        return [id for id in range(reserved, size) if id != 63]


class LeaksTheTopId(Right):
    def free(self, id):
        super().free(id)
        if id == self.ids[-1] and self.banks > 2:
            self.ids = self.ids[:-1]


class NeverWraps(Right):
    def order(self, free, bank):
        if free[-1] <= self.last[bank]:
            raise NoSpaceError
        return super().order(free, bank)


class LoadDrifts(Right):
    def free(self, id):
        super().free(id)
        self.loads[id % self.banks] += 1


class ForgetsReservedLoad(Right):
    def __init__(self, *geometry):
        super().__init__(*geometry)
        self.loads = [0] * self.banks


class MissesDoubleFrees(Right):
    def bad_free(self, id):
        if id not in self.last or id < 0:
            raise NotAllocatedError


class BadFreeLowersTheLoad(Right):
    def bad_free(self, id):
        self.loads[id % self.banks] -= 1
        raise NotAllocatedError


class FailedAllocRaisesTheLoad(Right):
    def refused(self):
        self.loads[0] += 1


class FailedAllocResetsTheCursor(Right):
    def refused(self):
        self.last = [-1] * self.banks


class ReusesAtOnce(Right):
    def order(self, free, bank):
        return free[0]


class TiesGoHigh(Right):
    def choose(self, banks):
        return super().choose(banks[::-1])


class IgnoresLoads(Right):
    def choose(self, banks):
        return banks[0]


class ReturnsAnUnsignedErrno(Right):
    def alloc(self):
        return super().alloc() if len(self.live) < len(self.ids) else 2**32 - 28


class ReturnsNothing(Right):
    def alloc(self):
        super().alloc()


class RaisesKeyError(Right):
    def bad_free(self, id):
        raise KeyError(id)


FAULTY = Right.__subclasses__()
