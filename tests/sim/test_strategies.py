import pickle
from itertools import chain
from statistics import geometric_mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bankalloc import InUseError, NoSpaceError
from bankalloc.sim import STRATEGIES, Banked, Device, Geometry, QpRequest, replay
from bankalloc.study import compare
from bankalloc.testing import traces
from tests.support import RECORDINGS


def exhaust(create):
    made = []
    try:
        while True:
            made.append(create())
    except NoSpaceError as error:
        return made, str(error)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("reserved", [2, 3, 7, 8, 9, 24, 36, 37])
def test_every_number_can_be_freed_and_handed_out_again(strategy, reserved):
    device = Device(strategy, Geometry(num_qps=37, reserved_qps=reserved))
    for _ in range(3):
        qps, _ = exhaust(device.create_qp)
        assert sorted(qp.qpn for qp in qps) == list(range(reserved, 37))
        for qp in qps:
            device.destroy_qp(qp)


def test_a_send_cq_in_bank_3_gives_what_a_real_host_gave():
    device = Device("hns-affinity")
    cq = [device.create_cq() for _ in range(4)][-1]
    assert cq.bank == 3
    assert [device.create_qp(send_cq=cq).qpn for _ in range(4)] == [14, 15, 22, 23]


def test_with_affinity_one_cq_reaches_a_quarter_of_the_device():
    device = Device("hns-affinity", Geometry(num_qps=65_536))
    cq = device.create_cq()
    qps, message = exhaust(lambda: device.create_qp(send_cq=cq))
    assert len(qps) == 16_382
    assert message == "no free ID in banks [0, 1]: 49146 free elsewhere"


def test_infinihost_capacities_are_reached_exactly():
    device = Device("banked", Geometry(65_536, 16_384, reserved_qps=24, reserved_cqs=128))
    assert len(exhaust(device.create_qp)[0]) == 65_512
    assert len(exhaust(device.create_cq)[0]) == 16_256


@pytest.mark.parametrize(
    ("strategy", "qpns"),
    [("banked", [8, 16, 24, 8]), ("cyclic", [8, 9, 10, 11]), ("ida", [8, 8, 8, 8])],
)
def test_a_create_and_destroy_loop(strategy, qpns):
    device = Device(strategy, Geometry(num_qps=32))
    for qpn in qpns:
        qp, cq = device.create_qp(), device.create_cq()
        assert (qp.qpn, cq.cqn) == (qpn, 0)
        device.destroy_qp(qp)
        device.destroy_cq(cq)


@pytest.mark.parametrize("strategy", ["hns-affinity", "hns-context", "hns-limit-bank", "paired"])
def test_affinity_needs_a_whole_number_of_qp_banks_for_each_cq_bank(strategy):
    with pytest.raises(ValueError, match=r"needs .* CQ banks, not 8 and 3"):
        Device(strategy, Geometry(cq_banks=3))


@pytest.mark.parametrize("strategy", ["hns-limit-bank", "hns-context:free_mr=true"])
def test_what_describes_particular_hardware_needs_its_banks(strategy):
    with pytest.raises(ValueError, match="needs 8 QP banks and 4 CQ banks, not 16 and 8"):
        Device(strategy, Geometry(qp_banks=16, cq_banks=8))


@pytest.mark.parametrize("strategy", ["hns-affinity", "hns-context", "paired", "adaptive"])
@pytest.mark.parametrize(("qp_banks", "cq_banks"), [(16, 4), (16, 8), (6, 2), (5, 5), (3, 1)])
def test_at_any_ratio_a_cq_has_its_own_qp_banks_and_all_are_used(strategy, qp_banks, cq_banks):
    device, k = (
        Device(strategy, Geometry(qp_banks=qp_banks, cq_banks=cq_banks)),
        qp_banks // cq_banks,
    )
    for _ in range(cq_banks):
        device = pickle.loads(pickle.dumps(device))
        cq = device.create_cq(ctx := device.open_context())
        banks = {device.create_qp(ctx, send_cq=cq).bank for _ in range(3 * k)}
        assert banks == set(range(k * cq.bank, k * cq.bank + k))
    assert device.cq_loads == (1,) * cq_banks


