"""A report names the keywords that lead to a pass, and none that hides a fault."""

import re
import types
from types import SimpleNamespace

import pytest

from bankalloc import BankAllocator, InUseError, NoSpaceError, NotAllocatedError
from bankalloc.testing import (
    AllocatorMachine,
    check_allocator,
)
from tests.support import check_small
from tests.testing import faulty, planted
from tests.testing.planted import Mended
from tests.testing.reported import (
    antrea_block_marks,
    bedrock_restore_keeps_free_list,
    idr_bit_30,
    k8s_claim_counted_twice,
    mqtt_wrap_16,
)
from tests.testing.support import (
    UNBANKED,
    Grows,
    Stack,
    Table,
    keywords,
    plain_call_report,
    refusing,
    report,
    run,
    slow,
)

LARGE = {"max_size": 2**31}
REPORTED = {
    antrea_block_marks: LARGE | {"calls": ["alloc_block"]},
    idr_bit_30: LARGE,
    mqtt_wrap_16: LARGE,
    bedrock_restore_keeps_free_list: {"calls": ["snapshot"]},
    k8s_claim_counted_twice: {"calls": ["claim"]},
}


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


def by_name(models):
    return [
        pytest.param(cls, needs | {"max_examples": 1}, id=name_of(cls)) for cls, needs in models
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("cls", "needs"), by_name(MODELS))
def test_taking_every_hint_hides_no_fault(cls, needs):
    assert passes_by_any_hints(cls, needs) == (cls in REAL_CONTRACTS)


TWINS = [
    (faulty.Right, {"reuse": "cyclic"}),
    (planted.Mended, {"calls": None}),
    *((each.Fixed, needs | {"fill": False}) for each, needs in REPORTED.items()),
]


@pytest.mark.slow
@pytest.mark.parametrize(("cls", "needs"), by_name(TWINS))
def test_the_hints_lead_each_mended_twin_to_a_pass(cls, needs):
    assert passes_by_any_hints(cls, needs)


