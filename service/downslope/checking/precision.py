"""How exact a trajectory's numbers are, judged from the numbers themselves."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from downslope.arrays import Array
from downslope.schemas.checks import Precision

SAMPLE_SIZE = 500
FLOAT32_DIGITS = 9
"""A float32 is printed with at most this many digits."""
FLOAT64_DIGITS = 15
"""A float64 that was not rounded for printing nearly always needs more digits than this."""
FEW_DIGITS = 6
COARSE_SHARE = 1e-3
"""Numbers such as 0.1 and 0.19 are exact, and not rounded. They are known by having fewer than
`FEW_DIGITS` digits, the last of which is worth more than this share of the longest step."""


@dataclass(frozen=True)
class Rounding:
    """The rounding in a trajectory, from the loop's arithmetic and from printing its numbers."""

    precision: Precision
    relative: float = 0.0
    """The error left by printing a fixed number of significant digits."""
    absolute: float = 0.0
    """The error left by printing a fixed number of decimals."""

    @property
    def epsilon(self) -> float:
        """The machine epsilon of the loop's arithmetic."""
        return float(np.finfo(self.precision).eps)

    def of(self, values: Array) -> Array:
        """Return how far each value may be from the number that it stands for."""
        return (self.epsilon + self.relative) * np.abs(values) + self.absolute


def find_rounding(trajectory: Array, stated: Precision | None) -> Rounding:
    """Return the rounding that a trajectory shows. A stated precision overrules the one found."""
    values = _sample(trajectory)
    if (values.astype(np.float32) == values).all():
        return Rounding(stated or "float32")

    printed = [Decimal(repr(value)).normalize() for value in values.tolist()]
    lengths = np.array([len(number.as_tuple().digits) for number in printed])
    magnitudes = np.array([number.adjusted() + 1 for number in printed])
    digits = int(lengths.max())
    # This is the value of the largest number's last digit, if it has as many digits as any.
    unit = 10.0 ** int(magnitudes.max() - digits)
    longest_step = np.abs(np.diff(trajectory, axis=0)).max()
    if digits > FLOAT64_DIGITS or (digits < FEW_DIGITS and unit > COARSE_SHARE * longest_step):
        return Rounding(stated or "float64")

    precision = stated or ("float32" if digits <= FLOAT32_DIGITS else "float64")
    finest_unit = 10.0 ** int(min(magnitudes - lengths))
    if finest_unit == unit:
        return Rounding(precision, absolute=unit / 2)
    return Rounding(precision, relative=10.0 ** (1 - digits) / 2)


def _sample(trajectory: Array) -> Array:
    """Return the sizes of some nonzero numbers from all along a trajectory.

    The start is left out, since it is often round, or was recorded before it became a float32.
    """
    values = trajectory[1:][trajectory[1:] != 0]
    places = np.linspace(0, len(values) - 1, min(len(values), SAMPLE_SIZE), dtype=np.int64)
    sizes: Array = np.abs(values[places])
    return sizes
