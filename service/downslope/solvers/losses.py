"""The loss ℓ(p, y) of one row, where p = x·θ. Every function broadcasts, and the slope and curvature are in p."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from downslope.solvers.arrays import Array

LossName = Literal["squared", "logistic", "poisson", "huber"]

TINY = 1e-300
LARGE_COUNT = 1e3
"""Beyond this, the Poisson loss is a small difference of large terms, and takes a slower form that keeps its digits."""


@dataclass(frozen=True)
class Loss:
    """The squared loss, (p - y)² / 2, from which the others differ."""

    name: ClassVar[LossName] = "squared"
    linked: ClassVar[bool] = False
    """Whether p is a function of the prediction. If not, ℓ depends on p - y alone, and y may be shifted and scaled."""
    greatest_curvature: ClassVar[float | None] = 1.0

    def value(self, p: Array, y: Array) -> Array:
        return (p - y) ** 2 / 2

    def total(self, p: Array, y: Array) -> Array:
        """Of the values, along the last axis."""
        total: Array = self.value(p, y).sum(axis=-1)
        return total

    def slope(self, p: Array, y: Array) -> Array:
        """Numba may compile it, with only the fields of `self`."""
        return p - y

    def curvature(self, p: Array, y: Array) -> Array:
        return np.ones_like(p)

    def mean(self, p: Array) -> Array:
        """The prediction."""
        return p

    def link(self, mean: Array) -> Array:
        """The inverse of `mean`."""
        return mean

    def in_units(self, unit: float) -> "Loss":
        """The loss that is this one over unit², once p and y are divided by the unit."""
        return self

    def is_short(self, p: Array, y: Array, step: Array) -> bool:
        """Whether a Newton step is sure to lower the cost, and leaves slope + curvature · step a possible slope.

        Under both links the curvature changes by at most the factor e^|step|, and half a unit is enough for both.
        """
        return not self.linked or max(step.max(), -step.min()) <= 0.5

    def escape(self, y: Array) -> Array:
        """The sign of the infinity at which each row's loss vanishes, or 0 if its least is at a finite p."""
        return np.zeros_like(y)


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + eᵖ) - yp

    >>> Logistic().value(np.array([-1000.0, 1000.0, 1000.0]), np.array([1.0, 1.0, 0.0])).tolist()
    [1000.0, 0.0, 1000.0]
    """

    name = "logistic"
    linked = True
    greatest_curvature = 0.25

    def value(self, p: Array, y: Array) -> Array:
        against = (1.0 - 2.0 * y) * p
        return np.log1p(np.exp(-np.abs(against))) + np.maximum(against, 0.0)

    def total(self, p: Array, y: Array) -> Array:
        """Logarithms are slow, so rows share them: log(1 + a) + log(1 + b) = log(1 + a + b + ab)."""
        against = (1.0 - 2.0 * y) * p
        odds, total = np.exp(-np.abs(against)), np.maximum(against, 0.0).sum(axis=-1)
        for _ in range(3 if odds.size > 2048 else 0):
            half = odds.shape[-1] // 2
            a, b, total = (
                odds[..., :half],
                odds[..., half : 2 * half],
                total + np.log1p(odds[..., 2 * half :]).sum(-1),
            )
            odds = a + b + a * b
        return np.asarray(total + np.log1p(odds).sum(axis=-1))

    def slope(self, p: Array, y: Array) -> Array:
        """The probability less y, in a form that keeps its digits when both are near 1."""
        sign = y + y - 1.0
        slope: Array = sign / (-1.0 - np.exp(sign * p))
        return slope

    def curvature(self, p: Array, y: Array) -> Array:
        odds = np.exp(-np.abs(p))
        curvature: Array = odds / (1 + odds) ** 2
        return curvature

    def mean(self, p: Array) -> Array:
        return 1.0 / (1.0 + np.exp(-p))

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log1p(-mean)

    def escape(self, y: Array) -> Array:
        return 2 * y - 1


@dataclass(frozen=True)
class Poisson(Loss):
    """eᵖ - yp - y + y log y"""

    name = "poisson"
    linked = True
    greatest_curvature = None

    def value(self, p: Array, y: Array) -> Array:
        excess = p - np.log(np.maximum(y, TINY))
        value: Array = np.exp(p) - y * (excess + 1)
        return (
            value
            if np.max(y) < LARGE_COUNT
            else np.where(y < 1, value, y * (np.expm1(excess) - excess))
        )

    def slope(self, p: Array, y: Array) -> Array:
        return np.exp(p) - y

    def curvature(self, p: Array, y: Array) -> Array:
        return np.exp(p)

    def mean(self, p: Array) -> Array:
        return np.exp(p)

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def escape(self, y: Array) -> Array:
        return np.where(y == 0, -1.0, 0.0)


@dataclass(frozen=True)
class Huber(Loss):
    """r² / 2 up to |r| = δ, then δ(|r| - δ / 2), for r = p - y  (Huber, 1964)"""

    name = "huber"
    delta: float = np.nan
    """NaN until it has been chosen."""

    def value(self, p: Array, y: Array) -> Array:
        slope = self.slope(p, y)
        return slope * (p - y - slope / 2)

    def slope(self, p: Array, y: Array) -> Array:
        return np.minimum(np.maximum(p - y, -self.delta), self.delta)

    def curvature(self, p: Array, y: Array) -> Array:
        return (np.abs(p - y) <= self.delta).astype(np.float64)

    def in_units(self, unit: float) -> "Huber":
        return Huber(self.delta / unit)

    def is_short(self, p: Array, y: Array, step: Array) -> bool:
        """It is if no row passes from one piece of the loss to another, but by rounding."""
        missed = self.slope(p + step, y) - self.slope(p, y) - self.curvature(p, y) * step
        return bool((np.abs(missed) <= 1e-12 * (self.delta + np.abs(p))).all())


LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (Loss, Logistic, Poisson, Huber)}
