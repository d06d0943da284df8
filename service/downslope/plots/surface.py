"""The cost as a surface in three dimensions, for all rows and for one batch after another."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LightSource, to_rgb
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from downslope.arrays import Array
from downslope.plots.contour import CURVE_POINTS, add_title, draw_curve
from downslope.plots.landscape.slices import CostSlice
from downslope.plots.level_sets import GRID_POINTS, LevelSets, highest_cost, window_on
from downslope.plots.paths import add_paths, move_line, subdivided
from downslope.plots.scene import Scene
from downslope.plots.spans import Span
from downslope.plots.style import (
    BOUNCE,
    HEAD,
    INK,
    MUTED,
    STAR,
    Legend,
    Motion,
    Style,
    add_line,
    entry,
    run_styles,
)

CELLAR = 0.8
"""The floor lies this share of the surface's height below it, so that the shadows can be seen."""
SURFACE_COLOUR = "#b9c8d8"
BATCH_COLOUR = "#f0b441"
MOST_VERTICES = 40_000
"""The paths are cut into at most this many pieces, or an eighth of that if each takes a pass."""
AZIMUTHS = np.array([-32, -58, -122, -148])
"""From these directions, in degrees, the labels of both axes can be read."""
ELEVATION = 21

_RUNNING: Style = {"color": INK, "linestyle": "-.", "linewidth": 1.3, "zorder": 3.9}


class _Room:
    """Axes in three dimensions, for costs from `bottom` to `top`, with contours on their floor.

    Its methods take points (points, 2) and return their three coordinates on the axes.
    """

    def __init__(self, axes: Any, scene: Scene, bottom: float, top: float) -> None:
        self.axes = axes
        self.window = window = window_on(scene, 1.0)
        costs = Span.around(bottom, top, margin=0.0)
        self.up = Span(costs.low - CELLAR * 2 * costs.half, costs.high)
        self.floor, self.ceiling = self.up.limits
        level_sets = LevelSets(scene.cost_slice, window)
        if level_sets.exist:
            level_sets.draw(axes, window.grid(GRID_POINTS), offset=self.floor, alpha=0.7)

        window.apply(axes, *scene.plane_names, longest=30)
        self.up.apply(axes, "z", "cost")
        low, high = self.up.place([max(0.0, costs.low - costs.half / 10), costs.high])
        ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
        axes.set_zticks([tick for tick in ticks if low <= tick <= high])
        for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
            axis.set_pane_color("white")
            axis.line.set_color(MUTED)
            axis.labelpad = 9
        axes.locator_params(axis="x", nbins=5)
        axes.locator_params(axis="y", nbins=5)

        # Look as nearly as possible along the valley, so that neither wall hides the path.
        angles = np.radians(AZIMUTHS)
        alignment = np.abs(level_sets.directions[1] @ [np.cos(angles), np.sin(angles)])
        view = [AZIMUTHS[alignment.argmax()], ELEVATION]
        view[: len(scene.options.view)] = scene.options.view
        axes.view_init(azim=view[0], elev=view[1])
        sides = window.halves / window.halves.max() if window.is_equal else (1, 1)
        axes.set_box_aspect((*sides, 0.9), zoom=1.03)
        add_title(axes, scene, window, 1.0)

    def at_cost(self, points: Array, costs: Array | float) -> list[Array]:
        # matplotlib clips nothing in three dimensions, so points outside the window are left out.
        heights = self.up.place(np.fmin(costs, self.up.high))
        heights = np.where(self.window.holds(*points.T), heights, np.nan)
        return [*self.window.place(*points.T), heights]

    def on_floor(self, points: Array) -> list[Array]:
        return self.at_cost(points, self.up.low)

    def on(self, cost_slice: CostSlice, points: Array) -> list[Array]:
        return self.at_cost(points, cost_slice.cost(*points.T))

    def plumb(self, cost_slice: CostSlice, point: Array) -> list[Array]:
        """Return the upright line from the floor to the cost at one point."""
        return list(np.hstack([self.on_floor(point), self.on(cost_slice, point)]))

    def add_sheet(self, alpha: float) -> Any:
        sheet = Poly3DCollection([], alpha=alpha, linewidths=0.25, zorder=2.5)
        self.axes.add_collection(sheet, autolim=False)
        return sheet

    def shape_sheet(self, sheet: Any, cost_slice: CostSlice, resolution: int, colour: str) -> None:
        """Give a sheet the shape of a cost, cut off at the ceiling and lit from one side."""
        spans = self.window.spans
        grid = self.window.grid(resolution)
        heights = self.up.place(cost_slice.cost(*grid))

        # A Newton step slides the points above the ceiling to the rim, which would be jagged.
        slopes = np.array(np.gradient(heights)[::-1])
        slides = np.maximum(heights - self.ceiling, 0) * slopes / (slopes**2).sum(axis=0)
        slides = np.nan_to_num(slides).clip(-1.5, 1.5)
        places = [
            np.clip(values - slide * np.ptp(span.limits) / (resolution - 1), *span.limits)
            for values, slide, span in zip(self.window.place(*grid), slides, spans, strict=True)
        ]
        mesh = np.dstack([*places, np.fmin(heights, self.ceiling)])
        corners = [mesh[:-1, :-1], mesh[:-1, 1:], mesh[1:, 1:], mesh[1:, :-1]]
        cells = np.stack(corners, axis=2).reshape(-1, 4, 3)
        cells = cells[cells[..., 2].min(axis=1) < self.ceiling]

        scaled = cells / [np.ptp(span.limits) for span in (*spans, self.up)]
        normals = np.cross(scaled[:, 2] - scaled[:, 0], scaled[:, 3] - scaled[:, 1])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        light = np.nan_to_num(normals @ LightSource(200, 60).direction).clip(0, 1)
        faces = np.outer(0.72 + 0.28 * light, to_rgb(colour))
        sheet.set(verts=cells, facecolor=faces, edgecolor=0.7 * faces)


