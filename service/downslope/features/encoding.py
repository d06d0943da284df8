"""How columns became features, kept so that new rows become features in the same way."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope.caching import cached_property
from downslope.errors import InvalidInputError
from downslope.features.expressions import Steps, evaluate
from downslope.tables.names import NameIndex
from downslope.tables.records import cell_pointer
from downslope.tables.table import OFFSETS, Column, ColumnType, Floats, Table
from downslope.tables.values.cells import CONVENTIONS, Cell, as_cell, is_missing, label, read_cell
from downslope.tables.values.dates import usual_orders, utc_offset
from downslope.tables.values.day_numbers import DAY_NUMBERS, days_of
from downslope.tables.values.levels import level_key
from downslope.tables.values.numerals import clock_notation, currency_of
from downslope.wording import quoted, quoted_list

_EXPECTED = {
    "number": "a finite JSON number",
    "date": "a date such as 2024-01-31",
    "boolean": "true or false",
}

Reasons = dict[int, str]
"""For each row that cannot be predicted, the end of the sentence "The row ..."."""


@dataclass(frozen=True)
class Variable:
    """A column that features come from. A category gives one for each of its `levels` but the baseline."""

    name: str
    type: ColumnType = "number"
    levels: tuple[str, ...] = ()
    convention: str | None = None
    values: tuple[float, ...] = ()
    """For a category that is not text, the number that each level stands for."""
    baselines: int = 1
    """How many of the first levels have no feature: 1, or 0 where the category stands in for the intercept."""
    gaps: tuple[float, ...] = ()
    """Numbers that stand for a missing value."""
    sign: str = ""
    """The currency sign, or "%", that the fitted values were written with."""
    mark: str | None = None
    """The decimal mark of the fitted file, where this column's own values did not need one."""

    @classmethod
    def of(cls, column: Column) -> Self:
        return cls(
            column.name,
            column.type,
            column.levels,
            column.convention,
            gaps=column.gaps,
            sign="".join(column.signs[:1]),
            mark=column.mark,
        )

    @property
    def feature_names(self) -> list[str]:
        return (
            [f"{self.name}={level}" for level in self.levels[self.baselines :]]
            if self.levels
            else [self.name]
        )

    def expand(self, values: Floats) -> Floats:
        """Shape (rows,) to (rows, features). A text column's values are indices into `levels`."""
        if not self.levels:
            return values[:, None]
        marks = np.array(self.values or range(len(self.levels)))[self.baselines :, None]
        return np.array(values == marks, dtype=np.float64).T

    def read(self, cell: Cell) -> float:
        """The cell's value, or a ValueError that finishes the sentence "The row ..."."""
        if is_missing(cell, self.type) and cell not in self.levels:
            raise ValueError(
                f"has no value for {quoted(self.name)}. A prediction needs every feature"
            )
        text = label(cell)
        if self.type == "text":
            if text in self._codes:
                return self._codes[text]
            if len(alike := self._codes_by_key.get(level_key(text), [])) == 1:
                return alike[0]
        elif self.sign and currency_of(text) not in ("", self.sign):
            raise ValueError(
                f"has {quoted(text)} for {quoted(self.name)}, which was fitted in {quoted(self.sign)}"
            )
        elif (
            ":" in text
            and (self.convention or "").endswith("sixtieths")
            and clock_notation([text]) == "hours_minutes"
        ):
            raise ValueError(
                f"has {quoted(text)} for {quoted(self.name)}, whose fitted times may start with hours or with minutes. "
                f"Write it as they are, or fit again with read_as={self.name}:hours_minutes"
            )
        else:
            readings = self._readings(cell, text) - {None}
            value = readings.pop() if len(readings) == 1 else None
            if value in self.gaps:
                raise ValueError(
                    f"has {quoted(text)} for {quoted(self.name)}, which marked a gap in the fitted data"
                )
            if value is not None and (
                value in self.values if self.levels else math.isfinite(value)
            ):
                return value
        if self.levels:
            advice = f"a level that the fit has not seen. Use one of {quoted_list(self.levels)}"
        else:
            advice = f"which {'is ambiguous' if readings else 'cannot be used'}. Send {_EXPECTED[self.type]}"
        raise ValueError(f"has {quoted(text)} for {quoted(self.name)}, {advice}")

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _codes_by_key(self) -> dict[str, list[int]]:
        codes: dict[str, list[int]] = {}
        for code, level in enumerate(self.levels):
            codes.setdefault(level_key(level), []).append(code)
        return codes

    def _readings(self, cell: Cell, text: str) -> set[float | None]:
        if self.convention in DAY_NUMBERS:
            if (number := read_cell(cell, "number", ".")) is not None:
                return {days_of(np.array([number]), self.convention).item()}
        elif self.convention:
            return {read_cell(cell, self.type, self.convention)}
        if self.mark and (number := read_cell(cell, "number", self.mark)) is not None:
            return {number}
        if self.type == "number" and "," not in text:
            return {read_cell(cell, "number", ".")}
        conventions = usual_orders(text) if self.type == "date" else CONVENTIONS[self.type]
        return {read_cell(cell, self.type, convention) for convention in conventions}


