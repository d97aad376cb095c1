"""What allocators hold, by tracemalloc, and what the commands take at their peak."""

import subprocess
import sys
import tracemalloc
from random import Random

import pytest

from bankalloc import BankAllocator, Ida
from benchmarks.host import write_recording
from tests.support import native_only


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
    return ida


def one_bank():
    allocator = BankAllocator(2**31, 4096)
    allocator.alloc_many(200_000, among=[0])
    return allocator


def one_bank_after_a_block():
    allocator = one_bank()
    allocator.free_many(allocator.alloc_block(32))
    return allocator


@native_only
@pytest.mark.parametrize(
    ("build", "live", "label", "unit", "limit"),
    [
        (empty, 0, "empty, 2**31 IDs, half reserved, KiB", 1024, 1),
        (walked, 0, "the same after a walk of 2**20, KiB", 1024, 7),
        (every_other, 2**19, "2**20 IDs, every other one live, KiB", 1024, 156),
        (scattered, 10_000, "10,000 IDs scattered over an Ida, bytes each", 10_000, 450),
        (one_bank, 200_000, "200,000 IDs in one of 4,096 banks, bytes each", 200_000, 2),
        (one_bank_after_a_block, 200_000, "the same after alloc_block, bytes each", 200_000, 2),
    ],
)
def test_memory_held(figures, build, live, label, unit, limit):
    empty()  # So that what Python sets up once is not counted.
    tracemalloc.start()
    try:
        allocator = build()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    figures.memory[label] = held / unit, f"<= {limit}"
    assert len(allocator) == live
    assert held / unit <= limit


# A child starts with its parent's peak memory, so a small process in between does the measuring.
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_kib(*arguments):
    command = [sys.executable, "-m", "bankalloc", *arguments]
    return int(subprocess.check_output([sys.executable, "-c", PEAK_OF, *command]))


@pytest.mark.parametrize("name", ["compare", "explain"])
def test_the_study_holds_a_trace_in_columns(benchmark, figures, tmp_path, name):
    events = 30_000 if benchmark.disabled else 1_000_000
    path = write_recording(tmp_path / "host.events", events)
    benchmark.group = "the study, 1,000,000 events"
    peak = 1024 * benchmark.pedantic(peak_kib, [name, path])
    figures.memory[f"bankalloc {name}, 1,000,000 events, bytes each"] = peak / events, "<= 330"
    assert peak <= 330e6


def test_replay_streams(benchmark, figures, tmp_path):
    def peak(events, live=1000):
        path = tmp_path / "trace.csv"
        with path.open("w") as file:
            file.write("op,name\n")
            for n in range((events // 5 if benchmark.disabled else events) // 2):
                file.write(f"create_qp,q{n}\n")
                if n >= live:
                    file.write(f"destroy_qp,q{n - live}\n")
        return peak_kib("replay", path, "--format", "csv")

    benchmark.group = "bankalloc replay, 1,000,000 events"
    growth = benchmark.pedantic(peak, [1_000_000]) / peak(100_000)
    figures.memory["bankalloc replay, 1,000,000 events over 100,000"] = growth, "<= 1.2"
    assert growth <= 1.2
