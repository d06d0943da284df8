"""Numbers such as -9999 that may stand for a missing value: the question, and its answers.

The question is put when a table is fitted, and is answered in the request. It therefore needs no
file to read again, and works alike for records, frames and tables that are already stored.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from downslope import control
from downslope.errors import Choice, InvalidInputError
from downslope.schemas.datasets import TableFields
from downslope.tables.names import NameIndex
from downslope.tables.table import Spot, Table
from downslope.tables.values.cells import label
from downslope.tables.values.roles import find_missing_code
from downslope.wording import LONGEST_LIST, counted, listed, quoted


def without_codes(table: Table, fields: TableFields) -> Table:
    """Return the table with NaN in the place of each number that `missing_codes` names."""
    named = _numbers_by_column(table, fields.missing_codes, "missing_codes")
    codes = {at: each for at, each in named.items() if not each <= set(table.columns[at].gaps)}
    if not codes:
        return table
    control.reserve(table.numbers.nbytes)
    numbers = table.numbers.copy(order="F")
    columns = list(table.columns)
    for at, each in codes.items():
        column = replace(columns[at], gaps=tuple(sorted({*columns[at].gaps, *each})))
        values = numbers[:, at]
        rows = np.flatnonzero(np.isin(values, list(each)))
        values[rows] = np.nan
        if len(rows):
            column = replace(
                column,
                missing=column.missing + len(rows),
                first_missing=Spot(f"row {np.isnan(values).argmax() + 1}", ""),
                first_negative=None,
            )
            for row in np.flatnonzero(values < 0)[:1].tolist():
                spot = Spot(f"row {row + 1}", label(float(values[row])))
                column = replace(column, first_negative=spot)
        columns[at] = column
    return replace(table, columns=tuple(columns), numbers=numbers)


def ask_about_codes(
    table: Table, fields: TableFields, amounts: Mapping[int, str], rows: slice | NDArray[np.bool_]
) -> None:
    """Refuse a fit that would take a likely code for a measurement.

    `amounts` maps the columns that are used as numbers to pointers into the request, and `rows`
    are the rows that the fit uses. One question covers all the columns that hold the same code.
    """
    real = _numbers_by_column(table, fields.real_values, "real_values")
    found = {}
    for at in amounts:
        if table.columns[at].type == "number" and table.columns[at].may_hold_code:
            control.check()
            if code := find_missing_code(table.numbers[:, at][rows], real.get(at, set())):
                found[at] = code
    if not found:
        return
    first, code = next(iter(found.items()))
    names = [table.columns[at].name for at in found if found[at] == code]
    coded = np.arange(table.rows)[rows][table.numbers[:, first][rows] == code]
    reason = (
        f"Column {quoted(names[0])} is {label(code)} in {counted(len(coded), 'row')}, first in row "
        f"{coded[0] + 1:,}. That is far from its other values, like a code for a missing value."
    )
    if names[1:]:
        reason += f" The same holds for {listed([quoted(name) for name in names[1:]])}."
    answer = [f"{name}:{label(code)}" for name in names]
    if len(names) > LONGEST_LIST:
        answer = [label(code)]
    raise InvalidInputError(
        reason,
        amounts[first],
        code="ambiguous_value",
        remedy=f"Add {listed([quoted(each) for each in answer])} to missing_codes if it marks a "
        "missing value, or to real_values if it is a real value.",
        choices=[
            Choice(meaning, {"dataset": {field: [*getattr(fields, field), *answer]}})
            for meaning, field in (
                ("it marks a missing value", "missing_codes"),
                ("it is a real value", "real_values"),
            )
        ],
    )


def _numbers_by_column(table: Table, entries: list[str], field: str) -> dict[int, set[float]]:
    """Read entries such as "x:-9999". A number with no name is for every column of numbers."""
    if not entries:
        return {}
    index = NameIndex([column.name for column in table.columns])
    numeric = {at for at, column in enumerate(table.columns) if column.type == "number"}
    numbers: dict[int, set[float]] = {}
    for place, entry in enumerate(entries):
        control.check()
        pointer = f"/dataset/{field}/{place}"
        name, _, number = entry.rpartition(":")
        positions = {index.find(name, pointer)} if name else numeric
        if not positions <= numeric:
            raise InvalidInputError(
                f"Column {quoted(name)} does not hold numbers.",
                pointer,
                code="wrong_column_type",
                remedy=f"Take it out of {field}.",
                fix={"dataset": {field: [each for each in entries if each != entry]}},
            )
        for at in positions:
            numbers.setdefault(at, set()).add(float(number))
    return numbers
