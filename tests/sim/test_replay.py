import pytest
from hypothesis import given

from bankalloc import FormatError
from bankalloc.sim import STRATEGIES, Device, Event, Geometry, replay
from bankalloc.testing import traces

START = [
    Event("open_ctx", "a"),
    Event("create_cq", "a", "a"),
    Event("create_qp", "a", "a", send_cq="a"),
    Event("create_qp", "gsi", type="GSI"),
]
NO_ROOM = Geometry(8, 1, reserved_qps=8, reserved_cqs=1)


@pytest.mark.parametrize("geometry", [Geometry(), NO_ROOM], ids=["room", "no room"])
@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ([Event("destroy_qp", "b")], "unknown QP 'b'"),
        ([Event("destroy_qp", "a")] * 2, "unknown QP 'a'"),
        ([Event("close_ctx", "a"), Event("destroy_cq", "a")], "unknown CQ 'a'"),
        ([Event("destroy_cq", "a")], "CQ 'a' is still in use by QP 'a'"),
        ([Event("create_cq", "a")], "CQ 'a' is already live"),
        ([Event("create_cq", "b", "b")], "unknown context 'b'"),
        ([Event("create_qp", "b", recv_cq="a")], "CQ 'a' belongs to another context"),
        ([Event("create_qp", "b", type="gsi")], "port 1 already has a live GSI"),
        ([Event("create_qp", "b", port=0)], "port must be"),
        ([Event("modify_qp", "a")], "unknown op"),
    ],
)
def test_a_wrong_trace_is_wrong_whatever_was_refused(geometry, wrong, cause):
    with pytest.raises(FormatError, match=f"event {len(START + wrong)}: {cause}"):
        list(replay(START + wrong, Device(geometry=geometry)))


def test_what_was_refused_or_skipped_is_destroyed_in_silence():
    more = [Event("create_qp", "b"), Event("destroy_qp", "a"), Event("destroy_cq", "a")]
    outcomes = list(replay(START + more, Device(geometry=NO_ROOM)))
    assert [o.status for o in outcomes] == ["ok", "ENOSPC", "skipped", "ok", "ENOSPC", "ok", "ok"]
    assert not any(outcome.destroyed for outcome in outcomes)


def test_closing_a_context_ends_its_queues_and_frees_their_names():
    outcomes = list(replay([*START, Event("close_ctx", "a"), *START[:3]], Device()))
    assert outcomes[4].destroyed == (outcomes[2].created, outcomes[1].created)
    assert (outcomes[-1].number, outcomes[-1].bank) == (16, 0)


@given(traces())
def test_outcomes_account_for_all_that_is_live(events):
    for strategy in STRATEGIES:
        device, live = Device(strategy, Geometry(19, 6, 3)), set()
        for outcome in replay(events, device):
            live -= set(outcome.destroyed)
            if outcome.number is not None:
                live.add(outcome.created)
        assert live == {*device.qps.values(), *device.cqs.values()}
