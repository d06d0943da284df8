"""The runs' paths over the chosen parameters, in two dimensions or in three."""

from collections.abc import Callable, Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from downslope.arrays import Array
from downslope.plots.overlap import widen_hidden
from downslope.plots.scene import Scene
from downslope.plots.style import (
    BOUNCE,
    HEAD,
    MOST_NAMED_RUNS,
    STAR,
    START,
    Motion,
    add_line,
    run_styles,
)

DOTTED_STATES = 30
"""This many of a path's first states get a dot."""

Placing = Callable[[Array], list[Array]]
"""A function from points (points, parameters of the plane) to one array for each axis."""


def move_line(line: Line2D, coordinates: Iterable[Array]) -> None:
    """Give a line new coordinates, in two dimensions or in three."""
    getattr(line, "set_data_3d", line.set_data)(*coordinates)


def subdivided(path: Array, pieces: int) -> Array:
    """Return a path with each step cut into pieces, so that it can follow a surface."""
    shares = np.arange(pieces)[:, None] / pieces
    between = path[:-1, None] * (1 - shares) + path[1:, None] * shares
    return np.concatenate([between.reshape(-1, path.shape[1]), path[-1:]])


def midline(path: Array) -> Array:
    """Return a path without its bounce: each inner state is blended with its two neighbours."""
    blended = path.copy()
    blended[1:-1] = path[:-2] / 4 + path[1:-1] / 2 + path[2:] / 4
    return blended


def add_paths(axes: Axes, scene: Scene, place: Placing, pieces: int = 1) -> Motion:
    """Draw each path, with a ring at its start and a disc at its end, and a star at the optimum."""
    styles = run_styles(scene)
    # A line that grows with a run has that run, its coordinates, and its points for each state.
    growing: list[tuple[Line2D, int, list[Array], int]] = []
    routes = []
    for run, path in enumerate(scene.paths):
        if scene.traces[run].bounces:
            steps = place(path)
            growing.append((add_line(axes, steps, styles[run] | BOUNCE), run, steps, 1))
            path = midline(path)
        routes.append(place(subdivided(path, pieces)))

    # A zigzag would hide the shorter paths, so it lies under them.
    travels = [np.nansum(np.abs(np.diff(route[0]))) for route in routes]
    for rank, run in enumerate(np.argsort(travels).tolist()):
        styles[run]["zorder"] += 0.9 - 0.3 * rank / len(styles)

    are_few = len(scene.traces) == len(scene.bands) <= MOST_NAMED_RUNS
    for run, style in enumerate(styles):
        line = add_line(axes, routes[run], style, linewidth=0.8 * style["linewidth"])
        if are_few:
            dotted = slice(0, DOTTED_STATES * pieces, pieces)
            line.set(marker="o", markersize=3.5, markevery=dotted, mew=0)
        growing.append((line, run, routes[run], pieces))
    if are_few:
        widen_hidden(axes, [line for line, *_ in growing[-len(styles) :]])

    starts = np.reshape([path[0] for path in scene.paths if len(path) > 1], (-1, len(scene.plane)))
    marks = [add_line(axes, place(starts), START, zorder=4)]
    if scene.has_optimum:
        marks.append(add_line(axes, place(scene.cost_slice.origin[None]), STAR, zorder=5))
    head_style = HEAD if are_few else HEAD | {"mew": 0, "markersize": 4}
    heads = [
        add_line(axes, route, head_style, color=style["color"], zorder=4.5)
        for route, style in zip(routes, styles, strict=True)
    ]
    artists = sorted([*(line for line, *_ in growing), *marks, *heads], key=Line2D.get_zorder)

    def show(step: int) -> list[Line2D]:
        states = [trace.index_at(step) for trace in scene.traces]
        for line, run, route, per_state in growing:
            move_line(line, (values[: states[run] * per_state + 1] for values in route))
        for head, state, route in zip(heads, states, routes, strict=True):
            move_line(head, (values[state * pieces :][:1] for values in route))
        return artists

    show(scene.last_step)
    return show