def unnamed_width(table: Table) -> int:
    """The place of the last column, if none has a name of its own, and otherwise 0."""
    places = [
        column.name.removeprefix("column_")
        for column in table.columns
        if column.name.startswith("column_")
    ]
    return (
        int(places[-1][:9])
        if len(places) == len(table.columns) and all(map(str.isdecimal, places))
        else 0
    )


def offsets_of(table: Table, positions: Iterable[int]) -> dict[int, Floats]:
    """Return the UTC offsets of those of these columns that have any, by place in `positions`."""
    keys = [(table.columns[at].name, OFFSETS) for at in positions]
    return {place: table.extras[key] for place, key in enumerate(keys) if key in table.extras}


def safe_widths(table: Table, sources: Iterable[int], targets: Iterable[int]) -> tuple[int, ...]:
    """A second file may lack the target only if that moves no source."""
    width = unnamed_width(table)
    return (width, width - (min(targets) > max(sources))) if width else ()


@dataclass(frozen=True)
class Derived:
    """A variable of a formula, and the steps that make it from the encoding's sources."""

    steps: Steps
    variable: Variable


@dataclass(frozen=True)
class Encoding:
    """Stored with each job's result, as are its variables: add fields with defaults, and change none."""

    sources: tuple[Variable, ...]
    derived: tuple[Derived, ...] = ()
    """With a formula, the features come from these, and the sources are only read."""

    widths: tuple[int, ...] = ()
    """If the fitted file had no header, the numbers of columns with which another has the sources in their places."""

    @classmethod
    def of_numbers(cls, names: Sequence[str]) -> Self:
        return cls(tuple(Variable(name) for name in names))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(each.variable for each in self.derived) or self.sources

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for source in self.variables for name in source.feature_names)

    @cached_property
    def quantities(self) -> dict[int, ColumnType]:
        """The type of each feature that is no indicator, by its position."""
        each = enumerate(source for source in self.variables for _ in source.feature_names)
        return {
            at: source.type for at, source in each if source.type != "boolean" and not source.levels
        }

    def encode(self, records: list[dict[str, Any]], pointer: str) -> Floats:
        """Shape (records, features). Keys that the fit did not use are ignored."""
        values = np.empty((len(self.sources), len(records)))
        offsets = {
            position: np.zeros(len(records))
            for position, source in enumerate(self.sources)
            if source.type == "date"
        }
        for row, record in enumerate(records):
            for position, (source, key) in enumerate(
                zip(self.sources, self._keys(record), strict=True)
            ):
                cell = as_cell(record.get(key))
                if position in offsets:
                    offsets[position][row] = utc_offset(cell)
                try:
                    values[position, row] = source.read(cell)
                except ValueError as error:
                    where = cell_pointer(pointer, row, key, record)
                    raise InvalidInputError(
                        f"Row {row + 1} to predict {error}.", where, code="unusable_value"
                    ) from None
        return self.expand_all(list(values), offsets, pointer)

    def expand_all(
        self, columns: Sequence[Floats], offsets: Mapping[int, Floats], pointer: str
    ) -> Floats:
        reasons: Reasons = {}
        x = self.expand(columns, offsets, reasons)
        for row, reason in sorted(reasons.items()):
            raise InvalidInputError(
                f"Row {row + 1} to predict {reason}.", f"{pointer}/{row}", code="unusable_value"
            )
        return x

    def expand(
        self, columns: Sequence[Floats], offsets: Mapping[int, Floats], reasons: Reasons
    ) -> Floats:
        """From the sources' values to shape (rows, features). Adds the rows for which a formula gives nothing."""
        values = [evaluate(each.steps, columns, offsets) for each in self.derived]
        for variable, column in zip(self.variables, values, strict=False):
            usable = np.isin(column, variable.values) if variable.levels else np.isfinite(column)
            fault = f"a level that the fit has not seen. Use one of {quoted_list(variable.levels)}"
            reason = f"has, for {quoted(variable.name)}, {fault if variable.levels else 'no finite value'}"
            for row in np.flatnonzero(~usable).tolist():
                reasons.setdefault(row, reason)
        pairs = zip(self.variables, values or columns, strict=True)
        return np.vstack([variable.expand(column).T for variable, column in pairs]).T

    def _keys(self, record: dict[str, Any]) -> list[str]:
        """Each source's key in the record, allowing for case and padding."""
        names = [source.name for source in self.sources]
        if all(name in record for name in names):
            return names
        spare = list(record.keys() - names)
        index = NameIndex(spare)
        return [
            spare[found[0]]
            if name not in record and len(found := index.matches(name)) == 1
            else name
            for name in names
        ]
