"""Allocators whose contract is not ours: no false alarms, and more faults to catch."""

import ctypes
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from bankalloc import BankAllocator
from bankalloc.testing import ReferenceAllocator
from tests.support import ROOT, check_small
from tests.testing.planted import Mended
from tests.testing.reported import (
    bedrock_restore_keeps_free_list,
    gocql_cas_race,
    k8s_claim_counted_twice,
)
from tests.testing.test_real_faults import UNBANKED, assert_tells_apart, report


def starting_at(first, cls=Mended):
    return lambda size, num_banks, reserved: cls(size, 1, first)


@pytest.mark.parametrize("first", [0, 1, 1024])
def test_an_allocator_whose_first_id_is_fixed_gets_only_that(first):
    seen = []

    def factory(*geometry):
        seen.append(geometry)
        return Mended(geometry[0], 1, first)

    check_small(factory, num_banks=1, reserved=first, max_size=5000, threads=2, max_examples=5)
    assert {geometry[1:] for geometry in seen} == {(1, first)}
    assert max(seen)[0] == 5000


def test_a_report_keeps_the_fixed_values_and_hints_at_them():
    class LosesOne(Mended):
        def search(self, id):
            return super().search(id) + (super().search(id) == 30)

    assert "(31, 2, 5)" in report(LosesOne, num_banks=2, reserved=5)
    assert "reserved=N" in report(starting_at(0))
    cyclic = {"reuse": "cyclic", "max_examples": 5}

    def plain(size, num_banks, reserved):
        return BankAllocator(size, 1, reserved=reserved, reuse="cyclic")

    for balanced in (True, False):
        assert "num_banks=1" in report(plain, **cyclic, balanced=balanced)
    check_small(plain, **cyclic, num_banks=1)


@pytest.mark.parametrize(
    "wrong",
    [
        {"num_banks": 0},
        {"reserved": -1},
        {"bad_claims": "quiet"},
        {"reserved": 1, "geometries": [(9, 1, 0)]},
        {"num_banks": 4, "bank_masks": [1]},
        {"max_size": 5, "reserved": 5},
    ],
)
def test_options_that_disagree_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        check_small(Mended, **wrong)


@pytest.mark.parametrize(
    ("module", "options"),
    [
        (bedrock_restore_keeps_free_list, {"calls": ["snapshot"]}),
        (k8s_claim_counted_twice, {"calls": ["claim"], "bad_claims": "ignored"}),
    ],
)
def test_faults_from_public_bug_reports(module, options):
    assert_tells_apart(report(module.Faulty, **options), module.Faulty, module.Fixed)
    check_small(module.Fixed, **UNBANKED, **options)


def test_a_claim_that_accepts_a_live_id_gets_a_hint_and_no_race():
    assert 'bad_claims="ignored"' in report(k8s_claim_counted_twice.Fixed, calls=["claim"])

    class Accepts(Mended):
        def claim(self, id):
            with self.lock:
                return id if self.is_live(id) else super().claim(id)

    options = {"calls": ["claim"], "bad_claims": "ignored", "geometries": [(20, 1, 1)]}
    check_small(Accepts, **UNBANKED, **options, threads=4)


def test_the_race_in_a_nearly_full_table_is_caught_at_its_real_size():
    options = {"geometries": [(128, 1, 1)], "threads": 4}
    for seed in range(3):  # Threads are not seeded, so allow for a rare miss.
        try:
            check_small(gocql_cas_race.Faulty, **UNBANKED, **options, seed=seed)
        except AssertionError as fault:
            message = str(fault)
            break
    assert "was free all that time" in message
    check_small(gocql_cas_race.Fixed, **UNBANKED, **options)


@pytest.mark.parametrize("reuse", ["lowest", "cyclic"])
def test_our_own_retire_and_restore_pass(reuse):
    def factory(size, num_banks, reserved):
        return BankAllocator(size, num_banks, reserved=reserved, reuse=reuse)

    calls = ["retire", "snapshot", "claim", "alloc_block", "free_many"]
    check_small(factory, reuse=reuse, calls=calls, max_examples=30, threads=2)


def test_a_restore_that_returns_an_allocator_is_followed_and_each_is_closed_once():
    made, closed = [], []

    class ForgetsCursors:
        fault = True

        def __init__(self, size, num_banks, reserved):
            made.append(self)
            self.inner = BankAllocator(size, num_banks, reserved=reserved, reuse="cyclic")

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __len__(self):
            return len(self.inner)

        def restore(self, saved):
            new = type(self)(saved["size"], saved["num_banks"], saved["reserved"])
            cursors = (new.snapshot() if self.fault else saved)["cursors"]
            new.inner = BankAllocator.restore(saved | {"cursors": cursors})
            return new

        def close(self):
            closed.append(self)

    mended = type("Twin", (ForgetsCursors,), {"fault": False})
    text = report(ForgetsCursors, reuse="cyclic", calls=["snapshot"])
    assert sorted(map(id, closed)) == sorted(map(id, made))
    assert "a = a.restore(saved)" in text
    assert_tells_apart(text, ForgetsCursors, mended)


