"""From a table and a formula to the arrays and the terms of a fit."""

import math
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.errors import InvalidInputError
from downslope.features import selection
from downslope.features.encoding import Derived, Encoding, Variable, offsets_of, safe_widths
from downslope.features.expressions import AS_WRITTEN, evaluate
from downslope.features.formula_syntax import POINTER, Part, Reader, Terms, wrong
from downslope.features.missing_codes import ask_about_codes
from downslope.features.selection import TARGET, WEIGHTS, Rows, Selection
from downslope.features.targets import POSITIVE_CLASS, encode_target, find_class
from downslope.features.terms import Factor, Features, check_size
from downslope.schemas.datasets import Model, TableFields
from downslope.settings import Settings
from downslope.tables.doubts import review
from downslope.tables.names import NameIndex
from downslope.tables.spellings import as_text
from downslope.tables.table import Table
from downslope.wording import quoted, quoted_list

Coding = dict[Part, bool]
"""Categories, and for each whether it keeps its first level."""


def select_by_formula(
    table: Table,
    fields: TableFields,
    model: Model,
    settings: Settings,
    within: Mask | None = None,
    *,
    cluster: str | None = None,
    settled: Features | None = None,
) -> tuple[Selection, Features]:
    """Return the arrays and the terms. `settled` has the terms of an earlier fit, to repeat."""
    if model.degree > 1:
        reason, remedy = (
            "A formula gives its own powers.",
            "Write poly(x, 2) in it, and leave model.degree out.",
        )
        raise InvalidInputError(reason, "/model/degree", code="conflicting_fields", remedy=remedy)
    index = NameIndex([column.name for column in table.columns])
    reserved = {} if fields.weights is None else {index.find(fields.weights, WEIGHTS): WEIGHTS}
    categories = selection.named(index, fields.categorical, "categorical", reserved)
    selection.named(index, fields.exclude, "exclude", {})
    reasons: dict[int, str] = {}

    def others(target: Part) -> list[int]:
        taken = {*reserved, *_columns(target)}
        reasons.update(
            selection.not_features(
                table, fields, _columns(target)[0], taken, categories, True, cluster
            )
        )
        return [at for at in range(len(table.columns)) if at not in taken and at not in reasons]

    reader = Reader(table.columns, index, frozenset(categories), others, settings.max_columns)
    target, terms = reader.read(fields.formula or "", target_only=settled is not None)
    if settled:
        return _repeat(table, target, model, settled.encoding, reserved), settled
    if not model.fit_intercept:
        terms.pop(frozenset(), None)
    parts = list(dict.fromkeys(replace(part, degree=1) for term in terms.values() for part in term))
    if not parts:
        raise wrong(
            "The formula has no term to predict the target from.", "Add one.", "no_features"
        )
    if any(part.steps == target.steps for part in parts):
        raise wrong(
            f"{quoted(target.name)} is on both sides of ~.",
            "Take it off the right.",
            "conflicting_fields",
        )
    read = list(dict.fromkeys(at for part in parts for at in _columns(part)))
    used = dict.fromkeys(read, POINTER) | dict.fromkeys(_columns(target), TARGET) | reserved
    as_levels = {
        at for part in parts if part.categorical and len(part.steps) == 1 for at in _columns(part)
    }
    computed = {
        at for part in parts if len(part.steps) > 1 or not part.categorical for at in _columns(part)
    }
    amounts = {at: used[at] for at in used if at in computed or at not in as_levels}
    table = as_text(table, used.keys() - amounts.keys())
    for at, pointer in used.items():
        selection.check_usable(table.columns[at], pointer, fields.missing, model.family)
    cautions = review(table, used, read, as_levels)
    rows, because = selection.complete_rows(table, list(used), within)
    ask_about_codes(table, fields, amounts, rows)
    y, classes = _target(target, table, rows, model)
    if target.reference is not None:
        y, classes = _from_reference(target, y, classes, model)

    check_size(len(y), len(parts), settings, POINTER)
    control.reserve(
        8 * len(y) * sum(len(part.steps) > 1 or not isinstance(rows, slice) for part in parts)
    )
    values, variables = {}, {}
    for part in parts:
        control.check()
        values[part] = _values(part, table, rows)
        variables[part] = _variable(part, table, values[part], settings)
    coded = _coded(terms, variables, len(y), settings)
    whole = {part for _, coding in coded for part, keeps_first in coding.items() if keeps_first}
    for part, variable in variables.items():
        if part in whole:
            variables[part] = replace(variable, baselines=0)
        elif part.boolean:  # Its only indicator is the column itself.
            variables[part] = Variable(part.name, "boolean")
    widths = [len(each.feature_names) for each in variables.values()]
    starts = dict(zip(parts, np.cumsum([0, *widths]).tolist(), strict=False))

    def choices(part: Part, coding: Coding) -> list[tuple[Factor, ...]]:
        start = starts[replace(part, degree=1)]
        if not part.categorical:
            return [(Factor(start),) * power for power in range(1, part.degree + 1)]
        first = int(part in whole and not coding[part])
        return [
            (Factor(start + level),) for level in range(first, len(variables[part].feature_names))
        ]

    products = (
        sum(each, ())
        for term, coding in coded
        for each in product(*(choices(p, coding) for p in term))
    )
    place = {at: number for number, at in enumerate(read)}
    encoding = Encoding(
        tuple(Variable.of(table.columns[at]) for at in read),
        tuple(
            Derived(
                tuple(place[step] if isinstance(step, int) else step for step in part.steps),
                variables[part],
            )
            for part in parts
        ),
        safe_widths(table, read, _columns(target)),
    )
    features = Features(encoding, tuple(dict.fromkeys(products)), frozenset() in terms)
    indicators = sum(len(each.levels) for each in variables.values())
    control.reserve(8 * len(y) * (indicators + (0 if features.plain else len(features.terms))))
    chosen = Selection(
        blocks=tuple(variables[part].expand(values[part]) for part in parts),
        y=y,
        weights=next((selection.weight_values(table, at, rows) for at in reserved), None),
        target=target.name,
        rows_dropped=table.rows - len(y),
        dropped_because=because,
        left_out={table.columns[at].name: reasons[at] for at in sorted(reasons) if at not in used},
        encoding=encoding,
        cautions=cautions,
        classes=classes,
        kept=None if isinstance(rows, slice) else rows,
    )
    return chosen, features


