"""`DeviceMachine` and `check_strategy` catch each planted fault, and pass its twin."""

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import precondition, rule, run_state_machine_as_test

from bankalloc import InUseError, NoSpaceError
from bankalloc.sim import STRATEGIES, Banked, Device, Geometry, HnsContext, SingleIda
from bankalloc.testing import AllocatorMachine, DeviceMachine, check_strategy
from tests import subclasses
from tests.testing.planted import Mended
from tests.testing.support import SEEDS, run


def find_fault(strategy, **options):
    with pytest.raises(AssertionError) as caught:
        run(DeviceMachine, strategy=strategy, **options)
    return str(caught.value)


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


@pytest.mark.slow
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


class OwnCounts(Banked):
    """It would fail after a claim, so it says that it has none."""

    claim_qpn = None

    def alloc_qpn(self, request):
        vars(self).setdefault("mine", set()).add(qpn := super().alloc_qpn(request))
        return qpn

    def free_qpn(self, qpn):
        self.mine.remove(qpn)
        super().free_qpn(qpn)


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


@pytest.mark.slow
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


class SmallPool(Banked):
    def __init__(self, geometry):
        super().__init__(Geometry(num_qps=1000, num_cqs=1000))


class NeverFreesAQpn:
    def free_qpn(self, qpn):
        pass


class NeverFreesACqn:
    def free_cqn(self, cqn):
        pass


class IgnoresClaims:
    def claim_qpn(self, qpn, request):
        pass


class NeedsACq:
    def qp_banks(self, request):
        return [2 * request.send_cq.bank]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "base", "geometry", "message"),
    [
        (NeverFreesAQpn, SmallPool, Geometry(), "took 0 QPs, but a new one takes 992"),
        (NeverFreesACqn, SmallPool, Geometry(), "took 0 CQs, but a new one takes 1000"),
        (NeverFreesAQpn, Banked, Geometry(), "refused create_qp(qpn=8), but a new one accepts"),
        (IgnoresClaims, Banked, Geometry(), "NotAllocatedError"),
        (IgnoresClaims, Banked, None, "NotAllocatedError"),
        (NeedsACq, Banked, None, "create_qp(ctx=None, type='UD', send_cq=None, recv_cq=None,"),
    ],
)
def test_faults_of_strategies_have_short_reports_and_their_twins_pass(
    fault, base, geometry, message
):
    with pytest.raises(AssertionError) as caught:
        check_strategy(type("Faulty", (fault, base), {}), geometry=geometry)
    assert message in str(caught.value)
    assert len("\n".join(caught.value.__notes__).splitlines()) <= 8
    check_strategy(base, geometry=geometry, max_examples=5)


def test_a_fault_that_only_teardown_shows_after_some_steps_has_no_padding():
    class LeaksAClaim(Banked):
        def claim_qpn(self, qpn, request):
            super().claim_qpn(qpn, request)
            self.claimed = qpn

        def free_qpn(self, qpn):
            if vars(self).get("claimed") != qpn:
                super().free_qpn(qpn)

    with pytest.raises(AssertionError, match="a QPN has leaked") as caught:
        check_strategy(LeaksAClaim)
    assert len("\n".join(caught.value.__notes__).splitlines()) <= 8


class KeepsTheLatestBack(Banked):
    def free_qpn(self, qpn):
        (held := vars(self).setdefault("held", [])).append(qpn)
        if len(held) > 50:
            super().free_qpn(held.pop(0))


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [OwnCounts, KeepsTheLatestBack, "hns-context:free_mr=true"])
def test_no_false_alarm_on_a_real_geometry(strategy):
    check_strategy(strategy, geometry=Geometry(), time_wait=1, max_examples=10)
