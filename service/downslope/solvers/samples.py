"""The data as a loss sees them in a run's coordinates, and the sums over them. Nothing here includes a penalty."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from downslope.solvers.arrays import Array
from downslope.solvers.caching import cached_property
from downslope.solvers.control import Control
from downslope.solvers.coordinates import Coordinates
from downslope.solvers.design import Design

TERMS_AT_ONCE = 2**15


class Samples:
    """A row's p is its dot product with the state, so its last place holds minus the p of the origin."""

    def __init__(self, design: Design, coordinates: Coordinates, control: Control, *, keep: bool) -> None:
        """Unless `keep` says that there will be many passes, each one converts the data anew, and none is copied."""
        self._design, self._coordinates, self._control, self._keep = design, coordinates, control, keep
        centre = float(coordinates.standardization.centres[-1]) if coordinates.standardization else 0.0
        self.loss = design.loss.in_units(coordinates.unit)
        self.y = design.y if self.loss.linked else (design.y - centre) / coordinates.unit
        self.origin = centre if self.loss.linked else 0.0

    @cached_property
    def rows(self) -> Array:
        """(rows + 1, width). The last row is zero, and pads short batches."""
        return self._coordinates.joined(self._converted(), self._design.rows, self._control)

    def _converted(self) -> Iterator[Array]:
        for chunk in self._coordinates.row_chunks(replace(self._design, weights=None), self._control):
            chunk[-1] = -self.origin
            yield chunk

    @cached_property
    def _kept(self) -> list[tuple[Array, slice]]:
        self._control.reserve(8 * self._design.rows * self._coordinates.width)
        return [(chunk.copy(), span) for chunk, span in self._fresh()]

    def _fresh(self) -> Iterator[tuple[Array, slice]]:
        return zip(self._converted(), self._design.spans(self._control), strict=True)

    def pieces(self) -> Iterator[tuple[Array, slice]]:
        """The rows, transposed to (width, some) and few enough to stay in the cache, each with its span."""
        for piece in self._kept if self._keep else self._fresh():
            self._control.check()
            yield piece

    def weighted(self, terms: Array, span: slice = slice(None)) -> Array:
        """A row of weight 0 gives 0 even if its term has overflowed."""
        weights = self._design.weights
        return terms if weights is None else np.where(weights[span] > 0, terms * weights[span], 0.0)

    def cost(self, states: Array) -> Array:
        most = 1 + TERMS_AT_ONCE // min(len(self.y), self._design.chunk_rows)
        if states.ndim > 1 and len(states) > most:
            return np.concatenate([self.cost(states[at : at + most]) for at in range(0, len(states), most)])
        total: Array = np.zeros(states.shape[:-1])
        for piece, span in self.pieces():
            total = total + self.weighted(self.loss.value(states @ piece, self.y[span]), span).sum(axis=-1)
        return total / len(self.y)

    def gradient(self, states: Array) -> Array:
        total = np.zeros(states.shape)
        for piece, span in self.pieces():
            total += self.weighted(self.loss.slope(states @ piece, self.y[span]), span) @ piece.T
        total[..., -1] = 0.0
        return total / len(self.y)

    def predictions(self, states: Array) -> Array:
        """Each row's p: (..., rows)."""
        return np.concatenate([states @ piece for piece, _ in self.pieces()], axis=-1)

    def mean_loss(self, p: Array) -> float:
        spans = self._design.spans(self._control, TERMS_AT_ONCE)
        return sum(float(self.weighted(self.loss.value(p[at], self.y[at]), at).sum()) for at in spans) / len(p)

    def mean_slopes(self, p: Array) -> Array:
        """For each column of the design as it is, the mean of its products with the slopes. Nothing is converted."""
        design, total = self._design, np.zeros(self._design.features + 1)
        for span in design.spans(self._control, TERMS_AT_ONCE):
            slopes = self.weighted(self.loss.slope(p[span], self.y[span]), span)
            total += np.concatenate([[slopes.sum()], *(slopes @ block[span] for block in design.blocks)])
        return total[1 - design.intercept :] / len(p)

    def derivatives(self, state: Array) -> tuple[Array, Array, Array]:
        """In one pass: each row's p, the gradient, and the Hessian without the state's last place."""
        p, gradient, hessian = np.empty(len(self.y)), np.zeros(len(state)), np.zeros((len(state) - 1, len(state) - 1))
        for piece, span in self.pieces():
            here, y = np.matmul(state, piece, out=p[span]), self.y[span]
            gradient[:-1] += piece[:-1] @ self.weighted(self.loss.slope(here, y), span)
            roots = np.sqrt(self.weighted(self.loss.curvature(here, y), span))
            scaled = np.multiply(piece[:-1], roots, out=None if self._keep else piece[:-1])
            hessian += scaled @ scaled.T
        return p, gradient / len(p), hessian / len(p)

    def along(self, p: Array, move: Array, t: float) -> tuple[float, float]:
        """The slope and the curvature in t of the cost at p + t · move."""
        slope = curvature = 0.0
        for span in self._design.spans(self._control, TERMS_AT_ONCE):
            here, y = p[span] + t * move[span], self.y[span]
            slope += float(self.weighted(self.loss.slope(here, y), span) @ move[span])
            curvature += float(self.weighted(self.loss.curvature(here, y), span) @ move[span] ** 2)
        return slope / len(p), curvature / len(p)
