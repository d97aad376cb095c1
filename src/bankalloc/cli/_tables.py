"""Lay tables out as text for a terminal, or as Markdown.

rich's tables would squeeze or cut columns that do not fit. A comparison needs every figure whole,
so here the columns that do not fit go in another block below.
"""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from rich.cells import cell_len

from bankalloc.cli._terminal import WIDTH, Lines, pad, wrapped
from bankalloc.formats._output import printable, shortened

Format = Literal["table", "markdown", "json", "csv"]

FLOOR = "affinity floor"

_TAIL = re.compile(r" [±(].*|^[+-][0-9].*|$")
# Markdown would act on these. An underscore inside a word is safe.
_MARKUP = re.compile(r"[\\`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub and GitLab turn these into a link or an emoji even when they are escaped, but not in code.
_AUTOLINK = re.compile(r"@\w|[#!][0-9]|(?i:gh-[0-9]|www\.)|:[a-z0-9_+-]+:|://")


class Row(NamedTuple):
    # These are its name and, for a workload, its source and the settings that vary.
    labels: list[str]
    cells: list[str]


class Table(NamedTuple):
    heading: str
    columns: list[str]
    rows: list[Row]
    notes: list[str]
    label_headings: list[str]  # A terminal shows only those of the settings.


def paragraph(heading: str, notes: list[str]) -> Table:
    """Return a table that has only text."""
    return Table(heading, [], [], notes, [])


def print_tables(tables: Iterable[Table], format: Format) -> None:
    lines = _markdown_lines if format == "markdown" else _text_lines
    texts = ("\n".join(lines(table)) for table in tables)
    print(*texts, sep="\n\n", flush=True)


def row_names(names: Iterable[str]) -> dict[str, str]:
    """Return each name as a terminal's table shows it."""
    return shortened(names, 34, cell_len)


def _text_lines(table: Table) -> Lines:
    yield from wrapped([table.heading])
    if table.rows:
        yield from _text_table(table)
    yield from wrapped(table.notes)


def _markdown_lines(table: Table) -> Lines:
    yield _escaped(table.heading)
    if table.rows:
        yield from ["", *_markdown_table(table)]
    if table.notes:
        yield from ["", *(f"- {_escaped(note)}" for note in table.notes)]


def _markdown_table(table: Table) -> Lines:
    """Yield a table with padded cells, so that its source reads as a table in a plain mail too."""
    left = min(len(table.label_headings), 2)  # So many columns are aligned to the left.
    rows = [[*table.label_headings, *table.columns]]
    rows += [row.labels + row.cells for row in table.rows]
    rows = [[_escaped(cell).replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(3, *map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, [("-" if n < left else ":").rjust(w, "-") for n, w in enumerate(widths)])
    for row in rows:
        cells = (pad(cell, widths[n], right=n >= left) for n, cell in enumerate(row))
        yield f"| {' | '.join(cells)} |"


def _text_table(table: Table) -> Lines:
    names = row_names(row.labels[0] for row in table.rows)
    labels = [["", "", *table.label_headings[2:]][: len(table.label_headings)]]
    labels += [[names[row.labels[0]], *row.labels[1:]] for row in table.rows]
    sizes = [max(map(cell_len, column)) for column in zip(*labels, strict=True)]
    sizes = [len("synthetic") if n == 1 else size for n, size in enumerate(sizes)]
    row_headings = [
        "  ".join(pad(label, sizes[n], right=n >= 2) for n, label in enumerate(row))
        for row in labels
    ]

    headings = shortened(table.columns, 32, cell_len)
    cells = zip(table.columns, *(row.cells for row in table.rows), strict=True)
    columns = [[headings[name], *_aligned(rest)] for name, *rest in cells]
    widths = [max(4, *map(cell_len, column)) for column in columns]
    spare = WIDTH - cell_len(row_headings[0]) - sum(widths)
    # The floor's heading takes two lines, if that makes the table fit. It saves six columns.
    is_stacked = table.columns[-1] == FLOOR and spare < len(widths) <= spare + 6
    if is_stacked:
        columns[-1][0] = "floor"
        widths[-1] -= 6
        spare += 6
    gap = 1 if len(widths) <= spare < 2 * len(widths) else 2  # Close up, if that makes it fit.

    lines = row_headings
    for column, width in zip(columns, widths, strict=True):
        if cell_len(lines[0]) + gap + width > WIDTH and lines is not row_headings:
            yield from [*map(str.rstrip, lines), ""]  # The other columns go in a block below.
            lines = row_headings
        lines = [a + pad(b, gap + width, right=True) for a, b in zip(lines, column, strict=True)]
    if is_stacked:
        yield "affinity".rjust(cell_len(lines[0]))
    yield from map(str.rstrip, lines)


def _aligned(cells: list[str]) -> list[str]:
    """Keep the figures in line, whether or not an interval or a change follows them."""
    tails = [_TAIL.findall(cell)[0] for cell in cells]
    width = max(map(len, tails))
    return [cell + " " * (width - len(tail)) for cell, tail in zip(cells, tails, strict=True)]


def _escaped(text: str) -> str:
    return " ".join(map(_escaped_word, printable(text).split(" ")))


def _escaped_word(word: str) -> str:
    if not _AUTOLINK.search(word):
        return _MARKUP.sub(r"\\\g<0>", word)
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    space = " " if "`" in word else ""
    return fence + space + word + space + fence
