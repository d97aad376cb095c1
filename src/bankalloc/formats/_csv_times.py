"""The times of a CSV trace: seconds with a decimal point or a decimal comma, or ISO 8601 dates.

A cell such as `1,020` or `1.020` may have a decimal mark or a thousands mark. A file has one
decimal mark, so its other cells decide.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from math import isfinite
from unicodedata import normalize

from bankalloc.formats._report import Report

_SECONDS = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DATE_AND_TIME = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}[Tt ][0-9]")
_MARKS = {".": "point", ",": "comma"}
_NO_TIME = (
    "neither a plain number of seconds, such as 1010.5, nor a date such as 2026-01-05 10:00:07"
)


class TimeColumn:
    def __init__(self, cells: Iterable[str], delimiter: str, report: Report) -> None:
        """Looks at as many of the column's cells as it takes to know their form."""
        self._report, self._has_numbers = report, False
        certain, possible = set(), set()
        for cell in cells:
            if _SECONDS.fullmatch(cell := normalize("NFKC", cell)):
                self._has_numbers = True
                marks = _MARKS.keys() & cell
                possible |= marks
                certain |= set() if _MAYBE_GROUPED.fullmatch(cell) else marks
                if "." in certain:
                    break
        # Spreadsheets put semicolons between cells where the comma marks decimals.
        has_commas = certain == {","} or (delimiter == ";" and "." not in possible)
        self._mark, self._other_mark = ",." if has_commas else ".,"

    def read(self, cell: str, origin: str) -> float | None:
        """The time in seconds. None if it is damaged, and the repair is to leave it out."""
        if (seconds := seconds_in(cell)) is None:
            if (seconds := _date_in(cell)) is not None and not self._has_numbers:
                return seconds
            what = _NO_TIME if seconds is None else "a date, but other times are plain numbers"
            cause = f"the time {cell[:40]!r} is {what}"
        elif self._other_mark not in cell:
            return seconds
        else:
            mark, other = _MARKS[self._mark], _MARKS[self._other_mark]
            if is_grouped := _MAYBE_GROUPED.fullmatch(cell):
                cause = f"in the time {cell!r}, the {other} may mark thousands or decimals"
            else:
                cause = f"the time {cell[:40]!r} has a decimal {other}, but others have a {mark}"
            if not is_grouped or other == "point":
                self._report.damage(origin, cause, f"the {other} marks decimals", "mark")
                return seconds
        self._report.damage(origin, cause, "such cells count as empty", "time")
        return None


def seconds_in(cell: str) -> float | None:
    cell = normalize("NFKC", cell)  # Full-width digits.
    if _SECONDS.fullmatch(cell) and isfinite(seconds := float(cell.replace(",", "."))):
        is_exact = abs(seconds) < 2**53 or not cell.isdecimal()  # A clock in nanoseconds is not.
        return seconds if is_exact else int(cell)
    return None


def _date_in(cell: str) -> float | None:
    try:
        moment = datetime.fromisoformat(cell) if _DATE_AND_TIME.match(cell) else None
    except ValueError:
        return None
    return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
