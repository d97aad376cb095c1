import json
import pickle
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bankalloc import BankAllocator, FormatError, Ida
from tests.support import DATA

QPNS = json.loads((DATA / "stored" / "allocator-v1.json").read_text())
IDA = json.loads((DATA / "stored" / "ida-v1.json").read_text())


def unpickled(name):
    return pickle.loads((DATA / "stored" / name).read_bytes())


def test_a_stored_allocator_goes_on_with_the_same_sequence():
    for qpns in (BankAllocator.restore(QPNS), unpickled("allocator-v1.pickle")):
        assert qpns.snapshot() == QPNS
        assert qpns.alloc_many(3) == [24, 18, 19]


def test_only_a_snapshot_with_retired_ids_has_version_3():
    stored = json.loads((DATA / "stored" / "allocator-v3.json").read_text())
    allocator = BankAllocator(64, reserved=3, reuse="cyclic", bank_masks=(9, 18, 36))
    for id in allocator.alloc_many(3)[1:]:
        allocator.retire(id)
    assert allocator.snapshot() == BankAllocator.restore(stored).snapshot() == stored
    assert unpickled("allocator-v3.pickle").snapshot() == stored
    allocator.free_many(stored["retired"])
    assert (allocator.snapshot()["version"], "retired" in allocator.snapshot()) == (2, False)


def test_a_stored_ida_goes_on_with_the_same_sequence():
    for ida in (Ida.restore(IDA), unpickled("ida-v1.pickle")):
        assert ida.snapshot() == IDA
        assert [ida.alloc(), ida.alloc(), ida.alloc_min(2**31 - 2)] == [1, 3, 2**31 - 2]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"version": 4}, "its version is 4, and this release reads up to 3"),
        ({"version": 0}, "its version is 0, and this release reads up to 3"),
        ({"version": 3}, "'retired' is missing"),
        ({"retired": [30]}, "it has retired IDs, which need version 3"),
        ({"version": 3, "live": [9], "retired": [9]}, "ID 9 is already live"),
        ({"version": 3, "retired": [30, 30]}, "ID 30 is retired"),
        ({"version": 2}, "'bank_masks' is missing"),
        ({"version": True}, "version must be an integer"),
        ({"kind": "Ida"}, "its kind is 'Ida'"),
        ({"size": "32"}, "size must be an integer"),
        ({"cursors": []}, "it has 0 cursors, not 8"),
        ({"reuse": "lowest"}, "it has 8 cursors, not 0"),
        ({"cursors": [0] * 8}, "the cursor of bank 0 must be from 1 to 4, not 0"),
        ({"cursors": [1] * 7 + [5]}, "the cursor of bank 7 must be from 1 to 4, not 5"),
        ({"live": [9, 9]}, "ID 9 is already live"),
        ({"live": [7]}, "ID 7 is reserved (IDs below 8 are)"),
        ({"live": [32]}, "id must be from 0 to 31, not 32"),
        ({"live": [9.0]}, "live must be a list of integers"),
        ({"live": {}}, "live must be a list of integers"),
    ],
)
def test_damage_is_named(damage, cause):
    with pytest.raises(FormatError) as caught:
        BankAllocator.restore(QPNS | damage)
    assert str(caught.value) == f"bad BankAllocator snapshot: {cause}"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (IDA | {"version": 2}, "its version is 2, and this release reads up to 1"),
        ([], "it is a list, not a dict"),
        ({"version": 1, "kind": "Ida"}, "'live' is missing"),
        (IDA | {"live": [3, 3]}, "ID 3 is already live"),
        (IDA | {"live": [-1]}, "id must be from 0 to 2147483647, not -1"),
        (IDA | {"live": [2**31]}, "id must be from 0 to 2147483647, not 2147483648"),
    ],
)
def test_damage_to_an_ida_is_named(data, cause):
    with pytest.raises(FormatError) as caught:
        Ida.restore(data)
    assert str(caught.value) == f"bad Ida snapshot: {cause}"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 40) | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=9) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=9,
)


@pytest.mark.parametrize(("cls", "good"), [(BankAllocator, QPNS), (Ida, IDA)])
@given(data=st.data())
def test_any_damage_gives_a_sound_allocator_or_a_format_error(cls, good, data):
    keys = st.sampled_from(sorted(good))
    dropped = data.draw(st.sets(keys, max_size=1))
    damaged = {key: value for key, value in good.items() if key not in dropped}
    damaged |= data.draw(st.dictionaries(keys, JSON, max_size=2))
    with suppress(FormatError):
        cls.restore(data.draw(st.just(damaged) | JSON))._check()


@pytest.mark.parametrize(("cls", "good"), [(BankAllocator, QPNS), (Ida, IDA)])
def test_one_changed_number_gives_exactly_that_allocator_or_a_format_error(cls, good):
    """Random damage is nearly always refused, so this tries the damage that may not be."""
    edits = [{key: n} for key in good if type(good[key]) is int for n in range(-1, 40)]
    edits += [
        {key: [*good[key][:at], n, *good[key][at + 1 :]]}
        for key in good
        if type(good[key]) is list
        for at in range(len(good[key]))
        for n in range(-1, 40)
    ]
    accepted = 0
    for edit in edits:
        with suppress(FormatError):
            restored = cls.restore(damaged := good | edit)
            restored._check()
            assert restored.snapshot() == damaged | {"live": sorted(damaged["live"])}
            accepted += 1
    assert 50 < accepted < len(edits)
