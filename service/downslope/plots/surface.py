"""The cost as a bowl in three dimensions, for the whole data set and for one batch after another."""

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
from downslope.plots.level_sets import LevelSets, highest, is_equal, window
from downslope.plots.motion import Motion
from downslope.plots.paths import add_paths, put, subdivided
from downslope.plots.scene import Scene
from downslope.plots.spans import Span
from downslope.plots.style import BOUNCE, HEAD, INK, MUTED, STAR, Key, add_line, entry, run_styles

CELLAR = 0.8
"""The floor lies this share of the bowl's height below it, so that the shadows can be seen."""
BOWL, BATCH = "#b9c8d8", "#f0b441"
MOST_VERTICES = 40_000
AZIMUTHS = np.array([-32, -58, -122, -148])

_RUNNING: dict[str, Any] = {"color": INK, "linestyle": "-.", "linewidth": 1.3, "zorder": 3.9}


class _Room:
    def __init__(self, axes: Any, scene: Scene, bottom: float, top: float) -> None:
        self.axes, self.spans = axes, window(scene, 1.0)
        self.costs = Span.around(bottom, top, margin=0.0)
        self.up = Span(self.costs.low - CELLAR * 2 * self.costs.half, self.costs.high)
        self.floor = self.up.limits[0]
        level_sets = LevelSets.of(scene, self.spans)
        if np.isfinite(level_sets.decade):
            grid = self.grid(121)
            level_sets.shade(
                axes, self.place(*grid), level_sets.height(*grid), offset=self.floor, alpha=0.7
            )
        for span, axis, index in zip(self.spans, "xy", scene.plane, strict=True):
            span.fit(axes, axis, scene.names[index], 30)
        self.up.fit(axes, "z", "cost")
        low, high = self.up.place(
            [max(0.0, self.costs.low - self.costs.half / 10), self.costs.high]
        )
        ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
        axes.set_zticks([tick for tick in ticks if low <= tick <= high])
        for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
            axis.set_pane_color("white")
            axis.line.set_color(MUTED)
            axis.labelpad = 9
        axes.locator_params(axis="x", nbins=5)
        axes.locator_params(axis="y", nbins=5)
        # Look along the valley as nearly as leaves both axes readable, so that neither wall hides the path.
        views = np.radians(AZIMUTHS)
        alignment = np.abs(level_sets.directions[1] @ [np.cos(views), np.sin(views)])
        azimuth, *elevation = scene.options.view or [AZIMUTHS[alignment.argmax()]]
        axes.view_init(elev=elevation[0] if elevation else 21, azim=azimuth)
        sides = (
            np.array([span.half for span in self.spans])
            if is_equal(scene, self.spans)
            else np.ones(2)
        )
        axes.set_box_aspect((*sides / sides.max(), 0.9), zoom=1.03)
        add_title(axes, scene, self.spans, 1.0)

    def grid(self, points: int) -> tuple[Array, ...]:
        return tuple(np.meshgrid(*(span.points(points) for span in self.spans)))

    def place(self, *values: Array) -> list[Array]:
        return [span.place(part) for span, part in zip(self.spans, values, strict=True)]

    def on_floor(self, points: Array) -> list[Array]:
        return [*self.place(*points.T), self._inside(points, np.full(len(points), self.floor))]

    def on(self, cost_slice: CostSlice, points: Array) -> list[Array]:
        return self.above(points, cost_slice.cost(*points.T))

    def above(self, points: Array, costs: Array) -> list[Array]:
        return [
            *self.place(*points.T),
            self._inside(points, self.up.place(np.fmin(costs, self.up.high))),
        ]

    def _inside(self, points: Array, heights: Array) -> Array:
        """Nothing is clipped in three dimensions, so what lies outside the window is left out."""
        return np.where(
            self.spans[0].holds(points[:, 0]) & self.spans[1].holds(points[:, 1]), heights, np.nan
        )

    def add_sheet(self, alpha: float) -> Any:
        sheet = Poly3DCollection([], alpha=alpha, linewidths=0.25, zorder=2.5)
        self.axes.add_collection(sheet, autolim=False)
        return sheet

    def lay(self, sheet: Any, cost_slice: CostSlice, points: int, colour: str) -> None:
        """Shape the sheet as this cost, cut off at the ceiling and lit from one side."""
        grid = self.grid(points)
        heights, ceiling = self.up.place(cost_slice.cost(*grid)), self.up.limits[1]
        # A Newton step slides the points above the ceiling down to the rim, which would otherwise be a saw.
        slopes = np.array(np.gradient(heights)[::-1])
        slides = np.nan_to_num(
            np.maximum(heights - ceiling, 0) * slopes / (slopes**2).sum(axis=0)
        ).clip(-1.5, 1.5)
        plan = [
            np.clip(values - slide * np.ptp(span.limits) / (points - 1), *span.limits)
            for values, slide, span in zip(self.place(*grid), slides, self.spans, strict=True)
        ]
        mesh = np.dstack([*plan, np.fmin(heights, ceiling)])
        cells = np.stack(
            [mesh[:-1, :-1], mesh[:-1, 1:], mesh[1:, 1:], mesh[1:, :-1]], axis=2
        ).reshape(-1, 4, 3)
        cells = cells[cells[..., 2].min(axis=1) < ceiling]
        scaled = cells / [np.ptp(span.limits) for span in (*self.spans, self.up)]
        normals = np.cross(scaled[:, 2] - scaled[:, 0], scaled[:, 3] - scaled[:, 1])
        light = (
            normals
            / np.linalg.norm(normals, axis=1, keepdims=True)
            @ LightSource(200, 60).direction
        )
        faces = np.outer(0.72 + 0.28 * np.nan_to_num(light).clip(0, 1), to_rgb(colour))
        sheet.set_verts(cells)
        sheet.set_facecolor(faces)
        sheet.set_edgecolor(0.7 * faces)


