"""The cost from above, with the paths across it. Over one parameter it is a curve."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet

from downslope.plots.lettering import log_ticks, plain, power_of_ten
from downslope.plots.level_sets import PANEL_SHAPE, LevelSets, highest_cost, window_on
from downslope.plots.paths import add_paths
from downslope.plots.scene import Scene
from downslope.plots.spans import Span, Window
from downslope.plots.style import (
    EXACT,
    MUTED,
    Legend,
    Motion,
    add_line,
    add_note,
    entry,
    gap_name,
)
from downslope.wording import counted

CURVE_POINTS = 200
LEVEL_VALLEY = 1e-10
"""A valley whose flatness is below this is a line of optima."""

_VALLEY = EXACT | {"linewidth": 0.9}


def draw_contour(axes: Axes, scene: Scene, shape: float = PANEL_SHAPE) -> Motion:
    """Draw the contours and the paths, in a panel whose width over its height is `shape`."""
    cost_slice = scene.cost_slice
    window = window_on(scene, shape)
    if len(scene.plane) == 1:
        side = draw_curve(axes, scene, cost_slice.floor, highest_cost(cost_slice, window))
        return add_paths(axes, scene, lambda path: side.place(*path.T, cost_slice.cost(*path.T)))

    level_sets = LevelSets(cost_slice, window)
    if level_sets.exist:
        shades = level_sets.draw(axes, level_sets.fine_grid())
        _add_scale(axes, shades, level_sets.log_unit, gap_name(scene))
    if _has_valley(scene):
        ends = level_sets.from_valley(np.zeros(2), np.array([-3.0, 3.0]))
        add_line(axes, window.place(*ends), _VALLEY)
    window.apply(axes, *scene.plane_names)
    rules = (axes.axvline, axes.axhline)
    for add_rule, zero, l1 in zip(rules, window.place(0, 0), cost_slice.l1, strict=True):
        if l1:
            add_rule(float(zero), color=MUTED, linewidth=0.6, zorder=1.3)
    width, height = window.halves
    axes.set_box_aspect(height / width if window.is_equal else 1 / shape)
    axes.grid(False)
    axes.locator_params(nbins=6)
    add_title(axes, scene, window, shape)
    return add_paths(axes, scene, lambda path: window.place(*path.T))


def draw_curve(axes: Axes, scene: Scene, bottom: float, top: float) -> Window:
    """Draw the cost over one parameter, and return the window on that parameter and the cost."""
    window = window_on(scene)
    side = Window([*window.spans, Span.around(bottom, top).unless(scene.options.ranges, 1)])
    (values,) = window.grid(CURVE_POINTS)
    curve = side.place(values, scene.cost_slice.cost(values))
    axes.plot(*curve, color=MUTED, linewidth=1.4, zorder=1.8)
    side.apply(axes, *scene.plane_names, "cost")
    add_title(axes, scene, window, 1.0)
    return side


def add_title(axes: Axes, scene: Scene, window: Window, shape: float) -> None:
    """Add the heading, and all that a reader must know so as not to be misled."""
    axes.set_title(scene.heading, loc="left")
    notes = []
    others = len(scene.names) - len(scene.plane)
    if others:
        where = "at the optimum" if scene.has_optimum else "where a run ends"
        notes.append(f"{counted(others, 'other parameter')} held {where}")
    losses = scene.cost_slice.rows
    if losses and losses.is_estimate:
        notes.append(f"cost estimated from {losses.data.rows:,} rows")
    if len(window.spans) == 2 and not window.is_equal:
        log_width, log_height = np.log10(window.halves)
        log_stretch = log_width - log_height - np.log10(shape)
        name = plain(scene.plane_names[int(log_stretch > 0)], 24)
        times = f"about {power_of_ten(abs(log_stretch))}"
        if abs(log_stretch) < 2.99:
            times = f"{10 ** abs(log_stretch):.3g}"
        notes.append(f"unequal axes: {name} is stretched {times}×")
    if notes and scene.heading != "Cost":
        notes.append("")  # The notes stand above a long heading.
    add_note(axes, "\n".join(notes))


def valley_legend(scene: Scene) -> Legend:
    if _has_valley(scene):
        return entry("the others", **_VALLEY)
    return []


def _has_valley(scene: Scene) -> bool:
    """Return whether a whole line of optima lies in the plane."""
    cost_slice = scene.cost_slice
    if scene.is_unique or not scene.has_optimum or len(scene.plane) == 1 or cost_slice.l1.any():
        return False
    level_sets = LevelSets(cost_slice, window_on(scene))
    return level_sets.exist and bool(level_sets.flatness < LEVEL_VALLEY)


def _add_scale(axes: Axes, shades: ContourSet, log_unit: float, label: str) -> None:
    """Add a colour bar that gives the gap of each shade."""
    low, high = log_unit + 2 * np.log10(np.asarray(shades.levels)[[0, -1]])
    ticks = log_ticks(low, high)
    beside = axes.inset_axes((1.02, 0, 0.03, 1))
    bar = axes.figure.colorbar(shades, cax=beside, label=label, extendfrac=0)
    heights = [10 ** ((log_gap - log_unit) / 2) for log_gap in ticks]
    bar.set_ticks(heights, labels=list(ticks.values()))
    bar.minorticks_off()
    bar.outline.set_visible(False)
