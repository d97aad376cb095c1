from statistics import geometric_mean

import pytest
from hypothesis import given

from bankalloc.sim import Device, Geometry, replay
from bankalloc.study import compare
from bankalloc.testing import traces
from tests.support import RECORDINGS

TEN = [*RECORDINGS, "mpi", "perftest-jobs", "servers", "storage"]


def test_it_beats_the_driver_on_the_recordings_and_keeps_its_affinity():
    pairs = list(zip(compare(TEN, ["adaptive"]), compare(TEN, ["hns-context"]), strict=True))
    ratios = [ours.imbalance / theirs.imbalance for ours, theirs in pairs]
    assert len(ratios) == 10
    assert geometric_mean(ratios) <= 0.75
    assert max(ratios) <= 1.05
    assert all(ours.affinity >= theirs.affinity - 0.01 for ours, theirs in pairs)


def test_with_a_slack_of_1_it_is_as_even_as_banked_at_twice_the_affinity():
    ours, banked = compare(TEN, ["adaptive:slack=1"]), compare(TEN, ["banked"])
    ratios = [a.imbalance / b.imbalance for a, b in zip(ours, banked, strict=True)]
    assert geometric_mean(ratios) <= 1.03
    assert sum(result.affinity for result in ours) >= 2 * sum(result.affinity for result in banked)


@pytest.mark.parametrize(("slack", "kept"), [(1, 20), (1.1, 22), (2, 40), (4, 80)])
def test_slack_bounds_a_bank_exactly(slack, kept):
    device = Device(f"adaptive:slack={slack}")
    cq = device.create_cq()
    for _ in range(80):
        device.create_qp(send_cq=cq)
    assert sum(device.qp_loads[:2]) == kept


def test_cqs_stay_together_until_their_context_has_load():
    device = Device("adaptive")
    ctx = device.open_context()
    send, recv = device.create_cq(ctx), device.create_cq(ctx)
    device.destroy_qp(device.create_qp(ctx, send_cq=send, recv_cq=recv))
    third = device.create_cq(ctx)
    device.create_qp(ctx, send_cq=third)
    later = [device.create_cq(ctx) for _ in range(2)]
    assert [cq.bank for cq in (send, recv, third, *later)] == [0, 0, 0, 1, 1]
    assert device.create_cq(device.open_context()).bank == 2


def test_the_kernels_cqs_go_two_by_two():
    device = Device("adaptive")
    assert [device.create_cq().bank for _ in range(5)] == [0, 0, 1, 1, 2]
    device.create_qp()
    assert device.create_cq().bank == 3


def test_a_context_that_shares_one_old_cq_loses_affinity_only_once():
    device = Device("adaptive")
    ctx = device.open_context()
    shared = device.create_cq(ctx)
    qps = [device.create_qp(ctx, send_cq=device.create_cq(ctx), recv_cq=shared) for _ in range(9)]
    assert sum(qp.send_cq.bank != shared.bank for qp in qps) == 1


@pytest.mark.parametrize("strategy", ["adaptive", "adaptive:slack=1.5"])
@given(events=traces())
def test_it_never_refuses_while_a_number_is_free(strategy, events):
    device = Device(strategy, Geometry(num_qps=13, num_cqs=5, reserved_qps=3))
    for outcome in replay(events, device):
        if outcome.status == "ENOSPC":
            is_qp = outcome.event.op == "create_qp"
            assert sum(device.qp_loads if is_qp else device.cq_loads) == (10 if is_qp else 5)
