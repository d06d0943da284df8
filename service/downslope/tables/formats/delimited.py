"""Read CSV, TSV and text that is lined up with spaces.

The first rows settle the dialect, the header, and which columns are plain numbers. A few threads
then parse the file in blocks, whose numbers go straight into the table's matrix. The other columns
are kept as text, for `build_table` to interpret.
"""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import mode

import numpy as np
import pyarrow as pa

from downslope import control
from downslope.schemas.tables import DecimalName, FileFormat, ReadOptions
from downslope.tables.formats.arrow import to_cells
from downslope.tables.formats.blocks import Block, BlockParser, ParsedBlock, unclosed_quote
from downslope.tables.formats.survey import (
    columns_of,
    match_labels,
    may_hide_spelling,
    read_head,
    survey_columns,
    whole_numbers,
)
from downslope.tables.formats.text import MAX_ROW_BYTES, TextFile
from downslope.tables.grid import Grid
from downslope.tables.layout.header import find_layout, is_comment, no_rows
from downslope.tables.limits import Limits
from downslope.tables.names import NameIndex, unique_names
from downslope.tables.table import Floats
from downslope.tables.values.numerals import first_padded
from downslope.threads import ahead
from downslope.wording import counted

DECIMAL_NAMES: dict[str | None, DecimalName] = {".": "point", ",": "comma"}
_THREADS = min(4, os.cpu_count() or 1)


def read_delimited(text: TextFile, options: ReadOptions, limits: Limits) -> tuple[Grid, FileFormat]:
    """Return the file's grid, and the encoding, separator and header that it was read with."""
    start = next(text.blocks(), b"\n")
    dialect, head = read_head(start, options)
    limits.check_table(0, max((len(row.cells) for row in head), default=0))
    layout = find_layout(head, options, spaced=bool(dialect.spaced_field))
    first_line = layout.first_data_line
    sample = [row for row in head if row.line >= first_line and not is_comment(row.cells)]
    layout = match_labels(layout, sample, dialect, start, options)
    usual_fields = mode(len(row.cells) for row in sample)
    labels = layout.labels or [""] * usual_fields
    width = len(labels)

    text_columns, marks = survey_columns(sample, width, options)
    text_columns.update(map(NameIndex(unique_names(labels)).find, options.text_columns))
    mark = options.decimal_mark or only(marks)
    if not mark and not marks and dialect.name == "comma":
        mark = "."
    parser = BlockParser(dialect, width, max(width, usual_fields), mark, text_columns, options)

    grid = _read_columns(text, parser, first_line, columns_of(sample, width), limits)
    grid.labels = layout.labels
    grid.separator = dialect.name
    grid.decimal_marks = frozenset(marks)
    grid.point_is_usual = dialect.name != "semicolon"
    grid.notes = [*text.notes, *layout.notes, *grid.notes]
    return grid, FileFormat(
        type="delimited",
        encoding=text.encoding_name,
        separator=dialect.name,
        decimal=DECIMAL_NAMES.get(mark),
        header_row=layout.header_line,
    )


def only(texts: Collection[str]) -> str | None:
    """Return the one text in a collection, or None if it has none or several."""
    if len(texts) == 1:
        return min(texts)
    return None


def _read_columns(
    text: TextFile,
    parser: BlockParser,
    first_line: int,
    sample: list[Sequence[str]],
    limits: Limits,
) -> Grid:
    """Return the rows from `first_line` on, where `sample` holds each column's first cells.

    If columns that began as plain numbers turn out otherwise, the file is read a second time,
    since their earlier cells are then needed as they were written.
    """
    grid, failed = _read_rows(text, parser, first_line, limits)
    zero_padded = {}
    for position in set(range(parser.width)) - parser.text_columns - failed:
        first_cells = whole_numbers(sample[position])
        if may_hide_spelling(first_cells, grid.numbers[position]):
            failed.add(position)
        elif example := first_padded(first_cells):
            zero_padded[position] = example
    if failed:
        del grid  # Its memory is free for the second pass.
        parser = replace(parser, text_columns=parser.text_columns | failed)
        grid, _ = _read_rows(text, parser, first_line, limits)
    grid.zero_padded = zero_padded
    return grid


