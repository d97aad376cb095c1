"""The plain calls find what is there to see, and each false alarm names its way out."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from bankalloc import BankAllocator, InUseError, NoSpaceError, NotAllocatedError
from bankalloc.sim import Banked, Device, Geometry, SingleIda
from bankalloc.testing import AllocatorMachine, DeviceMachine, check_allocator, check_strategy
from tests.support import check_small
from tests.testing.faulty import RunsPastTheEnd
from tests.testing.planted import Mended
from tests.testing.test_machines import LeaksACqnInBank2, run
from tests.testing.test_real_faults import UNBANKED, report, slow
from tests.testing.test_real_sizes import OwnCounts

SEEDS = range(10)


class Plain:
    def __init__(self, size, num_banks, reserved):
        self.ids = BankAllocator(size, num_banks, reserved=reserved)
        self.free = self.ids.free

    def alloc(self):
        return self.ids.alloc()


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
def test_the_plain_call_finds_a_fault_on_every_seed_and_names_no_way_around_it(cls):
    for each in SEEDS:
        assert "pass " not in plain_report(cls, seed=each, max_examples=2)
    check_allocator(cls, calls=[], max_size=256, max_examples=2)


@pytest.mark.parametrize("options", [{}, slow({"num_banks": 1, "reserved": 1})])
def test_the_plain_call_reaches_past_16_bits(options):
    assert plain_report(HasSixteenBits, max_examples=1, **options).startswith("alloc() gave 0,")


def test_our_own_allocator_passes_the_plain_call_which_makes_all_its_calls():
    made = set()

    class Watched(BankAllocator):
        def __getattribute__(self, name):
            made.add(name)
            return super().__getattribute__(name)

    check_allocator(lambda size, n, r: Watched(size, n, reserved=r), max_examples=20)
    assert made >= {"claim", "retire", "alloc_many", "free_many", "alloc_block", "restore"}


@pytest.mark.parametrize("options", [{}, {"reserved": 8}, {"max_size": 2**15}])
def test_a_slow_allocator_learns_soon_at_which_size_it_is_quick(monkeypatch, options):
    clock = [0.0]
    for name in ("monotonic", "process_time"):
        monkeypatch.setattr(f"bankalloc.testing._deadline.{name}", lambda: clock[0])

    class ScansFromZero(Plain):
        def alloc(self):
            clock[0] += 70e-9 * len(self.ids)
            return super().alloc()

    options = options | {"num_banks": 1, "max_examples": 1}
    with pytest.raises(ValueError, match=r"max_size=(\d+), .*fill=False") as caught:
        check_allocator(ScansFromZero, **options)
    first, quick = clock[0], int(re.search(r"max_size=(\d+)", str(caught.value))[1])
    check_allocator(ScansFromZero, **options | {"max_size": quick})
    assert (first < 20, clock[0] - first < 20, quick >= 4096) == (True, True, True)


@pytest.mark.parametrize(("wall_seconds", "passes"), [(500, True), (5000, False)])
def test_waiting_counts_for_a_twentieth(monkeypatch, wall_seconds, passes):
    clock = [0.0]
    monkeypatch.setattr("bankalloc.testing._deadline.monotonic", lambda: clock[0])

    def factory(size, num_banks, reserved):
        def alloc():
            clock[0] += wall_seconds / 2 / size if size > 5000 else 0
            return ids.alloc()

        ids = BankAllocator(size, 1, reserved=reserved)
        return SimpleNamespace(alloc=alloc, free=ids.free)

    with nullcontext() if passes else pytest.raises(ValueError, match="60 s of CPU time"):
        check_allocator(factory, num_banks=1, max_size=9000, max_examples=1)
    assert clock[0] > 100 or not passes


class Grows(Mended):
    def __init__(self, size, num_banks, reserved):
        super().__init__(2**31, num_banks, reserved)


class Buddy(Mended):
    def alloc_block(self, count, align):
        whole = 1 << (max(count, align) - 1).bit_length()
        if whole % align:
            raise NoSpaceError
        ids = super().alloc_block(whole, whole)
        self.free_many(ids[count:])
        return ids[:count]


def refusing(method, error, way):
    def call(self, *arguments):
        try:
            return getattr(Mended, method)(self, *arguments)
        except error:
            if isinstance(way, type):
                raise way from None
            return way

    return type("Own", (Mended,), {method: call})


@pytest.mark.parametrize(
    ("factory", "options", "keyword"),
    [
        (Grows, {"calls": None, "threads": 2}, "fill=False"),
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


def test_the_looser_keywords_keep_the_other_checks():
    class NoLongBlocks(Mended):
        def alloc_block(self, count, align):
            return super().alloc_block(count if count == 1 else 2**30, align)

    assert "alloc_block(2, " in report(NoLongBlocks, calls=["alloc_block"], exact_blocks=False)
    assert "raised NoSpaceError() with" in report(RunsPastTheEnd, fill=False)
    run(AllocatorMachine, factory=Grows, options={"balanced": False, "fill": False})


class RefusesQps(Banked):
    def alloc_qpn(self, request):
        raise NoSpaceError


class RefusesCqs(Banked):
    def alloc_cqn(self, ctx):
        raise NoSpaceError


class RetireFrees(Banked):
    def retire_qpn(self, qpn):
        self.qpns.free(qpn)


class RetireDoesNothing(Banked):
    def retire_qpn(self, qpn):
        pass


class RefusesClaims(Banked):
    def claim_qpn(self, qpn, request):
        raise InUseError


class InheritsAClaim(OwnCounts):
    claim_qpn = Banked.claim_qpn


class NeverFrees(Banked):
    claim_qpn = None

    def free_qpn(self, qpn):
        pass


STRATEGY_FAULTS = [
    (RefusesQps, None, "a new device refused every QP"),
    (RefusesCqs, None, "a new device refused every CQ"),
    (RetireFrees, None, "retire_qpn = None"),
    (RetireDoesNothing, None, "still count as load"),
    (RefusesClaims, None, "claim_qpn = None"),
    (InheritsAClaim, None, "claim_qpn = None"),
    (NeverFrees, Geometry(), "a QPN has leaked"),
    (LeaksACqnInBank2, Geometry(), "a CQN has leaked"),
]


@pytest.mark.parametrize(("cls", "geometry", "message"), STRATEGY_FAULTS)
def test_a_strategys_fault_is_found_on_every_seed(cls, geometry, message):
    for each in SEEDS if geometry is None else [0]:  # The search on a large device is slow.
        with pytest.raises(AssertionError, match=message):
            check_strategy(cls, geometry=geometry, seed=each, max_examples=1)


@pytest.mark.parametrize(("cls", "geometry", "message"), STRATEGY_FAULTS)
def test_the_machine_finds_it_in_one_example_although_it_passed_another_strategy(
    cls, geometry, message
):
    machine = type("Mine", (DeviceMachine,), {"strategy": Banked, "geometry": geometry})
    options = settings(max_examples=1, phases=[Phase.generate], report_multiple_bugs=False)
    run_state_machine_as_test(machine, settings=options)
    machine.strategy = cls
    with pytest.raises(AssertionError, match=message):
        run_state_machine_as_test(machine, settings=options)


def test_a_strategy_passes_once_it_says_what_it_lacks():
    lacks_claim = type("Mine", (InheritsAClaim,), {"claim_qpn": None})
    ignores_loads = type("Mine", (SingleIda,), {"retire_qpn": lambda self, qpn: None})
    for cls in (lacks_claim, ignores_loads, type("Mine", (RetireFrees,), {"retire_qpn": None})):
        check_strategy(cls, max_examples=5)
    check_strategy(RetireFrees, time_wait=0, max_examples=5)
    with pytest.raises(TypeError, match="it has no claim_qpn"):
        Device(lacks_claim).create_qp(qpn=9)
