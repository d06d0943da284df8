"""This module decides a column's type, and finds the conventions in which it may be written."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downslope.schemas.tables import ReadOptions
from downslope.tables.table import ColumnType, Floats
from downslope.tables.values.cells import (
    CONVENTIONS,
    Cell,
    Cells,
    is_missing,
    label,
    read_cell,
    type_of,
)
from downslope.tables.values.dates import needs_order, usual_orders
from downslope.tables.values.numerals import CLOCKS, clock_notation, read_clock, unit_of

_SAMPLE = 500
"""About so many distinct cells decide a type, since trying every type on a cell is slow."""
_FEW_LEVELS = 12
"""Up to so many distinct cells such as "5 kg" and "500 g" may be the levels of a category."""


@dataclass(frozen=True, eq=False)
class Parsed:
    """These are the values of a spelled column, in each convention that reads the most cells."""

    type: ColumnType
    by_convention: dict[str, Floats]
    """The value of each distinct cell, or NaN if it is missing or cannot be read."""
    notation: str = ""
    """The unit, clock or century that the cells were read with."""

    @property
    def values(self) -> Floats:
        """The value of each distinct cell in the first convention."""
        return next(iter(self.by_convention.values()))

    @property
    def proven(self) -> str:
        """The convention if the column allows only one, and else the empty string."""
        first, *others = self.by_convention
        if others:
            return ""
        return first

    @property
    def convention(self) -> str | None:
        """What `read_cell` needs in order to read another cell of this column."""
        return f"{self.proven} {self.notation}".rstrip() or None

    def disputed(self) -> int | None:
        """Return the code of the first cell on which the conventions disagree, if any."""
        first, *others = self.by_convention.values()
        differs = np.zeros(len(first), dtype=bool)
        for other in others:
            differs |= (first != other) & ~(np.isnan(first) & np.isnan(other))
        if differs.any():
            return int(differs.argmax())
        return None

    def narrowed(self, conventions: Container[str]) -> "Parsed":
        """Return the values in only these conventions, or in all if it has none of them."""
        kept = {key: values for key, values in self.by_convention.items() if key in conventions}
        return Parsed(self.type, kept or self.by_convention, self.notation)

    def unreadable_rows(self, cells: Cells) -> NDArray[np.intp]:
        """Return the rows whose cell is neither a value of the column's type nor missing."""
        codes = np.flatnonzero(np.isnan(self.values)).tolist()
        return cells.rows_with(
            [code for code in codes if not is_missing(cells.values[code], self.type)]
        )


def read_values(cells: Cells, options: ReadOptions, form: str | None = None) -> Parsed | None:
    """Return the values of a column, or None if it is text. `form` is what `read_as` says of it."""
    if form and form.startswith(("years_from", "days_of")):
        return _parse(cells, "date", options.date_order, form)
    if form in CLOCKS:
        return _parse(cells, "number", None, form)

    counts = cells.counts()
    used = np.flatnonzero(counts)
    sampled = used[:: len(used) // _SAMPLE + 1].tolist()
    sample = {
        code: cell for code in sampled if not is_missing(cell := cells.values[code], "number")
    }
    types = {code: type_of(cell) for code, cell in sample.items()}
    words = [label(sample[code]) for code in sample if types[code] == "text"]
    if 2 * sum(read_clock(word, "") is not None for word in words) > len(sample):
        return _parse(cells, "number", None, clock_notation(map(label, cells.values)))

    is_number = bool(form)
    for unit, with_unit in Counter(filter(None, map(unit_of, words))).most_common(1):
        # A word before each number may name a thing, as in "Lot 12", unless it is like "EUR".
        names_things = words[0].startswith(unit) and not unit.isupper()
        # Two values give the same fit as numbers and as categories, so it takes three.
        if form or (2 < with_unit == len(sample) and not names_things):
            return _parse(cells, "number", options.decimal_mark, unit)
        # Many measurements in several units, such as "12.5 kg" and "80 g", are no category.
        is_number = 2 * with_unit > len(sample) > min(_FEW_LEVELS, max(2, len(cells.codes) / 2))

    kind = _commonest_type(sample, types, counts)
    if is_number or kind == "number":
        return _parse(cells, "number", options.decimal_mark)
    if kind == "date":
        return _parse(cells, kind, options.date_order)
    if kind == "boolean":
        return _parse(cells, kind, None)
    return None


def _commonest_type(
    sample: dict[int, Cell], types: dict[int, ColumnType], counts: NDArray[np.intp]
) -> ColumnType:
    """Return the type of at least half of the rows, or of half of the distinct cells.

    The second test keeps measurements numeric when most rows hold one word, such as "<LOD". All
    three arguments are indexed by code.
    """
    if "boolean" in types.values() and all(
        read_cell(cell, "boolean", "") is not None for cell in sample.values()
    ):
        return "boolean"
    distinct = Counter(types.values())
    rows: Counter[ColumnType] = Counter()
    for code, kind in types.items():
        rows[kind] += int(counts[code])
    for kind in ("number", "date"):
        if 2 * rows[kind] >= rows.total() or distinct[kind] >= max(3, distinct.total() / 2):
            return kind
    return "text"


def _parse(cells: Cells, kind: ColumnType, given: str | None, notation: str = "") -> Parsed:
    """Return the values in the `given` convention, or else in those that read the most rows."""

    def read_all(convention: str) -> Floats:
        convention = f"{convention} {notation}"
        return np.array([read_cell(cell, kind, convention) for cell in cells.values], np.float64)

    if given:
        return Parsed(kind, {given: read_all(given)}, notation)
    if notation in CLOCKS or (
        kind == "date"
        and not any(isinstance(cell, str) and needs_order(cell) for cell in cells.values)
    ):
        # Every convention would give the same values, so they are read once.
        return Parsed(kind, dict.fromkeys(CONVENTIONS[kind], read_all("")), notation)

    tried = {key: read_all(key) for key in _plausible_conventions(cells.values, kind, notation)}
    counts = cells.counts()
    rows_read = {key: counts[~np.isnan(values)].sum() for key, values in tried.items()}
    best = [key for key in tried if rows_read[key] == max(rows_read.values())]
    parsed = Parsed(kind, tried, notation).narrowed(best)
    if kind == "date" and (code := parsed.disputed()) is not None:
        return parsed.narrowed(usual_orders(str(cells.values[code])))
    return parsed


def _plausible_conventions(values: list[Cell], kind: ColumnType, notation: str) -> tuple[str, ...]:
    """Return the conventions that read enough of a sample to be worth a pass over all values."""
    if len(values) <= _SAMPLE:
        return CONVENTIONS[kind]
    sample = values[:: len(values) // _SAMPLE]
    cells_read = {
        key: sum(read_cell(cell, kind, f"{key} {notation}") is not None for cell in sample)
        for key in CONVENTIONS[kind]
    }
    return tuple(key for key in cells_read if 2 * cells_read[key] >= max(cells_read.values()))
