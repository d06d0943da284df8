"""Least squares as an objective. Over all rows it needs only its bowl; a partial batch needs its rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from downslope import control
from downslope.caching import cached_property
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching, shares
from downslope.solvers.objective import Gradient, Objective, Terms


class Quadratic(Objective):
    quadratic = True

    @cached_property
    def rows(self) -> Array:
        """The data, (rows + 1, width). The last row is zero, and pads short batches."""
        chunks = partial(self.coordinates.row_chunks, self.design)
        return self.coordinates.joined(self.design, chunks)

    @cached_property
    def columns(self) -> Array:
        """The same, transposed."""
        control.reserve(8 * self.design.rows * self.width)
        columns = np.zeros(self.rows.shape[::-1])
        for span in self.design.spans():
            columns[:, span] = self.rows[span].T
        return columns

    @property
    def terms(self) -> Terms:
        return Terms(self.rows, self.design.loss)

    def gap(self, states: Array) -> Array:
        return self.bowl.gap(states)

    def gradient(self, states: Array) -> Array:
        return states @ self.bowl.gradient_matrix.T

    def hessian(self, state: Array) -> Array:
        return self.bowl.gradient_matrix[:-1, :-1]

    def along(self, state: Array, direction: Array) -> Callable[[float], tuple[float, float]]:
        residual, move = np.array([state, direction]) @ self.bowl.root.T
        return lambda t: (float((residual + t * move) @ move), float(move @ move))

    def gather(self, batches: Indices) -> tuple[Array, Array]:
        """Rows (..., size, width), and the factor (..., width) that makes their sum a mean with a last place of 0."""
        movable = np.append(np.ones(self.width - 1), 0.0)
        return self.rows.take(batches, axis=0, mode="clip"), shares(batches, self.design.rows)[
            ..., None
        ] * movable

    def batch_cost(self, batch: tuple[Array, Array], states: Array) -> Array:
        residual = np.einsum("sbw,sw->sb", batch[0], states)
        costs: Array = np.vecdot(residual, residual) * batch[1][:, 0] / 2 + self.penalties(states)
        return costs

    def batch_gradient(self, *, full: bool = False, stacked: bool = True) -> Gradient:
        # `dot` cannot broadcast, but is far quicker to call.
        matvec, vecmat = (np.matvec, np.vecmat) if stacked else (np.ndarray.dot, np.ndarray.dot)
        penalty = self.bowl.penalty
        if full:
            matrix = self.bowl.gradient_matrix
            return lambda _, state: matvec(matrix, state)
        if penalty.any():
            return lambda batch, state: (
                vecmat(matvec(batch[0], state), batch[0]) * batch[1] + penalty * state
            )
        return lambda batch, state: vecmat(matvec(batch[0], state), batch[0]) * batch[1]

    def slopes(self, batch: tuple[Array, Array], state: Array) -> Array:
        slopes: Array = batch[0].dot(state) * batch[1][0]
        return slopes

    def smoothness(self, batching: Batching, start: Array | None) -> float:
        return (
            self.bowl.spectrum.bounds[1]
            if batching.size == batching.rows
            else super().smoothness(batching, start)
        )

    def _curvatures(self, start: Array | None) -> tuple[float, float]:
        bowl = self.bowl
        if bowl.curvatures is None:
            chunks = self.coordinates.row_chunks(self.design)
            longest = max(np.einsum("ij,ij->j", chunk[:-1], chunk[:-1]).max() for chunk in chunks)
            bowl.curvatures = bowl.spectrum.bounds[1], float(longest + bowl.penalty.max())
        return bowl.curvatures

    def step_work(self, batching: Batching) -> int:
        return self.width * (self.width // 32 + 1 if batching.full else batching.size)


class Lasso(Quadratic):
    """Its bowl is moved to the optimum, where least squares has the slope -l1 · subgradient. So the gap is a sum of
    terms that are all zero there and positive elsewhere, and nothing cancels."""

    quadratic = False

    @cached_property
    def _tilt(self) -> Array:
        assert self.optimum.subgradient is not None
        tilt: Array = -self.l1 * np.append(self.optimum.subgradient, 0.0)
        return tilt

    def gap(self, states: Array) -> Array:
        gap: Array = super().gap(states) + np.sum(
            self.l1 * np.abs(states) + self._tilt * states, axis=-1
        )
        return gap

    def gradient(self, states: Array) -> Array:
        gradient: Array = super().gradient(states) + self._tilt
        return gradient

    def batch_gradient(self, *, full: bool = False, stacked: bool = True) -> Gradient:
        gradient = super().batch_gradient(full=full, stacked=stacked)
        return (lambda batch, state: gradient(batch, state) + self._tilt) if full else gradient
