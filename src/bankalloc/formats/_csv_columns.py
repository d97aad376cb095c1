"""Check that no column of a CSV trace is ignored by mistake.

An unknown column is damage if a known one is missing, and either its name or its cells suggest
that one. A single pass takes a sample of every unknown column. It works on blocks of rows, so that
Python does little for each cell.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import islice
from math import inf

from bankalloc.formats._csv_cells import MISSING, Names
from bankalloc.formats._csv_header import CSV_COLUMNS, Header, column_key
from bankalloc.formats._csv_times import seconds_in
from bankalloc.formats._report import Report
from bankalloc.sim._trace import OPS, QP_TYPES, Op

_BLOCK = 1024  # A block has this many rows.
_SAMPLE = 50  # So many different cells show what kind a column's are.
_DATE = re.compile(r"^[0-9]{4}-[0-9]{2}-|^[0-9]{8}T|(?:^| )[0-9]+(?::[0-9]{2}){1,2}(?![\w:])")
_KIND_NAMED_IN = {"ctx": "ctx", "send_cq": "cq", "recv_cq": "cq"}

Rows = Iterator[tuple[Op, list[str]]]  # This gives each event's op and its row.


def check_columns(header: Header, rows: Rows, origin: str, report: Report) -> None:
    """Report each column that is there twice, and each unknown one that may be a missing one."""
    known = {column_key(column): column for column in (*CSV_COLUMNS, "dev")}
    missing = [column for key, column in known.items() if key not in header.keys]
    unknown = {}
    for at, key in enumerate(header.keys):
        if key in known and header.keys.index(key) < at:
            cause = f"the header has the column {known[key]} twice"
            report.damage(origin, cause, "the first counts")
        elif key and key not in known:  # A column with no name is a data tool's index.
            unknown[at] = _Column(key)
    if not unknown:
        return

    objects = _survey(rows, unknown, header.place("name"))
    for at, sample in unknown.items():
        for column in missing:
            if sample.could_be(column, objects):
                unit = " (time is in seconds)" if column == "time" else ""
                cause = (
                    f"the column {header.cells[at].strip()[:40]!r} is unknown, and {column} is"
                    f" missing: if it means {column}, rename it, or else remove it{unit}"
                )
                report.damage(origin, cause, "it is ignored")
                break


def _survey(rows: Rows, unknown: dict[int, "_Column"], name_at: int) -> Names:
    """Show the unknown columns their cells, and return the names of all contexts and CQs."""
    objects = Names()
    while block := list(islice(rows, _BLOCK)):
        by_op = defaultdict(list)
        for op, row in block:
            by_op[op].append(row)
            if op.begins and op.kind != "qp":
                name = row[name_at].strip()
                objects.follow(op, name)
                objects[op.kind, name] = name
        for op, rows_of_op in by_op.items():
            cells = list(zip(*rows_of_op, strict=False))
            for at, column in unknown.items():
                column.add_cells(op, cells[at])
        for at, column in unknown.items():
            up_to_the_last = block[(len(block) - 1) % column.step :: column.step]
            column.add_numbers(row[at] for _, row in up_to_the_last)
    return objects


class _Column:
    """This keeps what has been seen of an unknown column."""

    def __init__(self, key: str) -> None:
        self.step = 1  # `add_numbers` needs only one row in so many.
        self._key = key
        self._cells: dict[Op, Counter[str]] = {op: Counter() for op in OPS.values()}
        self._least = inf
        self._most = -inf
        self._back = 0.0  # No number has been further than this below an earlier one.
        self._counts_rows = True

    def add_cells(self, op: Op, cells: Sequence[str]) -> None:
        if len(self._cells[op]) < _SAMPLE:
            self._cells[op].update(cells)

    def add_numbers(self, cells: Iterable[str]) -> None:
        for number in map(seconds_in, cells):
            if number is not None:
                self._counts_rows &= self._most in (-inf, number - 1)
                self._least = min(self._least, number)
                self._most = max(self._most, number)
                self._back = max(self._back, self._most - number)
        # A few rows are enough to show that numbers which have not risen begin to.
        self.step = 1 if self._rises() else 64

    def could_be(self, column: str, objects: Names) -> bool:
        if kind := _KIND_NAMED_IN.get(column):
            cells = self._filled([op for op in OPS.values() if column in op.references])
            if cells and column_key(column) in self._key:
                return True
            return _mostly(cells, lambda cell: (kind, objects.find(kind, cell)) in objects)
        varies = len(self._filled()) > 1
        match column:
            case "time":
                return varies and ("time" in self._key or self._has_times())
            case "type":
                cells = self._filled([OPS["create_qp"]])
                types = Counter({cell.upper(): count for cell, count in cells.items()})
                if "type" in self._key and len(types) > 1:
                    return True
                del types["RC"]
                return _mostly(types, QP_TYPES.__contains__)
            case "max_send_sge":
                return "sge" in self._key
            case "dev":
                return varies and bool(re.search("dev|adapter|hca|nic", self._key))
        return False

    def _filled(self, ops: Container[Op] = OPS.values()) -> Counter[str]:
        """Count the cells that are not empty, in the rows of these ops."""
        filled: Counter[str] = Counter()
        for op, cells in self._cells.items():
            for cell, count in cells.items():
                if op in ops and not _is_empty(cell):
                    filled[cell.strip()] += count
        return filled

    def _rises(self) -> bool:
        return 10 * self._back < self._most - self._least

    def _has_times(self) -> bool:
        """Return whether the cells are dates, or rising numbers that do not just count the rows."""
        # A column of results is empty for destroys or, in a trace with none, for some creates.
        ends = [op for op, cells in self._cells.items() if cells and not op.begins]
        has_gaps = any(_is_empty(cell) for cells in self._cells.values() for cell in cells)
        if not self._filled(ends) if ends else has_gaps:
            return False
        if _mostly(self._filled(), _DATE.search):
            return True
        of_creates = self._filled([op for op in OPS.values() if op.begins])
        are_numbers = _mostly(of_creates, lambda cell: seconds_in(cell) is not None)
        return are_numbers and self._rises() and not self._counts_rows


def _is_empty(cell: str) -> bool:
    return not cell.strip() or cell.strip() in MISSING


def _mostly(cells: Counter[str], test: Callable[[str], object]) -> bool:
    """Return whether most cells pass the test. One bad cell must not hide what the others are."""
    return 2 * sum(count for cell, count in cells.items() if test(cell)) > cells.total()
