"""This module turns a grid into a table, and records all that a fit will need to know of it."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from downslope import control
from downslope.errors import InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.tables.doubts import among
from downslope.tables.draft import Draft
from downslope.tables.extras import find_extras
from downslope.tables.grid import LONGEST_SHOWN, Grid
from downslope.tables.layout.header import no_rows
from downslope.tables.layout.rows import (
    check_broken_rows,
    check_short_rows,
    drop_footnotes,
    drop_totals,
)
from downslope.tables.layout.second_tables import doubt_table_beside, refuse_table_below
from downslope.tables.limits import CancellableList, Limits
from downslope.tables.names import NameIndex, unique_names
from downslope.tables.spellings import keep_spellings
from downslope.tables.table import WHOLE_NUMBERS, Column, Doubt, Shown, Table
from downslope.tables.values.cells import Cell, Cells, is_missing, label, read_cell, tidy
from downslope.tables.values.dates import write_date
from downslope.tables.values.day_numbers import day_convention, read_day_numbers
from downslope.tables.values.inference import read_values
from downslope.tables.values.levels import read_levels
from downslope.tables.values.numerals import DECIMAL_MARKS
from downslope.tables.values.roles import may_be_code, why_numbers_are_no_feature
from downslope.tables.values.value_columns import (
    describe_values,
    doubt_leading_zeros,
    doubt_unreadable,
    settle_convention,
)
from downslope.wording import LONGEST_LIST, quoted, quoted_list

_PREVIEW_ROWS = 5
_BYTES_FOR_A_SPELLING = 250
"""The memory that is reserved for the passes over one distinct cell of a spelled column."""
_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,300}", re.ASCII)


def build_table(grid: Grid, options: ReadOptions, limits: Limits) -> Table:
    """Return the table that a grid holds.

    The grid is changed in place, and the table takes over its numbers.
    """
    for position, cells in grid.cells.items():
        control.reserve(_BYTES_FOR_A_SPELLING * len(cells.values))
        grid.cells[position] = Cells(CancellableList(cells.values), cells.codes)
    grid.options = options
    drafts = _start_drafts(grid)
    _drop_unwanted(grid)
    for draft in drafts:
        _parse(draft)
    _settle_conventions(grid, drafts)
    _blank_missing_numbers(grid, drafts)

    row_doubts = _check_rows(grid, drafts)
    row_notes = tuple(grid.notes)

    for draft in drafts:
        control.check()
        _describe(draft, most_levels=limits.settings.max_columns)
    # Stray separators leave columns with neither a name nor a value.
    drafts = [draft for draft in drafts if draft.label or draft.column.missing < grid.rows]
    if not drafts:
        raise InvalidInputError(
            "The table has no values. Send at least a column to predict and one to predict from."
        )
    doubt_table_beside(grid, drafts)
    grid.notes += _column_notes(drafts)

    extras = {}
    for draft in drafts:
        for kind, extra in find_extras(draft).items():
            control.reserve(extra.nbytes)
            extras[draft.name, kind] = extra
    positions = [draft.position for draft in drafts]
    numbers = grid.numbers[: len(positions)]  # Cutting off the last columns copies nothing.
    if positions[-1] >= len(positions):
        numbers = grid.numbers[positions]
    columns = tuple(draft.column for draft in drafts)
    return Table(columns, numbers.T, row_doubts, row_notes, grid.line_anchors(), extras)


def _start_drafts(grid: Grid) -> list[Draft]:
    """Return a draft of each column, with its name and with what the options say of it."""
    labels: Sequence[str | None] = grid.labels or [None] * len(grid.numbers)
    names = unique_names(labels)
    drafts = [
        Draft(grid, position, labels[position], Column(name, grid.types.get(position, "number")))
        for position, name in enumerate(names)
    ]
    index = NameIndex(names)
    for given in grid.options.read_as:
        name, form = given.rsplit(":", 1)
        drafts[index.find(name)].form = form
    for name in grid.options.text_columns:
        drafts[index.find(name)].as_written = True
    return drafts


def _drop_unwanted(grid: Grid) -> None:
    """Take out the rows in `skip_rows`, any footnotes, and the words in `na_values`."""
    # The reader of a format that has lines has applied `skip_rows` already.
    if not len(grid.lines):
        grid.lines = np.arange(1, grid.rows + 1)
        grid.line_word = ""
        if grid.options.skip_rows:
            grid.keep_rows(np.flatnonzero(~among(grid.lines, grid.options.skip_rows)))
    if not grid.rows:
        raise no_rows()
    if grid.line_word:
        drop_footnotes(grid)
    if words := set(map(tidy, grid.options.na_values)):
        for position in grid.cells:
            _blank_cells(grid, position, lambda cell: label(cell) in words)


def _blank_cells(grid: Grid, position: int, is_unwanted: Callable[[Cell], bool]) -> None:
    cells = grid.cells[position]
    values = ["" if is_unwanted(cell) else cell for cell in cells.values]
    grid.cells[position] = Cells(values, cells.codes)


def _parse(draft: Draft) -> None:
    """Decide whether a column is text. If it is spelled and is not text, parse its values."""
    grid = draft.grid
    if not draft.as_written and not draft.form:
        if draft.column.type == "text":
            draft.as_written = True
        elif draft.position in grid.declared_texts and _holds_codes(draft):
            draft.as_written = True
            _blank_cells(grid, draft.position, lambda cell: is_missing(cell, "number"))
    if draft.is_spelled:
        if not draft.as_written:
            draft.parsed = read_values(draft.cells, grid.options, draft.form)
    elif draft.as_written:
        grid.cells[draft.position] = _numbers_as_cells(draft)
    else:
        return
    draft.update(type=draft.parsed.type if draft.parsed else "text")


def _holds_codes(draft: Draft) -> bool:
    """Return whether a column's texts are all whole numbers, and are not dates such as 20200131."""
    numbers = []
    for cell in draft.cells.values:
        if _WHOLE_NUMBER.fullmatch(text := label(cell)):
            numbers.append(float(text))
        elif not is_missing(cell, "number"):
            return False
    if not numbers:
        return False
    _, are_dates = day_convention(draft.name, np.array(numbers), min(numbers), max(numbers))
    return not are_dates


