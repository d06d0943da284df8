"""CSV, TSV and space-aligned text, streamed through a few threads straight into the table's matrix."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import cast

import numpy as np
import pyarrow as pa

from downslope import control
from downslope.errors import InvalidInputError
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.tables.doubts import among, layout_question
from downslope.tables.formats.arrow import cells_of
from downslope.tables.formats.blocks import Block, BlockReader, Piece, unclosed_quote
from downslope.tables.formats.dialect import DIALECTS, Dialect, choose_dialect, has_sep_line
from downslope.tables.formats.text import LONGEST_ROW_BYTES, Text
from downslope.tables.grid import Grid
from downslope.tables.layout.header import (
    HEAD_ROWS,
    Layout,
    Row,
    find_layout,
    is_comment,
    is_value,
    no_rows,
)
from downslope.tables.limits import Limits
from downslope.tables.names import NameIndex, unique_names
from downslope.tables.table import Floats
from downslope.tables.values.cells import MISSING, Cells, type_of
from downslope.tables.values.inference import read_values
from downslope.tables.values.numerals import first_padded, may_group_by_points
from downslope.threads import ahead
from downslope.wording import counted

_THREADS = min(4, os.cpu_count() or 1)
_SURVEYED_CELLS = 2000
_PROSE_ROWS = 40
_LINE_FEED, _QUOTE = b'\n"'


def read_delimited(text: Text, options: ReadOptions, limits: Limits) -> tuple[Grid, FileFormat]:
    start = next(text.blocks(), b"\n")
    if start.count(b"\0", 0, 4096) > min(len(start), 4096) / 4:
        raise InvalidInputError(
            "The file is not a table that can be read. Send CSV, TSV, xlsx, Parquet, JSON or .npy. "
            "If it is UTF-16 without a byte-order mark, read it with encoding=utf-16-le."
        )
    count = HEAD_ROWS + min(options.header_row or 0, len(start))
    dialect = DIALECTS[options.separator] if options.separator else choose_dialect(start, count)
    head = [row for row in dialect.head(start, count)[has_sep_line(start) :] if row.filled]
    skipped = among(np.array([row.line for row in head]), options.skip_rows)
    head = [row for row, is_skipped in zip(head, skipped, strict=True) if not is_skipped]
    if not options.separator and _is_prose(head):
        raise InvalidInputError(
            "The file is prose, not a table.",
            code="unsupported_format",
            remedy="Send the table alone, as CSV.",
        )
    limits.check_table(0, max((len(row.cells) for row in head), default=0))
    layout = find_layout(head, options, spaced=dialect.field is not None)
    body = [row for row in head if row.line >= layout.first_data_line and not is_comment(row.cells)]
    labels, width, fields = _shape(layout, body, dialect, start, options)

    spelled, marks = _survey(body, width, options)
    index = NameIndex(unique_names(labels or [""] * width))
    spelled |= {index.find(name) for name in options.text_columns}
    likely = marks or ({"."} if dialect.name == "comma" else set())
    mark = options.decimal_mark or (min(likely) if len(likely) == 1 else None)
    reader = BlockReader(dialect, width, fields, mark, frozenset(spelled), options)

    grid, failed = _gather(text, reader, layout.first_data_line, limits)
    whole = {at: cells for at, cells in _whole_numbers(body, width) if at not in spelled | failed}
    failed |= {at for at, cells in whole.items() if _may_hide_a_spelling(cells, grid.numbers[at])}
    if (
        failed
    ):  # These columns began as plain numbers. The earlier cells are needed as they were written.
        del grid
        reader = replace(reader, text_columns=reader.text_columns | failed)
        grid, _ = _gather(text, reader, layout.first_data_line, limits)
    grid.zero_padded = {at: cell for at, cells in whole.items() if (cell := first_padded(cells))}
    grid.labels, grid.decimal_marks, grid.point_is_usual = (
        labels,
        frozenset(marks),
        dialect.name != "semicolon",
    )
    if labels and layout.labels and len(labels) > len(layout.labels):
        grid.notes.insert(
            0, "The header is one name short, so the first column is taken for unnamed row labels."
        )
    grid.notes[:0] = [*text.notes, *layout.notes]
    grid.separator = dialect.name
    return grid, FileFormat(
        type="delimited",
        encoding=text.encoding_name,
        separator=dialect.name,
        decimal=None if mark is None else "comma" if mark == "," else "point",
        header_row=layout.header_line,
    )


def _is_prose(head: list[Row]) -> bool:
    """Lines of many words and few values, which no separator divides evenly."""
    rows = [row for row in head if not is_comment(row.cells)][-_PROSE_ROWS:]
    words = [word for row in rows for cell in row.cells[:_PROSE_ROWS] for word in str(cell).split()]
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    even = max(widths.values(), default=0) > max(1, 0.7 * len(rows)) or any(
        len(row.cells) > _PROSE_ROWS for row in rows
    )
    return (
        not even
        and len(words) >= max(8, 5 * len(rows))
        and sum(map(is_value, words[:500])) < len(words[:500]) / 8
    )


def _shape(
    layout: Layout, body: list[Row], dialect: Dialect, start: bytes, options: ReadOptions
) -> tuple[list[str] | None, int, int]:
    """The labels, the number of columns, and the number of fields in a usual row."""
    fields = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    if layout.labels is None:
        return None, fields, fields
    labels = layout.labels
    quoted = all(
        start.split(b"\n", line)[-2].startswith(b'"') for line in (layout.header_line, body[0].line)
    )
    one_short = len(body) > 1 and all(row.reach == len(labels) + 1 for row in body[:2])
    # R writes no label for its row names.
    if one_short and (quoted or dialect.delimiter == "\t") and _has_row_names(body, quoted):
        labels = ["", *labels]
    if all(row.reach > len(labels) for row in body):
        reason = (
            f"The row on line {body[0].line} has {body[0].reach} fields, but line {layout.header_line} names only "
            f"{counted(len(labels), 'column')} (separator: {dialect.name}). Add the missing names, or quote any value "
            "that holds the separator."
        )
        readings = {"that line is a title": {"skip_rows": [layout.header_line]}}
        raise layout_question(options, "ambiguous_row", reason, readings)
    width = len(labels)
    while (
        width > 1
        and not labels[width - 1]
        and 2 * sum(row.reach >= width for row in body) <= len(body)
    ):
        width -= 1
    return labels[:width], width, max(fields, width)


def _has_row_names(body: list[Row], quoted: bool) -> bool:
    """They are distinct, and either words or row numbers. Bare numbers must rise, or they may be data."""
    names = [str(row.cells[0]) for row in body]
    if all(name.isdecimal() for name in names) and not quoted:
        return all((len(before), before) < (len(after), after) for before, after in pairwise(names))
    return len(set(names)) == len(names) and all(
        name.isdecimal() or type_of(name) != "number" for name in names
    )


def _survey(body: list[Row], width: int, options: ReadOptions) -> tuple[set[int], set[str]]:
    """From the first rows: the columns that do not hold plain numbers, and the decimal marks that numbers prove."""
    rows = [row for row in body[: max(3, _SURVEYED_CELLS // width)] if len(row.cells) >= width]
    spelled, marks = set(), set()
    for at in range(width):
        cells = Cells.of(row.cells[at] for row in rows)
        found = read_values(cells, options)
        if found is None or found.type != "number" or found.notation:
            spelled.add(at)
        elif found.proven:
            marks.add(found.proven)
        elif found.disputed() is not None and (
            width == 1 or may_group_by_points(list(map(str, cells.values)))
        ):
            spelled.add(at)
    return spelled, marks


def _whole_numbers(body: list[Row], width: int) -> Iterator[tuple[int, Sequence[str]]]:
    """The columns that start with nothing but digits and gaps, and their first cells without the gaps."""
    rows = [cast(list[str], row.cells) for row in body if len(row.cells) >= width]
    for at, cells in enumerate(islice(zip(*rows, strict=False), width)):
        if "".join(cells).isdecimal() and "" not in cells:
            yield at, cells
        elif (
            "." not in cells[0]
            and "".join(filled := [cell for cell in cells if cell not in MISSING]).isdecimal()
        ):
            yield at, filled


def _may_hide_a_spelling(first: Sequence[str], values: Floats) -> bool:
    """Whether a later number may have been written 02134 after 10001, or 1.200 after 950."""
    if len(first) < HEAD_ROWS / 2 or max(sizes := set(map(len, first))) < 3 or first_padded(first):
        return False
    shorter = len(sizes) == 1 and np.fmin.reduce(values) < 10.0 ** min(max(sizes) - 1, 20)
    return bool(shorter or (max(sizes) == 3 and (values > np.floor(values)).any()))


def _gather(
    text: Text, reader: BlockReader, first_line: int, limits: Limits
) -> tuple[Grid, set[int]]:
    """The grid, and the columns that it lacks because they were wrongly expected to be plain numbers."""
    numbers, most_rows = np.empty((reader.width, 0)), limits.settings.max_cells // reader.width
    texts: dict[int, list[pa.Array]] = {at: [] for at in reader.text_columns}
    failed: set[int] = set()
    short_lines: dict[int, int] = {}
    broken_lines: dict[int, int] = {}
    lines, rows, comments = [], 0, 0
    for piece, share in ahead(_tasks(text, reader, first_line, limits), _THREADS, in_line=1):
        end = rows + len(piece.lines)
        if end > numbers.shape[1]:
            # Room for the rows expected in the whole file, and plenty more if that guess has already failed once.
            expected = (
                min(int((1.5 if rows else 1.1) * end / share), most_rows) if share < 1 else end
            )
            control.reserve(
                8 * (reader.width + 4) * max(end, expected)
            )  # With the lines, and room to work.
            numbers, full = np.empty((reader.width, max(end, expected))), numbers
            numbers[:, :rows] = full[:, :rows]
            del full
        for at, values in piece.numbers.items():
            numbers[at, rows:end] = values
        for at, cells in piece.texts.items():
            control.reserve(cells.nbytes)
            texts[at].append(cells)
        failed |= set(range(reader.width)) - piece.numbers.keys() - piece.texts.keys()
        lines.append(piece.lines)
        short_lines |= piece.short_lines
        broken_lines |= piece.broken_lines
        rows, comments = end, comments + piece.comments
    if not rows:
        raise no_rows()

    grid = Grid(
        None,
        numbers[:, :rows],
        lines=np.concatenate(lines),
        short_lines=short_lines,
        broken_lines=broken_lines,
    )
    if failed:
        return grid, failed
    grid.cells = {
        at: cells_of(pa.chunked_array(texts.pop(at), pa.string()), limits) for at in sorted(texts)
    }
    if comments:
        grid.notes.append(f"Skipped {counted(comments, 'comment line')} among or under the rows.")
    return grid, failed


def _tasks(
    text: Text, reader: BlockReader, first_line: int, limits: Limits
) -> Iterator[Callable[[], tuple[Piece, float]]]:
    """Each gives a block's columns, and the share of the file that is read by its end."""
    rows = 0
    for block in _row_blocks(text, reader.dialect, first_line):
        rows += len(block.lines)
        limits.check_table(rows, reader.width)
        yield partial(
            lambda block, share: (reader.read(block), share), block, text.file.tell() / text.size
        )


def _row_blocks(text: Text, dialect: Dialect, first_line: int) -> Iterator[Block]:
    """The file from `first_line` on, cut between rows and never inside quotes."""
    line, rest = 1, b""
    for lines in text.blocks():
        if line < first_line:
            *above, lines = lines.split(b"\n", first_line - line)
            line += len(above)
        block = rest + dialect.delimited(lines)
        raw = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(raw == _LINE_FEED)
        closed = len(block)
        if b'"' in block and (np.searchsorted(np.flatnonzero(raw == _QUOTE), ends) % 2).any():
            closed = dialect.whole_rows(block)
            ends = ends[ends < closed]
        block, rest = block[:closed], block[closed:]
        filled = np.flatnonzero(np.diff(ends, prepend=-1) > 1)
        if len(filled):
            yield Block(block, line, line + filled)
        line += len(ends)
        if len(rest) > LONGEST_ROW_BYTES:
            break
    if rest:
        raise unclosed_quote(line)
