"""From a request for a fit or a comparison to its reply. A fit is a comparison of one run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from downslope.compiled.engine import COMPILED
from downslope.errors import InvalidInputError
from downslope.fitting import scoring
from downslope.fitting.comparison import rank, unique_labels
from downslope.fitting.context import Context, Solved
from downslope.fitting.model import FittedModel, build_model
from downslope.fitting.optimum_report import report_optimum
from downslope.fitting.planning import make_plan
from downslope.fitting.regression import Regression, prepare
from downslope.fitting.run_report import FinishedRun, closed_form_outcome, report_runs
from downslope.fitting.statistics import report_residuals
from downslope.fitting.validation import Checked, check, too_many_states
from downslope.glm.problem import Problem
from downslope.optimize.driver import descend
from downslope.optimize.history import HistoryTooLongError, Recording
from downslope.optimize.monitor import Outcome
from downslope.optimize.plan import Plan
from downslope.schemas.base import Reply
from downslope.schemas.datasets import StoredData
from downslope.schemas.optimizers import Iterative
from downslope.schemas.replies import CompareResponse, FitResponse, Predictions, Run
from downslope.schemas.requests import CompareRequest, FitRequest

AnyRequest = FitRequest | CompareRequest
AnyReply = FitResponse | CompareResponse


def solve_with_model(request: AnyRequest, context: Context) -> tuple[AnyReply, FittedModel]:
    """Return the reply to a request, and the fitted model, which shares no memory with either."""
    checked = check(request, context)
    with solving(checked, context) as (regression, reply):
        model = build_model(regression, runs_of(reply))
    if checked.new_rows is not None:
        _add_predictions(reply, model, checked.new_rows)
    return reply, model


def solve(request: AnyRequest, context: Context) -> AnyReply:
    """Return the reply to a request. The model is built only if there are rows to predict."""
    if request.predict is not None:
        return solve_with_model(request, context)[0]
    with solving(check(request, context), context) as (_, reply):
        return reply


def solve_as_csv(request: AnyRequest, context: Context, file: BinaryIO) -> None:
    """Write the predictions alone, to which the limit on a reply's numbers does not apply."""
    if request.predict is None:
        raise InvalidInputError("CSV holds predictions. Give predict, or accept JSON.", "/predict")
    checked = check(without_listed_rows(request), context)
    rows = scoring.open_rows(checked.source.features, request.predict, "/predict", context)
    with solving(checked, context) as (regression, reply):
        model = build_model(regression, runs_of(reply))
    scoring.write_csv(model, rows, "/predict", file)


@contextmanager
def solving(checked: Checked, context: Context) -> Iterator[tuple[Regression, AnyReply]]:
    """Find the optimum and make the runs. Yields the regression, and the reply without predictions.

    The caller's block runs inside `prepare`, so that it may use the regression further.
    """
    began = time.perf_counter()
    request = checked.request
    with prepare(request, checked.source, context) as regression:
        optimum = report_optimum(regression)
        runs = _run(checked, regression.problem, context)
        labels = unique_labels([run.config for run in runs])
        include = checked.recording.include
        reports = report_runs(regression, runs, labels, include, direct=context.direct)

        reply: AnyReply
        if isinstance(request, CompareRequest):
            reply = CompareResponse(**_fields(optimum), runs=reports, ranking=rank(runs, reports))
        else:
            warnings = optimum.warnings + reports[0].warnings
            reply = FitResponse(**_fields(reports[0]) | _fields(optimum) | {"warnings": warnings})
        if request.residuals:
            reply.residuals = report_residuals(regression)

        if context.host:
            if isinstance(request.dataset, StoredData):
                context.host.confirm_table(request.dataset.id)
            endings = [(report.optimizer.method, report.stop_reason) for report in reports]
            context.host.on_solved(Solved(time.perf_counter() - began, endings))
        yield regression, reply


def _run(checked: Checked, problem: Problem, context: Context) -> list[FinishedRun]:
    """Run the request's optimizers, and return them in the request's order."""
    configs = list(checked.request.configs.values())
    recording = checked.recording
    plans = {
        index: make_plan(config, checked.outlines[index], problem, recording.include)
        for index, config in enumerate(configs)
        if isinstance(config, Iterative)
    }
    outcome_of = {}
    if plans:
        outcomes = _descend(list(plans.values()), recording, context)
        outcome_of = dict(zip(plans, outcomes, strict=True))
    return [
        FinishedRun(config, plans.get(index), outcome_of.get(index) or closed_form_outcome(problem))
        for index, config in enumerate(configs)
    ]


def _descend(plans: list[Plan], recording: Recording, context: Context) -> list[Outcome]:
    extra_engines = [COMPILED] if context.settings.compiled else []
    try:
        return descend(plans, recording, context.checkpoints, extra_engines)
    except HistoryTooLongError:
        raise too_many_states(recording, max(plan.max_steps for plan in plans)) from None


def _fields(part: Reply) -> dict[str, Any]:
    """Return the fields of a reply that have been set."""
    return {name: vars(part)[name] for name in part.model_fields_set}


def runs_of(reply: AnyReply) -> list[Run]:
    """Return the runs of a comparison, or the one run that a fit's reply is."""
    if isinstance(reply, CompareResponse):
        return reply.runs
    return [reply]


def without_listed_rows(request: AnyRequest) -> AnyRequest:
    """Return the request without `predict` and `residuals`, which only a reply in JSON has."""
    return request.model_copy(update={"predict": None, "residuals": False})


def _add_predictions(reply: AnyReply, model: FittedModel, rows: scoring.Rows) -> None:
    """Put each run's predictions for the new rows, and the warnings about them, into the reply."""
    found = scoring.predictions(model, rows, "/predict", compared=True)
    shared = {name: getattr(found, name) for name in Predictions.model_fields}
    reply.warnings += found.warnings
    for run, own in zip(runs_of(reply), found.runs or (), strict=True):
        run.predictions = Predictions(**shared | {"optimizer": own.optimizer})
