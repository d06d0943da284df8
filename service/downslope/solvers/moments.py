"""The one pass over the data: each column's centre and scale, and the Gram matrix in standardised coordinates."""

from dataclasses import dataclass

import numpy as np

from downslope.caching import cached_property
from downslope.solvers.arrays import EPSILON, Array
from downslope.solvers.design import Design

SAMPLE_ROWS = 33
MAX_RECENTRINGS = 4


@dataclass(frozen=True, eq=False)
class Standardization:
    """The change of variables z = (x - centre) / scale, and its effect on parameters and gradients."""

    intercept: bool
    centres: Array
    """Of the features and then y. Zero without an intercept."""
    scales: Array

    @cached_property
    def centre(self) -> Array:
        """For each parameter's column."""
        return np.concatenate([[0.0] * self.intercept, self.centres[:-1]])

    @cached_property
    def scale(self) -> Array:
        return np.concatenate([[1.0] * self.intercept, self.scales[:-1]])

    @property
    def y_scale(self) -> float:
        return float(self.scales[-1])

    def directions_to_user(self, directions: Array) -> Array:
        """Differences of standardised parameters, (..., parameters), in the user's units."""
        converted = directions * (self.y_scale / self.scale)
        converted.T[0] -= (converted @ self.centre).T
        return converted

    def to_user(self, parameters: Array) -> Array:
        converted = self.directions_to_user(parameters)
        converted.T[0] += self.centres[-1]
        return converted

    def from_user(self, parameters: Array) -> Array:
        converted = parameters.copy()
        converted[..., 0] += parameters @ self.centre - self.centres[-1]
        return converted * (self.scale / self.y_scale)

    def rows_to_user(self, rows: Array) -> Array:
        """Undo the scaling of data rows, (..., parameters). Gradients transform the same way."""
        return rows * self.scale + rows[..., :1] * self.centre


@dataclass(frozen=True, eq=False)
class Moments:
    standardization: Standardization
    gram: Array
    """The weighted mean of aaᵀ over standardised rows a = [1, z, t], without the 1 if there is no intercept."""
    means: Array
    """Of the same rows."""
    y_variance: float
    """Of the standardised target; exactly 0 when it is constant."""


def measure(design: Design) -> Moments:
    # Sums are taken about a typical value of each column, so that an offset such as a timestamp's cannot cancel.
    sample = design.columns(slice(None, None, max(1, design.rows // SAMPLE_ROWS)))[1:]
    shift = np.sort(sample, axis=1)[:, sample.shape[1] // 2]
    gram = _accumulate(design, shift, None)
    factor = np.ones(len(shift))
    sizes = zip(gram.diagonal()[1:].tolist(), shift.tolist(), strict=True)
    if not all(
        square < 1e200 and (square >= 1e-200 or abs(typical) >= 1e-80) for square, typical in sizes
    ):
        factor = _range_factors(design)
        gram = _accumulate(design, shift, factor)
    for recentrings in range(MAX_RECENTRINGS, -1, -1):
        mean, bias, squares = shift + gram[0, 1:] / factor, gram[0, 1:] ** 2, gram.diagonal()[1:]
        if not (recentrings and np.count_nonzero((bias > 0.95 * squares) & (mean != shift))):
            break
        shift = mean
        gram = _accumulate(design, shift, factor)

    deviation = np.sqrt(np.maximum(squares - bias, 0.0)) / factor
    deviation[deviation <= EPSILON * np.abs(mean)] = 0.0
    centres = mean if design.intercept else np.zeros_like(mean)
    scales = np.where(design.intercept & (deviation > 0), deviation, np.hypot(deviation, mean))
    scales[scales == 0] = 1.0

    moved = np.concatenate([[0.0], (shift - centres) * factor])
    gram += moved[:, None] * gram[0]
    gram += gram[:, :1] * moved
    size = np.concatenate([[1.0], scales * factor])
    first = 1 - design.intercept
    standardized = gram / size / size[:, None]
    y_variance = float(deviation[-1] / scales[-1]) ** 2
    return Moments(
        Standardization(design.intercept, centres, scales),
        standardized[first:, first:],
        standardized[0, first:],
        y_variance,
    )


def _accumulate(design: Design, shift: Array, factor: Array | None) -> Array:
    return design.row_mean(
        lambda half: (chunk @ chunk.T for chunk in design.chunks(shift, factor, half))
    )


def _range_factors(design: Design) -> Array:
    """Powers of two that bring each column near 1, for data whose squares would overflow or underflow."""
    peak = np.max([np.abs(chunk[1:]).max(axis=1) for chunk in design.chunks()], axis=0)
    factors: Array = np.ldexp(1.0, -np.clip(np.frexp(peak)[1], -1000, 1000))
    return factors
