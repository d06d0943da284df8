"""Decide whether a column holds numbers, dates, booleans or text, and in which convention they are written."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from downslope.tables.table import ColumnType, Floats
from downslope.tables.values.cells import CONVENTIONS, Cell, Cells, is_missing, read_cell, type_of
from downslope.tables.values.dates import needs_order, usual_orders
from downslope.tables.values.numerals import unit_of

_SAMPLE = 500
_FEW_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Readings:
    """The conventions that read the most cells of a column, each with its reading of every distinct value."""

    type: ColumnType
    by_convention: dict[str, Floats]

    @property
    def proven(self) -> str | None:
        """The convention, if the column allows only one."""
        return next(iter(self.by_convention)) if len(self.by_convention) == 1 else None

    def disputed(self) -> int | None:
        """The index of the first value on which the conventions disagree."""
        first, *others = self.by_convention.values()
        differs = np.zeros(len(first), dtype=bool)
        for other in others:
            differs |= (first != other) & ~(np.isnan(first) & np.isnan(other))
        return int(differs.argmax()) if differs.any() else None


def infer_type(cells: Cells) -> ColumnType:
    """The type of at least half of the cells, or of half of the distinct values.

    The second test keeps measurements numeric when most rows hold one word, such as "<LOD".
    """
    counts = cells.counts()
    used = np.flatnonzero(counts)
    sample = {
        int(index): cell
        for index in used[:: len(used) // _SAMPLE + 1]
        if not is_missing(cell := cells.values[index], "number")
    }
    types = {index: type_of(cell) for index, cell in sample.items()}
    if _share_a_unit([sample[index] for index in sample if types[index] == "text"], len(sample), len(cells.codes)):
        return "number"
    if "boolean" in types.values() and all(read_cell(cell, "boolean", "") is not None for cell in sample.values()):
        return "boolean"
    distinct = Counter(types.values())
    rows: Counter[ColumnType] = Counter()
    for index, kind in types.items():
        rows[kind] += int(counts[index])
    for kind in ("number", "date"):
        if 2 * rows[kind] >= rows.total() or (distinct[kind] > 2 and 2 * distinct[kind] >= distinct.total()):
            return kind
    return "text"


def read_column(cells: Cells, kind: ColumnType, given: str | None) -> Readings:
    """Read the distinct values in the given convention, or else in each that may be theirs. NaN marks those unread."""
    counts = cells.counts()

    def reading(convention: str) -> Floats:
        return np.array([read_cell(cell, kind, convention) for cell in cells.values], dtype=np.float64)

    if given:
        readings = {given: reading(given)}
    elif kind == "date" and not any(isinstance(cell, str) and needs_order(cell) for cell in cells.values):
        readings = dict.fromkeys(CONVENTIONS[kind], reading("ymd"))
    else:
        readings = {convention: reading(convention) for convention in _plausible(cells.values, kind)}
    read = {convention: counts[~np.isnan(values)].sum() for convention, values in readings.items()}
    best = Readings(kind, {key: values for key, values in readings.items() if read[key] == max(read.values())})
    if kind == "date" and (disputed := best.disputed()) is not None:
        orders = usual_orders(str(cells.values[disputed]))
        return Readings(kind, {key: values for key, values in best.by_convention.items() if key in orders})
    return best


def _plausible(values: list[Cell], kind: ColumnType) -> tuple[str, ...]:
    """The conventions worth a pass over all the values. A sample rules out those that cannot read most of them."""
    if len(values) <= _SAMPLE:
        return CONVENTIONS[kind]
    sample = values[:: len(values) // _SAMPLE]
    read = {key: sum(read_cell(cell, kind, key) is not None for cell in sample) for key in CONVENTIONS[kind]}
    return tuple(key for key in read if 2 * read[key] >= max(read.values()))


def _share_a_unit(words: list[Cell], distinct: int, rows: int) -> bool:
    """Whether the words are measurements, like "12.5 kg", and not a few categories, like "2 doors"."""
    units = Counter(unit for word in words if (unit := unit_of(str(word))))
    return bool(units) and 2 * max(units.values()) > distinct > min(_FEW_LEVELS, max(2, rows / 2))
