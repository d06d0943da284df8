"""A second table, read as the fitted one was, in order to predict its rows.

A row that cannot be read so is given a reason, and fails no other row.
"""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Indices, Mask
from downslope.errors import InvalidInputError
from downslope.features.encoding import (
    Encoding,
    Reasons,
    Variable,
    add_reason,
    offsets_of,
    unnamed_width,
)
from downslope.features.recipes import cell_of
from downslope.tables.doubts import refusal
from downslope.tables.names import NameIndex
from downslope.tables.spellings import as_text
from downslope.tables.table import Column, Doubt, Table
from downslope.tables.values.dates import utc_offset
from downslope.tables.values.numerals import CLOCKS
from downslope.wording import quoted, quoted_list

_UNEVEN = "has too many or too few fields"
_SHIFTED = "may lack a field, so that its values stand in the wrong columns"


@dataclass(frozen=True, eq=False)
class NewTable:
    """This is a table in which the columns of a fit's encoding have been found."""

    table: Table
    encoding: Encoding
    positions: list[int]
    """The column for each of the encoding's sources."""
    values: list[Array]
    """The numbers of each of those columns."""

    def __len__(self) -> int:
        return self.table.rows

    def lines(self, span: slice) -> Array:
        """Return the line of the file on which each row stands, or NaN if that was not kept."""
        rows = np.arange(*span.indices(len(self)))
        known_rows, known_lines = np.transpose(self.table.lines or [(0, np.nan)])
        return np.asarray(np.interp(rows, known_rows, known_lines).round())

    @property
    def notes(self) -> list[str]:
        """What was skipped or shifted. A row that could not be read has its own reason."""
        said = [doubt.reason for doubt in self.table.doubts]
        notes = [note for note in self.table.notes if note not in said]
        lines = self.table.lines
        if lines and lines[-1][1] - lines[0][1] >= len(self):
            notes.append(
                "Not every line is a row, as a blank one is not. "
                "The CSV's line tells which is which."
            )
        return notes

    def encode(self, span: slice) -> tuple[Array, Reasons]:
        """Return the features of some consecutive rows, and the reasons for those with none."""
        table = self.table
        rows = np.arange(span.start, span.stop)
        reasons: Reasons = {}
        # A whole row that only looks like a total can be predicted like any other.
        for doubt in table.doubts:
            is_broken = np.isin(rows, doubt.rows) & np.isnan(table.numbers[span, -1])
            add_reason(reasons, is_broken, _UNEVEN if doubt.blanked else _SHIFTED)

        offsets = {at: seconds[span] for at, seconds in offsets_of(table, self.positions).items()}
        given = [
            (source, table.columns[at], values[span])
            for source, at, values in zip(
                self.encoding.sources, self.positions, self.values, strict=True
            )
        ]
        for at, (source, column, values) in enumerate(given):
            if len(column.signs) > 1:
                reason = f"does not have {quoted(source.name)} {_as_fitted(source)}"
                add_reason(reasons, _has_other_sign(source, column, values, rows), reason)
            if source.type == "date" and column.levels:
                by_level = np.array([utc_offset(level) for level in column.levels])
                offsets[at] = by_level[np.nan_to_num(values).astype(int)]
        columns = [_read(*each, reasons) for each in given]
        return self.encoding.expand(columns, offsets, reasons), reasons


def match_table(table: Table, encoding: Encoding, pointer: str) -> NewTable:
    """Find the fit's columns in a table, and refuse what would put every row in doubt.

    A decimal mark or an order of dates that the table leaves open is taken from the fit.
    """
    index = NameIndex([column.name for column in table.columns])
    positions = [index.find(source.name, pointer) for source in encoding.sources]
    pairs = zip(encoding.sources, positions, strict=True)
    table = as_text(table, [at for source, at in pairs if source.type == "text"])
    width = unnamed_width(table)
    if encoding.widths and width and width not in encoding.widths:
        raise InvalidInputError(
            f"Without a header, columns are found by their place. This table has {width:,}, and "
            f"the fitted one had {encoding.widths[0]:,}.",
            pointer,
            code="unusable_value",
            remedy="Give it the same columns, with NA for the target, or give both files a header.",
        )
    for doubt in table.doubts:
        if not doubt.rows:
            raise refusal(doubt, pointer)
    values = []
    for source, at in zip(encoding.sources, positions, strict=True):
        column = table.columns[at]
        key = column.name, (source.convention or "").partition(" ")[0] or source.mark or ""
        values.append(table.extras.get(key, table.numbers[:, at]))
        for doubt in column.doubts:
            is_answered = key in table.extras and _asks_convention(doubt)
            if not is_answered and _concerns_every_row(doubt, source, column):
                raise refusal(doubt, pointer, is_feature=source.type == "text")
        if source.type == column.type == "number":
            _check_unit(source, column, pointer)
    return NewTable(table, encoding, positions, values)


