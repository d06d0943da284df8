"""The window on the chosen parameters, and the level sets of the cost within it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.contour import ContourSet

from downslope.landscape.slices import CostSlice
from downslope.plots.scene import Scene
from downslope.plots.spans import RESOLUTION, Span
from downslope.plots.style import COST_COLORS
from downslope.solvers.arrays import Array

LEVELS = 12
GRID_POINTS = 121


def window(scene: Scene) -> list[Span]:
    """One span for each parameter of the slice. It holds the paths, with room on every side of the optimum."""
    cost_slice = scene.cost_slice
    offsets = scene.viewed([trace.parameters[:, scene.plane] for trace in scene.traces]) - cost_slice.origin
    below, above = np.maximum(-offsets.min(axis=0), 0), np.maximum(offsets.max(axis=0), 0)
    extent = np.where(np.maximum(below, above) > RESOLUTION * scene.reach, np.maximum(below, above), 0.0)
    # A parameter that hardly moves still gets a range over which the cost changes as it does along the other.
    slopes = np.hypot.reduce(cost_slice.triangle[:, :-1], axis=0)
    rise = (extent * slopes).max()
    least = np.where((slopes > 0) & (rise > 0), 0.3 * rise / slopes, np.where(extent > 0, 0.0, scene.reach))
    room = np.maximum(least, (0.55 if len(extent) == 2 else 1.0) * extent)
    ends = cost_slice.origin + np.array([-np.maximum(below, room), np.maximum(above, room)])
    return [Span.around(pair, margin=0.08) for pair in ends.T]


def highest(cost_slice: CostSlice, spans: list[Span]) -> float:
    """The cost is convex, so its greatest value is in a corner."""
    corners = np.meshgrid(*(np.array([span.low, span.high]) for span in spans))
    return float(np.nan_to_num(cost_slice.cost(*corners), nan=np.inf).max().clip(max=1e307))


@dataclass(frozen=True, eq=False)
class LevelSets:
    """The cost about its optimum, with the window scaled to a square of side 2."""

    origin: Array
    spans: list[Span]
    directions: Array
    """(2, 2): across the valley, and along it."""
    flatness: float
    """The slope along the valley as a share of that across it."""
    decade: float
    """log₁₀ of the cost gap at the distance 1 across the valley; -inf if the cost does not change."""

    @classmethod
    def of(cls, cost_slice: CostSlice, spans: list[Span]) -> "LevelSets":
        scaled = np.nan_to_num(cost_slice.triangle[:, :2] * [span.half for span in spans])
        _, (steep, gentle), directions = np.linalg.svd(scaled)
        return cls(cost_slice.origin, spans, directions, gentle / (steep or 1), 2 * np.log10(steep) - np.log10(2))

    def place(self, across: Array, along: Array) -> list[Array]:
        """Points given relative to the valley, in the units of the axes."""
        return [
            span.place(origin) + (across * step[0] + along * step[1]) * (span.limits[1] - span.limits[0]) / 2
            for span, origin, step in zip(self.spans, self.origin, self.directions.T, strict=True)
        ]

    def height(self, first: Array, second: Array) -> Array:
        """The square root of the gap, in units of that at `decade`, at these values of the parameters."""
        offsets = [
            (value - at) / span.half for value, at, span in zip((first, second), self.origin, self.spans, strict=True)
        ]
        across, along = (step[0] * offsets[0] + step[1] * offsets[1] for step in self.directions)
        return np.asarray(np.hypot(across, self.flatness * along))

    def levels(self) -> Array:
        """Heights in equal ratios up to the highest corner. The lowest is a closed ring, if one could be seen."""
        top = self.height(*np.meshgrid(*(span.points(2) for span in self.spans))).max()
        lowest = np.clip(self.flatness / 6, top / 300, top / 25) if self.flatness > 1 / 500 else top / 40
        return np.geomspace(lowest, top * 1.001, LEVELS)

    def fill(self, axes: Axes) -> ContourSet:
        """The grid lies along the valley and is finest at its floor, so that no ravine is too narrow for it."""
        ticks = np.sinh(np.linspace(-6, 6, GRID_POINTS)) * (3 / np.sinh(6))
        across, along = np.meshgrid(ticks, ticks)
        return self.shade(axes, self.place(across, along), np.hypot(across, self.flatness * along))

    def shade(self, axes: Axes, grid: list[Array], height: Array, **placing: Any) -> ContourSet:
        levels = self.levels()
        norm = LogNorm(levels[0], levels[-1])
        filled = axes.contourf(*grid, np.maximum(height, levels[0] / 9), levels, cmap=COST_COLORS, norm=norm, **placing)
        axes.contour(*grid, height, levels[:-1], colors="#8794a3", linewidths=0.45, zorder=1.2, **placing)
        return filled
