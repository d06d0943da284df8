"""A second table, read as the first one was. A row that cannot be is given a reason, and fails no other."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding, Reasons, Variable, offsets_of, unnamed_width
from downslope.tables.doubts import refusal
from downslope.tables.names import NameIndex
from downslope.tables.spellings import as_text
from downslope.tables.table import Column, Doubt, Table
from downslope.tables.values.cells import Cell
from downslope.tables.values.dates import utc_offset, write_date
from downslope.tables.values.numerals import CLOCKS
from downslope.wording import quoted, quoted_list

_SHIFTED = "may lack a field, so that its values stand in the wrong columns"


@dataclass(frozen=True, eq=False)
class NewTable:
    table: Table
    encoding: Encoding
    positions: list[int]
    """The column for each of the encoding's sources."""
    values: list[Array]
    """The numbers of each of those columns."""

    def __len__(self) -> int:
        return self.table.rows

    def lines(self, span: slice) -> Array:
        """Where each row stands in its file, or NaN if that was not kept."""
        rows = np.arange(*span.indices(len(self)))
        return np.asarray(
            np.interp(rows, *np.transpose(self.table.lines or [(0, np.nan)])).round(), np.float64
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What was skipped or shifted. A row that could not be read has its own reason."""
        said = [doubt.reason for doubt in self.table.doubts]
        notes, lines = (
            tuple(note for note in self.table.notes if note not in said),
            self.table.lines,
        )
        if lines and lines[-1][1] - lines[0][1] >= len(self):
            return (
                *notes,
                "Not every line is a row, as a blank one is not. The CSV's line tells which is which.",
            )
        return notes

    def encode(self, span: slice) -> tuple[Array, Reasons]:
        reasons: Reasons = {}
        for doubt in (
            self.table.doubts
        ):  # A whole row that only looks like a total can be predicted like any other.
            why = "has too many or too few fields" if doubt.blanked else _SHIFTED
            for row in doubt.rows:
                if span.start <= row < span.stop and np.isnan(self.table.numbers[row, -1]):
                    reasons.setdefault(row - span.start, why)
        offsets = {
            place: seconds[span]
            for place, seconds in offsets_of(self.table, self.positions).items()
        }
        columns = [self.table.columns[at] for at in self.positions]
        given = list(zip(self.encoding.sources, columns, self.values, strict=True))
        for place, (source, column, values) in enumerate(given):
            for row in _written_otherwise(source, column, values[span], span.start):
                reasons.setdefault(row, f"does not have {quoted(source.name)} {_as_fitted(source)}")
            if source.type == "date" and column.levels:
                by_level = np.array([utc_offset(level) for level in column.levels])
                offsets[place] = by_level[np.nan_to_num(values[span]).astype(int)]
        read = [_read(source, column, values[span], reasons) for source, column, values in given]
        return self.encoding.expand(read, offsets, reasons), reasons


def match_table(table: Table, encoding: Encoding, pointer: str) -> NewTable:
    """Find the fit's columns in a table, and refuse what would put every row in doubt.

    A decimal mark or an order of dates that the table leaves open is taken from the fit.
    """
    index = NameIndex([column.name for column in table.columns])
    positions = [index.find(source.name, pointer) for source in encoding.sources]
    pairs = zip(encoding.sources, positions, strict=True)
    table = as_text(table, [at for source, at in pairs if source.type == "text"])
    if encoding.widths and (width := unnamed_width(table)) not in (0, *encoding.widths):
        raise InvalidInputError(
            f"Without a header, columns are found by their place. This table has {width:,}, and the "
            f"fitted one had {encoding.widths[0]:,}.",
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
        convention = (source.convention or "").partition(" ")[0] or source.mark or ""
        values.append(table.extras.get((column.name, convention), table.numbers[:, at]))
        if (column.name, convention) in table.extras:
            open_doubts = (doubt for doubt in column.doubts if not _asks_convention(doubt))
            column = replace(column, doubts=tuple(open_doubts))
        for doubt in column.doubts:
            some_cells = doubt.code == "unusable_value" and (doubt.rows or doubt.choices)
            by_spelling = doubt.code == "ambiguous_value" and column.levels
            if not (
                some_cells
                or by_spelling
                or (doubt.code == "ambiguous_type" and source.type != "text")
            ):
                raise refusal(doubt, pointer, is_feature=source.type == "text")
        if source.type == column.type == "number":
            _check_unit(source, column, pointer)
    return NewTable(table, encoding, positions, values)


def _asks_convention(doubt: Doubt) -> bool:
    return any(choice.fix["upload"].keys() & {"decimal", "date_order"} for choice in doubt.choices)


def _check_unit(source: Variable, column: Column, pointer: str) -> None:
    fitted, given = ((each.convention or "").partition(" ")[2] for each in (source, column))
    remedy = "Write it as in the data that were fitted."
    if {fitted, given} == {"hours_minutes", "sixtieths"}:
        fault = "has times such as 12:30 in only one of the two tables, so they may start with hours or with minutes"
        remedy = f"Read that one with read_as={column.name}:hours_minutes, or with minutes_seconds in its place."
    elif given and given not in (fitted, *CLOCKS):
        fault = f"is in {quoted(given)}, and was not in the fit"
    elif len(column.signs) > 1:
        if source.sign == column.signs[0] or column.signs[1:] == (source.sign,):
            return
        fault = f"mixes {quoted_list(column.signs)}, and few of its values are {_as_fitted(source)}"
    elif column.signs and (unit := fitted or source.sign) not in ("", *column.signs):
        fault = f"is in {quoted(column.signs[0])}, and was fitted in {quoted(unit)}"
    else:
        return
    raise InvalidInputError(
        f"Column {quoted(column.name)} {fault}.", pointer, code="unusable_value", remedy=remedy
    )


def _as_fitted(source: Variable) -> str:
    return f"{f'in {quoted(source.sign)}' if source.sign else 'written plainly'}, as in the fit"


def _written_otherwise(source: Variable, column: Column, values: Array, start: int) -> list[int]:
    """In a column that mixes signs, the rows without that of the fit. A zero needs none."""
    if len(column.signs) < 2:
        return []
    mixed = next(doubt for doubt in column.doubts if doubt.code == "unusable_value")
    rarer = np.isin(np.arange(start, start + len(values)), mixed.rows)
    return np.flatnonzero(
        rarer if source.sign == column.signs[0] else ~rarer & (abs(values) > 0)
    ).tolist()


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
    return (
        write_date(value)
        if column.type == "date"
        else bool(value)
        if column.type == "boolean"
        else value
    )
