"""Which columns are features when a request names none."""

import numpy as np

from downslope.features.expressions import Part
from downslope.features.recipes import Named, Query
from downslope.tables.table import WHOLE_NUMBERS, Table

SURVIVING_SHARE = 2 / 3
"""Missing values in the default features must leave this share of the rows that have a target."""
CONSTANT_IN_USE = "it is constant in the rows used"
_GLANCED_ROWS = 16


def default_features(
    query: Query, target: Part, categories: Named, intercept: bool
) -> tuple[list[int], dict[int, str]]:
    """Return the default features, and why each other column is left out, both by position.

    The columns of the target and the weights are in neither.
    """
    table = query.table
    reserved = [*target.columns, *query.weights]
    reasons = dict.fromkeys(query.named("exclude", {}), "exclude names it")
    if query.cluster is not None:
        at = query.index.find(query.cluster, "/inference/covariance/cluster")
        if at not in categories:
            reasons.setdefault(at, "it names the clusters")

    others = [at for at in range(len(table.columns)) if at not in reserved]
    candidates = []
    needs_ones = not intercept
    for at in others:
        if at in reasons:
            continue
        reason = table.columns[at].left_out_because
        if at in categories or not reason:
            candidates.append(at)
        elif needs_ones and is_ones(table, at):
            needs_ones = False
        elif reason == "it is constant" and abs(table.numbers[0, at]) >= WHOLE_NUMBERS:
            reasons[at] = "it is constant in the 16 digits that a float holds"
        else:
            reasons[at] = reason

    for at in _copies(table, target.column, [at for at in candidates if at not in categories]):
        reasons[at] = "it is a copy of the target"
        candidates.remove(at)
    if query.fields.missing == "drop":
        reasons |= _spoilt_by_missing_values(table, reserved, candidates)
    features = [at for at in others if at not in reasons]
    return features, {at: reasons[at] for at in others if at in reasons}


def is_ones(table: Table, position: int) -> bool:
    """Return whether a column is all ones, and so is the user's own intercept."""
    values = table.numbers[:, position]
    return table.columns[position].type == "number" and bool(values[0] == 1 and (values == 1).all())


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


def _spoilt_by_missing_values(
    table: Table, reserved: list[int], candidates: list[int]
) -> dict[int, str]:
    """Return the candidates that would cost too many rows, or be constant in the rest, and why.

    The fullest column is always taken, and each further one only if enough rows survive it.
    """
    columns = table.columns
    if not any(columns[at].missing for at in (*reserved, *candidates)):
        return {}
    rows = ~np.isnan(table.numbers[:, reserved]).any(axis=1)
    needed = SURVIVING_SHARE * rows.sum()
    reasons = {}
    taken: list[int] = []
    for at in sorted(candidates, key=lambda at: columns[at].missing):
        missing = columns[at].missing
        # A cell that could not be read is NaN too, but it is an error and not a missing value. So
        # for a column that is in doubt, the rows that would be left are only estimated.
        surviving = rows
        left = rows.sum() * (1 - missing / table.rows)
        if missing and not columns[at].doubts:
            surviving = rows & ~np.isnan(table.numbers[:, at])
            left = surviving.sum()
        if taken and left < min(needed, rows.sum()):
            reasons[at] = (
                f"it is missing in {missing:,} of {table.rows:,} rows, and would leave {left:,.0f}"
            )
        else:
            rows = surviving
            taken.append(at)

    constant = []
    for at in taken:
        values = table.numbers[:, at][rows]
        if not columns[at].doubts and len(values) and values.min() == values.max():
            constant.append(at)
    incomplete = [at for at in constant if columns[at].missing]
    if not incomplete:
        return reasons | dict.fromkeys(constant, CONSTANT_IN_USE)
    # Without these columns their rows come back, so the choice is made again.
    others = [at for at in candidates if at not in incomplete]
    reasons = _spoilt_by_missing_values(table, reserved, others)
    return reasons | dict.fromkeys(incomplete, "it is constant in the rows that it would leave")
