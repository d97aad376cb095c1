"""Measure how much memory an object holds, whether Python allocates it or C takes it with `malloc`.

`tracemalloc` sees the first, and glibc's `mallinfo2` the second. Tracing uses `malloc` too, so the
two are measured in separate runs. Some of Python's blocks come from `malloc` and show in both.
They count once.
"""

import gc
import sys
import tracemalloc
from collections.abc import Callable
from contextlib import ExitStack, suppress

from bankalloc.sim._strategies._factory import close

_LARGEST_SMALL_BLOCK = 512  # Python gets a larger one from malloc.
_NOISE = 2048  # malloc counts the small blocks that it keeps for reuse as taken.
_PROBE = 100_000


def bytes_held(make: Callable[[], object], by_malloc: bool) -> int | None:
    """Return the bytes that the object from `make` holds, or None if `by_malloc` cannot be done."""
    was_tracing = tracemalloc.is_tracing()
    with ExitStack() as stack:
        if was_tracing:
            gc.collect()  # Garbage that was traced would otherwise be subtracted.
        else:
            stack.callback(tracemalloc.stop)
            tracemalloc.start()
        before, _ = tracemalloc.get_traced_memory()
        made = make()
        gc.collect()
        traced = max(tracemalloc.get_traced_memory()[0] - before, 0)
        blocks = tracemalloc.take_snapshot().traces if by_malloc else []
    close(made)
    del made
    if not by_malloc:
        return traced
    if was_tracing or (taken := _malloc_counter()) is None:
        return None
    # Python counts no blocks if it takes the small ones from malloc too, by PYTHONMALLOC=malloc.
    pooled = _LARGEST_SMALL_BLOCK if sys.getallocatedblocks() else 0
    # A block in a domain of its own, as NumPy's data is, has not come through Python's allocator.
    seen_by_both = sum(_chunk(each.size) for each in blocks if each.size > pooled or each.domain)
    gc.collect()
    before = taken()
    made = make()
    gc.collect()
    untraced = taken() - before - seen_by_both
    close(made)
    return traced + (untraced if untraced > _NOISE else 0)


def _chunk(size: int) -> int:
    """Return what glibc takes for a block: a header of 8 bytes more, in steps of 16."""
    return max((size + 8 + 15) // 16 * 16, 32)


def _malloc_counter() -> Callable[[], int] | None:
    """Return a function that counts the bytes that malloc has handed out, or None."""
    import ctypes  # Only a user's allocator needs it.

    # This fails with another C library, or on Windows.
    with suppress(AttributeError, OSError, TypeError):
        mallinfo2 = ctypes.CDLL(None).mallinfo2
        fields = [("counts", ctypes.c_size_t * 10)]
        mallinfo2.restype = type("Mallinfo2", (ctypes.Structure,), {"_fields_": fields})

        def taken() -> int:
            _, _, _, _, mapped, _, _, in_heap, _, _ = mallinfo2().counts
            return int(mapped + in_heap)

        before = taken()
        probe = bytes(_PROBE)
        if taken() - before >= len(probe):  # Otherwise another allocator has replaced malloc.
            return taken
    return None
