"""The ranges of axes, for numbers of any size."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from downslope.plots.lettering import LONGEST_NAME, plain, power_of_ten
from downslope.solvers.arrays import Array

RESOLUTION = 1e-11
"""Values that differ by less than this share of their size differ by rounding alone."""
FARTHEST = 1e3
_LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Span:
    """Very large and very small values are drawn in units of a power of ten, which keeps matplotlib's sums finite."""

    low: float
    high: float

    @classmethod
    def around(cls, *values: ArrayLike, margin: float = 0.05) -> Self:
        joined = np.nan_to_num(np.concatenate([np.ravel(part) for part in values]))
        low, high = float(joined.min()), float(joined.max())
        size = max(abs(low), abs(high))
        room = margin * high - margin * low if high - low > RESOLUTION * size else size / 10 or 1.0
        return cls(max(low - room, -_LARGEST), min(high + room, _LARGEST))

    @cached_property
    def exponent(self) -> int:
        exponent = int(np.floor(np.log10(max(abs(self.low), abs(self.high)))))
        return 0 if -3 <= exponent < 6 else max(exponent, -307)

    @property
    def limits(self) -> tuple[float, float]:
        return self.low / 10.0**self.exponent, self.high / 10.0**self.exponent

    @property
    def half(self) -> float:
        return self.high / 2 - self.low / 2

    def points(self, count: int) -> Array:
        """Evenly from end to end, in the user's units."""
        return np.linspace(*self.limits, count) * 10.0**self.exponent

    def place(self, values: ArrayLike) -> Array:
        """In the units of the axis. What is far outside it is brought nearer, and stays outside."""
        low, high = self.limits
        beyond = FARTHEST * (high - low)
        return np.asarray(np.clip(np.asarray(values) / 10.0**self.exponent, low - beyond, high + beyond))

    def holds(self, values: Array) -> Any:
        return (self.low <= values) & (values <= self.high)

    def fit(self, axes: Axes, axis: str, name: str, longest: int = LONGEST_NAME) -> None:
        """Set the limits and the label of the axis x, y or z."""
        unit = f"(×{power_of_ten(self.exponent)})" if self.exponent else ""
        axes.set(**{f"{axis}lim": self.limits, f"{axis}label": f"{plain(name, longest)} {unit}".strip()})
