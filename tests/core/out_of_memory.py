"""Fail each memory allocation of one call in turn, and check the allocator after each.

An injected failure hits whichever thread allocates next, and a test runner has threads of its own.
So this is a program, which `test_engines.py` runs in a new process.
"""

import copy
import sys
from itertools import count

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


if __name__ == "__main__":
    main(sys.argv[1])
