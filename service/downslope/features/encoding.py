"""How columns became features, kept so that new rows become features in the same way."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope.arrays import Array, Mask
from downslope.caching import cached_property
from downslope.errors import InvalidInputError
from downslope.features.expressions import Steps, evaluate
from downslope.tables.names import NameIndex
from downslope.tables.records import cell_pointer
from downslope.tables.table import OFFSETS, Column, ColumnType, Table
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
    """A variable is a column that features come from.

    A category gives an indicator for each of its `levels` but the baseline. Any other gives itself.
    """

    name: str
    type: ColumnType = "number"
    levels: tuple[str, ...] = ()
    convention: str | None = None
    values: tuple[float, ...] = ()
    """For a category that is not text, the number that each level stands for."""
    baselines: int = 1
    """How many of the first levels have no feature: 1, or 0 if it stands in for the intercept."""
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
        if not self.levels:
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels[self.baselines :]]

    def expand(self, values: Array) -> Array:
        """Return the features, as (rows, features). A text's values are indices into `levels`."""
        if not self.levels:
            return values[:, None]
        of_levels = np.array(self.values or range(len(self.levels)))[self.baselines :, None]
        return np.array(values == of_levels, dtype=np.float64).T

    def read(self, cell: Cell) -> float:
        """Return a cell's value, or raise a ValueError that finishes the sentence "The row ..."."""
        if is_missing(cell, self.type) and cell not in self.levels:
            name = quoted(self.name)
            raise ValueError(f"has no value for {name}. A prediction needs every feature")
        try:
            if self.type == "text":
                return self._code(label(cell))
            return self._number(cell, label(cell))
        except ValueError as fault:
            raise ValueError(
                f"has {quoted(label(cell))} for {quoted(self.name)}, {fault}"
            ) from None

    @property
    def unseen_level(self) -> str:
        """The words for a value that is none of the levels."""
        return f"a level that the fit has not seen. Use one of {quoted_list(self.levels)}"

    def _code(self, text: str) -> int:
        """Return the index of the level that a text spells, or else of the only one like it."""
        if text in self._codes:
            return self._codes[text]
        alike = self._codes_by_key.get(level_key(text), [])
        if len(alike) != 1:
            raise ValueError(self.unseen_level)
        return alike[0]

    def _number(self, cell: Cell, text: str) -> float:
        """Return the value of a cell of any type but text, if it can be read in just one way."""
        if self.sign and currency_of(text) not in ("", self.sign):
            raise ValueError(f"which was fitted in {quoted(self.sign)}")
        has_open_times = (self.convention or "").endswith("sixtieths")
        if has_open_times and ":" in text and clock_notation([text]) == "hours_minutes":
            raise ValueError(
                "whose fitted times may start with hours or with minutes. Write it as they are, "
                f"or fit again with read_as={self.name}:hours_minutes"
            )
        readings = self._readings(cell, text) - {None}
        value = readings.pop() if len(readings) == 1 else None
        if value in self.gaps:
            raise ValueError("which marked a gap in the fitted data")
        if self.levels and value not in self.values:
            raise ValueError(self.unseen_level)
        if readings:
            raise ValueError(f"which is ambiguous. Send {_EXPECTED[self.type]}")
        if value is None or not math.isfinite(value):
            raise ValueError(f"which cannot be used. Send {_EXPECTED[self.type]}")
        return value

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
        """Return what a cell means under each convention that the fitted data leave possible."""
        if self.convention in DAY_NUMBERS:
            number = read_cell(cell, "number", ".")
            if number is not None:
                return {days_of(np.array([number]), self.convention).item()}
        elif self.convention:
            return {read_cell(cell, self.type, self.convention)}
        if self.mark:
            number = read_cell(cell, "number", self.mark)
            if number is not None:
                return {number}
        if self.type == "number" and "," not in text:
            return {read_cell(cell, "number", ".")}
        if self.type == "date":
            return {read_cell(cell, "date", order) for order in usual_orders(text)}
        return {read_cell(cell, self.type, convention) for convention in CONVENTIONS[self.type]}


def unnamed_width(table: Table) -> int:
    """Return the last column's number if no column has a name of its own, and otherwise 0."""
    if all(re.fullmatch(r"column_\d+", column.name) for column in table.columns):
        return int(table.columns[-1].name.removeprefix("column_")[:9])
    return 0


def offsets_of(table: Table, positions: Iterable[int]) -> dict[int, Array]:
    """Return the UTC offsets of those of these columns that have any, by place in `positions`."""
    keys = [(table.columns[at].name, OFFSETS) for at in positions]
    return {place: table.extras[key] for place, key in enumerate(keys) if key in table.extras}


def safe_widths(table: Table, sources: Iterable[int], targets: Iterable[int]) -> tuple[int, ...]:
    """Return `Encoding.widths`. A second file may lack the target only if that moves no source."""
    width = unnamed_width(table)
    if not width:
        return ()
    return width, width - (min(targets) > max(sources))


