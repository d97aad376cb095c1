"""The kit's `DeviceMachine`, with more rules that check `Device` itself."""

import pickle
from collections import Counter
from operator import attrgetter

import pytest
from hypothesis import settings
from hypothesis.stateful import invariant, precondition, rule

from bankalloc import InUseError, NotAllocatedError
from bankalloc.sim import Device, replay
from bankalloc.testing import DeviceMachine


class DeviceRules(DeviceMachine):
    strategy, time_wait, refuses_early = "adaptive", 2, False

    def __init__(self):
        super().__init__()
        device = self.device
        self.device = Device(
            self.strategy, device.geometry, hooks=device.hooks, time_wait=2, record=True
        )

    @precondition(attrgetter("device.qps"))
    @rule()
    def a_destroyed_qp_is_refused_and_its_cq_was_busy(self):
        qp = next(iter(self.device.qps.values()))
        if qp.send_cq:
            with pytest.raises(InUseError):
                self.device.destroy_cq(qp.send_cq)
        self.device.destroy_qp(qp)
        with pytest.raises(NotAllocatedError):
            self.device.destroy_qp(qp)

    @precondition(attrgetter("device.contexts"))
    @rule()
    def a_close_returns_the_contexts_qps_and_then_its_cqs(self):
        device, ctx = self.device, next(iter(self.device.contexts.values()))
        held = [queue for queue in (*device.qps.values(), *device.cqs.values()) if queue.ctx is ctx]
        assert device.close_context(ctx) == held

    @rule()
    def go_on_with_a_pickle(self):
        self.device = pickle.loads(pickle.dumps(self.device))

    @invariant()
    def the_loads_and_the_strategy_agree_with_what_is_live(self):
        device = self.device
        assert Counter(dict(enumerate(device.qp_loads))) == Counter(n % 8 for n in device.qps)
        assert Counter(dict(enumerate(device.cq_loads))) == Counter(n % 4 for n in device.cqs)
        assert (set(device.strategy.qpns), set(device.strategy.cqns)) == (
            set(device.qps),
            set(device.cqs),
        )
        assert device.strategy.qpns.retired == len(device.waiting)

    def teardown(self):
        played = Device(self.strategy, self.device.geometry, time_wait=2)
        list(replay(self.device.events, played))
        assert (set(played.qps), set(played.cqs)) == (set(self.device.qps), set(self.device.cqs))
        super().teardown()


TestDevice = DeviceRules.TestCase
TestDevice.settings = settings(stateful_step_count=30)
