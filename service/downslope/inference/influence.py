"""Each row's part in the optimum: its residual, its leverage, and how far it moves the fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from downslope.inference.fisher import chi_squared_tail
from downslope.solvers.arrays import Array
from downslope.solvers.design import Design
from downslope.solvers.regression import Regression
from downslope.solvers.summary import Summary

FULL_LEVERAGE = 1 - 1e-10
"""From here on a row has a parameter to itself, and its residual is rounding."""
OVERDISPERSION_LEVEL = 0.01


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
    """Return Pearson's χ² over the degrees of freedom, with the weights as they were given."""
    design = problem.design
    total_weight = design.mean_weight * design.rows
    if not design.loss.linked:
        return problem.closed_form.residual_sd**2 * total_weight / observations(design)
    chi_squared = 0.0
    for span in design.spans():
        p = design.predict(problem.closed_form.parameters, span)
        y = design.y[span]
        slope = design.loss.slope(p, y)
        terms = slope * (slope / design.loss.curvature(p, y))
        if design.weights is not None:
            terms *= design.weights[span]
        # An extreme row that fits gives 0 / 0, and one of weight 0 may give 0 · ∞.
        chi_squared += float(np.nansum(terms))
    return chi_squared * design.mean_weight / residual_freedom(problem)


def is_overdispersed(problem: Regression, pearson: float) -> bool:
    """Return whether the target varies significantly more than its loss implies.

    Least squares implies no variance, and that of a binary target follows from its mean.
    """
    design = problem.design
    if not (design.loss.linked and 1 < pearson < np.inf) or design.loss.escape(design.y).all():
        return False
    freedom = residual_freedom(problem)
    return chi_squared_tail(pearson * freedom, freedom) < OVERDISPERSION_LEVEL


def assumed_dispersion(problem: Regression) -> float:
    """Return the dispersion of classical errors: 1 if the loss implies the variance of a row."""
    return 1.0 if problem.design.loss.linked else dispersion(problem)


def residual_freedom(problem: Regression) -> float:
    """Return the rows less the rank, or NaN if that leaves none."""
    return observations(problem.design) - problem.summary.rank or np.nan


def observations(design: Design) -> int:
    return design.rows if design.weights is None else int(np.count_nonzero(design.weights))


def influence(problem: Regression, quasi: float | None = None) -> Influence:
    """Return the figures of each row. `quasi` is a dispersion to use for the classical one."""
    design = problem.design
    p = design.predict(problem.closed_form.parameters)
    fitted, leverage = design.loss.mean(p), np.full(design.rows, np.nan)
    for rows in whitened_rows(problem) if has_errors(problem) else ():
        leverage[rows.span] = rows.leverage
    weights = design.mean_weight * (1.0 if design.weights is None else design.weights)
    rest = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    scale = assumed_dispersion(problem) if quasi is None else quasi
    variance = scale * design.loss.curvature(p, design.y) * rest / weights
    standardized = (design.y - fitted) / np.sqrt(variance)
    cooks_distance = standardized**2 * leverage / rest / problem.summary.rank
    return Influence(fitted, design.y - fitted, standardized, leverage, cooks_distance)
