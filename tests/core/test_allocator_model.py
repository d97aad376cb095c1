"""BankAllocator against the reference model."""

import copy
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from bankalloc import BankAllocator, NoSpaceError
from bankalloc.testing import AllocatorMachine, ReferenceAllocator
from tests.core.support import COPIES, PAGE_SIZE, answer, lowest_block


class WithOtherCalls(AllocatorMachine):
    """The kit's machine, with the calls that it lacks as rules."""

    @staticmethod
    def factory(size, num_banks, reserved):
        reuse = ["lowest", "cyclic"][size % 2]
        return BankAllocator(size, num_banks, reserved=reserved, reuse=reuse)

    @rule(id=st.integers(0, 300))
    def claim(self, id):
        if self.reserved <= id < self.size and id not in self.live:
            self.live.add(self.allocator.claim(id))

    @rule(count=st.integers(0, 150), among=st.none() | st.just([0]))
    def alloc_many(self, count, among):
        twin = copy.copy(self.allocator)
        ids = answer(self.allocator.alloc_many, count, among)
        assert ids == answer(lambda: [twin.alloc(among) for _ in range(count)])
        self.live.update(() if ids is NoSpaceError else ids)

    @rule(start=st.integers(0, 200), stride=st.sampled_from([1, 2, 7, -1]))
    def free_many(self, start, stride):
        ids = sorted(self.live)[start::stride]
        self.allocator.free_many(ids)
        self.live.difference_update(ids)

    @rule(count=st.integers(1, 70), align=st.sampled_from([1, 1, 2, 3, 8, 1000]))
    def alloc_block(self, count, align):
        expected = lowest_block(self.allocator, count, align)
        assert answer(self.allocator.alloc_block, count, align) == expected
        self.live.update(() if expected is NoSpaceError else expected)

    @rule(duplicate=st.sampled_from(COPIES))
    def go_on_with_a_copy(self, duplicate):
        original, self.allocator = self.allocator, duplicate(self.allocator)
        assert self.allocator.snapshot() == original.snapshot()
        original.free_many(self.live)

    @invariant()
    def it_knows_what_is_live(self):
        self.allocator._check()
        assert self.allocator.snapshot()["live"] == sorted(self.live)
        assert self.allocator.available == self.size - self.reserved - len(self.allocator)


TestWithOtherCalls = WithOtherCalls.TestCase
TestWithOtherCalls.settings = settings(stateful_step_count=25)


@pytest.mark.parametrize("reuse", ["lowest", "cyclic"])
@pytest.mark.parametrize(("size", "banks"), [(6 * PAGE_SIZE + 3, 1), (4 * PAGE_SIZE, 2), (900, 70)])
def test_churn_near_full_agrees_with_the_model(size, banks, reuse):
    real = BankAllocator(size, banks, reserved=5, reuse=reuse)
    model = ReferenceAllocator(size, banks, 5, reuse)
    random, live = Random(size), []
    for count in [size - 5, *[1, 2, 3] * 30, 40, 600, 1, 800, 2]:
        for _ in range(min(count, len(live))):
            id = live.pop(random.randrange(len(live)))
            real.free(id)
            model.free(id)
        new = [real.alloc() for _ in range(count)]
        assert new == [model.alloc() for _ in range(count)]
        live += new
        assert answer(real.alloc) is NoSpaceError
    real._check()


@given(
    banks=st.integers(1, 3),
    gaps=st.lists(st.integers(1, 12) | st.integers(1, 3 * PAGE_SIZE), max_size=12),
    shift=st.integers(-8, 8),
    count=st.integers(1, 12) | st.integers(1, 3 * PAGE_SIZE),
    align=st.integers(1, 9),
)
def test_blocks_are_the_lowest_around_a_stripe_edge(banks, gaps, shift, count, align):
    id = reserved = banks * PAGE_SIZE - 12 + shift
    size = reserved + sum(gaps) + 20
    real = BankAllocator(size, banks, reserved=reserved)
    model = ReferenceAllocator(size, banks, reserved)
    for gap in gaps:
        id += gap
        real.claim(model.claim(id))
    assert answer(real.alloc_block, count, align) == lowest_block(model, count, align)
