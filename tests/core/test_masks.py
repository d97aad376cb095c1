"""Banks by other bits, against a model that scans every ID."""

import pickle
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bankalloc import BankAllocator, FormatError, NoSpaceError, NotAllocatedError
from bankalloc._core.layout import _masked, layout_for
from bankalloc.testing import ReferenceAllocator
from tests.core.support import answer
from tests.support import DATA, bank_under

MIDDLE, HASHED = (0x8, 0x10, 0x20), (0x9, 0x12, 0x24)


@pytest.fixture(autouse=True)
def _build_each_layout_anew():
    _masked.cache_clear()


def independent(masks):
    span = {0}
    for mask in masks:
        span |= {each ^ mask for each in span}
    return len(span) == 2 ** len(masks)


class Scanning:
    def __init__(self, size, masks, reserved, reuse):
        self.size, self.reuse, self.taken = size, reuse, set(range(reserved))
        self.ids = [[] for _ in range(2 ** len(masks))]
        for id in range(size):
            self.ids[bank_under(masks, id)].append(id)
        self.last = [-1] * len(self.ids)

    def loads(self):
        return tuple(len(self.taken.intersection(ids)) for ids in self.ids)

    def alloc(self, among):
        loads = self.loads()
        roomy = [b for b in among or range(len(loads)) if loads[b] < len(self.ids[b])]
        if not roomy:
            raise NoSpaceError
        bank = min(roomy, key=lambda b: (loads[b], b))
        free = [id for id in self.ids[bank] if id not in self.taken]
        later = [id for id in free if id > self.last[bank] and self.reuse == "cyclic"]
        id = self.last[bank] = (later or free)[0]
        self.taken.add(id)
        return id

    def alloc_block(self, count, align):
        for start in range(0, self.size - count + 1, align):
            if self.taken.isdisjoint(block := range(start, start + count)):
                self.taken.update(block)
                return block
        raise NoSpaceError


