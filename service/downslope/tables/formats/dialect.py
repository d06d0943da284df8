"""How a text file divides into rows and fields, and which way a given file uses."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from downslope.caching import cached_property
from downslope.errors import InvalidInputError
from downslope.schemas.tables import SeparatorName
from downslope.tables.layout.header import Row, is_comment, is_value, is_word
from downslope.tables.values.cells import tidy

_SAMPLE_ROWS = 20
_SAMPLE_COLUMNS = 50
_QUOTED = rb'"(?:[^"]|"")*+"'
_FOOTNOTE = re.compile(rb"^(?:Source|Note)s?: .*", re.MULTILINE)
_SEP_LINE = re.compile(rb'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    name: SeparatorName
    delimiter: str
    #: For files that are lined up with spaces: what one field looks like. They are rewritten with tabs.
    field: re.Pattern[bytes] | None = None

    def delimited(self, block: bytes) -> bytes:
        if self.field is None:
            return block
        if b": " in block:  # Each word of a footnote would be a field, so it becomes a comment.
            block = _FOOTNOTE.sub(b"#", block)
        split = (
            bytes.split if self.name == "whitespace" and b'"' not in block else self.field.findall
        )
        return b"\n".join([b"\t".join(split(line)) for line in block.split(b"\n")])

    def records(self, block: bytes, first_line: int) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with the line that it starts on."""
        lines = io.StringIO(block.decode(), newline="\n")
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        line = first_line
        try:
            for fields in reader:
                if "".join(fields).strip():
                    yield line, fields
                line = first_line + reader.line_num
        except csv.Error:
            raise InvalidInputError(
                f"The row on line {line} has a field of over {csv.field_size_limit():,} characters. "
                "Shorten it, or close the quote that starts it."
            ) from None

    def head(self, block: bytes, count: int) -> list[Row]:
        records = islice(self.records(self.delimited(block), 1), count)
        trim = str.strip if block.isascii() and b"\0" not in block else tidy
        return [Row(line, list(map(trim, fields))) for line, fields in records]

    def whole_rows(self, block: bytes) -> int:
        """The length of the start of the block in which every quoted field is properly closed."""
        match = self._rows.match(block)
        return match.end() if match else 0

    @cached_property
    def _rows(self) -> re.Pattern[bytes]:
        end = re.escape(self.delimiter) + r"\n"
        # Text may trail a closing quote only on the same line, or two stray quotes would swallow the rows between.
        field = rf'(?> *+"(?:[^"\n]++|"")*+"[^{end}]*+| *+"(?:[^"]++|"")*+" *+(?=[{end}])|(?! *")[^{end}]*+)'
        return re.compile(rf"(?:{field}(?:{re.escape(self.delimiter)}{field})*+\n)*+".encode())


# In order of preference.
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("tab", "\t"),
        Dialect("semicolon", ";"),
        Dialect("pipe", "|"),
        Dialect("comma", ","),
        Dialect("whitespace", "\t", re.compile(_QUOTED + rb"(?=\s|$)|\S+")),
        Dialect("aligned", "\t", re.compile(_QUOTED + rb"(?=\t|  | ?$)|\S+(?: \S+)*")),
    )
}


def choose_dialect(block: bytes, count: int) -> Dialect:
    """The one that Excel's `sep=` line names, or else the one that makes the first `count` rows most like a table."""
    if declared := _SEP_LINE.match(block):
        for dialect in DIALECTS.values():
            if dialect.delimiter.encode() == declared[1]:
                return dialect
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    sample = block[: ends[:count][-1] + 1]
    scores = {dialect: _score(dialect, sample) for dialect in DIALECTS.values()}
    for dialect, score in scores.items():
        if score and dialect.name != "comma" and _holds_commas_in_numbers(dialect, sample):
            # "1,2 000" may be two numbers, and a header "x,y" then decides. A title "Sales, north" does not.
            scores[DIALECTS["comma"]] -= (
                1 if dialect.field and re.search(rb",[^\d\s]", sample) else 2
            )
            break
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else DIALECTS["comma"]


def has_sep_line(block: bytes) -> bool:
    return _SEP_LINE.match(block) is not None


def _holds_commas_in_numbers(dialect: Dialect, sample: bytes) -> bool:
    """Whether every comma in the last rows is part of a number once they are split this way, as in `a;1,5`."""
    rows = [
        fields
        for _, fields in dialect.records(dialect.delimited(sample), 1)
        if not is_comment(fields)
    ]
    with_commas = [
        fields for fields in rows[len(rows) // 2 :][-_SAMPLE_ROWS:] if "," in "".join(fields)
    ]
    return len({len(fields) for fields in with_commas}) == 1 and all(
        len(fields) > 1
        and all(is_value(tidy(field)) for field in fields[:_SAMPLE_COLUMNS] if "," in field)
        for fields in with_commas
    )


def _score(dialect: Dialect, sample: bytes) -> float:
    """Up to a point each for rows of one width, for cells that are values, and for a header of that width."""
    last_half = sample[sample.rfind(b"\n", 0, len(sample) // 2) + 1 :]
    if dialect.delimiter.encode() not in sample if dialect.field is None else b" " not in last_half:
        return 0
    try:
        rows = [
            fields
            for _, fields in dialect.records(dialect.delimited(sample), 1)
            if not is_comment(fields)
        ]
    except InvalidInputError:
        return 0
    widths = Counter(len(fields) for fields in rows if len(fields) > 1)
    if not widths:
        return 0
    width, agreeing = widths.most_common(1)[0]
    start = next(row for row, fields in enumerate(rows) if len(fields) == width)
    table = [fields[:_SAMPLE_COLUMNS] for fields in rows if len(fields) == width]
    top, *body = (
        [tidy(field) for field in fields] for fields in table[:1] + table[1:][-_SAMPLE_ROWS:]
    )
    cells = [cell for fields in body or [top] for cell in fields]
    values, words = sum(map(is_value, cells)), sum(map(is_word, cells))
    if sum("\t" in cell for cell in cells) >= max(2, len(body)) and b'"' not in sample:
        return 0
    headed = values > 0 and not any(map(is_value, top)) and sum(map(is_word, top)) >= len(top) / 2
    if dialect.field and any(len(fields) > width for fields in rows[start:]):
        headed = False  # Any title has as many words as some row has.
    # Spaces occur inside the fields of every kind of file, so they must win clearly.
    return (
        agreeing / len(rows)
        + values / max(1, values + words)
        + headed
        - 0.2 * (dialect.field is not None)
    )
