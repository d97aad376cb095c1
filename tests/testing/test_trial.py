"""Each optional call is checked against the model."""

import pytest

from bankalloc import BankAllocator
from bankalloc.testing import (
    AllocatorMachine,
    ReferenceAllocator,
)
from tests.support import check_small
from tests.testing.faulty import Right, RunsPastTheEnd
from tests.testing.planted import Mended
from tests.testing.support import (
    PLAIN,
    UNBANKED,
    Grows,
    Table,
    assert_tells_apart,
    report,
    run,
)


@pytest.mark.slow
@pytest.mark.parametrize("reuse", ["lowest", "cyclic"])
def test_our_own_retire_and_restore_pass(reuse):
    def factory(size, num_banks, reserved):
        return BankAllocator(size, num_banks, reserved=reserved, reuse=reuse)

    calls = ["retire", "snapshot", "claim", "alloc_block", "free_many"]
    check_small(factory, reuse=reuse, calls=calls, max_examples=30, threads=2)


class RetireKeepsTheLoad(ReferenceAllocator):
    def retire(self, id):
        if id not in self:
            super().retire(id)


class RetireFrees(ReferenceAllocator):
    def retire(self, id):
        super().retire(id)
        self.free(id)


class StopsAtABankOfRetiredIds(ReferenceAllocator):
    def alloc(self):
        return super().alloc([self.loads.index(min(self.loads))] if self.retired else None)


@pytest.mark.parametrize("cls", [RetireKeepsTheLoad, RetireFrees, StopsAtABankOfRetiredIds])
def test_faults_of_retire(cls):
    assert_tells_apart(report(cls, calls=["retire"], balanced=True), cls, ReferenceAllocator)


def test_a_block_without_an_alignment():
    class Unaligned(Mended):
        def alloc_block(self, count):
            return super().alloc_block(count, 1)

    class Overlaps(Unaligned):
        def fits(self, start, count):
            return super().fits(start, min(count, 2))

    check_small(Unaligned, **UNBANKED, calls=["alloc_block"], reuse="lowest", num_banks=1)
    assert_tells_apart(report(Overlaps, calls=["alloc_block"]), Overlaps, Unaligned)


@pytest.mark.slow
def test_a_block_may_be_given_by_its_first_id():
    class FirstId(Mended):
        def alloc_block(self, count, align):
            return super().alloc_block(count, align)[0]

    class Overlaps(FirstId):
        def fits(self, start, count):
            return super().fits(start, min(count, 2))

    class Grows(FirstId):
        def __init__(self, size, num_banks, reserved):
            super().__init__(2**31, num_banks, reserved)

    options = UNBANKED | {"calls": ["alloc_block"], "num_banks": 1}
    check_small(FirstId, **options, reuse="lowest", threads=2)
    check_small(Grows, **options, fill=False)
    assert_tells_apart(report(Overlaps, **options), Overlaps, FirstId)


def test_the_looser_keywords_keep_the_other_checks():
    class NoLongBlocks(Mended):
        def alloc_block(self, count, align):
            return super().alloc_block(count if count == 1 else 2**30, align)

    assert "alloc_block(2, " in report(NoLongBlocks, calls=["alloc_block"], exact_blocks=False)
    assert "raised NoSpaceError() with" in report(RunsPastTheEnd, fill=False)
    run(AllocatorMachine, factory=Grows, options={"balanced": False, "fill": False})


def test_among_and_high_mask_bits_are_checked():
    class IgnoresAmong(ReferenceAllocator):
        def alloc(self, among=None):
            return super().alloc()

    assert "which is in bank" in report(IgnoresAmong, calls=["among"], geometries=[(99, 3, 0)])
    text = report(
        lambda size, n, r: BankAllocator(size, reserved=r, bank_masks=[1]),
        bank_masks=[2**20 + 1],
        max_size=None,
        balanced=True,
    )
    assert "not a least-loaded one" in text
    assert "num_banks" not in text.partition("\n\n")[0]  # The masks have settled that.


def test_an_ignored_bad_free_must_still_change_nothing():
    class Quiet(Right):
        def bad_free(self, id):
            pass

    class Harmful(Right):
        def bad_free(self, id):
            self.live.discard(id - 1)

    for cls in (Quiet, Right):
        check_small(cls, bad_frees="ignored", max_examples=5)
    assert_tells_apart(report(Harmful, bad_frees="ignored"), Harmful, Quiet)


class FreesItsLastPort(Table):
    """A refused block is rolled back, which frees the last port if a block holds that."""

    last_by_block = False

    def alloc_block(self, count):
        ids = super().alloc_block(count)
        self.last_by_block |= ids[-1] == 4999
        return ids

    def refused(self):
        if self.last_by_block and self.is_live(4999) and self.count == self.size - self.reserved:
            self.unmark(4999)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"max_size": 5000},
        {"max_size": 5000, "reserved": 1024},
        {"size": 5000, "reserved": 1024},
    ],
)
def test_a_block_that_is_refused_at_the_top_of_a_table_full_of_blocks(options):
    options = PLAIN | options | {"calls": ["alloc_block"]}
    text = report(FreesItsLastPort, **options)
    assert_tells_apart(text, FreesItsLastPort, Table)
    assert len(text.splitlines()) < 20
    check_small(Table, **options)


class FreesWhole(Table):
    def alloc_block(self, count):
        with self.lock:
            ids = super().alloc_block(count)
            vars(self).setdefault("blocks", {}).update(dict.fromkeys(ids, ids))
            return ids

    def free(self, id):
        assert id not in vars(self).get("blocks", ()), "a part of a block"
        super().free(id)

    def free_many(self, ids):
        assert vars(self).get("blocks", {}).keys().isdisjoint(ids), "a part of a block"
        super().free_many(ids)


class HasFreeBlock(FreesWhole):
    def free_block(self, first, count):
        with self.lock:
            assert self.blocks[first] == list(range(first, first + count))
            for id in range(first, first + count):
                del self.blocks[id]
                self.unmark(id)


@pytest.mark.slow
def test_a_block_is_freed_whole_if_the_allocator_has_free_block():
    class LeaksItsLast(HasFreeBlock):
        def free_block(self, first, count):
            super().free_block(first, count)
            if count > 2:
                self.mark(first + count - 1)

    assert "only whole, give it that method" in report(FreesWhole, **PLAIN, calls=None)
    check_small(HasFreeBlock, **PLAIN, calls=None, threads=3)
    assert_tells_apart(report(LeaksItsLast, calls=["alloc_block"]), LeaksItsLast, HasFreeBlock)