def _numbers_as_cells(draft: Draft) -> Cells:
    """Return a numeric column as cells, in which long whole numbers have all their digits."""
    cells = ["" if math.isnan(value) else value for value in draft.numbers.tolist()]
    remainders = draft.grid.remainders.get(draft.position)
    if remainders is not None:
        for row in np.flatnonzero(abs(draft.numbers) >= WHOLE_NUMBERS).tolist():
            cells[row] = int(cells[row]) + int(remainders[row])
    return Cells.of(cells)


def _settle_conventions(grid: Grid, drafts: list[Draft]) -> None:
    """Fill in the numbers of the parsed columns, in the conventions that any column proves."""
    proven = {*grid.decimal_marks, *(draft.parsed.proven for draft in drafts if draft.parsed)}
    mark = grid.options.decimal_mark
    marks = proven.intersection(DECIMAL_MARKS)
    if not mark and len(marks) == 1:
        mark = marks.pop()
    for draft in drafts:
        if draft.parsed:
            draft.parsed = settle_convention(draft, draft.parsed, proven)
            draft.numbers[:] = draft.parsed.values[draft.cells.codes]
        if mark and draft.column.type == "number":
            draft.update(mark=mark)


def _blank_missing_numbers(grid: Grid, drafts: list[Draft]) -> None:
    """Make each number in `na_values` missing, however it is spelled."""
    numbers = (read_cell(tidy(word), "number", ".") for word in grid.options.na_values)
    markers = [number for number in numbers if number is not None]
    for draft in drafts:
        if markers and draft.column.type == "number":
            draft.update(gaps=tuple(filter(math.isfinite, markers)))
            draft.numbers[np.isin(draft.numbers, markers)] = np.nan
            if draft.parsed:
                for code in np.flatnonzero(np.isin(draft.parsed.values, markers)):
                    draft.cells.values[code] = ""


