"""Parse one block of a delimited file into columns, in the fastest of three ways that applies.

1. A block of bare numerals is converted where it lies.
2. Arrow splits a block of regular rows, without holding the interpreter lock.
3. Python's `csv` splits any other: one with comments, short or long rows, or line ends in quotes.

All three convert text to numbers with the same cast of Arrow's, so they give the same values.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from downslope.errors import InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.tables.doubts import among, second_table
from downslope.tables.formats.arrow import text_array, to_numpy
from downslope.tables.formats.dialect import Dialect
from downslope.tables.layout.header import is_comment, is_value
from downslope.tables.table import Floats
from downslope.tables.values.cells import MISSING, tidy

_MISSING = text_array(list(MISSING))
_COMMENT_SIGNS = "#/`"
_COMMENT_LINE = re.compile(rb'(?m)^[ "]*(?:#|//|```)')
_NOT_IN_NUMERALS = b' "Nn?'
"""These bytes give away padding, quotes and the usual missing values, before a cast fails."""


@dataclass(frozen=True)
class Block:
    """Some whole rows of a file, as text."""

    text: bytes
    first_line: int
    lines: NDArray[np.int64]
    """The numbers of the lines that are not empty."""
    share_read: float
    """The share of the file that lies before the end of this block."""


@dataclass
class ParsedBlock:
    """A block's columns, by position.

    A column that is in neither `numbers` nor `texts` was expected to be numbers, and is not.
    `short_lines` and `broken_lines` are this block's part of those in `Grid`.
    """

    lines: NDArray[np.int64]
    """The line on which each row starts."""
    share_read: float
    numbers: dict[int, Floats] = field(default_factory=dict)
    texts: dict[int, pa.Array] = field(default_factory=dict)
    comments: int = 0
    short_lines: dict[int, int] = field(default_factory=dict)
    broken_lines: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class BlockParser:
    """A parser for the blocks of one file, which several threads may use at once."""

    dialect: Dialect
    width: int
    """The number of columns."""
    usual_fields: int
    """The number of fields in most rows. Separators at the ends of lines make it exceed `width`."""
    decimal_mark: str | None
    """While the mark is unknown, only whole numbers are converted."""
    text_columns: set[int]
    """The columns to leave as text."""
    options: ReadOptions

    def parse(self, block: Block) -> ParsedBlock:
        """Split a block into columns, and convert those that are expected to be numbers."""
        parsed = ParsedBlock(block.lines, block.share_read)
        skipped = set(block.lines[among(block.lines, self.options.skip_rows)].tolist())
        columns = None
        if not skipped:
            parsed.numbers = self._convert_in_place(block)
            if parsed.numbers:
                return parsed
            columns = self._split_with_arrow(block)
        numeric = dict(enumerate(columns or self._split_with_python(block, skipped, parsed)))
        parsed.texts = {position: numeric.pop(position) for position in self.text_columns}

        # One cast of all the columns saves a call for each, which counts in a wide table.
        parsed.numbers = self._convert(numeric)
        if not parsed.numbers:
            for position, cells in numeric.items():
                parsed.numbers |= self._convert({position: cells}) or self._convert(
                    {position: _missing_as_null(pc.ascii_trim_whitespace(cells))}
                )
        return parsed

    def _convert_in_place(self, block: Block) -> dict[int, Floats]:
        """Return every column if each row is exactly `width` bare numerals, and otherwise none.

        Arrow's CSV reader copies each field twice before it converts it. Here the block itself is
        the data of one string array whose entries are field, separator, field, separator and so
        on, with the separators null. Casting that array takes three quarters of the time.
        """
        text = block.text
        if self.decimal_mark != "." or self.text_columns:
            return {}
        if any(byte in text for byte in _NOT_IN_NUMERALS):
            return {}
        raw = np.frombuffer(text, np.uint8)
        is_field_end = raw == ord(self.dialect.delimiter)
        is_field_end |= raw == ord("\n")
        field_ends = np.flatnonzero(is_field_end)
        count = len(field_ends)
        row_ends = field_ends[self.width - 1 :: self.width]
        if count != len(block.lines) * self.width or np.any(raw[row_ends] != ord("\n")):
            return {}

        offsets = np.zeros(2 * count + 1, np.int32)
        offsets[1::2] = field_ends
        offsets[2::2] = offsets[1::2] + 1
        if np.any(offsets[1::2] == offsets[:-1:2]):  # A field or a line is empty.
            return {}
        validity = bytes([0b01010101]) * (count // 4 + 1)
        buffers = list(map(pa.py_buffer, (validity, offsets, text)))
        entries = pa.Array.from_buffers(pa.string(), 2 * count, buffers, null_count=count)
        try:
            data = entries.cast("float64").buffers()[1]
        except pa.ArrowInvalid:
            return {}
        values = np.frombuffer(data, np.float64, 2 * count)[::2]
        return dict(enumerate(values.reshape(-1, self.width).T))

    def _split_with_arrow(self, block: Block) -> list[pa.Array] | None:
        """Return the columns as text, or None unless every line is one regular row of data."""
        text = block.text
        if any(sign in text for sign in _COMMENT_SIGNS.encode()) and _COMMENT_LINE.search(text):
            return None
        has_quotes = b'"' in text
        # Arrow does not see a quote that comes after padding.
        padded_quotes = (f'{self.dialect.delimiter} "'.encode(), b'\n "', b'  "')
        if has_quotes and (text.startswith(b" ") or any(quote in text for quote in padded_quotes)):
            return None
        names = list(map(str, range(self.usual_fields)))
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.delimiter, quote_char='"' if has_quotes else False
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    # In a column that the user calls text, NA is a text.
                    null_values=[""] if self.options.text_columns else MISSING,
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(block.lines):
            return None
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        has_long_row = any(column.null_count < len(column) for column in columns[self.width :])
        if has_long_row or _has_empty_row(columns):
            return None
        return columns[: self.width]

    def _split_with_python(
        self, block: Block, skipped: set[int], parsed: ParsedBlock
    ) -> list[pa.Array]:
        """Return the columns as text, without comments and `skipped` lines.

        The rows' lines, the comments and the rows of a wrong width are recorded in `parsed`.
        """
        if b'"' in block.text:
            end = self.dialect.end_of_whole_rows(block.text)
            if end < len(block.text):
                raise unclosed_quote(block.first_line + block.text.count(b"\n", 0, end))
        rows: dict[int, list[str]] = {}  # The fields, by line.
        for line, fields in self.dialect.rows(block.text, block.first_line):
            if line in skipped:
                continue
            may_be_comment = fields[0].lstrip()[:1] in _COMMENT_SIGNS
            if may_be_comment and is_comment(list(map(str.strip, fields))):
                parsed.comments += 1
                continue
            is_long = "".join(fields[self.width :]).strip()
            is_short = len(fields) < self.width
            # Between spaces, nothing shows which of a short row's fields are absent.
            if is_long or (is_short and self.dialect.spaced_field):
                self._check_one_table(line, fields, next(reversed(rows), line - 1), parsed)
                parsed.broken_lines[line] = len(fields)
                fields = [""] * self.width
            elif is_short:
                parsed.short_lines[line] = len(fields)
                fields += [""] * (self.width - len(fields))
            rows[line] = fields[: self.width]
        parsed.lines = np.fromiter(rows, np.int64)
        cells = list(zip(*rows.values(), strict=True)) or [()] * self.width
        columns = map(text_array, cells)
        if not self.options.text_columns:
            columns = map(_missing_as_null, columns)
        return list(columns)

    def _check_one_table(
        self, line: int, fields: list[str], previous_line: int, parsed: ParsedBlock
    ) -> None:
        """Refuse the file if a row of the wrong width is the header of a second table.

        Such a header has several names and no values, and follows a title or an empty line.
        """
        if len(fields) < 2 or any(is_value(tidy(field)) for field in fields):
            return
        if parsed.short_lines.get(previous_line) == 1:
            raise second_table(self.options, previous_line, line)
        if line > previous_line + 1:
            raise second_table(self.options, line, line)

    def _convert(self, columns: dict[int, pa.Array]) -> dict[int, Floats]:
        """Return all the columns as numbers if every cell is a numeral or null, and else none."""
        cells = pa.chunked_array(columns.values(), pa.string())
        if self.decimal_mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
            return {}
        if self.decimal_mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        try:
            numbers = list(map(to_numpy, cells.cast("float64").chunks))
        except pa.ArrowInvalid:
            return {}
        if len(numbers) != len(columns):  # Arrow drops empty chunks, and is free to merge others.
            numbers = np.split(np.concatenate([[], *numbers]), len(columns))
        return dict(zip(columns, numbers, strict=True))


def unclosed_quote(line: int) -> InvalidInputError:
    """Return the error for a row that opens a quote and never closes it."""
    return InvalidInputError(
        f"The row on line {line} opens a quote that is not closed. Close it, and write a quote "
        'inside a value as "".'
    )


def _missing_as_null(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, _MISSING), pa.nulls(len(cells), pa.string()), cells)


def _has_empty_row(columns: list[pa.Array]) -> bool:
    """Return whether some row has only spaces and nulls. The first column usually settles it."""
    is_empty = None
    for column in columns:
        is_blank = pc.or_kleene(column.is_null(), pc.utf8_is_space(column))
        is_empty = is_blank if is_empty is None else pc.and_(is_empty, is_blank)
        if not is_empty.true_count:
            return False
    return True
