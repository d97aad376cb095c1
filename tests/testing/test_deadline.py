"""A slow allocator gets advice, and a busy machine fails no check."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from bankalloc import BankAllocator
from bankalloc.testing import check_allocator
from tests.testing.support import Plain


@pytest.mark.parametrize("options", [{}, {"reserved": 8}, {"max_size": 2**15}])
def test_a_slow_allocator_learns_soon_at_which_size_it_is_quick(monkeypatch, options):
    clock = [0.0]
    for name in ("monotonic", "process_time"):
        monkeypatch.setattr(f"bankalloc.testing._deadline.{name}", lambda: clock[0])

    class ScansFromZero(Plain):
        def alloc(self):
            clock[0] += 70e-9 * len(self.ids)
            return super().alloc()

    options = options | {"num_banks": 1, "max_examples": 1}
    with pytest.raises(ValueError, match=r"max_size=(\d+), .*fill=False") as caught:
        check_allocator(ScansFromZero, **options)
    first, quick = clock[0], int(re.search(r"max_size=(\d+)", str(caught.value))[1])
    check_allocator(ScansFromZero, **options | {"max_size": quick})
    assert (first < 20, clock[0] - first < 20, quick >= 4096) == (True, True, True)


@pytest.mark.parametrize(("wall_seconds", "passes"), [(500, True), (5000, False)])
def test_waiting_counts_for_a_twentieth(monkeypatch, wall_seconds, passes):
    clock = [0.0]
    monkeypatch.setattr("bankalloc.testing._deadline.monotonic", lambda: clock[0])

    def factory(size, num_banks, reserved):
        def alloc():
            clock[0] += wall_seconds / 2 / size if size > 5000 else 0
            return ids.alloc()

        ids = BankAllocator(size, 1, reserved=reserved)
        return SimpleNamespace(alloc=alloc, free=ids.free)

    with nullcontext() if passes else pytest.raises(ValueError, match="60 s of CPU time"):
        check_allocator(factory, num_banks=1, max_size=9000, max_examples=1)
    assert clock[0] > 100 or not passes
