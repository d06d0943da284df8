"""Which columns are features when a request names none."""

from collections.abc import Collection

import numpy as np

from downslope.tables.table import WHOLE_NUMBERS, Floats, Table

SURVIVING_SHARE = 2 / 3
"""Of the rows that have a target, how many the gaps in the features must leave."""
CONSTANT_IN_USE = "it is constant in the rows used"
_GLANCED_ROWS = 16


def left_out_by_default(
    table: Table,
    reserved: Collection[int],
    excluded: Collection[int],
    categories: Collection[int],
    intercept: bool,
    drops_rows: bool,
    target: int,
) -> dict[int, str]:
    """The reason, for the position of each column that is neither a feature nor reserved as the target or weights."""
    reasons: dict[int, str] = {}
    candidates, needs_ones = [], not intercept
    for at, column in enumerate(table.columns):
        if at in reserved:
            continue
        if at in excluded:
            reasons[at] = "exclude names it"
        elif at in categories or not column.left_out_because:
            candidates.append(at)
        elif needs_ones and is_ones(table, at):
            needs_ones = False
        else:
            rounded = (
                column.left_out_because == "it is constant"
                and abs(table.numbers[0, at]) >= WHOLE_NUMBERS
            )
            reasons[at] = (
                "it is constant in the 16 digits that a float holds"
                if rounded
                else column.left_out_because
            )
    copies = _copies(table, target, [at for at in candidates if at not in categories])
    reasons |= dict.fromkeys(copies, "it is a copy of the target")
    candidates = [at for at in candidates if at not in copies]
    return reasons | (_for_gaps(table, reserved, candidates) if drops_rows else {})


def _copies(table: Table, target: int, candidates: list[int]) -> list[int]:
    """Return the candidates that equal the target in every row where both have a value."""
    original = table.columns[target]
    # A table of two columns may be the line y = x, unless their names say that they are one.
    if len(table.columns) == 2:
        candidates = [at for at in candidates if table.columns[at].name.startswith(original.name)]
    first_rows = table.numbers[:_GLANCED_ROWS]
    y = first_rows[:, [target]]
    differs = ((first_rows < y) | (first_rows > y)).sum(axis=0)
    copies = []
    for at in candidates:
        column = table.columns[at]
        alike = (column.type, column.levels) == (original.type, original.levels)
        if differs[at] or column.doubts or not alike:
            continue
        pairs = table.numbers[:, [at, target]]
        values, targets = pairs[~np.isnan(pairs).any(axis=1)].T
        if len(values) > 2 and np.array_equal(values, targets):
            copies.append(at)
    return copies


def is_ones(table: Table, position: int) -> bool:
    """Whether a column is the user's own intercept."""
    values = table.numbers[:, position]
    return table.columns[position].type == "number" and bool(values[0] == 1 and (values == 1).all())


def _is_constant(values: Floats) -> bool:
    return len(values) > 0 and bool(values.min() == values.max())


def _for_gaps(table: Table, reserved: Collection[int], candidates: list[int]) -> dict[int, str]:
    """Take the fullest columns first, and each further one only if enough rows survive it."""
    if not any(table.columns[at].missing for at in (*reserved, *candidates)):
        return {}
    rows = ~np.isnan(table.numbers[:, list(reserved)]).any(axis=1)
    needed, reasons = SURVIVING_SHARE * rows.sum(), {}
    kept: list[int] = []
    for at in sorted(candidates, key=lambda at: table.columns[at].missing):
        column = table.columns[at]
        # A cell that could not be read is no gap: it is an error, unless the column is mostly empty anyway.
        present = (
            rows & ~np.isnan(table.numbers[:, at]) if column.missing and not column.doubts else rows
        )
        left = rows.sum() * (1 - column.missing / table.rows) if column.doubts else present.sum()
        if left < min(needed, rows.sum()) and kept:
            reasons[at] = (
                f"it is missing in {column.missing:,} of {table.rows:,} rows, and would leave {left:,.0f}"
            )
        else:
            rows = present
            kept.append(at)
    constant = [
        at
        for at in kept
        if not table.columns[at].doubts and _is_constant(table.numbers[:, at][rows])
    ]
    if gappy := [at for at in constant if table.columns[at].missing]:  # Their rows come back.
        others = [at for at in candidates if at not in gappy]
        return dict.fromkeys(gappy, "it is constant in the rows that it would leave") | _for_gaps(
            table, reserved, others
        )
    return reasons | dict.fromkeys(constant, CONSTANT_IN_USE)