def _read_rows(
    text: TextFile, parser: BlockParser, first_line: int, limits: Limits
) -> tuple[Grid, set[int]]:
    """Make one pass over the file. Return the grid, and the columns that failed to be numbers.

    If any failed, the grid is incomplete.
    """
    grid = Grid(None, np.empty((parser.width, 0)))
    texts: dict[int, list[pa.Array]] = {position: [] for position in sorted(parser.text_columns)}
    failed: set[int] = set()
    lines = []
    rows = comments = 0
    for block in ahead(_parsing_tasks(text, parser, first_line, limits), _THREADS, in_line=1):
        end = rows + len(block.lines)
        if end > grid.rows:
            grid.numbers = _enlarged(grid.numbers[:, :rows], end, block.share_read, limits)
        for position in range(parser.width):
            if position in texts:
                control.reserve(block.texts[position].nbytes)
                texts[position].append(block.texts[position])
            elif position in block.numbers:
                grid.numbers[position, rows:end] = block.numbers[position]
            else:
                failed.add(position)
        lines.append(block.lines)
        grid.short_lines |= block.short_lines
        grid.broken_lines |= block.broken_lines
        comments += block.comments
        rows = end
    if not rows:
        raise no_rows()

    grid.numbers = grid.numbers[:, :rows]
    grid.lines = np.concatenate(lines)
    if not failed:
        for position in list(texts):
            grid.cells[position] = to_cells(pa.chunked_array(texts.pop(position)))
    if comments:
        grid.notes.append(f"Skipped {counted(comments, 'comment line')} among or under the rows.")
    return grid, failed


def _enlarged(numbers: Floats, rows: int, share_read: float, limits: Limits) -> Floats:
    """Return a copy with room for the whole file, whose first `share_read` holds `rows` rows."""
    width, filled = numbers.shape
    if share_read < 1:
        margin = 1.5 if filled else 1.1  # An estimate that has failed once gets more.
        expected = min(int(margin * rows / share_read), limits.settings.max_cells // width)
        rows = max(rows, expected)
    control.reserve(8 * (width + 4) * rows)  # The four are the line numbers and work space.
    larger = np.empty((width, rows))
    larger[:, :filled] = numbers
    return larger


def _parsing_tasks(
    text: TextFile, parser: BlockParser, first_line: int, limits: Limits
) -> Iterator[Callable[[], ParsedBlock]]:
    """Yield a task for each block from `first_line` on. No block ends inside a quoted field."""
    line = 1
    rows = 0
    rest = b""
    for block in text.blocks():
        if line < first_line:
            *above, block = block.split(b"\n", first_line - line)
            line += len(above)
        block = rest + parser.dialect.normalize(block)
        raw = np.frombuffer(block, np.uint8)
        line_ends = np.flatnonzero(raw == ord("\n"))
        end = len(block)
        # A line end can be inside a field only if an odd number of quotes come before it.
        if b'"' in block and (np.flatnonzero(raw == ord('"')).searchsorted(line_ends) % 2).any():
            end = parser.dialect.end_of_whole_rows(block)
            line_ends = line_ends[line_ends < end]
        filled_lines = line + np.flatnonzero(np.diff(line_ends, prepend=-1) > 1)
        if len(filled_lines):
            rows += len(filled_lines)
            limits.check_table(rows, parser.width)
            yield partial(parser.parse, Block(block[:end], line, filled_lines, text.share_read))
        line += len(line_ends)
        rest = block[end:]
        if len(rest) > MAX_ROW_BYTES:
            break
    if rest:
        raise unclosed_quote(line)
