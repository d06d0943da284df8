"""What the first rows of a delimited file show about its columns, before the rest is parsed.

These rows are the head. Its rows of data, without titles, header and comments, are the sample.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, islice, pairwise
from typing import Any

import numpy as np

from downslope.errors import InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.tables.doubts import among, layout_question
from downslope.tables.formats.dialect import SEP_LINE, Dialect, choose_dialect
from downslope.tables.layout.header import HEAD_ROWS, Layout, Row, is_comment, is_value
from downslope.tables.table import Floats
from downslope.tables.values.cells import MISSING, Cells, tidy, type_of
from downslope.tables.values.inference import read_values
from downslope.tables.values.numerals import first_padded, may_group_by_points
from downslope.wording import counted

_SURVEYED_CELLS = 2000
"""Telling a cell's type is slow, so only this many are looked at. A column that is wrongly taken
for plain numbers costs a second pass over the file, and no wrong value."""
_PROSE_SAMPLE = 40
"""The test for prose looks at this many rows, and at this many cells of each."""


def read_head(start: bytes, options: ReadOptions) -> tuple[Dialect, list[Row]]:
    """Return a file's dialect and its first rows, from its first block. Refuse binary and prose.

    Empty rows and those in `skip_rows` are left out.
    """
    if start.count(b"\0", 0, 4096) > len(start[:4096]) / 4:
        raise InvalidInputError(
            "The file is not a table that can be read. Send CSV, TSV, xlsx, Parquet, JSON or .npy. "
            "If it is UTF-16 without a byte-order mark, read it with encoding=utf-16-le."
        )
    count = HEAD_ROWS + min(options.header_row or 0, len(start))
    dialect = choose_dialect(start, count, options.separator)
    trim: Callable[[str], str] = tidy
    if start.isascii() and b"\0" not in start:
        trim = str.strip  # It gives the same cells, and sooner.
    rows = islice(dialect.rows(dialect.normalize(start)), count)
    head = [Row(line, list(map(trim, fields))) for line, fields in rows]
    if SEP_LINE.match(start):
        del head[0]
    skipped = among(np.array([row.line for row in head]), options.skip_rows)
    head = [row for row in compress(head, ~skipped) if row.filled]
    if not options.separator and _is_prose(head):
        raise InvalidInputError(
            "The file is prose, not a table.",
            code="unsupported_format",
            remedy="Send the table alone, as CSV.",
        )
    return dialect, head


def _is_prose(head: list[Row]) -> bool:
    """Return whether the rows have many words and few values, and differ in their widths."""
    rows = [row.cells for row in head if not is_comment(row.cells)][-_PROSE_SAMPLE:]
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    for width, count in widths.items():
        if count > max(1, 0.7 * len(rows)) or width > _PROSE_SAMPLE:
            return False
    words = [word for cells in rows for cell in cells for word in str(cell).split()]
    is_wordy = len(words) >= max(8, 5 * len(rows))
    return is_wordy and sum(map(is_value, words[:500])) < len(words[:500]) / 8


def match_labels(
    layout: Layout, sample: list[Row], dialect: Dialect, start: bytes, options: ReadOptions
) -> Layout:
    """Return the layout with exactly one label for each column, if it has labels at all.

    R writes no label above its row names, so one is added. Separators at the ends of lines make
    empty labels, which are dropped. Data that are wider than the header otherwise are refused.
    """
    if layout.labels is None:
        return layout
    labels = list(layout.labels)
    if _has_row_names(layout.header_line, len(labels), sample, dialect, start):
        labels.insert(0, "")
    if all(row.reach > len(labels) for row in sample):
        reason = (
            f"The row on line {sample[0].line} has {sample[0].reach} fields, but line "
            f"{layout.header_line} names only {counted(len(labels), 'column')} (separator: "
            f"{dialect.name}). Add the missing names, or quote any value that holds the separator."
        )
        readings = {"that line is a title": {"skip_rows": [layout.header_line]}}
        raise layout_question(options, "ambiguous_row", reason, readings)
    while len(labels) > 1 and not labels[-1]:
        if sum(row.reach >= len(labels) for row in sample) > len(sample) / 2:
            break  # The column has no name, but most rows have a value in it.
        labels.pop()
    notes = layout.notes
    if len(labels) > len(layout.labels):
        notes += (
            "The header is one name short, so the first column is taken for unnamed row labels.",
        )
    return replace(layout, labels=labels, notes=notes)


def _has_row_names(
    header_line: int, label_count: int, sample: list[Row], dialect: Dialect, start: bytes
) -> bool:
    """Return whether each row starts with a name that has no label above it, as R writes them.

    R quotes the names or separates with tabs. They are distinct, and either words or row numbers.
    """
    if [row.reach for row in sample[:2]] != [label_count + 1] * 2:
        return False
    lines = start.split(b"\n")
    are_quoted = all(lines[line - 1].startswith(b'"') for line in (header_line, sample[0].line))
    if not are_quoted and dialect.delimiter != "\t":
        return False
    names = [str(row.cells[0]) for row in sample]
    if not are_quoted and all(map(str.isdecimal, names)):
        # Bare numbers must rise, or they may be data.
        return all((len(before), before) < (len(after), after) for before, after in pairwise(names))
    are_distinct = len(set(names)) == len(names)
    return are_distinct and all(name.isdecimal() or type_of(name) != "number" for name in names)


def columns_of(rows: list[Row], width: int) -> list[Sequence[Any]]:
    """Return the cells of each of `width` columns, from the rows that have them all."""
    full_rows = [row.cells[:width] for row in rows if len(row.cells) >= width]
    return list(zip(*full_rows, strict=True)) or [()] * width


def survey_columns(
    sample: list[Row], width: int, options: ReadOptions
) -> tuple[set[int], set[str]]:
    """Return the columns that are not plain numbers, and the decimal marks that the rest prove."""
    rows = sample[: max(3, _SURVEYED_CELLS // width)]
    text_columns = set()
    marks = set()
    for position, column in enumerate(columns_of(rows, width)):
        cells = Cells.of(column)
        values = read_values(cells, options)
        if values is None or values.type != "number" or values.notation:
            text_columns.add(position)
        elif values.proven:
            marks.add(values.proven)
        elif values.disputed() is not None and (
            width == 1 or may_group_by_points(list(map(str, cells.values)))
        ):
            text_columns.add(position)  # Only the whole column can show what 1.200 means.
    return text_columns, marks


def whole_numbers(cells: Sequence[str]) -> Sequence[str]:
    """Return the cells that are not missing if they are all bare digits, and otherwise none."""
    if not cells or "." in cells[0]:  # This settles most columns at once.
        return ()
    if "" in cells or not "".join(cells).isdecimal():
        cells = [cell for cell in cells if cell not in MISSING]
    if "".join(cells).isdecimal():
        return cells
    return ()


def may_hide_spelling(first_cells: Sequence[str], values: Floats) -> bool:
    """Return whether a column that starts with whole numbers needs its later cells as written.

    A value with fewer digits than all the first cells may have been a code, such as 02134 after
    10001. A fraction after three digits may have been thousands, such as 1.200 after 950.
    """
    if len(first_cells) < HEAD_ROWS / 2:
        return False
    lengths = set(map(len, first_cells))
    digits = max(lengths)
    if digits < 3 or first_padded(first_cells):
        return False
    if len(lengths) == 1 and np.fmin.reduce(values) < 10.0 ** min(digits - 1, 20):
        return True
    return digits == 3 and bool((values > np.floor(values)).any())
