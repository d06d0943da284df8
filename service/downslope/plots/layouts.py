"""Each kind of picture, laid out from the panels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from downslope.plots.contour import draw_contour, valley_key
from downslope.plots.fit import animate_fit, draw_fit
from downslope.plots.histories import draw_cost, draw_gap, draw_parameter
from downslope.plots.lettering import plain
from downslope.plots.motion import Motion
from downslope.plots.scene import Scene
from downslope.plots.spec import Spec
from downslope.plots.style import (
    EXACT,
    Key,
    add_legend,
    entry,
    midline_key,
    optimum_key,
    run_key,
    run_name,
)
from downslope.plots.surface import animate_batches, draw_surface
from downslope.plots.theory import lay_out_modes, lay_out_schedule, lay_out_stability
from downslope.plots.timing import frame_steps
from downslope.schemas.plots import Kind, PlotOptions
from downslope.wording import counted


@dataclass(frozen=True)
class Film:
    steps: list[int]
    show: Motion


def lay_out_still(figure: Figure, scene: Scene, spec: Spec) -> None:
    if key := _STILLS[spec.kind](figure, scene, spec.options):
        add_legend(figure, key)


def lay_out_film(figure: Figure, scene: Scene, spec: Spec) -> Film:
    scene = scene.panels[0] if scene.panels else scene
    axes = _room(figure, scene) if spec.kind == "batch_surface" else figure.add_subplot()
    move, key = _FILMS[spec.kind](axes, scene)
    add_legend(figure, run_key(scene) + key)
    axes.set_title(
        plain(spec.options.title or ("" if scene.heading == "Cost" else scene.heading), 45),
        loc="left",
    )
    caption = figure.suptitle("", x=0.02, ha="left", fontsize=12)
    batches = {frame.step: frame.rows for frame in scene.frames}
    last = max(trace.step[-1] for trace in scene.traces)

    def show(step: int) -> list[Artist]:
        parts = [f"step {step:,} of {last:,}"]
        if batches:
            parts.append(f"batch of {counted(batches[step], 'row')}")
        if len(scene.traces) == 1:
            parts.append(f"cost {scene.traces[0].cost[scene.traces[0].position(step)]:.4g}")
        lines = [plain(scene.data.modelled, int(9 * figure.get_figwidth())), "   ·   ".join(parts)]
        caption.set_text("\n".join(filter(None, lines)))
        return [*move(step), caption]

    return Film(list(batches) or frame_steps(scene.watched_steps, spec.frames).tolist(), show)


def _cost(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    key, columns = run_key(scene), 1 if options.panel else 2
    if options.panel != "gap":
        key += draw_cost(figure.add_subplot(1, columns, 1), scene, options)
        options = options.model_copy(update={"ranges": options.ranges[:2]})
    if options.panel != "cost":
        draw_gap(figure.add_subplot(1, columns, columns), scene, options)
    return key


def _fit(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    axes, trace = figure.add_subplot(), scene.traces[0]
    key = draw_fit(axes, scene)
    if len(scene.traces) > 1 or len(trace.step) == 1:
        return run_key(scene) + key
    axes.set_title(run_name(trace))
    return key


def _parameters(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    count = len(scene.chosen)
    columns = 1 if count <= 3 else 2 if count <= 8 else 3
    rows = -(-count // columns)
    for position, index in enumerate(scene.chosen):
        axes = figure.add_subplot(rows, columns, position + 1)
        draw_parameter(axes, scene, options, index, (60, 32, 16)[columns - 1])
        if position + columns < count:
            _share_time(axes)
    if count < len(scene.names):
        figure.suptitle(f"{count} of {len(scene.names):,} parameters", fontsize=12)
    return run_key(scene) + midline_key(scene) + _level_key(scene)


def _contour(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    panels, (width, height) = scene.panels or (scene,), figure.get_size_inches()
    for position, panel in enumerate(panels, 1):
        shape = (width / len(panels) - 1.6) / (height - 1.3)
        draw_contour(figure.add_subplot(1, len(panels), position), panel, shape)
    return run_key(scene) + midline_key(scene) + optimum_key(scene) + valley_key(panels[0])


def _surface(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    if len(scene.plane) == 1:
        return _contour(figure, scene, options)
    panels = scene.panels or (scene,)
    keys = [
        draw_surface(_room(figure, panel, len(panels), at), panel)
        for at, panel in enumerate(panels, 1)
    ]
    return run_key(scene) + midline_key(scene) + keys[0] + optimum_key(scene)


def _summary(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    grid = figure.add_gridspec(4, 2)
    fit = figure.add_subplot(grid[:2, 0])
    options = options.model_copy(update={"ranges": []})  # They are for the contours alone.
    labels, handles = zip(
        *draw_fit(fit, replace(scene, options=options)) or entry("", linestyle=""), strict=True
    )
    fit.legend(
        handles, labels, loc="best", frameon=True, edgecolor="none", fontsize=8.5
    ).set_in_layout(False)
    draw_gap(figure.add_subplot(grid[:2, 1]), scene, options)
    draw_contour(figure.add_subplot(grid[2:, 0]), scene)
    cells = [grid[2, 1], grid[3, 1]] if len(scene.plane) == 2 else [grid[2:, 1]]
    panels = [figure.add_subplot(cell) for cell in cells]
    for axes, index in zip(panels, scene.plane, strict=True):
        draw_parameter(axes, scene, options, index, 32)
    for axes in panels[:-1]:
        _share_time(axes)
    return run_key(scene) + midline_key(scene) + optimum_key(scene) + _level_key(scene)


def _level_key(scene: Scene) -> Key:
    return (
        entry("exact value" if scene.unique else "optimal (not unique)", **EXACT)
        if scene.exists
        else []
    )


def _room(figure: Figure, scene: Scene, columns: int = 1, column: int = 1) -> Axes:
    depth = {"projection": "3d", "computed_zorder": False} if len(scene.plane) == 2 else {}
    axes: Axes = figure.add_subplot(1, columns, column, **depth)
    return axes


def _share_time(axes: Axes) -> None:
    axes.set_xlabel("")
    axes.tick_params(labelbottom=False)


_STILLS: dict[Kind, Callable[[Figure, Scene, PlotOptions], Key]] = {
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
_FILMS: dict[Kind, Callable[[Axes, Scene], tuple[Motion, Key]]] = {
    "fit": animate_fit,
    "contour": lambda axes, scene: (
        draw_contour(axes, scene),
        midline_key(scene) + optimum_key(scene) + valley_key(scene),
    ),
    "batch_surface": animate_batches,
}
