"""Figures for the model as a whole. NaN marks what is not defined."""

import math
from typing import NamedTuple

import numpy as np

from downslope.inference.covariance import Covariance
from downslope.inference.fisher import upper_tail
from downslope.inference.influence import observations
from downslope.solvers.arrays import Array
from downslope.solvers.design import Design
from downslope.solvers.losses import TINY, Loss
from downslope.solvers.regression import Regression

TABULATED_COUNTS = 10_000


class Goodness(NamedTuple):
    degrees_of_freedom: int | None = None
    adjusted_r_squared: float = math.nan
    f_statistic: float = math.nan
    f_p_value: float = math.nan
    aic: float = math.nan
    bic: float = math.nan


def goodness(problem: Regression, covariance: Covariance | None) -> Goodness:
    if covariance is None:
        return Goodness()
    summary, count = problem.summary, observations(problem.design)
    rank, freedom, misfit = summary.rank, count - summary.rank, -2 * _log_likelihood(problem, count)
    aic, bic = misfit + 2 * rank, misfit + math.log(count) * rank
    if problem.design.loss.linked or not summary.y_total:
        return Goodness(freedom, aic=aic, bic=bic)
    constant = summary.y_total == summary.y_variance
    unexplained, tested = 2 * summary.optimal_cost / summary.y_total, rank - constant
    f = (1 - unexplained) / unexplained * freedom / tested if tested and unexplained else math.nan
    if covariance.robust:
        f = _wald(problem, covariance, tested)
    p = upper_tail(f, tested, covariance.freedom if covariance.freedom < math.inf else freedom)
    return Goodness(freedom, 1 - unexplained * (count - constant) / freedom, f, p, aic, bic)


def _wald(problem: Regression, covariance: Covariance, tested: int) -> float:
    """F for all parameters but the intercept. There is none if the covariance is singular, as with few clusters."""
    first = int(problem.design.intercept)
    errors = covariance.reported(problem)[first:]
    if len(errors) != tested or not tested or not (errors > 0).all():
        return math.nan
    axes, sizes, _ = np.linalg.svd(covariance.root[first:] / errors[:, None], full_matrices=False)
    parts = problem.closed_form.parameters[first:] / errors @ axes / sizes
    return float(parts @ parts) / tested if sizes[-1] > 1e-7 * sizes[0] else math.nan


def _log_likelihood(problem: Regression, count: int) -> float:
    design, summary = problem.design, problem.summary
    if design.loss.linked:
        omitted = design.mean(_poisson_constant(design.y)) if design.loss.name == "poisson" else 0.0
        return -(problem.closed_form.cost + omitted) * design.rows * design.mean_weight
    if summary.optimal_cost <= 0:
        return math.nan
    log_variance = math.log(2 * summary.optimal_cost * design.rows / count)
    log_variance += 2 * math.log(summary.standardization.y_scale)
    log_weights = (
        0.0 if design.weights is None else float(np.log(design.weights[design.weights > 0]).sum())
    )
    return (log_weights - count * (log_variance + math.log(2 * math.pi) + 1)) / 2


def _poisson_constant(y: Array) -> Array:
    """log y! + y - y log y, by which the loss falls short of minus the log-likelihood."""
    tabulated = (
        y.max() < min(len(y), TABULATED_COUNTS) and ((whole := y.astype(np.intp)) == y).all()
    )
    values = np.arange(y.max() + 1) if tabulated else y
    terms = np.fromiter(map(math.lgamma, values + 1), float) + values * (
        1 - np.log(np.maximum(values, TINY))
    )
    return np.asarray(terms[whole] if tabulated else terms)


def held_out_errors(rows: Design, parameters: Array) -> tuple[float, float]:
    """RMSE, and R² against these rows' own mean."""
    p, loss = rows.predict(parameters), rows.loss if rows.loss.linked else Loss()
    constant = (
        rows.mean(loss.value(loss.link(np.asarray(rows.mean(rows.y))), rows.y))
        if np.ptp(rows.y)
        else 0.0
    )
    r_squared = 1 - rows.mean(loss.value(p, rows.y)) / constant if constant else math.nan
    return math.sqrt(rows.mean((loss.mean(p) - rows.y) ** 2)), r_squared
