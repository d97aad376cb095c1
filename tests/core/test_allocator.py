import errno

import numpy as np
import pytest

from bankalloc import (
    BankAllocator,
    BankAllocError,
    FormatError,
    InUseError,
    NoSpaceError,
    NotAllocatedError,
)


def shape(allocator):
    return allocator.size, allocator.num_banks, allocator.reserved, allocator.reuse


def test_presets_and_defaults():
    assert shape(BankAllocator.for_qpn()) == (2**20, 8, 8, "cyclic")
    assert shape(BankAllocator.for_cqn()) == (2**20, 4, 0, "lowest")
    assert shape(BankAllocator.for_qpn(size=64, reserved=3)) == (64, 8, 3, "cyclic")
    assert shape(BankAllocator.for_cqn(size=64, reserved=3)) == (64, 4, 3, "lowest")
    assert shape(BankAllocator(5)) == (5, 8, 0, "lowest")


def test_errors_share_a_base_and_carry_errno():
    for error, number in [
        (NoSpaceError, errno.ENOSPC),
        (NotAllocatedError, errno.ENOENT),
        (InUseError, errno.EBUSY),
    ]:
        assert issubclass(error, BankAllocError)
        assert error("why").errno == number
    assert FormatError.__bases__ == (BankAllocError, ValueError)


def test_the_extremes_of_the_limits_work():
    assert BankAllocator(1, 1).alloc() == 0
    assert BankAllocator(1, 4096, reserved=1).available == 0
    top = BankAllocator(2**31, 4096, reserved=2**31 - 2)
    assert top.alloc_many(2) == list(top) == [2**31 - 2, 2**31 - 1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"size": 0}, ValueError, "size must be from 1 to 2147483648, not 0"),
        ({"size": 2**31 + 1}, ValueError, "size must be from 1 to 2147483648, not 2147483649"),
        ({"num_banks": 0}, ValueError, "num_banks must be from 1 to 4096, not 0"),
        ({"num_banks": 4097}, ValueError, "num_banks must be from 1 to 4096, not 4097"),
        ({"reserved": -1}, ValueError, "reserved must be from 0 to 16, not -1"),
        ({"reserved": 17}, ValueError, "reserved must be from 0 to 16, not 17"),
        ({"reuse": "last"}, ValueError, "reuse must be 'lowest' or 'cyclic', not 'last'"),
        ({"reuse": None}, ValueError, "reuse must be 'lowest' or 'cyclic', not None"),
        ({"size": 16.0}, TypeError, "size must be an integer, not float"),
        ({"num_banks": "8"}, TypeError, "num_banks must be an integer, not str"),
    ],
)
def test_a_bad_geometry_is_named(arguments, error, message):
    with pytest.raises(error) as caught:
        BankAllocator(**{"size": 16} | arguments)
    assert str(caught.value) == message


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("alloc", [[]], ValueError, "among must name at least one bank"),
        ("alloc", [[0, 4]], ValueError, "a bank must be from 0 to 3, not 4"),
        ("alloc", [[-1]], ValueError, "a bank must be from 0 to 3, not -1"),
        ("alloc", [[1.0]], TypeError, "a bank must be an integer, not float"),
        ("alloc", [[1]], NoSpaceError, "no free ID in banks [1]: 4 free elsewhere"),
        (
            "alloc_many",
            [5],
            NoSpaceError,
            "5 IDs wanted but only 4 free in any bank: 3 live, 3 reserved",
        ),
        (
            "alloc_many",
            [3, [1, 0]],
            NoSpaceError,
            "3 IDs wanted but only 1 free in banks [0, 1]: 3 free elsewhere",
        ),
        (
            "alloc_many",
            [2**24],
            NoSpaceError,
            "16777216 IDs wanted but only 4 free in any bank: 3 live, 3 reserved",
        ),
        ("alloc_many", [2**24 + 1], ValueError, "count must be from 0 to 16777216, not 16777217"),
        ("alloc_many", [-1], ValueError, "count must be from 0 to 16777216, not -1"),
        ("alloc_many", [0, []], ValueError, "among must name at least one bank"),
        ("alloc_block", [0], ValueError, "count must be at least 1, not 0"),
        ("alloc_block", [1, 0], ValueError, "align must be at least 1, not 0"),
        (
            "alloc_block",
            [3, 4],
            NoSpaceError,
            "no block of 3 free IDs starts at a multiple of 4: 4 of 10 IDs are free",
        ),
        ("free", [3], NotAllocatedError, "cannot free ID 3: it is not allocated"),
        ("free", [0], NotAllocatedError, "cannot free ID 0: it is reserved"),
        ("free", [10], NotAllocatedError, "cannot free ID 10: it is outside 0..9"),
        ("free", [-1], NotAllocatedError, "cannot free ID -1: it is outside 0..9"),
        ("free_many", [[5, 6]], NotAllocatedError, "cannot free ID 6: it is not allocated"),
        ("free_many", [[5, 9, 5]], NotAllocatedError, "cannot free ID 5: it is given twice"),
        ("retire", [3], NotAllocatedError, "cannot retire ID 3: it is not allocated"),
        ("retire", [0], NotAllocatedError, "cannot retire ID 0: it is reserved"),
        ("retire", [10], NotAllocatedError, "cannot retire ID 10: it is outside 0..9"),
        ("claim", [5], InUseError, "ID 5 is already live"),
        ("claim", [2], InUseError, "ID 2 is reserved (IDs below 3 are)"),
        ("claim", [10], ValueError, "id must be from 0 to 9, not 10"),
        ("claim", [-1], ValueError, "id must be from 0 to 9, not -1"),
        ("bank_of", [10], ValueError, "id must be from 0 to 9, not 10"),
        ("bank_of", [-1], ValueError, "id must be from 0 to 9, not -1"),
    ],
)
def test_a_refused_call_says_why_and_changes_nothing(method, arguments, error, message):
    allocator = BankAllocator(10, 4, reserved=3, reuse="cyclic")
    assert [allocator.alloc([bank]) for bank in (0, 1, 1)] == [4, 5, 9]
    before = allocator.snapshot()
    with pytest.raises(error) as caught:
        getattr(allocator, method)(*arguments)
    assert str(caught.value) == message
    assert allocator.snapshot() == before
    allocator._check()


