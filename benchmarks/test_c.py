"""The C library, called from C++: against what a model would write instead, and with options."""

from ctypes import c_void_p

import pytest

import bankalloc
from benchmarks.builds import baseline, c_benchmarks

SIZE, PAIRS = 2**20, 4096
CONTESTANTS = [
    "three-level bitmap",
    "bankalloc.c",
    "three-level bitmap, tournament",
    "three-level bitmap, ring",
    "branch-free bitmap, ring",
    "flat bitmap",
    "std::set",
]
OPTIONS = ["2**24 IDs", "1,024 banks", "masks", "retired IDs", "among", "one live ID"]
WORST_CASES = ["4,096 banks far ahead", "4,096 banks full", "4,096 banks retired"]

pytestmark = [
    pytest.mark.parametrize("reuse", ["cyclic", "lowest"]),
    pytest.mark.parametrize("compiler", ["gcc", "clang"]),
]


class Churn:
    """The loop of churn.hpp, on the allocator that the function of this name makes."""

    def __init__(self, package, compiler, function, *arguments):
        self.library = c_benchmarks(compiler, package.get_include())
        self.churn = c_void_p(getattr(self.library, function)(*arguments))

    def choose(self):
        self.library.churn_choose(self.churn, PAIRS)
        return (), {}

    def run(self):
        return self.library.churn_run(self.churn)

    def assert_same_ids(self, other):
        for _ in range(20):  # Each run gives a hash of its IDs.
            self.choose()
            other.choose()
            assert self.run() == other.run()


def on_peer(package, compiler, name, reuse, percent):
    cyclic = reuse == "cyclic"
    fills = SIZE * percent // 100, SIZE if cyclic and percent == 95 else 0
    return Churn(package, compiler, "churn_on_peer", CONTESTANTS.index(name), SIZE, cyclic, *fills)


@pytest.mark.parametrize("name", [*CONTESTANTS, "baseline"])
@pytest.mark.parametrize("percent", [1, 95])
def test_against_peers(timed, compiler, name, reuse, percent):
    if name == "baseline":
        churn = on_peer(baseline(), compiler, "bankalloc.c", reuse, percent)
    else:
        churn = on_peer(bankalloc, compiler, name, reuse, percent)
    churn.assert_same_ids(on_peer(bankalloc, compiler, "bankalloc.c", reuse, percent))
    group = f"peers in C, {compiler}, {reuse}, {percent}% full"
    timed(group, name, churn.run, PAIRS, churn.choose, rounds=10)


@pytest.mark.parametrize("version", ["baseline", "this"])
@pytest.mark.parametrize("case", OPTIONS + WORST_CASES)
def test_case(timed, compiler, reuse, case, version):
    arguments = "churn_in_case", (OPTIONS + WORST_CASES).index(case), reuse == "cyclic"
    churn = Churn(baseline() if version == "baseline" else bankalloc, compiler, *arguments)
    other_compiler = "clang" if compiler == "gcc" else "gcc"
    churn.assert_same_ids(Churn(bankalloc, other_compiler, *arguments))
    target = "<= 4" if case in WORST_CASES else "<= 1"
    group = f"from C, {compiler}, {reuse}, {case}"
    timed(group, version, churn.run, PAIRS, churn.choose, rounds=10, target=target)
