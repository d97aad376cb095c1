"""What a simulator needs beyond the six calls: contexts, chosen QPNs and a record."""

from dataclasses import asdict

import pytest
from hypothesis import given

from bankalloc import InUseError
from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import STRATEGIES, Device, Event, Geometry, replay
from bankalloc.testing import traces
from tests import subclasses
from tests.sim.test_hooks import FirmwareError, Spy, fail


def test_contexts_is_a_live_read_only_view():
    device = Device()
    view, first, second = device.contexts, device.open_context(), device.open_context()
    device.close_context(first)
    assert dict(view) == {1: second}
    with pytest.raises(TypeError):
        view[0] = first


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_chosen_qpn_is_taken_counted_and_given_back(strategy):
    device = Device(strategy, Geometry(num_qps=24), time_wait=1)
    moved = device.create_qp(send_cq=device.create_cq(), qpn=13)
    assert (moved.qpn, moved.bank, device.qp_loads[5]) == (13, 5, 1)
    others = [device.create_qp().qpn for _ in range(15)]
    assert sorted([13, *others]) == list(range(8, 24))
    for qpn, state in [(13, "already live"), (7, "reserved")]:
        with pytest.raises(InUseError, match=f"^QPN {qpn} is {state}$"):
            device.create_qp(qpn=qpn)
    device.destroy_qp(moved)
    with pytest.raises(InUseError, match="waiting"):
        device.create_qp(qpn=13)
    device.advance(1)
    assert device.create_qp().qpn == 13


def test_a_qpn_that_cannot_be_chosen_is_named():
    with pytest.raises(TypeError, match=r"FromNothing cannot take a chosen QPN.*claim_qpn"):
        Device(subclasses.FromNothing).create_qp(qpn=9)
    with pytest.raises(ValueError, match="qpn must be from 0 to 1048575"):
        Device().create_qp(qpn=2**20)
    with pytest.raises(ValueError, match="a GSI QP is always number 1"):
        Device().create_qp(type="GSI", qpn=9)
    with pytest.raises(InUseError):
        Device("hns-affinity:free_mr=true").create_qp(qpn=9)
    assert Device().create_qp(type="GSI", qpn=1).special


def test_the_record_has_what_succeeded_with_the_clock(tmp_path):
    device = Device(hooks=Spy(), record=True)
    ctx = device.open_context(pid=7, comm="job")
    device.advance(1.5)
    qp = device.create_qp(ctx, "ud", device.create_cq(ctx), None, 2, 3, qpn=77)
    for hook, call in [
        ("post_create_qp", device.create_qp),
        ("pre_destroy_qp", lambda: device.destroy_qp(qp)),
        ("post_destroy_qp", lambda: device.destroy_qp(qp)),
    ]:
        device.hooks.plan = {hook: fail}
        with pytest.raises(FirmwareError):
            call()
    device.close_context(ctx)
    expected = [
        Event("open_ctx", "c0", time=0, pid=7, comm="job"),
        Event("create_cq", "cq0", "c0", time=1.5),
        Event(
            "create_qp", "qp77", "c0", "UD", "cq0", None, 2, 3, time=1.5, qpn=77, qpn_pinned=True
        ),
        Event("create_qp", "rolled-back", time=1.5, qpn=8),
        Event("destroy_qp", "rolled-back", time=1.5),
        Event("destroy_qp", "qp77", time=1.5),
        Event("destroy_cq", "cq0", time=1.5),
        Event("close_ctx", "c0", time=1.5),
    ]
    assert list(map(asdict, device.events)) == list(map(asdict, expected))
    write_trace(device.events, tmp_path / "a.csv")
    assert list(read_trace(tmp_path / "a.csv")) == expected


@given(traces())
def test_a_record_plays_back_to_the_same_numbers(trace):
    def created(trace, device):
        return [o.number for o in replay(trace, device) if o.created]

    first, second = Device("hns-context", record=True), Device("hns-context")
    assert created(trace, first) == created(first.events, second)
    assert (list(second.qps), second.events) == (list(first.qps), [])
