"""Why a run went as it did: its rates, its error along each eigenvector, and the settings that converge."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from downslope.arrays import Array
from downslope.optimize import algorithms
from downslope.optimize.plan import Plan
from downslope.plots.histories import draw_gap, log_axis, time_axis
from downslope.plots.lettering import log_ticks
from downslope.plots.scene import Scene, Trace
from downslope.plots.spans import Span
from downslope.plots.style import (
    COST_COLORS,
    HEAD,
    INK,
    STAR,
    Key,
    add_line,
    add_note,
    entry,
    ramp,
    run_key,
    run_name,
    run_styles,
)
from downslope.schemas.plots import PlotOptions

MOST_MODES = 6
MOST_PANELS = 6
MAP_POINTS = 240
UNSTABLE = "#f6d9cc"

_MAPPED = (algorithms.DESCENT, algorithms.HEAVY_BALL, algorithms.NESTEROV)


def lay_out_schedule(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    rates = [trace.rates for trace in scene.traces if trace.rates is not None]
    if not rates:
        return _explain(figure, "The closed form takes no steps, so it has no learning rate.")
    axes, gap = figure.subplots(1, 2)
    span = Span.around(0.0, *rates).unless(options.ranges, 1)
    span.fit(axes, "y", "learning rate")
    times = time_axis(axes, scene, options, linear=False)
    for trace, time, style in zip(scene.traces, times, run_styles(scene), strict=True):
        if (
            trace.rates is not None
        ):  # The last state takes no step, so the rate before it lasts to the end.
            taken = np.append(trace.rates[:-1], trace.rates[-2:][0])
            add_line(axes, (time, span.place(taken)), style | {"drawstyle": "steps-post"})
    axes.set_title("Schedule")
    draw_gap(gap, scene, options.model_copy(update={"ranges": options.ranges[:2]}))
    return run_key(scene)


def lay_out_modes(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    planned = [(trace, trace.plan) for trace in scene.traces if trace.plan]
    if reason := _why_not(scene):
        return _explain(figure, reason)
    shown = planned[:MOST_PANELS]
    errors = [_mode_errors(trace, plan) for trace, plan in shown]
    logs = np.concatenate([values.ravel() for _, values in errors])
    top = (
        max(values[0].max() for _, values in errors) + 4
    )  # A mode that grows leaves, rather than flatten the others.
    rows = 1 + (len(shown) > 3)
    for position, ((trace, plan), (curvatures, values)) in enumerate(
        zip(shown, errors, strict=True)
    ):
        axes = figure.add_subplot(rows, -(-len(shown) // rows), position + 1)
        low = log_axis(axes, logs.clip(top - 18, top), options)
        time = time_axis(axes, scene, options, linear=False)[scene.traces.index(trace)]
        for curvature, column, colour in zip(
            curvatures, values.T, ramp(len(curvatures))[::-1], strict=True
        ):
            add_line(
                axes,
                (time, np.maximum(column, low - 99)),
                {"color": colour, "label": f"λ = {curvature:.3g}"},
            )
        count = len(plan.objective.curvature.spectrum.singular)
        title = f"{len(curvatures)} of {count:,}" if len(curvatures) < count else None
        axes.legend(
            title=title, loc="best", frameon=True, edgecolor="none", fontsize=8.5
        ).set_in_layout(False)
        axes.set_title(run_name(trace, 90 // -(-len(shown) // rows)), fontsize=10.5)
    figure.supylabel("error along each eigenvector", fontsize=10.5)
    where = "" if shown[0][1].objective.family.quadratic else " at the optimum"
    left_out = (
        f"; the first {len(shown)} of {len(planned)} runs" if len(shown) < len(planned) else ""
    )
    return entry(
        f"λ: an eigenvalue of the Hessian{where}, in the coordinates of the run{left_out}",
        linestyle="",
    )


def _mode_errors(trace: Trace, plan: Plan) -> tuple[Array, Array]:
    """Some eigenvalues, from the greatest to the least, and log₁₀ of each state's error along their eigenvectors."""
    objective = plan.objective
    spectrum, coordinates = objective.curvature.spectrum, objective.coordinates
    order = np.argsort(-spectrum.singular)
    chosen = order[np.linspace(0, len(order) - 1, min(len(order), MOST_MODES)).round().astype(int)]
    errors = coordinates.from_user(trace.parameters) - objective.optimal_position
    return spectrum.singular[chosen] ** 2, np.log10(np.abs(errors @ spectrum.right[chosen].T))