def _concerns_every_row(doubt: Doubt, source: Variable, column: Column) -> bool:
    """Return whether a doubt is neither about single cells nor settled by the fitted variable."""
    if doubt.code == "unusable_value":
        return not (doubt.rows or doubt.choices)
    if doubt.code == "ambiguous_value":
        return not column.levels
    return doubt.code != "ambiguous_type" or source.type == "text"


def _asks_convention(doubt: Doubt) -> bool:
    return any(choice.fix["upload"].keys() & {"decimal", "date_order"} for choice in doubt.choices)


def _check_unit(source: Variable, column: Column, pointer: str) -> None:
    """Refuse a column of numbers that is in another unit than the fitted one."""
    fitted = (source.convention or "").partition(" ")[2]
    given = (column.convention or "").partition(" ")[2]
    unit = fitted or source.sign
    remedy = "Write it as in the data that were fitted."
    if {fitted, given} == {"hours_minutes", "sixtieths"}:
        fault = (
            "has times such as 12:30 in only one of the two tables, so they may start with hours "
            "or with minutes"
        )
        remedy = (
            f"Read that one with read_as={column.name}:hours_minutes, or with minutes_seconds in "
            "its place."
        )
    elif given and given not in (fitted, *CLOCKS):
        fault = f"is in {quoted(given)}, and was not in the fit"
    elif len(column.signs) > 1:
        if source.sign == column.signs[0] or column.signs[1:] == (source.sign,):
            return
        fault = f"mixes {quoted_list(column.signs)}, and few of its values are {_as_fitted(source)}"
    elif column.signs and unit and unit not in column.signs:
        fault = f"is in {quoted(column.signs[0])}, and was fitted in {quoted(unit)}"
    else:
        return
    raise InvalidInputError(
        f"Column {quoted(column.name)} {fault}.", pointer, code="unusable_value", remedy=remedy
    )


def _as_fitted(source: Variable) -> str:
    if source.sign:
        return f"in {quoted(source.sign)}, as in the fit"
    return "written plainly, as in the fit"


def _has_other_sign(source: Variable, column: Column, values: Array, rows: Indices) -> Mask:
    """Return which rows of a column of mixed signs lack the fitted sign. A zero needs none."""
    mixed = next(doubt for doubt in column.doubts if doubt.code == "unusable_value")
    has_rarer_sign = np.isin(rows, mixed.rows)
    if source.sign == column.signs[0]:
        return has_rarer_sign
    return ~has_rarer_sign & (abs(values) > 0)


def _read(source: Variable, column: Column, values: Array, reasons: Reasons) -> Array:
    """Return a column's values as the fitted variable has them, and add the reasons for faults."""
    is_missing = ~np.isfinite(values)
    if column.type == "number":
        is_missing |= np.isin(values, source.gaps)
    add_reason(reasons, is_missing, f"has no usable value for {quoted(source.name)}")
    if source.type == column.type and not source.levels:
        return values

    distinct, codes = np.unique(values, return_inverse=True)
    read = np.full(len(distinct), np.nan)
    faults = {}
    for code in np.flatnonzero(np.isfinite(distinct)).tolist():
        try:
            read[code] = source.read(cell_of(column, float(distinct[code])))
        except ValueError as error:
            faults[code] = str(error)
    for row in np.flatnonzero(np.isin(codes, list(faults))).tolist():
        reasons.setdefault(row, faults[codes[row]])
    return read[codes]
