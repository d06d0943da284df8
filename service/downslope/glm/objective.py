"""The cost as an optimizer sees it: a function of a flat vector, with its derivatives.

Methods take positions of shape (..., width) unless they name a single `position`, and return costs
in the units of the objective's coordinates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.caching import cached_property
from downslope.glm.data import Blocks, Data, each
from downslope.glm.families import Family
from downslope.glm.hessian import Hessian
from downslope.glm.matrix import Matrix
from downslope.glm.scaling import Coordinates

if TYPE_CHECKING:
    from downslope.glm.problem import Problem

Batch = tuple[Array, Array, Array]
"""The rows (..., size, width) of some steps, their targets (..., size), and the factors (..., size)
that make a sum over a batch its weighted mean."""
BatchGradient = Callable[[Batch, Array], Array]

LARGEST_COST = 1e305
GATHERED_CELLS = 2**15
"""Batches are fetched this many cells at a time, so that they are still in the cache when used."""
LOSSES_AT_ONCE = 2**14
"""The temporaries of a loss stay in the cache for about this many values."""
REMEMBERED_COSTS = 64
"""A line search, the monitor and the next search all ask for the cost of the same position."""


class Objective:
    """The cost of a problem in some coordinates, for any family.

    Taking steps needs nothing but the rows. The optimum and its Hessian are computed only when one
    of the members under "Judging a run" is used.

    `copies_rows` says that many passes will follow, so that a converted copy of the rows pays.
    """

    is_quadratic = False
    """Whether the cost is a quadratic function, so that `curvature` is its Hessian everywhere."""

    def __init__(
        self, problem: "Problem", coordinates: Coordinates, *, copies_rows: bool = True
    ) -> None:
        self.problem = problem
        self.coordinates = coordinates
        self.width = coordinates.width
        self.rows = problem.data.rows
        self.family = problem.family.in_units(coordinates.unit)
        self.penalty = coordinates.penalty(problem.penalty)
        self._copies_rows = copies_rows

    def position(self, parameters: Array | None) -> Array:
        """Return the position of parameters in the user's units, or by default the origin."""
        if parameters is None:
            return np.zeros(self.width)
        return self.coordinates.from_user(parameters)

    @property
    def has_bounded_curvature(self) -> bool:
        """Whether `smoothness` holds everywhere, and not only on the way to the optimum."""
        return self.family.largest_hessian is not None

    # The cost over all rows.

    @property
    def _fresh_blocks(self) -> Blocks:
        """The rows in these coordinates, converted during each pass."""
        if self.coordinates.scaling == "none":
            return self.problem.data.blocks
        return self.problem.data.blocks.converted(self.coordinates.convert)

    @cached_property
    def _blocks(self) -> Blocks:
        if not self._copies_rows:
            return self._fresh_blocks
        control.reserve(8 * self.rows * self.width)
        return self.problem.data.blocks.converted(self.coordinates.convert).stored()

    @cached_property
    def _remembered_loss(self) -> Callable[[bytes], Array]:
        loss_at = partial(_mean_loss, self._blocks, self.family)
        return lru_cache(REMEMBERED_COSTS)(lambda position: loss_at(np.frombuffer(position)))

    def mean_loss(self, positions: Array) -> Array:
        """Return the cost without the penalty."""
        if positions.size == self.width:
            return self._remembered_loss(positions.tobytes()).reshape(positions.shape[:-1])
        return _mean_loss(self._blocks, self.family, positions)

    def cost(self, positions: Array) -> Array:
        return self.mean_loss(positions) + self.penalty.value(positions)

    def merit(self, positions: Array) -> Array:
        """Return the cost less some constant. A line search compares these."""
        return self.cost(positions)

    def gradient(self, positions: Array) -> Array:
        """Return the gradient. Like every derivative here, it leaves the lasso term to `prox`."""

        def total(block: Data) -> Array:
            gradients = self.family.gradient(block.predictor(positions), block.y)
            return block.matrix.transposed_times(block.weigh(gradients))

        gradient = self._blocks.reduce(total) / self.rows
        if self.penalty.has_l2:
            gradient += self.penalty.gradient(positions)
        return gradient

    def accurate_gradient(self, positions: Array) -> Array:
        """Return the gradient with all the digits that can be had near the optimum."""
        return self.gradient(positions)

    def derivatives(self, position: Array) -> tuple[Array, Array]:
        """Return the gradient and the Hessian, from one pass."""

        def totals(block: Data) -> tuple[Array, Array]:
            p = block.predictor(position)
            gradient = block.matrix.transposed_times(block.weigh(self.family.gradient(p, block.y)))
            return gradient, block.matrix.gram(block.weigh(self.family.hessian(p, block.y)))

        gradient, hessian = self._blocks.reduce(totals, each(add, add))
        gradient = gradient / self.rows + self.penalty.gradient(position)
        return gradient, hessian / self.rows + np.diag(self.penalty.l2)

    def hessian(self, position: Array) -> Array:
        """Return the Hessian, plus a tiny diagonal that keeps it invertible far out."""
        return self.derivatives(position)[1] + np.diag(1e-13 * self.curvature.diagonal)

    def line(self, position: Array, direction: Array) -> "Line":
        """Return the cost at position + step · direction, as a function of the step."""
        both = np.array([position, direction])

        def two_columns(block: Data) -> Data:
            columns = block.matrix.times(both)
            columns[0] += block.offset
            if block.weights is not None:
                columns[1, block.weights == 0] = 0.0
            return Data(Matrix((columns.T,), intercept=False), block.y, block.weights)

        ridge = self.penalty.gradient(direction)
        blocks = self._blocks.converted(two_columns).stored()
        return Line(blocks, self.family, float(ridge @ position), float(ridge @ direction))

    def along(self, position: Array, direction: Array) -> Callable[[float], tuple[float, float]]:
        """Return a function of the step that gives the cost's two derivatives along a line."""
        return self.line(position, direction).derivatives

    def step_work(self, batch_size: int | None) -> int:
        """Return roughly how many numbers a step touches, on a batch or by default on all rows."""
        if batch_size is None:
            return (self.width + 9) * self.rows // 64 + self.width
        return (self.width + 9) * batch_size + self.width

    # The cost over batches. The index `rows`, which names no row, pads a short batch.

    def tabulate(self, columns_of: Callable[[Data], Array], width: int) -> Array:
        """Return an array (rows + 1, width) of the columns that a function gives for each block.

        The last row is zero, for the padding. So are rows of weight 0, whose loss could overflow.
        """
        control.reserve(8 * self.rows * width)
        table = np.empty((self.rows + 1, width))
        data = self.problem.data
        data.blocks.fill(table[:-1].T, columns_of)
        table[-1] = 0.0
        if data.weights is not None:
            table[np.flatnonzero(data.weights == 0)] = 0.0
        return table

    @cached_property
    def table(self) -> Array:
        """The rows with their targets in a last column, (rows + 1, width + 1), for fast engines."""
        return self.tabulate(self.coordinates.augmented, self.width + 1)

    @property
    def table_weights(self) -> Array | None:
        """The weights that the rows of `table` are still to be given."""
        return self.problem.data.weights

    @cached_property
    def offset(self) -> float:
        """The constant in every row's linear predictor."""
        return self.coordinates.targets(np.empty(0))[1]

    @cached_property
    def _rows_and_targets(self) -> tuple[Array, Array]:
        rows = self.tabulate(
            lambda block: self.coordinates.convert(block).matrix.columns(), self.width
        )
        return rows, self.coordinates.targets(self.problem.data.y)[0]

    def gather(self, batches: Indices) -> Batch:
        """Return the data of batches, which are row indices of shape (..., size)."""
        rows, y = self._rows_and_targets
        factors = (batches < self.rows).astype(np.float64)
        factors /= factors.sum(axis=-1, keepdims=True)
        weights = self.problem.data.weights
        if weights is not None:
            factors *= weights.take(batches, mode="clip")
        return rows.take(batches, axis=0, mode="clip"), y.take(batches, mode="clip"), factors

    def gather_each(self, batches: Indices) -> Iterator[Batch]:
        """Yield the data of each step in turn, for row indices of shape (steps, ..., size)."""
        steps = max(1, GATHERED_CELLS // (batches[:1].size * self.width or 1))
        for start in range(0, len(batches), steps):
            yield from zip(*self.gather(batches[start : start + steps]), strict=True)

    def batch_cost(self, batch: Batch, positions: Array) -> Array:
        rows, y, factors = batch
        losses = self.family.loss(np.matvec(rows, positions) + self.offset, y)
        mean_loss: Array = np.vecdot(np.where(factors > 0, losses, 0.0), factors)
        return mean_loss + self.penalty.value(positions)

    def batch_gradient(self, *, full: bool = False, stacked: bool = True) -> BatchGradient:
        """Return the function that each step calls for its gradient, made as quick as can be.

        If `full` is set, it uses all rows and ignores its batch. It takes a single position unless
        `stacked` is set.
        """
        if full:
            return lambda batch, positions: self.gradient(positions)
        matvec: Callable[[Array, Array], Array] = np.matvec
        vecmat: Callable[[Array, Array], Array] = np.vecmat
        if not stacked:  # `dot` cannot broadcast, but is far quicker to call.
            matvec = vecmat = np.ndarray.dot
        loss_gradient = self.family.gradient
        offset = self.offset
        l2 = self.penalty.l2
        has_l2 = self.penalty.has_l2

        def gradient(batch: Batch, positions: Array) -> Array:
            rows, y, factors = batch
            p = matvec(rows, positions)
            if offset:
                p += offset
            total = vecmat(loss_gradient(p, y) * factors, rows)
            if has_l2:
                total += l2 * positions
            return total

        return gradient

    # Judging a run, and choosing its settings.

    @property
    def has_optimum(self) -> bool:
        return self.problem.optimum.exists

    @cached_property
    def optimal_position(self) -> Array:
        return self.coordinates.from_user(self.problem.optimum.parameters)

    @cached_property
    def optimal_cost(self) -> float:
        return self._from_scaled(self.problem.optimum.scaled_cost)

    @cached_property
    def gap_unit(self) -> float:
        """The divisor of the relative gap. Raises OverflowError if gaps would not fit in floats."""
        gap_unit = self._from_scaled(self.problem.optimum.scaled_gap_unit)
        if not 1e-290 < gap_unit < 1e290:
            raise OverflowError
        return gap_unit

    def _from_scaled(self, cost: float) -> float:
        ratio = self.problem.standardized.unit / self.coordinates.unit
        return cost * ratio * ratio

    @property
    def largest_gap(self) -> float:
        """The largest gap that fits in a float in the user's units, and also as a relative gap."""
        unit = self.coordinates.unit
        largest = LARGEST_COST * min(1 / unit / unit, 1.0, self.gap_unit)
        if self.family.quadratic:
            return largest
        return min(largest, 1e100 * self.gap_unit)  # The squares of predictions must fit too.

    @cached_property
    def curvature(self) -> Hessian:
        """The Hessian at the optimum. Raises OverflowError if it would not fit in floats."""
        return self.problem.hessian(self.coordinates)

    @cached_property
    def _least_cost(self) -> float:
        """The optimal cost as it is rounded here, so that the gap can reach zero."""
        if not self.problem.optimum.exists:
            return self.optimal_cost
        return float(self.cost(self.optimal_position))

    def gap(self, positions: Array) -> Array:
        """Return the cost less that of the optimum."""
        return np.maximum(self.cost(positions) - self._least_cost, 0.0)

    def relative_gap(self, parameters: Array | None) -> float:
        """Return the relative gap of parameters in the user's units, or by default the origin's."""
        return float(self.gap(self.position(parameters))) / self.gap_unit

    def gap_is_at_most(self, position: Array, limit: float) -> bool:
        """Compare the gap with a limit, without a pass if the known curvature already bounds it."""
        known = self.problem.cache.get(("bounds", self.coordinates.scaling))
        if known and self.has_bounded_curvature and not self.family.quadratic:
            away = position - self.optimal_position
            bound = self.optimal_cost + known[0] * (away @ away) + 2 * self.penalty.l1 @ abs(away)
            if bound <= limit / 2:
                return True
        return bool(self.gap(position) <= limit)

    def nearest_optimum(self, position: Array) -> Array:
        """Return the optimal position that a run from this one can reach."""
        if not self.curvature.is_singular:
            return self.optimal_position
        eigenvectors = self.curvature.spectrum.right
        return position + eigenvectors @ (self.optimal_position - position) @ eigenvectors

    def smoothness(self, batch_size: int, start: Array | None) -> float:
        """Return the largest curvature that batches of this size meet in a run from `start`.

        It is L(b) of Gower et al. (2019), which goes from the whole cost's largest curvature, for
        all rows, to the largest of any one row's, for single rows.
        """
        if batch_size >= self.rows and self.family.quadratic:
            return self.curvature.largest
        if start is None or self.has_bounded_curvature:
            key = "bounds", self.coordinates.scaling
            whole, single = self.problem.remember(key, lambda: self._curvature_bounds(None))
        else:
            whole, single = self._curvature_bounds(start)
        share = (self.rows - batch_size) / (batch_size * max(1, self.rows - 1))
        return (1 - share) * whole + share * max(single, whole)

    def _curvature_bounds(self, start: Array | None) -> tuple[float, float]:
        """Return the largest curvature of the whole cost, and of any one row's.

        Each row is given the most that its loss can curve: anywhere if that has a bound, and else
        at the start or at the optimum.
        """
        is_wide = self.problem.data.is_wide

        def bounds(block: Data) -> tuple[Array, float]:
            hessians = np.full(block.rows, self.family.largest_hessian or 0.0)
            if not self.has_bounded_curvature:
                ends = np.array([self.position(start), self.optimal_position])
                hessians = self.family.hessian(block.predictor(ends), block.y).max(axis=0)
            hessians = block.weigh(hessians)
            longest = np.where(hessians > 0, hessians * block.matrix.squared_lengths(), 0.0).max()
            if is_wide:
                return block.matrix.columns().T * np.sqrt(hessians / self.rows)[:, None], longest
            return block.matrix.gram(hessians / self.rows), longest

        l2 = self.penalty.l2
        if is_wide:
            root, longest = self._fresh_blocks.reduce(
                bounds, each(lambda *two: np.vstack(two), max)
            )
            whole = Hessian(root, np.sqrt(l2) if self.penalty.has_l2 else None).largest
        else:
            gram, longest = self._fresh_blocks.reduce(bounds, each(add, max))
            whole = float(np.linalg.eigvalsh(gram + np.diag(l2))[-1])
        return whole or 1.0, float(longest + l2.max())


@dataclass(frozen=True, eq=False)
class Line:
    """The cost along a line, which needs only two numbers of each row."""

    blocks: Blocks
    """Their two columns are the linear predictor at the start, and what a unit step adds to it."""
    family: Family
    ridge_slope: float
    ridge_curvature: float

    def mean_loss(self, step: float) -> float:
        return float(_mean_loss(self.blocks, self.family, np.array([1.0, step])))

    def derivatives(self, step: float) -> tuple[float, float]:
        """Return the first and the second derivative in the step, without the lasso term."""

        def totals(block: Data) -> Array:
            start, move = block.matrix.columns()
            p = start + step * move
            slope = block.weigh(self.family.gradient(p, block.y)) @ move
            return np.array([slope, block.weigh(self.family.hessian(p, block.y)) @ move**2])

        slope, curvature = (self.blocks.reduce(totals) / self.blocks.rows).tolist()
        slope += self.ridge_slope + step * self.ridge_curvature
        return slope, curvature + self.ridge_curvature


def _mean_loss(blocks: Blocks, family: Family, positions: Array) -> Array:
    def total(block: Data, positions: Array) -> Array:
        most = 1 + LOSSES_AT_ONCE // block.rows
        if positions.ndim > 1 and len(positions) > most:
            starts = range(0, len(positions), most)
            control.check()
            return np.concatenate([total(block, positions[at : at + most]) for at in starts])
        p = block.predictor(positions)
        if block.weights is None:
            return family.total_loss(p, block.y)
        return np.asarray(block.weigh(family.loss(p, block.y)).sum(axis=-1))

    return np.asarray(blocks.reduce(partial(total, positions=positions)) / blocks.rows)
