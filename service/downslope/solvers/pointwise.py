"""Any loss of one row as an objective. Unlike least squares, it needs a pass over the rows for everything."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain

import numpy as np

from downslope.caching import cached_property
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching, shares
from downslope.solvers.bowl import Bowl
from downslope.solvers.closed_form import ClosedForm
from downslope.solvers.design import Design
from downslope.solvers.objective import Gradient, Objective, Terms
from downslope.solvers.samples import Samples

REMEMBERED_STATES = 64
"""A line search, the monitor and the next search all ask for the cost of the same state."""


class Pointwise(Objective):
    def __init__(self, bowl: Bowl, design: Design, optimum: ClosedForm) -> None:
        super().__init__(bowl, design, optimum)
        self.bounded = design.loss.greatest_curvature is not None
        self._samples = samples = Samples(design, self.coordinates, keep=True)
        self._remembered = lru_cache(REMEMBERED_STATES)(
            lambda state: samples.cost(np.frombuffer(state))
        )

    @property
    def terms(self) -> Terms:
        return Terms(self._samples.rows, self._samples.loss, self._samples.y, self.design.weights)

    @property
    def largest_gap(self) -> float:
        """Low enough for the squares of predictions too."""
        return min(super().largest_gap, 1e100 * self.denominator)

    @cached_property
    def _least(self) -> float:
        """The optimal cost as it is rounded here, so that the gap can reach zero."""
        exists = self.optimum.separating is None
        return (
            float(self._cost(self.coordinates.state(self.optimum.parameters)))
            if exists
            else self.optimal_cost
        )

    def _cost(self, states: Array) -> Array:
        alone = states.size == self.width
        return (
            self._remembered(states.tobytes()) if alone else self._samples.cost(states)
        ) + self.penalties(states)

    def gap(self, states: Array) -> Array:
        return np.maximum(self._cost(states) - self._least, 0.0)

    def is_within(self, state: Array, gap: float) -> bool:
        """Where the curvature has a bound, so has the gap, and a state that is not far off needs no pass."""
        if self.bounded and self.bowl.curvatures:
            away = state - self.coordinates.state(self.optimum.parameters)
            if (
                self.optimal_cost
                + self.bowl.curvatures[0] * (away @ away)
                + 2 * self.l1 @ np.abs(away)
                <= gap / 2
            ):
                return True
        return super().is_within(state, gap)

    def gradient(self, states: Array) -> Array:
        return self._samples.gradient(states) + self.bowl.penalty * states

    def hessian(self, state: Array) -> Array:
        """With a trace of the optimum's curvature, since far from it every row's can vanish."""
        least = 1e-13 * self.bowl.gradient_matrix.diagonal()
        return self._samples.derivatives(state)[2] + np.diag((self.bowl.penalty + least)[:-1])

    def along(self, state: Array, direction: Array) -> Callable[[float], tuple[float, float]]:
        p, move = self._samples.predictions(np.array([state, direction]))
        of_loss, ridge = partial(self._samples.along, p, move), self.bowl.penalty * direction

        def derivatives(t: float) -> tuple[float, float]:
            slope, curvature = of_loss(t)
            return slope + float(ridge @ (state + t * direction)), curvature + float(
                ridge @ direction
            )

        return derivatives

    def gather(self, batches: Indices) -> tuple[Array, Array, Array]:
        """Rows (..., size, width), their targets, and the factors that make their sum a weighted mean."""
        rows, y = (
            self._samples.rows.take(batches, axis=0),
            self._samples.y.take(batches, mode="clip"),
        )
        factors = shares(batches, self.design.rows)[..., None] * (batches < self.design.rows)
        if self.design.weights is not None:
            factors *= self.design.weights.take(batches, mode="clip")
            rows[factors == 0] = 0.0
        return rows, y, factors

    def batch_cost(self, batch: tuple[Array, Array, Array], states: Array) -> Array:
        rows, y, factors = batch
        costs: Array = np.vecdot(
            self._samples.loss.value(np.matvec(rows, states), y), factors
        ) + self.penalties(states)
        return costs

    def slopes(self, batch: tuple[Array, Array, Array], state: Array) -> Array:
        rows, y, factors = batch
        return self._samples.loss.slope(rows.dot(state), y) * factors

    def batch_gradient(self, *, full: bool = False, stacked: bool = True) -> Gradient:
        matvec, vecmat = (np.matvec, np.vecmat) if stacked else (np.ndarray.dot, np.ndarray.dot)
        slope, penalty, ridge = self._samples.loss.slope, self.bowl.penalty, self.bowl.penalty.any()

        def gradient(batch: tuple[Array, Array, Array], state: Array) -> Array:
            rows, y, factors = batch
            total: Array = vecmat(slope(matvec(rows, state), y) * factors, rows)
            total[..., -1] = 0.0
            return total + penalty * state if ridge else total

        return (lambda _, state: self.gradient(state)) if full else gradient

    def _curvatures(self, start: Array | None) -> tuple[float, float]:
        """Each row is given the most that its loss can curve: anywhere, or else between the start and the optimum."""
        shared = start is None or self.bounded
        if shared and self.bowl.curvatures:
            return self.bowl.curvatures
        samples, loss = Samples(self.design, self.coordinates, keep=False), self._samples.loss
        ends = np.array(
            [self.coordinates.state(start), self.coordinates.state(self.optimum.parameters)]
        )
        gram, longest = np.diag(self.bowl.penalty[:-1]), 0.0
        for piece, span in chain.from_iterable(map(samples.pieces, self.design.halves)):
            most = loss.greatest_curvature or loss.curvature(ends @ piece, samples.y[span]).max(
                axis=0
            )
            rows = piece[:-1] * np.sqrt(samples.weighted(most * np.ones(piece.shape[1]), span))
            gram += rows @ rows.T / self.design.rows
            longest = max(longest, float(np.einsum("ij,ij->j", rows, rows).max()))
        found = float(np.linalg.eigvalsh(gram)[-1]) or 1.0, longest + float(self.bowl.penalty.max())
        if shared:
            self.bowl.curvatures = found
        return found

    def step_work(self, batching: Batching) -> int:
        return (self.width + 8) * batching.size // (64 if batching.full else 1) + self.width
