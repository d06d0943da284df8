"""Turn a grid into a table: give each column its type and its numbers, and record what a fit will need to know."""

import math
from dataclasses import dataclass, replace

import numpy as np

from downslope.errors import InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.settings import Settings
from downslope.tables.grid import LONGEST_SHOWN, Grid
from downslope.tables.layout.footers import drop_footer
from downslope.tables.names import NameIndex, normalized, unique_names
from downslope.tables.table import Column, ColumnType, Doubt, Floats, Shown, Table
from downslope.tables.values.cells import Cell, Cells, is_missing, label
from downslope.tables.values.dates import write_date
from downslope.tables.values.day_numbers import DAY_NUMBERS, day_convention, days_of, may_be_serial
from downslope.tables.values.inference import Readings, infer_type, read_column
from downslope.tables.values.numerals import CURRENCY
from downslope.tables.values.roles import MANY_LEVELS, judge_numbers
from downslope.tables.values.text_columns import text_column
from downslope.wording import LONGEST_LIST, counted, quoted, quoted_list

_PREVIEW_ROWS = 5
_SETTLED_BY = {
    "number": "The comma or point may mark decimals or thousands. Read the file with decimal=point or decimal=comma.",
    "date": "The day and the month could be either way round. Read the file with date_order=dmy, mdy or ymd.",
}
_REWRITE_AS = {"number": "Send it as a JSON number.", "date": "Write dates as YYYY-MM-DD."}


@dataclass(frozen=True)
class Hints:
    """What the user said about how cells are written."""

    decimal_mark: str | None = None
    date_order: str | None = None
    text_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: ReadOptions) -> "Hints":
        mark = {"point": ".", "comma": ",", None: None}[options.decimal]
        return cls(mark, options.date_order, tuple(options.text_columns))

    def convention(self, kind: ColumnType) -> str | None:
        return {"number": self.decimal_mark, "date": self.date_order}.get(kind)

    def text_positions(self, labels: list[str] | None, width: int) -> set[int]:
        index = NameIndex(unique_names(labels or [""] * width))
        return {index.find(name) for name in self.text_columns}


def build_table(grid: Grid, hints: Hints, settings: Settings) -> Table:
    """Fills in `grid.numbers`, which becomes the table's."""
    if grid.lines is not None:
        drop_footer(grid)
    labels = grid.labels or [""] * len(grid.numbers)
    names = unique_names(labels)
    as_text = hints.text_positions(grid.labels, len(names)) | {at for at in grid.types if grid.types[at] == "text"}
    for position in as_text - grid.spelled.keys():
        grid.spelled[position] = Cells.of(
            None if math.isnan(cell) else cell for cell in grid.numbers[position].tolist()
        )

    readings = {
        position: read_column(cells, kind, hints.convention(kind))
        for position, cells in grid.spelled.items()
        if position not in as_text and (kind := infer_type(cells)) != "text"
    }
    proven = {*grid.marks, *(column.proven for column in readings.values())}

    columns = []
    for position, name in enumerate(names):
        if position in readings:
            column = _value_column(grid, position, name, readings[position], proven)
        elif position in grid.spelled:
            column = text_column(grid, position, name, settings.max_columns, as_written=position in as_text)
        else:
            unit = grid.units.get(position)
            notes = (f"Column {quoted(name)} is read as {unit}.",) if unit else ()
            column = Column(name, grid.types.get(position, "number"), notes=notes)
        columns.append(_surveyed(grid, position, column))
    about_rows = tuple(grid.notes)
    cautions = [note for column in columns for note in column.notes if not column.left_out_because]
    grid.notes += cautions[:LONGEST_LIST]

    renamed = [name for name, text in zip(names, labels, strict=True) if text and text != name]
    if renamed:
        grid.notes.append(f"Columns that repeat an earlier name are called {quoted_list(renamed)}.")
    # Stray separators leave columns with neither a name nor a value.
    kept = [position for position, column in enumerate(columns) if labels[position] or column.missing < grid.rows]
    if not kept:
        raise InvalidInputError("The table has no values. Send at least a column to predict and one to predict from.")
    numbers = grid.numbers[: len(kept)] if kept[-1] == len(kept) - 1 else grid.numbers[kept]
    return Table(tuple(columns[position] for position in kept), numbers.T, notes=about_rows)


def _value_column(grid: Grid, position: int, name: str, readings: Readings, proven: set[str | None]) -> Column:
    cells, kind = grid.spelled[position], readings.type
    convention, flaw = _settle(grid, position, name, readings, proven)
    values = readings.by_convention[convention] if convention else next(iter(readings.by_convention.values()))
    grid.numbers[position] = values[cells.codes]

    counts = cells.counts()
    unread = np.flatnonzero(np.isnan(values) & (counts > 0))
    strays = [int(index) for index in unread if not is_missing(cells.values[index], kind)]
    missing = int(counts[unread].sum() - counts[strays].sum())
    column = Column(name, kind, missing, convention=convention, doubts=(flaw,) if flaw else ())
    if not strays:
        return _with_signs(column, [cells.values[index] for index in np.flatnonzero((counts > 0) & (abs(values) > 0))])

    spot = grid.spot(int(np.isin(cells.codes, strays).argmax()), position)
    others = int(counts[strays].sum()) - 1
    detail = (
        f"Column {quoted(name)} holds {kind}s, but {spot.row} has {quoted(spot.value)}, which is not a {kind}"
        + (f", and {counted(others, 'more row')} cannot be read either" if others else "")
        + f". Write a plain {kind} there, empty the cell to mark it missing, or leave the column out of features."
        + ("" if grid.pointer else " If the values are categories, read the file with this column in text_columns.")
    )
    codes = len(strays) > MANY_LEVELS and len(values) / 10 < len(strays) < len(values) / 2
    reason = f"it mixes {kind}s with {len(strays):,} different words, like an identifier" if codes else None
    return replace(column, doubts=(Doubt("unreadable_value", detail, pointer=spot.pointer),), left_out_because=reason)


