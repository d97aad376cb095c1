"""Times and dates are read as people and spreadsheets write them."""

import io
from datetime import UTC, datetime
from functools import partial

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_trace
from bankalloc.study import compare, explain
from tests.formats.support import FAULTS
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


def seconds(cells, delimiter=",", **options):
    rows = [f'open_ctx{delimiter}{n}{delimiter}"{cell}"\n' for n, cell in enumerate(cells)]
    text = delimiter.join(["op", "name", "time\n"]) + "".join(rows)
    return [event.time for event in read_trace(io.StringIO(text), **options)]


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1,5", "1,020"], ",", [1.5, 1.02]),
        (["-2e-3", "\uff11\uff0e\uff15", "7"], ",", [-0.002, 1.5, 7]),
        (["294.673", "295", "294.001"], ";", [294.673, 295, 294.001]),
        (["2026-01-05 10:00:07.5", "2026-01-05T10:00:08,25"], ",", [1767607207.5, 1767607208.25]),
        (
            ["2026-01-05T11:00:00+01:00", "", "20260105T100001Z"],
            ";",
            [1767607200, None, 1767607201],
        ),
        (["0,125", "1234,567"], ",", [0.125, 1234.567]),
        (["1,020", "2,5"], ";", [1.02, 2.5]),
    ],
)
def test_times_that_can_mean_only_one_thing_are_read(cells, delimiter, expected):
    assert seconds(cells, delimiter) == expected


@pytest.mark.parametrize(
    "cell",
    [
        *("noon", "inf", "1e999", "1,020", "1,010.5", "1.010,5", "1 010"),
        *("2026-01-05", "1/5/2026 10:00", "2026-13-05 10:00", "2026-01-05 10:00"),
    ],
)
def test_any_other_time_is_damage_and_is_repaired_as_empty(cell):
    assert repaired(seconds, ["1", cell, cell], f"line 3: .*the time '{cell}'") == [1, None, None]


@pytest.mark.parametrize(
    ("cells", "cause", "expected"),
    [
        (["1,020", "998.5"], "'1,020', the comma may mark thousands", [None, 998.5]),
        (["998.5", "1,020"], "'1,020', the comma may mark thousands", [998.5, None]),
        (["0,5", "1.020"], "'1.020', the point may mark thousands", [0.5, 1.02]),
        (["1,5", "2.5"], "'1,5' has a decimal comma, but others have a point", [1.5, 2.5]),
        (["2026-01-05 10:00", "7"], "a date, but other times are plain numbers", [None, 7]),
        (["5", "4.2", "3.9"], "line 4: the time goes back from 5.0 to 3.9", [5, 4.2, 5]),
    ],
)
def test_times_that_disagree_are_damage(cells, cause, expected):
    assert repaired(partial(seconds, delimiter=";"), cells, cause) == expected


@pytest.mark.parametrize("weight", ["events", "time"])
def test_a_time_that_is_not_understood_gives_no_figure(weight):
    for call in (compare, explain):
        with pytest.raises(FormatError, match=r"the time '1,010\.500'"):
            call(FAULTS / "grouped-times.csv", weight=weight)


def test_a_later_row_shows_what_a_comma_means():
    found = read_trace(FAULTS / "tabs-and-decimal-commas.tsv")
    assert [event.time for event in found] == [578.003, 578.013, 1581.651]
    assert seconds(["1,020"] * 3000 + ["2,5"]) == [1.02] * 3000 + [2.5]
