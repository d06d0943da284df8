"""A bounded sample of the data, for drawing."""

import numpy as np

from downslope.arrays import Array
from downslope.fitting.regression import Regression
from downslope.glm.problem import Problem
from downslope.schemas.landscape import Points, Sample


def take_sample(prepared: Regression, count: int) -> Sample:
    """At most `count` rows in all, shared between those used and those held out as the data are."""
    source = prepared.source
    exact = prepared.problem.optimum.parameters
    held_out = (
        0
        if prepared.held_out is None
        else min(count - 1, -(-count * prepared.held_out.data.rows // source.rows))
    )
    sample = Sample(
        **_points(prepared.problem, count - held_out, exact).model_dump(exclude_unset=True),
        target=source.target,
        feature_names=list(source.features.encoding.feature_names),
        powers=[len(term) for term in source.features.terms],
        centres=[[factor.centre for factor in term] for term in source.features.terms],
    )
    if source.classes:
        sample.classes = list(source.classes)
    if prepared.held_out is not None and held_out:
        sample.held_out = _points(prepared.held_out, held_out, exact)
    return sample


def _points(problem: Problem, count: int, parameters: Array) -> Points:
    design = problem.data
    rows = np.sort(
        np.random.default_rng(0).choice(design.rows, min(count, design.rows), replace=False)
    )
    chosen = design.matrix.take(rows)
    prediction = problem.family.mean(chosen.times(parameters))
    points = Points(rows=rows, x=np.hstack(chosen.groups), y=design.y[rows], prediction=prediction)
    if not np.isfinite(points.prediction).all():
        raise OverflowError
    if design.weights is not None:
        points.weights = design.weights[rows]
    return points
