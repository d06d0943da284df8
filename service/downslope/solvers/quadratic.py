"""Least squares as an objective. Over all rows it needs only its bowl; a partial batch needs its rows."""

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching, shares
from downslope.solvers.caching import cached_property
from downslope.solvers.objective import Gradient, Objective


class Quadratic(Objective):
    quadratic = True

    @cached_property
    def rows(self) -> Array:
        """The data, (rows + 1, width). The last row is zero, and pads short batches."""
        self.control.reserve(8 * self.design.rows * self.width)
        rows, offset = np.empty((self.design.rows + 1, self.width)), 0
        for chunk in self.coordinates.row_chunks(self.design, self.control):
            rows[offset : offset + chunk.shape[1]] = chunk.T
            offset += chunk.shape[1]
        rows[-1] = 0.0
        return rows

    @cached_property
    def columns(self) -> Array:
        """The same, transposed."""
        self.control.reserve(8 * self.design.rows * self.width)
        return np.ascontiguousarray(self.rows.T)

    def gap(self, states: Array) -> Array:
        return self.bowl.gap(states)

    def gradient(self, states: Array) -> Array:
        return states @ self.bowl.gradient_matrix.T

    def gather(self, batches: Indices) -> tuple[Array, Array]:
        """Rows (..., size, width), and the factor (..., width) that makes their sum a mean with a last place of 0."""
        movable = np.append(np.ones(self.width - 1), 0.0)
        return self.rows.take(batches, axis=0, mode="clip"), shares(batches, self.design.rows)[..., None] * movable

    def batch_cost(self, batch: tuple[Array, Array], states: Array) -> Array:
        residual = np.einsum("sbw,sw->sb", batch[0], states)
        costs: Array = (np.vecdot(residual, residual) * batch[1][:, 0] + states**2 @ self.bowl.penalty) / 2
        return costs

    def batch_gradient(self, *, full: bool = False, stacked: bool = True) -> Gradient:
        # `dot` cannot broadcast, but is far quicker to call.
        matvec, vecmat = (np.matvec, np.vecmat) if stacked else (np.ndarray.dot, np.ndarray.dot)
        penalty = self.bowl.penalty
        if full:
            matrix = self.bowl.gradient_matrix
            return lambda _, state: matvec(matrix, state)
        if penalty.any():
            return lambda batch, state: vecmat(matvec(batch[0], state), batch[0]) * batch[1] + penalty * state
        return lambda batch, state: vecmat(matvec(batch[0], state), batch[0]) * batch[1]

    def smoothness(self, batching: Batching) -> float:
        """L(b) of Gower et al. (2019): the Hessian's at full batch, and the longest row's for single rows."""
        bowl, rows, size = self.bowl, batching.rows, batching.size
        greatest = bowl.spectrum.bounds[1]
        if size == rows:
            return greatest
        if bowl.longest_row is None:
            chunks = self.coordinates.row_chunks(self.design, self.control)
            longest = max(np.einsum("ij,ij->j", chunk[:-1], chunk[:-1]).max() for chunk in chunks)
            bowl.longest_row = float(longest + bowl.penalty.max())
        single = (rows - size) / (size * (rows - 1))
        return (1 - single) * greatest + single * max(bowl.longest_row, greatest)

    def step_work(self, batching: Batching) -> int:
        return self.width * (self.width // 32 + 1 if batching.full else batching.size)
