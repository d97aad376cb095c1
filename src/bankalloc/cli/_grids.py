"""Lay tables out as text for a terminal, or as Markdown."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

from bankalloc.cli._terminal import WIDTH, pad
from bankalloc.formats._output import printable, shortened

# What Markdown would act on. An underscore inside a word is safe.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


class Row(NamedTuple):
    label: str
    source: str
    cells: list[str]


class Grid(NamedTuple):
    heading: str
    columns: list[str]
    rows: list[Row]
    notes: list[str]


def text_lines(grids: Iterable[Grid]) -> Iterator[str]:
    for place, grid in enumerate(grids):
        yield from [""] * (place > 0)
        yield grid.heading
        yield from _text_table(grid)
        for note in grid.notes:
            yield from textwrap.wrap(printable(note), WIDTH)


def markdown_lines(grids: Iterable[Grid]) -> Iterator[str]:
    """The cells are padded, so that the source reads as a table in a plain mail too."""
    for place, grid in enumerate(grids):
        table = [
            ["workload", "source", *grid.columns],
            *([*row[:2], *row.cells] for row in grid.rows),
        ]
        table = [[_escaped(cell) for cell in row] for row in table]
        widths = [max(3, *map(cell_len, column)) for column in zip(*table, strict=True)]
        table.insert(1, ["-" * (width - 1) + "-:"[n > 1] for n, width in enumerate(widths)])
        yield from [""] * (place > 0)
        yield from [grid.heading, ""]
        for row in table:
            cells = (pad(cell, widths[n], right=n > 1) for n, cell in enumerate(row))
            yield f"| {' | '.join(cells)} |"
        yield from [""] * bool(grid.notes)
        yield from (f"- {_escaped(note)}" for note in grid.notes)


def _text_table(grid: Grid) -> Iterator[str]:
    labels = shortened([row.label for row in grid.rows], 34, cell_len)
    width = max(map(cell_len, labels.values()))
    stubs = [f"{pad(labels[row.label], width)}  {row.source:<9}" for row in grid.rows]
    stubs.insert(0, " " * cell_len(stubs[0]))

    headings = shortened(grid.columns, 32, cell_len)
    cells = zip(grid.columns, *(row.cells for row in grid.rows), strict=True)
    columns = [[headings[name], *_aligned(rest)] for name, *rest in cells]
    widths = [max(4, *map(cell_len, column)) for column in columns]
    spare = WIDTH - len(stubs[0]) - sum(widths)
    gap = 1 if len(widths) <= spare < 2 * len(widths) else 2  # Close up, if that makes it fit.

    lines = stubs
    for column, width in zip(columns, widths, strict=True):
        if cell_len(lines[0]) + gap + width > WIDTH and lines is not stubs:
            yield from [*map(str.rstrip, lines), ""]  # The other columns go in a block below.
            lines = stubs
        lines = [a + pad(b, gap + width, right=True) for a, b in zip(lines, column, strict=True)]
    yield from map(str.rstrip, lines)


def _aligned(cells: list[str]) -> list[str]:
    """Keep the means in line, whether or not they have an interval."""
    parts = [cell.partition(" ") for cell in cells]
    width = max(len(space + margin) for _, space, margin in parts)
    return [mean + pad(space + margin, width) for mean, space, margin in parts]


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
