from itertools import count

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from bankalloc import Ida, NoSpaceError, NotAllocatedError
from tests.core.support import COPIES, PAGE_SIZE, answer
from tests.support import DATA, rows_of

LIMIT = 2**31 - 1


def test_gives_every_result_that_linux_gives():
    ida, rows = Ida(), rows_of(DATA / "vectors" / "ida.csv.gz")
    assert len(rows) == 8000
    for row in rows:
        result = answer(getattr(ida, row["op"]), *(int(row[key]) for key in "ab" if row[key]))
        text = "ENOSPC" if result is NoSpaceError else "" if result is None else str(int(result))
        assert text == row["result"], row
    ida._check()


BOUNDS = st.builds(
    lambda edge, offset: max(edge + offset, 0),
    st.sampled_from([0, 8, PAGE_SIZE, 2 * PAGE_SIZE, 3 * PAGE_SIZE, 2**20, LIMIT]),
    st.integers(-3, 3),
)
RUNS = st.sampled_from([1, 3, PAGE_SIZE, 2 * PAGE_SIZE + 5])


class AgainstASet(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.ida, self.live = Ida(), set()

    def expect(self, low, high):
        id = next(id for id in count(low) if id not in self.live)
        if id > min(high, LIMIT):
            return NoSpaceError
        self.live.add(id)
        return id

    @rule()
    def alloc(self):
        assert self.ida.alloc() == self.expect(0, LIMIT)

    @rule(low=BOUNDS, high=BOUNDS)
    def alloc_in_bounds(self, low, high):
        assert answer(self.ida.alloc_range, low, high) == self.expect(low, high)
        assert answer(self.ida.alloc_min, low) == self.expect(low, LIMIT)
        assert answer(self.ida.alloc_max, high) == self.expect(0, high)

    @rule(start=BOUNDS, length=RUNS)
    def fill(self, start, length):
        for id in range(start, min(start + length, LIMIT + 1)):
            if id not in self.live:
                assert self.ida.alloc_min(id) == self.expect(id, id)

    @rule(start=BOUNDS, length=RUNS)
    def free(self, start, length):
        for id in range(start, start + length):
            assert self.ida.exists(id) is (id in self.live)
            assert answer(self.ida.free, id) is (None if id in self.live else NotAllocatedError)
            self.live.discard(id)

    @rule(low=BOUNDS, high=BOUNDS)
    def find(self, low, high):
        found = min((id for id in self.live if low <= id <= high), default=None)
        assert self.ida.find_first_range(low, high) == found
        assert self.ida.find_first() == min(self.live, default=None)

    @rule(duplicate=st.sampled_from(COPIES))
    def go_on_with_a_copy(self, duplicate):
        original, self.ida = self.ida, duplicate(self.ida)
        original.destroy()

    @invariant()
    def counts_agree(self):
        assert (len(self.ida), self.ida.is_empty()) == (len(self.live), not self.live)

    def teardown(self):
        self.ida._check()
        assert list(self.ida) == sorted(self.live)


TestAgainstASet = AgainstASet.TestCase
TestAgainstASet.settings = type(TestAgainstASet.settings)(stateful_step_count=20)


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("alloc_range", [5, 4], NoSpaceError, "no free ID in 5..4"),
        ("alloc_max", [0], NoSpaceError, "no free ID in 0..0"),
        ("alloc_range", [2**31, 2**32], NoSpaceError, "no free ID in 2147483648..4294967296"),
        ("alloc_min", [-1], ValueError, "min must be at least 0, not -1"),
        ("alloc_max", [-1], ValueError, "max must be at least 0, not -1"),
        ("find_first_range", [-1, 5], ValueError, "min must be at least 0, not -1"),
        ("find_first_range", [0, -1], ValueError, "max must be at least 0, not -1"),
        ("alloc_min", [1.0], TypeError, "min must be an integer, not float"),
        ("free", [1], NotAllocatedError, "cannot free ID 1: it is not allocated"),
        ("free", [-1], NotAllocatedError, "cannot free ID -1: it is not allocated"),
    ],
)
def test_a_refused_call_says_why_and_changes_nothing(method, arguments, error, message):
    ida = Ida()
    ida.alloc()
    with pytest.raises(error) as caught:
        getattr(ida, method)(*arguments)
    assert str(caught.value) == message
    assert repr(ida) == "<Ida, 1 live>"
    assert ida.alloc() == 1


def test_alloc_refuses_when_every_id_is_live(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bankalloc._ida.MAX_ID", 0)  # Stands in for 2**31 allocations.
        ida = Ida()
    ida.alloc()
    with pytest.raises(NoSpaceError, match=r"^no free ID in 0\.\.2147483647$"):
        ida.alloc()
    assert len(ida) == 1


def test_far_ids_do_not_disturb_near_ones():
    ida = Ida()
    far = [ida.alloc_min(n << 20) for n in range(1, 4)]
    assert [ida.alloc() for _ in range(4)] == [0, 1, 2, 3]
    assert list(ida) == [0, 1, 2, 3, *far]


def test_destroy_leaves_a_fresh_allocator():
    ida = Ida()
    for _ in range(2):
        assert (ida.alloc(), ida.alloc(), ida.alloc_min(LIMIT)) == (0, 1, LIMIT)
        with pytest.raises(NoSpaceError):
            ida.alloc_range(LIMIT, 2**40)
        ida.free(0)
        assert ida.alloc() == 0
        ida.destroy()
        assert (list(ida), len(ida)) == ([], 0)


def test_numpy_integers_go_in_and_plain_ints_come_out():
    ida = Ida()
    id = ida.alloc_range(np.uint8(255), np.uint32(2**32 - 1))
    assert (id, type(id)) == (255, int)
    assert np.uint8(255) in ida
    ida.free(np.uint8(255))
    assert 255 not in ida
    with pytest.raises(TypeError):
        ida.exists(255.0)


def test_freeing_during_iteration_is_safe():
    ida = Ida()
    for id in (1, 2, 5000, 5001, 10**9, 10**9 + 1):
        ida.alloc_min(id)
    seen = []
    for id in ida:
        seen.append(id)
        ida.free(id)
        ida.free(id + 1)
    assert seen == [1, 5000, 10**9]


def test_the_highest_id_is_found():
    ida, highest = Ida(), 2**31 - 1
    assert ida.alloc_min(highest) == ida.find_first_range(highest, 2**40) == highest
