"""Rows under a table that are not data: totals and footnotes."""

import re

import numpy as np

from downslope.tables.grid import Grid
from downslope.tables.layout import is_word
from downslope.tables.wording import listed, quoted

_MOST_ROWS = 20
_FEWEST_SUMMED = 5
_SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?totals?( général| general)?|sum|average|avg|mean|median"
    r"|totale|totaal|summe|gesamt|合计|合計|итого",
    re.IGNORECASE,
)


def drop_footer(grid: Grid) -> None:
    """Cut such rows off the end of the grid, and say so in its notes."""
    rows = grid.rows
    found = []
    while rows > max(1, grid.rows - _MOST_ROWS) and (what := _footer(grid, rows - 1)):
        rows -= 1
        found.append(f"{grid.line_word} {grid.lines[rows] if grid.lines is not None else rows + 1} ({what})")
    if found:
        grid.truncate(rows)
        grid.notes.append(f"Skipped as totals or notes under the table: {listed(found[::-1])}.")


def _footer(grid: Grid, row: int) -> str | None:
    filled = {column: cell for column in range(len(grid.numbers)) if (cell := grid.cell(row, column)) != ""}
    for column, cell in filled.items():
        if not isinstance(cell, str) or not is_word(cell):
            continue
        # A word that rows above have too is a category, even if it is "Total".
        codes = grid.spelled[column].codes
        if (codes[:row] == codes[row]).any():
            return None
        alone = len(filled) == 1 and column == 0 and len(grid.numbers) > 1
        return quoted(cell) if alone or _SUMMARY.fullmatch(cell.rstrip(": ")) else None
    sums = len(filled) > 0 and all(column not in grid.spelled and _is_sum(grid, row, column) for column in filled)
    return "the sums of the rows above" if sums else None


def _is_sum(grid: Grid, row: int, column: int) -> bool:
    above, last = grid.numbers[column, :row], grid.numbers[column, row]
    with np.errstate(all="ignore"):
        total = above.sum()
        close = abs(total - last) < 1e-9 * abs(last)
    # Small whole numbers of both signs can add up to the last one by chance.
    return bool(close and np.count_nonzero(above) >= _FEWEST_SUMMED and abs(last) > 2 * np.abs(above).max())
