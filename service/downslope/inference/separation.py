"""The fit that is left when some rows are predicted perfectly.

If a direction takes the loss of some rows to zero and changes no other row's prediction, the cost
has no finite optimum. Along that direction the predictions of the other rows tend to those of
their own fit, so that fit is what can be estimated. Stata and fixest set the rows aside too.
"""

from dataclasses import dataclass

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices, Mask
from downslope.glm.data import Data
from downslope.glm.families import Logistic
from downslope.glm.matrix import Matrix
from downslope.glm.optimum import NEGLIGIBLE
from downslope.glm.problem import Problem

VANISHED_SHARE = 1e-9
"""A row may be separated only if it adds less than this share of a constant prediction's cost.
The search for an optimum gives up when all the separated rows together add a hundredth of that."""
UNDETERMINED = 1e-6
"""A row's prediction is not determined if it moves this much for a standardized unit step."""


@dataclass(frozen=True, eq=False)
class FiniteFit:
    """The rows that are not predicted perfectly, and their optimum."""

    whole: Problem
    problem: Problem
    """The same as `whole`, unless some rows are set aside."""
    rows: Indices | slice
    """Which rows of `whole` are those of `problem`."""
    unbounded: Mask
    """Which parameters have no finite optimum. Their values in `problem` mean nothing."""

    @property
    def rows_set_aside(self) -> int:
        return self.whole.data.rows - self.problem.data.rows

    @property
    def parameters(self) -> Array:
        """The optimum, with NaN for each parameter that has no finite one."""
        return np.where(self.unbounded, np.nan, self.problem.optimum.parameters)

    def diverges(self, matrix: Matrix) -> Mask:
        """Return which of these rows have a prediction that only the rows set aside bear on."""
        undetermined = null_moves(matrix, self.problem).any(axis=1)
        return np.asarray(undetermined & ~null_moves(matrix, self.whole).any(axis=1))


def finite_fit(whole: Problem) -> FiniteFit | None:
    """Return the fit of the rows that are not separated, or None if that leaves nothing to fit."""
    data = whole.data
    if whole.optimum.exists:
        return FiniteFit(whole, whole, slice(None), np.zeros(data.matrix.width, dtype=bool))
    control.reserve(8 * data.rows * (data.matrix.width + 8))
    problem = whole
    rows = np.arange(data.rows)
    while not problem.optimum.exists:
        separated = _separated_rows(problem)
        rows = rows[~separated]
        if not separated.any() or not data.weigh(np.ones(data.rows))[rows].any():
            return None
        problem = whole.on(data.take(rows))
        if problem.has_one_extreme_outcome:
            return None
    if not problem.matrix_factorization.rank:
        return None

    # A parameter that was already free, as that of a repeated column is, need not be unbounded.
    ties = problem.optimum.user_ties.basis()
    new_ties = ties - whole.optimum.user_ties.project(ties)
    moved = np.linalg.norm(new_ties, axis=0) > NEGLIGIBLE
    return FiniteFit(whole, problem, rows, problem.optimum.free & (moved | ~whole.optimum.free))


def _separated_rows(problem: Problem) -> Mask:
    """Return which rows are predicted perfectly in the limit.

    Their loss has all but vanished where the search stopped, but so has that of a row that is
    merely extreme. A separating direction leaves all rows with a visible loss where they are, so
    it lies in the null space of those. That gives a smaller problem of the same kind: which of the
    suspects can a direction of that space move towards their limits, and none away from them?
    """
    data = problem.data
    separated = np.zeros(data.rows, dtype=bool)
    if problem.optimum.exists:
        return separated
    counted = data.weigh(np.ones(data.rows)) > 0
    signs = problem.family.escape(data.y)
    losses = data.weigh(problem.family.loss(data.predictor(problem.optimum.parameters), data.y))
    vanished = (signs != 0) & (losses / data.rows < VANISHED_SHARE * problem.constant_cost)
    others = counted & ~vanished
    if (signs.all() and not problem.optimum.cost) or not others.any():
        return counted

    suspects = np.flatnonzero(counted & vanished)
    moves = null_moves(data.matrix.take(suspects), problem.on(data.take(others)))
    moving = moves.any(axis=1)
    if moving.any():
        moves = (moves * signs[suspects, None])[moving]
        # Each row has a mirror image in the other class, so that there are two classes.
        mirrored = Matrix((np.vstack([moves, -moves]),), intercept=False)
        classes = np.repeat([1.0, 0.0], len(moves))
        found = _separated_rows(Problem(Data(mirrored, classes), Logistic()))
        # If none can, the optimum is finite but out of reach, and as good as infinite for them all.
        separated[suspects[moving]] = found[: len(moves)] | ~found.any()
    return separated


def null_moves(matrix: Matrix, problem: Problem) -> Array:
    """Return how far each null direction of a problem moves these rows, as (rows, directions).

    A move that is only rounding is zero, so the problem determines the rows that have only zeros.
    """
    columns = np.empty((matrix.width, matrix.rows))
    problem.moments.standardized.columns(matrix, columns)
    moves = problem.matrix_factorization.null.coordinates(columns.T)
    return np.where(np.abs(moves) > UNDETERMINED, moves, 0.0)
