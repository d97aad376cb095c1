"""Fail each memory allocation of one call in turn, and check the allocator after each.

An injected failure hits whichever thread allocates next, and a test runner has threads of its own.
So this is a program, which `test_engines.py` runs in a new process.
"""

import copy
import gc
import os
import sys
import weakref
from itertools import count, product
from pathlib import Path

from bankalloc import ENGINE, BankAllocator, BankAllocError

FAILING_CALLS = {
    "alloc": lambda a: a.alloc(),
    "claim": lambda a: a.claim(2**29 + 5),
    "retire": lambda a: a.retire(2**20),
    "free": lambda a: a.free(2**20),
    "alloc_many": lambda a: a.alloc_many(40 if ENGINE == "native" else 3),
    "free_many": lambda a: a.free_many([2**20, 2**21, 2**22]),
    "refused free_many": lambda a: a.free_many([2**20, 2**21, 2**22, 2**20]),
    "alloc_block": lambda a: a.alloc_block(5000 if ENGINE == "native" else 3),
    "copy": copy.copy,
    "read": lambda a: (a.snapshot(), a.loads),
    "make": lambda a: BankAllocator(64),
}


def main(name):
    import _testcapi

    call = FAILING_CALLS[name]
    original = BankAllocator(2**31, 2, reserved=2040, reuse="cyclic")
    for bit in range(18, 24):
        original.claim(2**bit)
    original.retire(2**21)
    before, failures = original.snapshot(), 0
    for skipped in count():
        allocator, failed = copy.copy(original), False  # A copy has no spare nodes.
        _testcapi.set_nomemory(skipped, skipped + 1)
        try:
            call(allocator)
        except (MemoryError, RuntimeError, SystemError):  # As for a lock, CPython may use any.
            failed = True
        except BankAllocError:
            pass
        finally:
            _testcapi.remove_mem_hooks()
        allocator._check()
        if allocator.snapshot() != before:
            assert not failed or ENGINE == "python" or name == "alloc_block"
            whole = copy.copy(original)
            call(whole)
            assert allocator.snapshot() == whole.snapshot()
        failures += failed
        if skipped > failures + 30:
            break
    assert failures or name == "free"


def finalizer_in_batch():
    """On CPython 3.11, making a MemoryError can start the collector. It must see a whole state."""
    import _testcapi

    class Cycle:
        pass

    sys.unraisablehook = lambda _: None  # The finalizer may run out of memory too.
    kept, seen = [], set()
    for failing, threshold in product(range(20), range(1, 12)):
        a = BankAllocator(2**20, 1)
        a.alloc_many(1000)
        gc.collect()
        gc.disable()
        kept += [MemoryError() for _ in range(20)]  # CPython keeps a few spare ones.
        garbage = Cycle()
        garbage.itself = garbage
        # The Python engine lets a finalizer inside a call free an ID, and no more.
        look = a.__len__ if ENGINE == "native" else lambda: 1000
        weakref.finalize(garbage, lambda a=a, look=look: (seen.add(look()), a.free(5)))
        del garbage
        alloc_many = a.alloc_many
        try:
            raise KeyError
        except KeyError:  # In here, an exception's object is made as soon as it is raised.
            gc.set_threshold(gc.get_count()[0] + threshold)
            gc.enable()
            _testcapi.set_nomemory(failing, failing + 1)
            try:
                alloc_many(50)
            except (MemoryError, RuntimeError, SystemError):
                pass
            finally:
                _testcapi.remove_mem_hooks()
        assert gc.isenabled()
        gc.set_threshold(700)
        gc.collect()
        a._check()
    assert 1000 in seen <= {1000, 1050}, seen


def after_memory_ran_out():
    """With a real limit, and nothing given back by the caller, the next calls still work."""
    if sys.platform != "linux" or "LD_PRELOAD" in os.environ:  # A sanitizer needs address space.
        return
    import resource

    a = BankAllocator(2**31, reuse="cyclic")
    a.alloc_many(1000)
    before = a.snapshot()
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**25, resource.RLIM_INFINITY))
    try:
        a.alloc_many(2**20 if ENGINE == "native" else 2**24)
    except MemoryError:
        assert a.snapshot() == before
        a.free(a.alloc())
    else:  # Only an interpreter that reserves address space beforehand gets here.
        assert not getattr(sys, "_is_gil_enabled", lambda: True)()


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1] in FAILING_CALLS else globals()[sys.argv[1]]()
