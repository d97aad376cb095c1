"""Which engine runs, and that the two cannot be told apart."""

import copy
import ctypes
import gc
import inspect
import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import tracemalloc
import weakref
from random import Random
from types import MethodType, SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bankalloc
from bankalloc import BankAllocator, Ida, NoSpaceError
from tests.core.out_of_memory import FAILING_CALLS
from tests.support import ROOT, native_only, python_engine

MAKERS = [Ida, BankAllocator.for_qpn]


def test_the_engine_is_native_wherever_it_could_be_built():
    compiler = os.environ.get("CC", "cc").split()[0]
    wanted = os.environ.get("BANKALLOC_COMPILE") == "1" or shutil.which(compiler)
    pure = os.environ.get("BANKALLOC_PURE") == "1" or sys.implementation.name != "cpython"
    assert ("native" if wanted and not pure else "python") == bankalloc.ENGINE
    assert python_engine().ENGINE == "python"


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_the_import_leaves_the_gil_off():
    assert not sys._is_gil_enabled()


def outcome(allocator, method, arguments):
    try:
        result = getattr(allocator, method)
        result = result(*arguments) if callable(result) else result
    except Exception as error:
        return type(error).__name__, str(error)
    return type(result), result


def random_id(random, size, seen):
    """Mostly an ID that was handed out or lies near one, and now and then nonsense."""
    roll = random.random()
    if roll < 0.03:
        return random.choice([-1, size, 2**31, 2**32 + 8, 2**63, -(2**70), True, 1.0, "1", None])
    if roll < 0.2 or not seen:
        return random.randrange(size) >> random.choice([0, 0, random.randrange(31)])
    return random.choice(seen) + random.choice([0] * 6 + [1, -1, 64, 1024, -1024])


def play_on_both(pair, random, next_call):
    seen = []
    for step in range(500):
        method, *arguments = next_call(seen, filling=step % 200 < 120)
        first, second = (outcome(each, method, arguments) for each in pair)
        assert first == second, (method, arguments)
        if method.startswith(("alloc", "claim")) and first[0] in (int, list, range):
            seen += [first[1]] if first[0] is int else first[1]
        if random.random() < 0.01:
            assert pair[0].snapshot() == pair[1].snapshot()
            pair[0]._check()
            pair = [copy.copy(pair[0]), pair[1].restore(pair[0].snapshot())]
    assert (pair[0].snapshot(), list(pair[0])) == (pair[1].snapshot(), list(pair[1]))
    pair[0]._check()


@native_only
@given(
    size=st.integers(1, 80) | st.integers(900, 40_000) | st.just(2**31) | st.integers(1, 2**31),
    banks=st.sampled_from([1, 1, 2, 3, 8, 70, (8, 16), (9, 18, 36), (2**30 + 1, 6)]),
    reuse=st.sampled_from(["lowest", "cyclic"]),
    seed=st.integers(0, 2**32),
)
def test_both_engines_give_the_same_results_errors_and_snapshots(size, banks, reuse, seed):
    random = Random(seed)
    shape = {"num_banks" if isinstance(banks, int) else "bank_masks": banks, "reuse": reuse}
    shape["reserved"] = random.choice([0, min(3, size), random.randint(0, size), max(size - 70, 0)])
    pair = [package.BankAllocator(size, **shape) for package in (bankalloc, python_engine())]

    def next_call(seen, filling):
        id, count = random_id(random, size, seen), random.choice([0, 1, 2, 5, 5, 70, 1100])
        start = random.randrange(len(seen) + 1)
        banks = [random.randrange(pair[0].num_banks + (random.random() < 0.05)) for _ in "abc"]
        among = random.choice([None, None, banks, tuple(banks[:2]), {banks[0]}, (), [True]])
        takes = [("alloc", among), ("alloc",), ("claim", id), ("alloc_many", count, among)]
        takes.append(("alloc_block", count, random.choice([1, 2, 3, 64, 2**20, 2**70])))
        gives = [("free", id), ("retire", id), ("free_many", seen[start : start + count])]
        gives += [("free", id), ("free_many", [*seen[start : start + 2], id])]
        reads = [("loads",), ("available",), ("retired",), ("__len__",), ("__contains__", id)]
        return random.choice([*takes * (1 + filling), *gives * (2 - filling), *reads])

    play_on_both(pair, random, next_call)


@native_only
@given(seed=st.integers(0, 2**32))
def test_both_engines_give_the_same_ida(seed):
    random = Random(seed)

    def next_call(seen, filling):
        low, high = random_id(random, 2**31, seen), random_id(random, 2**31, seen)
        calls = [("alloc",), ("alloc_min", low), ("alloc_max", high), ("alloc_range", low, high)]
        calls += [("free", low)] * (2 if filling else 12) + [("exists", low), ("__len__",)]
        calls += [("find_first_range", low, high), ("find_first",), ("is_empty",)]
        return ("destroy",) if random.random() < 0.003 else random.choice(calls)

    play_on_both([Ida(), python_engine().Ida()], random, next_call)


def test_full_subtrees_are_passed_over_and_open_again():
    allocator, top = BankAllocator(2**31, 1), 2**18 + 70
    allocator.claim(2**30)
    assert allocator.alloc_many(top) == list(range(top))
    for id in (2**18 - 1, 2**14, 1023, 64, 0):
        allocator.free(id)
        assert allocator.alloc_many(2) == [id, top]
        allocator.free(top)
    allocator._check()


