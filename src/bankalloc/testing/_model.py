"""The allocator's rules, written to be obviously right and sharing no code with it."""

from bisect import bisect, insort
from collections.abc import Iterable, Iterator
from typing import Literal

from bankalloc import InUseError, NoSpaceError, NotAllocatedError


class ReferenceAllocator:
    """`BankAllocator`'s rules on plain lists. It takes memory for every ID, live or not.

    >>> model = ReferenceAllocator(32, 8, 8, reuse="cyclic")
    >>> model.alloc(), model.alloc(among=[6, 7])
    (8, 14)
    """

    def __init__(
        self,
        size: int,
        num_banks: int = 8,
        reserved: int = 0,
        reuse: Literal["lowest", "cyclic"] = "lowest",
    ) -> None:
        if reuse not in ("lowest", "cyclic"):
            raise ValueError(f"reuse must be 'lowest' or 'cyclic', not {reuse!r}")
        self.size, self.num_banks, self.reserved, self.reuse = size, num_banks, reserved, reuse
        self._ids = [range(bank, size, num_banks) for bank in range(num_banks)]
        self._free = [[id for id in ids if id >= reserved] for ids in self._ids]
        self._last = [-1] * num_banks
        self._live: set[int] = set()

    @property
    def loads(self) -> tuple[int, ...]:
        """The live and reserved IDs in each bank."""
        return tuple(len(ids) - len(free) for ids, free in zip(self._ids, self._free, strict=True))

    @property
    def available(self) -> int:
        """How many IDs are free."""
        return self.size - self.reserved - len(self._live)

    def alloc(self, among: Iterable[int] | None = None) -> int:
        """Take the next ID of the least-loaded bank that has one."""
        banks = self._least_loaded(among)
        if not banks:
            raise NoSpaceError("no free ID")
        return self._hand_out(self._next_in(banks[0]))

    def free(self, id: int) -> None:
        """Give a live ID back."""
        if id not in self._live:
            raise NotAllocatedError(f"ID {id} is not live")
        self._live.remove(id)
        insort(self._free[id % self.num_banks], id)

    def claim(self, id: int) -> int:
        """Take this very ID, and move no cursor."""
        if not 0 <= id < self.size:
            raise ValueError(f"ID {id} is out of range")
        if id < self.reserved or id in self._live:
            raise InUseError(f"ID {id} is live or reserved")
        self._free[id % self.num_banks].remove(id)
        self._live.add(id)
        return id

    def __len__(self) -> int:
        return len(self._live)

    def __contains__(self, id: object) -> bool:
        return id in self._live

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._live))

    def _least_loaded(self, among: Iterable[int] | None = None) -> list[int]:
        loads = self.loads
        allowed = range(self.num_banks) if among is None else sorted(among)
        if not allowed or not 0 <= allowed[0] <= allowed[-1] < self.num_banks:
            raise ValueError("among must name banks that exist")
        with_room = [bank for bank in allowed if self._free[bank]]
        least = min((loads[bank] for bank in with_room), default=None)
        return [bank for bank in with_room if loads[bank] == least]

    def _next_in(self, bank: int) -> int:
        free = self._free[bank]
        if self.reuse == "lowest":
            return free[0]
        return free[bisect(free, self._last[bank]) % len(free)]

    def _hand_out(self, id: int) -> int:
        self._last[id % self.num_banks] = self.claim(id)
        return id
