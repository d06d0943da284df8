"""Numbers such as -9999 that may stand for a missing value: the question, and its answers.

The question is put when a table is fitted, and is answered in the request. It therefore needs no
file to read again, and works alike for records, frames and tables that are already stored.
"""

from dataclasses import replace

import numpy as np

from downslope import control
from downslope.arrays import Array
from downslope.errors import Choice, InvalidInputError
from downslope.features.recipes import Query, Recipe, Rows, row_name
from downslope.tables.table import Spot
from downslope.tables.values.cells import label
from downslope.tables.values.roles import find_missing_code
from downslope.wording import LONGEST_LIST, counted, listed, quoted


def without_codes(query: Query) -> Query:
    """Return the query with NaN in its table for each number that `missing_codes` names."""
    table = query.table
    named = _numbers_by_column(query, "missing_codes")
    new = {at: codes for at, codes in named.items() if not codes.issubset(table.columns[at].gaps)}
    if not new:
        return query
    control.reserve(table.numbers.nbytes)
    numbers = table.numbers.copy(order="F")
    columns = list(table.columns)
    for at, codes in new.items():
        column = replace(columns[at], gaps=tuple(sorted(codes.union(columns[at].gaps))))
        values = numbers[:, at]
        rows = np.flatnonzero(np.isin(values, list(codes)))
        if len(rows):
            values[rows] = np.nan
            column = replace(
                column,
                missing=column.missing + len(rows),
                first_missing=Spot(f"row {np.isnan(values).argmax() + 1}", ""),
                first_negative=_first_negative(values),
            )
        columns[at] = column
    return replace(query, table=replace(table, columns=tuple(columns), numbers=numbers))


def _first_negative(values: Array) -> Spot | None:
    row = (values < 0).argmax()
    if values[row] < 0:
        return Spot(f"row {row + 1}", label(float(values[row])))
    return None


def ask_about_codes(query: Query, recipe: Recipe, rows: Rows) -> None:
    """Refuse a fit that would take a likely code for a measurement.

    One question covers all the columns that hold the same code in the rows used.
    """
    table = recipe.table
    real = _numbers_by_column(query, "real_values")
    found = {}
    for at in recipe.used:
        column = table.columns[at]
        if column.type == "number" and column.may_hold_code and at not in recipe.categories:
            control.check()
            code = find_missing_code(table.numbers[:, at][rows], real.get(at, set()))
            if code:
                found[at] = code
    if not found:
        return
    first, code = next(iter(found.items()))
    names = [table.columns[at].name for at in found if found[at] == code]
    coded = np.flatnonzero(table.numbers[:, first][rows] == code)
    reason = (
        f"Column {quoted(names[0])} is {label(code)} in {counted(len(coded), 'row')}, first in "
        f"{row_name(table, rows, coded[0])}. That is far from its other values, like a code for a "
        "missing value."
    )
    if names[1:]:
        reason += f" The same holds for {listed([quoted(name) for name in names[1:]])}."
    answer = [f"{name}:{label(code)}" for name in names]
    if len(names) > LONGEST_LIST:
        answer = [label(code)]
    raise InvalidInputError(
        reason,
        recipe.used[first],
        code="ambiguous_value",
        remedy=f"Add {listed([quoted(each) for each in answer])} to missing_codes if it marks a "
        "missing value, or to real_values if it is a real value.",
        choices=[
            Choice(meaning, {"dataset": {field: [*getattr(query.fields, field), *answer]}})
            for meaning, field in (
                ("it marks a missing value", "missing_codes"),
                ("it is a real value", "real_values"),
            )
        ],
    )


def _numbers_by_column(query: Query, field: str) -> dict[int, set[float]]:
    """Return the numbers in a field's entries, such as "x:-9999", by the position of the column.

    A number with no name is for every column of numbers.
    """
    entries = getattr(query.fields, field)
    numeric = {at for at, column in enumerate(query.table.columns) if column.type == "number"}
    numbers: dict[int, set[float]] = {}
    for place, entry in enumerate(entries):
        control.check()
        pointer = f"/dataset/{field}/{place}"
        name, _, number = entry.rpartition(":")
        positions = numeric
        if name:
            positions = {query.index.find(name, pointer)}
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
