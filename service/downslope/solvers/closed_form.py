"""The exact answer that every run is judged against."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from downslope import control
from downslope.solvers.arrays import EPSILON, Array, Mask
from downslope.solvers.design import Design
from downslope.solvers.refinement import FINEST, polish, refine
from downslope.solvers.summary import Summary

ALWAYS_REFINED_CELLS = 20_000
"""Up to this size refinement takes well under a millisecond."""
MAX_AMPLIFICATION = 1e4
"""Larger data skip refinement while rounding errors grow by no more than this."""
NEGLIGIBLE = 1e-8

FoundBy = Literal["least_squares", "active_set", "newton"]


@dataclass(frozen=True, eq=False)
class ClosedForm:
    """All in the user's units. NaN marks what is not defined."""

    parameters: Array
    cost: float
    r_squared: float
    residual_sd: float
    degrees_of_freedom: float
    """Infinite where the tests are those of the normal distribution."""
    standard_errors: Array
    free: Mask
    """(parameters,): which of them the data do not determine."""
    null: Array
    """Orthonormal rows that span the directions along which the optimum can move."""
    found_by: FoundBy
    certified_gap: float
    """A bound on the relative cost gap of `parameters`."""
    subgradient: Array | None = None
    """With l1, each parameter's sign, or for a zero the share of its penalty that it takes to hold it there."""
    separating: Array | None = None
    """If no finite optimum exists, each parameter's part in the way to infinity. `parameters` is then only a point on
    that way, and `cost` is its limit."""

    def error(self, parameters: Array) -> Array:
        """Parameters (..., parameters) minus the optimum that is nearest to them."""
        difference = parameters - self.parameters
        return difference - difference @ self.null.T @ self.null if len(self.null) else difference


def solve(design: Design, summary: Summary) -> tuple[ClosedForm, float]:
    """The closed form, and the optimal cost in standardised units."""
    scaling = summary.standardization
    unit = scaling.y_scale
    parameters, cost = scaling.to_user(summary.inverse @ summary.target), summary.optimal_cost
    if not all(map(math.isfinite, parameters.tolist())):
        raise OverflowError
    refined = None
    if summary.rank and design.rows * design.parameters <= ALWAYS_REFINED_CELLS:
        refined = polish(design, summary, parameters) or refine(design, summary, FINEST)
    elif summary.rank:
        cancellation = max(
            1.0, np.abs(parameters * scaling.centre).sum() / max(abs(parameters[0]), unit)
        )
        if summary.condition * cancellation > MAX_AMPLIFICATION:
            refined = refine(design, summary, EPSILON / cancellation)
    parameters, cost, excess = refined or (parameters, cost, _unrefined_excess(design, summary))

    observations = design.rows if design.weights is None else int(np.count_nonzero(design.weights))
    freedom = 0 if design.l2 else observations - summary.rank
    squared_error = max(
        0.0, 2 * cost - float(np.sum((summary.penalty_root * scaling.from_user(parameters)) ** 2))
    )
    variance = squared_error / freedom if freedom > 0 else np.nan
    control.check()
    free, null = free_directions(summary)
    control.check()
    spread = np.hypot.reduce(scaling.directions_to_user(summary.inverse.T), axis=0, initial=0.0)
    closed_form = ClosedForm(
        parameters=parameters,
        cost=cost * unit * unit,
        r_squared=summary.explained(squared_error),
        residual_sd=unit * math.sqrt(variance * observations),
        degrees_of_freedom=max(freedom, 0),
        standard_errors=np.where(free, np.nan, spread * math.sqrt(variance)),
        free=free,
        null=null,
        found_by="least_squares",
        certified_gap=2 * (excess / summary.denominator + summary.rounding_gap(parameters)),
    )
    return closed_form, cost


def _unrefined_excess(design: Design, summary: Summary) -> float:
    """A bound on the cost above the optimum. The cost curves by at least 1 / κ, and the error in each entry of the
    standardised normal equations is at most ε times the length of its sum, over a chunk and then over the chunks."""
    error = (
        EPSILON * (design.chunk_rows + design.rows / design.chunk_rows) * (design.parameters + 1)
    )
    size = np.sum((summary.inverse @ summary.target * np.hypot(1.0, summary.penalty_root)) ** 2) + 1
    return float(error**2 * size * summary.condition)


def free_directions(summary: Summary) -> tuple[Mask, Array]:
    if not len(summary.null):
        return np.zeros(summary.null.shape[1], dtype=bool), summary.null
    # Rounding leaves traces of every column in a null vector, which a change of units could blow up.
    scaling = summary.standardization
    free = np.linalg.norm(summary.null, axis=0) > NEGLIGIBLE
    null = scaling.directions_to_user(summary.null * free)
    if scaling.intercept:
        free[0] = (
            np.abs(null[:, 0]).max() > NEGLIGIBLE * np.abs(null * scaling.centre).sum(axis=1).max()
        )
        null[:, 0] *= free[0]
    return free, np.linalg.qr(null.T)[0].T * free
