"""A call that hangs is a fault, and one that waits its turn is not."""

import ctypes
import sys
import threading
from types import SimpleNamespace

import pytest

from tests.support import check_small
from tests.testing.faulty import Right
from tests.testing.planted import Mended
from tests.testing.support import UNBANKED, report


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
