"""A column such as 0, 1, 3+ is stored as numbers, but keeps its spellings for use as a category."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from downslope import control
from downslope.tables.draft import Draft
from downslope.tables.table import SPELLINGS, Column, Floats, Spot, Table
from downslope.tables.values.cells import Nested, is_missing, label


def keep_spellings(draft: Draft, most_levels: int) -> None:
    """Set `Column.spellings` if a column has words among its values, and few enough of both."""
    if not draft.parsed or not draft.column.doubts or len(draft.cells.values) > most_levels:
        return
    if np.isnan(draft.numbers).sum() == draft.column.missing:
        return
    cells = [draft.cells.values[code] for code in np.flatnonzero(draft.cells.counts())]
    if not any(isinstance(cell, Nested) for cell in cells):
        spellings = {label(cell) for cell in cells if not is_missing(cell, "text")}
        draft.update(spellings=tuple(sorted(spellings)))


def spelling_codes(draft: Draft) -> Floats:
    """Return each row's index in `Column.spellings`, or NaN if it is missing."""
    code_of = {text: code for code, text in enumerate(draft.column.spellings)}
    return draft.cells.map(lambda cell: code_of.get(label(cell), np.nan))


def as_text(table: Table, positions: Iterable[int]) -> Table:
    """Return the table with each of these columns that kept its spellings as a column of text."""
    mixed = [position for position in positions if table.columns[position].spellings]
    if not mixed:
        return table
    control.reserve(table.numbers.nbytes)
    numbers = table.numbers.copy(order="F")
    columns = list(table.columns)
    names = set()
    for position in mixed:
        column = columns[position]
        names.add(column.name)
        numbers[:, position] = table.extras[column.name, SPELLINGS]
        missing = np.flatnonzero(np.isnan(numbers[:, position]))
        first_missing = None
        if len(missing):
            first_missing = Spot(f"row {missing[0] + 1}", "")
        columns[position] = Column(
            column.name, "text", len(missing), column.spellings, first_missing=first_missing
        )
    extras = {key: extra for key, extra in table.extras.items() if key[0] not in names}
    return replace(table, columns=tuple(columns), numbers=numbers, extras=extras)
