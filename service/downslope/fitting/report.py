"""One run's outcome as its part of the reply."""

from dataclasses import dataclass

import numpy as np

from downslope.fitting.advice import Case, advise, note_recut
from downslope.fitting.diagnostics import diagnose, diagnose_closed_form
from downslope.fitting.planning import echo
from downslope.fitting.preparation import PreparedData
from downslope.schemas import replies
from downslope.schemas.optimizers import Iterative, Optimizer
from downslope.solvers.arrays import Indices
from downslope.solvers.history import History
from downslope.solvers.monitor import Outcome
from downslope.solvers.plan import Plan
from downslope.solvers.regression import Regression

GREATEST_COST = 1e100
"""One far row that is held out can overflow a Poisson loss, though the fit is sound."""


@dataclass(frozen=True, eq=False)
class Finished:
    config: Optimizer
    plan: Plan | None
    """None for the closed form."""
    outcome: Outcome

    @property
    def steps_per_epoch(self) -> int:
        return self.plan.batching.steps_per_epoch if self.plan else 1


def closed_form_outcome(problem: Regression) -> Outcome:
    """Where there is no optimum, its parameters are where the search for one was given up."""
    exact, gap = problem.closed_form, np.zeros(1)
    slope = np.zeros((1, len(exact.parameters)))
    if exact.separating is not None:
        objective = problem.objective("standardize")
        states = objective.coordinates.state(exact.parameters)[None]
        gap, slope = (
            objective.gap(states),
            objective.coordinates.gradient_to_user(objective.gradient(states)),
        )
    cost, relative = exact.cost + gap, gap / problem.summary.denominator
    history = History(
        np.zeros(1, dtype=np.int64),
        exact.parameters[None],
        cost,
        gap,
        relative,
        slope,
        cost,
        cost,
        None,
    )
    return Outcome("closed_form", history, exact.separating is None, 0)


def report_run(
    prepared: PreparedData,
    run: Finished,
    label: str,
    include: frozenset[str],
    metrics: replies.Metrics,
) -> replies.Run:
    problem, config, plan, outcome = prepared.problem, run.config, run.plan, run.outcome
    history = outcome.history
    exact, summary = problem.closed_form, problem.summary
    error = exact.error(history.parameters[-1])
    exists = exact.separating is None
    fit = prepared.finite_fit
    standard_errors = exact.standard_errors
    if fit is None:
        error = np.full_like(error, np.nan)
    elif not exists:
        error = fit.problem.closed_form.error(history.parameters[-1])
        error[fit.unbounded] = np.nan
        standard_errors = fit.problem.closed_form.standard_errors
    exact_fit = (
        not problem.design.loss.linked
        and summary.optimal_cost**0.5 <= 10 * summary.rounding(exact.parameters).sum()
    )  # But for rounding.
    if plan is not None and isinstance(config, Iterative):
        warnings = note_recut(plan.batching) + advise(
            Case(problem, config, plan, outcome, prepared.context.direct)
        )
        diagnostics, echoed = diagnose(plan, outcome.engine), echo(config, plan)
    else:
        warnings, diagnostics = [], diagnose_closed_form(problem)
    return replies.Run(
        label=label,
        parameter_names=prepared.source.features.parameter_names,
        parameters=history.parameters[-1],
        cost=float(history.cost[-1]),
        steps=outcome.steps,
        epochs=outcome.steps / run.steps_per_epoch,
        passes=outcome.steps / run.steps_per_epoch
        if history.passes is None
        else float(history.passes[-1]),
        converged=outcome.converged,
        stop_reason=outcome.stop_reason,
        warnings=warnings,
        comparison=replies.Comparison(
            parameter_error=error,
            parameter_error_in_standard_errors=error
            / (np.nan if exact_fit else 1)
            / standard_errors,
            parameter_distance=float(np.hypot.reduce(error, initial=0.0)) if exists else None,
            cost_gap=float(history.cost_gap[-1]),
            relative_cost_gap=float(history.relative_cost_gap[-1]),
        ),
        metrics=metrics,
        diagnostics=diagnostics,
        optimizer=config if plan is None else echoed,
        history=_report_history(prepared, run, include),
    )


def _report_history(
    prepared: PreparedData, run: Finished, include: frozenset[str]
) -> replies.History:
    history = run.outcome.history
    columns = {
        "epoch": history.step / run.steps_per_epoch,
        "cost": history.cost,
        "parameters": history.parameters,
    }
    for name in include & {"gradient", "cost_gap", "batch_cost", "running_cost"}:
        columns[name] = getattr(history, name)
    if history.passes is not None:
        columns["passes"] = history.passes
    if "learning_rate" in include and history.rate is not None:
        columns["learning_rate"] = history.rate
    elif "learning_rate" in include:
        columns["learning_rate"] = run.plan.rates(history.step) if run.plan else np.zeros(1)
    if "distance" in include and prepared.problem.closed_form.separating is None:
        columns["distance"] = np.hypot.reduce(
            prepared.problem.closed_form.error(history.parameters), axis=1, initial=0.0
        )
    if prepared.validation_cost is not None:
        costs = prepared.validation_cost(history.parameters)
        columns["validation_cost"] = (
            np.fmin(costs, GREATEST_COST) if prepared.problem.design.loss.linked else costs
        )
    if not all(np.isfinite(column).all() for column in columns.values()):
        raise OverflowError
    rows = {"rows": _batches(history, prepared.problem.design.rows)} if "rows" in include else {}
    state = {name: np.nan_to_num(values) for name, values in history.rule_state.items()}
    return replies.History.model_validate(
        {"step": history.step, **columns, **rows} | ({"state": state} if "state" in include else {})
    )


def _batches(history: History, rows: int) -> list[Indices] | Indices:
    if history.batches is None:
        return [np.arange(rows)] * len(history.step)
    padded = history.batches[:, -1].max() == rows
    return [batch[batch < rows] for batch in history.batches] if padded else history.batches
