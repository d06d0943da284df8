"""The panels that run along the steps: the cost, its gap, and a parameter."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import pts_to_poststep
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.plots.lettering import log_ticks, plain
from downslope.plots.overlap import widen_hidden
from downslope.plots.paths import midline
from downslope.plots.scene import Scene
from downslope.plots.spans import Span
from downslope.plots.style import (
    BOUNCE,
    EXACT,
    Legend,
    Style,
    add_line,
    add_note,
    entry,
    gap_name,
    run_styles,
)

NARROW = 1 / 25
"""What happens within this share of an axis cannot be seen."""
DOTTED_STATES = 40
"""If no run has more states than this, each state gets a dot."""
NOISY_TURNS = 100
"""A line that turns more often than this is drawn thinner."""
MANY_RUNS = 32
"""More runs than this share one artist, since each takes longer to make than to draw."""

_EARLY_STOP: Style = {"marker": "D", "markersize": 8, "mec": "white", "linestyle": "", "zorder": 5}
_OTHER_STYLES: dict[str, Style] = {
    "batch_cost": {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.3, "zorder": 1.8},
    "running_cost": {"linestyle": "-.", "linewidth": 1.3},
    "validation_cost": {"linestyle": ":", "linewidth": 1.8},
}
_OTHER_NAMES = {
    "batch_cost": "batch cost",
    "running_cost": "running mean of batch cost",
    "validation_cost": "cost on rows held out",
}


def draw_cost(axes: Axes, scene: Scene) -> Legend:
    """Draw each run's cost, any other costs that it recorded, and the optimal cost."""
    traces = scene.traces
    optimal_cost = scene.cost_slice.floor
    costs = scene.viewed([trace.cost for trace in traces])
    others = [
        np.minimum(values[in_view], 3 * costs.max())
        for trace, in_view in zip(traces, scene.in_view, strict=True)
        for name, values in trace.other_costs.items()
        if name != "batch_cost"  # It is too noisy to make room for.
    ]
    span = Span.around(costs, optimal_cost, *others).unless(scene.options.ranges, 1)
    span.apply(axes, "y", "cost")
    times = time_axis(axes, scene, linear_values=True)
    _draw_runs(axes, scene, times, [span.place(trace.cost) for trace in traces])

    legend = []
    for name in traces[0].other_costs:
        legend += entry(_OTHER_NAMES[name], **_OTHER_STYLES[name] | {"color": "grey", "alpha": 1})
    stopped_at = None
    for trace, time, style in zip(traces, times, run_styles(scene), strict=True):
        style |= between_states(scene)
        for name, values in trace.other_costs.items():
            add_line(axes, (time, span.place(values)), style | _OTHER_STYLES[name])
        best = trace.early_stop
        if best is not None:
            least = span.place(trace.other_costs["validation_cost"][best])
            add_line(axes, (time[best], least), style | _EARLY_STOP)
            stopped_at = f"step {trace.step[best]:,}" if len(traces) == 1 else "the least of it"
    if stopped_at:
        legend += entry(f"early stopping: {stopped_at}", color="grey", **_EARLY_STOP)

    axes.axhline(float(span.place(optimal_cost)), zorder=4, **EXACT)
    axes.set_title("Cost")
    if not scene.has_optimum:
        add_note(axes, f"no optimum; limit {optimal_cost:.4g}")
        return legend + entry("limit", **EXACT)
    add_note(axes, f"optimum {optimal_cost:.4g}")
    return legend + entry("optimum", **EXACT)


def draw_gap(axes: Axes, scene: Scene) -> None:
    """Draw each run's gap on a log scale. If all runs run away, they are followed to the end."""
    logs = [np.log10(trace.gap) for trace in scene.traces]
    shown = scene.viewed(logs) if scene.steady else np.concatenate(logs)
    some_leave = bool(scene.steady) and any(trace.runs_away for trace in scene.traces)
    zero = log_axis(axes, shown, scene.options.ranges, headroom=some_leave)
    times = time_axis(axes, scene)
    _draw_runs(axes, scene, times, [np.maximum(values, zero) for values in logs])
    axes.set_ylabel(gap_name(scene))
    axes.set_title("Cost above the optimum" if scene.has_optimum else "Cost above its limit")
    add_note(axes, "log scale")


