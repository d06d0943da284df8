"""Comparing models by cross-validation, all on the same rows and folds."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from downslope.arrays import Array, Mask
from downslope.errors import InvalidInputError
from downslope.features.source import Source
from downslope.fitting.context import Context
from downslope.fitting.optimum_report import defined, report_optimum
from downslope.fitting.regression import Regression, penalty_of, prepare
from downslope.fitting.sources import open_source, with_table
from downslope.fitting.unknown_levels import Levels
from downslope.inference.folds import Folds, fold_errors
from downslope.schemas.datasets import Model
from downslope.schemas.decoding import validate
from downslope.schemas.replies import Notice
from downslope.schemas.requests import Subject
from downslope.schemas.selection import Candidate, Score, SelectRequest, SelectResponse
from downslope.wording import quoted, quoted_list

T = TypeVar("T")

CLASSES_AS_NUMBERS = ((), ("0", "1"), ("false", "true"))
"""The classes of a target whose own values are the probabilities that a classifier predicts."""


def select(request: SelectRequest, context: Context) -> SelectResponse:
    """Return the reply of `/v1/select`."""
    candidates = request.candidates
    if len(candidates) > context.settings.max_runs:
        raise InvalidInputError(
            f"There are {len(candidates):,} candidates, and the limit is "
            f"{context.settings.max_runs:,}.",
            "/candidates",
            code="past_limit",
            remedy="Split the comparison.",
        )
    # No job can take a selection instead, so the time limit alone bounds it.
    context = replace(context, direct=False)
    subjects = [_subject(request, index) for index in range(len(candidates))]
    groups = _sharing_a_matrix(candidates, subjects)
    source, usable = _common_rows(subjects, [group[0] for group in groups], context)
    rows = source.rows
    if usable is not None:
        rows = int(usable.sum())
    folds = _folds(request, rows)

    scores: dict[int, Score] = {}
    warnings: dict[str, Notice] = {}
    for group in groups:
        with _prepared(group[0], subjects[group[0]], context, usable) as shared:
            weights = folds.weights(shared.problem.data)
            if np.count_nonzero(weights) < 2:
                reason = "All the weight is in one fold. Change folds or seed."
                raise InvalidInputError(reason, "/folds")
            for notice in report_optimum(shared).warnings:
                warnings.setdefault(notice.message, notice)
            errors = _errors(shared, [subjects[index].model for index in group[1:]], folds)
            for index, own in zip(group, errors, strict=True):
                scores[index] = _score(candidates[index], shared, own, weights)

    rmse = {index: score.cv_rmse for index, score in scores.items() if score.cv_rmse is not None}
    reply = SelectResponse(
        candidates=[scores[index] for index in range(len(candidates))],
        best=min(sorted(rmse), key=rmse.__getitem__, default=None),
        target=source.target,
        rows_used=rows,
        folds=request.folds,
        warnings=list(warnings.values()),
    )
    if source.classes:
        reply.classes = list(source.classes)
    return reply


def for_each_candidate(
    request: SelectRequest, context: Context, function: Callable[[str, Regression], T]
) -> list[T]:
    """Apply a function to each candidate's label and its regression, on the rows common to all."""
    context = replace(context, direct=False)
    indices = list(range(len(request.candidates)))
    subjects = [_subject(request, index) for index in indices]
    _, usable = _common_rows(subjects, indices, context)
    results = []
    for index, subject in enumerate(subjects):
        with _prepared(index, subject, context, usable) as regression:
            results.append(function(_label(request.candidates[index]), regression))
    return results


def _subject(request: SelectRequest, index: int) -> Subject:
    """Return the request's data set and model, with one candidate laid over them."""
    candidate = request.candidates[index]
    dataset = request.dataset
    if candidate.formula is not None:
        by_formula = {"formula": candidate.formula, "target": None, "features": None}
        dataset = dataset.model_copy(update=by_formula)
    elif candidate.features is not None:
        dataset = dataset.model_copy(update={"features": candidate.features})
    fields = request.model.model_dump(exclude_unset=True)
    fields |= candidate.model.model_dump(exclude_unset=True)
    with _about(index):
        return Subject.model_construct(dataset=dataset, model=validate(fields, Model))