def test_a_subclass_keeps_its_own_context_banks_on_any_device():
    mine = type("Mine", (STRATEGIES["hns-context"],), {"context_banks": (0, 1, 2, 3)})
    device = Device(mine, Geometry(qp_banks=16, cq_banks=8))
    assert [device.create_cq(device.open_context()).bank for _ in range(5)] == [0, 1, 2, 3, 0]


def test_a_limited_qp_without_a_cq_goes_to_bank_1_or_6():
    device = Device("hns-limit-bank")
    assert [device.create_qp(type="UD").bank for _ in range(4)] == [1, 6, 1, 6]


@pytest.mark.parametrize("strategy", ["bitmap-scan", "shared-ida"])
@given(
    size=st.integers(2, 40),
    banks=st.integers(1, 9),
    reserved=st.integers(2, 11),
    steps=st.lists(st.none() | st.none() | st.integers(0, 40), min_size=30, max_size=120),
)
def test_counted_probes_are_those_of_a_real_scan(strategy, size, banks, reserved, steps):
    reserved = min(reserved, size)
    subject = STRATEGIES[strategy](Geometry(size, reserved_qps=reserved, qp_banks=banks))
    live, cursor = [], 0
    for step in steps:
        free = [n for n in chain(range(cursor, size), range(cursor)) if reserved <= n not in live]
        if step is not None and live:
            subject.free_qpn(live.pop(step % len(live)))
        elif free:
            taken = [n % banks for n in chain(range(reserved if banks == 8 else 0), live)]
            bank = min(sorted({n % banks for n in free}), key=taken.count)
            probes, qpn = next((p, n) for p, n in enumerate(free, 1) if n % banks == bank)
            assert (subject.alloc_qpn(QpRequest()), subject.probes) == (qpn, probes)
            live.append(qpn)
            cursor = qpn + 1 if strategy == "bitmap-scan" else 0
        else:
            with pytest.raises(NoSpaceError):
                subject.alloc_qpn(QpRequest())


def test_paired_is_better_balanced_than_hns_context_with_the_same_affinity():
    theirs, ours = (compare(RECORDINGS, [name]) for name in ("hns-context", "paired"))
    pairs = list(zip(ours, theirs, strict=True))
    assert geometric_mean(a.imbalance / b.imbalance for a, b in pairs) <= 0.9
    assert all((a.affinity, a.send_affinity) == (b.affinity, b.send_affinity) for a, b in pairs)


@given(traces())
def test_paired_never_refuses_while_a_number_is_free(events):
    device = Device("paired", Geometry(num_qps=13, num_cqs=5, reserved_qps=3))
    for outcome in replay(events, device):
        if outcome.status == "ENOSPC" and outcome.event.op == "create_qp":
            assert sum(device.qp_loads) == 10
        elif outcome.status == "ENOSPC":
            assert sum(device.cq_loads) == 5


def test_paired_pins_at_the_first_cq_and_forgets_at_close():
    device = Device("paired")
    _idle, first, second = (device.open_context() for _ in range(3))
    device.create_qp()  # Loads the pair of CQ bank 0.
    assert [device.create_cq(ctx).bank for ctx in (second, first, second)] == [1, 2, 1]
    assert device.create_cq().bank == 3
    device.close_context(second)
    assert device.create_cq(device.open_context()).bank == 1


def test_under_paired_a_kernel_qp_with_two_cqs_can_lose_affinity():
    device = Device("paired")
    qp = device.create_qp(send_cq=device.create_cq(), recv_cq=device.create_cq())
    assert qp.send_cq.bank == qp.bank // 2 != qp.recv_cq.bank


