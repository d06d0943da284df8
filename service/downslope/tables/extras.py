"""Extras are arrays that hold what one float for each cell cannot, such as ids and time zones."""

import numpy as np

from downslope.errors import InvalidInputError
from downslope.tables.doubts import review
from downslope.tables.draft import Draft
from downslope.tables.names import NameIndex
from downslope.tables.spellings import spelling_codes
from downslope.tables.table import IDS, OFFSETS, SPELLINGS, WHOLE_NUMBERS, Floats, Table
from downslope.tables.values.cells import Nested, is_missing, label
from downslope.tables.values.dates import utc_offset
from downslope.wording import quoted


def find_extras(draft: Draft) -> dict[str, Floats]:
    """Return the arrays that `Table.extras` needs for one column, by their kind."""
    extras = {}
    if draft.unproven:
        for convention, values in draft.unproven.by_convention.items():
            extras[convention] = values[draft.cells.codes]
    if draft.column.spellings:
        extras[SPELLINGS] = spelling_codes(draft)
    if draft.column.type == "date":
        offsets = draft.grid.utc_offsets.get(draft.position)
        if draft.is_spelled:
            offsets = draft.cells.map(utc_offset)
        if offsets is not None and offsets.any():
            extras[OFFSETS] = offsets
    elif draft.column.type != "boolean" and draft.is_spelled:
        if (ids := _spelled_ids(draft)) is not None:
            extras[IDS] = ids
    elif draft.position in draft.grid.remainders:
        # As one complex number, a float and what rounding took off it are compared together.
        pairs = draft.numbers + 1j * draft.grid.remainders[draft.position]
        _, codes = np.unique(pairs, return_inverse=True)
        extras[IDS] = np.where(np.isnan(draft.numbers), np.nan, codes)
    return extras


def _spelled_ids(draft: Draft) -> Floats | None:
    """Return a code for each row's spelling, or None if the numbers already tell them apart."""
    cells = draft.cells
    values = np.full(len(cells.values), np.nan)
    values[cells.codes] = draft.numbers
    present = values[~np.isnan(values)]
    merged = len(np.unique(present)) < len(present)
    if not (merged or draft.column.doubts or (abs(present) >= WHOLE_NUMBERS).any()):
        return None
    id_of: dict[str, int] = {}
    ids = np.full(len(values), np.nan)
    for code, cell in enumerate(cells.values):
        if isinstance(cell, Nested):
            return None
        if not (np.isnan(values[code]) and is_missing(cell, draft.column.type)):
            ids[code] = id_of.setdefault(label(cell), len(id_of))
    return ids[cells.codes]


def exact_ids(table: Table, name: str, pointer: str) -> Floats:
    """Return a number for each row, equal only where the column's cells are, and NaN if missing."""
    position = NameIndex([column.name for column in table.columns]).find(name, pointer)
    column = table.columns[position]
    if (column.name, IDS) in table.extras:
        return table.extras[column.name, IDS]
    review(table, {position: pointer}, features=[position], categories=[position])
    values: Floats = table.numbers[:, position]
    if (abs(values) >= WHOLE_NUMBERS).any():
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
