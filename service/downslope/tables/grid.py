"""What every reader produces: labelled columns whose types are still to be decided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from downslope.schemas.tables import ReadOptions
from downslope.tables.doubts import Readings, offered
from downslope.tables.table import ColumnType, Doubt, Floats, Spot
from downslope.tables.values.cells import Cell, Cells, as_cell, label

LONGEST_SHOWN = 200
"""A message or a preview shows at most this many characters of a cell."""
_MAX_STORED_ROWS = 10_000
"""A list of rows is stored in the table's metadata, so a longer one is left out."""


@dataclass(eq=False)
class Grid:
    """The content of a file, which `build_table` turns into a `Table`.

    A column that the reader could convert is in `numbers`, and any other is in `cells`. Columns
    and rows are identified by their position, from 0.
    """

    labels: list[str] | None
    """The header's text for each column, which may be "". It is None if there is no header."""
    numbers: Floats
    """The values, of shape (columns, rows). Those of a column in `cells` are filled in later."""
    cells: dict[int, Cells] = field(default_factory=dict)
    """The columns that are still as they were written."""
    types: dict[int, ColumnType] = field(default_factory=dict)
    """The type of each column that the format declares to be dates, booleans or categories."""
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)
    """Sentences that tell the user what was skipped or reinterpreted."""

    # Where the rows came from.
    lines: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Each row's line in the file or row in the sheet, from 1. Other readers leave it empty."""
    line_word: str = "line"
    """What a message calls an entry of `lines`. It is "" if the entries only count the rows."""
    pointer: Callable[[int, int], str] | None = None
    """For a table inside a request, this returns a JSON pointer to the cell at (row, column)."""

    # What only delimited text has.
    separator: str = ""
    decimal_marks: frozenset[str] = frozenset()
    """The decimal marks that the columns already in `numbers` prove to be in use."""
    point_is_usual: bool = True
    """Whether 1.234 is a fraction when nothing in the file says otherwise."""
    short_lines: dict[int, int] = field(default_factory=dict)
    """The number of fields on each line that has too few. The last columns were left missing."""
    broken_lines: dict[int, int] = field(default_factory=dict)
    """The number of fields on each line that does not fit the columns. Its row was left empty."""
    zero_padded: dict[int, str] = field(default_factory=dict)
    """An example cell for each column of `numbers` that was written with leading zeros."""

    # What only formats with types have.
    has_nulls: bool = False
    """Whether the format has nulls of its own, so that `NA` in a column of text is a text."""
    units: dict[int, str] = field(default_factory=dict)
    """The unit, such as "seconds", of each column of `numbers` that was converted to one."""
    declared_texts: set[int] = field(default_factory=set)
    """The columns that the format calls text, though they may hold dates or amounts."""
    level_orders: dict[int, list[str]] = field(default_factory=dict)
    """The levels of each category whose order the data declare, in that order."""
    utc_offsets: dict[int, Floats] = field(default_factory=dict)
    """For each column of times with a zone, the seconds by which each row is ahead of UTC."""
    remainders: dict[int, Floats] = field(default_factory=dict)
    """For each column of whole numbers too long for floats, what rounding took off each row."""

    @property
    def rows(self) -> int:
        return int(self.numbers.shape[1])

    def cell(self, row: int, column: int) -> Cell:
        """Return a cell as it was written, or its number if the reader converted the column."""
        if cells := self.cells.get(column):
            return cells.values[int(cells.codes[row])]
        value = float(self.numbers[column, row])
        if np.isnan(value):
            return ""
        return as_cell(value)

    def line(self, row: int) -> int:
        return int(self.lines[row])

    def line_anchors(self) -> tuple[tuple[int, int], ...]:
        """Return pairs (row, line) from which linear interpolation gives the line of every row.

        The result is empty if that would take too many pairs.
        """
        changes = np.empty(0, np.intp)
        if self.line(-1) - self.line(0) != self.rows - 1:  # Some lines hold no row.
            changes = np.flatnonzero(np.diff(self.lines, 2)) + 1
        if len(changes) >= _MAX_STORED_ROWS:
            return ()
        return tuple((int(row), self.line(row)) for row in (0, *changes, self.rows - 1))

    def spot(self, row: int, column: int) -> Spot:
        """Return the place and the value of a cell, for use in a message."""
        line = self.line(row)
        place = f"row {line}"
        if self.line_word:
            place = f"row {row + 1} ({self.line_word} {line})"
        pointer = self.pointer and self.pointer(line - 1, column)
        return Spot(place, label(self.cell(row, column))[:LONGEST_SHOWN], pointer)

    def doubt(
        self,
        code: str,
        reason: str,
        spot: Spot | None,
        readings: Readings,
        rewrite: str,
        rows: Sequence[int] = (),
    ) -> Doubt:
        """Return a question about some `rows`, which offers each of the `readings` as a choice.

        A table inside a request has no upload to repeat, so `rewrite` is its only remedy.
        """
        if self.pointer:
            readings = {}
        if len(rows) > _MAX_STORED_ROWS:
            rows = ()
        choices = offered(self.options, readings)
        pointer = spot.pointer if spot else None
        return Doubt(code, reason, choices, rewrite, tuple(rows), pointer)

    def keep_rows(self, rows: slice | NDArray[np.intp]) -> None:
        """Drop all rows but these."""
        if isinstance(rows, slice):
            self.numbers = self.numbers[:, rows]
        else:  # Unlike indexing, `take` keeps each column contiguous.
            self.numbers = self.numbers.take(rows, axis=1)
        self.cells = {
            column: Cells(cells.values, cells.codes[rows]) for column, cells in self.cells.items()
        }
        self.utc_offsets = {column: values[rows] for column, values in self.utc_offsets.items()}
        self.remainders = {column: values[rows] for column, values in self.remainders.items()}
        self.lines = self.lines[rows]
