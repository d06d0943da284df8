"""What one float for each cell cannot hold: exact ids, and readings that a file left open."""

import numpy as np

from downslope.errors import InvalidInputError
from downslope.tables.doubts import review
from downslope.tables.grid import Grid
from downslope.tables.names import NameIndex
from downslope.tables.spellings import spelling_codes
from downslope.tables.table import IDS, OFFSETS, SPELLINGS, WHOLE_NUMBERS, Column, Floats, Table
from downslope.tables.values.cells import Nested, is_missing, label
from downslope.tables.values.dates import utc_offset
from downslope.tables.values.inference import Values
from downslope.wording import quoted


def find_extras(grid: Grid, at: int, column: Column, unproven: Values | None) -> dict[str, Floats]:
    """Return the arrays that `Table.extras` needs for one column, by their kind.

    `unproven` has the column's readings, if nothing in the file proves one of them.
    """
    extras = {}
    cells = grid.cells.get(at)
    if unproven is not None and cells is not None:
        for convention, values in unproven.by_convention.items():
            extras[convention] = values[cells.codes]
    if column.spellings:
        extras[SPELLINGS] = spelling_codes(grid, at, column)
    if column.type == "date":
        offsets = grid.utc_offsets.get(at)
        if cells is not None:
            offsets = np.array([utc_offset(cell) for cell in cells.values])[cells.codes]
        if offsets is not None and offsets.any():
            extras[OFFSETS] = offsets
    elif column.type != "boolean" and cells is not None:
        if (ids := _spelled_ids(grid, at, column)) is not None:
            extras[IDS] = ids
    elif at in grid.remainders:
        pairs = grid.numbers[at] + 1j * grid.remainders[at]
        codes = np.unique(pairs, return_inverse=True)[1]
        extras[IDS] = np.where(np.isnan(grid.numbers[at]), np.nan, codes)
    return extras


def _spelled_ids(grid: Grid, at: int, column: Column) -> Floats | None:
    """Number the column's spellings, unless its values already tell them apart."""
    cells = grid.cells[at]
    values = np.full(len(cells.values), np.nan)
    values[cells.codes] = grid.numbers[at]
    read = values[~np.isnan(values)]
    merged = len(np.unique(read)) < len(read)
    if not (merged or column.doubts or (np.abs(read) >= WHOLE_NUMBERS).any()):
        return None
    code_of: dict[str, int] = {}
    ids = np.full(len(values), np.nan)
    for index, cell in enumerate(cells.values):
        if isinstance(cell, Nested):
            return None
        if not (np.isnan(values[index]) and is_missing(cell, column.type)):
            ids[index] = code_of.setdefault(label(cell), len(code_of))
    return ids[cells.codes]


def exact_ids(table: Table, name: str, pointer: str) -> Floats:
    """Return a number for each row, equal only where the column's cells are, and NaN if missing."""
    at = NameIndex([column.name for column in table.columns]).find(name, pointer)
    column = table.columns[at]
    if (column.name, IDS) in table.extras:
        return table.extras[column.name, IDS]
    review(table, {at: pointer}, {at: pointer}, {at: pointer})
    values: Floats = table.numbers[:, at]
    if (np.abs(values) >= WHOLE_NUMBERS).any():
        code = "too_many_digits"
        fault = "has numbers of over 15 digits, and floats may have merged some of them"
    elif column.type == "text" and column.notes:  # An earlier release stored it without its ids.
        code = "ambiguous_value"
        fault = "has ids that differ only in case or spacing, and they were stored as one"
    else:
        return values
    raise InvalidInputError(
        f"Column {quoted(column.name)} {fault}.",
        pointer,
        code=code,
        remedy="Send them as text, or read the file with this column in text_columns.",
        fix={"upload": {"text_columns": [column.name]}},
    )
