"""Fixed sizes, refused blocks, real devices and reports. Each fault has a twin that must pass."""

import threading
from random import Random

import pytest

from bankalloc import NoSpaceError
from bankalloc.sim import Banked, Geometry
from bankalloc.testing import check_strategy
from tests.support import check_small
from tests.testing.planted import CountsLiveIdsIn12Bits, Mended
from tests.testing.test_real_faults import UNBANKED, assert_tells_apart, report, slow

PLAIN = UNBANKED | {"num_banks": 1}


class Table(Mended):
    """Its search goes on from the lowest ID that may be free, so a large one fills quickly."""

    lowest = 0

    def search(self, id):
        found = super().search(max(id, self.lowest))
        self.lowest = found if id <= max(self.lowest, self.reserved) else self.lowest
        return found

    def unmark(self, id):
        self.lowest = min(self.lowest, id)
        super().unmark(id)

    def alloc_block(self, count):
        start = self.search(self.reserved)
        while (end := start + count) <= self.size:
            if not any(map(self.is_live, range(start, end))):
                return [self.mark(id) for id in range(start, end)]
            start = self.search(start + 1)
        self.refused()
        raise NoSpaceError

    def refused(self):
        pass


def test_the_hint_names_size_and_every_geometry_then_has_it():
    seen = set()

    def fixed(*geometry):
        seen.add(geometry)
        return Table(300, 1, geometry[2])

    assert "size=N" in report(fixed)
    assert "size=N" in report(fixed, reserved=0)
    seen.clear()
    check_small(fixed, **UNBANKED, size=300, reserved=2, threads=2)
    assert seen == {(300, banks, 2) for banks in (1, 3, 4, 8)}


@pytest.mark.parametrize("size", [3000, 2**17 + 9, slow(2**20)])
def test_a_table_of_a_fixed_size_is_filled(size):
    class LosesTheLast(Table):
        def __init__(self, size, num_banks, reserved):
            super().__init__(size - 1, num_banks, reserved)

    assert_tells_apart(report(LosesTheLast, **PLAIN, size=size, reserved=1), LosesTheLast, Table)
    if size < 2**17:
        check_small(Table, **PLAIN, size=size, reserved=1)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 2**20 + 1, "reserved": 0},
        {"max_size": 2**24, "reserved": 1},
        {"geometries": [(9, 1, 0), (2**21, 1, 0)]},
    ],
)
def test_a_table_too_large_to_fill_is_refused_before_anything_runs(options):
    with pytest.raises(ValueError, match=r"fills at most 2\*\*20 IDs.*fill=False"):
        check_small(lambda *_: 1 / 0, **PLAIN, **options)


def test_without_a_fill_such_a_table_passes(monkeypatch):
    monkeypatch.setattr("bankalloc.testing._cases._MAX_FILLED", 5000)  # Only for speed.
    check_small(Table, **PLAIN, size=2**20 + 1, reserved=0, fill=False)


@pytest.mark.parametrize(
    "options", [{"geometries": [(6000, 1, 0)]}, {"max_size": 6000, "reserved": 0}]
)
def test_every_table_that_is_asked_for_is_filled(monkeypatch, options):
    monkeypatch.setattr("bankalloc.testing._cases._MAX_FILLED", 5000)  # Only for speed.
    text = report(lambda size, *rest: Table(min(size, 5999), *rest), **PLAIN | options)
    assert text.startswith("alloc() raised NoSpaceError() with 1 free")


@pytest.mark.parametrize(
    "wrong",
    [
        {},
        {"reserved": 9},
        {"reserved": 0, "max_size": 9},
        {"reserved": 0, "geometries": [(9, 1, 0)]},
    ],
)
def test_size_needs_reserved_and_nothing_that_contradicts_it(wrong):
    with pytest.raises(ValueError, match=r"^size"):
        check_small(Table, size=9, **wrong)


class FreesItsLastPort(Table):
    """A refused block is rolled back, which frees the last port if a block holds that."""

    last_by_block = False

    def alloc_block(self, count):
        ids = super().alloc_block(count)
        self.last_by_block |= ids[-1] == 4999
        return ids

    def refused(self):
        if self.last_by_block and self.is_live(4999) and self.count == self.size - self.reserved:
            self.unmark(4999)


