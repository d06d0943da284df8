"""A sample of the rows that is small enough to draw."""

import numpy as np

from downslope.arrays import Array
from downslope.fitting.regression import Regression
from downslope.glm.problem import Problem
from downslope.schemas.landscape import Points, Sample


def take_sample(regression: Regression, count: int) -> Sample:
    """Return at most `count` rows, with the same share of rows held out as the data have."""
    source = regression.source
    held_out = regression.held_out
    optimum = regression.problem.optimum.parameters
    held_out_count = 0
    if held_out:
        held_out_count = min(count - 1, -(-count * held_out.data.rows // source.rows))
    fitted = _points(regression.problem, count - held_out_count, optimum)
    sample = Sample(
        **fitted.model_dump(exclude_unset=True),
        target=source.target,
        feature_names=list(source.features.encoding.feature_names),
        powers=[len(term) for term in source.features.terms],
        centres=[[factor.centre for factor in term] for term in source.features.terms],
    )
    if source.classes:
        sample.classes = list(source.classes)
    if held_out and held_out_count:
        sample.held_out = _points(held_out, held_out_count, optimum)
    return sample


def _points(problem: Problem, count: int, parameters: Array) -> Points:
    """Return up to `count` random rows, always the same ones, with their predictions."""
    data = problem.data
    rows = np.sort(np.random.default_rng(0).choice(data.rows, min(count, data.rows), replace=False))
    matrix = data.matrix.take(rows)
    prediction = problem.family.mean(matrix.times(parameters))
    if not np.isfinite(prediction).all():
        raise OverflowError
    points = Points(rows=rows, x=np.hstack(matrix.groups), y=data.y[rows], prediction=prediction)
    if data.weights is not None:
        points.weights = data.weights[rows]
    return points