def _check_rows(grid: Grid, drafts: list[Draft]) -> tuple[Doubt, ...]:
    """Refuse a second table, drop the proven totals, and return the doubts about whole rows."""
    if grid.line_word:
        refuse_table_below(grid, drafts)
    types = [draft.column.type for draft in drafts]
    return *drop_totals(grid, types), *check_broken_rows(grid), *check_short_rows(grid, types)


def _describe(draft: Draft, most_levels: int) -> None:
    """Complete the description of a column, now that its rows are final."""
    grid = draft.grid
    if draft.parsed:
        describe_values(draft, draft.parsed)
    elif draft.is_spelled:
        read_levels(draft, most_levels)
    if draft.position in grid.units and draft.column.type == "number":
        draft.note(f"Column {quoted(draft.name)} is read as {grid.units[draft.position]}.")

    least, greatest = _survey(draft)
    reason = _why_left_out(draft, is_constant=least == greatest)
    draft.update(left_out_because=reason, may_hold_code=may_be_code(least) or may_be_code(greatest))

    # Plain numbers may stand for dates or for codes, unless `read_as` says that they do not.
    is_plain = draft.column.type == "number" and not draft.column.notes and draft.form != "number"
    if is_plain and (draft.form or not reason) and not read_day_numbers(draft, least, greatest):
        doubt_leading_zeros(draft)
    head = draft.numbers[:_PREVIEW_ROWS].tolist()
    draft.update(preview=tuple(_shown(draft, row, value) for row, value in enumerate(head)))
    keep_spellings(draft, most_levels)


def _survey(draft: Draft) -> tuple[float, float]:
    """Record a column's missing, negative and infinite values, and return its least and greatest.

    A column that has none of the three costs only one minimum and one maximum.
    """
    numbers = draft.numbers
    least = numbers.min()
    greatest = numbers.max()
    if np.isnan(least):
        is_nan = np.isnan(numbers)
        draft.update(first_missing=draft.first_spot(is_nan))
        if not draft.is_spelled:  # A spelled column has been counted, without its unreadable cells.
            draft.update(missing=int(is_nan.sum()))
        least = np.fmin.reduce(numbers)
        greatest = np.fmax.reduce(numbers)
    if least < 0:
        draft.update(first_negative=draft.first_spot(numbers < 0))
    if math.isinf(least) or math.isinf(greatest):
        doubt_unreadable(draft, np.flatnonzero(np.isinf(numbers)), "finite number")
    return float(least), float(greatest)


def _why_left_out(draft: Draft, is_constant: bool) -> str | None:
    """Return why a column is not a feature by default, or None if it is one."""
    column = draft.column
    if column.missing == draft.grid.rows:
        return "it is empty"
    if draft.label == "" and 2 * column.missing > draft.grid.rows:
        return "it has no name and is mostly empty"
    if is_constant and not column.doubts:
        return "it is constant"
    if column.left_out_because or column.type != "number" or draft.label is None:
        return column.left_out_because
    return why_numbers_are_no_feature(draft.label, draft.position, draft.numbers)


def _shown(draft: Draft, row: int, value: float) -> Shown:
    """Return a cell for the preview: as it was read, or as it was written if it could not be."""
    column = draft.column
    if column.levels and math.isfinite(value):
        return column.levels[int(value)][:LONGEST_SHOWN]
    if column.type == "text" or not math.isfinite(value):
        if is_missing(draft.grid.cell(row, draft.position), column.type):
            return None
        return draft.spot(row).value
    if column.type == "date":
        return write_date(value)
    if column.type == "boolean":
        return bool(value)
    return value


def _column_notes(drafts: list[Draft]) -> list[str]:
    """Return what the reply to an upload says about the columns."""
    features = [draft.column for draft in drafts if not draft.column.left_out_because]
    notes = [note for column in features for note in column.notes][:LONGEST_LIST]
    if renamed := [draft.name for draft in drafts if draft.label and draft.label != draft.name]:
        notes.append(f"Columns that repeat an earlier name are called {quoted_list(renamed)}.")
    return notes
