"""A draft is one column on its way from a grid into a table. The steps of `build` fill it in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.tables.doubts import Readings
from downslope.tables.grid import Grid
from downslope.tables.table import Column, Floats, Spot
from downslope.tables.values.cells import Cells
from downslope.tables.values.inference import Parsed


@dataclass(eq=False)
class Draft:
    """A draft joins a column of the grid to what has been found out about it so far."""

    grid: Grid
    position: int
    label: str | None
    """What the header says of the column, which may be "". It is None if there is no header."""
    column: Column
    form: str | None = None
    as_written: bool = False
    """Whether the column is text in which every spelling is a level of its own."""
    parsed: Parsed | None = None
    """The values of a spelled column that is not text."""
    unproven: Parsed | None = None
    """The values in every convention that is possible, if nothing in the file proves one."""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def numbers(self) -> Floats:
        """The column's numbers, of shape (rows,). Writing to them changes the grid."""
        numbers: Floats = self.grid.numbers[self.position]
        return numbers

    @property
    def is_spelled(self) -> bool:
        return self.position in self.grid.cells

    @property
    def cells(self) -> Cells:
        """The cells as they were written. Only a spelled column has them."""
        return self.grid.cells[self.position]

    def spot(self, row: int) -> Spot:
        return self.grid.spot(row, self.position)

    def first_spot(self, where: NDArray[np.bool_]) -> Spot:
        """Return the first of the column's cells for which `where` is true."""
        return self.spot(int(where.argmax()))

    def update(self, **fields: Any) -> None:
        """Set fields of `column`."""
        self.column = replace(self.column, **fields)

    def note(self, text: str) -> None:
        """Set the note that says how the column's values were reinterpreted."""
        self.update(notes=(text,))

    def doubt(
        self,
        code: str,
        reason: str,
        readings: Readings,
        rewrite: str = "",
        *,
        inline: str = "",
        spot: Spot | None = None,
        rows: Sequence[int] = (),
    ) -> None:
        """Add a doubt about some `rows` of the column, or by default about all of it.

        `rewrite` says how to change the data, and `inline` adds to that for records in a request.
        """
        if self.grid.pointer:
            rewrite = f"{rewrite} {inline}".strip()
        doubt = self.grid.doubt(code, reason, spot, readings, rewrite, rows)
        self.update(doubts=(*self.column.doubts, doubt))