@pytest.mark.parametrize(
    "options",
    [{"max_size": 5000}, {"max_size": 5000, "reserved": 1024}, {"size": 5000, "reserved": 1024}],
)
def test_a_block_that_is_refused_at_the_top_of_a_table_full_of_blocks(options):
    options = PLAIN | options | {"calls": ["alloc_block"]}
    text = report(FreesItsLastPort, **options)
    assert_tells_apart(text, FreesItsLastPort, Table)
    assert len(text.splitlines()) < 20
    check_small(Table, **options)


def test_a_fault_after_a_long_fill_has_a_short_report():
    class LosesAHighId(Table):
        def free(self, id):
            return None if id == 4000 and self.is_live(id) else super().free(id)

    text = report(LosesAHighId, **PLAIN, size=4100, reserved=0)
    assert len(text.splitlines()) <= 12
    assert "random" not in text


def test_a_counter_that_overflows_has_a_short_report():
    text = report(CountsLiveIdsIn12Bits, **PLAIN, size=4200, reserved=1)
    assert text.splitlines()[-3:-1] == ["for n in range(4096):", "    a.alloc()"]


def test_a_report_says_that_an_allocator_is_random():
    random = Random(1)

    class Sometimes(Table):
        def free(self, id):
            return None if self.is_live(id) and random.random() < 0.3 else super().free(id)

    assert "seems to be random" in report(Sometimes)


class FreesWhole(Table):
    def alloc_block(self, count):
        with self.lock:
            ids = super().alloc_block(count)
            vars(self).setdefault("blocks", {}).update(dict.fromkeys(ids, ids))
            return ids

    def free(self, id):
        assert id not in vars(self).get("blocks", ()), "a part of a block"
        super().free(id)

    def free_many(self, ids):
        assert vars(self).get("blocks", {}).keys().isdisjoint(ids), "a part of a block"
        super().free_many(ids)


class HasFreeBlock(FreesWhole):
    def free_block(self, first, count):
        with self.lock:
            assert self.blocks[first] == list(range(first, first + count))
            for id in range(first, first + count):
                del self.blocks[id]
                self.unmark(id)


def test_a_block_is_freed_whole_if_the_allocator_has_free_block():
    class LeaksItsLast(HasFreeBlock):
        def free_block(self, first, count):
            super().free_block(first, count)
            if count > 2:
                self.mark(first + count - 1)

    assert "only whole, give it that method" in report(FreesWhole, **PLAIN, calls=None)
    check_small(HasFreeBlock, **PLAIN, calls=None, threads=3)
    assert_tells_apart(report(LeaksItsLast, calls=["alloc_block"]), LeaksItsLast, HasFreeBlock)


@pytest.mark.parametrize("call", ["alloc", "alloc_many"])
def test_under_threads_a_result_that_is_no_integer_is_a_fault(call):
    def wrong(self, *count):
        result = getattr(Mended, call)(self, *count)
        return result if threading.current_thread() is main else 1.5

    main, cls = threading.current_thread(), type("Wrong", (Mended,), {call: wrong})
    assert "and not integers" in report(cls, threads=2, calls=["alloc_many"])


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


class OwnCounts(Banked):
    """It would fail after a claim, so it says that it has none."""

    claim_qpn = None

    def alloc_qpn(self, request):
        vars(self).setdefault("mine", set()).add(qpn := super().alloc_qpn(request))
        return qpn

    def free_qpn(self, qpn):
        self.mine.remove(qpn)
        super().free_qpn(qpn)


class KeepsTheLatestBack(Banked):
    def free_qpn(self, qpn):
        (held := vars(self).setdefault("held", [])).append(qpn)
        if len(held) > 50:
            super().free_qpn(held.pop(0))


@pytest.mark.parametrize("strategy", [OwnCounts, KeepsTheLatestBack, "hns-context:free_mr=true"])
def test_no_false_alarm_on_a_real_geometry(strategy):
    check_strategy(strategy, geometry=Geometry(), time_wait=1, max_examples=10)
