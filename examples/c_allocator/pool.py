"""A C allocator as a plug-in. The same `Pool` goes into all three tools. From this folder:

    pytest test_pool.py
    bankalloc bench --allocator pool:Pool
    bankalloc compare --allocator pool:Pool

Importing this module compiles pool.c, so it needs a C compiler.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as folder:
    source, built = Path(__file__).with_name("pool.c"), Path(folder, "libpool.so")
    subprocess.run(["cc", "-O2", "-Wall", "-shared", "-fPIC", source, "-o", built], check=True)
    lib = ctypes.CDLL(str(built))
lib.pool_new.restype = ctypes.c_void_p


class Pool:
    """It refuses with a negative errno, as the C code does."""

    def __init__(self, size: int, num_banks: int, reserved: int) -> None:
        self.pointer = ctypes.c_void_p(lib.pool_new(size, num_banks, reserved))
        assert self.pointer, "pool_new failed"

    def alloc(self) -> int:
        return lib.pool_alloc(self.pointer)

    def free(self, id: int) -> int:
        return lib.pool_free(self.pointer, id)

    def close(self) -> None:
        lib.pool_delete(self.pointer)
