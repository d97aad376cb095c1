"""This is the model that allocators are checked against.

It shares only the layout with the engines.

It is written to be plainly right, and its cost does not grow with `size`. Each bank has a frontier,
which is its lowest ID that was never taken. The bank's free IDs are a sorted list of those below
the frontier, called holes, and every ID from the frontier on that is not taken.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from sortedcontainers import SortedList

from bankalloc import InUseError, NoSpaceError, NotAllocatedError
from bankalloc._core.arguments import BankLoads, Reuse
from bankalloc._core.layout import layout_for
from bankalloc._stored import set_model_state

Among = list[int] | None  # These are the banks that a call allows. None allows all.


class ReferenceAllocator:
    """This has `BankAllocator`'s rules, on sorted lists. Neither time nor memory grows with `size`.

    Examples:
        >>> model = ReferenceAllocator(32, 8, 8, reuse="cyclic")
        >>> model.alloc(), model.alloc(among=[6, 7])
        (8, 14)
    """

    def __init__(
        self,
        size: int,
        num_banks: int | None = None,
        reserved: int = 0,
        reuse: Reuse = "lowest",
        *,
        bank_masks: Iterable[int] | None = None,
    ) -> None:
        if reuse not in ("lowest", "cyclic"):
            raise ValueError(f"reuse must be 'lowest' or 'cyclic', not {reuse!r}")
        layout = self._layout = layout_for(num_banks, bank_masks)
        self.size = size
        self.reserved = reserved
        self.reuse = reuse
        self.num_banks = layout.num_banks
        self.bank_masks = layout.masks
        banks = range(self.num_banks)
        self._loads = [layout.slots_below(min(reserved, size), bank) for bank in banks]
        self._room = [layout.slots_below(size, bank) - self._loads[bank] for bank in banks]
        self._frontier = [self._first_from(reserved, bank) for bank in banks]
        self._holes: list[SortedList[int]] = [SortedList() for _ in banks]
        self._last = [-1] * self.num_banks
        self._live: set[int] = set()
        self._retired: set[int] = set()
        self._in_order: SortedList[int] = SortedList()  # These are the live and the retired IDs.

    @property
    def loads(self) -> BankLoads:
        """Return the live and reserved IDs in each bank."""
        return tuple(self._loads)

    @property
    def available(self) -> int:
        """Return how many IDs are free."""
        return self.size - self.reserved - len(self._in_order)

    @property
    def retired(self) -> int:
        """Return how many IDs are retired."""
        return len(self._retired)

    def alloc(self, among: Iterable[int] | None = None) -> int:
        """Take the next ID of the least-loaded bank that has one."""
        bank = self._least_loaded(among)
        if bank is None:
            raise NoSpaceError("no free ID")
        return self._hand_out(self._next_in(bank))

    def retire(self, id: int) -> None:
        """Stop counting a live ID as load, but keep it back until it is freed."""
        if id not in self._live:
            raise NotAllocatedError(f"ID {id} is not live")
        self._live.remove(id)
        self._retired.add(id)
        self._loads[self._layout.bank_of(id)] -= 1

    def free(self, id: int) -> None:
        """Give a live or retired ID back."""
        if id not in self._retired:
            ReferenceAllocator.retire(self, id)
        bank = self._layout.bank_of(id)
        self._retired.remove(id)
        self._in_order.remove(id)
        self._room[bank] += 1
        if id < self._frontier[bank]:
            self._holes[bank].add(id)

    def claim(self, id: int) -> int:
        """Take this very ID. It does not affect the cyclic order."""
        if not 0 <= id < self.size:
            raise ValueError(f"ID {id} is out of range")
        if id < self.reserved or self._is_taken(id):
            raise InUseError(f"ID {id} is live, retired or reserved")
        bank = self._layout.bank_of(id)
        self._live.add(id)
        self._in_order.add(id)
        self._loads[bank] += 1
        self._room[bank] -= 1
        self._holes[bank].discard(id)
        while self._is_taken(self._frontier[bank]):
            self._frontier[bank] = self._first_from(self._frontier[bank] + 1, bank)
        return id

    def __len__(self) -> int:
        return len(self._live)

    def __contains__(self, id: object) -> bool:
        return id in self._live

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._live))

    def __setstate__(self, state: object) -> None:
        set_model_state(self, state)

    def _is_taken(self, id: int) -> bool:
        return id in self._live or id in self._retired

    def _first_from(self, id: int, bank: int) -> int:
        return self._layout.id_of(bank, self._layout.slots_below(id, bank))

    def _with_room(self, among: Iterable[int] | None) -> list[int]:
        allowed = range(self.num_banks) if among is None else sorted(set(among))
        if not allowed or not 0 <= allowed[0] <= allowed[-1] < self.num_banks:
            raise ValueError("among must name banks that exist")
        return [bank for bank in allowed if self._room[bank]]

    def _least_loaded(self, among: Iterable[int] | None) -> int | None:
        return min(self._with_room(among), key=self._loads.__getitem__, default=None)

    def _next_in(self, bank: int) -> int:
        found = self._free_from(self._last[bank] + 1, bank) if self.reuse == "cyclic" else self.size
        return found if found < self.size else self._free_from(0, bank)

    def _free_from(self, id: int, bank: int) -> int:
        """Return the bank's first free ID from `id` on, which may be past the end."""
        holes = self._holes[bank]
        if holes and holes[-1] >= id:
            return holes[holes.bisect_left(id)]
        id = self._first_from(max(id, self._frontier[bank]), bank)
        while self._is_taken(id):
            id = self._first_from(id + 1, bank)
        return id

    def _hand_out(self, id: int) -> int:
        self._last[self._layout.bank_of(id)] = self.claim(id)
        return id


