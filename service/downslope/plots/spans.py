"""The range of an axis, for numbers of any size."""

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
"""A span narrower than this share of its values is drawn less an offset."""
FARTHEST = 1e3
"""Nothing is drawn further outside an axis than this many times its length."""
SMALLEST = 1e-306
LARGEST = 1.7e308


@dataclass(frozen=True)
class Span:
    """The ends of an axis in the user's units.

    Awkward values are drawn less an offset and in units of a power of ten, which the label names.
    matplotlib would do as much for the ticks, but its sums overflow, and it widens a tiny range.
    """

    low: float
    high: float
    literal: bool = False
    """Whether values are drawn as they are, however awkward."""

    @classmethod
    def around(cls, *values: ArrayLike, margin: float = 0.05) -> Self:
        """Return a span that holds all the values, with this share of their range on each side."""
        joined = np.concatenate([np.ravel(part) for part in values])
        joined = np.nan_to_num(joined).clip(-LARGEST, LARGEST)
        low = float(joined.min())
        high = float(joined.max())
        size = max(abs(low), abs(high))
        room = 1.0
        if high - low > max(RESOLUTION * size, SMALLEST):
            room = margin * high - margin * low
        elif size > SMALLEST:
            room = size / 10
        return cls(max(low - room, -LARGEST), min(high + room, LARGEST))

    def unless(self, ranges: list[float], axis: int) -> Self:
        """Return this span, unless the option `ranges` gives one for the axis with this index."""
        ends = ranges[2 * axis : 2 * axis + 2]
        if not ends:
            return self
        return replace(self, low=ends[0], high=ends[1])

    @property
    def half(self) -> float:
        """Half the span's length. The whole could overflow."""
        return self.high / 2 - self.low / 2

    @cached_property
    def offset(self) -> float:
        """A round number to subtract, if the ticks would differ only after many digits."""
        if self.literal or self.half > NARROW * abs(self.low):
            return 0.0
        return round(self.low, -int(np.ceil(np.log10(2 * self.half))))

    @cached_property
    def exponent(self) -> int:
        """The power of ten that is the axis's unit."""
        size = max(abs(self.low - self.offset), abs(self.high - self.offset))
        exponent = int(np.floor(np.log10(size)))
        if self.literal or -3 <= exponent < 6:
            return 0
        return max(exponent, -307)

    @property
    def limits(self) -> tuple[float, float]:
        """The ends in the units of the axis."""
        unit = 10.0**self.exponent
        return (self.low - self.offset) / unit, (self.high - self.offset) / unit

    def points(self, count: int) -> Array:
        """Return evenly spaced values from end to end, in the user's units."""
        return np.linspace(*self.limits, count) * 10.0**self.exponent + self.offset

    def place(self, values: ArrayLike) -> Array:
        """Convert values to the units of the axis. Those far outside it are brought nearer."""
        low, high = self.limits
        beyond = FARTHEST * (high - low)
        places = np.subtract(values, self.offset) / 10.0**self.exponent
        return np.asarray(np.clip(places, low - beyond, high + beyond))

    def holds(self, values: Array) -> Any:
        return (self.low <= values) & (values <= self.high)

    def apply(self, axes: Axes, axis: str, name: str, longest: int = LONGEST_NAME) -> None:
        """Set the limits and the label of the axis "x", "y" or "z"."""
        label = plain(name, longest)
        if self.offset:
            sign = "−" if self.offset > 0 else "+"
            label = f"{label or 'value'} {sign} {abs(self.offset):,.13g}"
        if self.exponent:
            label = f"{label} (×{power_of_ten(self.exponent)})".lstrip()
        axes.set(**{f"{axis}lim": self.limits, f"{axis}label": label})
        if axis == "x":
            axes.locator_params(axis="x", nbins=6)  # Labels of six digits need room.


@dataclass(frozen=True)
class Window:
    """The spans of a panel's axes, of which there are one or two."""

    spans: list[Span]
    is_equal: bool = False
    """Whether a unit is as long on both axes."""

    @property
    def halves(self) -> Array:
        return np.array([span.half for span in self.spans])

    def grid(self, count: int) -> list[Array]:
        """Return the values on each axis at the points of an even grid, in the user's units."""
        return list(np.meshgrid(*(span.points(count) for span in self.spans)))

    def place(self, *values: ArrayLike) -> list[Array]:
        """Convert the values on each axis to its units."""
        return list(map(Span.place, self.spans, values))

    def holds(self, *values: Array) -> Any:
        return np.all(list(map(Span.holds, self.spans, values)), axis=0)

    def apply(self, axes: Axes, *names: str, longest: int = LONGEST_NAME) -> None:
        """Set the limits and the labels of the axes."""
        for span, axis, name in zip(self.spans, "xy", names, strict=False):
            span.apply(axes, axis, name, longest)