def draw_surface(axes: Axes, scene: Scene) -> Legend:
    """Draw the cost, with each path on it and the path's shadow on the floor.

    A run that recorded its running cost is also drawn at that height, which is all that SGD sees.
    """
    cost_slice = scene.cost_slice
    running = [trace.other_costs.get("running_cost", np.empty(0)) for trace in scene.traces]
    all_running = np.concatenate(running)
    top = highest_cost(cost_slice, window_on(scene, 1.0))
    top = min(all_running.max(initial=top), 3 * top)
    room = _Room(axes, scene, all_running.min(initial=cost_slice.floor), top)
    room.shape_sheet(room.add_sheet(0.45), cost_slice, 33, SURFACE_COLOUR)

    vertices = MOST_VERTICES // 8 if cost_slice.rows else MOST_VERTICES
    pieces = int(np.clip(vertices // sum(scene.lengths), 1, 16))
    for run, style in enumerate(run_styles(scene)):
        path = scene.paths[run]
        if running[run].size:
            add_line(axes, room.at_cost(path, running[run][: len(path)]), _RUNNING)
        style.update(linewidth=1.1, alpha=0.65, zorder=2)
        if scene.traces[run].bounces:
            style.update(BOUNCE)
        add_line(axes, room.on_floor(subdivided(path, pieces)), style)
    if scene.has_optimum:
        optimum = cost_slice.origin[None]
        plumb = room.plumb(cost_slice, optimum)
        axes.plot(*plumb, color=INK, linestyle=":", linewidth=0.9, zorder=2.2)
        add_line(axes, room.on_floor(optimum), STAR, markersize=9, zorder=2.3)
    add_paths(axes, scene, partial(room.on, cost_slice), pieces)
    if running[0].size:
        return entry("at the height of its running cost", **_RUNNING)
    return []


def animate_batches(axes: Axes, scene: Scene) -> tuple[Motion, Legend]:
    """Show the run on the cost of the batch that it is about to descend, over that of all rows."""
    window = window_on(scene, 1.0)
    tops = [highest_cost(batch.cost_slice, window) for batch in scene.batches.values()]
    top = max(highest_cost(scene.cost_slice, window), float(np.quantile(tops, 0.6, method="lower")))
    ball = HEAD | {"color": run_styles(scene)[0]["color"], "markersize": 10}
    legend = entry("cost of this step's batch", color=BATCH_COLOUR, linewidth=5)
    legend += entry("cost of all rows", color=MUTED, linewidth=1)
    if len(scene.plane) == 1:
        return _batch_curves(axes, scene, top, ball), legend
    return _batch_sheets(axes, scene, top, ball), legend


def _point_at(scene: Scene, step: int) -> Array:
    """Return where the only run is at a step, as (1, parameters of the plane)."""
    (trace,) = scene.traces
    return trace.parameters[None, trace.index_at(step), scene.plane]


def _batch_sheets(axes: Axes, scene: Scene, top: float, ball_style: Style) -> Motion:
    room = _Room(axes, scene, 0.0, top)
    mesh = np.dstack(room.window.grid(33))
    for wire in (*mesh[::4], *mesh.swapaxes(0, 1)[::4]):
        axes.plot(*room.on(scene.cost_slice, wire), color=MUTED, linewidth=0.5, alpha=0.7)
    show_shadow = add_paths(axes, scene, room.on_floor)
    sheet = room.add_sheet(0.6)
    (plumb,) = axes.plot([], [], [], color=ball_style["color"], linestyle=":", linewidth=1.2)
    ball = add_line(axes, ([], [], []), ball_style)

    def show(step: int) -> list[Artist]:
        cost_slice = scene.batches[step].cost_slice
        point = _point_at(scene, step)
        room.shape_sheet(sheet, cost_slice, 25, BATCH_COLOUR)
        if room.axes.M is not None:  # The view is known once the axes have been drawn.
            sheet.do_3d_projection()
        move_line(ball, room.on(cost_slice, point))
        move_line(plumb, room.plumb(cost_slice, point))
        return [*show_shadow(step), sheet, plumb, ball]

    return show


def _batch_curves(axes: Axes, scene: Scene, top: float, ball_style: Style) -> Motion:
    side = draw_curve(axes, scene, 0.0, top)
    values = side.spans[0].points(CURVE_POINTS)
    optimum = scene.cost_slice.origin[: int(scene.has_optimum)]
    star = add_line(axes, side.place(optimum, scene.cost_slice.cost(optimum)), STAR)
    (curve,) = axes.plot([], [], color=BATCH_COLOUR, linewidth=2.5)
    ball = add_line(axes, ([], []), ball_style)

    def show(step: int) -> list[Artist]:
        cost = scene.batches[step].cost_slice.cost
        (point,) = _point_at(scene, step)
        move_line(curve, side.place(values, cost(values)))
        move_line(ball, side.place(point, cost(point)))
        return [curve, star, ball]

    return show
