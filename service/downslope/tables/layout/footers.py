"""Rows under a table that are not data: totals and footnotes."""

import re

import numpy as np

from downslope.tables.grid import Grid
from downslope.tables.layout.header import is_value, is_word
from downslope.tables.layout.subtotals import TOTAL, drop_subtotals
from downslope.tables.values.cells import Cell
from downslope.wording import listed, quoted

_MOST_ROWS = 20
_FEWEST_SUMMED = 5
_SUMMARY = re.compile(rf"(grand[ -]?|sub )?({TOTAL})( général| general)?|average|avg|mean|median", re.IGNORECASE)


def drop_footer(grid: Grid) -> None:
    """Cut such rows off the end of the grid, and say so in its notes."""
    found: list[str] = []
    sure = 0
    for row in range(grid.rows - 1, max(0, grid.rows - 1 - _MOST_ROWS), -1):
        lone = _lone_word(grid, row)
        if not (what := quoted(lone) if lone else _summary(grid, row)):
            break
        found.append(f"{grid.line_word} {row + 1 if grid.lines is None else grid.lines[row]} ({what})")
        if not lone or _is_footnote(grid, row, lone):
            sure = len(found)
    if sure:
        grid.keep(slice(grid.rows - sure))
        grid.notes.append(f"Skipped as totals or notes under the table: {listed(found[:sure][::-1])}.")
    drop_subtotals(grid)


def _filled(grid: Grid, row: int) -> dict[int, Cell]:
    return {column: cell for column in range(len(grid.numbers)) if (cell := grid.cell(row, column)) != ""}


def _lone_word(grid: Grid, row: int) -> str | None:
    """The text of a row that has nothing but a word in its first column."""
    first = grid.cell(row, 0)
    return str(first) if is_word(first) and len(_filled(grid, row)) == 1 < len(grid.numbers) else None


def _is_footnote(grid: Grid, row: int, text: str) -> bool:
    """Otherwise it may be a name whose values are missing, which a fit drops and counts."""
    set_off = grid.lines is not None and grid.lines[row] > grid.lines[row - 1] + 1
    return set_off or ": " in text or not text[0].isalnum() or is_value(grid.cell(0, 0))


def _summary(grid: Grid, row: int) -> str | None:
    filled = _filled(grid, row)
    for column, cell in filled.items():
        if isinstance(cell, str) and is_word(cell):
            # A word that rows above have too is a category, even if it is "Total".
            codes = grid.spelled[column].codes
            return quoted(cell) if _SUMMARY.fullmatch(cell.rstrip(": ")) and codes[row] not in codes[:row] else None
    sums = filled and all(_is_sum(grid, row, column) for column in filled)
    return "the sums of the rows above" if sums else None


def _is_sum(grid: Grid, row: int, column: int) -> bool:
    if column in grid.spelled:
        return False
    above, last = grid.numbers[column, :row], grid.numbers[column, row]
    with np.errstate(all="ignore"):
        total = above.sum()
        close = abs(total - last) < 1e-9 * abs(last)
    # Small whole numbers of both signs can add up to the last one by chance.
    return bool(close and np.count_nonzero(above) >= _FEWEST_SUMMED and abs(last) > 2 * np.abs(above).max())