def lay_out_stability(figure: Figure, scene: Scene, options: PlotOptions) -> Key:
    """In the coordinates of the first run, for the first momentum among the runs, or else the heavy ball."""
    if reason := _why_not(scene):
        return _explain(figure, reason)
    plans = [trace.plan for trace in scene.traces if trace.plan]
    objective, axes = plans[0].objective, figure.add_subplot()
    family = next(
        (plan.stepper.algorithm for plan in plans if plan.stepper.algorithm in _MAPPED[1:]),
        algorithms.HEAVY_BALL,
    )
    ahead, (least, greatest) = (
        family is algorithms.NESTEROV,
        (objective.curvature.smallest, objective.curvature.largest),
    )
    marked = [
        (trace, plan, style)
        for trace, style in zip(scene.traces, run_styles(scene), strict=True)
        if (plan := trace.plan)
        and plan.stepper.algorithm in (algorithms.DESCENT, family)
        and plan.objective.coordinates.scaling == objective.coordinates.scaling
        and plan.stepper.is_bare_rule
        and plan.batching.full
        and plan.has_constant_rate
    ]
    widest = max(
        [
            (2 if ahead else 4) / greatest,
            *(min(plan.learning_rate, 12 / greatest) for _, plan, _ in marked),
        ]
    )
    across, up = (
        Span(0.0, 1.06 * widest).unless(options.ranges, 0),
        Span(-0.025, 1.0).unless(options.ranges, 1),
    )
    rates, momenta = np.meshgrid(across.points(MAP_POINTS).clip(0), up.points(MAP_POINTS).clip(0))
    factors = np.maximum(
        *(contraction(rates * curvature, momenta, ahead=ahead) for curvature in (least, greatest))
    )
    _shade(axes, across.place(rates), up.place(momenta), factors)
    across.fit(axes, "x", "learning rate α")
    up.fit(axes, "y", "momentum γ")
    axes.grid(False)
    axes.set_title(f"{'Nesterov' if ahead else 'Heavy ball'} on all rows")
    add_note(
        axes,
        f"κ = {greatest / least:.3g}"
        + ("" if objective.family.quadratic else ", near the optimum only"),
    )

    key = entry("diverges", color=UNSTABLE, linewidth=8)
    root = np.sqrt(3 * greatest / least + 1) / 2 if ahead else np.sqrt(greatest / least)
    ratio = (root - 1) / (root + 1)
    best = (1 / least / root**2, ratio) if ahead else ((1 + ratio) ** 2 / greatest, ratio**2)
    add_line(axes, (across.place(best[0]), up.place(best[1])), STAR | {"zorder": 4})
    for trace, plan, style in marked:
        dot = HEAD | {"color": style["color"], "markersize": 9, "zorder": 5}
        add_line(axes, (across.place(plan.learning_rate), up.place(plan.momentum)), dot)
        key += entry(run_name(trace), **dot) if len(marked) <= 12 else []
    return key + entry("fastest", **STAR | {"markersize": 12})


def contraction(steps: Array, momenta: Array, *, ahead: bool) -> Array:
    """What a step multiplies the error by in the long run, for rates times a curvature: the greater root, in size, of
    z² - (1 + γ - αλ)z + γ, or with Nesterov's look ahead of z² - (1 + γ)(1 - αλ)z + γ(1 - αλ)."""
    middle, product = (
        ((1 + momenta) * (1 - steps), momenta * (1 - steps))
        if ahead
        else (1 + momenta - steps, momenta)
    )
    return np.asarray(np.abs(np.abs(middle) + np.emath.sqrt(middle**2 - 4 * product)) / 2)


def _shade(axes: Axes, x: Array, y: Array, factors: Array) -> None:
    axes.set_facecolor("white")
    stable = factors < 1 + 1e-12
    logs = np.log10(-1 / np.log10(np.where(stable, factors, 1.0).clip(1e-3, 1 - 1e-15)))
    low = logs.min()
    high = max(low + 1, float(np.quantile(logs[stable], 0.95))) if stable.any() else low + 1
    levels = np.linspace(low, high + 1e-9, 13)
    filled = axes.contourf(x, y, logs.clip(max=high), levels, cmap=COST_COLORS)
    axes.contour(
        x, y, logs.clip(max=high), levels[1:-1], colors="#8794a3", linewidths=0.45, linestyles="-"
    )
    axes.contourf(
        x, y, np.nan_to_num(factors, nan=9).clip(max=9), [1 + 1e-12, 10], colors=UNSTABLE, zorder=2
    )
    axes.contour(
        x,
        y,
        np.nan_to_num(factors, nan=9).clip(max=9),
        [1 + 1e-12],
        colors=INK,
        linewidths=0.9,
        zorder=2.1,
    )
    bar = axes.figure.colorbar(
        filled, ax=axes, label="steps to cut the error tenfold", fraction=0.04, pad=0.015, aspect=28
    )
    ticks = log_ticks(low, high)
    bar.set_ticks(list(ticks), labels=list(ticks.values()))
    bar.outline.set_visible(False)


def _why_not(scene: Scene) -> str | None:
    plans = [trace.plan for trace in scene.traces if trace.plan]
    if not plans:
        return "The closed form takes no steps. Choose a method that does."
    if not scene.exists:
        return "No finite optimum exists to converge to. Set model.l2."
    return (
        None
        if plans[0].objective.curvature.spectrum.singular.size
        else "The cost is the same everywhere."
    )


def _explain(figure: Figure, reason: str) -> Key:
    figure.text(0.5, 0.5, reason, ha="center")
    return []
