"""Exceptions, finalizers and signal handlers in the middle of a call."""

import copy
import gc
import signal
import sys
import threading
import weakref
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from random import Random

import pytest

from bankalloc import BankAllocator, BankAllocError, Ida, NotAllocatedError
from tests.support import MUTATING, native_only, python_only

with_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timer signals")


def banked(reuse, banks=2, **masks):
    """Live and free IDs on both sides of a page's edge, with 2048 alone in its page."""
    allocator = BankAllocator(2060, banks, reserved=2040, reuse=reuse, **masks)
    allocator.alloc_many(9)
    allocator.free_many(list(allocator)[2:5])
    allocator.retire(list(allocator)[1])
    return allocator


def ida():
    made = Ida()
    for id in (0, 1, 3, 2040, 2041, 2048):
        made.alloc_min(id)
    return made


def full():
    allocator = banked("cyclic")
    allocator.alloc_many(allocator.available)
    return allocator


MAKERS = {
    "lowest": lambda: banked("lowest"),
    "cyclic": lambda: banked("cyclic"),
    "wide": lambda: banked("cyclic", 12),
    "masks": lambda: banked("lowest", bank_masks=[0x5]),
    "full": full,
    "ida": ida,
}
CALLS = {
    "alloc": lambda a, live: a.alloc(),
    "free": lambda a, live: a.free(live[-1]),
    "bad free": lambda a, live: a.free(2),
    "read": lambda a, live: (list(a), a.snapshot()),
    "among": lambda a, live: a.alloc([1]),
    "claim": lambda a, live: a.claim(2059),
    "retire": lambda a, live: a.retire(live[-1]),
    "alloc_many": lambda a, live: a.alloc_many(4),
    "free_many": lambda a, live: a.free_many(live[-3:]),
    "alloc_block": lambda a, live: a.alloc_block(3),
    "ida range": lambda a, live: a.alloc_range(5000, 6000),
    "ida destroy": lambda a, live: a.destroy(),
}
SHARED = list(CALLS)[:4]
CASES = [
    (maker, call)
    for maker in MAKERS
    for call in CALLS
    if call in SHARED or call.startswith("ida") == (maker == "ida")
    if call != "read" or (maker in ("cyclic", "ida") and not MUTATING)
    if maker in ("cyclic", "ida") or not MUTATING
]


@contextmanager
def at_lines(numbers, action):
    """Run `action` before those lines of library code. Yields the list of those reached."""
    lines, reached = count(), []

    def trace(frame, event, argument):
        if not frame.f_globals["__name__"].startswith(("bankalloc", "sortedcontainers")):
            return None
        if event == "line" and (number := next(lines)) in numbers:
            reached.append(number)
            action()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield reached
    finally:
        sys.settrace(before)


def interrupt(*_):
    raise KeyboardInterrupt


def assert_sound(allocator):
    """Another thread gets the lock, and the allocator goes on as a restored one does."""
    seen = []
    thread = threading.Thread(target=lambda: seen.append(allocator.snapshot()), daemon=True)
    thread.start()
    thread.join(120)
    assert seen[0]["live"] == list(allocator)
    assert len(allocator) == len(seen[0]["live"])
    allocator._check()
    twin = copy.copy(allocator)
    for _ in range(min(5, getattr(allocator, "available", 5))):
        assert allocator.alloc() == twin.alloc()


def outcomes(maker, call):
    allocator = MAKERS[maker]()
    before = allocator.snapshot()
    with suppress(BankAllocError):
        CALLS[call](allocator, before["live"])
    return before, allocator.snapshot()


@python_only
@pytest.mark.parametrize(("maker", "call"), CASES)
def test_a_call_that_is_interrupted_at_any_line_happens_whole_or_not_at_all(maker, call):
    before, after = outcomes(maker, call)
    for line in count():
        allocator, caught = MAKERS[maker](), None
        try:
            with at_lines({line}, interrupt) as reached:
                # An exception from a tracer can leave another marked as being handled. A
                # generator takes that mark with it.
                next(CALLS[call](each, before["live"]) for each in [allocator])
        except (KeyboardInterrupt, BankAllocError) as error:
            caught = error
        if not reached:
            break
        assert isinstance(caught, KeyboardInterrupt)
        assert allocator.snapshot() in (before, after)
        assert_sound(allocator)
    assert line > 5


