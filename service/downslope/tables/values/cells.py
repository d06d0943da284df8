"""This module reads one cell. Fitting and predicting both use it, so they cannot disagree."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
from numpy.typing import NDArray

from downslope.tables.table import WHOLE_NUMBERS, ColumnType, Floats
from downslope.tables.values.dates import DATE_ORDERS, days_since_epoch, read_date, write_date
from downslope.tables.values.numerals import (
    CLOCKS,
    DECIMAL_MARKS,
    read_clock,
    read_number,
    singular,
)

Cell = str | float | bool | date
"""A cell as the input has it. An empty one is the empty string."""

_SPREADSHEET_ERRORS = (
    "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! "
    "#NV #WERT! #ZAHL! #BEZUG! #VALEUR!"
)
MISSING = frozenset(
    ["", *rf"? NA N/A n/a NaN nan NaT <NA> NULL null \N {_SPREADSHEET_ERRORS}".split()]
)
"""The texts that mark a missing value in a column of any type."""
_MISSING_AMONG_VALUES = {
    *["none", "n.a.", "-nan", "-", "--", "–", "—", ".", "..", ":"],
    *map(str.lower, MISSING),
}
"""These mark a missing number or date, in any case. In text they may be levels: None, Na, -."""
_BOOLEANS = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
_INVISIBLE = "\0\ufeff\u200b\u200e\u200f"
_LONGEST_VALUE = 400
"""A longer cell is text, which bounds the time that the patterns spend on it."""

CONVENTIONS: dict[ColumnType, tuple[str, ...]] = {
    "number": DECIMAL_MARKS,
    "date": DATE_ORDERS,
    "boolean": ("",),
}
"""For each type, the ways of writing it that may give one cell different values."""


class Nested(str):
    """This text stands for a list or an object that is where a single value should be."""


@dataclass(frozen=True, eq=False)
class Cells:
    """These are a column's cells as written, kept so that each distinct one is read only once."""

    values: list[Cell]
    """The distinct cells. An index into this list is called a code."""
    codes: NDArray[np.intp]
    """The code of each row."""

    @classmethod
    def of(cls, raw: Iterable[object]) -> Self:
        """Return the cells of a column of Python values."""
        seen: dict[tuple[type, Cell], int] = {}  # The key has the type too, since True == 1.0.
        codes = [seen.setdefault((type(cell), cell), len(seen)) for cell in map(as_cell, raw)]
        return cls([cell for _, cell in seen], np.array(codes, dtype=np.intp))

    def at(self, row: int) -> Cell:
        return self.values[int(self.codes[row])]

    def counts(self) -> NDArray[np.intp]:
        """Return how many rows have each code. It is 0 if they have all been skipped."""
        return np.bincount(self.codes, minlength=len(self.values))

    def rows_with(self, codes: Sequence[int]) -> NDArray[np.intp]:
        """Return the rows that have any of these codes."""
        if not codes:
            return np.empty(0, np.intp)
        return np.flatnonzero(np.isin(self.codes, codes))

    def map(self, function: Callable[[Cell], float]) -> Floats:
        """Return `function` of each row's cell, calling it once for each distinct one."""
        return np.array(list(map(function, self.values)), np.float64)[self.codes]


def as_cell(raw: object) -> Cell:
    """Return whatever a file reader or a JSON parser produced as a tidy cell."""
    match raw:
        case Nested() | bool() | date():
            return raw
        case str():
            return tidy(raw)
        case None:
            return ""
        case float():
            return "NaN" if math.isnan(raw) else raw
        case int() if abs(raw) < WHOLE_NUMBERS:
            return float(raw)
        case int() if raw.bit_length() >= 1024:
            return math.inf
        case list():
            return Nested("[…]")
        case dict():
            return Nested("{…}")
        case _:  # A long whole number keeps all its digits as text, and is still read as a number.
            return tidy(str(raw))


def tidy(text: str) -> str:
    """Return the text trimmed, and with one spelling for each accent.

    Lone surrogates, which JSON allows, become question marks.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    return text.strip().strip(_INVISIBLE).strip()


def label(cell: Cell) -> str:
    """Return a cell as the text of a level or a name."""
    match cell:
        case str():
            return cell
        case bool():
            return str(cell).lower()
        case date():
            return write_date(days_since_epoch(cell))
        case _:
            return repr(cell).removesuffix(".0")


def is_missing(cell: Cell, kind: ColumnType) -> bool:
    """Return whether a cell marks a missing value in a column of this type."""
    return isinstance(cell, str) and (
        cell in MISSING or (kind != "text" and cell.lower() in _MISSING_AMONG_VALUES)
    )


def read_cell(cell: Cell, kind: ColumnType, convention: str) -> float | None:
    """Return a cell's value as a number, a date or a boolean, or None if it is not of that type.

    `convention` is a decimal mark, a date order, or "" if that is unknown. A notation may follow
    after a space, as in ", kg".
    """
    if isinstance(cell, date):
        return days_since_epoch(cell) if kind == "date" else None
    if isinstance(cell, bool):
        return float(cell) if kind == "boolean" else None
    if not isinstance(cell, str):
        return cell if kind == "number" or (kind == "boolean" and cell in (0, 1)) else None
    if len(cell) > _LONGEST_VALUE:
        return None
    if kind == "boolean":
        return _BOOLEANS.get(cell.lower())
    convention, _, notation = convention.partition(" ")
    if kind == "date":
        return read_date(cell, convention, notation)
    if notation in CLOCKS:
        return read_clock(cell, notation)
    if not convention and "," in cell:
        return None
    if notation:
        cell = singular(cell).removesuffix(notation).removeprefix(notation).strip()
    return read_number(cell, convention or ".")


def type_of(cell: Cell) -> ColumnType:
    """Return the first type that can read a cell in some convention, or else "text"."""
    # Most cells are this plain, and need no pattern.
    if isinstance(cell, str) and cell.isascii() and cell.replace(".", "", 1).isdigit():
        return "number"
    for kind, conventions in CONVENTIONS.items():
        if any(read_cell(cell, kind, convention) is not None for convention in conventions):
            return kind
    return "text"
