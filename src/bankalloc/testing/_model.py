"""The allocator's rules, written to be plainly right and sharing no code with it."""

from collections.abc import Iterable, Iterator
from typing import Any

from sortedcontainers import SortedList

from bankalloc import InUseError, NoSpaceError, NotAllocatedError
from bankalloc._core.arguments import QP_BANKS, Reuse
from bankalloc._stored import blank, model_state
from bankalloc.testing._banking import banking_for


class ReferenceAllocator:
    """`BankAllocator`'s rules on sorted lists. Neither time nor memory grows with `size`.

    A bank's free IDs are its holes, and all from its frontier on that are not live or retired.

    Examples:
        >>> model = ReferenceAllocator(32, 8, 8, reuse="cyclic")
        >>> model.alloc(), model.alloc(among=[6, 7])
        (8, 14)
    """

    def __init__(
        self,
        size: int,
        num_banks: int = QP_BANKS,
        reserved: int = 0,
        reuse: Reuse = "lowest",
        *,
        bank_masks: Iterable[int] | None = None,
    ) -> None:
        if reuse not in ("lowest", "cyclic"):
            raise ValueError(f"reuse must be 'lowest' or 'cyclic', not {reuse!r}")
        self._banking = banking = banking_for(num_banks, bank_masks)
        self.size, self.reserved, self.reuse = size, reserved, reuse
        self.num_banks, self.bank_masks = banking.num_banks, banking.masks
        banks = range(self.num_banks)
        self._loads = [banking.count_below(min(reserved, size), bank) for bank in banks]
        self._room = [banking.count_below(size, bank) - self._loads[bank] for bank in banks]
        self._frontier = [banking.first_from(reserved, bank) for bank in banks]
        self._holes: list[SortedList[int]] = [SortedList() for _ in banks]
        self._last = [-1] * self.num_banks
        self._live: set[int] = set()
        self._retired: set[int] = set()
        self._in_order: SortedList[int] = SortedList()  # The live and the retired IDs.

    @property
    def loads(self) -> tuple[int, ...]:
        """The live and reserved IDs in each bank."""
        return tuple(self._loads)

    @property
    def available(self) -> int:
        """How many IDs are free."""
        return self.size - self.reserved - len(self._in_order)

    @property
    def retired(self) -> int:
        """How many IDs are retired."""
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
        self._loads[self._banking.bank_of(id)] -= 1

    def free(self, id: int) -> None:
        """Give a live or retired ID back."""
        if id not in self._retired:
            ReferenceAllocator.retire(self, id)
        bank = self._banking.bank_of(id)
        self._retired.remove(id)
        self._in_order.remove(id)
        self._room[bank] += 1
        if id < self._frontier[bank]:
            self._holes[bank].add(id)

    def claim(self, id: int) -> int:
        """Take this very ID, and move no cursor."""
        if not 0 <= id < self.size:
            raise ValueError(f"ID {id} is out of range")
        if id < self.reserved or self._is_taken(id):
            raise InUseError(f"ID {id} is live, retired or reserved")
        bank = self._banking.bank_of(id)
        self._live.add(id)
        self._in_order.add(id)
        self._loads[bank] += 1
        self._room[bank] -= 1
        self._holes[bank].discard(id)
        while self._is_taken(self._frontier[bank]):
            self._frontier[bank] = self._banking.first_from(self._frontier[bank] + 1, bank)
        return id

    def __len__(self) -> int:
        return len(self._live)

    def __contains__(self, id: object) -> bool:
        return id in self._live

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._live))

    def __reduce_ex__(self, protocol: Any) -> Any:
        if type(self) is not ReferenceAllocator:
            return super().__reduce_ex__(protocol)
        state = {key: each for key, each in vars(self).items() if not key.startswith("_")}
        state |= {"live": [*self], "retired": sorted(self._retired), "last": self._last[:]}
        return blank, ("testing.ReferenceAllocator",), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = model_state(state)
        live, retired, last = (state.pop(key) for key in ("live", "retired", "last"))
        shape = (state[key] for key in ("size", "num_banks", "reserved", "reuse"))
        ReferenceAllocator.__init__(self, *shape, bank_masks=state["bank_masks"])
        for id in [*live, *retired]:
            ReferenceAllocator.claim(self, id)
        for id in retired:
            ReferenceAllocator.retire(self, id)
        vars(self).update(state, _last=list(last))

    def _is_taken(self, id: int) -> bool:
        return id in self._live or id in self._retired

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
        """The bank's first free ID from `id` on, which may be past the end."""
        holes = self._holes[bank]
        if holes and holes[-1] >= id:
            return holes[holes.bisect_left(id)]
        id = self._banking.first_from(max(id, self._frontier[bank]), bank)
        while self._is_taken(id):
            id = self._banking.first_from(id + 1, bank)
        return id

    def _hand_out(self, id: int) -> int:
        self._last[self._banking.bank_of(id)] = self.claim(id)
        return id
