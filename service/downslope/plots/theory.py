"""Why a run went as it did: its rates, its error along each eigenvector, and what converges."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from downslope.arrays import Array
from downslope.optimize.algorithms import DESCENT, HEAVY_BALL, NESTEROV
from downslope.optimize.plan import Plan
from downslope.plots.histories import between_states, draw_gap, log_axis, time_axis
from downslope.plots.lettering import log_ticks
from downslope.plots.scene import Scene, Trace
from downslope.plots.spans import Span, Window
from downslope.plots.style import (
    CONTOURS,
    COST_COLORS,
    HEAD,
    INK,
    MOST_NAMED_RUNS,
    STAR,
    Legend,
    add_inner_legend,
    add_line,
    add_note,
    entry,
    evenly,
    ramp,
    remark,
    run_name,
    run_styles,
    runs_legend,
)

MOST_MODES = 6
MOST_PANELS = 6
MAP_POINTS = 240
UNSTABLE_COLOUR = "#f6d9cc"
STABLE_FACTOR = 1 + 1e-12
"""A run diverges if each step multiplies its error by more than this."""


def lay_out_schedule(figure: Figure, scene: Scene) -> Legend:
    """Draw each run's learning rates, beside its gap."""
    rates = [trace.rates for trace in scene.traces if trace.rates is not None]
    if not rates:
        return _explain(figure, "The closed form takes no steps, so it has no learning rate.")
    axes, gap_axes = figure.subplots(1, 2)
    span = Span.around(0.0, *rates).unless(scene.options.ranges, 1)
    span.apply(axes, "y", "learning rate")
    times = time_axis(axes, scene)
    for trace, time, style in zip(scene.traces, times, run_styles(scene), strict=True):
        if trace.rates is not None:
            # The last state takes no step, so the rate before it lasts to the end.
            taken = np.append(trace.rates[:-1], trace.rates[-2:][0])
            add_line(axes, (time, span.place(taken)), style, drawstyle="steps-post")
    axes.set_title("Schedule")
    draw_gap(gap_axes, scene.keeping_ranges(1))
    return runs_legend(scene)


