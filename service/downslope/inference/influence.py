"""Each row's part in the optimum: its residual, its leverage, and how far it moves the fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from downslope.solvers.arrays import Array
from downslope.solvers.design import Design
from downslope.solvers.regression import Regression
from downslope.solvers.summary import Summary

FULL_LEVERAGE = 1 - 1e-10
"""From here on a row has a parameter to itself, and its residual is rounding."""


class Rows(NamedTuple):
    span: slice
    z: Array
    """(rank, rows): the features in the coordinates of `whitener`."""
    score: Array
    """Weight × residual."""
    leverage: Array


class Influence(NamedTuple):
    """One entry for each row. NaN marks what is not defined."""

    fitted: Array
    residual: Array
    standardized: Array
    leverage: Array
    cooks_distance: Array


def has_errors(problem: Regression) -> bool:
    """Whether the optimum is a maximum of a likelihood, with degrees of freedom to spare."""
    design, exact = problem.design, problem.closed_form
    plain = not (design.l1 or design.l2) and design.loss.name != "huber"
    return plain and exact.separating is None and exact.degrees_of_freedom > 0


def whitener(summary: Summary) -> Array:
    """(parameters, rank): takes a centred row to coordinates in which the Hessian of the mean loss is the identity."""
    return summary.inverse / summary.standardization.scale[:, None]


def centred(design: Design, centre: Array, span: slice = slice(None)) -> Array:
    """(parameters, rows), with the intercept's row of ones."""
    return design.columns(span, np.append(centre[design.intercept :], 0.0))[
        1 - design.intercept : -1
    ]


def whitened_rows(problem: Regression) -> Iterator[Rows]:
    design, basis, centre = (
        problem.design,
        whitener(problem.summary).T,
        problem.summary.standardization.centre,
    )
    for span in design.spans():
        z, p = (
            basis @ centred(design, centre, span),
            design.predict(problem.closed_form.parameters, span),
        )
        y, weights = design.y[span], 1.0 if design.weights is None else design.weights[span]
        leverage = weights * design.loss.curvature(p, y) * np.einsum("ij,ij->j", z, z) / design.rows
        yield Rows(span, z, -weights * design.loss.slope(p, y), leverage)


def dispersion(problem: Regression) -> float:
    """The variance of a row whose given weight is 1, over that which the loss's curvature implies."""
    design = problem.design
    if design.loss.linked:
        return 1.0
    return (
        problem.closed_form.residual_sd**2 * design.mean_weight * design.rows / observations(design)
    )


def observations(design: Design) -> int:
    return design.rows if design.weights is None else int(np.count_nonzero(design.weights))


def influence(problem: Regression) -> Influence:
    design = problem.design
    p = design.predict(problem.closed_form.parameters)
    fitted, leverage = design.loss.mean(p), np.full(design.rows, np.nan)
    for rows in whitened_rows(problem) if has_errors(problem) else ():
        leverage[rows.span] = rows.leverage
    weights = design.mean_weight * (1.0 if design.weights is None else design.weights)
    rest = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    variance = dispersion(problem) * design.loss.curvature(p, design.y) * rest / weights
    standardized = (design.y - fitted) / np.sqrt(variance)
    cooks_distance = standardized**2 * leverage / rest / problem.summary.rank
    return Influence(fitted, design.y - fitted, standardized, leverage, cooks_distance)
