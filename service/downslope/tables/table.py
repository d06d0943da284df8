"""A table holds numbers, and enough about each column that a fit can choose among them unread.

The fields of these classes are written to disk under their names, so renaming one would break
stored tables.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from downslope.errors import Choice

Floats = NDArray[np.float64]
Shown = str | float | bool | None
"""A cell as a preview shows it, with None for a missing one."""
ColumnType = Literal["number", "boolean", "date", "text"]

WHOLE_NUMBERS = 2.0**53
"""Below this size a float holds every whole number."""
OFFSETS = "offsets"
"""The extra of a column of times: how many seconds ahead of UTC each was written."""
SPELLINGS = "spellings"
"""The extra of a column with words among its values: each row's index in `Column.spellings`."""
IDS = "ids"
"""The extra of a column whose numbers merge different cells: a code for each, or NaN if missing."""


@dataclass(frozen=True)
class Spot:
    """A spot is one cell, as a message refers to it."""

    row: str
    """The row in words, such as "row 3 (line 5)"."""
    value: str
    """The cell as it was written."""
    pointer: str | None = None
    """A JSON pointer to the cell, if it came in a request."""


@dataclass(frozen=True)
class Doubt:
    """A doubt is a question that the file leaves open. It stops only the fits that depend on it."""

    code: str
    """The code of the error that such a fit gets."""
    reason: str
    """A sentence that names the place and what is in question there."""
    choices: tuple[Choice, ...] = ()
    """Each possible reading, with its upload parameters. Inline records have none."""
    rewrite: str = ""
    """A sentence that says how to change the data instead."""
    rows: tuple[int, ...] = ()
    """The rows in question. This is empty if they are all of them, or too many to keep."""
    pointer: str | None = None
    """A JSON pointer to the first cell in question, if it came in a request."""
    blanked: bool = False
    """Whether the rows could not be read at all, so that all their cells are missing."""


@dataclass(frozen=True)
class Column:
    """This is all that is known about one column of a table, apart from its numbers."""

    name: str
    type: ColumnType
    missing: int = 0
    """The number of missing cells. A cell that could not be read is in doubt instead."""
    levels: tuple[str, ...] = ()
    """A text column's distinct values, sorted unless `ordered`. There are none if too many."""
    convention: str | None = None
    """The decimal mark, date order or form that the cells were read with, if it mattered.

    A notation may follow after a space, as in ", kg".
    """
    left_out_because: str | None = None
    """Why the column is not a feature unless it is asked for."""
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()
    """How values were reinterpreted, which a fit that uses the column repeats as warnings."""
    first_missing: Spot | None = None
    first_negative: Spot | None = None
    preview: tuple[Shown, ...] = ()
    """The first few cells as they were read. A cell that could not be is given as written."""
    gaps: tuple[float, ...] = ()
    """The numbers that mark a missing value, as `na_values` or `missing_codes` named them."""
    signs: tuple[str, ...] = ()
    """The currency signs, or "%" and "" for a plain number, with the commonest first.

    The rows that have any sign but the first are in doubt.
    """
    ordered: bool = False
    """Whether the data declare the order of `levels`."""
    mark: str | None = None
    """The decimal mark of a numeric column's file, if the file proves one or was read with one."""
    may_hold_code: bool = True
    """Whether its least or its greatest value is like a code for a missing value."""
    spellings: tuple[str, ...] = ()
    """Its distinct cells as they were written, sorted, if it has words among its values."""


@dataclass(frozen=True, eq=False)
class Table:
    """A table holds one float for each cell, and a description of each column."""

    columns: tuple[Column, ...]
    numbers: Floats
    """The cells, of shape (rows, columns), with each column contiguous.

    A missing cell is NaN, a date is days since 1970-01-01, and a text is its index in the column's
    levels.
    """
    doubts: tuple[Doubt, ...] = ()
    """The doubts about whole rows."""
    notes: tuple[str, ...] = ()
    """What was skipped, which every fit repeats as warnings."""
    lines: tuple[tuple[int, int], ...] = ()
    """The pairs (row, line of the file) between which the lines of all other rows interpolate.

    There are none if the spacing of the rows changes too often to keep.
    """
    extras: dict[tuple[str, str], Floats] = field(default_factory=dict)
    """Further arrays of shape (rows,) for the few columns that need them, by column name and kind.

    A kind is `OFFSETS`, `SPELLINGS`, `IDS`, or a convention that the file leaves possible.
    """

    @property
    def rows(self) -> int:
        return len(self.numbers)