def _repeat(
    table: Table, target: Part, model: Model, encoding: Encoding, weights: dict[int, str]
) -> Selection:
    """Return the arrays of an earlier fit, whatever its formula would mean today."""
    index = NameIndex([column.name for column in table.columns])
    read = [index.find(source.name) for source in encoding.sources]
    table = as_text(
        table, [index.find(each.name) for each in encoding.sources if each.type == "text"]
    )
    rows, because = selection.complete_rows(table, list({*read, *_columns(target), *weights}))
    y, classes = _target(target, table, rows, model)
    control.reserve(16 * len(y) * len(encoding.feature_names))
    columns = [table.numbers[:, at][rows] for at in read]
    offsets = {place: seconds[rows] for place, seconds in offsets_of(table, read).items()}
    return Selection(
        blocks=(encoding.expand(columns, offsets, {}),),
        y=y,
        weights=next((selection.weight_values(table, at, rows) for at in weights), None),
        target=target.name,
        rows_dropped=table.rows - len(y),
        dropped_because=because,
        left_out={},
        encoding=encoding,
        classes=classes,
        kept=None if isinstance(rows, slice) else rows,
    )


def _target(target: Part, table: Table, rows: Rows, model: Model) -> tuple[Array, tuple[str, ...]]:
    if len(target.steps) == 1:
        return selection.target_values(table, _columns(target)[0], rows, model)

    def place(row: int) -> tuple[str, str]:
        return f"{_row(table, rows, row)} of {quoted(target.name)}", POINTER

    return encode_target(_values(target, table, rows), model, place)


def _from_reference(
    target: Part, y: Array, classes: tuple[str, ...], model: Model
) -> tuple[Array, tuple[str, ...]]:
    """Return y and its classes such that the level in C(y, level) is the baseline, and so is 0."""
    if not classes:
        raise InvalidInputError(
            f"The formula gives {quoted(target.name)} a baseline class, and the {model.loss} loss "
            "has no classes.",
            POINTER,
            code="conflicting_fields",
            remedy='Set model.loss to "logistic", or write the target without C(...).',
            fix={"model": {"loss": "logistic"}},
        )
    if find_class(classes, target.reference or "", POINTER) == classes[0]:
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