@dataclass(frozen=True)
class Derived:
    """This is a formula's variable, with the steps that make it from the encoding's sources."""

    steps: Steps
    variable: Variable


@dataclass(frozen=True)
class Encoding:
    """An encoding turns the cells of a row into its features.

    It is stored in models and jobs, as its variables are. Add fields with defaults, change none.
    """

    sources: tuple[Variable, ...]
    """The columns that are read."""
    derived: tuple[Derived, ...] = ()
    """With a formula, the features come from these, and the sources are only read."""
    widths: tuple[int, ...] = ()
    """If the fitted file had no header, the numbers of columns that a second such file may have."""

    @classmethod
    def of_numbers(cls, names: Sequence[str]) -> Self:
        return cls(tuple(map(Variable, names)))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that the features come from."""
        return tuple(each.variable for each in self.derived) or self.sources

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for variable in self.variables for name in variable.feature_names)

    @cached_property
    def quantities(self) -> dict[int, ColumnType]:
        """The type of each feature that is no indicator, by its position."""
        of_features = (variable for variable in self.variables for _ in variable.feature_names)
        return {
            at: variable.type
            for at, variable in enumerate(of_features)
            if variable.type != "boolean" and not variable.levels
        }

    def encode(self, records: list[dict[str, Any]], pointer: str) -> Array:
        """Return the features, as (records, features). Keys that no source has are ignored."""
        values = np.empty((len(self.sources), len(records)))
        dates = [at for at, source in enumerate(self.sources) if source.type == "date"]
        offsets = {at: np.zeros(len(records)) for at in dates}
        for row, record in enumerate(records):
            for at, key in enumerate(self._keys(record)):
                cell = as_cell(record.get(key))
                if at in offsets:
                    offsets[at][row] = utc_offset(cell)
                try:
                    values[at, row] = self.sources[at].read(cell)
                except ValueError as error:
                    where = cell_pointer(pointer, row, key, record)
                    raise _unusable(row, str(error), where) from None
        return self._expand_or_refuse(list(values), offsets, pointer)

    def encode_numbers(self, x: Array, pointer: str) -> Array:
        """Return the features for rows of numbers, which with a formula are the sources' values."""
        count = len(self.feature_names)
        if self.derived:
            count = len(self.sources)
            if any(source.levels for source in self.sources):
                raise InvalidInputError("The formula has a column of text. Give records.", pointer)
        if x.shape[1] != count:
            raise InvalidInputError(
                f"Each row to predict has length {x.shape[1]}, and the fit has {count} features. "
                f"Give a list of rows with {count} numbers each, or give records.",
                pointer,
            )
        if self.derived:
            return self._expand_or_refuse(list(x.T), {}, pointer)
        return x

    def expand(
        self, columns: Sequence[Array], offsets: Mapping[int, Array], reasons: Reasons
    ) -> Array:
        """Return the features, as (rows, features), from the values of the sources.

        The rows for which a formula gives no usable value are added to `reasons`.
        """
        derived = [evaluate(each.steps, columns, offsets) for each in self.derived]
        for variable, values in zip(self.variables, derived, strict=False):
            usable = np.isfinite(values)
            fault = "no finite value"
            if variable.levels:
                usable = np.isin(values, variable.values)
                fault = variable.unseen_level
            add_reason(reasons, ~usable, f"has, for {quoted(variable.name)}, {fault}")
        pairs = zip(self.variables, derived or columns, strict=True)
        return np.vstack([variable.expand(values).T for variable, values in pairs]).T

    def _expand_or_refuse(
        self, columns: Sequence[Array], offsets: Mapping[int, Array], pointer: str
    ) -> Array:
        reasons: Reasons = {}
        x = self.expand(columns, offsets, reasons)
        if reasons:
            row = min(reasons)
            raise _unusable(row, reasons[row], f"{pointer}/{row}")
        return x

    def _keys(self, record: dict[str, Any]) -> list[str]:
        """Return each source's key in the record, allowing for case and padding."""
        keys = [source.name for source in self.sources]
        if all(key in record for key in keys):
            return keys
        spare = list(record.keys() - keys)
        index = NameIndex(spare)
        for at, key in enumerate(keys):
            matches = index.matches(key)
            if key not in record and len(matches) == 1:
                keys[at] = spare[matches[0]]
        return keys


def add_reason(reasons: Reasons, rows: Mask, reason: str) -> None:
    """Give this reason to those of the rows that have none yet."""
    for row in np.flatnonzero(rows).tolist():
        reasons.setdefault(row, reason)


def _unusable(row: int, reason: str, pointer: str) -> InvalidInputError:
    return InvalidInputError(f"Row {row + 1} to predict {reason}.", pointer, code="unusable_value")
