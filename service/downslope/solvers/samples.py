"""The data as a loss sees them in a run's coordinates, and the sums over them. Nothing here includes a penalty."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import starmap

import numpy as np

from downslope import control
from downslope.caching import cached_property
from downslope.solvers.arrays import Array
from downslope.solvers.coordinates import Coordinates
from downslope.solvers.design import Design

TERMS_AT_ONCE = 2**14


class Samples:
    """A row's p is its dot product with the state, so its last place holds minus the p of the origin."""

    def __init__(self, design: Design, coordinates: Coordinates, *, keep: bool) -> None:
        """Unless `keep` says that there will be many passes, each one converts the data anew, and none is copied."""
        self._design, self._coordinates, self._keep = design, coordinates, keep
        centre = (
            float(coordinates.standardization.centres[-1]) if coordinates.standardization else 0.0
        )
        self.loss = design.loss.in_units(coordinates.unit)
        self.y = design.y if self.loss.linked else (design.y - centre) / coordinates.unit
        self.origin = centre if self.loss.linked else 0.0

    @cached_property
    def rows(self) -> Array:
        """(rows + 1, width). The last row is zero, and pads short batches."""
        return self._coordinates.joined(self._design, self._converted)

    def _converted(self, half: range) -> Iterator[Array]:
        for chunk in self._coordinates.row_chunks(replace(self._design, weights=None), half):
            chunk[-1] = -self.origin
            yield chunk

    def _fresh(self, half: range) -> Iterator[tuple[Array, slice]]:
        return zip(self._converted(half), self._design.spans(within=half), strict=True)

    @cached_property
    def _kept(self) -> dict[range, list[tuple[Array, slice]]]:
        control.reserve(8 * self._design.rows * self._coordinates.width)
        return dict(
            self._design.by_halves(
                lambda half: (half, [(part.copy(), at) for part, at in self._fresh(half)])
            )
        )

    def pieces(self, half: range) -> Iterator[tuple[Array, slice]]:
        """The rows, transposed to (width, some) and few enough to stay in the cache, each with its span."""
        for piece in self._kept[half] if self._keep else self._fresh(half):
            control.check()
            yield piece

    def _mean(self, total: Callable[[Array, slice], Array]) -> Array:
        if self._keep:
            _ = (
                self._kept
            )  # Before there are two threads, since only the request's own can wait for memory.
        return self._design.row_mean(lambda half: starmap(total, self.pieces(half)))

    def _mean_of_spans(self, total: Callable[[slice], Array]) -> Array:
        return self._design.row_mean(
            lambda half: map(total, self._design.spans(TERMS_AT_ONCE, half))
        )

    def weighted(self, terms: Array, span: slice = slice(None)) -> Array:
        """A row of weight 0 gives 0 even if its term has overflowed."""
        weights = self._design.weights
        return terms if weights is None else np.where(weights[span] > 0, terms * weights[span], 0.0)

    def _total(self, p: Array, span: slice) -> Array:
        if self._design.weights is None:
            return self.loss.total(p, self.y[span])
        return np.asarray(self.weighted(self.loss.value(p, self.y[span]), span).sum(axis=-1))

    def cost(self, states: Array) -> Array:
        most = 1 + TERMS_AT_ONCE // min(len(self.y), self._design.chunk_rows)
        if states.ndim > 1 and len(states) > most:
            return np.concatenate(
                [self.cost(states[at : at + most]) for at in range(0, len(states), most)]
            )
        return self._mean(lambda piece, at: self._total(states @ piece, at))

    def gradient(self, states: Array) -> Array:
        mean = self._mean(
            lambda piece, at: (
                self.weighted(self.loss.slope(states @ piece, self.y[at]), at) @ piece.T
            )
        )
        mean[..., -1] = 0.0
        return mean

    def predictions(self, states: Array) -> Array:
        """Each row's p: (..., rows)."""
        return np.concatenate(
            [states @ piece for half in self._design.halves for piece, _ in self.pieces(half)],
            axis=-1,
        )

    def mean_loss(self, p: Array) -> float:
        return float(self._mean_of_spans(lambda at: self._total(p[at], at)))

    def mean_slopes(self, p: Array) -> Array:
        """For each column of the design as it is, the mean of its products with the slopes. Nothing is converted."""

        def total(span: slice) -> Array:
            slopes = self.weighted(self.loss.slope(p[span], self.y[span]), span)
            return np.concatenate(
                [[slopes.sum()], *(slopes @ block[span] for block in self._design.blocks)]
            )

        return self._mean_of_spans(total)[1 - self._design.intercept :]

    def derivatives(self, state: Array) -> tuple[Array, Array, Array]:
        """In one pass: each row's p, the gradient, and the Hessian without the state's last place."""
        p = np.empty(len(self.y))

        def total(piece: Array, span: slice) -> Array:
            here, y = np.matmul(state, piece, out=p[span]), self.y[span]
            gradient = piece[:-1] @ self.weighted(self.loss.slope(here, y), span)
            roots = np.sqrt(self.weighted(self.loss.curvature(here, y), span))
            scaled = np.multiply(piece[:-1], roots, out=None if self._keep else piece[:-1])
            return np.vstack([gradient, scaled @ scaled.T])

        mean = self._mean(total)
        return p, np.append(mean[0], 0.0), mean[1:]

    def along(self, p: Array, move: Array, t: float) -> tuple[float, float]:
        """The slope and the curvature in t of the cost at p + t · move."""

        def total(span: slice) -> Array:
            here, y = p[span] + t * move[span], self.y[span]
            slope = self.weighted(self.loss.slope(here, y), span) @ move[span]
            return np.array(
                [slope, self.weighted(self.loss.curvature(here, y), span) @ move[span] ** 2]
            )

        slope, curvature = self._mean_of_spans(total).tolist()
        return slope, curvature
