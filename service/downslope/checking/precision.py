"""How exact a trajectory's numbers are, judged from the numbers themselves."""

from dataclasses import dataclass

import numpy as np

from downslope.schemas.checks import Precision
from downslope.solvers.arrays import EPSILON, Array

SAMPLED = 2000
SINGLE_DIGITS, MOST_DIGITS = 9, 12
"""A float32 is written with at most the first. Beyond the second, rounded numbers cannot be told from whole ones."""
COARSEST = 1e-3
"""Of the longest step. Numbers that are rounder than this, such as 0.5 and 0.75, are taken as exact."""


@dataclass(frozen=True)
class Rounding:
    precision: Precision
    relative: float = 0.0
    """Left by writing the numbers with few digits."""
    absolute: float = 0.0
    """Left by writing them with few decimals."""

    @property
    def epsilon(self) -> float:
        return float(np.finfo(self.precision).eps)

    def of(self, values: Array) -> Array:
        return (self.epsilon + self.relative) * np.abs(values) + self.absolute


def find_rounding(trajectory: Array, stated: Precision | None) -> Rounding:
    """The start is left out, since it is often round, or was noted before it was converted."""
    values = trajectory[1:][trajectory[1:] != 0]
    values = np.abs(values[np.linspace(0, len(values) - 1, min(len(values), SAMPLED), dtype=np.int64)])
    if (values.astype(np.float32) == values).all():
        return Rounding(stated or "float32")
    coarsest, powers = COARSEST * np.abs(np.diff(trajectory, axis=0)).max(), 10.0 ** np.floor(np.log10(values))
    for digits in range(1, MOST_DIGITS + 1):
        unit, precision = 10.0 ** (1 - digits), stated or ("float32" if digits <= SINGLE_DIGITS else "float64")
        if _are_whole(values / powers / unit):
            if unit * powers.max() > coarsest and digits < 6:
                break
            same_decimals = _are_whole(values / powers.max() / unit)
            return Rounding(precision, *((0.0, unit * powers.max() / 2) if same_decimals else (unit / 2, 0.0)))
    return Rounding(stated or "float64")


def _are_whole(values: Array) -> bool:
    return bool((np.abs(values - values.round()) <= 4 * EPSILON * values).all())
