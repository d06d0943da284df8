"""The window on the chosen parameters, and the level sets of the cost within it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.contour import ContourSet

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.plots.landscape.slices import CostSlice
from downslope.plots.scene import Scene
from downslope.plots.spans import RESOLUTION, Span
from downslope.plots.style import COST_COLORS

LEVELS = 12
GRID_POINTS = 121
PANEL_SHAPE = 1.3
"""Width over height."""
LEGIBLE_STRETCH = 8
"""Equal axes may leave the paths as little as one part in so many of an axis."""
RAVINE = 1 / 30


def window(scene: Scene, shape: float = PANEL_SHAPE) -> list[Span]:
    """One span for each parameter of the slice. For equal axes, they are widened to a panel of this shape."""
    given = scene.options.ranges
    spans = [span.unless(given, axis) for axis, span in enumerate(_about_the_paths(scene))]
    if len(given) == 4 or not is_equal(scene, spans):
        return spans
    height = min(max(spans[0].half / shape, spans[1].half), 1e307)
    middles = [
        (span.low + span.half, half)
        for span, half in zip(spans, (height * shape, height), strict=True)
    ]
    return [
        Span(at - half, at + half).unless(given, axis) for axis, (at, half) in enumerate(middles)
    ]


def is_equal(scene: Scene, spans: list[Span]) -> bool:
    """Whether a unit is to be as long on both axes. Otherwise a round bowl can look like a ravine, or the reverse."""
    if len(spans) == 1 or scene.options.aspect == "auto":
        return False
    short, long = sorted(span.half for span in spans)
    return scene.options.aspect == "equal" or long <= LEGIBLE_STRETCH * short


def _about_the_paths(scene: Scene) -> list[Span]:
    """They hold the paths, with room on every side of the optimum."""
    cost_slice = scene.cost_slice
    offsets = (
        scene.viewed([trace.parameters[:, scene.plane] for trace in scene.traces])
        - cost_slice.origin
    )
    below, above = np.maximum(-offsets.min(axis=0), 0), np.maximum(offsets.max(axis=0), 0)
    extent = np.where(
        np.maximum(below, above) > RESOLUTION * scene.reach, np.maximum(below, above), 0.0
    )
    # A parameter that hardly moves still gets a range over which the cost changes as it does along the other.
    slopes = np.hypot.reduce(scene.shape, axis=0)
    rise = (extent * slopes).max()
    least = np.where(
        (slopes > 0) & (rise > 0), 0.3 * rise / slopes, np.where(extent > 0, 0.0, scene.reach)
    )
    room = np.maximum(least, (0.55 if len(extent) == 2 else 1.0) * extent)
    ends = cost_slice.origin + np.array([-np.maximum(below, room), np.maximum(above, room)])
    if cost_slice.l1.any():  # The corners are where a parameter is zero.
        ends = np.vstack(
            [ends, np.where(cost_slice.l1 > 0, -0.3 * cost_slice.origin, cost_slice.origin)]
        )
    return [Span.around(pair, margin=0.08) for pair in ends.T]


def highest(cost_slice: CostSlice, spans: list[Span]) -> float:
    """The cost is convex, so its greatest value is in a corner. One that grows exponentially is cut off before it."""
    costs = np.nan_to_num(
        cost_slice.cost(*np.meshgrid(*(span.points(7) for span in spans))), nan=np.inf
    ).clip(max=1e307)
    usual = (
        np.inf
        if cost_slice.rows is None
        else costs.min() + 5 * (np.quantile(costs, 0.7) - costs.min())
    )
    return float(min(costs.max(), usual))


@dataclass(frozen=True, eq=False)
class LevelSets:
    """The cost about its optimum, with the window scaled to a square of side 2."""

    cost_slice: CostSlice
    spans: list[Span]
    directions: Array
    """(2, 2): across the valley, and along it."""
    flatness: float
    """The slope along the valley as a share of that across it, at the optimum."""
    decade: float
    """log₁₀ of the gap that has the height 1: for a quadratic, the one at the distance 1 across the valley. It is -inf
    if the cost does not change."""

    @classmethod
    def of(cls, scene: Scene, spans: list[Span]) -> "LevelSets":
        cost_slice, scaled = (
            scene.cost_slice,
            np.nan_to_num(scene.shape * [span.half for span in spans]),
        )
        _, (steep, gentle), directions = np.linalg.svd(scaled)
        decade = 2 * np.log10(steep) - np.log10(2)
        if not cost_slice.quadratic:
            decade = np.log10(highest(cost_slice, spans) - cost_slice.floor)
        return cls(cost_slice, spans, directions, gentle / (steep or 1), decade)

    def at(self, across: Array, along: Array) -> list[Array]:
        """The values of the parameters at points given relative to the valley."""
        return [
            origin + (across * step[0] + along * step[1]) * span.half
            for span, origin, step in zip(
                self.spans, self.cost_slice.origin, self.directions.T, strict=True
            )
        ]

    def place(self, values: list[Array]) -> list[Array]:
        return [span.place(part) for span, part in zip(self.spans, values, strict=True)]

    def height(self, first: Array, second: Array) -> Array:
        """The square root of the gap, in units of that at `decade`, at these values of the parameters."""
        if not self.cost_slice.quadratic:
            gap = self.cost_slice.excess(first, second) / 10**self.decade
            return np.asarray(np.sqrt(np.nan_to_num(gap, nan=np.inf).clip(0, 1e100)))
        offsets = [
            (value - at) / span.half
            for value, at, span in zip(
                (first, second), self.cost_slice.origin, self.spans, strict=True
            )
        ]
        across, along = (step[0] * offsets[0] + step[1] * offsets[1] for step in self.directions)
        return np.asarray(np.hypot(across, self.flatness * along))

    def levels(self) -> Array:
        """Heights in equal ratios up to the highest corner. The lowest is a closed ring, if one could be seen."""
        heights = self.height(*np.meshgrid(*(span.points(20) for span in self.spans)))
        if not np.isfinite(top := heights.max()):
            raise InvalidInputError(
                "The cost overflows. Give ranges nearer to the optimum.", code="overflow"
            )
        if not self.cost_slice.quadratic:
            return np.geomspace(np.clip(np.quantile(heights, 0.01), 1e-3, 0.3), 1.001, LEVELS)
        lowest = (
            np.clip(self.flatness / 6, top / 300, top / 25) if self.flatness > 1 / 500 else top / 40
        )
        return np.geomspace(lowest, top * 1.001, LEVELS)

    def fill(self, axes: Axes) -> ContourSet:
        """In a ravine the grid lies along the valley and is finest at its floor, so that none is too narrow for it.

        Elsewhere it has lines at zero, so that lasso's corners are sharp.
        """
        origin = self.cost_slice.origin
        within = all(span.holds(at) for span, at in zip(self.spans, origin, strict=True))
        if within and (self.cost_slice.quadratic or self.flatness < RAVINE):
            ticks = np.sinh(np.linspace(-6, 6, GRID_POINTS)) * (3 / np.sinh(6))
            grid = self.at(*np.meshgrid(ticks, ticks))
        else:
            lines = [
                np.union1d(span.points(GRID_POINTS), np.clip(0, span.low, span.high))
                for span in self.spans
            ]
            grid = list(np.meshgrid(*lines))
        return self.shade(axes, self.place(grid), self.height(*grid))

    def shade(self, axes: Axes, grid: list[Array], height: Array, **placing: Any) -> ContourSet:
        levels = self.levels()
        norm = LogNorm(levels[0], levels[-1])
        filled = axes.contourf(
            *grid,
            np.maximum(height, levels[0] / 9),
            levels,
            extend="max",
            cmap=COST_COLORS,
            norm=norm,
            **placing,
        )
        axes.contour(
            *grid, height, levels[:-1], colors="#8794a3", linewidths=0.45, zorder=1.2, **placing
        )
        return filled
