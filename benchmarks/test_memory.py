"""What allocators hold, by tracemalloc, and that `bankalloc replay` streams."""

import subprocess
import sys
import tracemalloc
from random import Random

import pytest

from bankalloc import BankAllocator, Ida


def empty():
    return BankAllocator(2**31, reserved=2**30)


def walked():
    allocator = BankAllocator(2**31, reserved=2**30, reuse="cyclic")
    for _ in range(2**10):
        allocator.free_many(allocator.alloc_many(2**10))
    return allocator


def every_other():
    allocator = BankAllocator(2**20)
    for id in range(2**20):
        if id // 8 % 2:
            allocator.claim(id)
    return allocator


def scattered():
    ida, random = Ida(), Random(1)
    for _ in range(10_000):
        ida.alloc_min(random.randrange(2**31 - 2))
    ida.find_first()  # Builds the ordered index of pages too.
    return ida


@pytest.mark.parametrize(
    ("build", "live", "label", "target_kib"),
    [
        (empty, 0, "empty, 2**31 IDs, half reserved", 64),
        (walked, 0, "the same after a walk of 2**20", 64),
        (every_other, 2**19, "2**20 IDs, every other one live", 2048),
        (scattered, 10_000, "10,000 IDs scattered over an Ida", 5120),
    ],
)
def test_memory_held(figures, build, live, label, target_kib):
    tracemalloc.start()
    try:
        allocator = build()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    figures.memory[label] = held / 1024, target_kib
    assert len(allocator) == live


# A child starts with its parent's peak memory, so a small process in between does the measuring.
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.parametrize("events", [100_000, 1_000_000])
def test_replay_streams(benchmark, figures, tmp_path, events):
    path, live = tmp_path / "trace.csv", 1000
    with path.open("w") as file:
        file.write("op,name\n")
        for n in range((events // 100 if benchmark.disabled else events) // 2):
            file.write(f"create_qp,q{n}\n" + f"destroy_qp,q{n - live}\n" * (n >= live))
    command = [sys.executable, "-c", PEAK_OF, sys.executable, "-m", "bankalloc", "replay", path]
    peak = int(
        benchmark.pedantic(subprocess.check_output, ([*command, "--format", "csv"],), rounds=3)
    )
    if not benchmark.disabled:
        figures.replay[events] = benchmark.stats.stats.min, peak
    assert peak > 0
