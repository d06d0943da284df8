"""The ranges of axes, for numbers of any size."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.plots.lettering import LONGEST_NAME, plain, power_of_ten

RESOLUTION = 1e-11
"""Values that differ by less than this share of their size differ by rounding alone."""
NARROW = 1e-4
FARTHEST = 1e3
_SMALLEST, _LARGEST = 1e-306, 1.7e308


@dataclass(frozen=True)
class Span:
    """Awkward values are drawn less an offset and in units of a power of ten, both of which the label names.

    matplotlib would do as much for the ticks, but its own sums overflow, and it widens a range that is tiny.
    """

    low: float
    high: float
    literal: bool = False
    """Draw the values as they are."""

    @classmethod
    def around(cls, *values: ArrayLike, margin: float = 0.05) -> Self:
        joined = np.nan_to_num(np.concatenate([np.ravel(part) for part in values])).clip(
            -_LARGEST, _LARGEST
        )
        low, high = float(joined.min()), float(joined.max())
        size = max(abs(low), abs(high))
        if high - low > max(RESOLUTION * size, _SMALLEST):
            room = margin * high - margin * low
        else:
            room = size / 10 if size > _SMALLEST else 1.0
        return cls(max(low - room, -_LARGEST), min(high + room, _LARGEST))

    def unless(self, ranges: list[float], axis: int) -> Self:
        """The range that the user gave for this axis, if any."""
        ends = ranges[2 * axis : 2 * axis + 2]
        return replace(self, low=ends[0], high=ends[1]) if ends else self

    @property
    def half(self) -> float:
        return self.high / 2 - self.low / 2

    @cached_property
    def offset(self) -> float:
        """A round number, where the ticks would otherwise differ only after many digits."""
        if self.literal or self.half > NARROW * abs(self.low):
            return 0.0
        return round(self.low, -int(np.ceil(np.log10(2 * self.half))))

    @cached_property
    def exponent(self) -> int:
        exponent = int(
            np.floor(np.log10(max(abs(self.low - self.offset), abs(self.high - self.offset))))
        )
        return 0 if self.literal or -3 <= exponent < 6 else max(exponent, -307)

    @property
    def limits(self) -> tuple[float, float]:
        return (self.low - self.offset) / 10.0**self.exponent, (
            self.high - self.offset
        ) / 10.0**self.exponent

    def points(self, count: int) -> Array:
        """Evenly from end to end, in the user's units."""
        return np.linspace(*self.limits, count) * 10.0**self.exponent + self.offset

    def place(self, values: ArrayLike) -> Array:
        """In the units of the axis. What is far outside it is brought nearer, and stays outside."""
        low, high = self.limits
        beyond = FARTHEST * (high - low)
        return np.asarray(
            np.clip(
                np.subtract(values, self.offset) / 10.0**self.exponent, low - beyond, high + beyond
            )
        )

    def holds(self, values: Array) -> Any:
        return (self.low <= values) & (values <= self.high)

    def fit(self, axes: Axes, axis: str, name: str, longest: int = LONGEST_NAME) -> None:
        """Set the limits and the label of the axis x, y or z."""
        unit = f"(×{power_of_ten(self.exponent)})" if self.exponent else ""
        offset = (
            f"{'−' if self.offset > 0 else '+'} {abs(self.offset):,.13g}" if self.offset else ""
        )
        label = " ".join(
            filter(None, [plain(name or "value" * bool(offset), longest), offset, unit])
        )
        axes.set(**{f"{axis}lim": self.limits, f"{axis}label": label})
        if axis == "x":
            axes.locator_params(axis="x", nbins=6)  # Six digits each need room.
