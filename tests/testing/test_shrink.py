"""A report is short, and shows what triggers the fault."""

from random import Random

import pytest

from tests.testing.planted import CountsLiveIdsIn12Bits
from tests.testing.reported import idr_bit_30, mqtt_wrap_16
from tests.testing.support import PLAIN, Table, report


def test_a_report_finds_the_trigger():
    assert "Faulty(1073741825, 1, 1073741824)" in report(idr_bit_30.Faulty, max_size=2**31)


@pytest.mark.slow
def test_a_report_folds_its_runs():
    assert "):\n    a.free(a.alloc())\n" in report(mqtt_wrap_16.Faulty, max_size=2**16, fill=False)


@pytest.mark.slow
def test_a_fault_after_a_long_fill_has_a_short_report():
    class LosesAHighId(Table):
        def free(self, id):
            return None if id == 4000 and self.is_live(id) else super().free(id)

    text = report(LosesAHighId, **PLAIN, size=4100, reserved=0)
    assert len(text.splitlines()) <= 12
    assert "random" not in text


@pytest.mark.slow
def test_a_counter_that_overflows_has_a_short_report():
    text = report(CountsLiveIdsIn12Bits, **PLAIN, size=4200, reserved=1)
    assert text.splitlines()[-3:-1] == ["for n in range(4096):", "    a.alloc()"]


def test_a_report_says_that_an_allocator_is_random():
    random = Random(1)

    class Sometimes(Table):
        def free(self, id):
            return None if self.is_live(id) and random.random() < 0.3 else super().free(id)

    assert "seems to be random" in report(Sometimes)
