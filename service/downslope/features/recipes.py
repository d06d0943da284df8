"""What a request asks of a table, and the recipe that answers it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from downslope.arrays import Array, Mask
from downslope.caching import cached_property
from downslope.errors import Fix, InvalidInputError
from downslope.features.encoding import Variable, offsets_of
from downslope.features.expressions import AS_WRITTEN, Part, evaluate
from downslope.features.source import Groups
from downslope.features.terms import Features
from downslope.schemas.datasets import Model, TableFields
from downslope.settings import Settings
from downslope.tables.names import NameIndex
from downslope.tables.table import WHOLE_NUMBERS, Column, Table
from downslope.tables.values.cells import Cell, label, read_cell
from downslope.tables.values.dates import write_date
from downslope.wording import quoted

TARGET = "/dataset/target"
WEIGHTS = "/dataset/weights"
FORMULA = "/dataset/formula"

Named = dict[int, str]
"""Columns by position, each with a pointer to the place in the request that names it."""
Rows = slice | Mask
"""The rows to use. All of them are a slice, so that the columns stay views of the table."""


@dataclass(frozen=True, eq=False)
class Query:
    """A query is a table, with the parts of a request that decide what is taken from it."""

    table: Table
    fields: TableFields
    model: Model
    settings: Settings
    cluster: str | None = None
    """The column that names the clusters for the standard errors. It is no default feature."""

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex([column.name for column in self.table.columns])

    @cached_property
    def weights(self) -> Named:
        """The column of weights, if there is one."""
        if self.fields.weights is None:
            return {}
        return {self.index.find(self.fields.weights, WEIGHTS): WEIGHTS}

    def named(self, field: Literal["features", "exclude", "categorical"], reserved: Named) -> Named:
        """Return the columns that a field lists, which must not be among the `reserved` ones."""
        names = getattr(self.fields, field) or ()
        found: Named = {}
        for number, name in enumerate(names):
            pointer = f"/dataset/{field}/{number}"
            at = self.index.find(name, pointer)
            if at in reserved or (at in found and field == "features"):
                roles = {TARGET: "the target", WEIGHTS: "the weights"}
                role = roles.get(reserved.get(at, ""), "a feature")
                others = [*names[:number], *names[number + 1 :]]
                raise conflict(f"{quoted(name)} is already {role}", pointer, field, others or None)
            found[at] = pointer
        return found

    def count(self, rows: Rows) -> int:
        """Return how many rows are used."""
        if isinstance(rows, slice):
            return self.table.rows
        return int(rows.sum())

    def distinct(self, values: Array) -> list[float]:
        """Return a category's sorted values, but no more than it takes to pass the limit."""
        return list(np.unique(values)[: self.settings.max_columns + 2].tolist())


@dataclass(frozen=True, eq=False)
class Recipe:
    """A recipe says which columns a fit uses, and how to encode them once its rows are known."""

    table: Table
    """The query's table, in which a category such as 0, 1, 3+ has become text."""
    target: Part
    used: Named
    """Every column that is read, with those of the target and the weights."""
    encode: Callable[[Rows], tuple[Features, Groups]]
    features: Collection[int] = ()
    """The columns that features are made from."""
    categories: Collection[int] = ()
    """The columns that are used only for their levels, and never as amounts."""
    left_out: dict[int, str] = field(default_factory=dict)
    """For each column that is no default feature, the reason."""


def conflict(fault: str, pointer: str, field: str, others: list[str] | None) -> InvalidInputError:
    """Return the error for a column that a field must not list. `others` may stay in the field."""
    return InvalidInputError(
        f"Column {fault}.",
        pointer,
        code="conflicting_fields",
        remedy=f"Take it out of {field}.",
        fix={"dataset": {field: others}},
    )


def remedy_for_text(column: Column, otherwise: str) -> tuple[str, Fix | None]:
    """Return the remedy and the fix for a column of text that stands where numbers are needed."""
    if any(read_cell(level, "number", ".") is None for level in column.levels):
        return otherwise, None
    form = f"{column.name}:number"
    return f"If they are amounts, read it with read_as={form}.", {"upload": {"read_as": [form]}}


def cell_of(column: Column | Variable, value: float) -> Cell:
    """Return the cell that one of a column's numbers stands for."""
    if column.type == "text":
        return column.levels[int(value)]
    if column.type == "date":
        return write_date(value)
    if column.type == "boolean":
        return bool(value)
    return value + 0.0  # Adding zero turns -0 into 0.


def as_category(variable: Variable, values: list[float]) -> Variable:
    """Return the variable as a category with one level for each of these distinct values."""
    levels = tuple(label(cell_of(variable, value)) for value in values)
    if variable.type == "text":
        return replace(variable, levels=levels)
    if max(map(abs, values)) >= WHOLE_NUMBERS:
        raise InvalidInputError(
            f"Column {quoted(variable.name)} has numbers of over 15 digits, and floats may have "
            "merged some of them.",
            "/dataset/categorical",
            code="too_many_digits",
            remedy="Send them as text, or read the file with this column in text_columns.",
            fix={"upload": {"text_columns": [variable.name]}},
        )
    return replace(variable, levels=levels, values=tuple(values))


def row_name(table: Table, rows: Rows, row: int) -> str:
    """Return one of the rows used in words, by its number in the whole table."""
    return f"row {np.arange(table.rows)[rows][row] + 1:,}"


def values_of(part: Part, table: Table, rows: Rows) -> Array:
    """Return a part's value in each row used, or refuse an expression that is undefined in one."""
    if part.is_column:
        return table.numbers[:, part.column][rows]
    offsets = offsets_of(table, range(len(table.columns)))
    for at in offsets.keys() & part.columns:
        if AS_WRITTEN in part.steps and np.isnan(offsets[at]).any():
            reason = f"The time zone of column {quoted(table.columns[at].name)} is not known here."
            raise bad_formula(
                reason, "Convert it to a zone such as Europe/Berlin.", "unusable_value"
            )
    values = evaluate(part.steps, list(table.numbers.T), offsets)[rows]
    undefined = np.flatnonzero(~np.isfinite(values))
    if len(undefined):
        row = undefined[0]
        cells = " and ".join(
            f"{quoted(table.columns[at].name)} is {table.numbers[:, at][rows][row]:g}"
            for at in part.columns
        )
        raise bad_formula(
            f"{quoted(part.name)} has no finite value in {row_name(table, rows, row)}, where "
            f"{cells} ({len(undefined):,} of {len(values):,} rows have none).",
            "Leave such rows out, or shift the values, as in log(x + 1).",
            "unusable_value",
        )
    return values


def bad_formula(reason: str, remedy: str = "", code: str = "invalid_formula") -> InvalidInputError:
    """Return an error that points at the formula."""
    return InvalidInputError(reason, FORMULA, code=code, remedy=remedy)
