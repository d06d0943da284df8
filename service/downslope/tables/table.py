"""A table of numbers, with all that is known about each column, so that choosing columns needs no pass over them."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from downslope.errors import Choice

Floats = NDArray[np.float64]
Shown = str | float | bool | None
ColumnType = Literal["number", "boolean", "date", "text"]

WHOLE_NUMBERS = 2.0**53
"""Below this size a float holds every whole number."""
OFFSETS = "offsets"
"""The extra of a column of times: how many seconds ahead of UTC each was written."""
SPELLINGS = "spellings"
"""The extra of a column with words among its values: each row's place in `Column.spellings`."""
IDS = "ids"
"""The extra of a column whose numbers merge different cells: a code for each, or NaN if missing."""


@dataclass(frozen=True)
class Spot:
    """One cell: its row in words, its value as written, and a JSON pointer to it if it came in a request."""

    row: str
    value: str
    pointer: str | None = None


@dataclass(frozen=True)
class Doubt:
    """Cells or rows that the file alone does not explain. It is an error only to a fit that depends on them."""

    code: str
    #: The place, and what is in question there.
    reason: str
    #: Each possible reading, with the upload parameters that select it. Inline records have none.
    choices: tuple[Choice, ...] = ()
    #: How to change the data instead.
    rewrite: str = ""
    #: The rows in question. Empty if they are all, or too many to keep.
    rows: tuple[int, ...] = ()
    pointer: str | None = None
    #: Whether the rows could not be read at all, and stand in the table as gaps.
    blanked: bool = False


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    missing: int = 0
    #: A text column's distinct values, sorted unless `ordered`. Empty if there are too many.
    levels: tuple[str, ...] = ()
    #: The decimal mark, date order or kind of day number that the cells were read with, where it made a difference.
    convention: str | None = None
    #: Why the column is not a feature unless it is asked for.
    left_out_because: str | None = None
    doubts: tuple[Doubt, ...] = ()
    #: How values were reinterpreted, which a fit that uses the column repeats as warnings.
    notes: tuple[str, ...] = ()
    first_missing: Spot | None = None
    first_negative: Spot | None = None
    #: The first few cells as they were read; a cell that could not be is given as written.
    preview: tuple[Shown, ...] = ()
    #: The numbers that were read as missing, by `na_values`.
    gaps: tuple[float, ...] = ()
    #: The currency signs, or "%" and "" for a plain number, the commonest first. The rows of any others are in doubt.
    signs: tuple[str, ...] = ()
    #: Whether the data declare the order of `levels`.
    ordered: bool = False
    #: The decimal mark of a numeric column's file, if the file proves one or was read with one.
    mark: str | None = None
    #: False if neither its least nor its greatest value is like a code for a missing value.
    may_hold_code: bool = True
    #: If it has words among its values, its distinct cells as they were written, sorted.
    spellings: tuple[str, ...] = ()

    def doubting(self, doubt: Doubt) -> Self:
        return replace(self, doubts=(*self.doubts, doubt))


@dataclass(frozen=True, eq=False)
class Table:
    """`numbers` has shape (rows, columns), each column contiguous.

    A missing cell is NaN, a date is days since 1970-01-01, and a text is its index in the column's levels.
    """

    columns: tuple[Column, ...]
    numbers: Floats
    #: The doubts about whole rows, and what was skipped, which every fit repeats as warnings.
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()
    #: (row, line of the file) wherever the spacing of the rows changes. Empty if that is too often to keep.
    lines: tuple[tuple[int, int], ...] = ()
    #: Further arrays of shape (rows,) for the few columns that need them, by column name and kind.
    #: A kind is `OFFSETS`, `SPELLINGS`, `IDS`, or a decimal mark or date order that the file
    #: leaves possible.
    extras: dict[tuple[str, str], Floats] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return len(self.numbers)
