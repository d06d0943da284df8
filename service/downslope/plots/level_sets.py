"""The window on the chosen parameters, and the level sets of the cost within it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.contour import ContourSet

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.plots.landscape.slices import CostSlice
from downslope.plots.scene import Scene
from downslope.plots.spans import RESOLUTION, Span, Window
from downslope.plots.style import CONTOURS, COST_COLORS

LEVELS = 12
GRID_POINTS = 121
PANEL_SHAPE = 1.3
"""A panel's usual width over its height."""
LEGIBLE_STRETCH = 8
"""Equal axes may leave the paths and the contours as little as one part in this many of an axis."""
LEAST_ELONGATION = 2
"""On unequal axes, a contour still looks this many times longer along its long axis."""
RAVINE = 1 / 30
"""A valley is a ravine if its `flatness` is below this."""


def window_on(scene: Scene, shape: float = PANEL_SHAPE) -> Window:
    """Return the window on a scene's plane, for a panel whose width over its height is `shape`.

    Unequal axes can make a round bowl look like a ravine, or the reverse. A unit is therefore as
    long on both, unless the paths and the contours would both be too thin along the same axis.
    """
    ranges = scene.options.ranges
    aspect = scene.options.aspect
    spans = [span.unless(ranges, axis) for axis, span in enumerate(_around_the_paths(scene))]
    if len(spans) == 1 or aspect == "auto":
        return Window(spans)

    halves = Window(spans).halves
    sides = np.array([shape, 1.0])
    thin, long = np.argsort(halves)
    steepness = scene.cost_slice.steepness
    elongation = steepness[thin] / steepness[long]
    thinness = halves[long] / halves[thin]
    if not ranges:
        thinness = np.fmin(thinness, elongation)
    is_equal = aspect == "equal" or bool(thinness <= LEGIBLE_STRETCH)
    if is_equal:
        halves = sides * min((halves / sides).max(), 1e307)
    elif elongation > LEGIBLE_STRETCH:
        equal_half = halves[long] * sides[thin] / sides[long]
        halves[thin] = max(halves[thin], equal_half * LEAST_ELONGATION / elongation)
    for axis, half in enumerate(halves.tolist()):
        middle = spans[axis].low + spans[axis].half
        spans[axis] = Span(middle - half, middle + half).unless(ranges, axis)
    return Window(spans, is_equal)


def _around_the_paths(scene: Scene) -> list[Span]:
    """Return spans that hold the paths, with room on every side of the optimum."""
    cost_slice = scene.cost_slice
    origin = cost_slice.origin
    offsets = scene.viewed([trace.parameters[:, scene.plane] for trace in scene.traces]) - origin
    below = np.maximum(-offsets.min(axis=0), 0)
    above = np.maximum(offsets.max(axis=0), 0)
    extent = np.maximum(below, above)
    extent[extent <= RESOLUTION * cost_slice.reach] = 0.0

    # A parameter that does not move gets a range over which the cost rises as along the other.
    rise = (extent * cost_slice.steepness).max()
    room = cost_slice.reach
    if rise > 0:
        room = np.fmin(0.3 * rise / cost_slice.steepness, extent.max())
    room = np.where(extent > 0, extent if len(extent) == 1 else 0.55 * extent, room)
    ends = [origin - np.maximum(below, room), origin + np.maximum(above, room)]
    # A lasso term has its corners where a parameter is zero.
    ends.append(np.where(cost_slice.l1 > 0, -0.3 * origin, origin))
    return [Span.around(values, margin=0.08) for values in np.transpose(ends)]


def highest_cost(cost_slice: CostSlice, window: Window) -> float:
    """Return the greatest cost to show. One that grows exponentially is cut off."""
    costs = np.nan_to_num(cost_slice.cost(*window.grid(7)), nan=np.inf).clip(max=1e307)
    if cost_slice.rows is None:
        return float(costs.max())
    # Where half of the window is astronomical, only the lower quantile is of any use.
    low_rise, usual_rise = np.quantile(costs, [0.3, 0.7]) - costs.min()
    rise = min(5 * usual_rise, 100 * low_rise or np.inf)
    return float(min(costs.max(), costs.min() + rise))