def _with_signs(column: Column, cells: list[Cell]) -> Column:
    """Check that the cells, which are all the values but zero, are in one unit."""
    name, texts = quoted(column.name), [cell for cell in cells if isinstance(cell, str)]
    joined = "\n".join(texts)
    if len(signs := set(CURRENCY.findall(joined))) > 1:
        mixed = f"Column {name} mixes the currencies {quoted_list(sorted(signs))}. Convert them to one."
        return replace(column, doubts=(Doubt("unreadable_value", mixed),))
    percentages = joined.count("%") + joined.count("％")
    if 0 < percentages < len(cells):
        bare = next(text for text in map(label, cells) if "%" not in normalized(text))
        mixed = f"Column {name} mixes percentages with plain numbers, such as {quoted(bare)}. Write them all one way."
        return replace(column, doubts=(Doubt("unreadable_value", mixed),))
    return replace(column, notes=(f"Column {name} is read as fractions: 45% is 0.45.",)) if percentages else column


def _settle(
    grid: Grid, position: int, name: str, readings: Readings, proven: set[str | None]
) -> tuple[str | None, Doubt | None]:
    """Choose a convention: the column's own, else the one that the other columns prove, else refuse to guess."""
    shown = proven & readings.by_convention.keys()
    disputed = readings.disputed()
    if len(shown) == 1 or disputed is None:
        return (shown.pop() or None if len(shown) == 1 else None), None
    cells = grid.spelled[position]
    if readings.type == "number" and not shown and grid.point_is_usual and "," not in "".join(map(label, cells.values)):
        return ".", None
    spot = grid.spot(int((cells.codes == disputed).argmax()), position)
    cause = f"{quoted(spot.value)} in {spot.row} of column {quoted(name)} is ambiguous, and no other value settles it."
    if grid.pointer is None:
        raise InvalidInputError(f"{cause} {_SETTLED_BY[readings.type]}")
    return None, Doubt("ambiguous_value", f"{cause} {_REWRITE_AS[readings.type]}", pointer=spot.pointer)


def _surveyed(grid: Grid, position: int, column: Column) -> Column:
    """Add what the numbers themselves show. A column without gaps costs one minimum and one maximum."""
    values = grid.numbers[position]
    least, greatest = values.min(), values.max()
    if np.isnan(least):
        gaps = np.isnan(values)
        missing = column.missing if column.doubts else int(gaps.sum())
        column = replace(column, missing=missing, first_missing=grid.spot(int(gaps.argmax()), position))
        least, greatest = np.fmin.reduce(values), np.fmax.reduce(values)
    if least < 0:
        column = replace(column, first_negative=grid.spot(int((values < 0).argmax()), position))
    if not column.doubts and (np.isinf(least) or np.isinf(greatest)):
        spot = grid.spot(int(np.isinf(values).argmax()), position)
        detail = (
            f"Column {quoted(column.name)} has {quoted(spot.value)} in {spot.row}, which is not a finite number. "
            "Correct it, or empty the cell to mark it missing."
        )
        column = replace(column, doubts=(Doubt("unreadable_value", detail, pointer=spot.pointer),))

    text = None if grid.labels is None else grid.labels[position]
    reason = column.left_out_because
    if column.missing == grid.rows:
        reason = "it is empty"
    elif text == "" and 2 * column.missing > grid.rows:
        reason = "it has no name and is mostly empty"
    elif least == greatest and not column.doubts:
        reason = "it is constant"
    elif column.type == "number":
        reason = reason or judge_numbers(text, position, values)
        column = column if reason or column.doubts else _with_dates(column, values, least, greatest)
    preview = tuple(_shown(grid, row, position, column) for row in range(min(grid.rows, _PREVIEW_ROWS)))
    return replace(column, left_out_because=reason, preview=preview)


def _with_dates(column: Column, values: Floats, least: float, greatest: float) -> Column:
    """Convert `values` in place if they are dates that were saved as numbers."""
    name = quoted(column.name)
    if convention := day_convention(column.name, values, least, greatest):
        values[:] = days_of(values, convention)
        caution = f"Column {name} is read as dates that were saved as {DAY_NUMBERS[convention]}."
        return replace(column, type="date", convention=convention, notes=(caution,))
    if may_be_serial(column.name, least, greatest):
        detail = (
            f"Column {name} runs from {least:g} to {greatest:g}, which may be amounts, or dates saved as "
            f'{DAY_NUMBERS["serial"]}. Add "date" to its name if they are dates, or a unit if they are not.'
        )
        return replace(column, doubts=(Doubt("ambiguous_value", detail),))
    return column


def _shown(grid: Grid, row: int, position: int, column: Column) -> Shown:
    value, kind = float(grid.numbers[position, row]), column.type
    if column.levels and math.isfinite(value):
        return column.levels[int(value)][:LONGEST_SHOWN]
    if kind == "text" or not math.isfinite(value):
        return None if is_missing(grid.cell(row, position), kind) else grid.spot(row, position).value
    return write_date(value) if kind == "date" else bool(value) if kind == "boolean" else value