class Named(BankAllocator):
    __slots__ = ("port",)

    def __init__(self, name):
        super().__init__(64)
        self.name, self.port = [name], 1

    def alloc(self, among=None):
        return super().alloc(among) + 100


class NamedIda(Ida):
    pass


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]
)
def test_a_subclass_works_and_its_copies_keep_class_and_attributes(duplicate):
    original = Named("mine")
    assert original.alloc() == 100
    twin = duplicate(original)
    assert (type(twin), twin.name, twin.port) == (Named, ["mine"], 1)
    assert (twin.name is original.name) == (duplicate is copy.copy)
    assert (twin.alloc(), original.alloc()) == (101, 101)
    assert type(duplicate(NamedIda())) is NamedIda


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
@pytest.mark.parametrize("make", MAKERS)
def test_an_attribute_that_refers_to_the_allocator_refers_to_its_copy(make, duplicate):
    original = make()
    original.owners = [original]
    twin = duplicate(original)
    assert twin.owners[0] is twin


@pytest.mark.parametrize("make", MAKERS)
def test_methods_are_ordinary_bound_methods(make):
    allocator = make()
    id = allocator.alloc()
    assert isinstance(allocator.free, MethodType)
    assert list(inspect.signature(allocator.free).parameters) == ["id"]
    assert allocator.free.__doc__.startswith("Give a")
    holder = copy.deepcopy(SimpleNamespace(allocator=allocator, free=allocator.free))
    holder.free(id=id)
    assert (len(holder.allocator), len(allocator)) == (0, 1)
    with mock.patch.object(allocator, "alloc", return_value=-5):
        assert allocator.alloc() == -5
    with mock.patch.object(type(allocator), "alloc", return_value=-6):
        assert allocator.alloc() == -6
    method = weakref.WeakMethod(allocator.free)
    method()(id)
    assert len(allocator) == 0
    del allocator
    assert method() is None


@pytest.mark.parametrize("cls", [Ida, BankAllocator])
def test_a_wrong_or_unfinished_self_is_an_error_and_no_crash(cls):
    for call in (cls.alloc, lambda self: cls.free(self, 1)):
        for wrong in (None, object(), cls.__new__(cls)):
            with pytest.raises((TypeError, AttributeError)):
                call(wrong)


def traced(work):
    """The bytes held by the result of `work`, and those that stay when it is dropped."""
    gc.collect()  # Otherwise free-threaded Python's own work on older garbage is counted too.
    tracemalloc.start()
    try:
        result = [work()]
        gc.collect()
        with_result = tracemalloc.get_traced_memory()[0]
        result.clear()
        gc.collect()
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    return with_result - left, left


def scattered(count):
    ida = Ida()
    for id in Random(1).sample(range(2**31), count):
        ida.alloc_min(id)
    return ida


@native_only
@pytest.mark.parametrize("count", [100, 3000])
def test_tracemalloc_sees_a_few_hundred_bytes_for_each_scattered_id(count):
    held, _ = traced(lambda: scattered(count))
    assert 100 * count < held < 450 * count


def test_memory_goes_back_when_ids_are_freed_or_the_allocator_is_dropped():
    def emptied():
        allocator = BankAllocator(2**31, 2)
        ids = [allocator.claim(id << 17) for id in range(1000)]
        for id in ids[::2]:
            allocator.retire(id)
        ids += allocator.alloc_block(3)
        copy.copy(allocator)
        allocator.free_many(ids)
        return allocator

    assert max(traced(emptied)) < 20_000  # The IDs took over 200,000.
    assert traced(lambda: scattered(3000))[1] < 20_000


@pytest.mark.parametrize("name", FAILING_CALLS)
def test_running_out_of_memory_at_any_allocation_leaves_the_call_whole_or_undone(name):
    pytest.importorskip("_testcapi")
    subprocess.run([sys.executable, "-m", "tests.core.out_of_memory", name], cwd=ROOT, check=True)


@pytest.mark.parametrize("program", ["finalizer_in_batch", "after_memory_ran_out"])
def test_a_batch_that_runs_out_of_memory_leaves_a_working_allocator(program):
    pytest.importorskip("_testcapi")
    subprocess.run(
        [sys.executable, "-m", "tests.core.out_of_memory", program], cwd=ROOT, check=True
    )


@pytest.mark.parametrize("make", [Ida, lambda: BankAllocator(2**20, 4096)])
def test_an_iterator_keeps_its_ids_through_a_second_init(make):
    allocator = make()
    ids = [allocator.alloc() for _ in range(5000)]
    unstarted, started = iter(allocator), iter(allocator)
    next(started)
    allocator.__init__(*([] if make is Ida else [2**20, 1]))
    assert (list(unstarted), list(started), list(allocator)) == (ids, ids[1:], [])


@pytest.mark.parametrize("call", ["alloc", "alloc_many"])
def test_a_second_init_while_among_is_read_is_an_error_and_no_crash(call):
    allocator = BankAllocator(2**20, 4096)

    def banks():
        yield 4095
        allocator.__init__(2**20, 1)

    with pytest.raises((IndexError, NoSpaceError)):
        allocator.alloc(banks()) if call == "alloc" else allocator.alloc_many(2, banks())
    assert allocator.alloc_many(2) == [0, 1]
    allocator._check()


@native_only
def test_the_binding_exports_none_of_the_c_library():
    assert not hasattr(ctypes.CDLL(bankalloc._core.native.__file__), "bankalloc_create")