@python_only
@pytest.mark.parametrize(("maker", "call"), [case for case in CASES if case[1] != "read"])
def test_a_free_from_inside_any_line_takes_effect_as_the_call_ends(maker, call):
    live = list(MAKERS[maker]())
    for line in count():
        allocator, given = MAKERS[maker](), []

        def finalizer(allocator=allocator, given=given):
            with suppress(NotAllocatedError):  # `destroy` may have come first.
                allocator.free(live[0])

        with suppress(BankAllocError), at_lines({line}, finalizer) as reached:
            result = CALLS[call](allocator, live)
            given += [result] if isinstance(result, int) else result or []
        if not reached:
            break
        assert (live[0] in allocator) == (live[0] in given)
        assert all(id in allocator for id in given)
        assert_sound(allocator)
    assert line > 5


def inside_a_call(allocator, action):
    """Run `action` as a finalizer would: in the middle of a call that holds the lock."""

    def profile(frame, event, argument):
        if event == "return" and "is_taken" in frame.f_code.co_name:  # mutmut adds to names.
            sys.setprofile(None)
            action()

    sys.setprofile(profile)
    try:
        assert 2**31 - 1 not in allocator
    finally:
        sys.setprofile(None)


@python_only
@pytest.mark.parametrize("maker", ["cyclic", "masks", "ida"])
def test_from_inside_only_free_changes_anything(maker):
    allocator = MAKERS[maker]()
    first, second, *rest = allocator

    def finalizer():
        allocator.free(first)
        allocator.free(second)
        for wrong in (first, 2):
            with pytest.raises(NotAllocatedError):
                allocator.free(wrong)
        for call in (allocator.alloc, allocator.snapshot):
            with pytest.raises(RuntimeError, match=r"^this thread is already inside.*free\(\)$"):
                call()
        assert len(allocator) == len(rest) + 2

    inside_a_call(allocator, finalizer)
    assert list(allocator) == rest
    assert_sound(allocator)


@python_only
@pytest.mark.parametrize("maker", ["cyclic", "ida"])
def test_a_queued_free_outlives_an_interruption(maker):
    allocator = MAKERS[maker]()
    first, *rest = allocator
    with pytest.raises(KeyboardInterrupt):
        inside_a_call(allocator, lambda: interrupt(allocator.free(first)))
    assert len(allocator) == len(rest)
    assert list(allocator) == rest


@python_only
def test_a_queued_free_that_is_itself_cut_short_is_finished():
    for line in count():
        allocator = banked("cyclic")
        first, *rest = allocator
        inside_a_call(allocator, partial(allocator.free, first))
        with suppress(KeyboardInterrupt), at_lines({line}, interrupt) as reached:
            next(len(each) for each in [allocator])
        assert list(allocator) == rest
        assert_sound(allocator)
        if not reached:
            break
    assert line > 20


@python_only
@pytest.mark.parametrize(
    ("make", "call"),
    [
        (Ida, lambda a: a.destroy()),
        (Ida, lambda a: a.free(0)),
        (BankAllocator.for_cqn, lambda a: a.free(0)),
        (BankAllocator.for_cqn, lambda a: a.free_many([0])),
    ],
)
def test_a_queued_free_never_takes_an_id_from_its_next_holder(make, call):
    """A finalizer frees 0 in a call that frees it too. Another thread gets the lock next."""
    raced = 0
    for line in count():
        allocator, queued, got = make(), [], []
        allocator.alloc()

        def finalizer(allocator=allocator, queued=queued):
            with suppress(NotAllocatedError):
                queued.append(allocator.free(0))

        def on_unlock(frame, event, function, allocator=allocator, queued=queued, got=got):
            if event == "c_return" and function.__name__ == "release" and queued and not got:
                thread = threading.Thread(target=lambda: got.append(allocator.alloc()))
                thread.start()
                thread.join()

        with suppress(NotAllocatedError), at_lines({line}, finalizer) as reached:
            sys.setprofile(on_unlock)
            call(allocator)
        sys.setprofile(None)
        if not reached:
            break
        assert list(allocator) == got
        raced += got == [0]
    assert raced > 3