def draw_parameter(axes: Axes, scene: Scene, index: int, longest: int) -> None:
    """Draw one parameter of each run, under its name in at most `longest` letters."""
    optimum = scene.optimum[index]
    values = [trace.parameters[:, index] for trace in scene.traces]
    span = Span.around(scene.viewed(values), optimum, margin=0.08).unless(scene.options.ranges, 1)
    span.apply(axes, "y", "")
    times = time_axis(axes, scene, linear_values=True)
    for run, style in enumerate(run_styles(scene)):
        length = scene.lengths[run]
        values[run] = span.place(values[run][:length])
        if scene.traces[run].bounces:
            add_line(
                axes, (times[run][:length], values[run]), style | BOUNCE | between_states(scene)
            )
            values[run] = midline(values[run])
    _draw_runs(axes, scene, times, values)
    axes.set_title(plain(scene.names[index], longest), fontsize=11)
    if scene.has_optimum:
        axes.axhline(float(span.place(optimum)), zorder=4, **EXACT)
        exact = f"exact {optimum:.5g}".replace("-", "−")
        add_note(axes, "not unique" if scene.free[index] else exact)


def _draw_runs(axes: Axes, scene: Scene, times: list[Array], values: list[Array]) -> None:
    """Draw a line for each run, with a dot at its end. One that left the view has fewer values."""
    styles = run_styles(scene)
    curves = [np.array([time[: len(own)], own]) for time, own in zip(times, values, strict=True)]
    ends = [run for run, time in enumerate(times) if len(time) == len(values[run])]
    between = between_states(scene)
    if len(scene.bands) > MANY_RUNS:
        if between:
            curves = [pts_to_poststep(*curve) for curve in curves]
        order = sorted(range(len(styles)), key=lambda run: styles[run]["zorder"])
        lines = LineCollection([curves[run].T for run in order], linewidths=0.9, zorder=3)
        lines.set_color([styles[run]["color"] for run in order])
        axes.add_collection(lines, autolim=False)
        x, y = np.reshape([curves[run][:, -1] for run in ends], (-1, 2)).T
        axes.scatter(x, y, s=16, color=[styles[run]["color"] for run in ends], zorder=3)
        return

    singles = []
    for band in scene.bands:
        run = band[0]
        if len(band) > 1:
            _draw_band(axes, [curves[run] for run in band], styles[run]["color"], between)
            continue
        line = add_line(axes, list(curves[run]), styles[run] | between, marker="o", markersize=4)
        singles.append(line)
        if len(values[run]) == 1:
            line.set_markersize(8)
        if max(map(len, times)) > DOTTED_STATES:
            line.set_markevery([-1] if run in ends else [])
        if np.count_nonzero(np.diff(np.diff(values[run]) > 0)) > NOISY_TURNS:
            line.set_linewidth(0.9)
    widen_hidden(axes, singles)


def _draw_band(axes: Axes, curves: list[Array], colour: str, between: Style) -> None:
    """Draw the median of curves (2, states), in a band from their least to their greatest."""
    time, _ = max(curves, key=lambda curve: curve[0, -1])
    # Each run stays at its last state until the next, and for good once it has ended.
    values = [own[np.searchsorted(own_time, time, side="right") - 1] for own_time, own in curves]
    least, median, greatest = np.quantile(values, [0, 0.5, 1], axis=0)
    band = axes.fill_between(time, least, greatest, step="post" if between else None)
    band.set(color=colour, alpha=0.22, linewidth=0, zorder=2)
    axes.plot(time, median, color=colour, linewidth=1.3, zorder=3, **between)


# The axes.


def between_states(scene: Scene) -> Style:
    """Return the style that joins a run's states. By step, that is the usual straight line.

    By epoch or by passes, one run's step can span many of another's. A run has not moved until its
    step has ended, so its line stays level until then.
    """
    if scene.options.x_axis in (None, "step"):
        return {}
    return {"drawstyle": "steps-post"}


