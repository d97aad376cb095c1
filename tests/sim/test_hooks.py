import copy

import pytest

from bankalloc.sim import Device, Hooks, QpRequest
from bankalloc.sim._hooks import HOOK_NAMES
from tests.sim.support import FirmwareError, Spy, fail

for hook in HOOK_NAMES:
    setattr(Spy, hook, lambda self, *arguments, hook=hook: self.fired(hook, *arguments))


@pytest.fixture
def device():
    return Device("hns-context", hooks=Spy())


def test_hooks_fire_in_order_with_their_arguments(device):
    ctx = device.open_context()
    cq = device.create_cq(ctx)
    qp = device.create_qp(ctx, "UD", cq, None, 3, 2)
    assert device.close_context(ctx) == [qp, cq]
    assert device.hooks.calls == [
        ("pre_open_context",),
        ("post_open_context", ctx),
        ("pre_create_cq", ctx),
        ("post_create_cq", cq),
        ("pre_create_qp", QpRequest(ctx, "UD", cq, None, 3, 2)),
        ("post_create_qp", qp),
        ("pre_close_context", ctx),
        ("pre_destroy_qp", qp),
        ("post_destroy_qp", qp),
        ("pre_destroy_cq", cq),
        ("post_destroy_cq", cq),
        ("post_close_context", ctx),
    ]


@pytest.mark.parametrize(("hook", "next_qpn"), [("pre_create_qp", 8), ("post_create_qp", 16)])
def test_only_a_rollback_leaves_the_cursor_moved(device, hook, next_qpn):
    device.hooks.plan[hook] = fail
    with pytest.raises(FirmwareError):
        device.create_qp()
    assert not device.qps
    assert device.create_qp().qpn == next_qpn


def test_a_context_that_is_rolled_back_holds_no_bank(device):
    device.hooks.plan["post_open_context"] = fail
    with pytest.raises(FirmwareError):
        device.open_context()
    assert device.create_cq(device.open_context()).bank == 0


@pytest.mark.parametrize(
    ("hook", "left"),
    [
        ("pre_close_context", 3),
        ("pre_destroy_qp", 3),
        ("post_destroy_qp", 2),
        ("pre_destroy_cq", 1),
    ],
)
def test_a_close_that_fails_can_be_repeated(device, hook, left):
    ctx = device.open_context()
    cq = device.create_cq(ctx)
    held = [device.create_qp(ctx, send_cq=cq), device.create_qp(ctx, send_cq=cq), cq]
    device.hooks.plan[hook] = fail
    with pytest.raises(FirmwareError):
        device.close_context(ctx)
    assert device.close_context(ctx) == held[-left:]


def test_a_hook_may_read_and_copy_the_device_but_not_change_it(device):
    copies = []
    device.hooks.plan["post_create_qp"] = lambda: copies.append(copy.deepcopy(device))
    device.create_qp()
    assert copies[0].create_qp().qpn == 9
    device.hooks.plan["post_create_qp"] = device.create_cq
    with pytest.raises(RuntimeError, match="not change it"):
        device.create_qp()
    assert (list(device.qps), list(device.cqs)) == ([8], [])


def test_hooks_that_would_wait_are_refused():
    class Yields(Hooks):
        def pre_create_qp(self, request):
            yield

    class Awaits(Hooks):
        async def post_destroy_cq(self, cq):
            pass

    for hooks in (Yields(), Awaits()):
        with pytest.raises(TypeError, match="cannot wait"):
            Device(hooks=hooks)
    with pytest.raises(TypeError, match="instance"):
        Device(hooks=Spy)
