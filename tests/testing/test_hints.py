"""Faults that need many IDs, and messages that point at the cause."""

import re
import types
from types import SimpleNamespace

import pytest

from bankalloc import BankAllocator, NoSpaceError, NotAllocatedError
from bankalloc.testing import AllocatorMachine, check_allocator
from tests.support import check_small
from tests.testing import faulty, planted
from tests.testing.reported import (
    antrea_block_marks,
    bedrock_restore_keeps_free_list,
    idr_bit_30,
    k8s_claim_counted_twice,
    mqtt_wrap_16,
)
from tests.testing.test_machines import run
from tests.testing.test_no_blind_pass import refusing
from tests.testing.test_real_faults import assert_tells_apart, slow

QUICK = {"num_banks": 1, "max_examples": 1}
LARGE = {"max_size": 2**31}
REPORTED = {
    antrea_block_marks: LARGE | {"calls": ["alloc_block"]},
    idr_bit_30: LARGE,
    mqtt_wrap_16: LARGE,
    bedrock_restore_keeps_free_list: {"calls": ["snapshot"]},
    k8s_claim_counted_twice: {"calls": ["claim"]},
}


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
        ({"most_live": 131_070}, {}),
        slow({"cap": 2**18}, {}),
    ],
    ids=str,
)
def test_a_leak_or_a_limit_is_found_and_reported_in_a_few_loops(fault, options):
    text = report(cls := type("Faulty", (Stack,), fault), **options)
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

    text = report(factory, num_banks=2, max_size=90_000, calls=[])
    assert problem in text
    assert len(text.splitlines()) < 15


def test_the_large_table_is_left_unfilled_only_on_request():
    cls = type("Faulty", (Stack,), {"cap": 8192})
    check_allocator(cls, **QUICK, fill=False, max_size=2**15)
    check_allocator(cls, **QUICK, max_size=8192)
    assert report(cls, max_size=2**14)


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
    assert "geometries" in keywords(needing(2))


def test_a_factory_that_raises_gets_the_keywords_for_tables():
    def only(wanted):
        return lambda *dims: Stack(*dims) if wanted(*dims) else 1 / 0

    of_tables = ["num_banks", "reserved", "max_size", "geometries"]
    assert keywords(only(lambda size, n, r: n == 8), num_banks=None) == of_tables
    assert keywords(only(lambda size, n, r: r == 0)) == of_tables[1:]
    assert keywords(only(lambda size, n, r: size <= 5000)) == of_tables[2:]
    assert keywords(only(lambda *_: False), geometries=[(8, 1, 0)]) == []
    assert keywords(lambda size, n, r: Stack(min(size, 2**17), n, r)) == []


def test_no_keyword_is_named_that_hides_the_fault_or_was_passed():
    class Narrow(Stack):
        def alloc(self):
            return super().alloc() & 0x3FF

    def from_zero(size, num_banks, reserved):
        return Stack(size, num_banks, 0)

    assert keywords(Narrow) == []
    assert keywords(from_zero) == ["reserved"]
    assert keywords(from_zero, reserved=1) == ["no_space"]
    assert keywords(Stack, num_banks=None) == ["num_banks"]
    assert keywords(Stack, num_banks=2) == []


class LosesAHighWord(Stack):
    def alloc(self):
        return None if self.top // 64 == 2**11 else super().alloc()


class GrowsAfterAFree(Stack):
    def free(self, id):
        super().free(id)
        self.size += 1


def test_a_fault_that_is_late_or_needs_a_free_names_no_keyword():
    assert keywords(LosesAHighWord) == keywords(GrowsAfterAFree) == []
    with pytest.raises(AssertionError) as caught:
        run(AllocatorMachine, factory=GrowsAfterAFree, options={"num_banks": 1})
    assert "pass " not in str(caught.value)


def hints_in(text):
    return re.findall(r'pass (\w+)=(\w+|"\w+"|\[.*?\])', text.partition("The shortest")[0])


# What a user might put for each keyword whose value a hint leaves open.
GUESSES = {"reserved": [0, 1], "num_banks": [1, 8], "max_size": [16], "size": [16]}


