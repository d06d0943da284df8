"""How well the parameters that runs ended at predict the rows."""

from functools import partial

import numpy as np

from downslope.fitting.baseline import defined
from downslope.schemas.replies import Metrics
from downslope.solvers.arrays import Array
from downslope.solvers.design import CHUNK_CELLS, MIN_CHUNK_ROWS, Design
from downslope.solvers.regression import Regression


def measure_errors(problem: Regression, parameters: Array) -> list[Metrics]:
    """For all runs, (runs, parameters), in one pass."""
    design, unit = problem.design, problem.summary.standardization.y_scale
    if design.loss.name == "squared":
        squared, absolute = design.mean_errors(parameters, unit)
        means = np.array([squared, absolute, squared, squared])
    else:
        spans = partial(design.spans, max(MIN_CHUNK_ROWS, CHUNK_CELLS // 4 // len(parameters)))
        means = design.row_mean(
            lambda half: (
                _sums(design, design.predict(parameters, at), at, unit) for at in spans(half)
            )
        )
    if not np.isfinite(means[0] * unit * unit).all():
        raise OverflowError
    measured = []
    for square, size, twice_loss, right in means.T.tolist():
        r_squared = defined(problem.summary.explained(twice_loss))
        metrics = Metrics(
            mse=square * unit * unit, rmse=square**0.5 * unit, mae=size * unit, r_squared=r_squared
        )
        if design.loss.linked:
            metrics.deviance = twice_loss
        if design.loss.name == "logistic":
            metrics.log_loss, metrics.accuracy = twice_loss / 2, right
        measured.append(metrics)
    return measured


def _sums(design: Design, p: Array, span: slice, unit: float) -> Array:
    """Of the squared error, the absolute error, twice the loss, and the rows on the right side of 0."""
    y, weights = design.y[span], None if design.weights is None else design.weights[span]
    errors = np.abs(design.loss.mean(p) - y) / unit
    terms = np.array(
        [errors * errors, errors, design.loss.value(p, y) * (2 / unit / unit), (p > 0) == y]
    )
    return np.asarray(
        terms.sum(axis=-1) if weights is None else np.where(weights > 0, terms, 0.0) @ weights
    )
