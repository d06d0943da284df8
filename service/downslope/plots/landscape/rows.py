"""The mean loss over a plane, for the families that need every row to compute it."""

from dataclasses import dataclass, replace

import numpy as np

from downslope import control
from downslope.arrays import Array
from downslope.glm.data import Data
from downslope.glm.families import Family
from downslope.glm.objective import Objective
from downslope.glm.problem import Problem


@dataclass(frozen=True, eq=False)
class RowLosses:
    """The mean loss at k offsets from a plane's fixed point, plus a linear correction.

    That is the cost of a small problem of its own, at the parameters [*offsets, 1].
    """

    family: Family
    data: Data
    """Its first k columns are what each offset adds to the linear predictor, and its last is the
    predictor at the fixed point."""
    correction: Array
    """The correction's slope along each offset, and then its constant."""
    is_estimate: bool = False

    def __call__(self, *offsets: Array) -> Array:
        grid = np.stack(np.broadcast_arrays(*offsets, 1.0), axis=-1)
        points = grid.reshape(-1, len(self.correction))
        problem = Problem(self.data, self.family)
        objective = Objective(problem, problem.coordinates("none"), copies_rows=False)
        losses = objective.mean_loss(points) + points @ self.correction
        return np.asarray(losses.reshape(grid.shape[:-1]))

    def thinned(self, count: int) -> "RowLosses":
        """Return an estimate from about this many rows, if there are more.

        It is corrected to the exact value and gradient at the fixed point, so that the optimum does
        not move. Rows are drawn by their leverage, both near that point and far from it, or a rare
        category would be missed.
        """
        data = self.data
        if data.observations <= count:
            return self
        columns = data.matrix.columns()
        weights = data.weigh(np.ones(data.rows))
        chances = weights / weights.sum()
        for curvatures in (weights, data.weigh(self.family.hessian(columns[-1], data.y))):
            control.check()
            basis = np.linalg.qr((columns[:-1] * np.sqrt(curvatures)).T).Q
            chances += np.square(basis).sum(axis=1)
        chances /= chances.sum()

        # One draw falls in each of `count` equal parts of the total chance.
        draws = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        rows, times = np.unique(np.searchsorted(np.cumsum(chances)[:-1], draws), return_counts=True)
        shares = weights[rows] / data.rows * times / (count * chances[rows])
        few = Data(data.matrix.take(rows), data.y[rows], shares * len(rows))
        correction = self.correction + self._tangent(data) - self._tangent(few)
        return replace(self, data=few, correction=correction, is_estimate=True)

    def _tangent(self, data: Data) -> Array:
        """Return the gradient and then the value of some rows' mean loss at the fixed point."""

        def terms(block: Data) -> Array:
            *moves, p = block.matrix.columns()
            gradient = self.family.gradient(p, block.y)
            return np.vstack([gradient * moves, self.family.loss(p, block.y)])

        return data.blocks.mean(terms)
