"""`bench` measures the memory that Python and malloc hold."""

import ctypes
import os
import platform
import subprocess
import sys
import tracemalloc

import pytest

from bankalloc import BankAllocator
from bankalloc.study import bench
from tests.study.support import Closes


class Mallocs(BankAllocator):
    def __init__(self, size, num_banks, reserved):
        super().__init__(size, num_banks, reserved=reserved)
        self.libc = ctypes.CDLL(None)
        self.libc.malloc.restype = ctypes.c_void_p
        self.table, self.other = self.libc.malloc(64_000), bytes(128_000)

    def close(self):
        self.libc.free(ctypes.c_void_p(self.table))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs mallinfo2")
def test_memory_from_malloc_counts_once_beside_pythons():
    *_, mallocs, closes = bench([Mallocs, Closes], size=1024, live=64, time_wait=0)
    assert mallocs.bytes_per_id - closes.bytes_per_id == pytest.approx(1000 + 2000, 0.05)


def test_memory_that_cannot_be_measured_is_none():
    tracemalloc.start()
    try:
        *_, banked, closes = bench([Closes], size=64, live=8, time_wait=0)
    finally:
        tracemalloc.stop()
    assert (banked.bytes_per_id > 0, closes.bytes_per_id) == (True, None)


SMALL_BLOCKS = """
import numpy
from bankalloc import BankAllocator
from bankalloc.study import bench

def holding(block):
    class Holds(BankAllocator):
        def __init__(self, size, num_banks, reserved):
            super().__init__(size, num_banks, reserved=reserved)
            self.blocks = [block() for _ in range(1000)]
    return Holds

kinds = [lambda: None, lambda: bytes(367), lambda: numpy.zeros(400, "u1")]
*_, none, plain, arrays = bench(list(map(holding, kinds)), size=2048, live=1000, time_wait=0)
print(plain.bytes_per_id - none.bytes_per_id, arrays.bytes_per_id - none.bytes_per_id)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs mallinfo2")
@pytest.mark.parametrize("allocator", ["default", "malloc"])
def test_small_blocks_count_once_wherever_they_come_from(allocator):
    environment = os.environ | {"PYTHONMALLOC": allocator}
    printed = subprocess.check_output([sys.executable, "-c", SMALL_BLOCKS], env=environment)
    assert list(map(float, printed.split())) == pytest.approx([400, 400 + 112], rel=0.1)
