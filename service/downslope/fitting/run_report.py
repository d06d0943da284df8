"""Each run's part of a reply."""

from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, Indices
from downslope.fitting.advice import advise
from downslope.fitting.optimum_report import defined
from downslope.fitting.planning import echo
from downslope.fitting.regression import Regression
from downslope.glm.optimum import CONVERGED_GAP
from downslope.glm.problem import Problem
from downslope.inference.metrics import mean_errors
from downslope.optimize.engines import EngineName
from downslope.optimize.history import History
from downslope.optimize.monitor import Outcome
from downslope.optimize.plan import Plan
from downslope.schemas import replies
from downslope.schemas.optimizers import Iterative, Optimizer

LARGEST_HELD_OUT_COST = 1e100
"""One far row that is held out can overflow an exponential loss, though the fit is sound."""


class FinishedRun(NamedTuple):
    config: Optimizer
    """As the user wrote it."""
    plan: Plan | None
    """None if the method is the closed form."""
    outcome: Outcome

    @property
    def steps_per_epoch(self) -> int:
        return self.plan.batching.steps_per_epoch if self.plan else 1

    @property
    def parameters(self) -> Array:
        return np.asarray(self.outcome.history.parameters[-1])


def closed_form_outcome(problem: Problem) -> Outcome:
    """Return the optimum as a run of no steps. If there is none, it is where the search stopped."""
    optimum = problem.optimum
    scaled_gap = np.zeros(1)
    gradient = np.zeros((1, len(optimum.parameters)))
    if not optimum.exists:
        objective = problem.objective("standardize")
        positions = objective.optimal_position[None]
        scaled_gap = objective.gap(positions)
        gradient = objective.coordinates.gradients_to_user(objective.gradient(positions))
    gap = problem.standardized.costs_to_user(scaled_gap)
    cost = optimum.cost + gap
    history = History(
        step=np.zeros(1, dtype=np.int64),
        parameters=np.array([optimum.parameters]),
        cost=cost,
        cost_gap=gap,
        relative_cost_gap=scaled_gap / optimum.scaled_gap_unit,
        extras={"gradient": gradient, "batch_cost": cost, "running_cost": cost, "rate": 0 * cost},
    )
    return Outcome("closed_form", history, converged=optimum.exists, first_converged=0)


def report_runs(
    regression: Regression,
    runs: list[FinishedRun],
    labels: list[str],
    include: frozenset[str],
    *,
    direct: bool,
) -> list[replies.Run]:
    """Return each run's part of the reply. `include` names the optional columns of its history."""
    problem = regression.problem
    reports = []
    for run, label, metrics in zip(runs, labels, _metrics(problem, runs), strict=True):
        config: Any = run.config
        plan = run.plan
        outcome = run.outcome
        history = outcome.history
        if plan is not None and isinstance(config, Iterative):
            warnings = advise(config, plan, outcome, direct=direct)
            diagnostics = diagnose(plan, outcome.engine)
            config = echo(config, plan)
        else:
            warnings = []
            diagnostics = _diagnose_closed_form(problem)
        epochs = outcome.steps / run.steps_per_epoch
        report = replies.Run(
            label=label,
            parameter_names=regression.parameter_names,
            parameters=run.parameters,
            cost=float(history.cost[-1]),
            steps=outcome.steps,
            epochs=epochs,
            passes=float(history.extras.get("passes", [epochs])[-1]),
            converged=outcome.converged,
            stop_reason=outcome.stop_reason,
            warnings=warnings,
            comparison=_comparison(regression, history),
            metrics=metrics,
            diagnostics=diagnostics,
            optimizer=config,
            history=_history(regression, run, include),
        )
        reports.append(report)
    return reports


def diagnose(plan: Plan, engine: EngineName | None = None) -> replies.Diagnostics:
    """Return what theory says about a plan's method on its data."""
    best_momentum = plan.theory.best_momentum(plan)
    best_rate = None
    if not plan.stepper.search:
        tuned = plan if best_momentum is None else plan.with_momentum(best_momentum)
        best_rate = plan.theory.best_rate(tuned)
    goal = CONVERGED_GAP
    if plan.stop and plan.stop.relative_cost_gap is not None:
        goal = plan.stop.relative_cost_gap
    return replies.Diagnostics(
        scaling=plan.objective.coordinates.scaling,
        condition_number=defined(plan.objective.curvature.condition),
        batch_size=plan.batching.size,
        max_stable_learning_rate=plan.limit and plan.limit.rate,
        limit_kind=plan.limit and plan.limit.kind,
        best_learning_rate=best_rate,
        best_momentum=best_momentum,
        predicted_steps=plan.predicted_steps(goal),
        engine=engine,
    )


