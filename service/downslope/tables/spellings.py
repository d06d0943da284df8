"""Columns such as 0, 1, 3+, which are stored as numbers and which a fit may use as text."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from downslope import control
from downslope.tables.grid import Grid
from downslope.tables.table import SPELLINGS, Column, Floats, Spot, Table
from downslope.tables.values.cells import Nested, is_missing, label


def find_spellings(grid: Grid, at: int, column: Column, most: int) -> tuple[str, ...]:
    """Return a column's distinct cells as written, if it has words among at most `most` values."""
    cells = grid.cells.get(at)
    if column.type == "text" or not column.doubts or not cells or len(cells.values) > most:
        return ()
    if np.isnan(grid.numbers[at]).sum() == column.missing:
        return ()
    used = [cells.values[code] for code in np.flatnonzero(cells.counts())]
    if any(isinstance(cell, Nested) for cell in used):
        return ()
    return tuple(sorted({label(cell) for cell in used if not is_missing(cell, "text")}))


def spelling_codes(grid: Grid, at: int, column: Column) -> Floats:
    """Return each row's place in `column.spellings`, or NaN if it is missing."""
    cells = grid.cells[at]
    code_of = {text: code for code, text in enumerate(column.spellings)}
    codes = np.array([code_of.get(label(cell), np.nan) for cell in cells.values], np.float64)
    return codes[cells.codes]


def as_text(table: Table, positions: Iterable[int]) -> Table:
    """Return the table with each of these columns that kept its spellings as a column of text."""
    mixed = [at for at in positions if table.columns[at].spellings]
    if not mixed:
        return table
    control.reserve(table.numbers.nbytes)
    numbers = table.numbers.copy(order="F")
    columns = list(table.columns)
    for at in mixed:
        name = columns[at].name
        numbers[:, at] = table.extras[name, SPELLINGS]
        missing = np.flatnonzero(np.isnan(numbers[:, at]))
        first = Spot(f"row {missing[0] + 1}", "") if len(missing) else None
        columns[at] = Column(name, "text", len(missing), columns[at].spellings, first_missing=first)
    names = {columns[at].name for at in mixed}
    extras = {key: extra for key, extra in table.extras.items() if key[0] not in names}
    return replace(table, columns=tuple(columns), numbers=numbers, extras=extras)
