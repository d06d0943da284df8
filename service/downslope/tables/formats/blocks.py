"""One block of a delimited file to columns.

A block of bare numerals is converted in place. Otherwise Arrow splits a regular block, without holding the
interpreter lock, and Python's `csv` splits any other: one with comments, short or long rows, or line breaks inside
quotes. All three end in the same cast.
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
from downslope.tables.formats.arrow import floats_of, text_array
from downslope.tables.formats.dialect import Dialect
from downslope.tables.formats.plain import plain_numbers
from downslope.tables.layout.header import is_comment, is_value
from downslope.tables.table import Floats
from downslope.tables.values.cells import MISSING, tidy

Lines = NDArray[np.int64]

_MISSING = text_array(list(MISSING))
_COMMENT_LINE = re.compile(rb'^[ "]*(?:#|//|```)', re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """Whole rows, and the numbers of the lines among them that are not empty."""

    text: bytes
    first_line: int
    lines: Lines


@dataclass
class Piece:
    """A block's columns. One that is in neither mapping should have been numbers, and is not."""

    lines: Lines
    numbers: dict[int, Floats] = field(default_factory=dict)
    texts: dict[int, pa.Array] = field(default_factory=dict)
    comments: int = 0
    short_lines: dict[int, int] = field(default_factory=dict)
    broken_lines: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class BlockReader:
    dialect: Dialect
    #: The number of columns, and the number of fields in a usual row, which trailing separators make larger.
    width: int
    fields: int
    #: The file's decimal mark. While it is unknown, only whole numbers are converted here.
    mark: str | None
    text_columns: frozenset[int]
    options: ReadOptions

    def read(self, block: Block) -> Piece:
        piece = Piece(block.lines)
        skipped = set(block.lines[among(block.lines, self.options.skip_rows)].tolist())
        if not skipped and self.mark == "." and not self.text_columns:
            plain = plain_numbers(block.text, self.dialect.delimiter, len(block.lines), self.width)
            if plain is not None:
                return Piece(block.lines, dict(enumerate(plain)))
        columns = (None if skipped else self._split_regular(block)) or self._split_any(
            block, skipped, piece
        )
        piece.texts = {at: columns[at] for at in self.text_columns}
        numeric = [at for at in range(self.width) if at not in self.text_columns]
        # One conversion of all the columns saves a call for each, which counts in a wide table.
        together = self._numbers(
            pa.chunked_array([columns[at] for at in numeric], pa.string()), len(numeric)
        )
        for index, at in enumerate(numeric):
            if together is not None:
                piece.numbers[at] = together[index]
            elif (alone := self._numbers(pa.chunked_array([columns[at]]), 1)) is not None:
                piece.numbers[at] = alone[0]
        return piece

    def _split_regular(self, block: Block) -> list[pa.Array] | None:
        text = block.text
        if any(sign in text for sign in b"#/`") and _COMMENT_LINE.search(text):
            return None
        # Arrow does not see a quote that comes after padding.
        paddings = (f"{self.dialect.delimiter} ", "\n ", "  ")
        if b'"' in text and (
            text.startswith(b" ") or any(f'{padding}"'.encode() in text for padding in paddings)
        ):
            return None
        names = [str(at) for at in range(self.fields)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.delimiter, quote_char='"' if b'"' in text else False
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""] if self.options.text_columns else list(MISSING),
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(block.lines):
            return None
        columns = [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for column in table.columns
        ]
        if any(
            column.null_count < len(column) for column in columns[self.width :]
        ) or _has_empty_row(columns):
            return None
        return columns[: self.width]

    def _split_any(self, block: Block, skipped: set[int], piece: Piece) -> list[pa.Array]:
        if b'"' in block.text and (closed := self.dialect.whole_rows(block.text)) < len(block.text):
            raise unclosed_quote(block.first_line + block.text.count(b"\n", 0, closed))
        rows = []
        lines: list[int] = []
        for line, fields in self.dialect.records(block.text, block.first_line):
            if line in skipped:
                continue
            if is_comment(
                [field.strip() for field in fields] if fields[0].lstrip()[:1] in "#/`" else ()
            ):
                piece.comments += 1
                continue
            if "".join(fields[self.width :]).strip() or (
                len(fields) < self.width and self.dialect.field
            ):
                self._check_one_table(line, fields, piece, lines[-1] if lines else line - 1)
                piece.broken_lines[line], fields = len(fields), [""] * self.width
            if len(fields) < self.width:
                piece.short_lines[line] = len(fields)
                fields += [""] * (self.width - len(fields))
            rows.append(fields[: self.width])
            lines.append(line)
        piece.lines = np.array(lines, dtype=np.int64)
        columns = zip(*rows, strict=True) if rows else [()] * self.width
        arrays = [text_array(column) for column in columns]
        return (
            arrays if self.options.text_columns else [_without_missing(array) for array in arrays]
        )

    def _check_one_table(self, line: int, fields: list[str], piece: Piece, previous: int) -> None:
        titled = piece.short_lines.get(previous) == 1
        if (
            (titled or line > previous + 1)
            and len(fields) > 1
            and not any(is_value(tidy(field)) for field in fields)
        ):
            raise second_table(self.options, previous if titled else line, line)

    def _numbers(self, cells: pa.ChunkedArray, count: int) -> list[Floats] | None:
        """The `count` chunks as correctly rounded numbers, if each cell is a plain numeral or missing."""
        if self.mark != ".":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            if self.mark == ",":
                cells = pc.replace_substring(cells, ",", ".")
        try:
            numbers = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            if count > 1:
                return None
            try:
                numbers = _without_missing(pc.ascii_trim_whitespace(cells)).cast(pa.float64())
            except pa.ArrowInvalid:
                return None
        chunks = [floats_of(chunk) for chunk in numbers.chunks]
        if len(chunks) == count:
            return chunks
        # Arrow drops empty chunks, and is free to merge others.
        return list(np.concatenate([[], *chunks]).reshape(count, len(cells) // count))


def _without_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, value_set=_MISSING), pa.nulls(len(cells), pa.string()), cells)


def unclosed_quote(line: int) -> InvalidInputError:
    return InvalidInputError(
        f'The row on line {line} opens a quote that is not closed. Close it, and write a quote inside a value as "".'
    )


def _has_empty_row(columns: list[pa.Array]) -> bool:
    """Whether some row has nothing but spaces and missing values. The first column nearly always answers it."""
    empty = None
    for column in columns:
        blank = pc.or_kleene(column.is_null(), pc.utf8_is_space(column))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not empty.true_count:
            return False
    return True
