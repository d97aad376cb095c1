"""The search reaches the sizes and the calls at which faults show."""

import tracemalloc
from types import SimpleNamespace

import pytest

from bankalloc import BankAllocator
from bankalloc.testing import ReferenceAllocator, check_allocator
from tests.support import check_small
from tests.testing.planted import Mended
from tests.testing.support import (
    FEW_EXAMPLES,
    PLAIN,
    SEEDS,
    Plain,
    Stack,
    Table,
    assert_tells_apart,
    plain_call_report,
    report,
    slow,
)


@pytest.mark.parametrize("size", [3000, slow(2**17 + 9), slow(2**20)])
def test_a_table_of_a_fixed_size_is_filled(size):
    class LosesTheLast(Table):
        def __init__(self, size, num_banks, reserved):
            super().__init__(size - 1, num_banks, reserved)

    assert_tells_apart(report(LosesTheLast, **PLAIN, size=size, reserved=1), LosesTheLast, Table)
    if size < 2**17:
        check_small(Table, **PLAIN, size=size, reserved=1)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 2**20 + 1, "reserved": 0},
        {"max_size": 2**24, "reserved": 1},
        {"geometries": [(9, 1, 0), (2**21, 1, 0)]},
    ],
)
def test_a_table_too_large_to_fill_is_refused_before_anything_runs(options):
    with pytest.raises(ValueError, match=r"fills at most 2\*\*20 IDs.*fill=False"):
        check_small(lambda *_: 1 / 0, **PLAIN, **options)


def test_without_a_fill_such_a_table_passes(monkeypatch):
    monkeypatch.setattr("bankalloc.testing._cases._MAX_FILLED", 5000)  # Only for speed.
    check_small(Table, **PLAIN, size=2**20 + 1, reserved=0, fill=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"geometries": [(6000, 1, 0)]}, {"max_size": 6000, "reserved": 0}]
)
def test_every_table_that_is_asked_for_is_filled(monkeypatch, options):
    monkeypatch.setattr("bankalloc.testing._cases._MAX_FILLED", 5000)  # Only for speed.
    text = report(lambda size, *rest: Table(min(size, 5999), *rest), **PLAIN | options)
    assert text.startswith("alloc() raised NoSpaceError() with 1 free")


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        ({"cap": 12}, {}),
        *(slow({"cap": cap}, {}) for cap in (100, 1024, 8192, 2**16)),
        slow({"cap": 1000}, {"size": 3000, "reserved": 1}),
        slow({"most_live": 8192}, {"reserved": 8}),
        slow({"most_live": 131_070}, {}),
        slow({"cap": 2**18}, {}),
    ],
    ids=str,
)
def test_a_leak_or_a_limit_is_found_and_reported_in_a_few_loops(fault, options):
    text = plain_call_report(cls := type("Faulty", (Stack,), fault), **options)
    assert (len(text.splitlines()) < 40, "max_size" in text) == (True, False)
    assert_tells_apart(text, cls, Stack)


class LateFault(Stack):
    """The subclass's fault begins with the 80,000th live ID."""

    def alloc(self):
        return self.late_alloc() if len(self.live) == 80_000 else super().alloc()

    def free(self, id):
        return self.late_free(id) if len(self.live) == 80_000 else super().free(id)

    late_alloc, late_free = Stack.alloc, Stack.free
    odd_ids = property(lambda self: vars(self).setdefault("odd", iter(range(80_001, 90_000, 2))))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "wrong", "problem"),
    [
        ("late_alloc", lambda self: 7, "gave 7, which is already live"),
        ("late_alloc", lambda self: 10**6, "gave 1000000, which is out of range"),
        ("late_alloc", lambda self: "x", "gave 'x', which is not an integer"),
        ("late_alloc", lambda self: next(self.odd_ids), "not a least-loaded one"),
        ("late_free", lambda self, id: -2, "refused with -2"),
    ],
)
def test_the_largest_table_is_checked_call_by_call(method, wrong, problem):
    def factory(size, num_banks, reserved):
        if size == 90_000 and reserved == 0:
            return type("Faulty", (LateFault,), {method: wrong})(size, num_banks, reserved)
        return BankAllocator(size, num_banks, reserved=reserved)

    text = plain_call_report(factory, num_banks=2, max_size=90_000, calls=[])
    assert problem in text
    assert len(text.splitlines()) < 15


@pytest.mark.slow
def test_the_large_table_is_left_unfilled_only_on_request():
    cls = type("Faulty", (Stack,), {"cap": 8192})
    check_allocator(cls, **FEW_EXAMPLES, fill=False, max_size=2**15)
    check_allocator(cls, **FEW_EXAMPLES, max_size=8192)
    assert plain_call_report(cls, max_size=2**14)


class ClaimMarksNothing(Plain):
    def claim(self, id):
        return id


class IgnoresAmong(Plain):
    def alloc(self, among=None):
        return self.ids.alloc()


class RestoresNothing(Plain):
    def snapshot(self):
        pass

    def restore(self, saved):
        pass


class HasEightBits(Plain):
    def alloc(self):
        return self.ids.alloc() & 0xFF


class HasSixteenBits(Plain):
    def alloc(self):
        return self.ids.alloc() & 0xFFFF


def plain_report(factory, **options):
    with pytest.raises(AssertionError) as caught:
        check_allocator(factory, **options)
    return str(caught.value).partition("The shortest")[0]


@pytest.mark.parametrize("cls", [ClaimMarksNothing, IgnoresAmong, RestoresNothing, HasEightBits])
@pytest.mark.parametrize("seeds", [SEEDS[:1], slow(SEEDS[1:])], ids=str)
def test_the_plain_call_finds_a_fault_on_every_seed_and_names_no_way_around_it(cls, seeds):
    for each in seeds:
        assert "pass " not in plain_report(cls, seed=each, max_examples=2)
    check_allocator(cls, calls=[], max_size=256, max_examples=2)


@pytest.mark.parametrize("options", [{}, slow({"num_banks": 1, "reserved": 1})])
def test_the_plain_call_reaches_past_16_bits(options):
    assert plain_report(HasSixteenBits, max_examples=1, **options).startswith("alloc() gave 0,")


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 1, 1024])
def test_an_allocator_whose_first_id_is_fixed_gets_only_that(first):
    seen = []

    def factory(*geometry):
        seen.append(geometry)
        return Mended(geometry[0], 1, first)

    check_small(factory, num_banks=1, reserved=first, max_size=5000, threads=2, max_examples=5)
    assert {geometry[1:] for geometry in seen} == {(1, first)}
    assert max(seen)[0] == 5000


@pytest.mark.slow
def test_no_size_passes_max_size_and_geometries_give_the_bank_counts():
    def shapes(**options):
        seen = set()
        check_small(lambda *g: seen.add(g) or Mended(*g), balanced=False, **options)
        return seen

    assert max(size for size, _, _ in shapes(max_size=20, threads=8)) == 20
    assert {n for _, n, _ in shapes(max_size=300, geometries=[(16, 8, 0)], max_examples=1)} == {8}


def test_a_huge_geometry_costs_little_memory():
    tracemalloc.start()
    try:
        model = ReferenceAllocator(2**31, 8, 2**30)
        held, _ = tracemalloc.get_traced_memory()
        with pytest.raises(AssertionError, match="not an integer"):  # It stops at the first call.
            check_small(
                lambda *_: SimpleNamespace(alloc=str, free=str),
                geometries=[(2**31, 8, 0)],
                fill=False,
            )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert model.alloc() == 2**30
    assert held < 100_000
    assert peak < 30_000_000  # One bit for each ID would be 268,000,000 bytes.
