"""The shortcuts that keep the free set small and quick. No result shows them."""

from bankalloc._freeset import MAX_HOLES, NONE, PAGE_SIZE, FreeSet


def filled(count, cyclic=False):
    slots = FreeSet(0, count, cyclic)
    for _ in range(count):
        slots.take_next()
    return slots


def test_a_search_indexes_full_pages_as_runs_and_a_free_splits_them():
    slots = filled(5 * PAGE_SIZE)
    assert slots.next_free(0) == NONE
    assert list(slots._edges) == [0, 5]
    slots.release(2 * PAGE_SIZE + 7)
    assert list(slots._edges) == [0, 2, 3, 5]
    assert slots.next_free(1) == 2 * PAGE_SIZE + 7
    assert slots.next_free(2 * PAGE_SIZE + 8) == NONE
    slots._check()


def test_the_list_of_holes_is_bounded():
    slots = filled(2 * PAGE_SIZE)
    for slot in range(10, 10 + MAX_HOLES):
        slots.release(slot)
    assert (len(slots._holes), slots.cursor) == (MAX_HOLES, 2 * PAGE_SIZE)
    slots.release(2000)
    assert (slots._holes, slots.cursor) == ([], 10)
    slots._check()


def test_nothing_is_kept_once_nothing_is_live():
    slots = filled(3 * PAGE_SIZE)
    slots.next_live(3 * PAGE_SIZE)
    for slot in reversed(range(3 * PAGE_SIZE)):
        slots.release(slot)
    assert not any([slots._pages, slots._order, slots._full, slots._edges, slots._holes])
    assert slots.take_next() == 0


def test_flags_cross_a_pages_edge_even_where_all_is_live():
    slots = filled(2 * PAGE_SIZE)
    assert slots.free_flags(PAGE_SIZE - 2, PAGE_SIZE + 2) == b"0000"
    slots.release(PAGE_SIZE)
    assert slots.free_flags(PAGE_SIZE - 2, PAGE_SIZE + 2) == b"0010"


def test_a_hole_can_be_in_a_page_that_has_gone():
    slots = FreeSet(PAGE_SIZE - 1, 2 * PAGE_SIZE, cyclic=False)
    first, second = slots.take_next(), slots.take_next()
    slots.release(first)
    assert list(slots._pages) == [1]
    assert (slots.take_next(), sorted(slots.live())) == (first, [first, second])