class LevelSets:
    """The cost about its optimum, with the window scaled to a square of side 2.

    The cost is drawn as a *height*, the square root of its gap, which for a quadratic is
    proportional to the distance from the optimum.
    """

    def __init__(self, cost_slice: CostSlice, window: Window) -> None:
        self.cost_slice = cost_slice
        self.window = window
        scaled_root = np.nan_to_num(cost_slice.hessian_root * window.halves)
        _, (steep, gentle), self.directions = np.linalg.svd(scaled_root)
        """The rows of `directions` point across the valley, and along it."""
        self.flatness = gentle / (steep or 1)
        """The slope along the valley as a share of that across it."""
        self.log_unit = 2 * np.log10(steep) - np.log10(2)
        """log₁₀ of the gap that has the height 1."""
        if not cost_slice.is_quadratic:
            self.log_unit = np.log10(highest_cost(cost_slice, window) - cost_slice.floor)

    @property
    def exist(self) -> bool:
        """Whether the cost changes within the window."""
        return bool(np.isfinite(self.log_unit))

    def from_valley(self, across: Array, along: Array) -> list[Array]:
        """Return the two parameters at points that are given relative to the valley."""
        axes = zip(self.cost_slice.origin, self.directions.T, self.window.halves, strict=True)
        return [origin + (across * step[0] + along * step[1]) * half for origin, step, half in axes]

    def height(self, *values: Array) -> Array:
        """Return the height at these values of the two parameters."""
        if not self.cost_slice.is_quadratic:
            gap = self.cost_slice.excess(*values) / 10**self.log_unit
            return np.asarray(np.sqrt(np.nan_to_num(gap, nan=np.inf).clip(0, 1e100)))
        offsets = (np.dstack(values) - self.cost_slice.origin) / self.window.halves
        across, along = (offsets @ direction for direction in self.directions)
        return np.asarray(np.hypot(across, self.flatness * along))

    def levels(self) -> Array:
        """Return heights in equal ratios. The lowest is a closed ring, if one could be seen."""
        heights = self.height(*self.window.grid(20))
        top = heights.max()
        if not np.isfinite(top):
            message = "The cost overflows. Give ranges nearer to the optimum."
            raise InvalidInputError(message, code="overflow")
        if not self.cost_slice.is_quadratic:
            return np.geomspace(np.clip(np.quantile(heights, 0.01), 1e-3, 0.3), 1.001, LEVELS)
        lowest = top / 40
        if self.flatness > 1 / 500:
            lowest = np.clip(self.flatness / 6, top / 300, top / 25)
        return np.geomspace(lowest, top * 1.001, LEVELS)

    def fine_grid(self) -> list[Array]:
        """Return a grid on which the contours are smooth.

        In a ravine it lies along the valley and is finest at its floor, so that none is too narrow
        for it. Elsewhere it has lines at zero, so that lasso's corners are sharp.
        """
        follows_valley = self.cost_slice.is_quadratic or self.flatness < RAVINE
        if follows_valley and self.window.holds(*self.cost_slice.origin):
            ticks = np.sinh(np.linspace(-6, 6, GRID_POINTS)) * (3 / np.sinh(6))
            return self.from_valley(*np.meshgrid(ticks, ticks))
        lines = [
            np.union1d(span.points(GRID_POINTS), np.clip(0, span.low, span.high))
            for span in self.window.spans
        ]
        return list(np.meshgrid(*lines))

    def draw(self, axes: Axes, grid: list[Array], **placing: Any) -> ContourSet:
        """Draw the contours, and return the shades between them."""
        places = self.window.place(*grid)
        heights = self.height(*grid)
        levels = self.levels()
        shades = axes.contourf(
            *places,
            np.maximum(heights, levels[0] / 9),
            levels,
            extend="max",
            cmap=COST_COLORS,
            norm=LogNorm(levels[0], levels[-1]),
            **placing,
        )
        axes.contour(*places, heights, levels[:-1], zorder=1.2, **CONTOURS, **placing)
        return shades
