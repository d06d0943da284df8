"""The forms of `dataset`, brought to one, and checked against the limits before anything large is built."""

import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding
from downslope.features.formula_powers import FormulaPowers
from downslope.features.missing_codes import without_codes
from downslope.features.powers import (
    TRIAL_ROWS,
    Columns,
    carried_degree,
    coarse_steps,
    needed_centres,
    powers_about,
)
from downslope.features.selection import select
from downslope.features.source import Arrays, Source
from downslope.features.targets import POSITIVE_CLASS, encode_target, positive_last
from downslope.features.terms import Factor, Features, check_size, raw_powers
from downslope.fitting.context import Context
from downslope.fitting.given_bowl import bowl_rows, check_model
from downslope.fitting.synthetic import LOWEST_TARGETS, default_names, generate
from downslope.glm.families import Family
from downslope.schemas.datasets import (
    ArrayData,
    GeneratedData,
    Model,
    Quadratic,
    QuadraticData,
    RecordData,
    StoredData,
    Synthetic,
    TableData,
    TableFields,
)
from downslope.schemas.inference import Cluster
from downslope.schemas.optimizers import Iterative
from downslope.schemas.replies import LeftOut, Notice, SyntheticResponse
from downslope.schemas.requests import CompareRequest, FitRequest, RunOptions, Subject
from downslope.tables.records import table_from_records
from downslope.tables.table import Table
from downslope.tables.values.cells import label
from downslope.wording import quoted, quoted_list

S = TypeVar("S", bound=Subject)


def with_table(subject: S, table: Table) -> S:
    """The same request about the same columns, of a table that is in memory."""
    fields = {name: value for name, value in subject.dataset if name in TableFields.model_fields}
    return subject.model_copy(update={"dataset": TableData(**fields, table=table)})


def open_source(subject: Subject, context: Context, within: Mask | None = None) -> Source:
    """`within` holds a table to these rows, which must have no gap in the columns used."""
    dataset, model = subject.dataset, subject.model
    if model.positive_class is not None and not model.family.two_classes:
        raise InvalidInputError(
            f"The {model.loss} loss has no classes.",
            POSITIVE_CLASS,
            code="conflicting_fields",
            remedy='Set model.loss to "logistic", or leave positive_class out.',
            fix={"model": {"loss": "logistic"}},
        )
    if isinstance(dataset, ArrayData):
        source = _from_arrays(subject, dataset, context)
    elif isinstance(dataset, GeneratedData):
        source = _from_synthetic(subject, dataset.synthetic, context)
    elif isinstance(dataset, QuadraticData):
        source = _from_quadratic(subject, dataset.quadratic, context)
    else:
        source = _from_table(subject, dataset, context, within)
    names = source.features.parameter_names
    if len(set(names)) < len(names):
        raise InvalidInputError(
            f"Two parameters would be called {quoted(Counter(names).most_common(1)[0][0])}. Rename a feature.",
            "/dataset/feature_names" if isinstance(dataset, ArrayData) else "/dataset",
            code="repeated_name",
        )
    return source


def _check_work(rows: int, columns: int, context: Context, pointer: str) -> None:
    check_size(rows, columns, context.settings, pointer)
    if context.direct and rows * columns**2 > context.settings.max_direct_work:
        raise InvalidInputError(
            f"The design matrix would have {rows:,} rows and {columns:,} columns, too many to solve within a direct "
            f"request (rows × columns² is limited to {context.settings.max_direct_work:.0e}).",
            pointer,
            code="needs_job",
            remedy="Post the same request to /v1/jobs.",
            fix={"endpoint": "/v1/jobs"},
        )


def _plain(encoding: Encoding, intercept: bool) -> Features:
    return Features(encoding, raw_powers([1] * len(encoding.feature_names)), intercept)


@lru_cache(16)
def _unnamed(count: int, intercept: bool) -> Features:
    return _plain(Encoding.of_numbers(default_names(count)), intercept)


