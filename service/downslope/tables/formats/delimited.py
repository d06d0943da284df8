"""CSV, TSV and space-aligned text, streamed through a few threads straight into the table's matrix."""

import os
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from downslope.errors import InvalidInputError
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.settings import Settings
from downslope.tables.formats.arrow import cells_of
from downslope.tables.formats.blocks import Block, BlockReader, Piece, unclosed_quote
from downslope.tables.formats.dialect import DIALECTS, Dialect, choose_dialect, has_sep_line
from downslope.tables.formats.text import LONGEST_ROW_BYTES, Text
from downslope.tables.grid import Grid
from downslope.tables.layout.header import HEAD_ROWS, Layout, Row, find_layout, is_comment, no_rows
from downslope.tables.limits import check_size
from downslope.tables.values.cells import Cells, type_of
from downslope.tables.values.columns import Hints
from downslope.tables.values.inference import infer_type, read_column
from downslope.wording import counted

_THREADS = min(4, os.cpu_count() or 1)
_SURVEYED_CELLS = 2000
_LINE_FEED, _QUOTE = b'\n"'


def read_delimited(text: Text, options: ReadOptions, settings: Settings) -> tuple[Grid, FileFormat]:
    start = next(text.blocks(), b"\n")
    if start.count(b"\0", 0, 4096) > min(len(start), 4096) / 4:
        raise InvalidInputError(
            "The file is not a table that can be read. Send CSV, TSV, xlsx, Parquet, JSON or .npy. "
            "If it is UTF-16 without a byte-order mark, read it with encoding=utf-16-le."
        )
    count = HEAD_ROWS + min(options.header_row or 0, len(start))
    dialect = DIALECTS[options.separator] if options.separator else choose_dialect(start, count)
    skipped = frozenset(options.skip_rows + [1] * has_sep_line(start))
    head = [row for row in dialect.head(start, count) if row.line not in skipped and row.filled]
    check_size(0, max((len(row.cells) for row in head), default=0), settings)
    layout = find_layout(head, options.header_row, spaced=dialect.field is not None)
    body = [row for row in head if row.line >= layout.first_data_line and not is_comment(row.cells)]
    labels, width, fields = _shape(layout, body, dialect, start)

    hints = Hints.of(options)
    spelled, marks = _survey(body, width, hints)
    usual = {"."} if dialect.name == "comma" else set()
    mark = hints.decimal_mark or (next(iter(marks or usual)) if len(marks or usual) == 1 else None)
    reader = BlockReader(
        dialect, width, fields, mark, frozenset(spelled | hints.text_positions(labels, width)), skipped
    )

    grid, failed = _gather(text, reader, layout.first_data_line, settings)
    if failed:  # These columns began as plain numbers. The earlier cells are needed as they were written.
        del grid
        reader = replace(reader, text_columns=reader.text_columns | failed)
        grid, _ = _gather(text, reader, layout.first_data_line, settings)
    grid.labels, grid.marks, grid.point_is_usual = labels, frozenset(marks), dialect.name != "semicolon"
    if labels and layout.labels and len(labels) > len(layout.labels):
        grid.notes.insert(0, "The header is one name short, so the first column is taken for unnamed row labels.")
    grid.notes[:0] = layout.notes
    return grid, FileFormat(
        type="delimited",
        encoding=text.encoding_name,
        separator=dialect.name,
        decimal=None if mark is None else "comma" if mark == "," else "point",
        header_row=layout.header_line,
    )


def _shape(layout: Layout, body: list[Row], dialect: Dialect, start: bytes) -> tuple[list[str] | None, int, int]:
    """The labels, the number of columns, and the number of fields in a usual row."""
    fields = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    if layout.labels is None:
        return None, fields, fields
    labels = layout.labels
    quoted = all(start.split(b"\n", line)[-2].startswith(b'"') for line in (layout.header_line, body[0].line))
    one_short = len(body) > 1 and all(row.reach == len(labels) + 1 for row in body[:2])
    # R writes no label for its row names.
    if one_short and (quoted or dialect.delimiter == "\t") and _has_row_names(body, quoted):
        labels = ["", *labels]
    if all(row.reach > len(labels) for row in body):
        raise InvalidInputError(
            f"The row on line {body[0].line} has {body[0].reach} fields, but line {layout.header_line} names only "
            f"{counted(len(labels), 'column')} (separator: {dialect.name}). If that line is a title, read the file "
            f"with skip_rows={layout.header_line}. If not, add the missing names, or quote any value that holds the "
            "separator."
        )
    width = len(labels)
    while width > 1 and not labels[width - 1] and 2 * sum(row.reach >= width for row in body) <= len(body):
        width -= 1
    return labels[:width], width, max(fields, width)


