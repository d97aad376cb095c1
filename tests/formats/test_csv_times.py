"""Dates as spreadsheets write them."""

import io
from datetime import UTC, datetime

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_trace
from tests.support import DATA, repaired

MOMENTS = [
    datetime(2026, 1, 25, 0, 5, tzinfo=UTC),
    datetime(2026, 1, 25, 12, 30, tzinfo=UTC),
    datetime(2026, 2, 3, 21, 7, tzinfo=UTC),
]


def times(cells, **options):
    rows = "".join(f'open_ctx,c{n},"{cell}"\n' for n, cell in enumerate(cells))
    return [each.time for each in read_trace(io.StringIO(f"op,name,time\n{rows}"), **options)]


@pytest.mark.parametrize("clock", ["%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%H:%M+00:00"])
@pytest.mark.parametrize(
    "day",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d.%m.%y"),
        *("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%d. %B %Y"),
    ],
)
def test_each_spelling_gives_the_same_times(day, clock):
    cells = [moment.strftime(f"{day} {clock}") for moment in MOMENTS]
    unpadded = [cell.replace(" 0", " ").replace("/0", "/").lstrip("0") for cell in cells]
    assert times(cells) == times(unpadded) == [moment.timestamp() for moment in MOMENTS]


@pytest.mark.parametrize("name", ["dates-with-dots", "dates-month-first"])
def test_a_spreadsheets_file_is_read(name):
    first, *_, last = read_trace(DATA / "faults" / f"{name}.csv")
    assert (first.time, last.time) == (1769335200, 1769347800)


def test_a_day_that_could_be_a_month_is_damage_only_on_several_days():
    first, second = times(["1/2/2026 10:00", "1/2/2026 10:01"])
    assert second - first == 60
    first, second = repaired(
        times, ["1/2/2026 10:00", "1/3/2026 10:00"], "could have the day first"
    )
    assert second - first == 28 * 86400


@pytest.mark.parametrize("cells", [["1.2.2026", "2.2.2026"], ["2026/2/1", "2026/2/2"]])
def test_dots_and_a_leading_year_leave_no_doubt(cells):
    assert times(f"{cell} 0:00" for cell in cells) == [1769904000, 1769990400]


@pytest.mark.parametrize("odd", ["1/27/2026 10:00", "12h", "27/1/2026 13:00 PM", "31/2/2026 1:00"])
def test_a_file_has_one_spelling(odd):
    with pytest.raises(FormatError, match=f"line 4: the time '{odd}' is neither"):
        times(["25/1/2026 10:00", "26/1/2026 10:00", odd])
