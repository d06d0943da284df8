"""The ways in which a text file divides into rows and fields, and the choice among them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from downslope.caching import cached_property
from downslope.errors import InvalidInputError
from downslope.schemas.tables import SeparatorName
from downslope.tables.layout.header import is_comment, is_value, is_word
from downslope.tables.values.cells import tidy

SEP_LINE = re.compile(rb'(?i)"?sep=(.)"?[,;\t ]*\n')
"""This matches the first line with which a file tells Excel its separator."""

_SAMPLE_ROWS = 20
_SAMPLE_COLUMNS = 50
"""Telling a cell's type is slow, so a dialect is judged on at most this many rows and columns."""
_SPACE_HANDICAP = 0.2
"""Spaces occur inside the fields of every kind of file, so as separators they must win clearly."""
_QUOTED = rb'"(?:[^"]|"")*+"'
_FOOTNOTE = re.compile(rb"(?m)^(?:Source|Note)s?: .*")


@dataclass(frozen=True)
class Dialect:
    """One way to split lines into fields. A field may be quoted, with `""` for a quote inside."""

    name: SeparatorName
    delimiter: str
    spaced_field: re.Pattern[bytes] | None = None
    """If spaces separate the fields, this matches one field. Such a file is rewritten with tabs."""

    def normalize(self, block: bytes) -> bytes:
        """Return the lines with exactly one `delimiter` between fields."""
        if not self.spaced_field:
            return block
        if b": " in block:  # Each word of a footnote would be a field, so it becomes a comment.
            block = _FOOTNOTE.sub(b"#", block)
        split: Callable[[bytes], list[bytes]] = self.spaced_field.findall
        if self.name == "whitespace" and b'"' not in block:
            split = bytes.split  # It gives the same fields, and sooner.
        return b"\n".join([b"\t".join(split(line)) for line in block.split(b"\n")])

    def rows(self, block: bytes, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
        """Yield the line and the fields of each row of a normalized block, except empty rows."""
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
                f"The row on line {line} has a field of over {csv.field_size_limit():,} "
                "characters. Shorten it, or close the quote that starts it."
            ) from None

    def end_of_whole_rows(self, block: bytes) -> int:
        """Return the offset of the first row that leaves a quote open, or the block's length."""
        match = self._whole_rows.match(block)
        assert match  # The pattern also matches no rows at all.
        return match.end()

    @cached_property
    def _whole_rows(self) -> re.Pattern[bytes]:
        delimiter = re.escape(self.delimiter)
        # Text may follow a closing quote only if the field is on one line. Otherwise two stray
        # quotes would swallow the rows between them.
        quoted_on_one_line = rf' *+"(?:[^"\n]++|"")*+"[^{delimiter}\n]*+'
        quoted_over_lines = rf' *+"(?:[^"]++|"")*+" *+(?=[{delimiter}\n])'
        unquoted = rf'(?! *")[^{delimiter}\n]*+'
        field = f"(?>{quoted_on_one_line}|{quoted_over_lines}|{unquoted})"
        return re.compile(rf"(?:{field}(?:{delimiter}{field})*+\n)*+".encode())


_COMMA = Dialect("comma", ",")
DIALECTS = (
    Dialect("tab", "\t"),
    Dialect("semicolon", ";"),
    Dialect("pipe", "|"),
    _COMMA,
    Dialect("whitespace", "\t", re.compile(_QUOTED + rb"(?=\s|$)|\S+")),
    Dialect("aligned", "\t", re.compile(_QUOTED + rb"(?=\t|  | ?$)|\S+(?: \S+)*")),
)
"""Of two dialects that fit a file equally well, the earlier is chosen."""


def choose_dialect(block: bytes, lines: int, separator: SeparatorName | None) -> Dialect:
    """Return the dialect that makes the first `lines` lines of a file most like a table.

    The `separator` that the user gave overrules that choice, and so does a `sep=` line.
    """
    declared = not separator and SEP_LINE.match(block)
    for dialect in DIALECTS:
        if dialect.name == separator or (declared and declared[1] == dialect.delimiter.encode()):
            return dialect
    line_ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    sample = block[: line_ends[:lines][-1] + 1]
    scores = {dialect: _score(dialect, sample) for dialect in DIALECTS}
    for dialect, score in scores.items():
        if score and dialect is not _COMMA and _has_commas_only_in_numbers(dialect, sample):
            # "1,2 000" may also be two numbers, so with a header such as "x,y" the comma can
            # still win. A title such as "Sales, north" is no such evidence.
            may_be_header = dialect.spaced_field and re.search(rb",[^\d\s]", sample)
            scores[_COMMA] -= 1 if may_be_header else 2
            break
    best = max(scores, key=scores.__getitem__)
    if not scores[best]:  # The file has a single column.
        return _COMMA
    return best


def _split(dialect: Dialect, sample: bytes) -> list[list[str]]:
    """Return the fields of each row that is neither empty nor a comment."""
    rows = dialect.rows(dialect.normalize(sample))
    return [fields for _, fields in rows if not is_comment(fields)]


def _has_commas_only_in_numbers(dialect: Dialect, sample: bytes) -> bool:
    """Return whether this dialect leaves every comma of the last rows in a number, as in a;1,5."""
    rows = _split(dialect, sample)
    last_rows = rows[len(rows) // 2 :][-_SAMPLE_ROWS:]
    with_commas = [fields for fields in last_rows if "," in "".join(fields)]
    widths = set(map(len, with_commas))
    if len(widths) != 1 or 1 in widths:
        return False
    return all(
        is_value(tidy(field))
        for fields in with_commas
        for field in fields[:_SAMPLE_COLUMNS]
        if "," in field
    )


def _score(dialect: Dialect, sample: bytes) -> float:
    """Return how like a table the dialect makes the sample, or 0 if it does not fit at all.

    It earns up to one point each for rows of equal width, for cells that are values (numbers,
    dates or booleans), and for a header of that width.
    """
    if dialect.spaced_field:  # The first half may be titles, whose spaces prove nothing.
        occurs = b" " in sample[sample.rfind(b"\n", 0, len(sample) // 2) + 1 :]
    else:
        occurs = dialect.delimiter.encode() in sample
    if not occurs:
        return 0
    try:
        rows = _split(dialect, sample)
    except InvalidInputError:
        return 0
    widths = list(map(len, rows))
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0
    width, count = counts.most_common(1)[0]

    table = [fields[:_SAMPLE_COLUMNS] for fields in rows if len(fields) == width]
    top = list(map(tidy, table[0]))
    body = table[1:][-_SAMPLE_ROWS:]
    cells = [tidy(field) for fields in body for field in fields] or top
    # Unquoted cells that still hold tabs were split at the wrong character.
    if sum("\t" in cell for cell in cells) >= max(2, len(body)) and b'"' not in sample:
        return 0
    values = sum(map(is_value, cells))
    words = sum(map(is_word, cells))
    score = count / len(rows) + values / max(1, values + words)

    has_header = values and not any(map(is_value, top)) and sum(map(is_word, top)) >= len(top) / 2
    # Split at spaces, any title is as wide as some row, so it counts only if no row is wider.
    if has_header and not (dialect.spaced_field and max(widths[widths.index(width) :]) > width):
        score += 1
    if dialect.spaced_field:
        score -= _SPACE_HANDICAP
    return score