def _with_powers(source: Source, arrays: Arrays, subject: Subject, context: Context) -> Source:
    """Choose the terms. They follow from the data and the model alone, so every run and picture has the same ones."""
    model, encoding = subject.model, source.features.encoding
    if context.settled:
        key = source.key and (source.key, context.settled)
        return replace(source, features=context.settled, key=key)
    columns, names = Columns(*arrays, source.features.intercept), encoding.feature_names
    degrees = dict.fromkeys(encoding.quantities, 1)
    for at in (*degrees, -1):
        if (
            steps := coarse_steps(columns, at, date=encoding.quantities.get(at) == "date")
        ) is not None:
            source = replace(
                source, coarse=(*source.coarse, (source.target if at < 0 else names[at], steps))
            )
    if formula := FormulaPowers(source.features) if encoding.derived else None:
        degrees = formula.degrees
    elif model.degree > 1:
        check_size(1, model.degree, context.settings, "/model/degree")
        degrees = {
            at: carried_degree(columns[at], model.degree, columns.holds_constant) for at in degrees
        }
    width = (
        len(source.features.terms)
        if encoding.derived
        else len(names) - len(degrees) + sum(degrees.values())
    )
    _check_work(source.rows, width, context, "/model/degree" if model.degree > 1 else "/dataset")

    needed = needed_centres(columns, degrees)
    penalized = "l2" if model.l2 else "l1" if model.l1 else ""
    # A penalty is on the parameters, and the only one that it spares is the intercept, which a shift moves alone.
    alone = {at for at in needed if degrees[at] == 1} - (formula.interacting if formula else set())
    centres = {
        at: centre
        for at, centre in needed.items()
        if not penalized or (columns.intercept and at in alone)
    }
    if not needed and width == len(source.features.terms):
        return source
    constant = columns.holds_constant
    if formula:
        terms = formula.about(centres, constant)
    else:
        powers = {
            at: powers_about(at, degree, centres.get(at, 0.0), constant)
            for at, degree in degrees.items()
        }
        terms = [term for at in range(len(names)) for term in powers.get(at, [(Factor(at),)])]
    uncentred = tuple(names[at] for at in needed if at not in centres)
    messages = []
    if uncentred:
        messages.append(
            f"{penalized} penalises the raw parameters of {quoted_list(uncentred)}, which must be vast to fit "
            "values so far from zero, so even a small one flattens the fit. "
            f"Subtract a typical value first, or set model.{penalized} to 0."
        )
    if centres and _sets_coordinates(subject):
        messages.append(
            f"Floats cannot hold a fit to the raw values of {quoted_list([names[at] for at in centres])}, so "
            "initial_parameters and learning_rate apply to the centred parameters in parameter_names."
        )
    return replace(
        source,
        features=Features(encoding, tuple(terms), columns.intercept),
        mapped=source.mapped and model.degree > 1,
        notices=(
            *source.notices,
            *(Notice(code="far_from_zero", message=message) for message in messages),
        ),
        uncentred=uncentred,
    )


def _sets_coordinates(subject: Subject) -> bool:
    """Whether a run's start or its steps were given in the parameters' own terms."""
    configs = subject.configs.values() if isinstance(subject, FitRequest | CompareRequest) else ()
    return any(
        isinstance(config.initial_parameters, list)
        or (config.learning_rate != "auto" and config.scaling in ("auto", "none"))
        for config in configs
        if isinstance(config, Iterative)
    )


def _from_arrays(subject: Subject, dataset: ArrayData, context: Context) -> Source:
    x = dataset.x.reshape(len(dataset.x), -1)
    rows, count = x.shape
    _check_work(rows, count, context, "/dataset/x")
    names, intercept = dataset.feature_names, subject.model.fit_intercept
    features = (
        _plain(Encoding.of_numbers(names), intercept) if names else _unnamed(count, intercept)
    )
    y, classes = _target(dataset.y, subject.model)
    arrays = (x,), y, None if dataset.weights is None else dataset.weights.ravel()
    return _with_powers(
        Source(rows, features, lambda: arrays, classes=classes), arrays, subject, context
    )


def _target(given: Array | list[str | bool], model: Model) -> tuple[Array, tuple[str, ...]]:
    def place(row: int) -> tuple[str, str]:
        return f"row {row + 1:,} of y", f"/dataset/y/{row}"

    if isinstance(given, np.ndarray):
        return encode_target(given.ravel(), model, place)
    if not model.family.two_classes:
        raise InvalidInputError(
            f"y starts with {quoted(label(given[0]))}, and the {model.loss} loss needs a number.",
            "/dataset/y/0",
            remedy='Give numbers, or set model.loss to "logistic" for two classes.',
        )
    words = list(map(label, given))
    levels = sorted(set(words))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([code_of[word] for word in words], float)
    return encode_target(codes, model, place, lambda code: levels[int(code)], ordered=False)


def _can_fit(family: Family, outcome: str) -> bool:
    """Return whether a family takes every target that this kind of outcome can have."""
    if family.two_classes:
        return outcome == "binary"
    invalid = family.invalid(np.array(LOWEST_TARGETS[outcome], ndmin=1))
    return invalid is None or not invalid.any()


