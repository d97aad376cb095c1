import copy
import pickle
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from bankalloc import BankAllocator, InUseError, NotAllocatedError
from bankalloc.formats import read_trace
from bankalloc.sim import STRATEGIES, Device, Geometry, replay
from tests import subclasses
from tests.sim.support import carry_on
from tests.support import DATA


def test_defaults():
    device = Device()
    assert device.geometry == Geometry(2**20, 2**20, 8, 0, 8, 4)
    qp = device.create_qp()
    assert (qp.qpn, qp.ctx, qp.type, qp.send_cq, qp.max_send_sge, qp.port) == (
        8,
        None,
        "RC",
        None,
        1,
        1,
    )
    assert repr(device) == "<Device hns_0: banked, 1 QPs, 0 CQs>"


@pytest.mark.parametrize(
    "wrong",
    [
        {"num_qps": 2**24 + 1},
        {"num_cqs": 0},
        {"reserved_qps": 1},
        {"reserved_cqs": 2**21},
        {"qp_banks": 0},
    ],
)
def test_a_senseless_geometry_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Geometry(**wrong)


def test_numpy_integers_become_plain_ones():
    assert type(Geometry(num_qps=np.int16(64)).num_qps) is int
    device = Device()
    device.create_qp(type="gsi", port=np.uint8(2))
    assert list(device.qps) == [2 << 24 | 1]


def test_the_mappings_are_live_and_read_only():
    device = Device()
    qps, cqs = device.qps, device.cqs
    qp, cq = device.create_qp(), device.create_cq()
    assert (dict(qps), dict(cqs)) == ({8: qp}, {0: cq})
    with pytest.raises(TypeError):
        qps[9] = qp


def test_each_port_has_one_gsi_and_one_smi_qp_that_add_no_load():
    device = Device()
    qps = [device.create_qp(type=type, port=port) for port in (1, 2) for type in ("SMI", "GSI")]
    assert [qp.qpn for qp in qps] == [0, 1, 0, 1]
    assert list(device.qps) == [0, 1, 2 << 24, 2 << 24 | 1]
    assert device.qp_loads == (0,) * 8
    with pytest.raises(InUseError, match="port 2 already has a live GSI"):
        device.create_qp(type="GSI", port=2)
    device.destroy_qp(qps[3])
    assert device.create_qp(type="GSI", port=2).qpn == 1


@pytest.mark.parametrize(
    "wrong", [{"type": "XX"}, {"port": 0}, {"port": 256}, {"max_send_sge": -1}]
)
def test_a_senseless_qp_is_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Device().create_qp(**wrong)


def test_a_cq_is_busy_until_its_last_qp_goes():
    device = Device()
    cq = device.create_cq()
    for qp in [device.create_qp(send_cq=cq, recv_cq=cq), device.create_qp(recv_cq=cq)]:
        with pytest.raises(InUseError, match="CQ 0 is in use by"):
            device.destroy_cq(cq)
        device.destroy_qp(qp)
    device.destroy_cq(cq)
    assert not device.cqs


def populate(device):
    ctx = device.open_context()
    return ctx, device.create_cq(ctx), device.create_qp(ctx)


@pytest.mark.parametrize("stale", [True, False], ids=["stale", "foreign"])
def test_an_object_that_shares_a_number_with_a_live_one_is_still_refused(stale):
    device = Device("ida")
    ctx, cq, qp = populate(device if stale else Device("ida"))
    if stale:
        device.close_context(ctx)
    mine, *_ = populate(device)
    assert (list(device.cqs), list(device.qps)) == ([cq.cqn], [qp.qpn])
    for call in (
        lambda: device.destroy_qp(qp),
        lambda: device.destroy_cq(cq),
        lambda: device.close_context(ctx),
        lambda: device.create_cq(ctx),
        lambda: device.create_qp(ctx),
        lambda: device.create_qp(mine, recv_cq=cq),
    ):
        with pytest.raises(NotAllocatedError):
            call()
    assert len(device.close_context(mine)) == 2


def test_a_number_is_not_an_object():
    device = Device()
    with pytest.raises(TypeError, match="expected a Qp"):
        device.destroy_qp(device.create_qp().qpn)
    with pytest.raises(TypeError, match="kernel"):
        device.close_context(None)