class CheckerModel(ReferenceAllocator):
    """This is the model, with the questions that only the checker asks of it."""

    @property
    def taken(self) -> int:
        """Return how many IDs are live or retired."""
        return len(self._in_order)

    def state(self, id: int) -> str:
        if not 0 <= id < self.size:
            return "out of range"
        if id < self.reserved:
            return "reserved"
        return "already live" if id in self._live else "retired" if id in self._retired else "free"

    def why_not(self, id: int, among: Among, balanced: bool, exact: bool) -> str | None:
        """Return why `alloc` may not give this ID now, or None if it may."""
        state = self.state(id)
        if state != "free":
            return f"which is {state}"
        bank = self._layout.bank_of(id)
        if among is not None and bank not in among:
            return f"which is in bank {bank}"
        if balanced:
            least = self._least_loaded(among)
            assert least is not None  # There is a free ID.
            if self._loads[bank] != self._loads[least]:
                return f"but its bank, {bank}, is not a least-loaded one: loads are {self.loads}"
            bank = least
        if exact and id != self._next_in(bank):
            return f"but {self.reuse} reuse gives {self._next_in(bank)}"
        return None

    def grow(self, size: int) -> None:
        slots_below = self._layout.slots_below
        for bank in range(self.num_banks):
            self._room[bank] += slots_below(size, bank) - slots_below(self.size, bank)
        self.size = size

    def add_load(self, id: int, change: int) -> None:
        """Count an ID that is live but lies outside the table, as after it has shrunk."""
        self._loads[self._layout.bank_of(id)] += change

    def room(self, among: Among) -> int:
        if among is None:
            return self.available
        return sum(self._room[bank] for bank in self._with_room(among))

    def nth_taken(self, pick: int) -> int:
        return self._in_order[pick % self.taken]

    def nth_not_taken(self, pick: int) -> int:
        """Return one of the IDs that are not taken, from -1 to a little past the end."""
        return self._nth_gap(-1, pick % (self.size + self.num_banks + 1 - self.taken))

    def lowest_free(self, id: int) -> int:
        """Return the first ID from `id` on that is not taken. It may be past the end."""
        return self._nth_gap(id, 0) if self._is_taken(id) else id

    def lowest_block(self, count: int, align: int) -> int | None:
        start = self.reserved
        while (start := start + -start % align) + count <= self.size:
            blocker = next(self._in_order.irange(start, start + count - 1, reverse=True), None)
            if blocker is None:
                return start
            start = self.lowest_free(blocker + 1)
        return None

    def _nth_gap(self, start: int, n: int) -> int:
        """Return the free ID number `n` from `start` on, counted from 0."""
        first = self._in_order.bisect_left(start)
        passed = bisect_left(
            range(len(self._in_order) - first),
            n + 1,
            key=lambda k: self._in_order[first + k] - start - k,
        )
        return start + n + passed
