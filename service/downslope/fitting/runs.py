"""From a request for a fit or a comparison to its reply. Start reading at `solve_with_model`."""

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
    """Open the request's data, and refuse it if it is inconsistent or past a limit."""
    settings = context.settings
    configs = request.configs
    if len(configs) > settings.max_runs:
        raise InvalidInputError(
            f"There are {len(configs):,} optimizers, and the limit is {settings.max_runs:,}. "
            "Split the comparison.",
            "/optimizers",
            code="past_limit",
        )
    for pointer, config in configs.items():
        if request.model.l1 and isinstance(config, Iterative):
            check_l1(config, pointer)
    source = open_source(request, context)
    names = source.features.parameter_names
    rows = source.rows - held_out_count(request, source.rows)
    shapes = []
    for pointer, config in configs.items():
        if isinstance(config, Iterative):
            shapes.append(outline(config, rows, names, pointer))
        else:
            shapes.append(Outline(Batching(rows, rows), 0))

    # The histories get what the predictions and the residuals leave of the reply's size limit.
    limit = settings.max_response_numbers
    listed_numbers = 0
    new_rows = None
    if request.predict is not None:
        new_rows = scoring.open_rows(source.features, request.predict, "/predict", context)
        per_row = (scoring.NUMBERS_PER_ROW + 1) * len(configs)
        scoring.check_reply_size(new_rows, per_row, "/predict", context)
        listed_numbers += len(new_rows) * per_row
    if request.residuals:
        count = rows * len(Residuals.model_fields)
        if count > limit:
            raise InvalidInputError(
                f"The residuals would be {count:,} numbers, and the limit is {limit:,}.",
                "/residuals",
                code="past_limit",
                remedy="Leave them out. The plot `residuals` shows those that matter.",
                fix={"residuals": None},
            )
        listed_numbers += count
    recording = plan_recording(request, shapes, len(names), listed_numbers, limit)
    for config, shape in zip(configs.values(), shapes, strict=True):
        may_stop_early = vars(config).get("stop") is not None
        if shape.length and not may_stop_early and not recording.holds(shape.length):
            raise too_many_states(recording, shape.length)
    return Checked(request, source, shapes, recording, new_rows)


@contextmanager
def solved(
    checked: Checked, context: Context
) -> Iterator[tuple[PreparedData, FitResponse | CompareResponse]]:
    """Yield the prepared data, and the reply without its predictions for new rows."""
    began = time.perf_counter()
    request = checked.request
    with prepare(request, checked.source, context) as prepared:
        finished = _run(checked, prepared)
        baseline = report_baseline(prepared)
        runs = _report(checked, prepared, finished)
        if isinstance(request.dataset, StoredData):
            context.workspace.tables.confirm(request.dataset.id)
        endings = [(run.optimizer.method, run.stop_reason) for run in runs]
        context.workspace.on_solved(Solved(time.perf_counter() - began, endings))
        shared = {name: getattr(baseline, name) for name in baseline.model_fields_set}
        reply: FitResponse | CompareResponse
        if isinstance(request, CompareRequest):
            reply = CompareResponse(**shared, ranking=rank(finished, runs), runs=runs)
        else:
            fields = {name: getattr(runs[0], name) for name in runs[0].model_fields_set}
            fields |= shared
            fields["warnings"] = baseline.warnings + runs[0].warnings
            reply = FitResponse(**fields)
        if request.residuals:
            reply.residuals = report_residuals(prepared)
        yield prepared, reply


def solve(request: FitRequest | CompareRequest, context: Context) -> FitResponse | CompareResponse:
    """Return the reply to a request. The model is built only if there are rows to predict."""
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
    """Write the predictions alone, to which the limit on a reply's numbers does not apply."""
    if request.predict is None:
        raise InvalidInputError("CSV holds predictions. Give predict, or accept JSON.", "/predict")
    checked = check(bare(request), context)
    rows = scoring.open_rows(checked.source.features, request.predict, "/predict", context)
    with solved(checked, context) as (prepared, reply):
        model = keep_model(prepared, reply)
    scoring.write_csv(model, rows, "/predict", file)


def bare(request: FitRequest | CompareRequest) -> FitRequest | CompareRequest:
    """Return the request without `predict` and `residuals`, which only a reply in JSON has."""
    return request.model_copy(update={"predict": None, "residuals": False})


def _add_predictions(
    reply: FitResponse | CompareResponse, model: FittedModel, rows: scoring.Rows
) -> None:
    """Put each run's predictions for the new rows, and the warnings about them, into the reply."""
    found = scoring.predictions(model, rows, "/predict", compared=True)
    shared = {name: getattr(found, name) for name in Predictions.model_fields}
    reply.warnings += found.warnings
    runs = reply.runs if isinstance(reply, CompareResponse) else [reply]
    for run, own in zip(runs, found.runs or (), strict=True):
        run.predictions = Predictions(**shared | {"optimizer": own.optimizer})


def _run(checked: Checked, prepared: PreparedData) -> list[Finished]:
    """Run the request's optimizers, and return their outcomes in the request's order."""
    configs = list(checked.request.configs.values())
    problem = prepared.problem
    context = prepared.context
    plans = {
        index: make_plan(config, checked.shapes[index], problem, checked.recording.include)
        for index, config in enumerate(configs)
        if isinstance(config, Iterative)
    }
    compiled = offer if context.settings.compiled else None
    try:
        outcomes = iter(
            descend(list(plans.values()), checked.recording, context.checkpoints, compiled)
        )
    except HistoryTooLongError:
        longest = max(plan.max_steps for plan in plans.values())
        raise too_many_states(checked.recording, longest) from None
    finished = []
    for index, config in enumerate(configs):
        if index in plans:
            finished.append(Finished(config, plans[index], next(outcomes)))
        else:
            finished.append(Finished(config, None, closed_form_outcome(problem)))
    return finished


def _report(checked: Checked, prepared: PreparedData, finished: list[Finished]) -> list[Run]:
    """Return each run's part of the reply."""
    metrics = measure_errors(
        prepared.problem, np.array([run.outcome.history.parameters[-1] for run in finished])
    )
    labels = unique_labels([run.config for run in finished])
    return [
        report_run(prepared, run, label, checked.recording.include, errors)
        for run, label, errors in zip(finished, labels, metrics, strict=True)
    ]
