"""How exact a trajectory's numbers are, judged from the numbers themselves."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from downslope.arrays import Array
from downslope.schemas.checks import Precision

SAMPLED = 500
SINGLE_DIGITS, DOUBLE_DIGITS = 9, 15
"""A float32 is written with at most the first. A float64 that was not rounded nearly always needs over the second."""
FEW_DIGITS, COARSEST = 6, 1e-3
"""Numbers with fewer digits, the last above this share of the longest step, are round (0.1, 0.19) and not rounded."""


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
    values = np.abs(
        values[np.linspace(0, len(values) - 1, min(len(values), SAMPLED), dtype=np.int64)]
    )
    if (values.astype(np.float32) == values).all():
        return Rounding(stated or "float32")
    written = [Decimal(repr(value)).normalize() for value in values.tolist()]
    lengths = [len(number.as_tuple().digits) for number in written]
    digits, last = (
        max(lengths),
        min(
            number.adjusted() + 1 - length for number, length in zip(written, lengths, strict=True)
        ),
    )
    unit = 10.0 ** (
        max(number.adjusted() for number in written) + 1 - digits
    )  # Of the greatest number's last digit.
    if digits > DOUBLE_DIGITS or (
        digits < FEW_DIGITS and unit > COARSEST * np.abs(np.diff(trajectory, axis=0)).max()
    ):
        return Rounding(stated or "float64")
    precision = stated or ("float32" if digits <= SINGLE_DIGITS else "float64")
    return (
        Rounding(precision, absolute=unit / 2)
        if 10.0**last == unit
        else Rounding(precision, 10.0 ** (1 - digits) / 2)
    )
