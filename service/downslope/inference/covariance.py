"""The covariance of the optimum, classical or robust, and the intervals that follow from it."""

import math
from dataclasses import dataclass

import numpy as np

from downslope import control
from downslope.inference.influence import (
    FULL_LEVERAGE,
    assumed_dispersion,
    centred,
    observations,
    residual_freedom,
    whitened_rows,
    whitener,
)
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.design import Design
from downslope.solvers.regression import Regression

VANISHED = 1e-6
"""Of the classical error."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """The standard error of x·θ is ‖(x - centre) @ root‖. About the centre, nothing cancels."""

    centre: Array
    """(parameters,), with 0 for the intercept. All 0 without one."""
    root: Array
    """(parameters, rank)."""
    freedom: float = math.inf
    """The degrees of freedom of the t tests, which are infinite for z tests."""
    robust: bool = False

    @property
    def standard_errors(self) -> Array:
        rows = np.vstack([self.root[0] - self.centre @ self.root, self.root[1:]])
        return np.asarray(np.hypot.reduce(rows, axis=1, initial=0.0))

    def reported(self, problem: Regression) -> Array:
        """NaN for an error that is only rounding, as where a parameter is the mean of a cluster."""
        exact = problem.closed_form
        if not self.robust and self.freedom == exact.degrees_of_freedom:
            return exact.standard_errors
        errors = self.standard_errors
        return np.where(exact.free | (errors < VANISHED * exact.standard_errors), np.nan, errors)

    def of_predictions(self, rows: Design) -> Array:
        parts = self.root.T @ centred(rows, self.centre)
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", parts, parts)))


def classical(problem: Regression, quasi: float | None = None) -> Covariance:
    """Return the inverse Hessian times a dispersion. `quasi` is one that was estimated."""
    design = problem.design
    summary = problem.summary
    scale = assumed_dispersion(problem)
    freedom = problem.closed_form.degrees_of_freedom
    if quasi is not None:
        scale = quasi
        freedom = residual_freedom(problem)
    spread = math.sqrt(scale / design.mean_weight / design.rows)
    return Covariance(summary.standardization.centre, whitener(summary) * spread, freedom)


def heteroskedastic(problem: Regression, kind: str) -> Covariance:
    """White's HC0, and the corrections HC1 to HC3 of MacKinnon and White. NaN if one divides by a leverage's 1 - 1."""
    rank, count = problem.summary.rank, observations(problem.design)
    meat, power = np.zeros((rank, rank)), {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0)
    for _, z, score, leverage in whitened_rows(problem):
        z *= (
            score
            / _unit(problem)
            / np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan) ** power
        )
        meat += z @ z.T
    return _sandwich(problem, meat * (count / (count - rank) if kind == "HC1" else 1.0))


def clustered(problem: Regression, cluster: Indices, clusters: int) -> Covariance:
    """`cluster` numbers each row's, and `clusters` counts those that have any weight."""
    rank, count = problem.summary.rank, observations(problem.design)
    control.reserve(8 * rank * int(cluster.max()))
    sums = np.zeros((rank, cluster.max() + 1))
    for span, z, score, _ in whitened_rows(problem):
        for total, part in zip(sums, z * (score / _unit(problem)), strict=True):
            np.add.at(total, cluster[span], part)
    correction = np.divide(clusters * (count - 1), (clusters - 1) * (count - rank))
    return _sandwich(problem, sums @ sums.T * correction, clusters - 1)


def newey_west(problem: Regression, lags: int, order: Indices | slice) -> Covariance:
    """Return the estimate of Newey and West, for rows that `order` puts in order of time.

    Two rows k apart share lags + 1 - k windows of lags + 1 rows, which is Bartlett's weight. So the
    sums over all such windows give the estimate in one pass, however many lags there are.
    """
    rank, count = problem.summary.rank, problem.design.rows
    control.reserve(8 * rank * count)
    totals, meat = np.zeros((rank, count + 1)), np.zeros((rank, rank))
    for span, z, score, _ in whitened_rows(problem):
        totals[:, 1:][:, span] = z * (score / _unit(problem))
    for series in totals[:, 1:]:
        control.check()
        series[:] = np.cumsum(series[order])
    for start in range(1, count + lags + 1, problem.design.chunk_rows):
        control.check()
        ends = np.arange(start, min(start + problem.design.chunk_rows, count + lags + 1))
        windows = totals[:, np.minimum(ends, count)] - totals[:, np.maximum(ends - lags - 1, 0)]
        meat += windows @ windows.T
    return _sandwich(problem, meat / (lags + 1))


def _unit(problem: Regression) -> float:
    """Scores are counted in it, so that their squares stay within a float's range."""
    return problem.summary.standardization.y_scale


def _sandwich(problem: Regression, meat: Array, freedom: float = math.inf) -> Covariance:
    root = np.full_like(meat, np.nan)
    if np.isfinite(meat).all():
        variances, axes = np.linalg.eigh(meat)
        root = axes * np.sqrt(np.maximum(variances, 0.0)) * (_unit(problem) / problem.design.rows)
    centre = problem.summary.standardization.centre
    return Covariance(centre, whitener(problem.summary) @ root, freedom, robust=True)
