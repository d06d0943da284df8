"""A second table, read as the first one was. A row that cannot be is given a reason, and fails no other."""

from dataclasses import dataclass

import numpy as np

from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding, Reasons, Variable
from downslope.solvers.arrays import Array
from downslope.tables.doubts import refusal
from downslope.tables.names import NameIndex
from downslope.tables.table import Column, Table
from downslope.tables.values.cells import Cell
from downslope.tables.values.dates import write_date
from downslope.tables.values.numerals import CLOCKS
from downslope.wording import quoted


@dataclass(frozen=True, eq=False)
class NewTable:
    table: Table
    encoding: Encoding
    positions: list[int]
    """The column for each of the encoding's sources."""

    def __len__(self) -> int:
        return self.table.rows

    def encode(self, span: slice) -> tuple[Array, Reasons]:
        reasons: Reasons = {  # A whole row that only looks like a total can be predicted like any other.
            row - span.start: "may lack a field, so that its values stand in the wrong columns"
            for doubt in self.table.doubts
            for row in doubt.rows
            if span.start <= row < span.stop and np.isnan(self.table.numbers[row, -1])
        }
        columns = [
            _read(source, self.table.columns[at], self.table.numbers[span, at], reasons)
            for source, at in zip(self.encoding.sources, self.positions, strict=True)
        ]
        return self.encoding.expand(columns, reasons), reasons


def match_table(table: Table, encoding: Encoding, pointer: str) -> NewTable:
    """Refuses what would put every row in doubt, such as an open order of dates."""
    index = NameIndex([column.name for column in table.columns])
    positions = [index.find(source.name, pointer) for source in encoding.sources]
    for doubt in table.doubts:
        if not doubt.rows:
            raise refusal(doubt, pointer)
    for source, column in zip(encoding.sources, (table.columns[at] for at in positions), strict=True):
        for doubt in column.doubts:
            some_cells = doubt.code == "unusable_value" and (doubt.rows or doubt.choices)
            by_spelling = doubt.code == "ambiguous_value" and column.levels
            if not (some_cells or by_spelling or (doubt.code == "ambiguous_type" and source.type != "text")):
                raise refusal(doubt, pointer, is_feature=source.type == "text")
        if source.type == column.type == "number" and (unit := _unit(column)) and unit != _unit(source):
            raise InvalidInputError(
                f"Column {quoted(column.name)} is in {quoted(unit)}, and was not in the fit.",
                pointer,
                code="unusable_value",
                remedy="Write it as in the data that were fitted.",
            )
    return NewTable(table, encoding, positions)


def _unit(column: Column | Variable) -> str:
    notation = (column.convention or "").partition(" ")[2]
    return "" if notation in CLOCKS else notation


def _read(source: Variable, column: Column, values: Array, reasons: Reasons) -> Array:
    gaps = source.gaps if column.type == "number" else ()
    for row in np.flatnonzero(~np.isfinite(values) | np.isin(values, gaps)).tolist():
        reasons.setdefault(row, f"has no usable value for {quoted(source.name)}")
    if source.type == column.type and not source.levels:
        return values
    distinct, codes = np.unique(values, return_inverse=True)
    read, faults = np.full(len(distinct), np.nan), {}
    for code in np.flatnonzero(np.isfinite(distinct)).tolist():
        try:
            read[code] = source.read(_cell(column, float(distinct[code])))
        except ValueError as error:
            faults[code] = str(error)
    for row in np.flatnonzero(np.isin(codes, list(faults))).tolist():
        reasons.setdefault(row, faults[codes[row]])
    return read[codes]


def _cell(column: Column, value: float) -> Cell:
    if column.type == "text":
        return column.levels[int(value)]
    return write_date(value) if column.type == "date" else bool(value) if column.type == "boolean" else value
