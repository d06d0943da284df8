"""The coordinates that a run moves in, which know nothing of the cost.

A state is x = [u, -1], so that a data row [z, t] gives its residual as a plain dot product and every step of a
linear method is a plain matrix. Gradients have a 0 in that last place, which keeps it at -1.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from downslope import control
from downslope.solvers.arrays import Array
from downslope.solvers.design import Design
from downslope.solvers.moments import Standardization

Scaling = Literal["none", "standardize", "whiten"]


@dataclass(frozen=True, eq=False)
class Whitening:
    basis: Array
    """(parameters, parameters): the standardised parameters are u @ basis."""
    inverse: Array
    rank: int
    """The data vary along this many of the coordinates, which come first."""


@dataclass(frozen=True, eq=False)
class Coordinates:
    width: int
    """Of a state."""
    standardization: Standardization | None = None
    whitening: Whitening | None = None

    @property
    def scaling(self) -> Scaling:
        return "whiten" if self.whitening else "standardize" if self.standardization else "none"

    @property
    def unit(self) -> float:
        """Of y. Costs in these coordinates are in its square."""
        return self.standardization.y_scale if self.standardization else 1.0

    def state(self, parameters: Array | None) -> Array:
        """The state for these parameters in the user's units; by default, the origin."""
        if parameters is None:
            parameters = np.zeros(self.width - 1)
        elif self.standardization:
            parameters = self.standardization.from_user(parameters)
            if self.whitening:
                parameters = parameters @ self.whitening.inverse
        return np.append(parameters, -1.0)

    def to_user(self, states: Array) -> Array:
        parameters = states[..., :-1] @ self.whitening.basis if self.whitening else states[..., :-1]
        return (
            self.standardization.to_user(parameters)
            if self.standardization
            else np.ascontiguousarray(parameters)
        )

    def gradient_to_user(self, gradients: Array) -> Array:
        gradients = (
            gradients[..., :-1] @ self.whitening.inverse.T
            if self.whitening
            else gradients[..., :-1]
        )
        if self.standardization:
            return self.standardization.rows_to_user(gradients) * self.unit
        return np.ascontiguousarray(gradients)

    def cost_to_user(self, cost: Array) -> Array:
        return cost * self.unit * self.unit

    def row_chunks(self, design: Design, within: range | None = None) -> Iterator[Array]:
        """The data in these coordinates, √weight · [z, t], as pieces of shape (width, rows)."""
        scaling, white = self.standardization, self.whitening
        shift, factor = (scaling.centres, 1 / scaling.scales) if scaling else (None, None)
        for chunk in design.chunks(shift, factor, within):
            chunk = chunk[1 - design.intercept :]
            if white:
                chunk[: white.rank] = white.basis[: white.rank] @ chunk[:-1]
                chunk[white.rank : -1] = 0.0
            yield chunk

    def joined(self, design: Design, chunks: Callable[[range], Iterator[Array]]) -> Array:
        """Such pieces as (rows + 1, width). The last row is zero, and pads short batches."""
        control.reserve(8 * design.rows * self.width)
        rows = np.empty((design.rows + 1, self.width))

        def fill(half: range) -> None:
            for chunk, span in zip(chunks(half), design.spans(within=half), strict=True):
                rows[span] = chunk.T

        design.by_halves(fill)
        rows[-1] = 0.0
        return rows
