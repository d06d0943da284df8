"""Where the table is among the first rows of a text file or a sheet: its header, and where its data starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from downslope.errors import InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.tables.doubts import layout_question, second_table, spans
from downslope.tables.values.cells import MISSING, Cell, is_missing, label, read_cell, type_of
from downslope.wording import counted

HEAD_ROWS = 1000
_SAMPLE_ROWS = 30
_SAMPLE_COLUMNS = 100
_COMMENT = re.compile(r"#|//|```")
_PLAIN_COMMENT = re.compile(r"(#+|//)(\s|$)")
_RULE = re.compile(r"[-=+|: ]*(---|===)[-=+|: ]*")
_UNIT = re.compile(
    r"|-|\(.*\)|\[.*\]|[%$€£]|°.?|EUR|USD|GBP|units?|pcs|count|years?|days?|min|sec|h|ft|in|lbs?|ppm|rpm|bar|deg ?[CF]?"
    r"|[kMcmµn]?(m|g|s|[lL]|V|W|Wh|N|Pa|Hz|mol)(\^?[23²³])?(/\w{1,3})?"
)


class Row(NamedTuple):
    line: int
    cells: list[Cell]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def reach(self) -> int:
        """The number of cells up to the last one that is filled."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1] != ""), 0)


@dataclass(frozen=True)
class Layout:
    labels: list[str] | None
    #: 0 if there is no header.
    header_line: int
    first_data_line: int
    notes: tuple[str, ...] = ()


def is_value(cell: Cell) -> bool:
    return type_of(cell) != "text"


def is_word(cell: Cell) -> bool:
    return not is_missing(cell, "number") and not is_value(cell)


def are_years(numbers: Sequence[float]) -> bool:
    """Several, in rising or falling order."""
    rising = sorted(set(numbers))
    in_order = len(rising) > 1 and list(numbers) in (rising, rising[::-1])
    return in_order and all(number.is_integer() and 1900 <= number <= 2100 for number in numbers)


def is_comment(cells: Sequence[Cell]) -> bool:
    """Data may start with "#" too, as in "#12,4.5" and "#N/A,3", but then it has values or is one."""
    first = cells[0] if cells else ""
    if not isinstance(first, str) or not _COMMENT.match(first) or first in MISSING:
        return False
    return _PLAIN_COMMENT.match(first) is not None or not any(map(is_value, cells[1:]))


def find_layout(head: Sequence[Row], options: ReadOptions, *, spaced: bool = False) -> Layout:
    """`head` holds the first rows that are not empty. In a `spaced` file, every word of a title is a cell."""
    header_row = options.header_row
    rows = [row for row in head if not (is_comment(row.cells) or _is_rule(row))]
    if not rows:
        raise no_rows()
    if header_row:
        header = next((row for row in head if row.line == header_row), None)
        if header is None:
            raise InvalidInputError(
                f"header_row is {header_row}, but that row is empty or past the end of the file."
            )
        start = _after(header, rows)
    elif header_row == 0:
        header, start = None, rows[0].line
    elif len(head) == 1:
        if any(map(is_value, head[0].cells)):
            raise InvalidInputError(
                "The file is a single line. If curl removed the line ends, use -F or --data-binary, not -d."
            )
        raise no_rows()
    else:
        header, start = _search(head, rows, options, spaced)

    skipped = sum(row.line < start and row is not header for row in head)
    notes = (f"Skipped {counted(skipped, 'row')} of titles, comments or units above the data.",)
    return Layout(
        header and _labels(header, spaced),
        header.line if header else 0,
        start,
        notes if skipped else (),
    )


def no_rows() -> InvalidInputError:
    return InvalidInputError("The file has no rows of data. Check that the export finished.")


def _search(
    head: Sequence[Row], rows: list[Row], options: ReadOptions, spaced: bool
) -> tuple[Row | None, int]:
    """The header, if there is one, and the line where the data starts."""
    body = _Body.of(rows)
    candidates: list[Row] = []
    first_data = None
    for row in rows:
        words, values = body.tally(row)
        misfit = spaced and len(row.cells) not in (
            body.width,
            body.width - (not any(map(is_value, row.cells))),
        )
        if (misfit and (not values or any(map(is_word, row.cells)))) or body.is_caption(row):
            continue
        if (
            words >= max(1, values)
            or not body.numeric
            or (not (candidates or first_data) and body.is_series(row))
        ):
            if row.filled > 1 or body.width == 1 or (row.cells[0] == "" and body.filled <= 2):
                candidates.append(row)
        elif values:
            first_data = first_data or row
        # The header is above the first row that is as full as the data usually is.
        if row.filled >= body.filled and (first_data or not body.numeric):
            break

    if candidates:
        lines = {row.line for row in rows}
        names = [row for row in candidates if row is candidates[0] or not _is_units(row)]

        def merit(row: Row) -> tuple[int, ...]:
            # Of two rows alike, the first is a title, unless the second could be data with one stray word.
            words, values = body.tally(row)
            return (
                body.names_in(row) - values * (not body.is_series(row)),
                -values,
                row.line + 1 in lines,
                row.line if words > 1 or body.has_new_level(row) else -row.line,
            )

        header = max(names, key=merit)
        _check_one_header(header, names, first_data, rows, body, options)
        units = [row for row in candidates if row.line == header.line + 1 and _is_units(row)]
        return header, _after(units[0] if units else header, rows)
    start = (first_data or rows[0]).line
    # Tools such as numpy.savetxt write the header as a comment.
    above = next((row for row in head if row.line == start - 1), None)
    if above is not None and is_comment(above.cells):
        labels = _labels(above, spaced)
        if len(labels) == body.width > 1 and all(labels) and not any(map(is_value, labels)):
            return above, start
    return None, min(row.line for row in rows if row.line == start or body.is_all_missing(row))


