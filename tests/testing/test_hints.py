"""Faults that need many IDs, and messages that point at the cause."""

import re
import types

import pytest

from bankalloc import NoSpaceError, NotAllocatedError
from bankalloc.testing import AllocatorMachine, check_allocator
from tests.support import check_small
from tests.testing.test_machines import run
from tests.testing.test_no_blind_pass import refusing
from tests.testing.test_real_faults import assert_tells_apart, slow

QUICK = {"num_banks": 1, "max_examples": 1}


class Stack:
    cap = most_live = 2**31

    def __init__(self, size, num_banks, reserved):
        self.size, self.top, self.spare, self.live = size, reserved, [], set()

    def alloc(self):
        if (not self.spare and self.top >= self.size) or len(self.live) == self.most_live:
            raise NoSpaceError
        if not self.spare:
            self.spare, self.top = [self.top], self.top + 1
        self.live.add(id := self.spare.pop())
        return id

    def free(self, id):
        if id not in self.live:
            raise NotAllocatedError(id)
        self.live.remove(id)
        if len(self.spare) < self.cap:
            self.spare.append(id)


def report(factory, **options):
    with pytest.raises(AssertionError) as caught:
        check_allocator(factory, **QUICK | options)
    return str(caught.value)


def keywords(factory, **options):
    return re.findall(r"(\w+)=", report(factory, **options).partition("The shortest")[0])


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        *(({"cap": cap}, {}) for cap in (12, 100, 1024, 8192)),
        slow({"cap": 2**16}, {}),
        ({"cap": 1000}, {"size": 3000, "reserved": 1}),
        ({"most_live": 8192}, {"reserved": 8}),
    ],
    ids=str,
)
def test_a_leak_or_a_limit_is_found_and_reported_in_a_few_loops(fault, options):
    text = report(faulty := type("Faulty", (Stack,), fault), **options)
    assert (len(text.splitlines()) < 40, "max_size" in text) == (True, False)
    assert_tells_apart(text, faulty, Stack)


def test_the_large_table_is_left_unfilled_only_on_request():
    faulty = type("Faulty", (Stack,), {"cap": 8192})
    check_allocator(faulty, **QUICK, fill=False, max_size=2**15)
    check_allocator(faulty, **QUICK, max_size=8192)
    assert report(faulty, max_size=2**14)


@pytest.mark.parametrize("way", [None, False, -28])
def test_the_usual_refusals_need_no_keyword_and_a_script_shows_them(way):
    right = refusing("alloc", NoSpaceError, way)
    check_small(right, **QUICK)

    class Wraps(right):
        def alloc(self):
            return 0 if self.count == 5 == self.size else super().alloc()

    assert_tells_apart(report(Wraps), Wraps, right)


def test_a_factory_may_refuse_a_table_with_no_free_id_and_no_other():
    def needing(least):
        def factory(size, num_banks, reserved):
            if size - reserved < least:
                raise ValueError
            return Stack(size, num_banks, reserved)

        return factory

    check_small(needing(1), **QUICK, calls=None)
    run(AllocatorMachine, factory=needing(1), options={"num_banks": 1})
    assert keywords(needing(2)) == ["geometries"]


def test_a_table_that_is_refused_gets_the_one_keyword_that_helps():
    def only(wanted):
        return lambda *dims: Stack(*dims) if wanted(*dims) else 1 / 0

    assert keywords(only(lambda size, n, r: size <= 64)) == ["max_size"]
    assert keywords(only(lambda size, n, r: size <= 5000)) == ["max_size"]
    assert keywords(lambda size, n, r: Stack(min(size, 2**17), n, r)) == ["max_size"]
    assert keywords(only(lambda size, n, r: r == 0)) == ["reserved"]
    assert keywords(only(lambda size, n, r: n == 8), num_banks=None) == ["num_banks"]
    assert keywords(only(lambda size, n, r: size & (size - 1) == 0)) == ["geometries"]
    assert keywords(only(lambda *_: False)) == []


def test_no_keyword_is_named_that_hides_the_fault_or_was_passed():
    class Narrow(Stack):
        def alloc(self):
            return super().alloc() & 0x3FF

    def from_zero(size, num_banks, reserved):
        return Stack(size, num_banks, 0)

    assert keywords(Narrow) == []
    assert keywords(from_zero) == ["reserved"]
    assert keywords(from_zero, reserved=1) == []
    assert keywords(Stack, num_banks=None) == ["num_banks"]
    assert keywords(Stack, num_banks=2) == []


class FreeList:
    def __init__(self, capacity):
        self.spare, self.live = list(range(capacity)), set()

    def acquire(self):
        self.live.add(id := self.spare.pop())
        return id

    def release(self, id):
        self.live.remove(id)
        self.spare.append(id)


def test_a_newcomer_gets_to_a_pass_by_following_the_messages():
    names, options = {"FreeList": FreeList, "types": types}, {}
    with pytest.raises(TypeError) as caught:
        check_allocator(FreeList)
    names["factory"] = eval(str(caught.value).partition("place: ")[2], names)
    with pytest.raises(TypeError) as caught:
        check_allocator(names["factory"])
    exec(str(caught.value).partition("\n\n")[2], names)
    for _ in range(4):
        text = report(names["wrapper"], **{"num_banks": None} | options)
        first = re.search(r"pass (\w+)=(\w+|\[\w+\])", text)
        options[first[1]] = eval(first[2], {"N": 0})
    check_allocator(names["wrapper"], **options)