class RetireKeepsTheLoad(ReferenceAllocator):
    def retire(self, id):
        if id not in self:
            super().retire(id)


class RetireFrees(ReferenceAllocator):
    def retire(self, id):
        super().retire(id)
        self.free(id)


class StopsAtABankOfRetiredIds(ReferenceAllocator):
    def alloc(self):
        return super().alloc([self.loads.index(min(self.loads))] if self.retired else None)


@pytest.mark.parametrize("cls", [RetireKeepsTheLoad, RetireFrees, StopsAtABankOfRetiredIds])
def test_faults_of_retire(cls):
    assert_tells_apart(report(cls, calls=["retire"], balanced=True), cls, ReferenceAllocator)


def test_a_block_without_an_alignment():
    class Unaligned(Mended):
        def alloc_block(self, count):
            return super().alloc_block(count, 1)

    class Overlaps(Unaligned):
        def fits(self, start, count):
            return super().fits(start, min(count, 2))

    check_small(Unaligned, **UNBANKED, calls=["alloc_block"], reuse="lowest", num_banks=1)
    assert_tells_apart(report(Overlaps, calls=["alloc_block"]), Overlaps, Unaligned)


def test_a_block_may_be_given_by_its_first_id():
    class FirstId(Mended):
        def alloc_block(self, count, align):
            return super().alloc_block(count, align)[0]

    class Overlaps(FirstId):
        def fits(self, start, count):
            return super().fits(start, min(count, 2))

    class Grows(FirstId):
        def __init__(self, size, num_banks, reserved):
            super().__init__(2**31, num_banks, reserved)

    options = UNBANKED | {"calls": ["alloc_block"], "num_banks": 1}
    check_small(FirstId, **options, reuse="lowest", threads=2)
    check_small(Grows, **options, fill=False)
    assert_tells_apart(report(Overlaps, **options), Overlaps, FirstId)


class Lazy(Mended):
    def alloc_many(self, count):
        yield from super().alloc_many(count)


def test_a_generator_is_read_and_one_that_never_ends_is_a_fault():
    class Endless(Lazy):
        def alloc_many(self, count):
            yield from super().alloc_many(count)
            while True:
                yield 0

    check_small(Lazy, **UNBANKED, calls=["alloc_many"])
    assert "which is not 1 IDs" in report(Endless, calls=["alloc_many"])


@pytest.mark.parametrize("on_pypy", [False, True])
def test_a_hang_inside_a_generator_is_a_fault(monkeypatch, on_pypy):
    released, clock = threading.Event(), SimpleNamespace(now=0)
    monkeypatch.setattr("bankalloc.testing._watchdog.monotonic", lambda: clock.now)
    if on_pypy:
        monkeypatch.delattr(ctypes, "pythonapi")

    class Hangs(Mended):
        def alloc_many(self, count):
            clock.now += 2
            while not released.is_set():
                pass
            yield

    try:
        text = report(Hangs, calls=["alloc_many"], timeout=1)
    finally:
        released.set()
    assert "did not return within 1 s" in text
    assert "list(a.alloc_many(" in text


def test_a_call_that_waits_its_turn_while_others_return_has_not_hung(monkeypatch):
    clock, first = SimpleNamespace(now=0), threading.Lock()
    monkeypatch.setattr("bankalloc.testing._watchdog.monotonic", lambda: clock.now)
    others_done, pause = threading.Semaphore(0), threading.Event()

    class Unfair(Mended):
        """One call waits for 10 timeouts, while the other thread makes 40."""

        def alloc(self):
            if threading.current_thread().name != "check_allocator" and clock.now < 10:
                if first.acquire(blocking=False):
                    others_done.acquire()
                else:
                    clock.now += 0.25
                    pause.wait(0.01)
                    if clock.now == 10:
                        others_done.release()
            return super().alloc()

    check_small(Unfair, **UNBANKED, geometries=[(20, 1, 0)], threads=2, timeout=1)
    assert clock.now == 10


def test_it_runs_inside_a_users_given_and_leaves_no_folder(tmp_path):
    code = f"""
import os, sys
sys.path.insert(0, {str(ROOT)!r})
from hypothesis import given, settings, strategies as st
from bankalloc.testing import check_allocator
from tests.testing.faulty import Right
check_allocator(Right, max_examples=3, max_size=20)
assert os.listdir() == []
@settings(max_examples=2, deadline=None)
@given(st.integers(1, 4))
def test(banks):
    check_allocator(Right, num_banks=banks, max_examples=3, max_size=20)
test()
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0