@pytest.mark.parametrize(
    ("number", "error", "message"),
    [
        (64, ValueError, "must be from 0 to 63, not 64"),
        (-1, ValueError, "must be from 0 to 63, not -1"),
        (3, InUseError, "3, is reserved"),
        (8, InUseError, "8, is already live"),
        (None, TypeError, "must be an integer"),
    ],
)
@pytest.mark.parametrize("kind", ["qp", "cq"])
def test_a_wrong_number_from_a_users_strategy_is_refused(kind, number, error, message):
    numbers = iter([8, number])

    class Faulty(Banked):
        def alloc_qpn(self, request):
            return next(numbers)

        alloc_cqn = alloc_qpn

    device = Device(Faulty, Geometry(64, 64, 8, 8))
    create = getattr(device, f"create_{kind}")
    create()
    with pytest.raises(error, match=f"{kind.upper()}N from strategy Faulty.* {message}"):
        create()
    assert [*device.qps, *device.cqs] == [8]


def test_what_is_no_strategy_is_refused():
    with pytest.raises(ValueError, match="unknown strategy 'best': use one of ida, cyclic"):
        Device("best")
    with pytest.raises(TypeError, match="by name or as a class"):
        Device(Banked(Geometry()))
    with pytest.raises(TypeError, match="repr is not a strategy: it lacks alloc_qpn, free_qpn"):
        Device(repr)


@pytest.mark.parametrize(
    "strategy", ["banked", "bitmap-scan", "shared-ida", "paired", "adaptive:slack=1"]
)
@pytest.mark.parametrize(
    "banks",
    [
        {"qp_banks": 16},
        {"cq_banks": 8},
        {"qp_bank_masks": [8], "cq_banks": 2},
        {"cq_bank_masks": [4, 8]},
    ],
)
def test_reserved_numbers_are_no_load_on_other_devices_than_hns(strategy, banks):
    geometry = Geometry(reserved_qps=2**19 + 11, reserved_cqs=3, **banks)
    device = Device(strategy, geometry)
    qps = [device.create_qp() for _ in range(geometry.qp_banks)]
    assert [qp.bank for qp in qps] == list(range(geometry.qp_banks))
    assert min(qp.qpn for qp in qps) >= geometry.reserved_qps
    assert device.create_cq().bank == 0


def test_reserved_numbers_do_not_decide_a_study_of_16_banks():
    devices = [Geometry(qp_banks=16, reserved_qps=count) for count in (8, 16)]
    results = compare(["storage-target"], ["paired", "optimum"], devices)
    assert [r.imbalance for r in results[:2]] == [r.imbalance for r in results[2:]]
    assert round(results[0].imbalance, 2) == 1.07


def test_round_robin_ignores_loads_passes_a_full_bank_over_and_turns_when_it_refuses():
    device = Device("round-robin", Geometry(8, reserved_qps=2, qp_banks=3), time_wait=1)
    qps = [device.create_qp() for _ in range(6)]
    assert [qp.qpn for qp in qps] == [3, 4, 2, 6, 7, 5]
    with pytest.raises(NoSpaceError):
        device.create_qp()
    for qp in (qps[0], qps[2], qps[5]):
        device.destroy_qp(qp)
    device.advance(1)
    assert [device.create_qp().qpn for _ in range(3)] == [2, 5, 3]


@pytest.mark.parametrize("name", ["hns-affinity", "hns-context", "hns-limit-bank"])
def test_free_mr_takes_its_numbers_first_and_adds_no_load(name):
    device = Device(f"{name}:free_mr=true")
    assert list(device.strategy.qpns) == [8, 9, 16, 17, 24, 25, 32, 33]
    assert list(device.strategy.cqns) == [0]
    assert (sum(device.qp_loads + device.cq_loads), device.create_qp().qpn) == (0, 10)
    assert device.create_cq().cqn == (1 if name == "hns-affinity" else 4)
    with pytest.raises(ValueError, match="no room for free_mr"):
        Device(f"{name}:free_mr=true", Geometry(num_qps=32))
