"""The model, with the questions that only the checker asks of it."""

from bisect import bisect_left

from bankalloc.testing._model import ReferenceAllocator


class Oracle(ReferenceAllocator):
    def state(self, id: int) -> str:
        if not 0 <= id < self.size:
            return "out of range"
        if id < self.reserved:
            return "reserved"
        return "already live" if id in self._live else "free"

    def objection(
        self, id: int, among: list[int] | None, balanced: bool, exact: bool
    ) -> str | None:
        """Why `alloc` may not give this ID now, if it may not."""
        if (state := self.state(id)) != "free":
            return f"which is {state}"
        bank = self._banking.bank_of(id)
        if among is not None and bank not in among:
            return f"which is in bank {bank}"
        if balanced:
            least = self._least_loaded(among)
            assert least is not None  # There is a free ID.
            if self._loads[bank] != self._loads[least]:
                return (
                    f"but its bank, {bank}, is not a least-loaded one: loads are {self.loads}."
                    " If it has no banks, pass balanced=False"
                )
            bank = least
        if exact and id != self._next_in(bank):
            return f"but {self.reuse} reuse gives {self._next_in(bank)}"
        return None

    def hand_out(self, id: int) -> None:
        self._hand_out(id)

    def room(self, among: list[int] | None) -> int:
        if among is None:
            return self.available
        return sum(self._room[bank] for bank in self._with_room(among))

    def nth_live(self, pick: int) -> int:
        return self._in_order[pick % len(self)]

    def nth_dead(self, pick: int) -> int:
        """One of the IDs that are not live, from -1 to a little past the end."""
        return self._nth_gap(-1, pick % (self.size + self.num_banks + 1 - len(self)))

    def lowest_free(self, id: int) -> int:
        """The first ID from `id` on that is not live. It may be past the end."""
        return self._nth_gap(id, 0) if id in self._live else id

    def lowest_block(self, count: int, align: int) -> int | None:
        start = self.reserved
        while (start := start + -start % align) + count <= self.size:
            blocker = next(self._in_order.irange(start, start + count - 1, reverse=True), None)
            if blocker is None:
                return start
            start = self.lowest_free(blocker + 1)
        return None

    def _nth_gap(self, start: int, n: int) -> int:
        """The ID that has `n` IDs that are not live between `start` and itself."""
        live, first = self._in_order, self._in_order.bisect_left(start)
        passed = bisect_left(
            range(len(live) - first), n + 1, key=lambda k: live[first + k] - start - k
        )
        return start + n + passed