def _check_one_header(
    header: Row,
    names: list[Row],
    first_data: Row | None,
    rows: list[Row],
    body: "_Body",
    options: ReadOptions,
) -> None:
    """Refuse rows of data above the header, and further full rows of names beside it."""
    above = [row for row in rows if row.line < header.line]
    if sum(sum(map(is_value, row.cells)) > 1 for row in above) > 2:
        raise second_table(
            options,
            max(row.line for row in above if any(map(is_value, row.cells))) + 1,
            header.line,
        )
    full = [
        row.line for row in names if row.filled >= max(3, header.filled) and body.tally(row)[0] > 1
    ]
    if first_data and len(full) > 1 and full[0] + len(full) - 1 == full[-1] < first_data.line:
        below = {line: spans(range(line + 1, first_data.line)) for line in full[:3]}
        readings = {
            f"line {line} has the names": {"header_row": line, "skip_rows": below[line]}
            for line in below
        }
        reason = (
            f"The file has a header of several rows, on lines {full[0]} to {first_data.line - 1}."
        )
        raise layout_question(options, "several_headers", reason, readings)


@dataclass(frozen=True)
class _Body:
    """What a row of data looks like, judged by the last rows of the head."""

    rows: list[Row]
    width: int
    filled: int
    #: The columns that hold numbers, dates or booleans.
    numeric: list[int]

    @classmethod
    def of(cls, rows: list[Row]) -> "_Body":
        rows = rows[1:][-_SAMPLE_ROWS:] or rows
        width = median_high(len(row.cells) for row in rows)
        numeric = [at for at in range(min(width, _SAMPLE_COLUMNS)) if _mostly_values(rows, at)]
        return cls(rows, width, median_high(row.filled for row in rows), numeric)

    def tally(self, row: Row) -> tuple[int, int]:
        """The words and the values that a row has in the numeric columns."""
        cells = self._numeric_cells(row)
        return sum(map(is_word, cells)), sum(map(is_value, cells))

    def names_in(self, row: Row) -> int:
        return len({label(cell) for cell in row.cells[: self.width]} - {""}) - (
            row.reach > self.width
        )

    def has_new_level(self, row: Row) -> bool:
        """Whether the row has a text of its own in a column where the data repeats a few."""
        for at in set(range(min(len(row.cells), self.width, _SAMPLE_COLUMNS))).difference(
            self.numeric
        ):
            others = [
                other.cells[at] for other in self.rows if other is not row and at < len(other.cells)
            ]
            if row.cells[at] not in others and len(set(others)) < len(others):
                return True
        return False

    def is_caption(self, row: Row) -> bool:
        """Such as "Exported:, 2024-01-31"."""
        first, *rest = (label(cell) for cell in row.cells if cell != "")
        return first.endswith(":") and len(rest) == 1 and is_value(rest[0])

    def is_all_missing(self, row: Row) -> bool:
        """Such a row is data, to be counted when it is dropped."""
        cells = self._numeric_cells(row)
        written = any(cell != "" for cell in cells) or (
            row.filled > 1 and len(row.cells) == self.width
        )
        return written and all(is_missing(cell, "number") for cell in cells)

    def is_series(self, row: Row) -> bool:
        """Whether the row names its columns by a series, such as 0, 1, 2 or 2019, 2020, that the data is unlike."""
        names = self._numbers(row)
        steps = {after - before for before, after in pairwise(names)}
        evenly = len(steps) == 1 and min(steps) >= 1 and all(name.is_integer() for name in names)
        if not (evenly or are_years(names)):
            return False
        data = [
            number for other in self.rows if other is not row for number in self._numbers(other)
        ]
        whole = [number for number in data if number.is_integer()]
        if are_years(names):
            return sum(1800 <= number <= 2200 for number in whole) < len(data) / len(names) / 4
        if self.tally(row)[0]:
            return len(names) > 2
        # The names that a data frame gives to the columns of an array, with or without its index.
        unlike = row.cells[0] == "" or (len(names) > 2 and len(whole) < len(data) / len(names))
        return names[0] == 0 and steps == {1} and unlike

    def _numeric_cells(self, row: Row) -> list[Cell]:
        return [row.cells[at] for at in self.numeric if at < len(row.cells)]

    def _numbers(self, row: Row) -> list[float]:
        numbers = (read_cell(cell, "number", ".") for cell in self._numeric_cells(row))
        return [number for number in numbers if number is not None]


def _is_rule(row: Row) -> bool:
    """The line that Markdown and database shells draw under a header."""
    return _RULE.fullmatch(" ".join(map(label, row.cells[:_SAMPLE_COLUMNS]))) is not None


def _is_units(row: Row) -> bool:
    return all(_UNIT.fullmatch(label(cell)) for cell in row.cells)


def _after(header: Row, rows: list[Row]) -> int:
    start = next((row.line for row in rows if row.line > header.line), None)
    if start is None:
        raise no_rows()
    return start


def _labels(header: Row, spaced: bool) -> list[str]:
    labels = [" ".join(label(cell).split()) for cell in header.cells]
    if spaced and labels[0] in ("#", "//"):
        return labels[1:] or [""]
    if labels[0] != "#" and not labels[0].startswith("# of "):
        labels[0] = labels[0].removeprefix("#").strip()
    return labels


def _mostly_values(body: list[Row], at: int) -> bool:
    cells = [row.cells[at] for row in body if at < len(row.cells)]
    return sum(map(is_value, cells)) >= max(1, sum(map(is_word, cells)))
