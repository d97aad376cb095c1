"""Fuzz your allocator, strategy or simulator. Needs the extra `testing`."""

try:
    import hypothesis  # noqa: F401
except ImportError:
    raise ImportError(
        'bankalloc.testing needs Hypothesis: pip install "bankalloc[testing]"'
    ) from None

from bankalloc.testing._check import check_allocator
from bankalloc.testing._model import ReferenceAllocator
from bankalloc.testing._traces import traces

__all__ = ["ReferenceAllocator", "check_allocator", "traces"]
