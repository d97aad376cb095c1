"""`BankAllocator` and `Ida` are built on this package. This module chooses their engine.

`engine.py` is the specification. `native.pyx` binds its twin in C, and is used if it was
built, unless BANKALLOC_PURE=1. Each provides `Engine`, `EngineOwner` and `fast_path`.
"""

import os
from typing import TYPE_CHECKING, Literal

__all__ = ["ENGINE", "Engine", "EngineOwner", "fast_path"]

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
