"""Each form of `dataset` becomes a `Source` here, within the limits and before it takes memory."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding
from downslope.features.from_table import from_table
from downslope.features.missing_codes import without_codes
from downslope.features.powers import TRIAL_ROWS, with_powers
from downslope.features.recipes import Query
from downslope.features.source import Arrays, Source
from downslope.features.targets import POSITIVE_CLASS, encode_target, positive_last
from downslope.features.terms import Features, check_work
from downslope.fitting.context import Context
from downslope.fitting.given_bowl import bowl_rows, check_model, sampling_notices
from downslope.fitting.synthetic import check_targets, default_names, generate, outcome_for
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
from downslope.schemas.replies import SyntheticResponse
from downslope.schemas.requests import RunOptions, Subject
from downslope.tables.records import table_from_records
from downslope.tables.table import Table
from downslope.tables.values.cells import label
from downslope.wording import quoted

S = TypeVar("S", bound=Subject)


def open_source(subject: Subject, context: Context, within: Mask | None = None) -> Source:
    """Return the source of a request's data set.

    `within` holds a table to these rows, which must have no missing value in the columns used.
    """
    dataset = subject.dataset
    model = subject.model
    if model.positive_class is not None and not model.family.two_classes:
        raise InvalidInputError(
            f"The {model.loss} loss has no classes.",
            POSITIVE_CLASS,
            code="conflicting_fields",
            remedy='Set model.loss to "logistic", or leave positive_class out.',
            fix={"model": {"loss": "logistic"}},
        )
    pointer = "/dataset"
    if isinstance(dataset, ArrayData):
        source = _from_arrays(subject, dataset, context)
        pointer = "/dataset/feature_names"
    elif isinstance(dataset, GeneratedData):
        source = _from_synthetic(subject, dataset.synthetic, context)
    elif isinstance(dataset, QuadraticData):
        source = _from_quadratic(subject, dataset.quadratic, context)
    else:
        source = _from_table(subject, dataset, context, within)

    names = source.features.parameter_names
    if len(set(names)) < len(names):
        repeated, _ = Counter(names).most_common(1)[0]
        reason = f"Two parameters would be called {quoted(repeated)}. Rename a feature."
        raise InvalidInputError(reason, pointer, code="repeated_name")
    return source


def with_table(subject: S, table: Table) -> S:
    """Return the same request about the same columns, but of a table that is in memory."""
    fields = {name: value for name, value in subject.dataset if name in TableFields.model_fields}
    return subject.model_copy(update={"dataset": TableData(**fields, table=table)})


def generated_data(spec: Synthetic, context: Context) -> SyntheticResponse:
    """Return generated rows as a reply of their own."""
    numbers = spec.rows * (spec.feature_count + 1)
    limit = context.settings.max_response_numbers
    if numbers > limit:
        raise InvalidInputError(
            f"The reply would hold {numbers:,} numbers, and the limit is {limit:,}. "
            "Ask for fewer rows or features.",
            "/rows",
            code="past_limit",
        )
    check_work(spec.rows, spec.feature_count, context.settings, context.direct, "/features")
    control.reserve(8 * numbers)
    return generate(spec, "")


def _from_arrays(subject: Subject, dataset: ArrayData, context: Context) -> Source:
    x = dataset.x.reshape(len(dataset.x), -1)
    rows, width = x.shape
    check_work(rows, width, context.settings, context.direct, "/dataset/x")
    intercept = subject.model.fit_intercept
    if dataset.feature_names:
        features = Features.of(Encoding.of_numbers(dataset.feature_names), intercept)
    else:
        features = _unnamed_features(width, intercept)
    y, classes = _target(dataset.y, subject.model)
    weights = dataset.weights
    if weights is not None:
        weights = weights.ravel()
    arrays = (x,), y, weights
    source = Source(rows, features, lambda: arrays, classes=classes)
    return _with_terms(source, arrays, subject, context)


def _target(given: Array | list[str | bool], model: Model) -> tuple[Array, tuple[str, ...]]:
    """Return y and its classes for the `y` of a request, which has numbers, words or booleans."""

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


def _from_synthetic(subject: Subject, spec: Synthetic, context: Context) -> Source:
    model = subject.model
    spec = spec.model_copy(update={"outcome": outcome_for(model.family, spec.outcome)})
    classes: tuple[str, ...] = ()
    if model.family.two_classes:
        classes = positive_last(("0", "1"), model)

    def arrays(rows: int = spec.rows) -> Arrays:
        data = generate(spec.model_copy(update={"rows": rows}), "/dataset/synthetic")
        check_targets(model.family, data.y)
        if classes == ("1", "0"):
            return (data.x,), 1 - data.y, None
        return (data.x,), data.y, None

    width = spec.feature_count
    check_work(spec.rows, width, context.settings, context.direct, "/dataset/synthetic")
    features = _unnamed_features(width, model.fit_intercept)
    source = Source(spec.rows, features, arrays, classes=classes, key=spec.model_dump_json())
    if model.degree == 1 and spec.x_range is None:
        return source
    # The rows are alike, so a few choose the terms. All are generated once memory is reserved.
    enough = max(TRIAL_ROWS, 2 * width, 2 * min(model.degree, context.settings.max_columns))
    return _with_terms(source, arrays(min(spec.rows, enough)), subject, context)


def _from_quadratic(subject: Subject, bowl: Quadratic, context: Context) -> Source:
    if not context.stored_features:
        check_model(subject)
    size = len(bowl.hessian)
    check_work(size, size, context.settings, context.direct, "/dataset/quadratic/hessian")
    x, y = bowl_rows(bowl)
    notices = sampling_notices(subject, size)
    return Source(size, _unnamed_features(size, False), lambda: ((x,), y, None), notices=notices)


def _from_table(
    subject: Subject,
    dataset: RecordData | StoredData | TableData,
    context: Context,
    within: Mask | None,
) -> Source:
    if isinstance(dataset, RecordData):
        table = table_from_records(dataset.records, "/dataset/records", context.settings)
    elif isinstance(dataset, TableData):
        table = dataset.table
    else:
        table = context.open_table(dataset.id)
    cluster = None
    if isinstance(subject, RunOptions) and isinstance(subject.inference.covariance, Cluster):
        cluster = subject.inference.covariance.cluster

    query = Query(table, dataset, subject.model, context.settings, cluster)
    source = from_table(without_codes(query), within, context.stored_features)
    if isinstance(dataset, StoredData):
        has_levels = any(variable.levels for variable in source.features.encoding.sources)
        is_view = not (has_levels or source.rows_dropped)
        source = replace(source, key=(dataset.model_dump_json(), cluster), mapped=is_view)
    return _with_terms(source, source.arrays(), subject, context)


def _with_terms(source: Source, sample: Arrays, subject: Subject, context: Context) -> Source:
    """Return the source with the terms of a stored result, or else with those that suit it."""
    if context.stored_features:
        key = source.key and (source.key, context.stored_features)
        return replace(source, features=context.stored_features, key=key)
    return with_powers(source, sample, subject, context.settings, direct=context.direct)


@lru_cache(16)
def _unnamed_features(width: int, intercept: bool) -> Features:
    return Features.of(Encoding.of_numbers(default_names(width)), intercept)
