"""Faults of real sizes, further calls, races and hangs. Each has a twin that must pass."""

import sys
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from bankalloc import BankAllocator, Ida, NoSpaceError
from bankalloc.testing import ReferenceAllocator
from tests.support import check_small
from tests.testing import planted
from tests.testing.faulty import Right
from tests.testing.planted import PLANTED, Mended
from tests.testing.reported import antrea_block_marks, idr_bit_30, mqtt_wrap_16

UNBANKED = {"balanced": False, "max_examples": 1}
BANKED_CALLS = ["claim", "alloc_block", "alloc_many", "free_many", "among"]


def report(factory, **options):
    with pytest.raises(AssertionError) as caught:
        check_small(factory, **UNBANKED | options)
    return str(caught.value)


def assert_tells_apart(text, faulty, mended):
    script = text.partition("\n\n")[2]
    assert len(script.splitlines()) < 100
    with pytest.raises((Exception, pytest.fail.Exception)):
        exec(script, {faulty.__name__: faulty})
    exec(script, {faulty.__name__: mended})


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "cls",
    [
        slow(cls) if "max_size" in cls.needs and cls is not planted.TruncatesAFreeTo24Bits else cls
        for cls in PLANTED
    ],
    ids=lambda cls: cls.__name__,
)
def test_each_planted_fault_is_caught(cls):
    text = report(cls, **cls.needs)
    if "threads" in cls.needs:
        assert text.startswith(f"With 4 threads on {cls.__name__}(")
    elif cls is planted.OverflowsAtTheTop:  # A negative ID is a refusal, but it has been counted.
        assert "== -2147483648" in text
    else:
        assert_tells_apart(text, cls, Mended)


@pytest.mark.slow
def test_their_mended_twin_passes_everything():
    calls = ["claim", "alloc_block", "alloc_many", "free_many", "alloc_range"]
    check_small(Mended, **UNBANKED, **planted.LARGE, calls=calls, fill=False)  # It scans from 0.
    check_small(Mended, **UNBANKED, max_size=69_632, calls=calls, threads=4, timeout=600)
    check_small(Mended, **UNBANKED, calls=calls, reuse="lowest", geometries=[(40, 1, 0)])


@pytest.mark.slow
@pytest.mark.parametrize("module", [antrea_block_marks, idr_bit_30, mqtt_wrap_16])
def test_faults_from_public_bug_reports(module):
    options = {"max_size": 2**31, "calls": ["alloc_block"] * (module is antrea_block_marks)}
    assert_tells_apart(report(module.Faulty, **options), module.Faulty, module.Fixed)
    check_small(module.Fixed, **UNBANKED, **options, fill=False)  # Some scan from 0.


def test_a_report_finds_the_trigger():
    assert "Faulty(1073741825, 1, 1073741824)" in report(idr_bit_30.Faulty, max_size=2**31)


@pytest.mark.slow
def test_a_report_folds_its_runs():
    assert "):\n    a.free(a.alloc())\n" in report(mqtt_wrap_16.Faulty, max_size=2**16, fill=False)


@pytest.mark.parametrize(
    ("reuse", "masks"),
    [("cyclic", None), slow("lowest", None), slow("cyclic", (0x9, 0x12, 2**30 + 4))],
)
def test_our_own_allocator_passes_everything(reuse, masks):
    check_small(
        lambda size, n, r: BankAllocator(size, n, reserved=r, reuse=reuse, bank_masks=masks),
        **{"reuse": reuse, "bank_masks": masks, "max_size": 2**31, "calls": BANKED_CALLS},
        **{"threads": 4, "timeout": 600, "max_examples": 30},
    )


@pytest.mark.slow
def test_our_own_ida_passes_everything():
    class Window:
        def __init__(self, size, num_banks, reserved):
            ida = Ida()
            self.free, self.alloc_range = ida.free, ida.alloc_range
            self.alloc = lambda: ida.alloc_range(reserved, size - 1)

    check_small(
        Window,
        **{"reuse": "lowest", "balanced": False, "geometries": [(131, 1, 0), (9, 1, 3)]},
        **{"max_size": 2**31, "calls": ["alloc_range"], "threads": 4, "timeout": 600},
    )


def test_among_and_high_mask_bits_are_checked():
    class IgnoresAmong(ReferenceAllocator):
        def alloc(self, among=None):
            return super().alloc()

    assert "which is in bank" in report(IgnoresAmong, calls=["among"], geometries=[(99, 3, 0)])
    text = report(
        lambda size, n, r: BankAllocator(size, reserved=r, bank_masks=[1]),
        bank_masks=[2**20 + 1],
        max_size=None,
        balanced=True,
    )
    assert "not a least-loaded one" in text
    assert "num_banks" not in text.partition("\n\n")[0]  # The masks have settled that.


