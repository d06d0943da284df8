"""The cost from above, with the paths across it. Over one parameter it is a curve, seen from the side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet

from downslope.plots.lettering import log_ticks, plain, power_of_ten
from downslope.plots.level_sets import PANEL_SHAPE, LevelSets, highest, is_equal, window
from downslope.plots.motion import Motion
from downslope.plots.paths import add_paths
from downslope.plots.scene import Scene
from downslope.plots.spans import Span
from downslope.plots.style import EXACT, MUTED, Key, add_line, add_note, entry, gap_name
from downslope.wording import counted

CURVE_POINTS = 200
LEVEL_VALLEY = 1e-10

_VALLEY = EXACT | {"linewidth": 0.9}


def add_title(axes: Axes, scene: Scene, spans: list[Span], shape: float) -> None:
    """With all that a reader must know not to be misled. `shape` is the panel's width over its height."""
    axes.set_title(scene.heading, loc="left")
    remarks, rows = [], scene.cost_slice.rows
    if others := len(scene.names) - len(scene.plane):
        held = f"{counted(others, 'other parameter')} held {'at the optimum' if scene.exists else 'where a run ends'}"
        remarks.append(held)
    if rows and rows.estimated:
        remarks.append(f"cost estimated from {len(rows.y):,} rows")
    if len(spans) == 2 and not is_equal(scene, spans):
        stretch = np.log10(spans[0].half) - np.log10(spans[1].half) - np.log10(shape)
        times = (
            f"{10 ** abs(stretch):.3g}"
            if abs(stretch) < 2.99
            else f"about {power_of_ten(abs(stretch))}"
        )
        remarks.append(
            f"unequal axes: {plain(scene.names[scene.plane[int(stretch > 0)]], 24)} is stretched {times}×"
        )
    if remarks:  # Beside a short heading, and above a long one.
        add_note(axes, "\n".join(remarks + [""] * (scene.heading != "Cost")))


def draw_contour(axes: Axes, scene: Scene, shape: float = PANEL_SHAPE) -> Motion:
    if len(scene.plane) == 1:
        across, up = draw_curve(axes, scene, highest(scene.cost_slice, window(scene)))
        return add_paths(
            axes,
            scene,
            lambda at: [across.place(at[:, 0]), up.place(scene.cost_slice.cost(at[:, 0]))],
        )
    spans = window(scene, shape)
    level_sets = LevelSets.of(scene, spans)
    if np.isfinite(level_sets.decade):
        _add_scale(axes, level_sets.fill(axes), level_sets, gap_name(scene))
    if _has_valley(scene):
        add_line(axes, level_sets.place(level_sets.at(np.zeros(2), np.array([-3.0, 3.0]))), _VALLEY)
    for span, axis, index, l1 in zip(spans, "xy", scene.plane, scene.cost_slice.l1, strict=True):
        span.fit(axes, axis, scene.names[index])
        if l1:
            (axes.axvline if axis == "x" else axes.axhline)(
                float(span.place(0)), color=MUTED, linewidth=0.6, zorder=1.3
            )
    axes.set_box_aspect(spans[1].half / spans[0].half if is_equal(scene, spans) else 1 / shape)
    axes.grid(False)
    axes.locator_params(nbins=6)
    add_title(axes, scene, spans, shape)
    return add_paths(axes, scene, lambda at: level_sets.place(list(at.T)))


def draw_curve(
    axes: Axes, scene: Scene, top: float, bottom: float | None = None
) -> tuple[Span, Span]:
    (across,), up = (
        window(scene),
        Span.around(top, scene.optimal_cost if bottom is None else bottom),
    )
    values, up = across.points(CURVE_POINTS), up.unless(scene.options.ranges, 1)
    axes.plot(
        across.place(values),
        up.place(scene.cost_slice.cost(values)),
        color=MUTED,
        linewidth=1.4,
        zorder=1.8,
    )
    across.fit(axes, "x", scene.names[scene.plane[0]])
    up.fit(axes, "y", "cost")
    add_title(axes, scene, [across], 1.0)
    return across, up


def valley_key(scene: Scene) -> Key:
    return entry("the others", **_VALLEY) if _has_valley(scene) else []


def _has_valley(scene: Scene) -> bool:
    """Whether a whole line of optima lies in the plane."""
    if scene.unique or not scene.exists or len(scene.plane) == 1 or scene.cost_slice.l1.any():
        return False
    level_sets = LevelSets.of(scene, window(scene))
    return bool(np.isfinite(level_sets.decade) and level_sets.flatness < LEVEL_VALLEY)


def _add_scale(axes: Axes, filled: ContourSet, level_sets: LevelSets, label: str) -> None:
    low, high = level_sets.decade + 2 * np.log10(np.asarray(filled.levels)[[0, -1]])
    ticks = log_ticks(low, high)
    bar = axes.figure.colorbar(
        filled, cax=axes.inset_axes((1.02, 0, 0.03, 1)), label=label, extendfrac=0
    )
    bar.set_ticks(
        [10 ** ((exponent - level_sets.decade) / 2) for exponent in ticks],
        labels=list(ticks.values()),
    )
    bar.minorticks_off()
    bar.outline.set_visible(False)
