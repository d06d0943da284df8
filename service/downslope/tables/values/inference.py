"""Decide whether a column holds numbers, dates, booleans or text, and in which convention they are written."""

from collections import Counter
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
_FEW_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Values:
    """The conventions that read the most cells of a column, each with its reading of every distinct value."""

    type: ColumnType
    by_convention: dict[str, Floats]
    #: The unit, clock or century that the cells were read with.
    notation: str = ""

    @property
    def values(self) -> Floats:
        return next(iter(self.by_convention.values()))

    @property
    def convention(self) -> str | None:
        """What `read_cell` needs to read another cell of this column."""
        return f"{self.proven or ''} {self.notation}".rstrip() or None

    @property
    def proven(self) -> str | None:
        """The convention, if the column allows only one."""
        return (next(iter(self.by_convention)) or None) if len(self.by_convention) == 1 else None

    def disputed(self) -> int | None:
        """The index of the first value on which the conventions disagree."""
        first, *others = self.by_convention.values()
        differs = np.zeros(len(first), dtype=bool)
        for other in others:
            differs |= (first != other) & ~(np.isnan(first) & np.isnan(other))
        return int(differs.argmax()) if differs.any() else None


def read_values(cells: Cells, options: ReadOptions, form: str | None = None) -> Values | None:
    """None for a column of text. `form` is what `read_as` says of the column."""
    counts = cells.counts()
    used = np.flatnonzero(counts)
    sampled = used[:: len(used) // _SAMPLE + 1].tolist()
    sample = {
        index: cell for index in sampled if not is_missing(cell := cells.values[index], "number")
    }
    types = {index: type_of(cell) for index, cell in sample.items()}
    words = [label(sample[index]) for index in sample if types[index] == "text"]
    units = Counter(map(unit_of, words))
    unit, with_unit = max(
        units.items(), key=lambda item: (item[0] is not None, item[1]), default=(None, 0)
    )
    mark = options.decimal_mark

    if form and form.startswith(("years_from", "days_of")):
        return _read(cells, "date", options.date_order, form)
    if form in CLOCKS or 2 * sum(read_clock(word, "") is not None for word in words) > len(sample):
        return _read(
            cells,
            "number",
            None,
            form if form in CLOCKS else clock_notation(list(map(label, cells.values))),
        )
    # A word before each number may name a thing, as in "Lot 12", and two values are the same fit as two categories.
    if unit and (
        form or (2 < with_unit == len(sample) and (not words[0].startswith(unit) or unit.isupper()))
    ):
        return _read(cells, "number", mark, unit)
    # Measurements in several units, such as "12.5 kg" and "80 g", are not a few categories.
    measured = unit and 2 * with_unit > len(sample) > min(_FEW_LEVELS, max(2, len(cells.codes) / 2))
    kind = "number" if form or measured else _commonest_type(sample, types, counts)
    return (
        None
        if kind == "text"
        else _read(cells, kind, {"number": mark, "date": options.date_order}.get(kind))
    )


def _commonest_type(
    sample: dict[int, Cell], types: dict[int, ColumnType], counts: NDArray[np.intp]
) -> ColumnType:
    """The type of at least half of the cells, or of half of the distinct values.

    The second test keeps measurements numeric when most rows hold one word, such as "<LOD".
    """
    if "boolean" in types.values() and all(
        read_cell(cell, "boolean", "") is not None for cell in sample.values()
    ):
        return "boolean"
    distinct = Counter(types.values())
    rows: Counter[ColumnType] = Counter()
    for index, kind in types.items():
        rows[kind] += int(counts[index])
    for kind in ("number", "date"):
        if 2 * rows[kind] >= rows.total() or (
            distinct[kind] > 2 and 2 * distinct[kind] >= distinct.total()
        ):
            return kind
    return "text"


def _read(cells: Cells, kind: ColumnType, given: str | None, notation: str = "") -> Values:
    """Read the distinct values in the given convention, or else in each that may be theirs. NaN marks those unread."""
    counts = cells.counts()

    def reading(convention: str) -> Floats:
        convention = f"{convention} {notation}".rstrip()
        return np.array(
            [read_cell(cell, kind, convention) for cell in cells.values], dtype=np.float64
        )

    if given:
        readings = {given: reading(given)}
    elif notation in CLOCKS or (
        kind == "date"
        and not any(isinstance(cell, str) and needs_order(cell) for cell in cells.values)
    ):
        readings = dict.fromkeys(CONVENTIONS[kind], reading(CONVENTIONS[kind][0]))
    else:
        readings = {
            convention: reading(convention)
            for convention in _plausible(cells.values, kind, notation)
        }
    read = {convention: counts[~np.isnan(values)].sum() for convention, values in readings.items()}
    best = Values(
        kind,
        {key: values for key, values in readings.items() if read[key] == max(read.values())},
        notation,
    )
    if kind == "date" and (disputed := best.disputed()) is not None:
        orders = usual_orders(str(cells.values[disputed]))
        return Values(
            kind,
            {key: values for key, values in best.by_convention.items() if key in orders},
            notation,
        )
    return best


def _plausible(values: list[Cell], kind: ColumnType, notation: str) -> tuple[str, ...]:
    """The conventions worth a pass over all the values. A sample rules out those that cannot read most of them."""
    if len(values) <= _SAMPLE:
        return CONVENTIONS[kind]
    sample = values[:: len(values) // _SAMPLE]
    read = {
        key: sum(read_cell(cell, kind, f"{key} {notation}") is not None for cell in sample)
        for key in CONVENTIONS[kind]
    }
    return tuple(key for key in read if 2 * read[key] >= max(read.values()))