def test_no_size_passes_max_size_and_geometries_give_the_bank_counts():
    def shapes(**options):
        seen = set()
        check_small(lambda *g: seen.add(g) or Mended(*g), balanced=False, **options)
        return seen

    assert max(size for size, _, _ in shapes(max_size=20, threads=8)) == 20
    assert {n for _, n, _ in shapes(max_size=300, geometries=[(16, 8, 0)], max_examples=1)} == {8}


def test_a_huge_geometry_costs_little_memory():
    tracemalloc.start()
    try:
        model = ReferenceAllocator(2**31, 8, 2**30)
        held, _ = tracemalloc.get_traced_memory()
        with pytest.raises(AssertionError, match="not an integer"):  # It stops at the first call.
            check_small(
                lambda *_: SimpleNamespace(alloc=str, free=str),
                geometries=[(2**31, 8, 0)],
                fill=False,
            )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert model.alloc() == 2**30
    assert held < 100_000
    assert peak < 30_000_000  # One bit for each ID would be 268,000,000 bytes.


class FullError(Exception):
    pass


def saying(way, fault=False):
    class Own(Right):
        def alloc(self):
            try:
                if fault and len(self.live) == 2:
                    raise NoSpaceError
                return super().alloc()
            except NoSpaceError:
                return self.bad_free(None)

        def bad_free(self, id):
            if isinstance(way, type):
                raise way
            return way

        def free(self, id):
            return super().free(id) if id not in self.live else super().free(id) or "done"

    return Own


@pytest.mark.parametrize("way", [-28, np.int32(-28), None, False, KeyError, FullError], ids=repr)
def test_an_allocator_may_refuse_in_its_own_way(way):
    listed = -28 if isinstance(way, np.integer) else way
    ways = {"no_space": [listed], "not_allocated": [listed]}
    check_small(saying(way), max_examples=5, **ways)
    assert_tells_apart(report(saying(way, fault=True), **ways), saying(way, True), saying(way))
    assert_tells_apart(report(saying("other"), **ways), saying("other"), saying(way))


def test_true_is_not_1():
    assert "must return 1 or raise NoSpaceError" in report(
        saying(True), no_space=[1], bad_frees=False, geometries=[(4, 1, 2)]
    )


def test_an_ignored_bad_free_must_still_change_nothing():
    class Quiet(Right):
        def bad_free(self, id):
            pass

    class Harmful(Right):
        def bad_free(self, id):
            self.live.discard(id - 1)

    for cls in (Quiet, Right):
        check_small(cls, bad_frees="ignored", max_examples=5)
    assert_tells_apart(report(Harmful, bad_frees="ignored"), Harmful, Quiet)


@pytest.fixture
def clock(monkeypatch):
    """The watchdog's clock. It stands still until a test sets `running`."""
    clock = SimpleNamespace(now=0, running=False)

    def read():
        clock.now += clock.running
        return clock.now

    monkeypatch.setattr("bankalloc.testing._watchdog.monotonic", read)
    return clock


@pytest.mark.parametrize("how", ["spins", "waits"])
def test_a_call_that_hangs_is_a_fault_with_its_sequence(how, clock):
    released = threading.Event()

    class Hangs(Right):
        def refused(self):
            threads.append(threading.current_thread())
            clock.running = True
            while how == "spins":
                pass
            released.wait()

    threads = []
    text = report(Hangs, timeout=0.5)
    released.set()
    threads[0].join(30)
    assert not threads[0].is_alive()
    assert text.startswith("alloc() did not return within 0.5 s")
    assert text.endswith("a.alloc()\n")


def test_a_deadlock_among_threads_is_a_fault(clock):
    released, interval = threading.Event(), sys.getswitchinterval()

    class Deadlocks(Mended):
        def alloc(self):
            if not self.lock.acquire(blocking=False):
                clock.running = True
                released.wait()
            try:
                return super().alloc()
            finally:
                self.lock.release()

    text = report(Deadlocks, threads=4, timeout=1)
    released.set()
    assert text.endswith(") did not return within 1 s")
    assert sys.getswitchinterval() == interval


@pytest.mark.parametrize(
    "wrong",
    [
        {"calls": ["realloc"]},
        {"bad_frees": "quiet"},
        {"timeout": 0},
        *({"threads": each} for each in (-1, 1, True)),
        {"max_size": 2**31 + 1},
        {"max_size": 8, "geometries": [(9, 1, 0)]},
        {"bank_masks": [1], "geometries": [(9, 1, 0)]},
        {"no_space": KeyError},
        {"in_use": [KeyError()]},
    ],
)
def test_senseless_options_are_refused(wrong):
    with pytest.raises((ValueError, TypeError), match=next(iter(wrong))):
        check_small(Right, **wrong)