def _has_row_names(body: list[Row], quoted: bool) -> bool:
    """They are distinct, and either words or row numbers. Bare numbers must rise, or they may be data."""
    names = [str(row.cells[0]) for row in body]
    if all(name.isdecimal() for name in names) and not quoted:
        return all((len(before), before) < (len(after), after) for before, after in pairwise(names))
    return len(set(names)) == len(names) and all(name.isdecimal() or type_of(name) != "number" for name in names)


def _survey(body: list[Row], width: int, hints: Hints) -> tuple[set[int], set[str]]:
    """From the first rows: the columns that do not hold numbers, and the decimal marks that the others prove."""
    rows = [row for row in body[: max(3, _SURVEYED_CELLS // width)] if len(row.cells) >= width]
    spelled, marks = set(), set()
    for at in range(width):
        cells = Cells.of(row.cells[at] for row in rows)
        if infer_type(cells) != "number":
            spelled.add(at)
        elif mark := read_column(cells, "number", hints.decimal_mark).proven:
            marks.add(mark)
    return spelled, marks


def _gather(text: Text, reader: BlockReader, first_line: int, settings: Settings) -> tuple[Grid, set[int]]:
    """The grid, and the columns that it lacks because they were wrongly expected to be plain numbers."""
    numbers = np.empty((reader.width, 0))
    texts: dict[int, list[pa.Array]] = {at: [] for at in reader.text_columns}
    failed: set[int] = set()
    lines, short_lines, rows, comments = [], [], 0, 0
    for piece, share in _pieces(text, reader, first_line, settings):
        end = rows + len(piece.lines)
        if end > numbers.shape[1]:
            # Room for the rows expected in the whole file, and plenty more if that guess has already failed once.
            expected = (
                min(int((1.5 if rows else 1.1) * end / share), settings.max_cells // reader.width) if share < 1 else end
            )
            numbers, full = np.empty((reader.width, max(end, expected))), numbers
            numbers[:, :rows] = full[:, :rows]
            del full
        for at, values in piece.numbers.items():
            numbers[at, rows:end] = values
        for at, cells in piece.texts.items():
            texts[at].append(cells)
        failed |= set(range(reader.width)) - piece.numbers.keys() - piece.texts.keys()
        lines.append(piece.lines)
        short_lines += piece.short_lines
        rows, comments = end, comments + piece.comments
    if not rows:
        raise no_rows()

    grid = Grid(None, numbers[:, :rows], lines=np.concatenate(lines))
    if failed:
        return grid, failed
    grid.spelled = {at: cells_of(pa.chunked_array(texts.pop(at), pa.string())) for at in sorted(texts)}
    assert grid.lines is not None
    if short_lines := [line for line in short_lines if line <= grid.lines[-1]]:
        grid.notes.append(
            f"Too few fields in {counted(len(short_lines), 'row')}, first on line {short_lines[0]}. "
            "The last columns count as missing there."
        )
    if comments:
        grid.notes.append(f"Skipped {counted(comments, 'comment line')} among or under the rows.")
    return grid, failed


def _pieces(text: Text, reader: BlockReader, first_line: int, settings: Settings) -> Iterator[tuple[Piece, float]]:
    """Each block's columns in order, with the share of the file read by its end."""
    pending: deque[tuple[Future[Piece], float]] = deque()
    rows = 0
    with ThreadPoolExecutor(_THREADS, thread_name_prefix="downslope-read") as pool:
        for block in _row_blocks(text, reader.dialect, first_line):
            rows += len(block.lines)
            check_size(rows, reader.width, settings)
            pending.append((pool.submit(reader.read, block), text.file.tell() / text.size))
            if len(pending) > _THREADS + 1:
                future, share = pending.popleft()
                yield future.result(), share
        for future, share in pending:
            yield future.result(), share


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