class ByMasks:
    """Which IDs are in which bank, worked out in another way than `MaskedLayout` does.

    An aligned run of 2**n IDs is spread evenly over the banks that its n low bits can reach. So
    counting and searching work on whole runs, one for each bit of an ID.
    """

    def __init__(self, masks):
        self.masks = masks
        self.reach = [{0}]  # By n: the banks of the IDs below 2**n.
        for bit in range(33):
            banks, flip = self.reach[-1], self.bank_of(1 << bit)
            self.reach.append(banks if flip in banks else banks | {bank ^ flip for bank in banks})

    def bank_of(self, id):
        return bank_under(self.masks, id)

    def count_below(self, id, bank):
        runs = ((id - id % 2 ** (n + 1), n) for n in range(33) if (id >> n) & 1)
        return sum(2**n // len(self.reach[n]) for start, n in runs if self._has(start, n, bank))

    def first_from(self, id, bank):
        n = 0
        while not self._has(id, n, bank):  # Pass ever longer runs,
            id += 1 << n
            n = min((id & -id).bit_length() - 1, 33)
        for half in reversed(range(n)):  # then narrow the one that has the bank.
            id += 0 if self._has(id, half, bank) else 1 << half
        return id

    def _has(self, start, n, bank):
        return self.bank_of(start) ^ bank in self.reach[n]


@given(
    masks=st.lists(st.integers(1, 255) | st.integers(1, 2**31 - 1), max_size=5),
    size=st.integers(1, 300),
    reserved=st.integers(0, 40),
    reuse=st.sampled_from(["lowest", "cyclic"]),
    seed=st.integers(0, 99),
)
def test_random_masks_on_ragged_sizes_follow_the_model(masks, size, reserved, reuse, seed):
    assume(independent(masks))
    reserved, random = min(reserved, size), Random(seed)
    real = BankAllocator(size, reserved=reserved, reuse=reuse, bank_masks=masks)
    model = Scanning(size, masks, reserved, reuse)
    kit = ReferenceAllocator(size, reserved=reserved, reuse=reuse, bank_masks=masks)
    for step in range(400):
        roll = random.random()
        if roll < 0.15:
            shape = random.choice([1, 2, 3, 20]), random.choice([1, 4])
            block = answer(model.alloc_block, *shape)
            assert answer(real.alloc_block, *shape) == block
            for id in () if block is NoSpaceError else block:
                kit.claim(id)
        elif roll < (0.8 if step % 200 < 130 else 0.3):
            among = random.choice([None, random.choices(range(real.num_banks), k=2)])
            assert (
                answer(real.alloc, among) == answer(model.alloc, among) == answer(kit.alloc, among)
            )
        elif live := sorted(model.taken)[reserved:]:
            real.free(id := random.choice(live))
            model.taken.remove(id)
            kit.free(id)
        assert real.loads == model.loads() == kit.loads
        if step == 300:
            real._check()
            real, kit = pickle.loads(pickle.dumps((real, kit)))
    assert list(real) == sorted(model.taken)[reserved:]
    assert real.alloc_many(real.available) == [
        model.alloc(None) for _ in range(size - len(model.taken))
    ]
    real._check()


@given(masks=st.lists(st.integers(1, 2**31 - 1), max_size=12), id=st.integers(0, 2**31))
def test_slots_count_a_banks_ids_in_order(masks, id):
    assume(independent(masks))
    layout = layout_for(2 ** len(masks), masks)
    assert layout.bank_of(id) == bank_under(masks, id)
    assert layout.id_of(*layout.slot_and_bank(id)[::-1]) == id
    for bank in {0, layout.bank_of(id), layout.num_banks - 1}:
        slot = layout.slots_below(id, bank)
        assert slot == ByMasks(masks).count_below(id, bank)
        assert layout.id_of(bank, slot) == ByMasks(masks).first_from(id, bank)
        assert layout.id_of(bank, slot) >= id
        assert slot == 0 or layout.id_of(bank, slot - 1) < id


def test_one_bank_can_be_full_while_others_have_room():
    allocator = BankAllocator(10, bank_masks=[0x8])
    assert allocator.alloc_many(7) == [0, 8, 1, 9, 2, 3, 4]
    assert (allocator.loads, allocator.bank_of(9)) == ((5, 2), 1)
    with pytest.raises(NoSpaceError, match=r"in banks \[1\]: 3 free elsewhere"):
        allocator.alloc([1])


@pytest.mark.parametrize("low_masks", [[], [1, 2, 4]])
def test_loads_that_lie_far_apart_are_no_slower(low_masks):
    allocator = BankAllocator(2**30 + 1, reserved=2**29, bank_masks=[2**30, *low_masks])
    assert allocator.alloc_many(2) == [2**30, 2**29]
    assert allocator.alloc_block(2, align=2**28) == range(3 * 2**28, 3 * 2**28 + 2)


@pytest.mark.parametrize("id", [-8, 64, 2**31 + 8, 2**32 + 8, 2**70])
def test_an_id_out_of_range_is_not_taken_for_one_inside(id):
    allocator = BankAllocator(64, bank_masks=HASHED)
    allocator.alloc_many(64)
    assert id not in allocator
    with pytest.raises(NotAllocatedError, match=r"outside 0\.\.63"):
        allocator.free(id)


def test_masks_imply_the_bank_count():
    allocator = BankAllocator(64, bank_masks=iter([8, 16]))
    assert (allocator.num_banks, allocator.bank_masks) == (4, (8, 16))
    assert "num_banks=4 bank_masks=[0x8, 0x10] reserved=0" in repr(allocator)
    assert BankAllocator(64, 8, bank_masks=MIDDLE).num_banks == 8
    assert BankAllocator(64, bank_masks=[1 << n for n in range(12)]).num_banks == 4096
    assert BankAllocator(64).bank_masks is None


@pytest.mark.parametrize(
    ("count", "masks", "error", "message"),
    [
        (8, [8, 16], ValueError, "bank_masks gives 4 banks, but num_banks is 8"),
        (2, [0], ValueError, "each of bank_masks must be from 1 to 2147483647, not 0"),
        (2, [2**31], ValueError, "each of bank_masks must be from 1 to 2147483647, not 2147483648"),
        (8, [3, 5, 6], ValueError, "bank_masks must be independent, but one is the XOR of some"),
        (
            8,
            [1 << n for n in range(13)],
            ValueError,
            "bank_masks may have at most 12 masks, not 13",
        ),
        (2, [1.0], TypeError, "each of bank_masks must be an integer, not float"),
        (2, 8, TypeError, "bank_masks must be a list of integers, not int"),
    ],
)
def test_senseless_masks_are_named(count, masks, error, message):
    with pytest.raises(error, match=f"^{message}"):
        BankAllocator(64, count, bank_masks=masks)


def test_only_a_snapshot_with_masks_has_version_2():
    allocator = BankAllocator(64, reserved=3, reuse="cyclic", bank_masks=HASHED)
    allocator.free(allocator.alloc_many(3)[0])
    stored = pickle.loads((DATA / "stored" / "allocator-v2.pickle").read_bytes())
    snapshot = allocator.snapshot()
    assert stored.snapshot() == snapshot
    assert (snapshot["version"], snapshot["bank_masks"]) == (2, list(HASHED))
    assert "bank_masks" not in BankAllocator(8).snapshot()
    with pytest.raises(FormatError, match=r"it has bank_masks, which need version 2$"):
        BankAllocator.restore(snapshot | {"version": 1})
