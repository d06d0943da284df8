"""The panels that run along the steps: the cost, its gap, and a parameter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from downslope.plots.lettering import plain, power_of_ten
from downslope.plots.scene import Scene
from downslope.plots.spans import Span
from downslope.plots.style import EXACT, Key, add_line, add_note, entry, run_styles
from downslope.schemas.plots import PlotOptions
from downslope.solvers.arrays import Array

NARROW = 1 / 25
"""What happens within this share of an axis cannot be seen."""
DOTTED_STATES = 40
NOISY_TURNS = 100
MANY_RUNS = 32

_OTHER_COSTS: dict[str, tuple[str, dict[str, Any]]] = {
    "batch_cost": ("batch cost", {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.3, "zorder": 1.8}),
    "running_cost": ("running mean of batch cost", {"linestyle": "-.", "linewidth": 1.3}),
    "validation_cost": ("cost on rows held out", {"linestyle": ":", "linewidth": 1.8}),
}


def draw_cost(axes: Axes, scene: Scene, options: PlotOptions) -> Key:
    traces = scene.traces
    means = [
        values[mask]
        for trace, mask in zip(traces, scene.in_view, strict=True)
        for name, values in trace.other_costs.items()
        if name != "batch_cost"
    ]
    costs = scene.viewed([trace.cost for trace in traces])
    span = Span.around(costs, scene.optimal_cost, *(np.minimum(values, 3 * costs.max()) for values in means))
    span.fit(axes, "y", "cost")
    times = _time_axis(axes, scene, options, linear=True)
    _draw_runs(axes, scene, times, [span.place(trace.cost) for trace in traces])
    for trace, time, style in zip(traces, times, run_styles(scene), strict=True):
        for name, values in trace.other_costs.items():
            axes.plot(time, span.place(values), **style | _OTHER_COSTS[name][1])
    axes.axhline(float(span.place(scene.optimal_cost)), zorder=4, **EXACT)
    axes.set_title("Cost")
    add_note(axes, f"optimum {scene.optimal_cost:.4g}")
    recorded = [_OTHER_COSTS[name] for name in traces[0].other_costs]
    return [item for label, style in recorded for item in entry(label, **style | {"color": "grey", "alpha": 1})]


def draw_gap(axes: Axes, scene: Scene, options: PlotOptions) -> None:
    """The logarithms go on a linear axis, which has no trouble with 1e305. A gap of zero gets a row of its own."""
    logs = [np.log10(trace.gap) for trace in scene.traces]
    shown = scene.viewed(logs) if scene.steady else np.concatenate(logs)
    zeros, shown = np.isneginf(shown).any(), shown[np.isfinite(shown)]
    high = np.ceil(shown.max()) if shown.size else 0.0
    low = min(np.floor(shown.min(initial=high)), high - 2)
    if scene.steady and any(trace.runs_away for trace in scene.traces):
        high += np.ceil((high - low) / 5)
    exponents = MaxNLocator(7, integer=True, steps=[1, 2, 3, 4, 5, 10]).tick_values(low, high)
    ticks = {
        float(exponent): power_of_ten(exponent) for exponent in exponents if shown.size and low <= exponent <= high
    }
    if zeros:
        low -= (high - low) / 8
        ticks[low] = "0"
    times = _time_axis(axes, scene, options, linear=False)
    _draw_runs(axes, scene, times, [np.maximum(values, low) for values in logs])
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set(ylim=(low - (high - low) / 50, high + (high - low) / 50), ylabel="cost − optimum")
    axes.set_title("Cost above the optimum")
    add_note(axes, "log scale")


def draw_parameter(axes: Axes, scene: Scene, options: PlotOptions, index: int, longest: int) -> None:
    values = [trace.parameters[:, index] for trace in scene.traces]
    span = Span.around(scene.viewed(values), scene.optimum[index], margin=0.08)
    span.fit(axes, "y", "")
    times = _time_axis(axes, scene, options, linear=True)
    _draw_runs(axes, scene, times, [span.place(part[:end]) for part, end in zip(values, scene.lengths, strict=True)])
    axes.axhline(float(span.place(scene.optimum[index])), zorder=4, **EXACT)
    axes.set_title(plain(scene.names[index], longest), fontsize=11)
    add_note(axes, "not unique" if scene.free[index] else f"exact {scene.optimum[index]:.5g}".replace("-", "−"))


def _draw_runs(axes: Axes, scene: Scene, times: list[Array], values: list[Array]) -> None:
    """The states of a short run are dots, and a dot marks where a longer one ends."""
    styles = run_styles(scene)
    if len(styles) > MANY_RUNS:  # One artist for all, since each costs more to make and lay out than to draw.
        order = np.argsort([style["zorder"] for style in styles], kind="stable")
        paths = [np.column_stack([times[run][: len(values[run])], values[run]]) for run in order]
        colours = np.array([styles[run]["color"] for run in order])
        axes.add_collection(LineCollection(paths, colors=colours, linewidths=0.9, zorder=3), autolim=False)
        ended = np.array([len(values[run]) == len(times[run]) for run in order])
        x, y = np.array([path[-1] for path in paths])[ended].T
        axes.scatter(x, y, s=16, c=to_rgba_array(colours[ended].tolist()), zorder=3)
        return
    for time, part, style in zip(times, values, styles, strict=True):
        dots = None if max(map(len, times)) <= DOTTED_STATES else [len(part) - 1] * (len(part) == len(time))
        marks = {"marker": "o", "markersize": 4 if len(part) > 1 else 8, "markevery": dots}
        noisy = np.count_nonzero(np.diff(np.diff(part) > 0)) > NOISY_TURNS
        add_line(axes, (time[: len(part)], part), style | marks | ({"linewidth": 0.9} if noisy else {}))


def _times(scene: Scene, options: PlotOptions) -> list[Array]:
    return [trace.epoch if options.x_axis == "epoch" else trace.step.astype(float) for trace in scene.traces]


def _settles_early(scene: Scene, options: PlotOptions) -> bool:
    """Whether some run has made nearly all its descent at the very start of the axis."""
    times = _times(scene, options)
    ends = [
        time[np.argmax(trace.gap <= max(trace.gap[0] / 20, trace.gap.min()))]
        for trace, time in zip(scene.traces, times, strict=True)
        if trace in scene.steady
    ]
    return bool(min(ends, default=np.inf) < NARROW * max(time[-1] for time in times))


def _time_axis(axes: Axes, scene: Scene, options: PlotOptions, *, linear: bool) -> list[Array]:
    """Beside `linear` values the start matters most. A run that has left the view does not lengthen the axis."""
    times, early = _times(scene, options), linear and _settles_early(scene, options)
    seen = [
        time[: length if linear or scene.steady else None] for time, length in zip(times, scene.lengths, strict=True)
    ]
    moving = [time for time in seen if len(time) > 1] or [np.array([0.0, 1.0])]
    first, last = min(time[1] for time in moving), max(time[-1] for time in moving)
    crowded = last > 100 * first and (early or min(time[-1] for time in moving) < NARROW * last)
    if (options.x_scale or ("log" if crowded else "linear")) == "log":
        unit = 10 ** np.floor(np.log10(first))
        axes.set_xscale("symlog", linthresh=unit, linscale=0.4)  # Linear up to the first step, so that 0 has a place.
        axes.set_xlim(-0.15 * unit, last * 1.2)
        exponents = np.arange(round(np.log10(unit)), np.floor(np.log10(last)) + 1)
        exponents = exponents[:: -(-len(exponents) // 7)]
        labels = [f"{10**exponent:g}" if -2 <= exponent <= 3 else power_of_ten(exponent) for exponent in exponents]
        axes.set_xticks([0, *10**exponents], ["0", *labels])
        axes.set_xticks([], minor=True)
    else:
        axes.set_xlim(-0.02 * last, 1.02 * last)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=options.x_axis != "epoch", steps=[1, 2, 5, 10]))
    axes.set_xlabel(options.x_axis or "step")
    return times
