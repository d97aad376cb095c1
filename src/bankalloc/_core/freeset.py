"""Keep track of which slots of a bank are free, in the Python engine.

Each slot has a byte, and the bytes are kept in pages of 256. A page exists only while one of
its slots is taken, so memory follows what is in use and not the size of the bank.

A search must not walk over full pages one by one. So the numbers of the full pages are the
taken slots of a second FreeSet, whose next free slot is the next page with room. That set may
have a third above it, and so on: four levels cover 2**31 slots.

Each call costs O(log pages). A SortedList of free runs would be shorter, but pays for a sorted
insert on every call. A flat bitmap takes memory for the whole bank, and a linear search.
"""

from collections.abc import Iterable, Iterator

from sortedcontainers import SortedList

from bankalloc._core.arguments import NONE

PAGE_SIZE = 256

_FREE = 0
_TAKEN = 1
_EMPTY_PAGE = bytes(PAGE_SIZE)


class FreeSet:
    """A `FreeSet` has the slots from 0 up, with no end. All are free but those in `taken`."""

    __slots__ = ("_full_pages", "_page_order", "_pages")

    def __init__(self, taken: Iterable[int] = ()) -> None:
        self._pages: dict[int, bytearray] = {}
        self._page_order: SortedList[int] = SortedList()
        self._full_pages: FreeSet | None = None  # It is made when the first page fills.
        for slot in taken:
            self.take(slot)

    def take(self, slot: int) -> None:
        """Take a slot that is free."""
        number = slot // PAGE_SIZE
        page = self._pages.get(number)
        if page is None:
            page = self._pages[number] = bytearray(PAGE_SIZE)
            self._page_order.add(number)
        page[slot % PAGE_SIZE] = _TAKEN
        if _FREE not in page:
            self._full_pages = self._full_pages or FreeSet()
            self._full_pages.take(number)

    def release(self, slot: int) -> bool:
        """Free a slot. Return False if it is free already."""
        number = slot // PAGE_SIZE
        page = self._pages.get(number)
        if page is None or page[slot % PAGE_SIZE] == _FREE:
            return False
        if self._full_pages and _FREE not in page:
            self._full_pages.release(number)
        page[slot % PAGE_SIZE] = _FREE
        if _TAKEN not in page:
            del self._pages[number]
            self._page_order.remove(number)
            if not self._pages:
                self._pages = {}  # A dict never shrinks by itself.
        return True

    def erase(self, slot: int) -> None:
        """Free a slot in the pages alone, whatever state they are in. Only `taken` may follow."""
        if page := self._pages.get(slot // PAGE_SIZE):
            page[slot % PAGE_SIZE] = _FREE

    def is_taken(self, slot: int) -> bool:
        return self._pages.get(slot // PAGE_SIZE, _EMPTY_PAGE)[slot % PAGE_SIZE] == _TAKEN

    def next_free(self, slot: int) -> int:
        """Return the first free slot from `slot` on."""
        number = slot // PAGE_SIZE
        offset = self._pages.get(number, _EMPTY_PAGE).find(_FREE, slot % PAGE_SIZE)
        if offset < 0:
            number = self._full_pages.next_free(number + 1) if self._full_pages else number + 1
            offset = self._pages.get(number, _EMPTY_PAGE).find(_FREE)
        return number * PAGE_SIZE + offset

    def next_taken(self, slot: int) -> int:
        """Return the first taken slot from `slot` on, or NONE."""
        number = slot // PAGE_SIZE
        offset = self._pages.get(number, _EMPTY_PAGE).find(_TAKEN, slot % PAGE_SIZE)
        if offset < 0:
            number = next(self._page_order.irange(number + 1), NONE)
            if number == NONE:
                return NONE
            offset = self._pages[number].find(_TAKEN)
        return number * PAGE_SIZE + offset

    def taken(self) -> Iterator[int]:
        """Yield the taken slots, in no order.

        It reads the pages alone, so repair can rely on it.
        """
        for number, page in self._pages.items():
            offset = -1
            while (offset := page.find(_TAKEN, offset + 1)) >= 0:
                yield number * PAGE_SIZE + offset

    def check(self) -> None:  # pragma: no mutate block
        """Assert the invariants."""
        assert all(_TAKEN in page for page in self._pages.values())
        assert list(self._page_order) == sorted(self._pages)
        full = {number for number, page in self._pages.items() if _FREE not in page}
        assert full == set(self._full_pages.taken() if self._full_pages else ())
        if self._full_pages:
            self._full_pages.check()