def test_a_full_allocator_tells_its_state():
    allocator = BankAllocator(5, 2, reserved=2)
    allocator.alloc_many(3)
    with pytest.raises(NoSpaceError, match=r"^no free ID in any bank: 3 live, 2 reserved$"):
        allocator.alloc()
    assert repr(allocator) == "<BankAllocator size=5 num_banks=2 reserved=2 reuse='lowest', 3 live>"


@pytest.mark.parametrize("value", [1.0, "1", None])
@pytest.mark.parametrize(
    "method", ["free", "retire", "claim", "bank_of", "alloc_many", "alloc_block", "__contains__"]
)
def test_floats_and_strings_are_not_ids(method, value):
    allocator = BankAllocator(8)
    allocator.claim(1)
    with pytest.raises(TypeError):
        getattr(allocator, method)(value)


def test_numpy_integers_go_in_and_plain_ints_come_out():
    allocator = BankAllocator(np.int64(300), np.uint8(8), reserved=np.int8(1))
    results = [
        allocator.alloc(np.array([6, 7])),
        allocator.claim(np.uint8(255)),
        allocator.bank_of(np.int16(255)),
        *allocator.alloc_many(np.int32(1)),
        allocator.alloc_block(np.uint8(2), np.uint8(16)).start,
        allocator.size,
    ]
    assert results == [6, 255, 7, 1, 16, 300]
    assert {type(result) for result in results} == {int}
    allocator.free(np.uint8(255))
    allocator.free_many(np.array([16, 17]))
    assert np.int64(6) in allocator
    assert list(allocator) == [1, 6]


