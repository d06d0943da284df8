"""What one cell means. Training and prediction both read cells here, so they cannot disagree."""

import json
import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
from numpy.typing import NDArray

from downslope.tables.table import WHOLE_NUMBERS, ColumnType
from downslope.tables.values.dates import DATE_ORDERS, days_since_epoch, read_date, write_date
from downslope.tables.values.numerals import (
    CLOCKS,
    DECIMAL_MARKS,
    read_clock,
    read_number,
    singular,
)

#: An empty cell is "".
Cell = str | float | bool | date

_SPREADSHEET_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #NV #WERT! #ZAHL! #BEZUG! #VALEUR!"
MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", r"\N"]
).union(_SPREADSHEET_ERRORS.split())
# These stand for a missing number or date, in any case, but may be real categories: None, Na, -.
_NO_VALUE = frozenset(["none", "n.a.", "-nan", "-", "--", "–", "—", ".", "..", ":"]).union(
    map(str.lower, MISSING)
)
_TRUTH = {"true": 1.0, "false": 0.0}
_INVISIBLE = "\0\ufeff\u200b\u200e\u200f"
_LONGEST_VALUE = 400

#: The ways in which each type can be written that may give one cell different values.
CONVENTIONS: dict[ColumnType, tuple[str, ...]] = {
    "number": DECIMAL_MARKS,
    "date": DATE_ORDERS,
    "boolean": ("",),
}


class Nested(str):
    """The start of a list or an object that stands where a single value should."""


@dataclass(frozen=True, eq=False)
class Cells:
    """A column as written: row i holds `values[codes[i]]`, so that each distinct value is read once."""

    values: list[Cell]
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, raw: Iterable[object]) -> Self:
        seen: dict[tuple[type, Cell], int] = {}  # Keyed by type too, since True == 1.0.
        codes = [seen.setdefault((type(cell), cell), len(seen)) for cell in map(as_cell, raw)]
        return cls([cell for _, cell in seen], np.array(codes, dtype=np.intp))

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.values))


def as_cell(raw: object) -> Cell:
    """Tidy whatever a file reader or a JSON parser produced."""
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
        case int():  # As text it keeps all its digits, and is still read as a number.
            return str(raw) if raw.bit_length() < 1024 else math.inf
        case list() | dict():
            return Nested("[…]" if isinstance(raw, list) else "{…}")
        case _:
            return tidy(str(raw))


def tidy(text: str) -> str:
    """Trim, and give accents one spelling. Lone surrogates, which JSON allows, become question marks."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    return text.strip().strip(_INVISIBLE).strip()


def label(cell: Cell) -> str:
    """A cell as a level or a name."""
    match cell:
        case str():
            return cell
        case bool():
            return json.dumps(cell)
        case date():
            return write_date(days_since_epoch(cell))
        case _:
            return repr(cell).removesuffix(".0")


def is_missing(cell: Cell, kind: ColumnType) -> bool:
    return isinstance(cell, str) and (
        cell in MISSING or (kind != "text" and cell.lower() in _NO_VALUE)
    )


def read_cell(cell: Cell, kind: ColumnType, convention: str) -> float | None:
    """The cell's value as a number, a date or a boolean, or None if it is not one.

    `convention` is a decimal mark or a date order. After a space it may have a notation: a unit, a clock or a century.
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
        return float(cell) if cell in ("0", "1") else _TRUTH.get(cell.lower())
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
    """The first type that can read the cell in some convention."""
    if (
        isinstance(cell, str) and cell.isascii() and cell.replace(".", "", 1).isdigit()
    ):  # Most cells are this plain.
        return "number"
    for kind, conventions in CONVENTIONS.items():
        if any(read_cell(cell, kind, convention) is not None for convention in conventions):
            return kind
    return "text"
