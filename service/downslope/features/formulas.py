"""The recipe for a formula: its variables, and the coding of the categories in its terms."""

import math
from dataclasses import replace
from itertools import combinations, product

from downslope import control
from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.features.encoding import Derived, Encoding, Variable, safe_widths
from downslope.features.expressions import Part
from downslope.features.formula_syntax import INTERCEPT, Parser, Terms
from downslope.features.recipes import (
    FORMULA,
    TARGET,
    Query,
    Recipe,
    Rows,
    as_category,
    bad_formula,
    values_of,
)
from downslope.features.source import Groups
from downslope.features.terms import Factor, Features, Term, check_size
from downslope.tables.spellings import as_text
from downslope.tables.table import Table
from downslope.wording import quoted, quoted_list

Coding = dict[Part, bool]
"""The parts of a product, each with whether it is a category that keeps its first level."""


def formula_target(query: Query) -> Part:
    """Return the left side of the query's formula."""
    return Parser(query).target


def recipe_by_formula(query: Query) -> Recipe:
    """Return the recipe in which each part of the formula is a derived variable."""
    if query.model.degree > 1:
        raise InvalidInputError(
            "A formula gives its own powers.",
            "/model/degree",
            code="conflicting_fields",
            remedy="Write poly(x, 2) in it, and leave model.degree out.",
        )
    query.named("exclude", {})  # A wrong name is an error even in a formula that has no dot.
    parser = Parser(query)
    target = parser.target
    terms = parser.terms()
    if not query.model.fit_intercept:
        terms.pop(INTERCEPT, None)
    parts = list(dict.fromkeys(part.base for term in terms.values() for part in term))
    if not parts:
        reason = "The formula has no term to predict the target from."
        raise bad_formula(reason, "Add one.", "no_features")
    if any(part.steps == target.steps for part in parts):
        reason = f"{quoted(target.name)} is on both sides of ~."
        raise bad_formula(reason, "Take it off the right.", "conflicting_fields")

    read = {at: FORMULA for part in parts for at in part.columns}
    used = read | dict.fromkeys(target.columns, TARGET) | query.weights
    categories = set(read)
    for part in parts:
        if not (part.categorical and part.is_column):
            categories.difference_update(part.columns)
    table = as_text(query.table, categories)

    def encode(rows: Rows) -> tuple[Features, Groups]:
        count = query.count(rows)
        check_size(count, len(parts), query.settings, FORMULA)
        copies = sum(not (part.is_column and isinstance(rows, slice)) for part in parts)
        control.reserve(8 * count * copies)
        values = {}
        variables = {}
        for part in parts:
            control.check()
            values[part] = values_of(part, table, rows)
            variables[part] = _variable(query, table, part, values[part])
        variables, products = _products(_codings(query, terms, variables, count), variables)

        places = {at: place for place, at in enumerate(read)}
        encoding = Encoding(
            tuple(Variable.of(table.columns[at]) for at in read),
            tuple(Derived(part.renumbered(places), variables[part]) for part in parts),
            safe_widths(table, read, target.columns),
        )
        features = Features(encoding, products, INTERCEPT in terms)
        control.reserve(8 * count * sum(len(each.levels) for each in encoding.variables))
        if not features.plain:
            control.reserve(8 * count * len(products))
        return features, tuple(variables[part].expand(values[part]) for part in parts)

    return Recipe(table, target, used, encode, read, categories, parser.left_out)


def _variable(query: Query, table: Table, part: Part, values: Array) -> Variable:
    """Return a part's variable. If it is a category, its reference level comes first."""
    variable = Variable(part.name)
    if part.is_column:
        column = table.columns[part.column]
        variable = Variable(part.name, column.type, column.levels)
    if not part.categorical:
        return variable

    distinct = [0.0, 1.0] if part.boolean else query.distinct(values)
    levels = as_category(variable, distinct).levels
    if len(levels) < 2:
        reason = (
            f"{quoted(part.name)} is {quoted(levels[0])} in every row used, so there is nothing "
            "to compare it with."
        )
        raise bad_formula(reason, "Leave it out.", "single_level")
    if part.reference is not None:
        if part.reference not in levels:
            reason = f"{quoted(part.name)} has no level {quoted(part.reference)} in the rows used."
            raise bad_formula(reason, f"Use one of {quoted_list(levels)}.")
        distinct.insert(0, distinct.pop(levels.index(part.reference)))
    return replace(as_category(variable, distinct), values=tuple(distinct))


def _codings(
    query: Query, terms: Terms, variables: dict[Part, Variable], rows: int
) -> list[Coding]:
    """Return the products that make up the terms, in the order written.

    As in patsy, a term spans all that it names, and repeats nothing that a simpler term spans.
    """
    spanned: set[frozenset[Part]] = set()
    codings = {}
    width = 0
    for key in sorted(terms, key=len):
        numeric = frozenset(part for part in key if not part.categorical)
        categories = [part for part in terms[key] if part.categorical]
        subsets = [
            subset
            for size in range(len(categories) + 1)
            for subset in combinations(categories, size)
            if numeric.union(subset) not in spanned
        ]
        spanned.update(map(numeric.union, subsets))
        if key == INTERCEPT:
            continue
        powers = math.prod(part.degree for part in numeric)
        for subset in subsets:
            width += powers * math.prod(len(variables[part].levels) - 1 for part in subset)
        check_size(rows, width, query.settings, FORMULA)
        control.check()
        codings[key] = _merged([dict.fromkeys(subset, False) for subset in subsets])
    return [
        {part: coding.get(part, False) for part in term if not part.categorical or part in coding}
        for key, term in terms.items()
        for coding in codings.get(key, ())
    ]


def _merged(codings: list[Coding]) -> list[Coding]:
    """Return fewer products that span the same columns.

    Take a product, and the same product times one more category without its first level. Together
    they span what that longer product spans if the category keeps all its levels.
    """
    while True:
        for short, long in combinations(codings, 2):
            if len(short.items() ^ long.items()) == 1:
                long.update(dict.fromkeys(long.keys() - short.keys(), True))
                codings.remove(short)
                break
        else:
            return codings


def _products(
    codings: list[Coding], variables: dict[Part, Variable]
) -> tuple[dict[Part, Variable], tuple[Term, ...]]:
    """Return the variables with the indicators that the codings need, and the matrix's terms."""
    with_first_level = {part for coding in codings for part in coding if coding[part]}
    coded = {}
    positions = {}
    start = 0
    for part, variable in variables.items():
        if part in with_first_level:
            variable = replace(variable, baselines=0)
        elif part.boolean:  # Its only indicator is the column itself.
            variable = Variable(part.name, "boolean")
        coded[part] = variable
        positions[part] = range(start, start + len(variable.feature_names))
        start = positions[part].stop

    def choices(part: Part, keeps_first_level: bool) -> list[Term]:
        """Return a part's powers, or its indicators."""
        features = positions[part.base]
        if part in with_first_level and not keeps_first_level:
            features = features[1:]
        return [(Factor(at),) * power for at in features for power in range(1, part.degree + 1)]

    terms = (
        sum(factors, ())
        for coding in codings
        for factors in product(*map(choices, coding, coding.values()))
    )
    return coded, tuple(dict.fromkeys(terms))
