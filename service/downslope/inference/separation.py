"""The fit that is left when some rows are predicted perfectly.

If a direction takes the loss of some rows to zero and changes no other row's prediction, the cost
has no finite optimum. Along that direction the predictions of the other rows tend to those of
their own fit, so that fit is what can be estimated. Stata and fixest set the rows aside too.
"""

from dataclasses import dataclass

import numpy as np

from downslope.inference.influence import centred
from downslope.solvers.arrays import Array, Indices, Mask
from downslope.solvers.closed_form import NEGLIGIBLE
from downslope.solvers.design import Design
from downslope.solvers.losses import Logistic
from downslope.solvers.regression import Regression, examine
from downslope.solvers.summary import Summary, summarize

VANISHED_SHARE = 1e-9
"""A row may be separated only if it adds less than this share of a constant prediction's cost.
The search for an optimum gives up when all the separated rows together add a hundredth of that."""
UNDETERMINED = 1e-6
"""A row's prediction is not determined if it moves this much for a standardised unit step."""


@dataclass(frozen=True, eq=False)
class FiniteFit:
    """The rows that are not predicted perfectly, and their optimum."""

    whole: Regression
    problem: Regression
    """The same as `whole`, unless some rows are set aside."""
    rows: Indices | slice
    """Which rows of `whole` are those of `problem`."""
    unbounded: Mask
    """(parameters,): which have no finite optimum. Their values in `problem` mean nothing."""

    @property
    def parameters(self) -> Array:
        """The optimum, with NaN for each parameter that has no finite one."""
        return np.where(self.unbounded, np.nan, self.problem.closed_form.parameters)

    def diverges(self, rows: Design) -> Mask:
        """Return which of these rows have a prediction that only the rows set aside bear on."""
        unfixed = null_moves(rows, self.problem.summary).any(axis=1)
        return np.asarray(unfixed & ~null_moves(rows, self.whole.summary).any(axis=1))


def finite_fit(whole: Regression) -> FiniteFit | None:
    """Return the fit of the rows that are not separated, or None if that leaves nothing to fit."""
    design = whole.design
    if whole.closed_form.separating is None:
        return FiniteFit(whole, whole, slice(None), np.zeros(design.parameters, dtype=bool))
    problem = whole
    rows = np.arange(design.rows)
    while problem.closed_form.separating is not None:
        separated = _separated_rows(problem)
        rows = rows[~separated]
        if not (separated.any() and _can_be_fitted(design, rows)):
            return None
        rest = design.take(rows)
        problem = Regression(rest, examine(rest))
    if not problem.summary.rank:
        return None
    # A parameter that was already free, as that of a repeated column is, need not be unbounded.
    before = whole.closed_form
    after = problem.closed_form
    new_directions = after.null - after.null @ before.null.T @ before.null
    moved = np.linalg.norm(new_directions, axis=0) > NEGLIGIBLE
    return FiniteFit(whole, problem, rows, after.free & (moved | ~before.free))


def _can_be_fitted(design: Design, rows: Indices) -> bool:
    """Return whether these rows have any weight, and a finite best constant prediction."""
    weights = np.ones(len(rows)) if design.weights is None else design.weights[rows]
    if not weights.any():
        return False
    mean = np.asarray(np.average(design.y[rows], weights=weights))
    return bool(np.isfinite(design.loss.link(mean)))


def _separated_rows(problem: Regression) -> Mask:
    """Return which rows are predicted perfectly in the limit.

    Their loss has all but vanished where the search stopped, but so has that of a row that is
    merely extreme. A separating direction leaves all rows with a visible loss where they are, so
    it lies in the null space of those. That gives a smaller problem of the same kind: which of the
    suspects can a direction of that space move towards their limits, and none away from them?
    """
    design = problem.design
    exact = problem.closed_form
    if exact.separating is None:
        return np.zeros(design.rows, dtype=bool)
    weights = np.ones(design.rows) if design.weights is None else design.weights
    signs = design.loss.escape(design.y)
    shares = weights * design.loss.value(design.predict(exact.parameters), design.y) / design.rows
    vanished = (signs != 0) & (shares < VANISHED_SHARE * problem.summary.y_variance / 2)
    others = np.flatnonzero(~vanished & (weights > 0))
    if (signs.all() and not exact.cost) or not len(others):
        return weights > 0

    suspects = np.flatnonzero(vanished & (weights > 0))
    moves = (
        null_moves(design.take(suspects), summarize(design.take(others))) * signs[suspects, None]
    )
    moving = moves.any(axis=1)
    moves = moves[moving]
    separated = np.zeros(design.rows, dtype=bool)
    if len(moves):
        # Each row has a mirror image in the other class, so that there are two classes.
        classes = np.repeat([1.0, 0.0], len(moves))
        mirrored = Design((np.vstack([moves, -moves]),), classes, intercept=False, loss=Logistic())
        found = _separated_rows(Regression(mirrored, examine(mirrored)))
        # If none can, the optimum is finite but out of reach, and as good as infinite for them all.
        separated[suspects[moving]] = found[: len(moves)] | ~found.any()
    return separated


def null_moves(rows: Design, summary: Summary) -> Array:
    """Return how far each flat direction of a fit moves each of these rows, as (rows, directions).

    A move that is only rounding is zero, so the fit determines the rows that have only zeros.
    """
    scaling = summary.standardization
    moves = (summary.null / scaling.scale @ centred(rows, scaling.centre)).T
    return np.where(np.abs(moves) > UNDETERMINED, moves, 0.0)
