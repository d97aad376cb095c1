"""BankAllocator against the reference model."""

import copy
import json
import pickle
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from bankalloc import BankAllocator, BankAllocError, NoSpaceError
from bankalloc.testing import ReferenceAllocator

PAGE_SIZE = 1024  # The slots in a leaf of the native engine, or four pages of the Python one.
REUSE = st.sampled_from(["lowest", "cyclic"])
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


def lowest_block(model, count, align, retired=()):
    run = 0
    for id in range(model.reserved, model.size):
        run = 0 if id in model or id in retired else run + 1
        if run >= count and (id + 1 - count) % align == 0:
            return range(id + 1 - count, id + 1)
    return NoSpaceError


class Small(RuleBasedStateMachine):
    sizes, banks = st.integers(1, 40), st.integers(1, 9)

    @initialize(data=st.data(), reuse=REUSE)
    def create(self, data, reuse):
        size, banks = data.draw(self.sizes), data.draw(self.banks)
        reserved = data.draw(st.integers(0, min(size, 9)) | st.integers(0, size))
        self.real = BankAllocator(size, banks, reserved=reserved, reuse=reuse)
        self.model = ReferenceAllocator(size, banks, reserved, reuse)
        self.retired = set()
        self.amongs = st.none() | st.lists(st.integers(0, banks - 1), min_size=1, max_size=3)
        near_edge = st.builds(
            lambda page, off: page * PAGE_SIZE * banks + off,
            st.integers(0, size // (PAGE_SIZE * banks)),
            st.integers(-2 * banks, 2 * banks),
        )
        self.ids = st.integers(-1, size) | near_edge
        self.counts = st.integers(1, 5) | st.integers(1, size)

    @rule(data=st.data())
    def alloc(self, data):
        among = data.draw(self.amongs)
        assert answer(self.real.alloc, among) == answer(self.model.alloc, among)

    @rule(data=st.data(), method=st.sampled_from(["free", "claim", "retire", "__contains__"]))
    def by_number(self, data, method):
        id = data.draw(self.ids | st.sampled_from([*self.retired, *list(self.model)[:5], 0]))
        if method == "retire" and id in self.model:
            self.retired.add(id)
        elif method == "free":
            self.retired.discard(id)
        assert answer(getattr(self.real, method), id) == answer(getattr(self.model, method), id)

    @rule(data=st.data(), fill=st.booleans())
    def alloc_many(self, data, fill):
        count = self.model.available if fill else data.draw(self.counts)
        among = data.draw(self.amongs)
        trial = pickle.loads(pickle.dumps(self.model))
        expected = answer(lambda: [trial.alloc(among) for _ in range(count)])
        assert answer(self.real.alloc_many, count, among) == expected
        if expected is not NoSpaceError:
            self.model = trial

    @rule(data=st.data(), stride=st.sampled_from([1, 1, 2, 7, 500]), backwards=st.booleans())
    def free_many(self, data, stride, backwards):
        start, count = data.draw(self.ids), data.draw(self.counts)
        ids = [id for id in self.model if id >= start][:count:stride][:: -1 if backwards else 1]
        self.real.free_many(ids)
        for id in ids:
            self.model.free(id)

    @rule(data=st.data(), align=st.sampled_from([1, 1, 2, 3, 8, 1000]))
    def alloc_block(self, data, align):
        count = data.draw(self.counts)
        expected = lowest_block(self.model, count, align, self.retired)
        assert answer(self.real.alloc_block, count, align) == expected
        for id in () if expected is NoSpaceError else expected:
            self.model.claim(id)

    @rule(duplicate=st.sampled_from(COPIES))
    def go_on_with_a_copy(self, duplicate):
        original, self.real = self.real, duplicate(self.real)
        original.free_many(original.snapshot()["live"])

    @invariant()
    def counts_agree(self):
        assert self.real.loads == self.model.loads
        assert self.real.retired == self.model.retired == len(self.retired)
        assert (len(self.real), self.real.available) == (len(self.model), self.model.available)

    def teardown(self):
        if hasattr(self, "real"):
            self.real._check()
            assert list(self.real) == list(self.model)


class Wide(Small):
    sizes, banks = st.integers(2 * PAGE_SIZE - 2, 5 * PAGE_SIZE), st.integers(1, 3)


TestSmallSpaces = Small.TestCase
TestSpacesOfSeveralPages = Wide.TestCase
TestSpacesOfSeveralPages.settings = type(Small.TestCase.settings)(stateful_step_count=15)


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