@python_only
def test_a_repair_that_is_cut_short_at_any_line_is_finished_by_the_next_call():
    before, _ = outcomes("cyclic", "alloc_many")
    for line in count():
        allocator = banked("cyclic")
        with pytest.raises(KeyboardInterrupt), at_lines({120}, interrupt):
            allocator.alloc_many(9)
        with suppress(KeyboardInterrupt), at_lines({line}, interrupt) as reached:
            next(len(each) for each in [allocator])
        assert allocator.snapshot() == before
        allocator._check()
        if not reached:
            break
    assert line > 100


@pytest.mark.parametrize("make", [Ida, BankAllocator.for_cqn, BankAllocator.for_qpn])
def test_the_collector_may_free_at_any_time(make):
    class Handle:
        def __init__(self):
            self.cycle = self
            weakref.finalize(self, allocator.free, allocator.alloc())

    allocator, thresholds = make(), gc.get_threshold()
    gc.set_threshold(3)
    try:
        for _ in range(300):
            Handle()
            allocator.snapshot()
    finally:
        gc.set_threshold(*thresholds)
    gc.collect()
    assert list(allocator) == []
    assert_sound(allocator)


def interrupt_after(seconds, work, *arguments):
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, seconds)
            work(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@with_timers
@pytest.mark.parametrize("make", [Ida, BankAllocator.for_cqn, lambda: BankAllocator.for_qpn(5000)])
def test_timer_signals_never_damage_the_state(make):
    def churn(allocator):
        while True:
            for id in [allocator.alloc() for _ in range(40)]:
                allocator.free(id)
            allocator.free(allocator.alloc())

    random = Random(1)
    for _ in range(60):
        allocator = make()
        interrupt_after(random.uniform(1e-4, 2e-3), churn, allocator)
        assert_sound(allocator)


@with_timers
def test_an_interrupted_batch_leaves_all_or_nothing():
    def churn():
        while True:
            allocator.free_many(allocator.alloc_many(50_000))

    allocator = BankAllocator.for_qpn()
    interrupt_after(0.01, churn)
    assert len(allocator) in (0, 50_000)
    assert_sound(allocator)


@python_only
@with_timers
@pytest.mark.parametrize("call", ["alloc", "free", "claim"])
def test_a_call_can_be_interrupted_while_it_waits(call):
    allocator, inside, done = banked("cyclic"), threading.Event(), threading.Event()
    before = allocator.snapshot()
    holder = threading.Thread(
        target=inside_a_call, args=[allocator, lambda: inside.set() or done.wait()], daemon=True
    )
    holder.start()
    inside.wait()
    interrupt_after(0.02, CALLS[call], allocator, before["live"])
    assert holder.is_alive()
    done.set()
    holder.join()
    assert allocator.snapshot() == before


@native_only
@with_timers
@pytest.mark.parametrize("reuse", ["lowest", "cyclic"])
@pytest.mark.parametrize("call", ["alloc_many", "alloc_block"])
def test_an_interrupted_batch_is_undone(call, reuse):
    ids = BankAllocator(2**24, reuse=reuse)
    ids.free(ids.alloc_many(20)[3])
    before, method = ids.snapshot(), getattr(ids, call)
    old = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
        with pytest.raises(KeyboardInterrupt):
            method(4_000_000)
    finally:
        signal.signal(signal.SIGVTALRM, old)
    assert ids.snapshot() == before
    ids._check()