def _from_synthetic(subject: Subject, spec: Synthetic, context: Context) -> Source:
    family = subject.model.family
    outcome = spec.outcome or family.outcome
    if not _can_fit(family, outcome):
        reason = f"The {family.name} loss cannot fit a {outcome} outcome."
        fix = {"dataset": {"synthetic": {"outcome": None}}}
        raise InvalidInputError(
            reason,
            "/dataset/synthetic/outcome",
            code="unusable_target",
            remedy="Leave it out.",
            fix=fix,
        )
    spec = spec.model_copy(update={"outcome": outcome})
    classes = positive_last(("0", "1"), subject.model) if family.two_classes else ()

    def arrays(rows: int) -> Arrays:
        data = generate(spec.model_copy(update={"rows": rows}), "/dataset/synthetic")
        return (data.x,), 1 - data.y if classes == ("1", "0") else data.y, None

    count = spec.feature_count
    _check_work(spec.rows, count, context, "/dataset/synthetic")
    features = _unnamed(count, subject.model.fit_intercept)
    source = Source(
        spec.rows, features, partial(arrays, spec.rows), classes=classes, key=spec.model_dump_json()
    )
    if subject.model.degree == 1 and spec.x_range is None:
        return source
    # The rows are alike, so a few of them choose the terms, and the others wait for their memory.
    enough = max(TRIAL_ROWS, 2 * count, 2 * min(subject.model.degree, context.settings.max_columns))
    return _with_powers(source, arrays(min(spec.rows, enough)), subject, context)


def _from_quadratic(subject: Subject, bowl: Quadratic, context: Context) -> Source:
    size = len(bowl.hessian)
    if not context.settled:
        check_model(subject)
    _check_work(size, size, context, "/dataset/quadratic/hessian")
    x, y = bowl_rows(bowl)
    return Source(size, _unnamed(size, False), lambda: ((x,), y, None))


def _from_table(
    subject: Subject,
    dataset: RecordData | StoredData | TableData,
    context: Context,
    within: Mask | None,
) -> Source:
    key: Hashable | None = None
    model = subject.model
    settled = context.settled
    covariance = subject.inference.covariance if isinstance(subject, RunOptions) else None
    cluster = covariance.cluster if isinstance(covariance, Cluster) else None
    if isinstance(dataset, RecordData):
        table = table_from_records(dataset.records, "/dataset/records", context.settings)
    elif isinstance(dataset, TableData):
        table = dataset.table
    else:
        table = context.open_table(dataset.id)
        key = dataset.model_dump_json(), cluster  # The cluster column is no default feature.
    table = without_codes(table, dataset)
    if dataset.formula is None:
        chosen = select(
            table,
            dataset,
            context.settings,
            model=model,
            cluster=cluster,
            encoding=settled.encoding if settled else None,
            within=within,
        )
        features = _plain(chosen.encoding, model.fit_intercept)
    else:
        began = time.monotonic()
        from downslope.features.formulas import (
            select_by_formula,  # Its parser takes a second to import.
        )

        control.extend(time.monotonic() - began)
        chosen, features = select_by_formula(
            table, dataset, model, context.settings, within, cluster=cluster, settled=settled
        )
    notices = (
        [Notice(code="rows_dropped", message=chosen.dropped_because)] if chosen.rows_dropped else []
    )
    arrays = chosen.blocks, chosen.y, chosen.weights
    source = Source(
        rows=len(chosen.y),
        features=features,
        table=table,
        kept=chosen.kept,
        arrays=lambda: arrays,
        target=chosen.target,
        classes=chosen.classes,
        key=key,
        mapped=key is not None
        and not chosen.rows_dropped
        and not any(each.levels for each in chosen.encoding.sources),
        rows_dropped=chosen.rows_dropped,
        left_out=tuple(
            LeftOut(name=name, reason=reason) for name, reason in chosen.left_out.items()
        ),
        notices=(
            *notices,
            *(Notice(code="doubtful_values", message=caution) for caution in chosen.cautions),
        ),
    )
    return _with_powers(source, arrays, subject, context)


def generated_data(spec: Synthetic, context: Context) -> SyntheticResponse:
    numbers, limit = spec.rows * (spec.feature_count + 1), context.settings.max_response_numbers
    if numbers > limit:
        raise InvalidInputError(
            f"The reply would hold {numbers:,} numbers, and the limit is {limit:,}. Ask for fewer rows or features.",
            "/rows",
            code="past_limit",
        )
    _check_work(spec.rows, spec.feature_count, context, "/features")
    control.reserve(8 * numbers)
    return generate(spec, "")
