"""What `BankAllocator` and `Ida` are built on. This module chooses their engine.

`engine.py` is the specification. `native.pyx` binds its twin in C, and is used if it was
built, unless BANKALLOC_PURE=1. Each provides `Engine`, `EngineOwner` and `fast_path`.
"""

import os
from collections.abc import Iterator
from heapq import merge
from typing import TYPE_CHECKING, Literal

from bankalloc._core.arguments import NONE

__all__ = ["ENGINE", "Engine", "EngineOwner", "fast_path", "live_ids"]

ENGINE: Literal["native", "python"] = "python"

if not TYPE_CHECKING and os.environ.get("BANKALLOC_PURE") != "1":
    try:
        from bankalloc._core.native import Engine, EngineOwner, fast_path
    except ImportError:
        pass
    else:
        ENGINE = "native"

if ENGINE == "python":
    from bankalloc._core.engine import Engine, EngineOwner, fast_path


def live_ids(engine: Engine) -> Iterator[int]:
    """It keeps this engine, even if a second `__init__` gives the allocator another."""

    def live_in(bank: int) -> Iterator[int]:
        slot = -1
        while (slot := engine.next_live(bank, slot + 1)) != NONE:
            yield engine.layout.id_of(bank, slot)

    return filter(engine.is_live, merge(*map(live_in, range(engine.layout.num_banks))))
