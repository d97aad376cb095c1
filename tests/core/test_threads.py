import copy
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from bankalloc import BankAllocator, Ida


@pytest.fixture(autouse=True)
def _switch_threads_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("make", [Ida, BankAllocator.for_cqn, lambda: BankAllocator.for_qpn(8192)])
def test_eight_threads_never_get_the_same_id(make):
    allocator, holders, barrier = make(), {}, Barrier(8)

    def work(me):
        barrier.wait()
        kept = []
        for _ in range(300):
            ids = [allocator.alloc() for _ in range(4)]
            if isinstance(allocator, BankAllocator):
                ids += [*allocator.alloc_many(2), *allocator.alloc_block(1)]
                allocator.retire(ids[0])
                allocator.free_many([allocator.alloc([0, 1]) for _ in range(2)])
            if len(kept) % 50 == 0:
                copy.copy(allocator)._check()
                assert set(kept) <= set(allocator.snapshot()["live"])
            for id in ids:
                assert holders.setdefault(id, me) == me
            kept.append(ids.pop())
            for id in ids:
                del holders[id]
                allocator.free(id)
        return kept

    with ThreadPoolExecutor(8) as pool:
        kept = [id for ids in pool.map(work, range(8)) for id in ids]
    assert list(allocator) == sorted(kept)
    allocator._check()
