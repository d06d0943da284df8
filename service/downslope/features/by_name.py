"""The recipe for a request that has `target` and perhaps `features`, in the place of a formula."""

import math
from dataclasses import replace
from functools import partial

from downslope.errors import InvalidInputError
from downslope.features.defaults import default_features, is_ones
from downslope.features.encoding import Encoding, Variable, safe_widths
from downslope.features.expressions import Part
from downslope.features.recipes import (
    TARGET,
    WEIGHTS,
    Named,
    Query,
    Recipe,
    Rows,
    as_category,
    conflict,
)
from downslope.features.source import Groups
from downslope.features.terms import Features, check_size
from downslope.tables.spellings import as_text
from downslope.tables.table import Column, Table
from downslope.tables.values.cells import read_cell
from downslope.wording import listed, quoted


def named_target(query: Query) -> Part:
    """Return the column that `target` names."""
    at = query.index.find(query.fields.target or "", TARGET)
    return Part((at,), query.table.columns[at].name)


def recipe_by_name(query: Query) -> Recipe:
    """Return the recipe in which each column is a feature, or a category with its indicators."""
    target = named_target(query)
    reserved = {target.column: TARGET} | query.weights
    if target.column in query.weights:
        reason = "The target cannot also be the weights. Name another column."
        raise InvalidInputError(reason, WEIGHTS, code="conflicting_fields")
    excluded = query.named("exclude", {})
    categories = query.named("categorical", reserved)
    table = as_text(query.table, categories)
    query = replace(query, table=table)

    left_out: dict[int, str] = {}
    chosen = query.named("features", reserved)
    if query.fields.features is None:
        defaults, left_out = default_features(query, target, categories, query.model.fit_intercept)
        chosen = dict.fromkeys(defaults, "/dataset")
    for field, named, wrong, fault in (
        ("exclude", excluded, excluded.keys() & chosen, "is also in features"),
        ("categorical", categories, categories.keys() - chosen, "is not among the features"),
    ):
        if wrong:
            name = quoted(table.columns[min(wrong)].name)
            others = [table.columns[at].name for at in named if at not in wrong]
            raise conflict(f"{name} {fault}", named[min(wrong)], field, others)

    def encode(rows: Rows) -> tuple[Features, Groups]:
        if not chosen:
            raise _no_features(table, left_out)
        variables = _variables(query, chosen, categories, rows)
        widths = safe_widths(table, chosen, target.columns)
        encoding = Encoding(tuple(variables.values()), widths=widths)
        _check_width(query, encoding, rows)
        return Features.of(encoding, query.model.fit_intercept), groups_of(table, variables, rows)

    return Recipe(table, target, reserved | chosen, encode, chosen, categories, left_out)


def _no_features(table: Table, left_out: dict[int, str]) -> InvalidInputError:
    advice = "Add a column."
    if left_out:
        reasons = [f"{quoted(table.columns[at].name)} ({why})" for at, why in left_out.items()]
        advice = f"Left out: {listed(reasons)}. Name them in features to use them anyway."
    reason = f"No feature is left to predict the target from. {advice}"
    return InvalidInputError(reason, "/dataset", code="no_features")


def _variables(query: Query, chosen: Named, categories: Named, rows: Rows) -> dict[int, Variable]:
    """Return each chosen column's variable. In a model with no constant, a category supplies it."""
    table = query.table
    has_constant = query.model.fit_intercept or any(
        is_ones(table, at) for at in chosen if at not in categories
    )
    variables = {}
    for at, pointer in chosen.items():
        column = table.columns[at]
        variable = Variable.of(column)
        # A level that only dropped rows have would be a column of zeros.
        if at in categories or (column.levels and not isinstance(rows, slice)):
            values = query.distinct(table.numbers[:, at][rows])
            if at in categories and column.levels and not column.ordered:
                values.sort(key=partial(_by_number, column))
            variable = as_category(variable, values)
        if variable.levels and not has_constant:
            variable = replace(variable, baselines=0)
            has_constant = True
        if not variable.feature_names:
            raise InvalidInputError(
                f"Column {quoted(column.name)} is {quoted(variable.levels[0])} in every row used, "
                "so there is nothing to compare it with. Leave it out of features.",
                pointer,
                code="single_level",
            )
        variables[at] = variable
    return variables


def _by_number(column: Column, code: float) -> float:
    """Return a key that sorts the levels that are numbers by value, and the others after them."""
    number = read_cell(column.levels[int(code)], "number", ".")
    return math.inf if number is None else number


def _check_width(query: Query, encoding: Encoding, rows: Rows) -> None:
    """Refuse a matrix that is past the limits, and name the category with the most levels."""
    widest = max(encoding.sources, key=lambda variable: len(variable.levels))
    cause = ""
    if len(widest.levels) > query.settings.max_columns + 1:
        cause = f" Column {quoted(widest.name)} has too many levels."
    elif widest.levels:
        cause = f" Column {quoted(widest.name)} has {len(widest.levels):,} levels."
    check_size(query.count(rows), len(encoding.feature_names), query.settings, "/dataset", cause)


def groups_of(table: Table, variables: dict[int, Variable], rows: Rows) -> Groups:
    """Return the features of these columns. Neighbouring columns of numbers share one group."""
    spans: list[list[int]] = []
    for at, variable in variables.items():
        follows = spans and spans[-1][-1] == at - 1
        if follows and not (variable.levels or variables[at - 1].levels):
            spans[-1].append(at)
        else:
            spans.append([at])

    groups = []
    for span in spans:
        columns = table.numbers.T[span[0] : span[-1] + 1]
        if not isinstance(rows, slice):
            columns = columns.compress(rows, axis=1)
        variable = variables[span[0]]
        if variable.type == "text":  # The table may have other levels, or another order.
            code_of = {level: code for code, level in enumerate(table.columns[span[0]].levels)}
            codes = tuple(code_of.get(level, -1) for level in variable.levels)
            variable = replace(variable, values=codes)
        groups.append(variable.expand(columns[0]) if variable.levels else columns.T)
    return tuple(groups)
