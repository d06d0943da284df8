"""Turn a grid into a table: give each column its type and its numbers, and record what a fit will need to know."""

import math
import re
from dataclasses import replace

import numpy as np

from downslope import control
from downslope.errors import InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.tables.doubts import among
from downslope.tables.extras import find_extras
from downslope.tables.grid import LONGEST_SHOWN, Grid
from downslope.tables.layout.header import no_rows
from downslope.tables.layout.rows import (
    check_broken_rows,
    check_short_rows,
    drop_footnotes,
    drop_totals,
)
from downslope.tables.layout.second_tables import beside_the_table, check_one_table
from downslope.tables.limits import CancellableList, Limits
from downslope.tables.names import NameIndex, unique_names
from downslope.tables.spellings import find_spellings
from downslope.tables.table import WHOLE_NUMBERS, Column, Shown, Table
from downslope.tables.values.cells import Cells, is_missing, label, read_cell, tidy
from downslope.tables.values.dates import write_date
from downslope.tables.values.day_numbers import day_convention, with_dates
from downslope.tables.values.inference import Values, read_values
from downslope.tables.values.numerals import DECIMAL_MARKS
from downslope.tables.values.roles import judge_numbers, may_be_code
from downslope.tables.values.text_columns import text_column
from downslope.tables.values.value_columns import (
    doubt_codes,
    doubt_unreadable,
    settle,
    stray_rows,
    value_column,
)
from downslope.wording import LONGEST_LIST, quoted, quoted_list

_PREVIEW_ROWS = 5
_MOST_STRAYS = 100
_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,300}", re.ASCII)


def build_table(grid: Grid, options: ReadOptions, limits: Limits) -> Table:
    """Fills in `grid.numbers`, which becomes the table's."""
    # What remains to be done is mostly passes over the distinct values of each column that is not plain numbers.
    control.reserve(250 * sum(len(cells.values) for cells in grid.cells.values()))
    grid.cells = {
        at: Cells(CancellableList(cells.values), cells.codes) for at, cells in grid.cells.items()
    }
    labels = grid.labels or [""] * len(grid.numbers)
    names = unique_names(labels)
    index = NameIndex(names)
    forms = {
        index.find(name): form
        for name, _, form in (given.rpartition(":") for given in options.read_as)
    }
    typed = {at for at, kind in grid.types.items() if kind == "text" and at not in forms}
    as_text = typed | {index.find(name) for name in options.text_columns}
    _apply(grid, options)
    for at in as_text - grid.cells.keys():
        grid.cells[at] = _numbers_as_cells(grid, at)
    for at in grid.declared_texts - as_text - forms.keys():
        cells = grid.cells[at]
        if _are_codes(names[at], cells):
            as_text.add(at)
            values = ["" if is_missing(cell, "number") else cell for cell in cells.values]
            grid.cells[at] = Cells(values, cells.codes)

    unread = {at: cells for at, cells in grid.cells.items() if at not in as_text}
    readings = {
        at: found for at in unread if (found := read_values(unread[at], options, forms.get(at)))
    }
    proven = {*grid.decimal_marks, *(found.proven for found in readings.values())}
    unproven = {
        at: found
        for at, found in readings.items()
        if found.disputed() is not None and len(proven & found.by_convention.keys()) != 1
    }
    marks = proven & set(DECIMAL_MARKS)
    mark = options.decimal_mark or (marks.pop() if len(marks) == 1 else None)
    types = [
        "text" if at in grid.cells else grid.types.get(at, "number") for at in range(len(names))
    ]
    for at in readings:
        readings[at] = settle(grid, at, readings[at], proven)
        grid.numbers[at], types[at] = readings[at].values[grid.cells[at].codes], readings[at].type
    gaps = tuple(
        number
        for word in options.na_values
        if (number := read_cell(tidy(word), "number", ".")) is not None
    )
    for at in range(len(names) if gaps else 0):
        if types[at] == "number":
            _blank_numbers(grid, at, readings.get(at), gaps)
    if grid.line_word:
        strays = {
            row
            for at in readings
            for row in stray_rows(grid, at, readings[at])[:_MOST_STRAYS].tolist()
        }
        check_one_table(grid, sorted(strays)[:_MOST_STRAYS])
    doubts = (*drop_totals(grid, types), *check_broken_rows(grid), *check_short_rows(grid, types))
    notes = tuple(grid.notes)

    columns = []
    for at, name in enumerate(names):
        control.check()
        if at in readings:
            column = value_column(grid, at, name, readings[at], forms.get(at))
        elif at in grid.cells:
            column = text_column(
                grid, at, name, limits.settings.max_columns, as_written=at in as_text
            )
        else:
            column = Column(name, types[at])
        if at in grid.units and column.type == "number":
            column = replace(column, notes=(f"Column {quoted(name)} is read as {grid.units[at]}.",))
        if (gaps or mark) and column.type == "number":
            column = replace(column, gaps=tuple(filter(math.isfinite, gaps)), mark=mark)
        column = _surveyed(grid, at, column, forms.get(at))
        if spellings := find_spellings(grid, at, column, limits.settings.max_columns):
            column = replace(column, spellings=spellings)
        columns.append(column)
    columns = beside_the_table(grid, columns)
    grid.notes += [
        note for column in columns for note in column.notes if not column.left_out_because
    ][:LONGEST_LIST]
    if renamed := [name for name, text in zip(names, labels, strict=True) if text and text != name]:
        grid.notes.append(f"Columns that repeat an earlier name are called {quoted_list(renamed)}.")
    # Stray separators leave columns with neither a name nor a value.
    kept = [at for at, column in enumerate(columns) if labels[at] or column.missing < grid.rows]
    if not kept:
        raise InvalidInputError(
            "The table has no values. Send at least a column to predict and one to predict from."
        )
    extras = {}
    for at in kept:
        for kind, extra in find_extras(grid, at, columns[at], unproven.get(at)).items():
            control.reserve(extra.nbytes)
            extras[names[at], kind] = extra
    numbers = grid.numbers[: len(kept)] if kept[-1] == len(kept) - 1 else grid.numbers[kept]
    return Table(
        tuple(columns[at] for at in kept), numbers.T, doubts, notes, grid.line_anchors(), extras
    )


