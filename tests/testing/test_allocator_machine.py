"""`AllocatorMachine` checks an allocator, also after a user's own rules."""

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import rule

from bankalloc import NoSpaceError
from bankalloc.testing import AllocatorMachine
from tests.testing import faulty
from tests.testing.planted import Mended
from tests.testing.support import run


@pytest.mark.parametrize("cls", [faulty.LosesBit63, faulty.NeverWraps, faulty.LoadDrifts])
def test_the_allocator_machine_fills_wraps_and_frees_wrongly(cls):
    with pytest.raises(AssertionError, match=r"banks, [0-9]+ reserved\)"):
        run(AllocatorMachine, factory=cls)


def test_a_function_is_a_factory_too_and_the_options_hold():
    seen, closed = [], []

    def factory(*geometry):
        seen.append(geometry)
        allocator = Mended(*geometry)
        allocator.close = lambda: closed.append(geometry)
        return allocator

    run(AllocatorMachine, factory=factory, options={"num_banks": 1, "reserved": 1024})
    assert {geometry[1:] for geometry in seen} == {(1, 1024)}
    assert sum(130 <= size - 1024 <= 300 for size, _, _ in seen) > len(seen) / 2
    assert closed == seen


class Resizable(Mended):
    def resize(self, size):
        self.size = size

    def alloc(self):
        if (id := self.search(self.reserved)) >= self.size:
            raise NoSpaceError
        return self.mark(id)


class KeepsItsOldEnd(Resizable):
    def resize(self, size):
        self.size = max(size, self.size)


class ForgetsToGrow(Resizable):
    def resize(self, size):
        self.size = min(size, self.size)


class Resizing(AllocatorMachine):
    options = {"balanced": False}  # noqa: RUF012

    @rule(size=st.integers(1, 400))
    def resize(self, size):
        self.size = size
        self.allocator.resize(size)


@pytest.mark.parametrize(
    ("cls", "message"),
    [(KeepsItsOldEnd, "must raise NoSpace|out of range"), (ForgetsToGrow, "free")],
)
def test_a_fault_that_shows_only_after_a_users_resize(cls, message):
    run(AllocatorMachine, factory=cls, options=Resizing.options)
    with pytest.raises(AssertionError, match=message):
        run(Resizing, factory=cls)


def test_its_mended_twin_passes_with_live_ids_beyond_its_end():
    run(Resizing, factory=Resizable)
