"""Fuzz your allocator, strategy or simulator. Needs the extra `testing`."""

try:
    import hypothesis  # noqa: F401
except ImportError:
    raise ImportError(
        'bankalloc.testing needs Hypothesis: pip install "bankalloc[testing]"'
    ) from None

from bankalloc.testing._allocator_machine import AllocatorMachine
from bankalloc.testing._check import check_allocator
from bankalloc.testing._device_machine import DeviceMachine, check_strategy
from bankalloc.testing._reference import ReferenceAllocator
from bankalloc.testing._traces import traces

__all__ = [
    "AllocatorMachine",
    "DeviceMachine",
    "ReferenceAllocator",
    "check_allocator",
    "check_strategy",
    "traces",
]
