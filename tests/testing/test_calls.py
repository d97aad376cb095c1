"""The kit tells a refusal from a result and from a fault."""

import numpy as np
import pytest

from bankalloc import BankAllocator, NoSpaceError
from bankalloc.testing import AllocatorMachine
from tests.support import check_small
from tests.testing.faulty import Right
from tests.testing.planted import Mended
from tests.testing.support import (
    FEW_EXAMPLES,
    UNBANKED,
    Stack,
    assert_tells_apart,
    keywords,
    plain_call_report,
    refusing,
    report,
    run,
)


@pytest.mark.parametrize("way", [None, False, -28])
def test_the_usual_refusals_need_no_keyword_and_a_script_shows_them(way):
    right = refusing("alloc", NoSpaceError, way)
    check_small(right, **FEW_EXAMPLES)

    class Wraps(right):
        def alloc(self):
            return 0 if self.count == 5 == self.size else super().alloc()

    assert_tells_apart(plain_call_report(Wraps), Wraps, right)


def test_a_factory_may_refuse_a_table_with_no_free_id_and_no_other():
    def needing(least):
        def factory(size, num_banks, reserved):
            if size - reserved < least:
                raise ValueError
            return Stack(size, num_banks, reserved)

        return factory

    check_small(needing(1), **FEW_EXAMPLES, calls=None)
    run(AllocatorMachine, factory=needing(1), options={"num_banks": 1})
    assert "geometries" in keywords(needing(2))


def test_a_restore_that_returns_an_allocator_is_followed_and_each_is_closed_once():
    made, closed = [], []

    class ForgetsCursors:
        fault = True

        def __init__(self, size, num_banks, reserved):
            made.append(self)
            self.inner = BankAllocator(size, num_banks, reserved=reserved, reuse="cyclic")

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __len__(self):
            return len(self.inner)

        def restore(self, saved):
            new = type(self)(saved["size"], saved["num_banks"], saved["reserved"])
            cursors = (new.snapshot() if self.fault else saved)["cursors"]
            new.inner = BankAllocator.restore(saved | {"cursors": cursors})
            return new

        def close(self):
            closed.append(self)

    mended = type("Twin", (ForgetsCursors,), {"fault": False})
    text = report(ForgetsCursors, reuse="cyclic", calls=["snapshot"])
    assert sorted(map(id, closed)) == sorted(map(id, made))
    assert "a = a.restore(saved)" in text
    assert_tells_apart(text, ForgetsCursors, mended)


class Lazy(Mended):
    def alloc_many(self, count):
        yield from super().alloc_many(count)


def test_a_generator_is_read_and_one_that_never_ends_is_a_fault():
    class Endless(Lazy):
        def alloc_many(self, count):
            yield from super().alloc_many(count)
            while True:
                yield 0

    check_small(Lazy, **UNBANKED, calls=["alloc_many"])
    assert "which is not 1 IDs" in report(Endless, calls=["alloc_many"])


class FullError(Exception):
    pass


def saying(way, fault=False):
    class Own(Right):
        def alloc(self):
            try:
                if fault and len(self.live) == 2:
                    raise NoSpaceError
                return super().alloc()
            except NoSpaceError:
                return self.bad_free(None)

        def bad_free(self, id):
            if isinstance(way, type):
                raise way
            return way

        def free(self, id):
            return super().free(id) if id not in self.live else super().free(id) or "done"

    return Own


@pytest.mark.parametrize("way", [-28, np.int32(-28), None, False, KeyError, FullError], ids=repr)
def test_an_allocator_may_refuse_in_its_own_way(way):
    listed = -28 if isinstance(way, np.integer) else way
    ways = {"no_space": [listed], "not_allocated": [listed]}
    check_small(saying(way), max_examples=5, **ways)
    assert_tells_apart(report(saying(way, fault=True), **ways), saying(way, True), saying(way))
    assert_tells_apart(report(saying("other"), **ways), saying("other"), saying(way))


def test_true_is_not_1():
    assert "must return 1 or raise NoSpaceError" in report(
        saying(True), no_space=[1], bad_frees=False, geometries=[(4, 1, 2)]
    )
