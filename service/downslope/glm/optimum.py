"""The exact answer that every run is judged against."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.caching import cached_property
from downslope.glm.factorization import Factorization
from downslope.glm.linalg import CUBE_SECONDS, Complement, Span, Subspace, null_space
from downslope.glm.scaling import Standardized

CONVERGED_GAP = 1e-6
"""A run has converged once its relative gap is at most this."""
NEGLIGIBLE = 1e-8
"""A part of a unit vector that is no larger than this is rounding."""

FoundBy = Literal["least_squares", "active_set", "newton"]


@dataclass(frozen=True, eq=False)
class Optimum:
    """The parameters of least cost. It holds nothing that grows with the number of rows.

    The fields that begin with `scaled` are in the square of `standardized.unit`, where they can
    neither overflow nor underflow.
    """

    parameters: Array
    """In the user's units. Of many optima, it is the one of least standardized norm."""
    found_by: FoundBy
    standardized: Standardized
    scaled_cost: float
    scaled_loss: float
    """The cost without the penalty."""
    scaled_constant_cost: float
    """The cost of the best constant prediction."""
    scaled_gap_bound: float
    """A proven bound on how far the cost of `parameters` is above the least, or NaN."""
    hessian: Factorization
    """The Hessian at the optimum, in standardized coordinates."""
    ties: Subspace
    """The standardized directions along which the optimum can move and stay one."""
    subgradient: Array | None = None
    """With lasso, each parameter's sign. For a zero it is the share of the penalty, from -1 to 1,
    that it takes to hold the parameter there."""
    escape: Array | None = None
    """If there is no finite optimum, a standardized direction along which the cost falls for ever.
    `parameters` is then only a point on that way, and the cost is its limit."""

    @property
    def exists(self) -> bool:
        return self.escape is None

    @property
    def is_unique(self) -> bool:
        return self.exists and not self.ties.dimension

    @property
    def cost(self) -> float:
        return self.scaled_cost * self.standardized.unit * self.standardized.unit

    @property
    def scaled_gap_unit(self) -> float:
        """The cost that a gap is divided by to make it relative.

        It is the optimal cost, unless the fit is so nearly exact that this would be rounding. For
        a constant target, the target's own size stands in for its variance.
        """
        return max(self.scaled_cost, CONVERGED_GAP * (self.scaled_constant_cost or 0.5))

    @property
    def certified_gap(self) -> float:
        """A proven bound on the relative gap of `parameters`, or NaN if there is no proof."""
        return self.scaled_gap_bound / self.scaled_gap_unit

    @property
    def rounding_gap(self) -> float:
        """The relative gap that merely writing the parameters as floats can cause."""
        return self.standardized.rounding(self.parameters) ** 2 / 2 / self.scaled_gap_unit

    @cached_property
    def free(self) -> Mask:
        """Which of the user's parameters the data do not determine."""
        if not self.ties.dimension:
            return np.zeros(len(self.parameters), dtype=bool)
        free = self.ties.axis_lengths() > NEGLIGIBLE
        # The user's intercept moves with every free parameter whose column was centred.
        shifts = free * self.standardized.centres / self.standardized.scales
        if shifts.any():
            intercept = np.eye(1, len(free))[0] - shifts
            moved = np.linalg.norm(self.ties.coordinates(intercept))
            free[0] = moved > NEGLIGIBLE * np.linalg.norm(shifts)
        return free

    @cached_property
    def user_ties(self) -> Subspace:
        """The directions of `ties` in the user's units."""
        if not self.ties.dimension:
            return self.ties
        if isinstance(self.ties, Complement):
            return Complement(self.standardized.rows_to_user(self.ties.rows))
        # Rounding leaves traces of every column in a tie, which a change of units could blow up.
        ties = self.ties.basis()
        ties *= self.ties.axis_lengths() > NEGLIGIBLE
        directions = self.standardized.directions_to_user(ties) * self.free
        control.check(CUBE_SECONDS * len(directions) * directions.size)
        return Span(np.linalg.qr(directions.T)[0].T * self.free)

    def error(self, parameters: Array) -> Array:
        """Return parameters (..., width) less the optimum that is nearest to them."""
        difference = parameters - self.parameters
        if self.ties.dimension:
            difference -= self.user_ties.project(difference)
        return difference


def find_ties(hessian: Factorization, curved: Mask, movable: Mask) -> Subspace:
    """Return the directions along which an optimum can move without changing the cost.

    `curved` says along which rows of the Hessian's root the loss really curves, and `movable` which
    parameters are not pressed to zero by the lasso term.
    """
    if curved.all() and (movable.all() or not hessian.null.dimension):
        return hessian.null
    if hessian.rest_is_penalized:
        return Span(np.linalg.qr(hessian.inverse[:, ~curved])[0].T)
    rows = hessian.root[curved] / hessian.balance
    if movable.all() and isinstance(hessian.rest, Complement):
        return Complement(rows)
    control.check(3 * CUBE_SECONDS * len(rows) * rows.size)
    orthonormal = np.linalg.qr(rows.T)[0].T
    among_movable = null_space(orthonormal[:, movable], NEGLIGIBLE)
    ties = np.zeros((len(among_movable), len(movable)))
    ties[:, movable] = among_movable
    return Span(ties)