def _columns(part: Part) -> list[int]:
    return [step for step in part.steps if isinstance(step, int)]


def _row(table: Table, rows: Rows, row: int) -> str:
    return f"row {np.arange(table.rows)[rows][row] + 1:,}"


def _values(part: Part, table: Table, rows: Rows) -> Array:
    offsets = offsets_of(table, range(len(table.columns))) if AS_WRITTEN in part.steps else {}
    for at in offsets.keys() & _columns(part):
        if np.isnan(offsets[at]).any():
            reason = f"The time zone of column {quoted(table.columns[at].name)} is not known here."
            raise wrong(reason, "Convert it to a zone such as Europe/Berlin.", "unusable_value")
    values = evaluate(part.steps, list(table.numbers.T), offsets)[rows]
    if len(part.steps) > 1 and not (finite := np.isfinite(values)).all():
        row = int(finite.argmin())
        cells = [
            f"{quoted(table.columns[at].name)} is {table.numbers[:, at][rows][row]:g}"
            for at in _columns(part)
        ]
        raise InvalidInputError(
            f"{quoted(part.name)} has no finite value in {_row(table, rows, row)}, where "
            f"{' and '.join(dict.fromkeys(cells))} ({len(values) - finite.sum():,} of {len(values):,} rows have none).",
            POINTER,
            code="unusable_value",
            remedy="Leave such rows out, or shift the values, as in log(x + 1).",
        )
    return values


def _variable(part: Part, table: Table, values: Array, settings: Settings) -> Variable:
    column = table.columns[_columns(part)[0]]
    variable = (
        Variable(part.name, column.type, column.levels)
        if len(part.steps) == 1
        else Variable(part.name)
    )
    if not part.categorical:
        return variable
    marks = [0.0, 1.0] if part.boolean else np.unique(values)[: settings.max_columns + 2].tolist()
    levels = list(selection.category(variable, marks, by_number=False).levels)
    if len(levels) < 2:
        reason = f"{quoted(part.name)} is {quoted(levels[0])} in every row used, so there is nothing to compare it with."
        raise wrong(reason, "Leave it out.", "single_level")
    if part.reference is not None:
        if part.reference not in levels:
            reason = f"{quoted(part.name)} has no level {quoted(part.reference)} in the rows used."
            raise wrong(reason, f"Use one of {quoted_list(levels)}.")
        marks.insert(0, marks.pop(at := levels.index(part.reference)))
        levels.insert(0, levels.pop(at))
    return replace(variable, levels=tuple(levels), values=tuple(marks))


def _coded(
    terms: Terms, variables: dict[Part, Variable], rows: int, settings: Settings
) -> list[tuple[tuple[Part, ...], Coding]]:
    """The products to make. As in patsy, a term spans all that it names, and repeats nothing of a simpler term."""
    spanned: set[frozenset[Part]] = set()
    codings, width = {}, 0
    for key, term in sorted(terms.items(), key=lambda item: len(item[0])):
        numeric = frozenset(part for part in term if not part.categorical)
        levelled = [part for part in term if part.categorical]
        subsets = [
            each for size in range(len(levelled) + 1) for each in combinations(levelled, size)
        ]
        fresh = [each for each in subsets if numeric.union(each) not in spanned]
        spanned.update(numeric.union(each) for each in fresh)
        powers = math.prod(part.degree for part in numeric) if term else 0
        width += powers * sum(
            math.prod(len(variables[part].levels) - 1 for part in each) for each in fresh
        )
        check_size(rows, width, settings, POINTER)
        control.check()
        codings[key] = _merged([dict.fromkeys(each, False) for each in fresh])
    return [
        (tuple(part for part in term if not part.categorical or part in coding), coding)
        for key, term in terms.items()
        for coding in codings[key]
        if term
    ]


def _merged(codings: list[Coding]) -> list[Coding]:
    """A product, and the same product with one more category less its first level, are that with all its levels."""
    while pair := next(
        (p for p in combinations(codings, 2) if len(p[1].items() ^ p[0].items()) == 1), None
    ):
        short, long = pair
        long.update(dict.fromkeys(long.keys() - short.keys(), True))
        codings.remove(short)
    return codings
