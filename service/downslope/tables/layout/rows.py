"""Rows among or under the data that may be no data: footnotes, totals, and rows with too few or too many fields."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from downslope.tables.doubts import Readings, among, refusal, spans
from downslope.tables.grid import Grid
from downslope.tables.layout import totals
from downslope.tables.layout.header import is_value, is_word
from downslope.tables.table import ColumnType, Doubt, Floats
from downslope.tables.values.cells import label, type_of
from downslope.wording import counted, listed, quoted

_MOST_FOOTNOTES = 20
_SUMMED_COLUMNS = 30
_MOST_SPANS = 20


def drop_footnotes(grid: Grid) -> None:
    """A last row with one word may also be a name whose values are missing, which a fit drops and counts."""
    first = grid.rows
    for row in range(grid.rows - 1, max(0, grid.rows - 1 - _MOST_FOOTNOTES), -1):
        text = label(grid.cell(row, 0))
        if not is_title(grid, row):
            break
        if (
            is_set_off(grid, row)
            or ": " in text
            or not text[0].isalnum()
            or is_value(grid.cell(0, 0))
        ):
            first = row
    _skip(grid, range(first, grid.rows), "notes under the table")


def drop_totals(grid: Grid, types: Sequence[ColumnType]) -> list[Doubt]:
    """Skip the rows that are proven to sum up others, and return the doubt about those that may."""
    doubtful: set[int] = set()

    def settle(proven: Sequence[int], unproven: Sequence[int]) -> None:
        doubtful.update(map(grid.line, not_kept(grid, unproven)))
        _skip(grid, proven, "totals or statistics")

    with np.errstate(all="ignore"):
        if columns := _summed(grid, types):
            settle(*totals.closing_statistics(columns, list(grid.cells.values())))
        for at in list(grid.cells):
            labels = totals.summary_labels(grid.cells[at])
            labels = {row: labels[row] for row in not_kept(grid, list(labels))}
            claims = [row for row in labels if totals.CLAIM.fullmatch(labels[row])]
            if (
                types[at] != "text" and 0 < len(claims) < grid.rows / 2
            ):  # No data has "Total" for a number or a date.
                settle(claims, [])
            elif labels and (columns := _summed(grid, types)):
                settle(*totals.subtotals(columns, labels))
        if columns := _summed(grid, types):
            settle([], totals.unlabelled_subtotals(columns))
            settle(*totals.unlabelled_total(columns))
        if columns := _summed(grid, types):
            settle([], totals.nearly_total(columns))
    if not len(rows := np.flatnonzero(np.isin(grid.lines, list(doubtful)))):
        return []
    reason = f"{counted(len(rows), 'row')} may hold totals or statistics of other rows: {_named(grid, rows.tolist())}."
    rewrite = (
        "Remove a record that sums up others, and relabel or move one that does not."
        if grid.pointer
        else ""
    )
    return [
        _keep_or_skip(grid, rows.tolist(), reason, "that is data", "it sums up other rows", rewrite)
    ]


def check_broken_rows(grid: Grid) -> list[Doubt]:
    """No fit can have them, but the other rows can be predicted. If they are most rows, the file was misread."""
    if not grid.broken_lines:
        return []
    lines, width = list(grid.broken_lines), len(grid.numbers)
    fields, others = grid.broken_lines[lines[0]], len(lines) - 1
    reason = (
        f"The row on line {lines[0]} has {counted(fields, 'field')}, but the table has {counted(width, 'column')} "
        f"(separator: {grid.separator}){f', and {others:,} more cannot be read either' if others else ''}. "
        f"{'Write NA for a gap' if fields < width else 'Quote any value that holds the separator'}, "
        "or set separator or header_row if they were mistaken."
    )
    readings = {"those rows can go" if others else "the row can go": {"skip_rows": spans(lines)}}
    doubt = grid.doubt(
        "ambiguous_row",
        reason,
        None,
        readings,
        "",
        np.flatnonzero(np.isin(grid.lines, lines)).tolist(),
    )
    if 2 * len(lines) > grid.rows or not doubt.rows:
        raise refusal(doubt)
    grid.notes.append(reason)
    return [replace(doubt, blanked=True)]


def check_short_rows(grid: Grid, types: Sequence[ColumnType]) -> list[Doubt]:
    """A row that lost a field in the middle would end with a value of a later column's type."""
    rows = (
        np.flatnonzero(np.isin(grid.lines, list(grid.short_lines))).tolist()
        if grid.short_lines
        else []
    )
    if not rows:
        return []
    count = f"Too few fields in {counted(len(rows), 'row')}, first on line {grid.line(rows[0])}."
    grid.notes.append(f"{count} The last columns count as missing there.")
    fields = {row: grid.short_lines[grid.line(row)] for row in not_kept(grid, rows)}
    ends = {row: grid.cell(row, fields[row] - 1) for row in fields}
    if not (
        rows := [
            row for row, cell in ends.items() if cell == "" or type_of(cell) in types[fields[row] :]
        ]
    ):
        return []
    reason = f"Too few fields in {_named(grid, rows)}, so values may stand in the wrong columns."
    return [_keep_or_skip(grid, rows, reason, "only the last fields are missing", "others may be")]