def _sharing_a_matrix(candidates: list[Candidate], subjects: list[Subject]) -> list[list[int]]:
    """Return groups of the candidates that differ only in the sizes of their penalties."""
    groups: dict[object, list[int]] = defaultdict(list)
    for index, (candidate, subject) in enumerate(zip(candidates, subjects, strict=True)):
        model = subject.model
        kind = model.model_copy(update={"l1": bool(model.l1), "l2": bool(model.l2)})
        groups[candidate.formula, str(candidate.features), kind].append(index)
    return list(groups.values())


@contextmanager
def _about(index: int) -> Iterator[None]:
    """Say which candidate an error is about. A fix to a fit's request would not mend this one."""
    try:
        yield
    except InvalidInputError as error:
        about_model = ("/model", "/huber", "/dataset/formula", "/dataset/features")
        if not (error.faults and error.faults[0].pointer.startswith(about_model)):
            raise
        detail = f"Candidate {index}: {error.detail}"
        raise InvalidInputError(detail, f"/candidates/{index}", code=error.code) from None


@contextmanager
def _prepared(
    index: int, subject: Subject, context: Context, usable: Mask | None
) -> Iterator[Regression]:
    """Yield a candidate's regression. Its rows depend on the others, so it has no cache key."""
    with _about(index):
        source = replace(open_source(subject, context, usable), key=None)
        with prepare(subject, source, context) as regression:
            yield regression


def _common_rows(
    subjects: list[Subject], indices: list[int], context: Context
) -> tuple[Source, Mask | None]:
    """Return a source that names the target, and the rows that these candidates can all use.

    Records are made a table only once, and `subjects` is changed to use it.
    """
    targets = {}
    codings = []
    usable = None
    for index in indices:
        with _about(index):
            source = open_source(subjects[index], context)
        targets[source.target] = index
        codings.append(source.classes)
        if usable is None:
            usable = source.kept
        elif source.kept is not None:
            usable = usable & source.kept
        if source.table is not None and index == 0:
            subjects[:] = [with_table(subject, source.table) for subject in subjects]

    classes = next(filter(None, codings), ())
    if len(targets) > 1:
        reason = f"The candidates predict {quoted_list(list(targets))}"
        remedy = "Give them one target."
    elif not all(codings) and classes not in CLASSES_AS_NUMBERS:
        reason = (
            f"Some candidates predict the probability of {quoted(classes[1])}, and others the "
            "target's own values"
        )
        remedy = "Give them all the logistic loss, or write the classes as 0 and 1."
    else:
        return replace(source, classes=classes), usable
    reason += ", whose errors are in different units."
    raise InvalidInputError(reason, "/candidates", code="conflicting_fields", remedy=remedy)


def _folds(request: SelectRequest, rows: int) -> Folds:
    if request.folds > rows:
        raise InvalidInputError(
            f"There are only {rows:,} rows for {request.folds:,} folds.",
            "/folds",
            code="too_few_rows",
            remedy=f"Set folds to {rows} or fewer.",
            fix={"folds": rows} if rows > 1 else None,
        )
    return Folds.deal(rows, request.folds, request.seed if request.shuffle else None)


def _errors(shared: Regression, others: list[Model], folds: Folds) -> Array:
    """Return the errors of each fold for a regression, and for other models of the same matrix."""
    first = shared.problem
    matrix = first.data.matrix
    problems = [first, *(first.varied(model.family, penalty_of(model, matrix)) for model in others)]
    return fold_errors(problems, folds, Levels(shared.source, first.data).predict)


def _score(candidate: Candidate, shared: Regression, errors: Array, weights: Array) -> Score:
    """Return a candidate's score, from each fold's sum of squared errors and sum of weights."""
    mse = errors.sum() / weights.sum()
    mse_error = np.std(errors - mse * weights, ddof=1) * np.sqrt(len(errors)) / weights.sum()
    rmse = np.sqrt(mse)
    score = Score(
        label=_label(candidate),
        parameters=len(shared.parameter_names),
        cv_rmse=defined(rmse),
        cv_standard_error=defined(mse_error / 2 / (rmse or 1.0)),
    )
    if score.cv_rmse is None:
        score.reason = (
            "Without one of the folds the model has no finite optimum, or it overflows. "
            "Set model.l2."
        )
    return score


def _label(candidate: Candidate) -> str:
    """Return a candidate's own label, or else one that says what it changes."""
    parts = [candidate.formula or " + ".join(candidate.features or ())]
    for name, value in candidate.model.model_dump(exclude_unset=True).items():
        if isinstance(value, float):
            value = f"{value:.3g}"
        parts.append(f"{name} {value}")
    return candidate.label or ", ".join(filter(None, parts)) or "default"
