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
_MOST_DOUBTED_ROWS = _MOST_BENDS = 10_000


@dataclass(eq=False)
class Grid:
    #: One for each column; "" where the header has none, and None for a file without a header.
    labels: list[str] | None
    #: Shape (columns, rows). The rows that belong to `spelled` columns are filled in when those are read.
    numbers: Floats
    spelled: dict[int, Cells] = field(default_factory=dict)
    #: The columns of `numbers` that hold something other than plain numbers.
    types: dict[int, ColumnType] = field(default_factory=dict)
    #: The line of the file, or row of the sheet, that each row came from. Other formats leave it empty.
    lines: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    line_word: str = "line"
    separator: str = ""
    #: A JSON pointer to the cell at (row, column), for tables that came in a request.
    pointer: Callable[[int, int], str] | None = None
    #: The decimal marks that the columns already in `numbers` prove to be in use.
    marks: frozenset[str] = frozenset()
    #: Whether 1.234 is a fraction when nothing in the file says otherwise.
    point_is_usual: bool = True
    #: Whether the format has nulls of its own, so that `NA` in a column of text is a text.
    has_nulls: bool = False
    #: The unit, such as "seconds", of each column of `numbers` that was converted to one.
    units: dict[int, str] = field(default_factory=dict)
    #: The number of fields on each line that has too few.
    short_lines: dict[int, int] = field(default_factory=dict)
    #: The same for each line whose fields cannot be given to the columns, so that its row was left empty.
    broken_lines: dict[int, int] = field(default_factory=dict)
    #: For columns of `numbers` that were written with leading zeros, one such cell.
    padded: dict[int, str] = field(default_factory=dict)
    #: The columns that a typed format calls text, though they may hold dates or amounts.
    texts: set[int] = field(default_factory=set)
    #: For categories, the order of the levels that the data declare.
    orders: dict[int, list[str]] = field(default_factory=dict)
    #: For times in `numbers` that have a zone, how many seconds each row is ahead of UTC.
    offsets: dict[int, Floats] = field(default_factory=dict)
    #: For whole numbers in `numbers` that are too long for floats, what rounding took off each.
    remainders: dict[int, Floats] = field(default_factory=dict)
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return int(self.numbers.shape[1])

    def cell(self, row: int, column: int) -> Cell:
        if cells := self.spelled.get(column):
            return cells.values[int(cells.codes[row])]
        value = float(self.numbers[column, row])
        return "" if np.isnan(value) else as_cell(value)

    def line(self, row: int) -> int:
        return int(self.lines[row])

    def bends(self) -> tuple[tuple[int, int], ...]:
        """The rows and lines between which all other lines follow by even steps."""
        unbroken = self.line(-1) - self.line(0) == self.rows - 1
        rows = np.flatnonzero(np.diff(self.lines[: 0 if unbroken else None], 2)) + 1
        return (
            tuple((int(row), self.line(row)) for row in (0, *rows, self.rows - 1))
            if len(rows) < _MOST_BENDS
            else ()
        )

    def spot(self, row: int, column: int) -> Spot:
        name = (
            f"row {row + 1} ({self.line_word} {self.line(row)})"
            if self.line_word
            else f"row {self.line(row)}"
        )
        pointer = self.pointer(self.line(row) - 1, column) if self.pointer else None
        return Spot(name, label(self.cell(row, column))[:LONGEST_SHOWN], pointer)

    def doubt(
        self,
        code: str,
        reason: str,
        spot: Spot | None,
        readings: Readings,
        rewrite: str,
        rows: Sequence[int] = (),
    ) -> Doubt:
        """A table that came in a request has no upload to repeat, so `rewrite` is its only remedy."""
        choices = () if self.pointer else offered(self.options, readings)
        kept = tuple(rows) if len(rows) <= _MOST_DOUBTED_ROWS else ()
        return Doubt(code, reason, choices, rewrite, kept, spot.pointer if spot else None)

    def keep(self, rows: slice | NDArray[np.intp]) -> None:
        self.numbers = (
            self.numbers[:, rows] if isinstance(rows, slice) else self.numbers.take(rows, axis=1)
        )
        self.spelled = {
            column: Cells(cells.values, cells.codes[rows]) for column, cells in self.spelled.items()
        }
        self.offsets = {column: values[rows] for column, values in self.offsets.items()}
        self.remainders = {column: values[rows] for column, values in self.remainders.items()}
        self.lines = self.lines[rows]