def _diagnose_closed_form(problem: Problem) -> replies.Diagnostics:
    return replies.Diagnostics(
        scaling="standardize",
        condition_number=defined(problem.condition),
        batch_size=None,
        max_stable_learning_rate=None,
        limit_kind=None,
        best_learning_rate=None,
        best_momentum=None,
        predicted_steps=None,
    )


def _metrics(problem: Problem, runs: list[FinishedRun]) -> list[replies.Metrics]:
    """Return the errors of the parameters that each run ended at, from one pass for all."""
    unit = problem.standardized.unit
    parameters = np.array([run.parameters for run in runs])
    errors = mean_errors(problem.data, problem.family, parameters, unit)
    metrics = []
    for index in range(len(runs)):
        own = {name: float(values[index]) for name, values in errors.items()}
        squared = own.pop("squared")
        if not np.isfinite(squared * unit * unit):
            raise OverflowError
        mae = own.pop("absolute") * unit
        r_squared = defined(1 - problem.unexplained(own.pop("loss")))
        mse = squared * unit * unit
        rmse = squared**0.5 * unit
        metrics.append(replies.Metrics(mse=mse, rmse=rmse, mae=mae, r_squared=r_squared, **own))
    return metrics


def _comparison(regression: Regression, history: History) -> replies.Comparison:
    """Return the end of a run against the nearest optimum."""
    optimum = regression.problem.optimum
    fit = regression.finite_fit
    error = np.full(len(optimum.parameters), np.nan)
    if fit:
        error = fit.problem.optimum.error(history.parameters[-1])
        error[fit.unbounded] = np.nan
    standard_errors = regression.statistics.standard_errors
    rounding = optimum.standardized.rounding(optimum.parameters)
    if regression.problem.family.shift_invariant and optimum.scaled_cost**0.5 <= 10 * rounding:
        standard_errors = standard_errors * np.nan  # The fit is exact, and they are only rounding.
    distance = None
    if optimum.exists:
        distance = float(np.hypot.reduce(error, initial=0.0))
    return replies.Comparison(
        parameter_error=error,
        parameter_error_in_standard_errors=error / standard_errors,
        parameter_distance=distance,
        cost_gap=float(history.cost_gap[-1]),
        relative_cost_gap=float(history.relative_cost_gap[-1]),
    )


def _history(regression: Regression, run: FinishedRun, include: frozenset[str]) -> replies.History:
    history = run.outcome.history
    extras = history.extras
    optimum = regression.problem.optimum
    columns: dict[str, Any] = {
        "epoch": history.step / run.steps_per_epoch,
        "cost": history.cost,
        "parameters": history.parameters,
    }
    for name in extras.keys() & {"passes", *include} - {"rows"}:
        columns[name] = extras[name]
    if "cost_gap" in include:
        columns["cost_gap"] = history.cost_gap
    if "learning_rate" in include and "rate" in extras:
        columns["learning_rate"] = extras["rate"]
    elif "learning_rate" in include and run.plan:
        columns["learning_rate"] = run.plan.rates(history.step)
    if "distance" in include and optimum.exists:
        errors = optimum.error(history.parameters)
        columns["distance"] = np.hypot.reduce(errors, axis=1, initial=0.0)
    if regression.held_out:
        costs = regression.held_out.costs(history.parameters)
        if not regression.held_out.family.shift_invariant:
            costs = np.fmin(costs, LARGEST_HELD_OUT_COST)
        columns["validation_cost"] = costs
    if not all(np.isfinite(column).all() for column in columns.values()):
        raise OverflowError

    if "rows" in include:
        columns["rows"] = _batches(history, regression.problem.data.rows)
    if "state" in include:
        columns["state"] = {
            name.removeprefix("rule."): np.nan_to_num(values)
            for name, values in extras.items()
            if name.startswith("rule.")
        }
    return replies.History(step=history.step, **columns)


def _batches(history: History, rows: int) -> list[Indices] | Indices:
    """Return the rows of each step that was kept, without their padding."""
    batches = history.extras.get("rows")
    if batches is None:
        return [np.arange(rows)] * len(history.step)
    if batches[:, -1].max() == rows:
        return [batch[batch < rows] for batch in batches]
    return batches
