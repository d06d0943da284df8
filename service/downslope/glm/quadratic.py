"""The objective of the squared loss. Over all rows it needs only the factorization, and no pass."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.glm.data import Data
from downslope.glm.objective import BatchGradient, Objective
from downslope.glm.scaling import Coordinates, Standardized, Whitened

if TYPE_CHECKING:
    from downslope.glm.problem import Problem


class QuadraticObjective(Objective):
    """The cost ½‖R·position - target‖² plus a constant, and plus the lasso term if there is one.

    R is the root of `curvature`, and holds the ridge term.
    """

    def __init__(self, problem: "Problem", coordinates: Coordinates) -> None:
        super().__init__(problem, coordinates, copies_rows=False)
        self.is_quadratic = not self.penalty.has_l1

    @cached_property
    def target(self) -> Array:
        factored = self.problem.matrix_factorization
        standardized = self.problem.standardized
        if factored.rest_is_penalized:
            minimizer = self.position(standardized.to_user(factored.minimizer))
            return self.curvature.root_times(minimizer)
        if isinstance(self.coordinates, Whitened):
            return self.coordinates.factorization.target
        if isinstance(self.coordinates, Standardized):
            return factored.target
        return standardized.unit * factored.target + standardized.origin * factored.root[:, 0]

    @cached_property
    def _gradient_at_origin(self) -> Array:
        return -self.curvature.root_transposed_times(self.target)

    def residuals(self, positions: Array) -> Array:
        return self.curvature.root_times(positions) - self.target

    def merit(self, positions: Array) -> Array:
        residuals = self.residuals(positions)
        merit: Array = np.vecdot(residuals, residuals) / 2
        if self.is_quadratic:
            return merit
        return merit + np.abs(positions) @ self.penalty.l1

    def gradient(self, positions: Array) -> Array:
        return self.curvature.times(positions) + self._gradient_at_origin

    def batch_gradient(self, *, full: bool = False, stacked: bool = True) -> BatchGradient:
        if not full or self.problem.data.is_wide:
            return super().batch_gradient(full=full, stacked=stacked)
        hessian = self.curvature.matrix
        at_origin = self._gradient_at_origin
        return lambda batch, positions: positions.dot(hessian) + at_origin

    def accurate_gradient(self, positions: Array) -> Array:
        return self.curvature.root_transposed_times(self.residuals(positions))

    def hessian(self, position: Array) -> Array:
        return self.curvature.matrix

    def along(self, position: Array, direction: Array) -> Callable[[float], tuple[float, float]]:
        residuals = self.residuals(position)
        move = self.curvature.root_times(direction)
        return lambda step: (float((residuals + step * move) @ move), float(move @ move))

    def step_work(self, batch_size: int | None) -> int:
        return (self.width + 1) * (batch_size or self.width // 32 + 1)

    @cached_property
    def table(self) -> Array:
        """The rows with their targets in a last column, times the roots of their weights."""
        return self.tabulate(
            lambda block: block.weigh_columns(self.coordinates.augmented(block)), self.width + 1
        )

    @property
    def table_weights(self) -> None:
        return None

    @cached_property
    def transposed_table(self) -> Array:
        """`table` as (width + 1, rows + 1), for the engine that reads it by columns."""
        return np.ascontiguousarray(self.table.T)

    def gap(self, positions: Array) -> Array:
        """Return the cost less that of the optimum, as a sum of terms that cannot cancel.

        At lasso's optimum the rest of the cost has the gradient -l1 · subgradient. So the gap is a
        square about the optimum, plus terms that are zero there and positive elsewhere.
        """
        if self.is_quadratic:
            return self.merit(positions)
        residuals = self.curvature.root_times(positions - self.optimal_position)
        subgradient = self.problem.optimum.subgradient
        assert subgradient is not None
        beyond = np.abs(positions) - subgradient * positions
        gap: Array = np.vecdot(residuals, residuals) / 2 + beyond @ self.penalty.l1
        return gap

    def _curvature_bounds(self, start: Array | None) -> tuple[float, float]:
        def longest_row(block: Data) -> float:
            return float(block.weigh(block.matrix.squared_lengths()).max())

        longest = self._fresh_blocks.reduce(longest_row, max)
        return self.curvature.largest, longest + float(self.penalty.l2.max())
