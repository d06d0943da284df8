"""Fitting and comparing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from downslope.compiled.engine import offer
from downslope.context import Context, Solved
from downslope.errors import InvalidInputError
from downslope.fitting import scoring
from downslope.fitting.baseline import report_baseline
from downslope.fitting.fitted_model import FittedModel, keep_model
from downslope.fitting.inference import report_residuals
from downslope.fitting.metrics import measure_errors
from downslope.fitting.planning import Outline, check_l1, make_plan, outline
from downslope.fitting.preparation import PreparedData, held_out_count, prepare
from downslope.fitting.ranking import rank, unique_labels
from downslope.fitting.recording import plan_recording, too_many_states
from downslope.fitting.report import Finished, closed_form_outcome, report_run
from downslope.fitting.sources import Source, open_source
from downslope.schemas.datasets import StoredData
from downslope.schemas.inference import Residuals
from downslope.schemas.optimizers import Iterative
from downslope.schemas.replies import CompareResponse, FitResponse, Predictions, Run
from downslope.schemas.requests import CompareRequest, FitRequest
from downslope.solvers.batches import Batching
from downslope.solvers.driver import descend
from downslope.solvers.history import HistoryTooLongError, Recording


@dataclass(frozen=True, eq=False)
class Checked:
    """A request that has passed every check that needs no pass over its data."""

    request: FitRequest | CompareRequest
    source: Source
    shapes: list[Outline]
    recording: Recording
    new_rows: scoring.Rows | None


def check(request: FitRequest | CompareRequest, context: Context) -> Checked:
    settings, configs = context.settings, request.configs
    if len(configs) > settings.max_runs:
        raise InvalidInputError(
            f"There are {len(configs):,} optimizers, and the limit is {settings.max_runs:,}. Split the comparison.",
            "/optimizers",
            code="past_limit",
        )
    for pointer, config in configs.items():
        if request.model.l1 and isinstance(config, Iterative):
            check_l1(config, pointer)
    source = open_source(request, context)
    names, rows = (
        source.features.parameter_names,
        source.rows - held_out_count(request, source.rows),
    )
    shapes = [
        outline(config, rows, names, pointer)
        if isinstance(config, Iterative)
        else Outline(Batching(rows, rows), 0)
        for pointer, config in configs.items()
    ]
    new_rows = (
        scoring.open_rows(source.features, request.predict, "/predict", context)
        if request.predict
        else None
    )
    predicted = (
        0 if new_rows is None else len(new_rows) * (scoring.NUMBERS_PER_ROW + 1) * len(configs)
    )
    if new_rows is not None:
        scoring.check_reply_size(
            new_rows, (scoring.NUMBERS_PER_ROW + 1) * len(configs), "/predict", context
        )
    if (
        listed := request.residuals * rows * len(Residuals.model_fields)
    ) > settings.max_response_numbers:
        raise InvalidInputError(
            f"The residuals would be {listed:,} numbers, and the limit is {settings.max_response_numbers:,}.",
            "/residuals",
            code="past_limit",
            remedy="Leave them out. The plot `residuals` shows those that matter.",
            fix={"residuals": None},
        )
    recording = plan_recording(
        request, shapes, len(names), predicted + listed, settings.max_response_numbers
    )
    for config, shape in zip(configs.values(), shapes, strict=True):
        if (
            shape.length
            and getattr(config, "stop", None) is None
            and not recording.holds(shape.length)
        ):
            raise too_many_states(recording, shape.length)
    return Checked(request, source, shapes, recording, new_rows)


@contextmanager
def solved(
    checked: Checked, context: Context
) -> Iterator[tuple[PreparedData, FitResponse | CompareResponse]]:
    """Yield the prepared data, and the reply without its predictions for new rows."""
    began = time.perf_counter()
    with prepare(checked.request, checked.source, context) as prepared:
        finished = _run(checked, prepared)
        request = checked.request
        baseline = report_baseline(prepared)
        runs = _report(checked, prepared, finished)
        if isinstance(checked.request.dataset, StoredData):
            context.workspace.tables.confirm(checked.request.dataset.id)
        endings = [(run.optimizer.method, run.stop_reason) for run in runs]
        context.workspace.on_solved(Solved(time.perf_counter() - began, endings))
        shared = {name: getattr(baseline, name) for name in baseline.model_fields_set}
        reply: FitResponse | CompareResponse
        if isinstance(request, CompareRequest):
            reply = CompareResponse(**shared, ranking=rank(finished, runs), runs=runs)
        else:
            fields = {name: getattr(runs[0], name) for name in runs[0].model_fields_set}
            reply = FitResponse(
                **fields | shared | {"warnings": baseline.warnings + runs[0].warnings}
            )
        if request.residuals:
            reply.residuals = report_residuals(prepared)
        yield prepared, reply


def solve(request: FitRequest | CompareRequest, context: Context) -> FitResponse | CompareResponse:
    """Return the reply to a request. The fitted model is built only if there are rows to predict."""
    if request.predict is not None:
        return solve_with_model(request, context)[0]
    with solved(check(request, context), context) as (_, reply):
        return reply


def solve_with_model(
    request: FitRequest | CompareRequest, context: Context
) -> tuple[FitResponse | CompareResponse, FittedModel]:
    """Return the reply to a request, and the fitted model, which shares no memory with either."""
    checked = check(request, context)
    with solved(checked, context) as (prepared, reply):
        model = keep_model(prepared, reply)
    if checked.new_rows is not None:
        _add_predictions(reply, model, checked.new_rows)
    return reply, model


def solve_as_csv(request: FitRequest | CompareRequest, context: Context, file: BinaryIO) -> None:
    """The predictions alone, to which the limit on a reply's numbers does not apply."""
    if request.predict is None:
        raise InvalidInputError("CSV holds predictions. Give predict, or accept JSON.", "/predict")
    checked = check(bare(request), context)
    rows = scoring.open_rows(checked.source.features, request.predict, "/predict", context)
    with solved(checked, context) as (prepared, reply):
        model = keep_model(prepared, reply)
    scoring.write_csv(model, rows, "/predict", file)