def lay_out_modes(figure: Figure, scene: Scene) -> Legend:
    """Draw a panel for each run, with its error along some eigenvectors of the Hessian."""
    plans = _plans(scene)
    reason = _why_no_theory(scene)
    if reason:
        return _explain(figure, reason)
    shown = list(plans)[:MOST_PANELS]
    modes = {run: _modes(scene.traces[run], plans[run]) for run in shown}
    all_logs = np.concatenate([logs.ravel() for _, logs in modes.values()])
    # A mode that grows leaves the view, so as not to flatten the others.
    top = max(logs[:, 0].max() for _, logs in modes.values()) + 4
    rows = -(-len(shown) // 3)
    columns = -(-len(shown) // rows)

    for cell, (run, (eigenvalues, logs)) in enumerate(modes.items(), 1):
        axes = figure.add_subplot(rows, columns, cell)
        zero = log_axis(axes, all_logs.clip(top - 18, top), scene.options.ranges)
        time = time_axis(axes, scene)[run]
        legend: Legend = []
        for eigenvalue, own, colour in zip(eigenvalues, logs, ramp(len(logs))[::-1], strict=True):
            label = f"λ = {eigenvalue:.3g}"
            line = add_line(axes, (time, np.maximum(own, zero - 99)), between_states(scene))
            line.set(color=colour, label=label)
            legend.append((label, line))
        count = len(plans[run].objective.curvature.spectrum.singular)
        add_inner_legend(axes, legend, f"{len(logs)} of {count:,}" if len(logs) < count else None)
        axes.set_title(run_name(scene.traces[run], 90 // columns), fontsize=10.5)
    figure.supylabel("error along each eigenvector", fontsize=10.5)

    text = "λ: an eigenvalue of the Hessian"
    if not scene.scatter.family.quadratic:
        text += " at the optimum"
    text += ", in the coordinates of the run"
    if len(shown) < len(plans):
        text += f"; the first {len(shown)} of {len(plans)} runs"
    return remark(text)


def _modes(trace: Trace, plan: Plan) -> tuple[Array, Array]:
    """Return some eigenvalues, descending, and log₁₀ of the error along each, (modes, states)."""
    objective = plan.objective
    spectrum = objective.curvature.spectrum
    chosen = np.argsort(-spectrum.singular)[evenly(len(spectrum.singular), MOST_MODES)]
    errors = objective.coordinates.from_user(trace.parameters) - objective.optimal_position
    return spectrum.singular[chosen] ** 2, np.log10(np.abs(spectrum.right[chosen] @ errors.T))


def lay_out_stability(figure: Figure, scene: Scene) -> Legend:
    """Draw how fast each rate and momentum converge, in the coordinates of the first run.

    The map is for the first kind of momentum among the runs, or else for the heavy ball.
    """
    reason = _why_no_theory(scene)
    if reason:
        return _explain(figure, reason)
    plans = _plans(scene)
    objective = plans[min(plans)].objective
    least = objective.curvature.smallest
    greatest = objective.curvature.largest
    algorithms = (plan.stepper.algorithm for plan in plans.values())
    algorithm = next((own for own in algorithms if own in (HEAVY_BALL, NESTEROV)), HEAVY_BALL)
    marked = {
        run: plan
        for run, plan in plans.items()
        if plan.stepper.algorithm in (DESCENT, algorithm)
        and plan.objective.coordinates.scaling == objective.coordinates.scaling
        and plan.stepper.is_bare_rule
        and plan.batching.full
        and plan.has_constant_rate
    }

    if algorithm is NESTEROV:
        name = "Nesterov"
        widest = 2 / greatest
        root = np.sqrt(3 * greatest / least + 1) / 2
        fastest = 1 / least / root**2, (root - 1) / (root + 1)
    else:
        name = "Heavy ball"
        widest = 4 / greatest
        root = np.sqrt(greatest / least)
        ratio = (root - 1) / (root + 1)
        fastest = (1 + ratio) ** 2 / greatest, ratio**2
    for plan in marked.values():
        widest = max(widest, min(plan.learning_rate, 12 / greatest))

    axes = figure.add_subplot()
    ranges = scene.options.ranges
    window = Window([Span(0, 1.06 * widest).unless(ranges, 0), Span(-0.025, 1).unless(ranges, 1)])
    rates, momenta = np.clip(window.grid(MAP_POINTS), 0, None)
    steps = np.array([rates * least, rates * greatest])
    factors = _contraction(steps, momenta, looks_ahead=algorithm is NESTEROV).max(axis=0)
    _shade(axes, window.place(rates, momenta), factors)
    window.apply(axes, "learning rate α", "momentum γ")
    axes.grid(False)
    axes.set_title(f"{name} on all rows")
    note = f"κ = {greatest / least:.3g}"
    if not objective.family.quadratic:
        note += ", near the optimum only"
    add_note(axes, note)

    add_line(axes, window.place(*fastest), STAR, zorder=4)
    legend = entry("diverges", color=UNSTABLE_COLOUR, linewidth=8)
    styles = run_styles(scene)
    for run, plan in marked.items():
        dot = HEAD | {"color": styles[run]["color"], "markersize": 9, "zorder": 5}
        add_line(axes, window.place(plan.learning_rate, plan.momentum), dot)
        if len(marked) <= MOST_NAMED_RUNS:
            legend += entry(run_name(scene.traces[run]), **dot)
    return legend + entry("fastest", **STAR | {"markersize": 12})


def _contraction(steps: Array, momenta: Array, *, looks_ahead: bool) -> Array:
    """Return the factor by which a step shrinks the error in the long run.

    `steps` are αλ, a rate times an eigenvalue, and `momenta` are γ. The factor is the size of the
    greater root of z² - bz + c.
    """
    if looks_ahead:
        b = (1 + momenta) * (1 - steps)
        c = momenta * (1 - steps)
    else:
        b = 1 + momenta - steps
        c = momenta
    return np.asarray(np.abs(np.abs(b) + np.emath.sqrt(b**2 - 4 * c)) / 2)


def _shade(axes: Axes, places: list[Array], factors: Array) -> None:
    """Shade a map by the steps that cut the error tenfold, and colour the part that diverges."""
    is_stable = factors < STABLE_FACTOR
    log_steps = np.log10(-1 / np.log10(np.where(is_stable, factors, 1.0).clip(1e-3, 1 - 1e-15)))
    low = log_steps.min()
    high = low + 1
    if is_stable.any():
        high = max(high, float(np.quantile(log_steps[is_stable], 0.95)))
    log_steps = log_steps.clip(max=high)
    levels = np.linspace(low, high + 1e-9, 13)
    shades = axes.contourf(*places, log_steps, levels, cmap=COST_COLORS)
    axes.contour(*places, log_steps, levels[1:-1], **CONTOURS)

    factors = np.fmin(factors, 9)
    axes.contourf(*places, factors, [STABLE_FACTOR, 10], colors=UNSTABLE_COLOUR, zorder=2)
    axes.contour(*places, factors, [STABLE_FACTOR], colors=INK, linewidths=0.9, zorder=2.1)
    label = "steps to cut the error tenfold"
    bar = axes.figure.colorbar(shades, ax=axes, label=label, fraction=0.04, pad=0.015, aspect=28)
    ticks = log_ticks(low, high)
    bar.set_ticks(list(ticks), labels=list(ticks.values()))
    bar.outline.set_visible(False)


def _plans(scene: Scene) -> dict[int, Plan]:
    """Return the plans by the indices of their runs. The closed form has none."""
    return {run: trace.plan for run, trace in enumerate(scene.traces) if trace.plan}


def _why_no_theory(scene: Scene) -> str | None:
    plans = _plans(scene)
    if not plans:
        return "The closed form takes no steps. Choose a method that does."
    if not scene.has_optimum:
        return "No finite optimum exists to converge to. Set model.l2."
    if not plans[min(plans)].objective.curvature.spectrum.singular.size:
        return "The cost is the same everywhere."
    return None


def _explain(figure: Figure, reason: str) -> Legend:
    """Write why there is nothing to draw, in the place of the picture."""
    figure.text(0.5, 0.5, reason, ha="center")
    return []
