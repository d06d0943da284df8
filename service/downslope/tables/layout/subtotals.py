"""Rows among the data that are labelled as totals, and really are the sums of other rows."""

import re

import numpy as np
from numpy.typing import NDArray

from downslope.tables.grid import Grid
from downslope.tables.table import Floats
from downslope.tables.values.inference import infer_type, read_column
from downslope.wording import counted, quoted

TOTAL = r"(sub-?)?totals?|totale|totaal|sum|summe|gesamt|合计|合計|итого"

_LABEL = re.compile(rf"(\w+ ){{0,3}}({TOTAL})\b.*|all|overall", re.IGNORECASE)
_BARE_LABEL = re.compile(r"((grand|sub)[ -]?)?totals?:?", re.IGNORECASE)
_MOST_LABELS = 10_000
#: A total is the sum of values that were rounded afterwards.
_ROUNDING = 1e-3


def drop_subtotals(grid: Grid) -> None:
    """Take such rows out of the grid. Its notes name them, and any "Total" that does not add up."""
    for column in list(grid.spelled):
        cells = grid.spelled[column]
        pattern = _LABEL if len(cells.values) <= _MOST_LABELS else _BARE_LABEL  # Which is much quicker to rule out.
        codes = [code for code, cell in enumerate(cells.values) if isinstance(cell, str) and pattern.fullmatch(cell)]
        if not codes or not len(rows := np.flatnonzero(np.isin(cells.codes, codes))):
            continue
        sums, labels = _are_sums(grid, rows), cells.codes[rows]
        # A label whose rows seldom add up is a category, and the rest is chance.
        sums &= (2 * np.bincount(labels, sums) > np.bincount(labels))[labels]
        kept = (grid.spot(row, column) for row in rows[~sums][:_MOST_LABELS].tolist())
        if spot := next((spot for spot in kept if _BARE_LABEL.fullmatch(spot.value)), None):
            grid.notes.append(
                f"Kept as data: {spot.row}, which says {quoted(spot.value)}. If it sums other rows, use skip_rows."
            )
        if sums.any():
            spot = grid.spot(int(rows[sums][0]), column)
            grid.notes.append(
                f"Skipped {counted(int(sums.sum()), 'row')} of totals, first {spot.row}: {quoted(spot.value)}."
            )
            grid.keep(np.delete(np.arange(grid.rows), rows[sums]))


def _are_sums(grid: Grid, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether most of each row's numbers are the sums of the group above it, the group below it, or the table."""
    agreeing, filled = np.zeros((3, len(rows))), np.zeros(len(rows))
    for column in range(len(grid.numbers)):
        values = _numbers(grid, column)
        stated = values[rows]
        parts = np.where(np.isfinite(values), values, 0)
        parts[rows] = 0
        with np.errstate(all="ignore"):
            running = np.cumsum(parts)
            groups = np.diff(running[rows], prepend=0, append=running[-1])
            sums = np.array([groups[:-1], groups[1:], np.full(len(rows), running[-1])])
            agreeing += np.abs(sums - stated) < _ROUNDING * np.abs(stated)
        filled += np.abs(stated) > 0
    return np.asarray(2 * agreeing.max(axis=0) > filled)


def _numbers(grid: Grid, column: int) -> Floats:
    if (cells := grid.spelled.get(column)) is None:
        return np.asarray(grid.numbers[column])
    if infer_type(cells) != "number":
        return np.full(grid.rows, np.nan)
    return next(iter(read_column(cells, "number", None).by_convention.values()))[cells.codes]