def test_a_qp_cannot_use_another_contexts_cq():
    device = Device()
    one, two = device.open_context(), device.open_context()
    for owner, user in [(one, two), (one, None), (None, one)]:
        with pytest.raises(ValueError, match="another context"):
            device.create_qp(user, send_cq=device.create_cq(owner))


@pytest.mark.parametrize("forgetful", [False, True])
def test_a_client_that_fails_to_connect_leaves_the_loads_as_they_were(forgetful):
    device = Device()
    populate(device)
    before = device.qp_loads, device.cq_loads
    ctx = device.open_context()
    send, recv = device.create_cq(ctx), device.create_cq(ctx)
    device.destroy_qp(device.create_qp(ctx, send_cq=send, recv_cq=recv))
    device.destroy_cq(send)
    if not forgetful:
        device.destroy_cq(recv)
    assert device.close_context(ctx) == [recv] * forgetful
    assert (device.qp_loads, device.cq_loads) == before


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_copies_and_stored_pickles_go_on_identically(strategy):
    device = Device(strategy, Geometry(256, 64))
    list(replay(islice(read_trace(DATA / "vectors" / "hns-wraparound.csv.gz"), 60), device))
    twins = [copy.copy(device), copy.deepcopy(device), pickle.loads(pickle.dumps(device))]
    for version in {"adaptive": [2], "round-robin": []}.get(strategy, [1, 2]):
        stored = pickle.loads((DATA / "stored" / f"devices-v{version}.pickle").read_bytes())
        twins += [copy.copy(stored[strategy]), stored[strategy]]
    assert {twin.qp_loads + twin.cq_loads for twin in twins} == {device.qp_loads + device.cq_loads}
    assert [carry_on(twin) for twin in twins] == [carry_on(device)] * len(twins)


def test_a_context_knows_its_process():
    ctx = Device().open_context(pid=7, comm="job")
    assert (ctx.pid, ctx.comm, repr(ctx)) == (7, "job", "Context(id=0)")


def test_the_objects_say_that_they_are_immutable():
    for each in populate(Device()):
        for name in ("note", "ctx"):
            with pytest.raises(AttributeError, match=f"cannot change '{name}'.*immutable"):
                setattr(each, name, 1)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_runs_on_masks_and_the_loads_are_true(strategy):
    geometry = Geometry(45, 9, qp_bank_masks=[8, 16, 32], cq_bank_masks=[2, 4])
    device = Device(strategy, geometry)
    cq = device.create_cq()
    for _ in range(37):
        qp = device.create_qp()
        assert qp.bank == qp.qpn >> 3
    assert device.qp_loads == copy.copy(device).qp_loads == (0, 8, 8, 8, 8, 5, 0, 0)
    assert cq.bank == cq.cqn >> 1 & 3


def test_masks_imply_a_geometrys_bank_counts():
    geometry = Geometry(qp_bank_masks=[8], cq_bank_masks=iter([1, 2, 4]))
    assert (geometry.qp_banks, geometry.cq_banks, geometry.cq_bank_masks) == (2, 8, (1, 2, 4))
    with pytest.raises(ValueError, match="qp_bank_masks gives 2 banks, but qp_banks is 8"):
        Geometry(qp_banks=8, qp_bank_masks=[8])


def test_a_geometrys_count_of_banks_is_a_plain_number_and_none_is_not_given():
    with pytest.raises(ValueError, match="but num_banks is 8"):
        BankAllocator(64, Geometry().qp_banks, bank_masks=[1])
    with pytest.raises(ValueError, match="but qp_banks is 8"):
        replace(Geometry(), qp_bank_masks=[8, 16])
    masked = replace(Geometry(), qp_banks=None, qp_bank_masks=[8, 16])
    assert masked == Geometry(qp_banks=4, qp_bank_masks=(8, 16))
    assert (type(masked.qp_banks), masked.cq_banks) == (int, 4)


class Slotted(Device):
    __slots__ = ("__private", "port", "unset")

    def __init__(self):
        super().__init__()
        self.port, self.__private = [1], 2


def test_a_copy_keeps_a_subclasss_slots():
    original = Slotted()
    for twin in (copy.copy(original), pickle.loads(pickle.dumps(original))):
        assert (twin.port, twin._Slotted__private, hasattr(twin, "unset")) == ([1], 2, False)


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