def test_a_create_and_destroy_loop_cycles_qpns_and_repeats_cqns():
    def loop(allocator):
        for _ in range(4):
            yield (id := allocator.alloc())
            allocator.free(id)

    assert list(loop(BankAllocator.for_qpn(32))) == [8, 16, 24, 8]
    assert list(loop(BankAllocator.for_cqn(32))) == [0, 0, 0, 0]


def test_generators_may_read_the_allocator():
    allocator = BankAllocator(16, 4)
    allocator.alloc_many(8)
    allocator.free_many(id for id in allocator if allocator.loads[id % 4] and id % 2)
    assert list(allocator) == [0, 2, 4, 6]
    assert allocator.alloc(bank for bank in range(4) if allocator.loads[bank]) == 8


def test_iteration_leaves_out_what_is_freed_on_the_way():
    allocator = BankAllocator(5000, 2)
    allocator.alloc_many(5000)
    seen = []
    for id in allocator:
        seen.append(id)
        allocator.free_many([id, id + 1])
    assert seen == list(range(0, 5000, 2))
    assert len(allocator) == 0


def test_blocks_default_to_any_alignment_and_may_span_many_pages():
    allocator = BankAllocator(2**31, 2, reserved=1)
    assert allocator.alloc_block(1) == range(1, 2)
    allocator.claim(4000)
    allocator.claim(9000)
    assert allocator.alloc_block(5000) == range(9001, 14001)
    assert allocator.alloc_block(4999) == range(4001, 9000)
    assert allocator.alloc_block(2, align=2**30) == range(2**30, 2**30 + 2)
    allocator._check()


@pytest.mark.parametrize("blocker", [2047, 2048, 2049])
def test_a_block_starts_just_past_a_live_id_at_a_page_edge(blocker):
    allocator = BankAllocator(4096, 2, reserved=blocker - 1)
    allocator.claim(blocker)
    assert allocator.alloc_block(2) == range(blocker + 1, blocker + 3)


@pytest.mark.parametrize("gap", [1, 256])
def test_one_of_many_banks_is_chosen_until_it_has_caught_up(gap):
    allocator = BankAllocator(10_000, 12)
    allocator.alloc_many(11 * gap, range(11))
    assert {id % 12 for id in allocator.alloc_many(gap)} == {11}
    assert [id % 12 for id in allocator.alloc_many(12)] == list(range(12))
    allocator._check()


def test_a_retired_id_is_no_load_and_not_handed_out_until_it_is_freed():
    allocator = BankAllocator(4, 2)
    allocator.alloc_many(3)
    allocator.retire(0)
    allocator.retire(2)
    assert (allocator.loads, list(allocator), 0 in allocator) == ((0, 1), [1], False)
    assert (len(allocator), allocator.retired, allocator.available) == (1, 2, 1)
    assert repr(allocator).endswith(", 1 live, 2 retired>")
    assert allocator.alloc() == 3  # Bank 0 is the least loaded, but has no room.
    with pytest.raises(NoSpaceError, match=r"any bank: 2 live, 0 reserved, 2 retired$"):
        allocator.alloc()
    with pytest.raises(InUseError, match=r"^ID 0 is retired$"):
        allocator.claim(0)
    with pytest.raises(NotAllocatedError, match=r"^cannot retire ID 0: it is already retired$"):
        allocator.retire(0)
    with pytest.raises(NotAllocatedError, match="given twice"):
        allocator.free_many([0, 1, 0])
    assert (allocator.loads, allocator.retired) == ((0, 2), 2)
    allocator.free(2)
    allocator.free_many([0, 1])
    assert (allocator.loads, allocator.retired, allocator.alloc()) == ((0, 1), 0, 0)
