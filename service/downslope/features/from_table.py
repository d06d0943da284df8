"""The one way from a table to a `Source`: choose a recipe, check its columns, and follow it."""

import time
from collections import Counter

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.errors import InvalidInputError
from downslope.features.by_name import groups_of, named_target, recipe_by_name
from downslope.features.encoding import offsets_of
from downslope.features.expressions import Part
from downslope.features.missing_codes import ask_about_codes
from downslope.features.recipes import (
    FORMULA,
    TARGET,
    WEIGHTS,
    Query,
    Recipe,
    Rows,
    cell_of,
    remedy_for_text,
    row_name,
    values_of,
)
from downslope.features.source import Groups, Source
from downslope.features.targets import POSITIVE_CLASS, encode_target, find_class
from downslope.features.terms import Features
from downslope.schemas.datasets import Model
from downslope.schemas.replies import LeftOut, Notice
from downslope.tables.doubts import review
from downslope.tables.spellings import as_text
from downslope.tables.table import Column
from downslope.tables.values.cells import label
from downslope.wording import counted, listed, quoted


def from_table(query: Query, within: Mask | None = None, stored: Features | None = None) -> Source:
    """Return the source that a query asks for. Complete columns of numbers are not even read.

    `within` gives the rows to use, which must have no missing value in the columns used. `stored`
    has the features of an earlier fit of the same query, which are repeated and not questioned.
    """
    recipe = _recipe(query, stored)
    table = recipe.table
    notes: tuple[str, ...] = ()
    if not stored:
        for at, pointer in recipe.used.items():
            _check_type(table.columns[at], pointer, query.model)
            _check_cells(table.columns[at], pointer, query.fields.missing)
        notes = review(table, recipe.used, recipe.features, recipe.categories)
    rows, why_dropped = _complete_rows(recipe, within)
    if not stored:
        ask_about_codes(query, recipe, rows)

    y, classes = _target(recipe, rows, query.model)
    if recipe.target.reference is not None and not stored:
        y, classes = _with_baseline(recipe.target, y, classes, query.model)
    features, groups = recipe.encode(rows)
    weights = _weights(query, rows)

    notices = [Notice(code="doubtful_values", message=note) for note in notes]
    if len(y) < table.rows:
        notices.insert(0, Notice(code="rows_dropped", message=why_dropped))
    return Source(
        rows=len(y),
        features=features,
        arrays=lambda: (groups, y, weights),
        target=recipe.target.name,
        classes=classes,
        notices=tuple(notices),
        table=query.table,
        kept=None if isinstance(rows, slice) else rows,
        rows_dropped=table.rows - len(y),
        left_out=tuple(
            LeftOut(name=table.columns[at].name, reason=reason)
            for at, reason in recipe.left_out.items()
            if at not in recipe.used
        ),
    )


def _recipe(query: Query, stored: Features | None) -> Recipe:
    if query.fields.formula is None:
        if stored:
            return _recipe_as_before(query, named_target(query), stored)
        return recipe_by_name(query)

    # The parser takes a second to import, which does not count against the time limit.
    began = time.monotonic()
    from downslope.features.formulas import formula_target, recipe_by_formula

    control.extend(time.monotonic() - began)
    if stored:
        return _recipe_as_before(query, formula_target(query), stored)
    return recipe_by_formula(query)


def _recipe_as_before(query: Query, target: Part, features: Features) -> Recipe:
    """Return the recipe of an earlier fit, whatever its request would mean today."""
    encoding = features.encoding
    variables = {query.index.find(variable.name): variable for variable in encoding.sources}
    table = as_text(query.table, [at for at in variables if variables[at].type == "text"])
    used = dict.fromkeys([*variables, *target.columns], "/dataset")
    used |= query.named("features", {}) | query.weights

    def encode(rows: Rows) -> tuple[Features, Groups]:
        if not encoding.derived:
            return features, groups_of(table, variables, rows)
        control.reserve(16 * query.count(rows) * len(encoding.feature_names))
        columns = [table.numbers[:, at][rows] for at in variables]
        offsets = {place: seconds[rows] for place, seconds in offsets_of(table, variables).items()}
        return features, (encoding.expand(columns, offsets, {}),)

    return Recipe(table, target, used, encode)


def _check_type(column: Column, pointer: str, model: Model) -> None:
    """Refuse a target or weights of a type that they cannot have. A feature can have any."""
    if pointer not in (TARGET, WEIGHTS) or column.type in ("number", "boolean"):
        return
    is_classes = model.family.two_classes and column.levels
    if pointer == TARGET and (column.type == "date" or is_classes):
        return
    reason = f"Column {quoted(column.name)} holds {column.type} values"
    if column.levels:
        reason += f", such as {quoted(column.levels[0])}"
    remedy, fix = remedy_for_text(column, "Name a numeric column.")
    if pointer == TARGET and len(column.levels) == 2:
        remedy += ' For two classes, set model.loss to "logistic".'
        fix = {"model": {"loss": "logistic"}}
    raise InvalidInputError(f"{reason}.", pointer, code="wrong_column_type", remedy=remedy, fix=fix)


