"""The runs' paths over the chosen parameters, in two dimensions or in three."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from downslope.arrays import Array
from downslope.plots.motion import Motion
from downslope.plots.scene import Scene
from downslope.plots.style import BOUNCE, HEAD, STAR, START, add_line, midline, run_styles

DOTTED_STATES = 30

Placing = Callable[[Array], list[Array]]
"""From (points, chosen parameters) to one array for each axis."""


def put(line: Line2D, coordinates: list[Array]) -> None:
    getattr(line, "set_data_3d", line.set_data)(*coordinates)


def subdivided(points: Array, pieces: int) -> Array:
    """The same path with each step cut into pieces, so that it can follow a surface."""
    shares = np.arange(pieces)[:, None] / pieces
    between = points[:-1, None] * (1 - shares) + points[1:, None] * shares
    return np.concatenate([between.reshape(-1, points.shape[1]), points[-1:]])


def add_paths(axes: Axes, scene: Scene, place: Placing, pieces: int = 1) -> Motion:
    """Each path with dots on its first states, a ring where it starts, a disc where it has got to, and the star."""
    styles, few = (
        run_styles(scene),
        len(scene.traces) <= 12 and len(scene.traces) == len(scene.bands),
    )
    points = [
        trace.parameters[:length, scene.plane]
        for trace, length in zip(scene.traces, scene.lengths, strict=True)
    ]
    steps = {run: place(path) for run, path in enumerate(points) if scene.traces[run].bounces}
    bounces = {run: add_line(axes, route, styles[run] | BOUNCE) for run, route in steps.items()}
    points = [midline(path) if run in bounces else path for run, path in enumerate(points)]
    routes = [place(subdivided(path, pieces)) for path in points]
    travels = [np.nansum(np.abs(np.diff(route[0]))) for route in routes]
    for rank, index in enumerate(
        np.argsort(travels)
    ):  # A zigzag would hide the shorter paths, so it lies under them.
        styles[index]["zorder"] += 0.9 - 0.3 * rank / len(styles)
    dots = {
        "marker": "o",
        "markersize": 3.5,
        "markevery": slice(0, DOTTED_STATES * pieces, pieces),
        "mew": 0,
    }
    lines = [
        add_line(
            axes, route, style | {"linewidth": 0.8 * style["linewidth"]} | (dots if few else {})
        )
        for route, style in zip(routes, styles, strict=True)
    ]
    starts = np.array([path[0] for path in points if len(path) > 1]).reshape(-1, len(scene.plane))
    marks = [add_line(axes, place(starts), START | {"zorder": 4})]
    if scene.exists:
        marks.append(add_line(axes, place(scene.cost_slice.origin[None]), STAR | {"zorder": 5}))
    heads = [
        add_line(
            axes,
            route,
            HEAD
            | {"color": style["color"], "zorder": 4.5}
            | ({} if few else {"mew": 0, "markersize": 4}),
        )
        for route, style in zip(routes, styles, strict=True)
    ]

    def show(step: int) -> list[Line2D]:
        for trace, route, line, head in zip(scene.traces, routes, lines, heads, strict=True):
            end = trace.position(step) * pieces + 1
            put(line, [values[:end] for values in route])
            put(head, [values[end - 1 : end] for values in route])
        for run, line in bounces.items():
            put(line, [values[: scene.traces[run].position(step) + 1] for values in steps[run]])
        return sorted([*bounces.values(), *lines, *marks, *heads], key=Line2D.get_zorder)

    show(max(int(trace.step[-1]) for trace in scene.traces))
    return show
