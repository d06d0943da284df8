"""What every reader produces: labelled columns whose types are still to be decided."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from downslope.tables.table import ColumnType, Floats, Spot
from downslope.tables.values.cells import Cell, Cells, as_cell, label

LONGEST_SHOWN = 200


@dataclass(eq=False)
class Grid:
    #: One for each column; "" where the header has none, and None for a file without a header.
    labels: list[str] | None
    #: Shape (columns, rows). The rows that belong to `spelled` columns are filled in when those are read.
    numbers: Floats
    spelled: dict[int, Cells] = field(default_factory=dict)
    #: The columns of `numbers` that hold something other than plain numbers.
    types: dict[int, ColumnType] = field(default_factory=dict)
    #: The line of the file, or row of the sheet, that each row came from.
    lines: NDArray[np.int64] | None = None
    line_word: str = "line"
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
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return int(self.numbers.shape[1])

    def cell(self, row: int, column: int) -> Cell:
        if cells := self.spelled.get(column):
            return cells.values[int(cells.codes[row])]
        value = float(self.numbers[column, row])
        return "" if np.isnan(value) else as_cell(value)

    def row_name(self, row: int) -> str:
        return f"row {row + 1}" + ("" if self.lines is None else f" ({self.line_word} {self.lines[row]})")

    def spot(self, row: int, column: int) -> Spot:
        pointer = self.pointer(row, column) if self.pointer else None
        return Spot(self.row_name(row), label(self.cell(row, column))[:LONGEST_SHOWN], pointer)

    def keep(self, rows: slice | NDArray[np.intp]) -> None:
        self.numbers = self.numbers[:, rows] if isinstance(rows, slice) else self.numbers.take(rows, axis=1)
        self.spelled = {column: Cells(cells.values, cells.codes[rows]) for column, cells in self.spelled.items()}
        self.lines = None if self.lines is None else self.lines[rows]