def log_axis(axes: Axes, logs: Array, ranges: list[float], *, headroom: bool = False) -> float:
    """Make the vertical axis hold some logarithms, and return the height at which to draw zero.

    The axis itself is linear, since matplotlib's log scale overflows near 1e305.
    """
    if ranges[2:]:
        if ranges[2] <= 0:
            message = "The vertical axis is logarithmic. In ranges, start it above 0."
            raise InvalidInputError(message, code="wrong_ranges")
        low, high = np.log10(ranges[2:])
        ticks = log_ticks(low, high)
        margin = 0
        zero = 2 * low - high
    else:
        finite = logs[np.isfinite(logs)]
        high = np.ceil(finite.max()) if finite.size else 0.0
        low = min(np.floor(finite.min(initial=high)), high - 2)
        if headroom:
            high += np.ceil((high - low) / 5)
        ticks = log_ticks(low, high) if finite.size else {}
        if np.isneginf(logs).any():
            low -= (high - low) / 8
            ticks[low] = "0"
        margin = (high - low) / 50
        zero = low
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylim(low - margin, high + margin)
    return float(zero)


def time_axis(axes: Axes, scene: Scene, *, linear_values: bool = False) -> list[Array]:
    """Make the horizontal axis, and return the place on it of each run's states.

    Say whether the vertical axis has `linear_values`, for then all that can be seen may happen at
    the very start. A run that has left the view does not lengthen the axis.
    """
    ends = scene.options.ranges[:2]
    if max(map(abs, ends), default=0) > 10**15:
        message = "No run is so long. In ranges, keep the steps within 1e15."
        raise InvalidInputError(message, code="wrong_ranges")
    unit = scene.options.x_axis or "step"
    times = [getattr(trace, unit).astype(float) for trace in scene.traces]
    seen = times
    if linear_values or scene.steady:
        seen = [time[:length] for time, length in zip(times, scene.lengths, strict=True)]
    moving = [time for time in seen if len(time) > 1] or [np.array([0.0, 1.0])]
    first = min(time[1] for time in moving)
    last = max(time[-1] for time in moving)
    if ends:
        last = max(first, ends[1])

    some_end_early = min(time[-1] for time in moving) < NARROW * last
    is_crowded = some_end_early or (linear_values and _settles_early(scene, times))
    scale = scene.options.x_scale
    if scale == "log" or (scale is None and is_crowded and last > 100 * first and not ends):
        _log_time(axes, first, last)
    else:
        axes.set_xlim(-0.02 * last, 1.02 * last)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=unit == "step", steps=[1, 2, 5, 10]))
    if ends:
        axes.set_xlim(*ends)
    axes.set_xlabel(unit)
    if unit == "epoch" and any(trace.passes[-1] > trace.epoch[-1] + 1 for trace in scene.traces):
        axes.set_xlabel("epoch (some take several passes: see x_axis=passes)")
    return times


def _log_time(axes: Axes, first: float, last: float) -> None:
    """Make the horizontal axis logarithmic, but linear up to the first step so that 0 is on it."""
    linear_part = 10 ** np.floor(np.log10(first))
    axes.set_xscale("symlog", linthresh=linear_part, linscale=0.4)
    axes.set_xlim(-0.15 * linear_part, last * 1.2)
    ticks = {0.0: "0"}
    for exponent, label in log_ticks(*np.log10([linear_part, last])).items():
        if -2 <= exponent <= 3:
            label = f"{10.0**exponent:g}"
        ticks[10.0**exponent] = label
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xticks([], minor=True)


def _settles_early(scene: Scene, times: list[Array]) -> bool:
    """Return whether some run makes nearly all its descent at the very start of the axis."""
    start = NARROW * max(time[-1] for time in times)
    return any(
        time[np.argmax(trace.gap <= max(trace.gap[0] / 20, trace.gap.min()))] < start
        for trace, time in zip(scene.traces, times, strict=True)
        if trace in scene.steady
    )
