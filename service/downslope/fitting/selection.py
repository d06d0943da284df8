"""Comparing models by cross-validation, all on the same rows and folds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from downslope.context import Context
from downslope.errors import InvalidInputError
from downslope.fitting.baseline import defined, report_baseline
from downslope.fitting.preparation import prepare
from downslope.fitting.sources import Source, open_source, with_table
from downslope.fitting.unknown_levels import Levels
from downslope.inference.folds import fold_errors, make_folds
from downslope.schemas.datasets import Model
from downslope.schemas.decoding import validate
from downslope.schemas.replies import Notice
from downslope.schemas.requests import Subject
from downslope.schemas.selection import Candidate, Score, SelectRequest, SelectResponse
from downslope.solvers.arrays import Array, Mask
from downslope.solvers.design import Design
from downslope.solvers.regression import settle_loss
from downslope.wording import quoted, quoted_list

_AS_NUMBERS = ((), ("0", "1"), ("false", "true"))
"""The classes of a target whose own values are those that the logistic loss predicts."""


def select(request: SelectRequest, context: Context) -> SelectResponse:
    if (count := len(request.candidates)) > (most := context.settings.max_runs):
        reason = f"There are {count:,} candidates, and the limit is {most:,}."
        raise InvalidInputError(
            reason, "/candidates", code="past_limit", remedy="Split the comparison."
        )
    context = replace(
        context, direct=False
    )  # No job can take it instead, so the time limit alone bounds it.
    subjects, groups = [], dict[object, list[int]]()
    for at, candidate in enumerate(request.candidates):
        with _about(at):
            subjects.append(subject := _subject(request, candidate))
        # Candidates that differ only in the sizes of their penalties share a design matrix.
        shape = subject.model.model_copy(
            update={"l1": bool(subject.model.l1), "l2": bool(subject.model.l2)}
        )
        groups.setdefault((candidate.formula, str(candidate.features), shape), []).append(at)

    firsts = [group[0] for group in groups.values()]
    target, classes, within, rows = _common_rows(subjects, firsts, context)
    if request.folds > rows:
        reason, remedy = (
            f"There are only {rows:,} rows for {request.folds:,} folds.",
            f"Set folds to {rows} or fewer.",
        )
        fix = {"folds": rows} if rows > 1 else None
        raise InvalidInputError(reason, "/folds", code="too_few_rows", remedy=remedy, fix=fix)
    folds = make_folds(rows, request.folds, request.seed if request.shuffle else None)
    scores, warnings = {}, dict[str, Notice]()
    for group in groups.values():
        subject = subjects[group[0]]
        with (
            _about(group[0]),
            prepare(subject, _open(subject, context, within), context) as prepared,
        ):
            design = prepared.problem.design
            weights = folds.sums(np.ones(rows) if design.weights is None else design.weights)
            if np.count_nonzero(weights) < 2:
                raise InvalidInputError(
                    "All the weight is in one fold. Change folds or seed.", "/folds"
                )
            for notice in report_baseline(prepared).warnings:
                warnings.setdefault(notice.message, notice)
            designs = [design, *(_own_design(design, subjects[at].model) for at in group[1:])]
            predict = Levels(prepared.source, design).predict
            for at, errors in zip(group, fold_errors(designs, folds, predict), strict=True):
                scores[at] = _score(
                    _label(request.candidates[at]), design.parameters, errors, weights
                )
    found = {at: score.cv_rmse for at, score in sorted(scores.items()) if score.cv_rmse is not None}
    reply = SelectResponse(
        candidates=[scores[at] for at in range(count)],
        best=min(found, key=found.__getitem__, default=None),
        target=target,
        rows_used=rows,
        folds=request.folds,
        warnings=list(warnings.values()),
    )
    if classes:
        reply.classes = list(classes)
    return reply


def _own_design(shared: Design, model: Model) -> Design:
    """Return the design with this model's penalties, and the loss settings that they give."""
    return settle_loss(replace(shared, l1=model.l1, l2=model.l2, loss=model.row_loss))


@contextmanager
def _about(at: int) -> Iterator[None]:
    """Say which candidate an error is about. A fix to a fit's request would not mend this one."""
    try:
        yield
    except InvalidInputError as error:
        pointer = error.faults[0].pointer if error.faults else ""
        if not pointer.startswith(("/model", "/huber", "/dataset/formula", "/dataset/features")):
            raise
        detail = f"Candidate {at}: {error.detail}"
        raise InvalidInputError(detail, f"/candidates/{at}", code=error.code) from None


def _subject(request: SelectRequest, candidate: Candidate) -> Subject:
    given = request.model.model_dump(exclude_unset=True) | candidate.model.model_dump(
        exclude_unset=True
    )
    dataset = request.dataset
    if candidate.formula is not None:
        dataset = dataset.model_copy(
            update={"formula": candidate.formula, "target": None, "features": None}
        )
    elif candidate.features is not None:
        dataset = dataset.model_copy(update={"features": candidate.features})
    return Subject.model_construct(dataset=dataset, model=validate(given, Model))


def _open(subject: Subject, context: Context, within: Mask | None = None) -> Source:
    return replace(open_source(subject, context, within), key=None)


def _common_rows(
    subjects: list[Subject], firsts: list[int], context: Context
) -> tuple[str, tuple[str, ...], Mask | None, int]:
    """Return the target, its classes, the rows that every candidate can use, and their number.

    Records are made a table only once, and `subjects` is changed to use it.
    """
    targets = {}
    within = None
    codings: list[tuple[str, ...]] = []
    for at in firsts:
        with _about(at):
            source = _open(subjects[at], context)
        targets[source.target] = at
        codings.append(source.classes)
        if source.kept is not None:
            within = source.kept if within is None else within & source.kept
        if source.table is not None and at == 0:
            subjects[:] = [with_table(subject, source.table) for subject in subjects]
    if len(targets) > 1:
        reason = f"The candidates predict {quoted_list(list(targets))}, whose errors are in different units."
        raise InvalidInputError(
            reason, "/candidates", code="conflicting_fields", remedy="Give them one target."
        )
    classes = next(filter(None, codings), ())
    if not all(codings) and classes not in _AS_NUMBERS:
        reason = (
            f"Some candidates predict the probability of {quoted(classes[1])}, and others the "
            "target's own values, whose errors are in different units."
        )
        remedy = "Give them all the logistic loss, or write the classes as 0 and 1."
        raise InvalidInputError(reason, "/candidates", code="conflicting_fields", remedy=remedy)
    rows = source.rows if within is None else int(within.sum())
    return source.target, classes, within, rows


def _score(label: str, parameters: int, errors: Array, weights: Array) -> Score:
    """`errors` and `weights` are each fold's sums."""
    mean = errors.sum() / weights.sum()
    spread = np.std(errors - mean * weights, ddof=1) * np.sqrt(len(errors)) / weights.sum()
    rmse = np.sqrt(mean)
    error = spread / 2 / rmse if rmse else 0.0
    score = Score(
        label=label, parameters=parameters, cv_rmse=defined(rmse), cv_standard_error=defined(error)
    )
    if score.cv_rmse is None:
        score.reason = "Without one of the folds the model has no finite optimum, or it overflows. Set model.l2."
    return score


def _label(candidate: Candidate) -> str:
    given = candidate.model.model_dump(exclude_unset=True).items()
    settings = [
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in given
    ]
    terms = candidate.formula or " + ".join(candidate.features or ())
    return candidate.label or ", ".join(filter(None, [terms, *settings])) or "default"