def _check_cells(column: Column, pointer: str, missing: str) -> None:
    """Refuse negative weights, and missing values unless their rows may be dropped."""
    spot = column.first_missing
    if missing == "error" and column.missing and spot:
        raise InvalidInputError(
            f"Column {quoted(column.name)} has {counted(column.missing, 'missing value')}, "
            f"the first in {spot.row}.",
            spot.pointer or pointer,
            code="missing_values",
            remedy='Fill them in, or set missing to "drop".',
            fix={"dataset": {"missing": "drop"}},
        )
    spot = column.first_negative
    if pointer == WEIGHTS and spot:
        raise InvalidInputError(
            f"Column {quoted(column.name)} has the weight {spot.value} in {spot.row}. "
            "Weights must be zero or more.",
            spot.pointer or pointer,
            code="unusable_value",
        )


def _complete_rows(recipe: Recipe, within: Mask | None) -> tuple[Rows, str]:
    """Return the rows that have a value in every column used, and a sentence about the others."""
    table = recipe.table
    if within is not None:
        cost = f"{(~within).sum():,} of {table.rows:,} rows"
        return within, f"Missing values in some candidate's columns cost {cost}."
    missing = Counter({at: table.columns[at].missing for at in recipe.used})
    complete = np.ones(table.rows, dtype=bool)
    counts = []
    for at, count in missing.most_common():
        if count:
            complete &= ~np.isnan(table.numbers[:, at])
            counts.append(f"{count:,} in {quoted(table.columns[at].name)}")
    if not counts:
        return slice(None), ""
    if not complete.any():
        raise InvalidInputError(
            f"Every row has a missing value: {listed(counts)}. "
            "Name features that leave the emptiest columns out.",
            "/dataset",
            code="missing_values",
        )
    dropped = (~complete).sum()
    verb = "was" if dropped == 1 else "were"
    summary = f"{dropped:,} of {table.rows:,} rows {verb} dropped for missing values"
    return complete, f"{summary}: {listed(counts)}."


def _target(recipe: Recipe, rows: Rows, model: Model) -> tuple[Array, tuple[str, ...]]:
    """Return y and, for a family of two classes, the classes that 0 and 1 stand for."""
    target = recipe.target
    column = Column(target.name, "number")
    if target.is_column:
        column = recipe.table.columns[target.column]

    def place(row: int) -> tuple[str, str]:
        where = row_name(recipe.table, rows, row)
        if target.is_column:
            return f"{where} of column {quoted(column.name)}", TARGET
        return f"{where} of {quoted(column.name)}", FORMULA

    def name_of(value: float) -> str:
        return label(cell_of(column, value))

    values = values_of(target, recipe.table, rows)
    ordered = column.ordered or not column.levels
    return encode_target(values, model, place, name_of, ordered=ordered)


def _with_baseline(
    target: Part, y: Array, classes: tuple[str, ...], model: Model
) -> tuple[Array, tuple[str, ...]]:
    """Return y and its classes such that the level in C(y, level) is the baseline, and so is 0."""
    if not classes:
        raise InvalidInputError(
            f"The formula gives {quoted(target.name)} a baseline class, and the {model.loss} loss "
            "has no classes.",
            FORMULA,
            code="conflicting_fields",
            remedy='Set model.loss to "logistic", or write the target without C(...).',
            fix={"model": {"loss": "logistic"}},
        )
    if find_class(classes, target.reference or "", FORMULA) == classes[0]:
        return y, classes
    if model.positive_class is not None:
        raise InvalidInputError(
            f"The formula makes {quoted(classes[1])} the baseline class, and positive_class makes "
            "it the positive one.",
            POSITIVE_CLASS,
            code="conflicting_fields",
            remedy="Leave positive_class out, or write the target without C(...).",
            fix={"model": {"positive_class": None}},
        )
    return 1 - y, classes[::-1]


def _weights(query: Query, rows: Rows) -> Array | None:
    if not query.weights:
        return None
    [at] = query.weights
    weights = query.table.numbers[:, at][rows]
    if not weights.any():
        name = quoted(query.table.columns[at].name)
        reason = f"Every weight in column {name} is zero. At least one must be positive."
        raise InvalidInputError(reason, WEIGHTS, code="unusable_value")
    return weights
