"""Each kind of picture, put together from panels."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from downslope.plots.contour import draw_contour, valley_legend
from downslope.plots.fit import animate_fit, draw_fit
from downslope.plots.histories import draw_cost, draw_gap, draw_parameter
from downslope.plots.lettering import plain
from downslope.plots.scene import Scene
from downslope.plots.spec import Spec
from downslope.plots.style import (
    EXACT,
    Legend,
    Motion,
    add_inner_legend,
    add_legend,
    bounce_legend,
    ends_legend,
    entry,
    run_name,
    runs_legend,
)
from downslope.plots.surface import animate_batches, draw_surface
from downslope.plots.theory import lay_out_modes, lay_out_schedule, lay_out_stability
from downslope.plots.timing import frame_steps
from downslope.schemas.plots import Kind
from downslope.wording import counted


class Film(NamedTuple):
    steps: list[int]
    """The step of each frame."""
    show: Motion


def lay_out_still(figure: Figure, scene: Scene, spec: Spec) -> None:
    legend = _STILLS[spec.kind](figure, scene)
    if legend:
        add_legend(figure, legend)


def lay_out_film(figure: Figure, scene: Scene, spec: Spec) -> Film:
    title = spec.options.title or ""
    if scene.panels:
        (scene,) = scene.panels
        title = title or scene.heading
    if spec.kind == "batch_surface":
        axes = _surface_axes(figure, scene)
        move, legend = animate_batches(axes, scene)
    elif spec.kind == "fit":
        axes = figure.add_subplot()
        move, legend = animate_fit(axes, scene)
    else:
        axes = figure.add_subplot()
        move = draw_contour(axes, scene)
        legend = bounce_legend(scene) + ends_legend(scene) + valley_legend(scene)
    add_legend(figure, runs_legend(scene) + legend)
    axes.set_title(plain(title, 45), loc="left")
    caption = figure.suptitle("", x=0.02, ha="left", fontsize=12)
    caveat = plain(scene.caveat, int(9 * figure.get_figwidth()))

    def show(step: int) -> list[Artist]:
        parts = [f"step {step:,} of {scene.last_step:,}"]
        if scene.batches:
            parts.append(f"batch of {counted(scene.batches[step].rows, 'row')}")
        trace, *others = scene.traces
        if not others:
            parts.append(f"cost {trace.cost[trace.index_at(step)]:.4g}")
        caption.set_text("\n".join(filter(None, [caveat, "   ·   ".join(parts)])))
        return [*move(step), caption]

    return Film(list(scene.batches) or frame_steps(scene.watched_steps, spec.frames).tolist(), show)


def _cost(figure: Figure, scene: Scene) -> Legend:
    legend = runs_legend(scene)
    if scene.options.panel == "gap":
        draw_gap(figure.add_subplot(), scene)
    elif scene.options.panel == "cost":
        legend += draw_cost(figure.add_subplot(), scene)
    else:
        left, right = figure.subplots(1, 2)
        legend += draw_cost(left, scene)
        draw_gap(right, scene.keeping_ranges(1))
    return legend


def _fit(figure: Figure, scene: Scene) -> Legend:
    axes = figure.add_subplot()
    legend = draw_fit(axes, scene)
    trace, *others = scene.traces
    if others or not trace.moves:
        return runs_legend(scene) + legend
    axes.set_title(run_name(trace))
    return legend


def _parameters(figure: Figure, scene: Scene) -> Legend:
    count = len(scene.chosen)
    columns = 1 + (count > 3) + (count > 8)
    rows = -(-count // columns)
    longest_name = (60, 32, 16)[columns - 1]
    for cell, index in enumerate(scene.chosen, 1):
        axes = figure.add_subplot(rows, columns, cell)
        draw_parameter(axes, scene, index, longest_name)
        if cell + columns <= count:
            _hide_time_labels(axes)
    if count < len(scene.names):
        figure.suptitle(f"{count} of {len(scene.names):,} parameters", fontsize=12)
    return runs_legend(scene) + bounce_legend(scene) + _exact_legend(scene)


def _contour(figure: Figure, scene: Scene) -> Legend:
    panels = scene.panels or (scene,)
    width, height = figure.get_size_inches()
    # The labels, the colour bar and the legend take these inches from a panel.
    shape = (width / len(panels) - 1.6) / (height - 1.3)
    for cell, panel in enumerate(panels, 1):
        draw_contour(figure.add_subplot(1, len(panels), cell), panel, shape)
    return runs_legend(scene) + bounce_legend(scene) + ends_legend(scene) + valley_legend(panels[0])


def _surface(figure: Figure, scene: Scene) -> Legend:
    if len(scene.plane) == 1:
        return _contour(figure, scene)
    panels = scene.panels or (scene,)
    legends = [
        draw_surface(_surface_axes(figure, panel, len(panels), cell), panel)
        for cell, panel in enumerate(panels, 1)
    ]
    return runs_legend(scene) + bounce_legend(scene) + legends[0] + ends_legend(scene)


def _summary(figure: Figure, scene: Scene) -> Legend:
    grid = figure.add_gridspec(4, 2)
    unranged = scene.keeping_ranges(0)  # The ranges are for the contours alone.
    axes = figure.add_subplot(grid[:2, 0])
    add_inner_legend(axes, draw_fit(axes, unranged))
    draw_gap(figure.add_subplot(grid[:2, 1]), unranged)
    draw_contour(figure.add_subplot(grid[2:, 0]), scene)
    if len(scene.plane) == 1:
        lowest = grid[2:, 1]
    else:
        lowest = grid[3, 1]
        axes = figure.add_subplot(grid[2, 1])
        draw_parameter(axes, unranged, scene.plane[0], 32)
        _hide_time_labels(axes)
    draw_parameter(figure.add_subplot(lowest), unranged, scene.plane[-1], 32)
    return runs_legend(scene) + bounce_legend(scene) + ends_legend(scene) + _exact_legend(scene)


def _exact_legend(scene: Scene) -> Legend:
    """Explain the dashed line at each parameter's optimal value."""
    if not scene.has_optimum:
        return []
    return entry("exact value" if scene.is_unique else "optimal (not unique)", **EXACT)


def _surface_axes(figure: Figure, scene: Scene, columns: int = 1, cell: int = 1) -> Axes:
    """Add axes with one dimension for each parameter of the plane, and one for the cost."""
    if len(scene.plane) == 1:
        return figure.add_subplot(1, columns, cell)
    axes: Axes = figure.add_subplot(1, columns, cell, projection="3d", computed_zorder=False)
    return axes


def _hide_time_labels(axes: Axes) -> None:
    """Leave the labels of the horizontal axis to the panel below."""
    axes.set_xlabel("")
    axes.tick_params(labelbottom=False)


_STILLS: dict[Kind, Callable[[Figure, Scene], Legend]] = {
    "cost": _cost,
    "fit": _fit,
    "parameters": _parameters,
    "contour": _contour,
    "surface": _surface,
    "summary": _summary,
    "schedule": lay_out_schedule,
    "modes": lay_out_modes,
    "stability": lay_out_stability,
}
