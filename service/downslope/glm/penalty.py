"""The ridge and lasso penalties, with a weight for each parameter."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property


def soft_threshold(values: Array, threshold: Array) -> Array:
    """Move each value towards zero by its threshold, and stop at zero.

    It is written with maximum and minimum so that the result is exactly zero, even if a compiler
    reorders the arithmetic.

    >>> soft_threshold(np.array([-3.0, 0.5, 2.0]), 1.0).tolist()
    [-2.0, 0.0, 1.0]
    """
    moved: Array = np.maximum(values - threshold, 0.0) + np.minimum(values + threshold, 0.0)
    return moved


@dataclass(frozen=True, eq=False)
class Penalty:
    """The term Σ l2ⱼ θⱼ² / 2 + Σ l1ⱼ |θⱼ| of the cost. Its methods take θ of shape (..., width)."""

    l2: Array
    l1: Array

    @classmethod
    def uniform(cls, width: int, intercept: bool, l2: float = 0.0, l1: float = 0.0) -> "Penalty":
        """Return the penalty that treats all parameters alike, but spares the intercept."""
        penalized = np.ones(width)
        penalized[:intercept] = 0.0
        return cls(l2 * penalized, l1 * penalized)

    @cached_property
    def has_l2(self) -> bool:
        return bool(np.count_nonzero(self.l2))

    @cached_property
    def has_l1(self) -> bool:
        return bool(np.count_nonzero(self.l1))

    def __bool__(self) -> bool:
        return self.has_l2 or self.has_l1

    def value(self, parameters: Array) -> Array:
        value = np.zeros(parameters.shape[:-1])
        if self.has_l2:
            value += parameters**2 @ self.l2 / 2
        if self.has_l1:
            value += np.abs(parameters) @ self.l1
        return value

    def gradient(self, parameters: Array) -> Array:
        """Return the gradient of the ridge term. The lasso term has none, and acts in `prox`."""
        return self.l2 * parameters

    def prox(self, parameters: Array, rate: float | Array) -> Array:
        """Return the parameters after the lasso term's proximal step at this learning rate."""
        if not self.has_l1:
            return parameters
        return soft_threshold(parameters, rate * self.l1)

    def lasso_change(self, start: Array, end: Array) -> float:
        """Return how much the lasso term grows from `start` to `end`."""
        return float(self.l1 @ (np.abs(end) - np.abs(start)))

    def least_subgradient(self, gradient: Array, parameters: Array) -> Array:
        """Add the lasso term to a gradient, as the shortest subgradient. It is 0 at the optimum."""
        if not self.has_l1:
            return gradient
        at_zero = soft_threshold(gradient, self.l1)
        return np.where(parameters == 0, at_zero, gradient + self.l1 * np.sign(parameters))
