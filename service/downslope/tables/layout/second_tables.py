"""A second table under the first, or beside it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from downslope.tables.doubts import Readings, layout_question, second_table
from downslope.tables.grid import Grid
from downslope.tables.layout.header import are_years, is_value
from downslope.tables.layout.rows import filled, is_set_off, is_title, not_kept
from downslope.tables.table import Column
from downslope.tables.values.cells import label
from downslope.wording import quoted

_MOST_BLOCKS = 100


def check_one_table(grid: Grid, strays: Sequence[int]) -> None:
    """Refuse a title or a row of names among the data. `strays` are rows that have a word where a value belongs."""
    steps = np.diff(grid.lines)
    set_off = (np.flatnonzero(steps > steps.min(initial=grid.line(-1)))[:_MOST_BLOCKS] + 1).tolist()
    above = [row - 1 for row in strays if row]
    for row in not_kept(grid, sorted({*above, *strays, *set_off} - {0, grid.rows - 1})):
        titled = is_title(grid, row)
        names = row + titled
        repeated = [label(grid.cell(names, at)) for at in range(len(grid.numbers))] == grid.labels
        if repeated or ((titled or is_set_off(grid, row)) and _is_names(grid, names, strays)):
            raise second_table(grid.options, grid.line(row), grid.line(names), repeated=repeated)
        if titled and is_set_off(grid, row):
            reason = f"The title on line {grid.line(row)} may start a second table."
            readings: Readings = {
                "the first is meant": {"skip_rows": [f"{grid.line(row)}-"]},
                "the second is meant": {"skip_rows": [f"{grid.line(0)}-{grid.line(row)}"]},
                "they are one table": {
                    "skip_rows": [grid.line(at) for at in set_off if is_title(grid, at)]
                },
            }
            raise layout_question(grid.options, "several_tables", reason, readings)


def beside_the_table(grid: Grid, columns: Sequence[Column]) -> list[Column]:
    """Doubt the columns beyond an empty one, if they repeat the names before it or end on another row."""
    labels = grid.labels or []
    used = [at for at, text in enumerate(labels) if text or columns[at].missing < grid.rows]
    gap = next((after for before, after in pairwise(used) if after > before + 1), None)
    if gap is None or not not_kept(grid, [0]):
        return list(columns)
    sides = [[at for at in used if at < gap], [at for at in used if at >= gap]]
    names = [{labels[at] for at in side} - {""} for side in sides]
    ends = [any(grid.cell(grid.rows - 1, at) != "" for at in side) for side in sides]
    if min(map(len, names)) < 2 or (names[0].isdisjoint(names[1]) and all(ends)):
        return list(columns)
    reason = (
        f"The columns from {quoted(columns[gap].name)} on may be a second table, beside the first."
    )
    readings = {"each row belongs together": {"keep_rows": [grid.line(0)]}}
    doubt = grid.doubt("several_tables", reason, None, readings, "Otherwise send each table alone.")
    return [
        *columns[:gap],
        *(replace(column, doubts=(doubt, *column.doubts)) for column in columns[gap:]),
    ]


def _is_names(grid: Grid, row: int, strays: Sequence[int]) -> bool:
    """Words where values belong, or years under numbers that are none."""
    if values := [at for at in range(len(grid.numbers)) if is_value(grid.cell(row, at))]:
        names, above = grid.numbers[values, row].tolist(), grid.numbers[values, row - 1]
        return are_years(names) and not (abs(above - 2000) < 200).any()
    return row in strays and len(filled(grid, row)) > 1