def passes_by_any_hints(factory, options):
    """Whether some path through the hints ends in a pass."""
    pending, seen = [{}], []
    while pending:
        if (taken := pending.pop(0)) in seen:
            continue
        seen.append(taken)
        given = options | taken
        if "size" in given:
            given = {"reserved": 0} | given | {"max_size": None, "geometries": None}
        try:
            check_small(factory, **given)
        except AssertionError as fault:
            for keyword, value in hints_in(str(fault)):
                values = GUESSES[keyword] if value == "N" else [eval(value)]
                pending += [taken | {keyword: each} for each in values]
        else:
            return True
    return False


# The fault of each is a contract that an allocator could really have.
REAL_CONTRACTS = {
    faulty.IgnoresLoads,  # It has no banks.
    faulty.LoadDrifts,  # These three are wrong only in their banks.
    faulty.ForgetsReservedLoad,
    faulty.TiesGoHigh,
    faulty.MissesDoubleFrees,  # It ignores a bad free, or must never get one.
    faulty.RaisesKeyError,  # It has its own way to refuse.
    faulty.HandsOutTheLastReserved,  # Its first ID is fixed at 0.
}
MODELS = [
    *((cls, {"reuse": "cyclic"}) for cls in faulty.FAULTY),
    *((cls, cls.needs) for cls in planted.PLANTED if "threads" not in cls.needs),
    *((each.Faulty, needs) for each, needs in REPORTED.items()),
]


def name_of(cls):
    return (
        cls.__module__.rpartition(".")[2] if cls.__name__ in ("Faulty", "Fixed") else cls.__name__
    )


def by_size(models):
    for cls, needs in models:
        marks = [pytest.mark.slow] if "max_size" in needs else []
        yield pytest.param(cls, needs | {"max_examples": 1}, id=name_of(cls), marks=marks)


@pytest.mark.parametrize(("cls", "needs"), list(by_size(MODELS)))
def test_taking_every_hint_hides_no_fault(cls, needs):
    assert passes_by_any_hints(cls, needs) == (cls in REAL_CONTRACTS)


TWINS = [
    (faulty.Right, {"reuse": "cyclic"}),
    (planted.Mended, {"calls": None}),
    *((each.Fixed, needs | {"fill": False}) for each, needs in REPORTED.items()),
]


@pytest.mark.parametrize(("cls", "needs"), list(by_size(TWINS)))
def test_the_hints_lead_each_mended_twin_to_a_pass(cls, needs):
    assert passes_by_any_hints(cls, needs)


def refusing_unless(is_supported):
    def factory(size, num_banks, reserved):
        if not is_supported(size, num_banks):
            raise ValueError("not supported")
        ids = BankAllocator(size, num_banks, reserved=reserved)
        return SimpleNamespace(alloc=ids.alloc, free=ids.free)

    return factory


@pytest.mark.parametrize(
    ("factory", "promises"),
    [
        slow(Stack, {"num_banks": 1}),
        slow(lambda size, n, r: Stack(size, n, 1024), {"num_banks": 1, "reserved": 1024}),
        (lambda *_: Stack(300, 1, 0), {"num_banks": 1, "reserved": 0, "size": 300}),
        (refusing_unless(lambda size, _: size.bit_count() == 1), {"geometries": [(64, 8, 0)]}),
        slow(refusing_unless(lambda _, banks: banks == 8), {"num_banks": 8}),
        (refusing_unless(lambda size, _: size <= 64), {"max_size": 64}),
        (refusing_unless(lambda size, _: size <= 1000), {"max_size": 1000}),
        slow(lambda size, n, r: Stack(2**31, n, r), {"num_banks": 1, "fill": False}),
    ],
    ids=lambda each: " ".join(each) if isinstance(each, dict) else "",
)
def test_a_newcomer_who_takes_only_the_hints_that_are_true_gets_to_a_pass(factory, promises):
    options = {}
    while True:
        try:
            return check_allocator(factory, max_examples=1, **options)
        except AssertionError as fault:
            named = re.findall(r"(\w+)=", str(fault).partition("The shortest")[0])
        true_ones = {keyword: promises[keyword] for keyword in named if keyword in promises}
        assert true_ones.keys() - options.keys(), named
        options |= true_ones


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
