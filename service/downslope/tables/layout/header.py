"""This module finds the header and the start of the data among the first rows of a file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from downslope.errors import InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.tables.doubts import Readings, layout_question, second_table, spans
from downslope.tables.values.cells import MISSING, Cell, is_missing, label, read_cell, type_of
from downslope.wording import counted

HEAD_ROWS = 1000
"""The header is looked for within so many rows, which are called the head."""
_SAMPLE_ROWS = 30
"""So many rows at the end of the head show what data look like. Titles seldom reach down there."""
_SAMPLE_COLUMNS = 100
"""Only so many columns are judged, so that a wide file costs no more than a narrow one."""
_COMMENT = re.compile(r"#|//|```")
_PLAIN_COMMENT = re.compile(r"(#+|//)(\s|$)")
_RULE = re.compile(r"[-=+|: ]*(---|===)[-=+|: ]*")
_UNIT = re.compile(
    r"|-|\(.*\)|\[.*\]|[%$€£]|°.?|EUR|USD|GBP|units?|pcs|count|years?|days?|min|sec|h|ft|in|lbs?"
    r"|ppm|rpm|bar|deg ?[CF]?|[kMcmµn]?(m|g|s|[lL]|V|W|Wh|N|Pa|Hz|mol)(\^?[23²³])?(/\w{1,3})?"
)


class Row(NamedTuple):
    """A row is the cells on one line of a file or a sheet."""

    line: int
    cells: list[Cell]

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return len(self.cells) - self.cells.count("")

    @property
    def reach(self) -> int:
        """The number of cells up to the last one that is not empty."""
        count = len(self.cells)
        while count and self.cells[count - 1] == "":
            count -= 1
        return count


@dataclass(frozen=True)
class Layout:
    """A layout says where a file's header and data are."""

    labels: list[str] | None
    """The cells of the header, or None if there is no header."""
    header_line: int
    """The line of the header, or 0 if there is none."""
    first_data_line: int
    notes: tuple[str, ...] = ()


def is_value(cell: Cell) -> bool:
    """Return whether a cell is a number, a date or a boolean."""
    return type_of(cell) != "text"


def is_word(cell: Cell) -> bool:
    """Return whether a cell is neither missing nor a number, a date or a boolean."""
    return not is_missing(cell, "number") and not is_value(cell)


def _has_values(cells: Iterable[Cell]) -> bool:
    return any(map(is_value, cells))


def are_years(numbers: list[float]) -> bool:
    """Return whether the numbers are two or more years, in rising or falling order."""
    rising = sorted(set(numbers))
    in_order = len(rising) > 1 and numbers in (rising, rising[::-1])
    return in_order and all(number.is_integer() and 1900 <= number <= 2100 for number in numbers)


def is_comment(cells: Sequence[Cell]) -> bool:
    """Return whether a row is a comment. Data may start with "#" too, as "#12,4.5" does."""
    first = next(iter(cells), "")
    if not isinstance(first, str) or not _COMMENT.match(first) or first in MISSING:
        return False
    return bool(_PLAIN_COMMENT.match(first)) or not _has_values(cells[1:])


def no_rows() -> InvalidInputError:
    """Return the error for a file without data."""
    return InvalidInputError("The file has no rows of data. Check that the export finished.")


def find_layout(head: Sequence[Row], options: ReadOptions, *, spaced: bool = False) -> Layout:
    """Return the layout of a file whose first rows, without the empty ones, are `head`.

    `spaced` says that spaces separate the cells, so that every word of a title is a cell.
    """
    rows = [row for row in head if not (is_comment(row.cells) or _is_rule(row))]
    if not rows:
        raise no_rows()
    header = None
    if options.header_row:
        header = _row_on(options.header_row, head)
        if not header:
            raise InvalidInputError(
                f"header_row is {options.header_row}, but that row is empty or past the end of the "
                "file."
            )
        start = _line_after(header, rows)
    elif options.header_row == 0:
        start = rows[0].line
    elif len(head) > 1:
        header, start = _search(head, rows, options, spaced)
    elif _has_values(head[0].cells):
        raise InvalidInputError(
            "The file is a single line. If curl removed the line ends, use -F or --data-binary, "
            "not -d."
        )
    else:
        raise no_rows()

    notes: tuple[str, ...] = ()
    if skipped := sum(row.line < start and row is not header for row in head):
        notes = (f"Skipped {counted(skipped, 'row')} of titles, comments or units above the data.",)
    if header:
        return Layout(_labels(header, spaced), header.line, start, notes)
    return Layout(None, 0, start, notes)