def bare(request: FitRequest | CompareRequest) -> FitRequest | CompareRequest:
    """Without the lists that only a reply in JSON has."""
    return request.model_copy(update={"predict": None, "residuals": False})


def _add_predictions(
    reply: FitResponse | CompareResponse, model: FittedModel, rows: scoring.Rows
) -> None:
    found = scoring.predictions(model, rows, "/predict", compared=True)
    shared = {name: getattr(found, name) for name in Predictions.model_fields}
    reply.warnings += found.warnings
    for run, own in zip(
        reply.runs if isinstance(reply, CompareResponse) else [reply], found.runs or (), strict=True
    ):
        run.predictions = Predictions(**shared | {"optimizer": own.optimizer})


def _run(checked: Checked, prepared: PreparedData) -> list[Finished]:
    configs, problem, context = (
        list(checked.request.configs.values()),
        prepared.problem,
        prepared.context,
    )
    plans = [
        make_plan(config, shape, problem, checked.recording.include)
        if isinstance(config, Iterative)
        else None
        for config, shape in zip(configs, checked.shapes, strict=True)
    ]
    iterative = [plan for plan in plans if plan]
    try:
        outcomes = iter(
            descend(
                iterative,
                checked.recording,
                context.checkpoints,
                offer if context.settings.compiled else None,
            )
        )
    except HistoryTooLongError:
        raise too_many_states(
            checked.recording, max(plan.max_steps for plan in iterative)
        ) from None
    return [
        Finished(config, plan, next(outcomes) if plan else closed_form_outcome(problem))
        for config, plan in zip(configs, plans, strict=True)
    ]


def _report(checked: Checked, prepared: PreparedData, finished: list[Finished]) -> list[Run]:
    metrics = measure_errors(
        prepared.problem, np.array([run.outcome.history.parameters[-1] for run in finished])
    )
    labels = unique_labels([run.config for run in finished])
    return [
        report_run(prepared, run, label, checked.recording.include, errors)
        for run, label, errors in zip(finished, labels, metrics, strict=True)
    ]
