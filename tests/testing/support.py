"""Several tests of the kit share these allocators and helpers."""

import re

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from bankalloc import BankAllocator, NoSpaceError, NotAllocatedError
from bankalloc.testing import (
    check_allocator,
)
from tests.support import check_small
from tests.testing.planted import Mended

MACHINE_SETTINGS = settings(max_examples=25, stateful_step_count=20, phases=[Phase.generate])
SEEDS = range(10)
UNBANKED = {"balanced": False, "max_examples": 1}

FEW_EXAMPLES = {"num_banks": 1, "max_examples": 1}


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


def plain_call_report(factory, **options):
    with pytest.raises(AssertionError) as caught:
        check_allocator(factory, **FEW_EXAMPLES | options)
    return str(caught.value)


def keywords(factory, **options):
    return re.findall(r"(\w+)=", plain_call_report(factory, **options).partition("The shortest")[0])


def run(base, **attributes):
    run_state_machine_as_test(type("Mine", (base,), attributes), settings=MACHINE_SETTINGS)


class Plain:
    def __init__(self, size, num_banks, reserved):
        self.ids = BankAllocator(size, num_banks, reserved=reserved)
        self.free = self.ids.free

    def alloc(self):
        return self.ids.alloc()


class Grows(Mended):
    def __init__(self, size, num_banks, reserved):
        super().__init__(2**31, num_banks, reserved)


def refusing(method, error, way):
    def call(self, *arguments):
        try:
            return getattr(Mended, method)(self, *arguments)
        except error:
            if isinstance(way, type):
                raise way from None
            return way

    return type("Own", (Mended,), {method: call})


def report(factory, **options):
    with pytest.raises(AssertionError) as caught:
        check_small(factory, **UNBANKED | options)
    return str(caught.value)


def assert_tells_apart(text, faulty, mended):
    script = text.partition("\n\n")[2]
    assert len(script.splitlines()) < 100
    with pytest.raises((Exception, pytest.fail.Exception)):
        exec(script, {faulty.__name__: faulty})
    exec(script, {faulty.__name__: mended})


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


PLAIN = UNBANKED | {"num_banks": 1}


class Table(Mended):
    """Its search goes on from the lowest ID that may be free, so a large one fills quickly."""

    lowest = 0

    def search(self, id):
        found = super().search(max(id, self.lowest))
        self.lowest = found if id <= max(self.lowest, self.reserved) else self.lowest
        return found

    def unmark(self, id):
        self.lowest = min(self.lowest, id)
        super().unmark(id)

    def alloc_block(self, count):
        start = self.search(self.reserved)
        while (end := start + count) <= self.size:
            if not any(map(self.is_live, range(start, end))):
                return [self.mark(id) for id in range(start, end)]
            start = self.search(start + 1)
        self.refused()
        raise NoSpaceError

    def refused(self):
        pass
