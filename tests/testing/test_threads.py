"""The kit catches races."""

import threading

import pytest

from tests.support import check_small
from tests.testing.planted import Mended
from tests.testing.reported import (
    gocql_cas_race,
)
from tests.testing.support import UNBANKED, report


def test_the_race_in_a_nearly_full_table_is_caught_at_its_real_size():
    options = {"geometries": [(128, 1, 1)], "threads": 4}
    for seed in range(3):  # Threads are not seeded, so allow for a rare miss.
        try:
            check_small(gocql_cas_race.Faulty, **UNBANKED, **options, seed=seed)
        except AssertionError as fault:
            message = str(fault)
            break
    assert "was free all that time" in message
    check_small(gocql_cas_race.Fixed, **UNBANKED, **options)


@pytest.mark.parametrize("call", ["alloc", "alloc_many"])
def test_under_threads_a_result_that_is_no_integer_is_a_fault(call):
    def wrong(self, *count):
        result = getattr(Mended, call)(self, *count)
        return result if threading.current_thread() is main else 1.5

    main, cls = threading.current_thread(), type("Wrong", (Mended,), {call: wrong})
    assert "and not integers" in report(cls, threads=2, calls=["alloc_many"])
