"""Device under every strategy, with hooks that fail at random, against lists of what is live."""

from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bankalloc import InUseError, NoSpaceError, NotAllocatedError
from bankalloc.sim import STRATEGIES, Device, Geometry
from bankalloc.sim._hooks import HOOK_NAMES
from tests.sim.test_hooks import FirmwareError, Spy, fail

GEOMETRY = Geometry(num_qps=13, num_cqs=6, reserved_qps=3, reserved_cqs=1)
MAY_REFUSE_EARLY = ("hns-affinity", "hns-context", "hns-limit-bank")
PICK = st.integers(0, 20)


def failures(*calls):
    hooks = [hook for hook in HOOK_NAMES if hook.endswith(calls)]
    return st.sampled_from([None] * 2 * len(hooks) + hooks)


def choose(items, pick):
    return items[pick % len(items)]


class Lifetimes(RuleBasedStateMachine):
    def __init__(self, strategy):
        super().__init__()
        self.strategy = strategy
        self.device = Device(strategy, GEOMETRY, hooks=Spy())
        self.contexts, self.cqs, self.qps = [], [], []

    def attempt(self, failing, call, *arguments):
        self.device.hooks.plan = {failing: fail}
        try:
            return call(*arguments)
        except FirmwareError:
            return None

    def create(self, made, room, failing, call, *arguments):
        try:
            queue = self.attempt(failing, call, *arguments)
        except NoSpaceError:
            assert len(made) == room or self.strategy in MAY_REFUSE_EARLY
        else:
            assert (queue is None) == (failing is not None)
            made += filter(None, [queue])

    def destroy(self, made, queue, failing, call):
        self.attempt(failing, call, queue)
        if not (failing or "").startswith("pre"):
            made.remove(queue)
            with pytest.raises(NotAllocatedError):
                call(queue)

    @rule(failing=failures("open_context"))
    def open_context(self, failing):
        self.create(self.contexts, None, failing, self.device.open_context)

    @rule(pick=PICK, failing=failures("create_cq"))
    def create_cq(self, pick, failing):
        ctx = choose([*self.contexts, None], pick)
        self.create(self.cqs, 5, failing, self.device.create_cq, ctx)

    @rule(pick=PICK, type=st.sampled_from(["RC", "UD"]), failing=failures("create_qp"))
    def create_qps(self, pick, type, failing):
        cq = choose([*self.cqs, None], pick)
        for _ in range(1 + pick % 4):
            self.create(self.qps, 10, failing, self.device.create_qp, cq and cq.ctx, type, cq, cq)

    @precondition(lambda self: self.qps)
    @rule(pick=PICK, failing=failures("destroy_qp"))
    def destroy_qp(self, pick, failing):
        self.destroy(self.qps, choose(self.qps, pick), failing, self.device.destroy_qp)

    @precondition(lambda self: self.cqs)
    @rule(pick=PICK, failing=failures("destroy_cq"))
    def destroy_cq(self, pick, failing):
        cq = choose(self.cqs, pick)
        if any(qp.send_cq is cq for qp in self.qps):
            with pytest.raises(InUseError):
                self.device.destroy_cq(cq)
        else:
            self.destroy(self.cqs, cq, failing, self.device.destroy_cq)

    @precondition(lambda self: self.contexts)
    @rule(pick=PICK, failing=failures("close_context", "destroy_qp", "destroy_cq"))
    def close_context(self, pick, failing):
        ctx = choose(self.contexts, pick)
        held = [queue for queue in self.qps + self.cqs if queue.ctx is ctx]
        self.device.hooks.calls.clear()
        assert self.attempt(failing, self.device.close_context, ctx) in (None, held)
        gone = [target for hook, target in self.device.hooks.calls if hook.startswith("post")]
        assert gone == [*held, ctx][: len(gone)]
        for made in (self.contexts, self.cqs, self.qps):
            made[:] = [each for each in made if each not in gone]

    @invariant()
    def the_books_agree(self):
        device = self.device
        assert list(device.qps.items()) == [(qp.qpn, qp) for qp in self.qps]
        assert list(device.cqs.items()) == [(cq.cqn, cq) for cq in self.cqs]
        assert Counter(dict(enumerate(device.qp_loads))) == Counter(n % 8 for n in device.qps)
        assert Counter(dict(enumerate(device.cq_loads))) == Counter(n % 4 for n in device.cqs)

    def teardown(self):
        """No number has leaked: all that are not live can still be had."""
        self.device.hooks.plan = {}
        for _ in range(10 - len(self.qps)):
            self.device.create_qp()
        for _ in range(0 if self.strategy in MAY_REFUSE_EARLY else 5 - len(self.cqs)):
            self.device.create_cq()


@pytest.mark.hypothesis
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_books_stay_right_whatever_fails(strategy):
    fewer = settings(max_examples=settings().max_examples // 2)
    run_state_machine_as_test(lambda: Lifetimes(strategy), settings=fewer)