def draw_surface(axes: Axes, scene: Scene) -> Key:
    """A run that recorded its running cost is also drawn at that height, which is all that SGD itself can see."""
    running = [trace.other_costs.get("running_cost", trace.cost[:0]) for trace in scene.traces]
    bottom = np.concatenate(running).min(initial=scene.optimal_cost)
    top = highest(scene.cost_slice, window(scene, 1.0))
    room = _Room(axes, scene, bottom, min(np.concatenate(running).max(initial=top), 3 * top))
    room.lay(room.add_sheet(0.45), scene.cost_slice, 33, BOWL)
    pieces = int(
        np.clip(
            (MOST_VERTICES // 8 if scene.cost_slice.rows else MOST_VERTICES) // sum(scene.lengths),
            1,
            16,
        )
    )
    for trace, costs, length, style in zip(
        scene.traces, running, scene.lengths, run_styles(scene), strict=True
    ):
        if costs.size:
            add_line(
                axes, room.above(trace.parameters[:length, scene.plane], costs[:length]), _RUNNING
            )
        shadow = room.on_floor(subdivided(trace.parameters[:length, scene.plane], pieces))
        add_line(
            axes,
            shadow,
            style
            | {"linewidth": 1.1, "alpha": 0.65, "zorder": 2}
            | (BOUNCE if trace.bounces else {}),
        )
    if scene.exists:
        optimum = scene.cost_slice.origin[None]
        plumb = np.hstack([room.on_floor(optimum), room.on(scene.cost_slice, optimum)])
        add_line(
            axes, list(plumb), {"color": INK, "linestyle": ":", "linewidth": 0.9, "zorder": 2.2}
        )
        add_line(axes, room.on_floor(optimum), STAR | {"markersize": 9, "zorder": 2.3})
    add_paths(axes, scene, lambda points: room.on(scene.cost_slice, points), pieces)
    return entry("at the height of its running cost", **_RUNNING) if running[0].size else []


def animate_batches(axes: Axes, scene: Scene) -> tuple[Motion, Key]:
    """The iterate on the cost of the batch that it is about to descend, over the cost of all rows."""
    spans = window(scene, 1.0)
    tops = [highest(frame.batch, spans) for frame in scene.frames]
    top = max(highest(scene.cost_slice, spans), float(np.quantile(tops, 0.6, method="lower")))
    show = (_batch_curves if len(spans) == 1 else _batch_sheets)(axes, scene, top)
    return show, entry("cost of this step's batch", color=BATCH, linewidth=5) + entry(
        "cost of all rows", color=MUTED, linewidth=1
    )


def _batch_sheets(axes: Axes, scene: Scene, top: float) -> Motion:
    room, (trace,) = _Room(axes, scene, 0.0, top), scene.traces
    for x, y in (room.grid(33), [values.T for values in room.grid(33)]):
        for wire in np.dstack([x, y])[::4]:
            add_line(
                axes,
                room.on(scene.cost_slice, wire),
                {"color": MUTED, "linewidth": 0.5, "alpha": 0.7},
            )
    shadow, sheet = add_paths(axes, scene, room.on_floor), room.add_sheet(0.6)
    colour, start = run_styles(scene)[0]["color"], room.on_floor(scene.cost_slice.origin[None])
    plumb = add_line(axes, start, {"color": colour, "linestyle": ":", "linewidth": 1.2})
    ball = add_line(axes, start, HEAD | {"color": colour, "markersize": 10})
    batches = {frame.step: frame.batch for frame in scene.frames}

    def show(step: int) -> list[Artist]:
        point = trace.parameters[None, trace.position(step), scene.plane]
        room.lay(sheet, batches[step], 25, BATCH)
        if room.axes.M is not None:  # The view is known once the axes have been drawn.
            sheet.do_3d_projection()
        put(ball, room.on(batches[step], point))
        put(plumb, list(np.hstack([room.on_floor(point), room.on(batches[step], point)])))
        return [*shadow(step), sheet, plumb, ball]

    return show


def _batch_curves(axes: Axes, scene: Scene, top: float) -> Motion:
    (across, up), (trace,) = draw_curve(axes, scene, top, 0.0), scene.traces
    values, optimum = across.points(CURVE_POINTS), scene.cost_slice.origin
    optimum = optimum[: int(scene.exists)]
    star = add_line(axes, [across.place(optimum), up.place(scene.cost_slice.cost(optimum))], STAR)
    (curve,) = axes.plot([], [], color=BATCH, linewidth=2.5)
    ball = add_line(
        axes, ([], []), HEAD | {"color": run_styles(scene)[0]["color"], "markersize": 10}
    )
    batches = {frame.step: frame.batch for frame in scene.frames}

    def show(step: int) -> list[Artist]:
        for line, at in (
            (curve, values),
            (ball, trace.parameters[trace.position(step), scene.plane]),
        ):
            line.set_data(across.place(at), up.place(batches[step].cost(at)))
        return [curve, star, ball]

    return show
