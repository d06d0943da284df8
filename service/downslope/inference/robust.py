"""Sandwich estimates of the covariance, and each row's influence on the optimum.

A row's *score* is its weighted gradient of the loss, in the coordinates where the Hessian is the
identity. The *meat* of a sandwich is a sum of products of scores.
"""

import math
from typing import NamedTuple

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.glm.data import Data
from downslope.glm.problem import Problem
from downslope.inference.likelihood import Covariance, Likelihood

FULL_LEVERAGE = 1 - 1e-10
"""From this leverage on, a row has a parameter to itself, and its residual is rounding."""
WINDOWS_AT_ONCE = 4096


class Influence(NamedTuple):
    """Arrays with one entry for each row."""

    fitted: Array
    residual: Array
    standardized: Array
    leverage: Array
    cooks_distance: Array


def heteroskedastic(likelihood: Likelihood, kind: str) -> Covariance:
    """Return White's HC0, or one of the corrections HC1 to HC3 of MacKinnon and White.

    HC2 and HC3 divide by 1 - leverage, and are NaN if some row has full leverage.
    """
    power = {"HC2": 0.5, "HC3": 1.0}.get(kind)

    def meat_of(block: Data) -> Array:
        scores, leverage = _scores_and_leverage(likelihood, block)
        if power:
            scores /= _one_less(leverage) ** power
        return scores @ scores.T

    meat = likelihood.data.blocks.reduce(meat_of)
    if kind == "HC1":
        meat *= likelihood.observations / likelihood.freedom
    return _sandwich(likelihood, meat)


def clustered(likelihood: Likelihood, cluster: Indices, clusters: int) -> Covariance:
    """Return the estimate for errors that are correlated within clusters.

    `cluster` numbers each row's cluster from 0, and `clusters` counts those that have any weight.
    """
    sums = np.array([np.bincount(cluster, scores) for scores in _all_scores(likelihood)])
    correction = np.divide(
        clusters * (likelihood.observations - 1), (clusters - 1) * likelihood.freedom
    )
    sums = sums.reshape(likelihood.rank, cluster.max() + 1)
    return _sandwich(likelihood, sums @ sums.T * correction, clusters - 1)


def newey_west(likelihood: Likelihood, lags: int, order: Indices | slice) -> Covariance:
    """Return the estimate of Newey and West, for rows that `order` puts in order of time.

    Two rows k apart share lags + 1 - k windows of lags + 1 rows, which is Bartlett's weight. So the
    sums over all such windows give the estimate in one pass, however many lags there are.
    """
    rows = likelihood.data.rows
    running_totals = _all_scores(likelihood)
    for series in running_totals:
        control.check()
        series[:] = np.cumsum(series[order])

    meat = np.zeros((likelihood.rank, likelihood.rank))
    for start in range(0, rows + lags, WINDOWS_AT_ONCE):
        control.check()
        last_rows = np.arange(start, min(start + WINDOWS_AT_ONCE, rows + lags))
        before = last_rows - lags - 1
        windows = running_totals.take(last_rows, axis=1, mode="clip")
        windows -= running_totals.take(before, axis=1, mode="clip") * (before >= 0)
        meat += windows @ windows.T
    return _sandwich(likelihood, meat / (lags + 1))


def influence(problem: Problem, *, quasi: bool = False) -> Influence:
    """Return each row's figures. With `quasi`, Pearson's dispersion scales the residuals.

    Leverages come from the observed Hessian, as by default in statsmodels.
    """
    data = problem.data
    p = data.predictor(problem.optimum.parameters)
    fitted = problem.family.mean(p)
    likelihood = Likelihood.of(problem)
    if likelihood is None:
        undefined = np.full(data.rows, np.nan)
        return Influence(fitted, data.y - fitted, undefined, undefined, undefined)

    leverage = np.empty(data.rows)
    data.blocks.fill(leverage, lambda block: _scores_and_leverage(likelihood, block)[1])
    dispersion = likelihood.pearson if quasi else likelihood.assumed_dispersion
    precisions = data.weigh(np.ones(data.rows)) / dispersion / _one_less(leverage)
    standardized = likelihood.family.pearson_residual(p, data.y) / likelihood.unit
    standardized *= np.sqrt(precisions)
    cooks_distance = standardized**2 * leverage / _one_less(leverage) / likelihood.rank
    return Influence(fitted, data.y - fitted, standardized, leverage, cooks_distance)


def _scores_and_leverage(likelihood: Likelihood, block: Data) -> tuple[Array, Array]:
    """Return the scores, of shape (rank, rows) and in the problem's unit, and the leverages."""
    family = likelihood.family
    whitened = likelihood.whitened(block)
    p = block.predictor(likelihood.optimum.parameters)
    leverage = block.weigh(family.hessian(p, block.y) * whitened.squared_lengths())
    gradients = block.weigh(family.gradient(p, block.y)) / likelihood.unit
    return whitened.columns() * gradients, leverage / likelihood.data.rows


def _all_scores(likelihood: Likelihood) -> Array:
    control.reserve(8 * likelihood.rank * likelihood.data.rows)
    scores = np.empty((likelihood.rank, likelihood.data.rows))
    return likelihood.data.blocks.fill(
        scores, lambda block: _scores_and_leverage(likelihood, block)[0]
    )


def _one_less(leverage: Array) -> Array:
    return np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)


def _sandwich(likelihood: Likelihood, meat: Array, freedom: float = math.inf) -> Covariance:
    root = np.full_like(meat, np.nan)
    if np.isfinite(meat).all():
        variances, axes = np.linalg.eigh(meat)
        root = axes * np.sqrt(np.maximum(variances, 0.0)) * (likelihood.unit / likelihood.data.rows)
    centres = likelihood.problem.standardized.centres
    return Covariance(centres, likelihood.whitener @ root, freedom, is_robust=True)
