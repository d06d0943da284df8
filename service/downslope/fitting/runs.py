"""Fitting and comparing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from downslope.context import Context, Solved
from downslope.errors import InvalidInputError
from downslope.features.terms import predict
from downslope.fitting.baseline import report_baseline
from downslope.fitting.metrics import measure_errors
from downslope.fitting.planning import Outline, check_l1, make_plan, outline
from downslope.fitting.preparation import PreparedData, held_out_count, prepare
from downslope.fitting.ranking import rank, unique_labels
from downslope.fitting.recording import plan_recording, too_many_states
from downslope.fitting.report import Finished, closed_form_outcome, report_run
from downslope.fitting.sources import Source, open_source
from downslope.schemas.datasets import StoredData
from downslope.schemas.optimizers import Iterative
from downslope.schemas.replies import CompareResponse, FitResponse, Predictions, Run
from downslope.schemas.requests import CompareRequest, FitRequest
from downslope.solvers.batches import Batching
from downslope.solvers.design import Design
from downslope.solvers.driver import descend
from downslope.solvers.history import HistoryTooLongError, Recording


@dataclass(frozen=True, eq=False)
class Checked:
    """A request that has passed every check that needs no pass over its data."""

    request: FitRequest | CompareRequest
    source: Source
    shapes: list[Outline]
    recording: Recording
    new_rows: Design | None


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
    names, rows = source.features.parameter_names, source.rows - held_out_count(request, source.rows)
    shapes = [
        outline(config, rows, names, pointer) if isinstance(config, Iterative) else Outline(Batching(rows, rows), 0)
        for pointer, config in configs.items()
    ]
    new_rows = source.features.new_rows(request.predict, "/predict", settings.max_cells) if request.predict else None
    new_rows = new_rows and replace(new_rows, loss=request.model.row_loss)
    predicted = new_rows.rows if new_rows else 0
    recording = plan_recording(request, shapes, len(names), predicted, settings.max_response_numbers)
    for config, shape in zip(configs.values(), shapes, strict=True):
        if shape.length and getattr(config, "stop", None) is None and not recording.holds(shape.length):
            raise too_many_states(recording, shape.length)
    return Checked(request, source, shapes, recording, new_rows)


@contextmanager
def solved(checked: Checked, context: Context) -> Iterator[tuple[PreparedData, FitResponse | CompareResponse]]:
    """The reply, together with the data behind it for those who draw them."""
    began = time.perf_counter()
    with prepare(checked.request, checked.source, context) as prepared:
        finished = _run(checked, prepared)
        baseline, runs = report_baseline(prepared), _report(checked, prepared, finished)
        if isinstance(checked.request.dataset, StoredData):
            context.workspace.tables.confirm(checked.request.dataset.id)
        endings = [(run.optimizer.method, run.stop_reason) for run in runs]
        context.workspace.on_solved(Solved(time.perf_counter() - began, endings))
        if isinstance(checked.request, CompareRequest):
            yield prepared, CompareResponse(**dict(baseline), ranking=rank(finished, runs), runs=runs)
        else:
            fields = {name: getattr(runs[0], name) for name in runs[0].model_fields_set}
            yield prepared, FitResponse(**fields | dict(baseline) | {"warnings": baseline.warnings + runs[0].warnings})


def solve(request: FitRequest | CompareRequest, context: Context) -> FitResponse | CompareResponse:
    with solved(check(request, context), context) as (_, reply):
        return reply


def _run(checked: Checked, prepared: PreparedData) -> list[Finished]:
    configs, problem = list(checked.request.configs.values()), prepared.problem
    plans = [
        make_plan(config, shape, problem, checked.recording.include) if isinstance(config, Iterative) else None
        for config, shape in zip(configs, checked.shapes, strict=True)
    ]
    iterative = [plan for plan in plans if plan]
    try:
        outcomes = iter(descend(iterative, checked.recording, prepared.context.checkpoints))
    except HistoryTooLongError:
        raise too_many_states(checked.recording, max(plan.max_steps for plan in iterative)) from None
    return [
        Finished(config, plan, next(outcomes) if plan else closed_form_outcome(problem))
        for config, plan in zip(configs, plans, strict=True)
    ]


def _report(checked: Checked, prepared: PreparedData, finished: list[Finished]) -> list[Run]:
    metrics = measure_errors(prepared.problem, np.array([run.outcome.history.parameters[-1] for run in finished]))
    labels = unique_labels([run.config for run in finished])
    runs = [
        report_run(prepared, run, label, checked.recording.include, errors)
        for run, label, errors in zip(finished, labels, metrics, strict=True)
    ]
    if checked.new_rows is not None:
        optimum = prepared.problem.closed_form
        exact = predict(checked.new_rows, optimum.parameters, "/predict") if optimum.separating is None else None
        for run in runs:
            run.predictions = Predictions(
                optimizer=predict(checked.new_rows, run.parameters, "/predict"), closed_form=exact
            )
    return runs