def refusing_unless(is_supported):
    def factory(size, num_banks, reserved):
        if not is_supported(size, num_banks):
            raise ValueError("not supported")
        ids = BankAllocator(size, num_banks, reserved=reserved)
        return SimpleNamespace(alloc=ids.alloc, free=ids.free)

    return factory


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "promises"),
    [
        (Stack, {"num_banks": 1}),
        (lambda size, n, r: Stack(size, n, 1024), {"num_banks": 1, "reserved": 1024}),
        (lambda *_: Stack(300, 1, 0), {"num_banks": 1, "reserved": 0, "size": 300}),
        (refusing_unless(lambda size, _: size.bit_count() == 1), {"geometries": [(64, 8, 0)]}),
        (refusing_unless(lambda _, banks: banks == 8), {"num_banks": 8}),
        (refusing_unless(lambda size, _: size <= 64), {"max_size": 64}),
        (refusing_unless(lambda size, _: size <= 1000), {"max_size": 1000}),
        (lambda size, n, r: Stack(2**31, n, r), {"num_banks": 1, "fill": False}),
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


@pytest.mark.slow
def test_a_newcomer_gets_to_a_pass_by_following_the_messages():
    names, options = {"FreeList": FreeList, "types": types}, {}
    with pytest.raises(TypeError) as caught:
        check_allocator(FreeList)
    names["factory"] = eval(str(caught.value).partition("place: ")[2], names)
    with pytest.raises(TypeError) as caught:
        check_allocator(names["factory"])
    exec(str(caught.value).partition("\n\n")[2], names)
    for _ in range(4):
        text = plain_call_report(names["wrapper"], **{"num_banks": None} | options)
        first = re.search(r"pass (\w+)=(\w+|\[\w+\])", text)
        options[first[1]] = eval(first[2], {"N": 0})
    check_allocator(names["wrapper"], **options)


class Buddy(Mended):
    def alloc_block(self, count, align):
        whole = 1 << (max(count, align) - 1).bit_length()
        if whole % align:
            raise NoSpaceError
        ids = super().alloc_block(whole, whole)
        self.free_many(ids[count:])
        return ids[:count]


@pytest.mark.parametrize(
    ("factory", "options", "keyword"),
    [
        slow(Grows, {"calls": None, "threads": 2}, "fill=False"),
        (Buddy, {"calls": ["alloc_block"]}, "exact_blocks=False"),
        (refusing("alloc", NoSpaceError, 2**32 - 1), {}, "no_space=[4294967295]"),
        (refusing("alloc", NoSpaceError, 0), {"reserved": 1}, "no_space=[0]"),
        (refusing("alloc", NoSpaceError, IndexError), {}, "no_space=[IndexError]"),
        (refusing("alloc_many", NoSpaceError, []), {"calls": ["alloc_many"]}, "no_space=[[]]"),
        (refusing("free", NotAllocatedError, None), {}, 'bad_frees="ignored"'),
        (refusing("free", NotAllocatedError, "no"), {}, "not_allocated=['no']"),
        (refusing("claim", InUseError, KeyError), {"calls": ["claim"]}, "in_use=[KeyError]"),
        (refusing("free", NotAllocatedError, KeyError), {}, "not_allocated=[KeyError]"),
        (refusing("free", NotAllocatedError, AssertionError), {}, "bad_frees=False"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_sound_allocator_passes_with_the_keyword_that_its_report_names(factory, options, keyword):
    assert keyword in report(factory, **options)
    check_small(factory, **UNBANKED, **options, **eval(f"dict({keyword})"))


def test_a_factory_that_refuses_a_geometry_and_a_first_id_of_1_get_their_keywords():
    assert "pass num_banks=N" in report(lambda size, n, r: Mended(size, n, r) if n == 1 else 1 / 0)
    assert "reserved=N" in report(lambda size, n, r: Mended(size, n, max(r, 1)))


class WrapsWhenFull(Mended):
    def alloc(self):
        return self.reserved if self.count == self.size - self.reserved else super().alloc()


class GrowsAndRepeats(Grows):
    def alloc(self):
        return self.reserved if self.count == 20 else super().alloc()


@pytest.mark.parametrize(
    ("cls", "fill"), [(WrapsWhenFull, True), (WrapsWhenFull, False), (GrowsAndRepeats, False)]
)
def test_a_duplicate_is_always_a_fault_and_gets_no_hint(cls, fill):
    problem = report(cls, fill=fill, bad_frees=False).splitlines()[0]
    assert re.fullmatch(r"alloc\(\) gave \d+, .* is already live", problem)


def starting_at(first, cls=Mended):
    return lambda size, num_banks, reserved: cls(size, 1, first)


def test_a_report_keeps_the_fixed_values_and_hints_at_them():
    class LosesOne(Mended):
        def search(self, id):
            return super().search(id) + (super().search(id) == 30)

    assert "(31, 2, 5)" in report(LosesOne, num_banks=2, reserved=5)
    assert "reserved=N" in report(starting_at(0))
    cyclic = {"reuse": "cyclic", "max_examples": 5}

    def plain(size, num_banks, reserved):
        return BankAllocator(size, 1, reserved=reserved, reuse="cyclic")

    for balanced in (True, False):
        assert "num_banks=1" in report(plain, **cyclic, balanced=balanced)
    check_small(plain, **cyclic, num_banks=1)


def test_a_claim_that_accepts_a_live_id_gets_a_hint_and_no_race():
    assert 'bad_claims="ignored"' in report(k8s_claim_counted_twice.Fixed, calls=["claim"])

    class Accepts(Mended):
        def claim(self, id):
            with self.lock:
                return id if self.is_live(id) else super().claim(id)

    options = {"calls": ["claim"], "bad_claims": "ignored", "geometries": [(20, 1, 1)]}
    check_small(Accepts, **UNBANKED, **options, threads=4)


@pytest.mark.slow
def test_the_hint_names_size_and_every_geometry_then_has_it():
    seen = set()

    def fixed(*geometry):
        seen.add(geometry)
        return Table(300, 1, geometry[2])

    assert "size=N" in report(fixed)
    assert "size=N" in report(fixed, reserved=0)
    seen.clear()
    check_small(fixed, **UNBANKED, size=300, reserved=2, threads=2)
    assert seen == {(300, banks, 2) for banks in (1, 3, 4, 8)}
