"""A bounded sample of the data, for drawing."""

from dataclasses import replace

import numpy as np

from downslope.fitting.preparation import PreparedData
from downslope.schemas.landscape import Points, Sample
from downslope.solvers.arrays import Array
from downslope.solvers.design import Design


def take_sample(prepared: PreparedData, count: int) -> Sample:
    """At most `count` rows in all, shared between those used and those held out as the data are."""
    design, source, exact = (
        prepared.problem.design,
        prepared.source,
        prepared.problem.closed_form.parameters,
    )
    held_out = (
        0
        if prepared.held_out is None
        else min(count - 1, -(-count * prepared.held_out.rows // source.rows))
    )
    sample = Sample(
        **_points(design, count - held_out, exact).model_dump(exclude_unset=True),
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


def _points(design: Design, count: int, parameters: Array) -> Points:
    rows = np.sort(
        np.random.default_rng(0).choice(design.rows, min(count, design.rows), replace=False)
    )
    chosen = replace(design, weights=None).take(rows)
    prediction = design.loss.mean(chosen.predict(parameters))
    points = Points(
        rows=rows, x=np.hstack(chosen.blocks), y=np.array(chosen.y), prediction=prediction
    )
    if not np.isfinite(points.prediction).all():
        raise OverflowError
    if design.weights is not None:
        points.weights = design.weights[rows]
    return points