def _numbers_as_cells(grid: Grid, at: int) -> Cells:
    """Return a numeric column as cells, in which long whole numbers have all their digits."""
    cells = ["" if math.isnan(value) else value for value in grid.numbers[at].tolist()]
    if at in grid.remainders:
        for row in np.flatnonzero(np.abs(grid.numbers[at]) >= WHOLE_NUMBERS).tolist():
            cells[row] = int(cells[row]) + int(grid.remainders[at][row])
    return Cells.of(cells)


def _are_codes(name: str, cells: Cells) -> bool:
    """Return whether texts are all whole numbers, and no dates such as 20200131."""
    numbers = []
    for cell in cells.values:
        if _WHOLE_NUMBER.fullmatch(text := label(cell)):
            numbers.append(float(text))
        elif not is_missing(cell, "number"):
            return False
    if not numbers:
        return False
    _, are_dates = day_convention(name, np.array(numbers), min(numbers), max(numbers))
    return not are_dates


def _apply(grid: Grid, options: ReadOptions) -> None:
    """Take out the rows and the cells that the options name, and any footnotes."""
    grid.options = options
    if not len(grid.lines):  # The format has no lines, so its rows are counted.
        grid.lines, grid.line_word = np.arange(1, grid.rows + 1), ""
        if options.skip_rows:
            grid.keep_rows(np.flatnonzero(~among(grid.lines, options.skip_rows)))
    if not grid.rows:
        raise no_rows()
    if grid.line_word:
        drop_footnotes(grid)
    if words := {tidy(word) for word in options.na_values}:
        for at, cells in grid.cells.items():
            grid.cells[at] = Cells(
                ["" if label(cell) in words else cell for cell in cells.values], cells.codes
            )


def _blank_numbers(grid: Grid, at: int, found: Values | None, gaps: tuple[float, ...]) -> None:
    """A number in `na_values` is a gap however it is spelled."""
    grid.numbers[at, np.isin(grid.numbers[at], gaps)] = np.nan
    for code in np.flatnonzero(np.isin(found.values, gaps)) if found else ():
        grid.cells[at].values[code] = ""


def _surveyed(grid: Grid, at: int, column: Column, form: str | None) -> Column:
    """Add what the numbers themselves show. A column without gaps costs one minimum and one maximum."""
    values = grid.numbers[at]
    least, greatest = values.min(), values.max()
    if np.isnan(least):
        gaps = np.isnan(values)
        missing = column.missing if at in grid.cells else int(gaps.sum())
        column = replace(column, missing=missing, first_missing=grid.spot(int(gaps.argmax()), at))
        least, greatest = np.fmin.reduce(values), np.fmax.reduce(values)
    if least < 0:
        column = replace(column, first_negative=grid.spot(int((values < 0).argmax()), at))
    if np.isinf(least) or np.isinf(greatest):
        column = doubt_unreadable(
            grid, at, column, np.flatnonzero(np.isinf(values)), "finite number"
        )

    text = None if grid.labels is None else grid.labels[at]
    reason = column.left_out_because
    if column.missing == grid.rows:
        reason = "it is empty"
    elif text == "" and 2 * column.missing > grid.rows:
        reason = "it has no name and is mostly empty"
    elif least == greatest and not column.doubts:
        reason = "it is constant"
    elif column.type == "number":
        reason = reason or judge_numbers(text, at, values)
    may_hold_code = may_be_code(float(least)) or may_be_code(float(greatest))
    column = replace(column, left_out_because=reason, may_hold_code=may_hold_code)
    if column.type == "number" and form != "number" and not column.notes and (form or not reason):
        column = with_dates(grid, at, column, form, least, greatest) or doubt_codes(
            grid, at, column
        )
    return replace(
        column,
        preview=tuple(
            _shown(grid, row, at, column) for row in range(min(grid.rows, _PREVIEW_ROWS))
        ),
    )


def _shown(grid: Grid, row: int, at: int, column: Column) -> Shown:
    value, kind = float(grid.numbers[at, row]), column.type
    if column.levels and math.isfinite(value):
        return column.levels[int(value)][:LONGEST_SHOWN]
    if kind == "text" or not math.isfinite(value):
        return None if is_missing(grid.cell(row, at), kind) else grid.spot(row, at).value
    return write_date(value) if kind == "date" else bool(value) if kind == "boolean" else value
