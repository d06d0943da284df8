"""This module skips or doubts footnotes, totals, and rows with too few or too many fields."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from downslope.tables.doubts import Readings, among, refusal, spans
from downslope.tables.grid import Grid
from downslope.tables.layout import totals
from downslope.tables.layout.header import Row, is_value, is_word
from downslope.tables.table import ColumnType, Doubt, Floats
from downslope.tables.values.cells import label, type_of
from downslope.wording import LONGEST_LIST, counted, listed, quoted

_MOST_FOOTNOTES = 20
"""Footnotes are looked for in so many of the last rows."""
_SUMMED_COLUMNS = 30
"""Totals are tested on so many numeric columns, so that a wide table costs no more."""
_MOST_SPANS = 20
"""Past so many runs of lines, `keep_rows` names one range, so that the fix stays short."""


def drop_footnotes(grid: Grid) -> None:
    """Skip the notes under the table.

    A last row with one word may also be a name whose values are missing, which a fit drops and
    counts. So it is skipped only if something else shows it to be a note.
    """
    start = grid.rows
    for row in reversed(range(1, grid.rows)[-_MOST_FOOTNOTES:]):
        if not is_title(grid, row):
            break
        text = label(grid.cell(row, 0))
        reads_like_note = ": " in text or not text[0].isalnum()
        if reads_like_note or is_set_off(grid, row) or is_value(grid.cell(0, 0)):
            start = row
    _skip(grid, range(start, grid.rows), "notes under the table")


@np.errstate(all="ignore")
def drop_totals(grid: Grid, types: Sequence[ColumnType]) -> list[Doubt]:
    """Skip the rows that are proven to sum up others, and return any doubt about those that may."""
    doubtful_lines: set[int] = set()

    def settle(proven: Sequence[int], doubtful: Sequence[int]) -> None:
        doubtful_lines.update(map(grid.line, not_kept(grid, doubtful)))
        _skip(grid, proven, "totals or statistics")

    # Each step may take rows out of the grid, so the next one fetches the columns again.
    if columns := _summed_columns(grid, types):
        settle(*totals.closing_statistics(columns, list(grid.cells.values())))
    for position in list(grid.cells):
        labels = totals.summary_labels(grid.cells[position])
        labels = {row: labels[row] for row in not_kept(grid, list(labels))}
        claims = [row for row in labels if totals.CLAIM.fullmatch(labels[row])]
        if types[position] != "text" and 0 < len(claims) < grid.rows / 2:
            settle(claims, [])  # No row of data has "Total" for a number or a date.
        elif labels and (columns := _summed_columns(grid, types)):
            settle(*totals.labelled_totals(columns, labels))
    if columns := _summed_columns(grid, types):
        settle([], totals.unlabelled_subtotals(columns))
        settle(*totals.unlabelled_total(columns))
    if columns := _summed_columns(grid, types):
        settle([], totals.near_totals(columns))

    rows = _rows_on(grid, doubtful_lines)
    if not rows:
        return []
    reason = (
        f"{counted(len(rows), 'row')} may hold totals or statistics of other rows: "
        f"{_in_words(grid, rows)}."
    )
    rewrite = ""
    if grid.pointer:
        rewrite = "Remove a record that sums up others, and relabel or move one that does not."
    return [_keep_or_skip(grid, rows, reason, "that is data", "it sums up other rows", rewrite)]


def _summed_columns(grid: Grid, types: Sequence[ColumnType]) -> list[Floats]:
    """Return the first numeric columns, without any that numbers the rows, totals included."""
    columns = [grid.numbers[position] for position, kind in enumerate(types) if kind == "number"]
    return [
        values
        for values in columns[:_SUMMED_COLUMNS]
        if values[-1] - values[0] != grid.rows - 1 or (np.diff(values[:50]) != 1).any()
    ]


def check_broken_rows(grid: Grid) -> list[Doubt]:
    """Return any doubt about the rows whose fields could not be given to the columns.

    It stops every fit, but the other rows can still be predicted. If most rows are broken, the
    file was misread, and this raises.
    """
    if not grid.broken_lines:
        return []
    lines = list(grid.broken_lines)
    fields = grid.broken_lines[lines[0]]
    width = len(grid.numbers)
    reason = (
        f"The row on line {lines[0]} has {counted(fields, 'field')}, but the table has "
        f"{counted(width, 'column')} (separator: {grid.separator})"
    )
    meaning = "the row can go"
    if len(lines) > 1:
        reason += f", and {len(lines) - 1:,} more cannot be read either"
        meaning = "those rows can go"
    remedy = "Quote any value that holds the separator"
    if fields < width:
        remedy = "Write NA for a missing value"
    reason += f". {remedy}, or set separator or header_row if they were mistaken."
    readings = {meaning: {"skip_rows": spans(lines)}}
    doubt = grid.doubt("ambiguous_row", reason, None, readings, "", _rows_on(grid, lines))
    if 2 * len(lines) > grid.rows or not doubt.rows:
        raise refusal(doubt)
    grid.notes.append(reason)
    return [replace(doubt, blanked=True)]


def check_short_rows(grid: Grid, types: Sequence[ColumnType]) -> list[Doubt]:
    """Note the rows with too few fields, and return any doubt about which fields they lack."""
    rows = _rows_on(grid, grid.short_lines)
    if not rows:
        return []
    grid.notes.append(
        f"Too few fields in {counted(len(rows), 'row')}, first on line {grid.line(rows[0])}. "
        "The last columns count as missing there."
    )
    shifted = []
    for row in not_kept(grid, rows):
        fields = grid.short_lines[grid.line(row)]
        last = grid.cell(row, fields - 1)
        # A row that lost a field in the middle would end with a cell of a later column's type.
        if last == "" or type_of(last) in types[fields:]:
            shifted.append(row)
    if not shifted:
        return []
    reason = (
        f"Too few fields in {_in_words(grid, shifted)}, so values may stand in the wrong columns."
    )
    return [
        _keep_or_skip(grid, shifted, reason, "only the last fields are missing", "others may be")
    ]


def _keep_or_skip(
    grid: Grid, rows: list[int], reason: str, keep_if: str, skip_if: str, rewrite: str = ""
) -> Doubt:
    """Return a doubt about some rows, whose two readings are to keep them and to skip them."""
    lines = list(map(grid.line, rows))
    skipped = kept = spans(lines)
    if len(kept) > _MOST_SPANS:
        kept = [f"{lines[0]}-{lines[-1]}"]
    readings: Readings = {keep_if: {"keep_rows": kept}, skip_if: {"skip_rows": skipped}}
    return grid.doubt("ambiguous_row", reason, grid.spot(rows[0], 0), readings, rewrite, rows)


def _skip(grid: Grid, rows: Sequence[int], what: str) -> None:
    """Take these rising rows out of the grid with a note, except those in `keep_rows`."""
    rows = not_kept(grid, rows)
    if not rows:
        return
    grid.notes.append(f"Skipped as {what}: {_in_words(grid, rows)}.")
    if rows[0] + len(rows) == grid.rows:  # Cutting off the end copies nothing.
        grid.keep_rows(slice(rows[0]))
    else:
        grid.keep_rows(np.delete(np.arange(grid.rows), rows))


def _rows_on(grid: Grid, lines: Collection[int]) -> list[int]:
    """Return the rows that came from these lines."""
    if not lines:
        return []
    return np.flatnonzero(np.isin(grid.lines, list(lines))).tolist()


def _in_words(grid: Grid, rows: Sequence[int]) -> str:
    """Return some rows as a message lists them, such as 'line 8 ("Total"), line 9'."""
    names = [f"{grid.line_word or 'row'} {grid.line(row)}" for row in rows]
    for index, row in enumerate(rows[:LONGEST_LIST]):
        cells = (grid.cell(row, position) for position in grid.cells)
        if words := [quoted(label(cell)) for cell in cells if is_word(cell)]:
            names[index] += f" ({listed(words[:2])})"
    return listed(names)


def not_kept(grid: Grid, rows: Sequence[int]) -> list[int]:
    """Return those of the rising `rows` that the option `keep_rows` does not declare to be data."""
    kept = among(grid.lines[list(rows)], grid.options.keep_rows)
    return list(compress(rows, ~kept))


def row_at(grid: Grid, row: int) -> Row:
    """Return one row of the grid, with its line and all its cells."""
    return Row(grid.line(row), [grid.cell(row, position) for position in range(len(grid.numbers))])


def is_title(grid: Grid, row: int) -> bool:
    """Return whether a row has a word in the first of several columns, and nothing else."""
    return is_word(grid.cell(row, 0)) and len(grid.numbers) > 1 and row_at(grid, row).filled == 1


def is_set_off(grid: Grid, row: int) -> bool:
    """Return whether more empty lines stand above a row than between the first two."""
    usual_step = 1
    if row > 1:
        usual_step = grid.line(1) - grid.line(0)
    return grid.line(row) - grid.line(row - 1) > usual_step
