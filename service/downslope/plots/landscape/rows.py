"""The mean loss of the rows over one or two parameters, for the losses that no summary holds."""

from dataclasses import dataclass, replace

import numpy as np

from downslope import control
from downslope.arrays import Array
from downslope.glm.data import Data
from downslope.glm.families import Family

CACHED_CELLS = 2**14


@dataclass(frozen=True, eq=False)
class RowLosses:
    """constant + slope · offsets + Σ share · ℓ(p + offsets · columns, y)"""

    loss: Family
    columns: Array
    """(k, rows)."""
    p: Array
    y: Array
    shares: Array
    slope: Array
    constant: float = 0.0
    estimated: bool = False

    def __call__(self, *offsets: Array) -> Array:
        stacked = np.stack(np.broadcast_arrays(*offsets), axis=-1)
        points = stacked.reshape(-1, len(offsets))
        total, count = (
            self.constant + points @ self.slope,
            CACHED_CELLS // np.clip(len(self.y), 1, CACHED_CELLS // 8),
        )
        for first in range(0, len(self.y), CACHED_CELLS // 8):
            rows = slice(first, first + CACHED_CELLS // 8)
            for start in range(0, len(points), count):
                control.check()
                p = points[start : start + count] @ self.columns[:, rows] + self.p[rows]
                total[start : start + count] += self.loss.loss(p, self.y[rows]) @ self.shares[rows]
        return np.asarray(total.reshape(stacked.shape[:-1]))

    def thinned(self, count: int) -> "RowLosses":
        """The value and the slope at the fixed point stay exact, so the optimum does not move.

        Rows are drawn by their leverage, near that point and far from it, or a rare category would be missed.
        """
        if len(self.y) <= count:
            return self
        chances = self.shares / self.shares.sum()
        for weights in (self.shares, self.shares * self.loss.hessian(self.p, self.y)):
            control.check()
            chances += np.square(np.linalg.qr((self.columns * np.sqrt(weights)).T)[0]).sum(axis=1)
        chances /= chances.sum()
        ticks = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        rows, times = np.unique(np.searchsorted(np.cumsum(chances)[:-1], ticks), return_counts=True)
        shares = self.shares[rows] * times / (count * chances[rows])
        few = replace(
            self, columns=self.columns[:, rows], p=self.p[rows], y=self.y[rows], shares=shares
        )
        value, slope = self._tangent()
        its_value, its_slope = few._tangent()
        return replace(
            few, constant=self.constant + value - its_value, slope=slope - its_slope, estimated=True
        )

    def _tangent(self) -> tuple[float, Array]:
        slopes = self.loss.gradient(self.p, self.y) * self.shares
        return float(self.loss.loss(self.p, self.y) @ self.shares), self.columns @ slopes


def row_losses(
    family: Family, design: Data, directions: Array, point: Array, weights: Array | None
) -> RowLosses:
    both = np.vstack([directions, point])
    products = np.empty((len(both), design.rows))
    design.blocks.fill(products, lambda block: block.matrix.times(both))
    columns, p = products[:-1], products[-1]
    shares = (np.ones(design.rows) if weights is None else weights) / design.rows
    kept = (
        slice(None) if shares.all() else shares > 0
    )  # A row of weight 0 does not count even if its loss overflows.
    return RowLosses(
        family,
        columns[:, kept],
        p[kept],
        design.y[kept],
        shares[kept],
        np.zeros(len(directions)),
    )