class _Body:
    """The body is a sample of the data, against which the rows above it are judged."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows[1:][-_SAMPLE_ROWS:] or rows
        self.width = median_high(len(row.cells) for row in self.rows)
        """The usual number of cells in a row."""
        self.filled = median_high(row.filled for row in self.rows)
        """The usual number of cells that are not empty."""
        self.value_columns: list[int] = []
        """The positions of the columns that hold mostly numbers, dates or booleans."""
        self.text_columns: list[int] = []
        for position in range(min(self.width, _SAMPLE_COLUMNS)):
            cells = self._column(position)
            if sum(map(is_value, cells)) >= max(1, sum(map(is_word, cells))):
                self.value_columns.append(position)
            else:
                self.text_columns.append(position)

    def words_in(self, row: Row) -> int:
        """Return how many words a row has where the data have values."""
        return sum(map(is_word, self._value_cells(row)))

    def values_in(self, row: Row) -> int:
        """Return how many values a row has where the data have values."""
        return sum(map(is_value, self._value_cells(row)))

    def has_new_level(self, row: Row) -> bool:
        """Return whether a row has a text of its own in a column where the data repeat a few."""
        for position in self.text_columns:
            if position < len(row.cells):
                others = self._column(position, without=row)
                if row.cells[position] not in others and len(set(others)) < len(others):
                    return True
        return False

    def is_spaced_title(self, row: Row) -> bool:
        """Return whether a row of a file that spaces separate is a title, split into its words."""
        lacking = self.width - len(row.cells)
        # A header may lack one cell, above a column of row labels.
        if lacking == 0 or (lacking == 1 and not _has_values(row.cells)):
            return False
        return not self.values_in(row) or any(map(is_word, row.cells))

    def is_all_missing(self, row: Row) -> bool:
        """Return whether a row is data whose values are all missing, so that a fit counts it."""
        cells = self._value_cells(row)
        is_full_width = row.filled > 1 and len(row.cells) == self.width
        is_data = is_full_width or any(cell != "" for cell in cells)
        return is_data and all(is_missing(cell, "number") for cell in cells)

    def is_series(self, row: Row) -> bool:
        """Return whether a row names its columns by a series, such as 0, 1, 2 or 2019, 2020."""
        names = self._numbers(row)
        steps = {after - before for before, after in pairwise(names)}
        is_even = len(steps) == 1 and min(steps) >= 1 and all(map(float.is_integer, names))
        if not (is_even or are_years(names)):
            return False
        data = [
            number for other in self.rows if other is not row for number in self._numbers(other)
        ]
        whole = list(filter(float.is_integer, data))
        data_rows = len(data) / len(names)
        if are_years(names):  # They are names only if the data have few numbers like years.
            return sum(1800 <= number <= 2200 for number in whole) < data_rows / 4
        if self.words_in(row):
            return len(names) > 2
        # A data frame calls the columns of an array 0, 1, 2, and leaves its index unnamed.
        is_unlike_data = row.cells[0] == "" or (len(names) > 2 and len(whole) < data_rows)
        return names[0] == 0 and steps == {1} and is_unlike_data

    def _column(self, position: int, without: Row | None = None) -> list[Cell]:
        return [
            row.cells[position]
            for row in self.rows
            if position < len(row.cells) and row is not without
        ]

    def _value_cells(self, row: Row) -> list[Cell]:
        return [row.cells[position] for position in self.value_columns if position < len(row.cells)]

    def _numbers(self, row: Row) -> list[float]:
        numbers = (read_cell(cell, "number", ".") for cell in self._value_cells(row))
        return [number for number in numbers if number is not None]


def _search(
    head: Sequence[Row], rows: list[Row], options: ReadOptions, spaced: bool
) -> tuple[Row | None, int]:
    """Return the header, or None if there is none, and the line where the data start.

    `rows` are those of the `head` that are neither comments nor rules.
    """
    body = _Body(rows)
    candidates, first_data = _find_candidates(rows, body, spaced)
    if candidates:
        named = [row for row in candidates if row is candidates[0] or not _is_units(row)]
        lines = {row.line for row in rows}
        header = max(named, key=lambda row: _merit(row, lines, body))
        _refuse_data_above(header, rows, options)
        if first_data:
            _refuse_several_headers(header, named, first_data, body, options)
        below = _row_on(header.line + 1, candidates)
        if below and _is_units(below):
            return header, _line_after(below, rows)
        return header, _line_after(header, rows)

    start = (first_data or rows[0]).line
    # Tools such as numpy.savetxt write the header as a comment.
    above = _row_on(start - 1, head)
    if above and is_comment(above.cells):
        labels = _labels(above, spaced)
        if len(labels) == body.width > 1 and all(labels) and not _has_values(labels):
            return above, start
    return None, min(row.line for row in rows if row.line == start or body.is_all_missing(row))


def _find_candidates(rows: list[Row], body: _Body, spaced: bool) -> tuple[list[Row], Row | None]:
    """Return the rows that may be the header, and the first row that is plainly data, if any."""
    candidates: list[Row] = []
    first_data = None
    for row in rows:
        if (spaced and body.is_spaced_title(row)) or _is_caption(row):
            continue
        values = body.values_in(row)
        is_first = not candidates and not first_data
        has_names = body.words_in(row) >= max(1, values) or (is_first and body.is_series(row))
        if has_names or not body.value_columns:
            # One word alone is a title, unless the table has one column besides any index.
            if row.filled > 1 or body.width == 1 or (row.cells[0] == "" and body.filled <= 2):
                candidates.append(row)
        elif values:
            first_data = first_data or row
        # The header is above the first row that is as full as the data usually are.
        if row.filled >= body.filled and (first_data or not body.value_columns):
            break
    return candidates, first_data


def _merit(row: Row, lines: set[int], body: _Body) -> tuple[int, ...]:
    """Return a key by which the likeliest header is the greatest. `lines` have a row."""
    score = len(set(map(label, row.cells[: body.width])) - {""})
    values = body.values_in(row)
    if row.reach > body.width:
        score -= 1
    if not body.is_series(row):
        score -= values
    touches_next_row = row.line + 1 in lines
    # Of two rows alike, the first is a title, unless the second could be data with a stray word.
    if body.words_in(row) > 1 or body.has_new_level(row):
        return score, -values, touches_next_row, row.line
    return score, -values, touches_next_row, -row.line


def _refuse_data_above(header: Row, rows: list[Row], options: ReadOptions) -> None:
    """Raise if three or more rows above the header have several values, as another table would."""
    above = [row for row in rows if row.line < header.line and _has_values(row.cells)]
    if sum(sum(map(is_value, row.cells)) > 1 for row in above) > 2:
        raise second_table(options, above[-1].line + 1, header.line)


def _refuse_several_headers(
    header: Row, named: list[Row], first_data: Row, body: _Body, options: ReadOptions
) -> None:
    """Raise if several of the `named` rows are as full as the header, and follow one another."""
    lines = [
        row.line for row in named if row.filled >= max(3, header.filled) and body.words_in(row) > 1
    ]
    if len(lines) > 1 and lines[0] + len(lines) - 1 == lines[-1] < first_data.line:
        readings: Readings = {
            f"line {line} has the names": {
                "header_row": line,
                "skip_rows": spans(range(line + 1, first_data.line)),
            }
            for line in lines[:3]
        }
        reason = (
            f"The file has a header of several rows, on lines {lines[0]} to {first_data.line - 1}."
        )
        raise layout_question(options, "several_headers", reason, readings)


def _is_rule(row: Row) -> bool:
    """Return whether a row is the line that Markdown and database shells draw under a header."""
    return bool(_RULE.fullmatch(" ".join(map(label, row.cells[:_SAMPLE_COLUMNS]))))


def _is_caption(row: Row) -> bool:
    """Return whether a row is a caption with one value, such as "Exported:, 2024-01-31"."""
    first, *rest = (label(cell) for cell in row.cells if cell != "")
    return first.endswith(":") and len(rest) == 1 and is_value(rest[0])


def _is_units(row: Row) -> bool:
    return all(_UNIT.fullmatch(label(cell)) for cell in row.cells)


def _row_on(line: int, rows: Sequence[Row]) -> Row | None:
    return next((row for row in rows if row.line == line), None)


def _line_after(header: Row, rows: list[Row]) -> int:
    """Return the line of the first row below the header, or raise if there is none."""
    for row in rows:
        if row.line > header.line:
            return row.line
    raise no_rows()


def _labels(header: Row, spaced: bool) -> list[str]:
    """Return the names in a header, without the mark that makes it a comment."""
    labels = [" ".join(label(cell).split()) for cell in header.cells]
    if spaced and labels[0] in ("#", "//"):
        return labels[1:] or [""]
    if labels[0] != "#" and not labels[0].startswith("# of "):
        labels[0] = labels[0].removeprefix("#").strip()
    return labels
