"""The two state machines and `check_strategy`. Each planted fault has a twin that must pass."""

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule, run_state_machine_as_test

from bankalloc import NoSpaceError
from bankalloc.sim import STRATEGIES, Banked, Geometry, HnsContext
from bankalloc.testing import AllocatorMachine, DeviceMachine, check_strategy
from tests import subclasses
from tests.testing import faulty
from tests.testing.planted import Mended

QUICK = settings(max_examples=25, stateful_step_count=20, phases=[Phase.generate])


def run(base, **attributes):
    run_state_machine_as_test(type("Mine", (base,), attributes), settings=QUICK)


def find_fault(strategy, **options):
    with pytest.raises(AssertionError) as caught:
        run(DeviceMachine, strategy=strategy, **options)
    return str(caught.value)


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


def test_wrong_attributes_are_named():
    with pytest.raises(ValueError, match="options has 'reuse'"):
        run(AllocatorMachine, factory=Mended, options={"reuse": "cyclic"})
    with pytest.raises(TypeError, match="factory must make"):
        run(AllocatorMachine)
    with pytest.raises(ValueError, match="unknown strategy"):
        check_strategy("best")


@pytest.mark.parametrize("name", STRATEGIES)
def test_every_built_in_strategy_passes(name):
    check_strategy(
        name,
        balanced=name in ("banked", "bitmap-scan", "shared-ida"),
        refuses_early=name.startswith("hns-"),
        max_examples=settings().max_examples // 3,
    )


class LeaksACqnInBank2(HnsContext):
    def free_cqn(self, cqn):
        if cqn != 2:
            super().free_cqn(cqn)


class FillsOneBankFirst(Banked):
    def alloc_qpn(self, request):
        try:
            return self.qpns.alloc([0])
        except NoSpaceError:
            return self.qpns.alloc()


class NeverSpills(Banked):
    def qp_banks(self, request):
        return [0, 1] if request.type == "UD" else None


class CountsWaitingQpnsAsLoad(Banked):
    retire_qpn = None


class FailsOnAClose(HnsContext):
    def close_context(self, ctx):
        super().close_context(ctx)
        super().close_context(ctx)


@pytest.mark.parametrize(
    ("cls", "options", "message"),
    [
        (LeaksACqnInBank2, {}, "a CQN has leaked"),
        (FillsOneBankFirst, {"balanced": True}, "not a least-loaded one"),
        (NeverSpills, {"refuses_early": False}, "a QP was refused, but"),
        (CountsWaitingQpnsAsLoad, {"balanced": True, "time_wait": 2}, "not a least-loaded one"),
        (FailsOnAClose, {}, "close_context raised KeyError"),
    ],
)
def test_faults_of_strategies_are_caught_and_their_twins_pass(cls, options, message):
    assert message in find_fault(cls, **options)
    run(DeviceMachine, strategy=cls.__base__, **options)


@pytest.mark.parametrize("cls", [LeaksACqnInBank2, NeverSpills])
def test_leaks_and_early_refusals_are_found_even_if_no_rule_reaches_them(cls):
    options = {"strategy": cls, "refuses_early": cls is not NeverSpills}
    with pytest.raises(AssertionError, match=r"has leaked|was refused"):
        type("Mine", (DeviceMachine,), options)().teardown()


@pytest.mark.parametrize(
    ("cls", "option", "value", "message"),
    [
        (NeverSpills, "refuses_early", False, "a QP was refused, but"),
        (FillsOneBankFirst, "balanced", True, "not a least-loaded one"),
    ],
)
def test_a_pass_does_not_count_for_stricter_options(cls, option, value, message):
    machine = type("Mine", (DeviceMachine,), {"strategy": cls})
    machine()._check_new_devices()
    setattr(machine, option, value)
    with pytest.raises(AssertionError, match=message):
        machine()._check_new_devices()


def test_check_strategy_reports_a_short_sequence():
    with pytest.raises(AssertionError, match="close_context raised") as caught:
        check_strategy(FailsOnAClose)
    assert "".join(caught.value.__notes__).count("state.") <= 3


def test_a_users_rule_and_a_device_too_large_to_fill():
    class Mine(DeviceMachine):
        strategy, geometry, balanced = "banked", Geometry(num_qps=40), True
        time_wait = 0

        @precondition(lambda self: 39 not in self.device.qps)
        @rule()
        def migrate_in(self):
            self.device.create_qp(qpn=39)

    run(Mine)


def test_a_reserved_number_is_a_fault():
    assert "from strategy FromNothing, 0, is reserved" in find_fault(subclasses.FromNothing)
