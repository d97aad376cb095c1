"""Read the times of a CSV trace, as people and spreadsheets write them.

Times are seconds with a decimal point or a decimal comma, or dates with a time of day. One cell
does not always show what it means: the comma in `1,020` may mark thousands, and `1/2/2026` may be
in January or February. A file has one spelling, so a first pass over all its times chooses that.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from math import isfinite
from unicodedata import normalize

from bankalloc.formats._report import Report

_SECONDS = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MARKS = {".": "point", ",": "comma"}

_ISO_DATE = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}[Tt ][0-9]{2}(?!.*[Mm])")
_DAY_AND_HOUR = re.compile(r"(.{6,20}?)[Tt, ]+([0-9]{1,2})(?=:)")
# These are for `strptime`, with a space for each separator. A repair takes the first that fits.
_DAY_FORMATS = [
    *("%d %m %Y", "%d %m %y", "%m %d %Y", "%m %d %y", "%Y %m %d", "%y %m %d"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d"),
    *("%d %B %Y", "%d %B %y", "%B %d %Y", "%B %d %y"),
]

_NO_TIME = (
    "neither a plain number of seconds, such as 1010.5, nor a date such as 2026-01-05 10:00:07,"
    " spelt as the file's other dates are"
)


class TimeColumn:
    """This reads the cells of the column `time`."""

    def __init__(self, cells: Iterable[str], delimiter: str, report: Report) -> None:
        """Look at as many of the column's cells as it takes to know their spelling."""
        self.has_cells = False
        self._report = report
        self._has_numbers = False
        self._has_zones: bool | None = None
        certain_marks: set[str] = set()
        possible_marks: set[str] = set()
        days: Counter[str] = Counter()
        for cell in cells:
            self.has_cells = True
            if ":" in cell:
                if match := _DAY_AND_HOUR.match(cell):
                    days[match[1]] += 1
            elif _SECONDS.fullmatch(number := normalize("NFKC", cell)):
                self._has_numbers = True
                marks = _MARKS.keys() & number
                possible_marks |= marks
                if not _MAYBE_GROUPED.fullmatch(number):
                    certain_marks |= marks
                if "." in certain_marks:
                    break

        # Spreadsheets put semicolons between cells where the comma marks decimals.
        has_commas = certain_marks == {","} or (delimiter == ";" and "." not in possible_marks)
        self._mark = "," if has_commas else "."
        self._other_mark = "." if has_commas else ","
        self._days, *other_readings = _best_readings(days)
        self._is_ambiguous = len(self._days) > 1 and bool(other_readings)

    def read(self, cell: str, origin: str) -> float | None:
        """Return the time in seconds. It is None if the cell is damaged, and is being left out."""
        if not self._has_numbers and (moment := self._moment_in(cell)):
            return self._seconds_of(moment, origin)
        seconds = seconds_in(cell)
        if seconds is None:
            is_date = self._moment_in(cell)
            what = "a date, but other times are plain numbers" if is_date else _NO_TIME
            cause = f"the time {cell[:40]!r} is {what}"
        elif self._other_mark not in cell:
            return seconds
        else:
            other = _MARKS[self._other_mark]
            if is_grouped := _MAYBE_GROUPED.fullmatch(cell):
                cause = f"in the time {cell!r}, the {other} may mark thousands or decimals"
            else:
                mark = _MARKS[self._mark]
                cause = f"the time {cell[:40]!r} has a decimal {other}, but others have a {mark}"
            if not is_grouped or other == "point":
                self._report.damage(origin, cause, f"the {other} marks decimals", "mark")
                return seconds
        self._report.damage(origin, cause, "such cells count as empty", "time")
        return None

    def _moment_in(self, cell: str) -> datetime | None:
        try:
            return datetime.fromisoformat(cell if _ISO_DATE.match(cell) else self._as_iso(cell))
        except ValueError:
            return None

    def _as_iso(self, cell: str) -> str:
        """Return a date in ISO 8601, or an empty string if it is not in the file's spelling."""
        match = _DAY_AND_HOUR.match(cell)
        if not match or match[1] not in self._days:
            return ""
        hour = int(match[2])
        rest = cell[match.end() :].upper()
        if rest.endswith(("AM", "PM")) and 1 <= hour <= 12:
            hour = hour % 12 + 12 * rest.endswith("PM")
            rest = rest[:-2].rstrip()
        return f"{self._days[match[1]]} {hour:02}{rest}"

    def _seconds_of(self, moment: datetime, origin: str) -> float:
        if self._is_ambiguous:
            first, second, *_ = self._days
            cause = (
                f"the dates, such as {first} and {second}, could have the day first or not:"
                " write them with the year first, as in 2026-01-05 10:00:07"
            )
            self._report.damage(origin, cause, "the day is taken to be first, if it can be")
        has_zone = moment.tzinfo is not None
        if self._has_zones not in (None, has_zone):
            cause = "some dates have a time zone and some have none: give all or none a zone"
            self._report.damage(origin, cause, "those with none are in UTC")
        self._has_zones = has_zone
        return (moment if has_zone else moment.replace(tzinfo=UTC)).timestamp()


def seconds_in(cell: str) -> float | None:
    """Return the number in a cell, whichever decimal mark it has."""
    try:
        seconds = float(normalize("NFKC", cell).replace(",", "."))  # Digits may be full-width.
    except ValueError:
        return None
    if "_" in cell or not isfinite(seconds):
        return None
    is_exact = seconds < 2**53 or not cell.isdecimal()  # A clock in nanoseconds is not.
    return seconds if is_exact else int(cell)


def _best_readings(days: Counter[str]) -> list[dict[str, date]]:
    """Return each distinct reading of these days, by a format that fits the most cells."""
    readings = [_read_days(days, format) for format in _DAY_FORMATS]
    fits = [sum(map(days.__getitem__, reading)) for reading in readings]
    best = []
    for reading, fit in zip(readings, fits, strict=True):
        if fit == max(fits) and reading not in best:
            best.append(reading)
    return best


def _read_days(days: Iterable[str], format: str) -> dict[str, date]:
    """Return the date of each day that fits this format. With dots, the day is first."""
    dates = {}
    for day in days:
        if "." not in day or not format.startswith(("%m", "%y")):
            with suppress(ValueError):
                dates[day] = datetime.strptime(re.sub("[-/., ]+", " ", day).strip(), format).date()
    return dates
