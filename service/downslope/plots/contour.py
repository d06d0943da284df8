"""The cost from above, with the paths across it. Over one parameter it is a curve, seen from the side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet

from downslope.plots.lettering import power_of_ten
from downslope.plots.level_sets import LevelSets, highest, window
from downslope.plots.motion import Motion
from downslope.plots.paths import add_paths
from downslope.plots.scene import Scene
from downslope.plots.spans import Span
from downslope.plots.style import EXACT, MUTED, Key, add_line, add_note, entry
from downslope.wording import counted

CURVE_POINTS = 200
LEVEL_VALLEY = 1e-10

_VALLEY = EXACT | {"linewidth": 0.9}


def add_title(axes: Axes, scene: Scene) -> None:
    axes.set_title("Cost", loc="left")
    if others := len(scene.names) - len(scene.plane):
        add_note(axes, f"{counted(others, 'other parameter')} held at the optimum")


def draw_contour(axes: Axes, scene: Scene) -> Motion:
    if len(scene.plane) == 1:
        across, up = draw_curve(axes, scene, highest(scene.cost_slice, window(scene)))
        return add_paths(axes, scene, lambda at: [across.place(at[:, 0]), up.place(scene.cost_slice.cost(at[:, 0]))])
    spans = window(scene)
    level_sets = LevelSets.of(scene.cost_slice, spans)
    if np.isfinite(level_sets.decade):
        _add_scale(axes, level_sets.fill(axes), level_sets)
    if _has_valley(scene):
        add_line(axes, level_sets.place(np.zeros(2), np.array([-3.0, 3.0])), _VALLEY)
    for span, axis, index in zip(spans, "xy", scene.plane, strict=True):
        span.fit(axes, axis, scene.names[index])
    axes.grid(False)
    axes.locator_params(nbins=6)
    add_title(axes, scene)
    return add_paths(axes, scene, lambda at: [span.place(values) for span, values in zip(spans, at.T, strict=True)])


def draw_curve(axes: Axes, scene: Scene, top: float, bottom: float | None = None) -> tuple[Span, Span]:
    (across,), up = window(scene), Span.around(top, scene.optimal_cost if bottom is None else bottom)
    values = across.points(CURVE_POINTS)
    axes.plot(across.place(values), up.place(scene.cost_slice.cost(values)), color=MUTED, linewidth=1.4, zorder=1.8)
    across.fit(axes, "x", scene.names[scene.plane[0]])
    up.fit(axes, "y", "cost")
    add_title(axes, scene)
    return across, up


def valley_key(scene: Scene) -> Key:
    return entry("the others", **_VALLEY) if _has_valley(scene) else []


def _has_valley(scene: Scene) -> bool:
    """Whether a whole line of optima lies in the plane."""
    if scene.unique or len(scene.plane) == 1:
        return False
    level_sets = LevelSets.of(scene.cost_slice, window(scene))
    return bool(np.isfinite(level_sets.decade) and level_sets.flatness < LEVEL_VALLEY)


def _add_scale(axes: Axes, filled: ContourSet, level_sets: LevelSets) -> None:
    low, high = level_sets.decade + 2 * np.log10(np.asarray(filled.levels)[[0, -1]])
    exponents = np.arange(np.ceil(low), high)
    bar = axes.figure.colorbar(filled, ax=axes, label="cost − optimum", fraction=0.04, pad=0.015, aspect=28)
    bar.set_ticks(
        list(10 ** ((exponents - level_sets.decade) / 2)), labels=[power_of_ten(value) for value in exponents]
    )
    bar.minorticks_off()
    bar.outline.set_visible(False)
