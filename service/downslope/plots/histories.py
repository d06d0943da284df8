"""The panels that run along the steps: the cost, its gap, and a parameter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from downslope.plots.lettering import power_of_ten
from downslope.plots.scene import Scene
from downslope.plots.spans import Span
from downslope.plots.style import EXACT, Key, entry, run_styles
from downslope.schemas.plots import PlotOptions
from downslope.solvers.arrays import Array

NARROW = 1 / 25
"""What happens within this share of an axis cannot be seen."""
DOTTED_STATES = 40
MOST_DECADES = 36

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
    times = _time_axis(axes, scene, options, _settles_early(scene, options))
    _draw_runs(axes, scene, times, [span.place(trace.cost) for trace in traces])
    for trace, time, style in zip(traces, times, run_styles(scene), strict=True):
        for name, values in trace.other_costs.items():
            axes.plot(time, span.place(values), **style | _OTHER_COSTS[name][1])
    axes.axhline(float(span.place(scene.optimal_cost)), zorder=4, **EXACT)
    axes.set_title(f"Cost (optimum {scene.optimal_cost:.4g})")
    recorded = [_OTHER_COSTS[name] for name in traces[0].other_costs]
    return [item for label, style in recorded for item in entry(label, **style | {"color": "grey", "alpha": 1})]


def draw_gap(axes: Axes, scene: Scene, options: PlotOptions) -> None:
    """The logarithms go on a linear axis, which has no trouble with 1e305. A gap of zero lies on its lower edge."""
    logs = [np.log10(trace.gap) for trace in scene.traces]
    shown = scene.viewed(logs) if scene.steady else np.concatenate(logs)
    shown = shown[np.isfinite(shown)]
    high = np.ceil(shown.max(initial=-np.inf)) if shown.size else 0.0
    low = min(np.floor(shown.min(initial=high)), high - 2)
    if scene.steady:
        low = max(low, high - MOST_DECADES)
        high += any(trace.runs_away for trace in scene.traces) * np.ceil((high - low) / 5)
    times = _time_axis(axes, scene, options, False)
    _draw_runs(axes, scene, times, [np.maximum(values, low) for values in logs])
    axes.set(ylim=(low - (high - low) / 50, high + (high - low) / 50), ylabel="cost − optimum")
    axes.yaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 3, 4, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda exponent, _: power_of_ten(exponent)))
    axes.set_title("Gap to the optimum, on a log scale")
    if not shown.size:
        axes.set_yticks([low], ["0"])


def draw_parameter(axes: Axes, scene: Scene, options: PlotOptions, index: int, longest: int) -> None:
    values = [trace.parameters[:, index] for trace in scene.traces]
    span = Span.around(scene.viewed(values), scene.exact[index], margin=0.08)
    span.fit(axes, "y", scene.names[index], longest)
    times = _time_axis(axes, scene, options, _settles_early(scene, options))
    _draw_runs(axes, scene, times, [span.place(part[:end]) for part, end in zip(values, scene.lengths, strict=True)])
    axes.axhline(float(span.place(scene.exact[index])), zorder=4, **EXACT)
    axes.set_title(f"exact: {scene.exact[index]:.5g}", loc="right", fontsize=9.5, pad=4)


def _draw_runs(axes: Axes, scene: Scene, times: list[Array], values: list[Array]) -> None:
    """The states of a short run are dots, and a dot marks where a longer one ends."""
    for time, part, style in zip(times, values, run_styles(scene), strict=True):
        dots = None if max(map(len, times)) <= DOTTED_STATES else [len(part) - 1]
        axes.plot(time[: len(part)], part, marker="o", markersize=4 if len(part) > 1 else 8, markevery=dots, **style)


def _times(scene: Scene, options: PlotOptions) -> list[Array]:
    return [trace.epoch if options.x_axis == "epoch" else trace.step.astype(float) for trace in scene.traces]


def _settles_early(scene: Scene, options: PlotOptions) -> bool:
    """Whether some run has made nearly all its descent, or has left the view, at the very start of the axis."""
    times = _times(scene, options)
    ends = [
        time[length - 1 if trace.runs_away else np.argmax(trace.gap <= max(trace.gap[0] / 20, trace.gap.min()))]
        for trace, time, length in zip(scene.traces, times, scene.lengths, strict=True)
        if length > 1
    ]
    return bool(min(ends, default=np.inf) < NARROW * max(time[-1] for time in times))


def _time_axis(axes: Axes, scene: Scene, options: PlotOptions, early: bool) -> list[Array]:
    times = _times(scene, options)
    moving = [time for time in times if len(time) > 1] or [np.array([0.0, 1.0])]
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
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=options.x_axis != "epoch", steps=[1, 2, 5, 10]))
    axes.set_xlabel(options.x_axis or "step")
    return times
