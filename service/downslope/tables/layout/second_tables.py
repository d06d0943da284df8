"""This module notices a second table in a file, below the first or beside it."""

import numpy as np

from downslope.tables.doubts import Readings, layout_question, second_table
from downslope.tables.draft import Draft
from downslope.tables.grid import Grid
from downslope.tables.layout.header import are_years, is_value
from downslope.tables.layout.rows import is_set_off, is_title, not_kept, row_at
from downslope.tables.values.cells import label
from downslope.wording import quoted

_MOST_SUSPECTS = 100
"""Only the first so many rows of each suspect kind are examined, since that goes cell by cell."""


def refuse_table_below(grid: Grid, drafts: list[Draft]) -> None:
    """Raise if a title or a row of names stands among the data.

    The suspects are the rows that follow an empty line, the rows that have a word where a value
    belongs, and the rows just above the latter.
    """
    with_words: set[int] = set()
    for draft in drafts:
        if draft.parsed:
            with_words.update(draft.parsed.unreadable_rows(draft.cells)[:_MOST_SUSPECTS].tolist())
    strays = sorted(with_words)[:_MOST_SUSPECTS]
    steps = np.diff(grid.lines)
    long_steps = np.flatnonzero(steps > steps.min(initial=grid.line(-1)))
    set_off = (long_steps[:_MOST_SUSPECTS] + 1).tolist()
    suspects = {*strays, *set_off, *(row - 1 for row in strays)} - {-1, 0, grid.rows - 1}

    for row in not_kept(grid, sorted(suspects)):
        line = grid.line(row)
        titled = is_title(grid, row)
        header = row
        if titled:
            header += 1
        repeated = list(map(label, row_at(grid, header).cells)) == grid.labels
        if repeated or ((titled or is_set_off(grid, row)) and _is_header(grid, header, strays)):
            raise second_table(grid.options, line, grid.line(header), repeated=repeated)
        if titled and is_set_off(grid, row):
            titles = [grid.line(other) for other in set_off if is_title(grid, other)]
            readings: Readings = {
                "the first is meant": {"skip_rows": [f"{line}-"]},
                "the second is meant": {"skip_rows": [f"{grid.line(0)}-{line}"]},
                "they are one table": {"skip_rows": titles},
            }
            reason = f"The title on line {line} may start a second table."
            raise layout_question(grid.options, "several_tables", reason, readings)


def _is_header(grid: Grid, row: int, strays: list[int]) -> bool:
    """Return whether a row has only words, some where values belong, or years below non-years."""
    suspect = row_at(grid, row)
    positions = [position for position, cell in enumerate(suspect.cells) if is_value(cell)]
    if not positions:
        return row in strays and suspect.filled > 1
    years_above = abs(grid.numbers[positions, row - 1] - 2000) < 200
    return are_years(grid.numbers[positions, row].tolist()) and not years_above.any()


def doubt_table_beside(grid: Grid, drafts: list[Draft]) -> None:
    """Doubt the columns beyond an empty one, if they repeat earlier names or end on another row.

    `drafts` has no empty columns, so a jump in their positions shows where one was.
    """
    jumps = np.flatnonzero(np.diff([draft.position for draft in drafts]) > 1)
    if not len(jumps):
        return
    split = int(jumps[0]) + 1
    sides = drafts[:split], drafts[split:]
    left_names, right_names = ({draft.label for draft in side if draft.label} for side in sides)
    if len(left_names) < 2 or len(right_names) < 2 or not not_kept(grid, [0]):
        return
    last_row = row_at(grid, grid.rows - 1).cells
    end_together = all(any(last_row[draft.position] != "" for draft in side) for side in sides)
    if end_together and left_names.isdisjoint(right_names):
        return
    first = quoted(drafts[split].name)
    reason = f"The columns from {first} on may be a second table, beside the first."
    readings = {"each row belongs together": {"keep_rows": [grid.line(0)]}}
    doubt = grid.doubt("several_tables", reason, None, readings, "Otherwise send each table alone.")
    for draft in drafts[split:]:
        draft.update(doubts=(doubt, *draft.column.doubts))