def _keep_or_skip(
    grid: Grid, rows: list[int], reason: str, keep: str, skip: str, rewrite: str = ""
) -> Doubt:
    lines = spans([grid.line(row) for row in rows])
    kept = lines if len(lines) <= _MOST_SPANS else [f"{grid.line(rows[0])}-{grid.line(rows[-1])}"]
    readings: Readings = {keep: {"keep_rows": kept}, skip: {"skip_rows": lines}}
    return grid.doubt("ambiguous_row", reason, grid.spot(rows[0], 0), readings, rewrite, rows)


def _summed(grid: Grid, types: Sequence[ColumnType]) -> list[Floats]:
    """The first numeric columns, but for one that counts the rows, totals included."""
    columns = [grid.numbers[at] for at, kind in enumerate(types) if kind == "number"][
        :_SUMMED_COLUMNS
    ]
    counters = [
        values[-1] - values[0] == grid.rows - 1 and (np.diff(values[:50]) == 1).all()
        for values in columns
    ]
    return [values for values, counts in zip(columns, counters, strict=True) if not counts]


def _skip(grid: Grid, rows: Sequence[int], what: str) -> None:
    if rows := not_kept(grid, rows):
        grid.notes.append(f"Skipped as {what}: {_named(grid, rows)}.")
        last = rows[0] == grid.rows - len(rows)  # Cutting off the end copies nothing.
        grid.keep_rows(slice(rows[0]) if last else np.delete(np.arange(grid.rows), rows))


def not_kept(grid: Grid, rows: Sequence[int]) -> list[int]:
    kept = among(grid.lines[list(rows)], grid.options.keep_rows)
    return [row for row, is_kept in zip(rows, kept, strict=True) if not is_kept]


def _named(grid: Grid, rows: Sequence[int]) -> str:
    def name(row: int) -> str:
        words = [quoted(label(cell)) for at in grid.cells if is_word(cell := grid.cell(row, at))]
        return f"{grid.line_word or 'row'} {grid.line(row)}" + (
            f" ({listed(words[:2])})" if words else ""
        )

    return listed([name(row) if number < _MOST_SPANS else "" for number, row in enumerate(rows)])


def filled(grid: Grid, row: int) -> list[int]:
    return [column for column in range(len(grid.numbers)) if grid.cell(row, column) != ""]


def is_title(grid: Grid, row: int) -> bool:
    return is_word(grid.cell(row, 0)) and len(filled(grid, row)) == 1 < len(grid.numbers)


def is_set_off(grid: Grid, row: int) -> bool:
    """Whether more empty lines stand above the row than between the first two."""
    return grid.line(row) - grid.line(row - 1) > (grid.line(1) - grid.line(0) if row > 1 else 1)
