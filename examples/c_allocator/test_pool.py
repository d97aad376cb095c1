"""Fuzz a C allocator through ctypes. Run it with `pytest examples/c_allocator`."""

import ctypes
import errno
import shutil
import subprocess
from pathlib import Path

import pytest

from bankalloc.testing import check_allocator


@pytest.fixture
def lib(tmp_path: Path) -> ctypes.CDLL:
    compiler = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
    if compiler is None:
        pytest.skip("no C compiler found")
    source, built = Path(__file__).with_name("pool.c"), tmp_path / "pool.so"
    subprocess.run([compiler, "-Wall", "-shared", "-fPIC", source, "-o", built], check=True)
    lib = ctypes.CDLL(str(built))
    lib.pool_new.restype = ctypes.c_void_p
    return lib


def test_the_c_pool(lib: ctypes.CDLL, tmp_path: Path) -> None:
    class Pool:
        def __init__(self, size: int, num_banks: int, reserved: int) -> None:
            self.pointer = ctypes.c_void_p(lib.pool_new(size, num_banks, reserved))
            assert self.pointer, "pool_new failed"

        def alloc(self) -> int:
            return lib.pool_alloc(self.pointer)

        def free(self, id: int) -> int:
            return lib.pool_free(self.pointer, id)

        def close(self) -> None:
            lib.pool_delete(self.pointer)

    check_allocator(
        Pool,
        reuse="cyclic",
        no_space=[-errno.ENOSPC],
        not_allocated=[-errno.ENOENT],
        max_size=2**12,
        timeout=60,
        log=tmp_path / "calls.py",  # If the C code crashes, this ends with the call that did it.
    )
