"""The panels that run along the steps: the cost, its gap, and a parameter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.plots.lettering import log_ticks, plain
from downslope.plots.scene import Scene
from downslope.plots.spans import Span
from downslope.plots.style import (
    BOUNCE,
    EXACT,
    Key,
    add_line,
    add_note,
    entry,
    gap_name,
    midline,
    run_styles,
)
from downslope.schemas.plots import PlotOptions

NARROW = 1 / 25
"""What happens within this share of an axis cannot be seen."""
DOTTED_STATES = 40
NOISY_TURNS = 100
MANY_RUNS = 32

_EARLY_STOP: dict[str, Any] = {
    "marker": "D",
    "markersize": 8,
    "mec": "white",
    "linestyle": "",
    "zorder": 5,
}
_OTHER_COSTS: dict[str, tuple[str, dict[str, Any]]] = {
    "batch_cost": (
        "batch cost",
        {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.3, "zorder": 1.8},
    ),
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
    span = Span.around(
        costs, scene.optimal_cost, *(np.minimum(values, 3 * costs.max()) for values in means)
    )
    span = span.unless(options.ranges, 1)
    span.fit(axes, "y", "cost")
    times = time_axis(axes, scene, options, linear=True)
    draw_runs(axes, scene, times, [span.place(trace.cost) for trace in traces])
    key: Key = []
    for trace, time, style in zip(traces, times, run_styles(scene), strict=True):
        for name, values in trace.other_costs.items():
            axes.plot(time, span.place(values), **style | _OTHER_COSTS[name][1])
        if (best := trace.early_stop) is not None:
            axes.plot(
                time[best],
                span.place(trace.other_costs["validation_cost"][best]),
                **style | _EARLY_STOP,
            )
            where = f"step {trace.step[best]:,}" if len(traces) == 1 else "the least of it"
            key = entry(f"early stopping: {where}", **_EARLY_STOP | {"color": "grey"})
    axes.axhline(float(span.place(scene.optimal_cost)), zorder=4, **EXACT)
    axes.set_title("Cost")
    add_note(axes, f"{'optimum' if scene.exists else 'no optimum; limit'} {scene.optimal_cost:.4g}")
    recorded = [_OTHER_COSTS[name] for name in traces[0].other_costs]
    others = [
        item
        for label, style in recorded
        for item in entry(label, **style | {"color": "grey", "alpha": 1})
    ]
    return others + key + entry("optimum" if scene.exists else "limit", **EXACT)


def draw_gap(axes: Axes, scene: Scene, options: PlotOptions) -> None:
    logs = [np.log10(trace.gap) for trace in scene.traces]
    escapes = bool(scene.steady) and any(trace.runs_away for trace in scene.traces)
    low = log_axis(
        axes,
        scene.viewed(logs) if scene.steady else np.concatenate(logs),
        options,
        headroom=escapes,
    )
    draw_runs(
        axes,
        scene,
        time_axis(axes, scene, options, linear=False),
        [np.maximum(values, low) for values in logs],
    )
    axes.set_ylabel(gap_name(scene))
    axes.set_title(f"Cost above {'the optimum' if scene.exists else 'its limit'}")
    add_note(axes, "log scale")


def log_axis(axes: Axes, logs: Array, options: PlotOptions, *, headroom: bool = False) -> float:
    """The logarithms go on a linear axis, which has no trouble with 1e305. Returns the height at which to draw zero."""
    if ends := options.ranges[2:]:
        if ends[0] <= 0:
            raise InvalidInputError(
                "The vertical axis is logarithmic. In ranges, start it above 0.",
                code="wrong_ranges",
            )
        low, high = np.log10(ends)
        ticks = log_ticks(low, high)
        axes.set_yticks(list(ticks), list(ticks.values()))
        axes.set_ylim(low, high)
        return float(2 * low - high)
    zeros, shown = np.isneginf(logs).any(), logs[np.isfinite(logs)]
    high = np.ceil(shown.max()) if shown.size else 0.0
    low = min(np.floor(shown.min(initial=high)), high - 2)
    if headroom:
        high += np.ceil((high - low) / 5)
    ticks = log_ticks(low, high) if shown.size else {}
    if zeros:
        low -= (high - low) / 8
        ticks[low] = "0"
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylim(low - (high - low) / 50, high + (high - low) / 50)
    return float(low)


def draw_parameter(
    axes: Axes, scene: Scene, options: PlotOptions, index: int, longest: int
) -> None:
    values = [trace.parameters[:, index] for trace in scene.traces]
    span = Span.around(scene.viewed(values), scene.optimum[index], margin=0.08)
    span = span.unless(options.ranges, 1)
    span.fit(axes, "y", "")
    times = time_axis(axes, scene, options, linear=True)
    parts = [span.place(part[:end]) for part, end in zip(values, scene.lengths, strict=True)]
    for run, (trace, style) in enumerate(zip(scene.traces, run_styles(scene), strict=True)):
        if trace.bounces:
            add_line(axes, (times[run][: len(parts[run])], parts[run]), style | BOUNCE)
            parts[run] = midline(parts[run])
    draw_runs(axes, scene, times, parts)
    axes.set_title(plain(scene.names[index], longest), fontsize=11)
    if scene.exists:
        axes.axhline(float(span.place(scene.optimum[index])), zorder=4, **EXACT)
        add_note(
            axes,
            "not unique"
            if scene.free[index]
            else f"exact {scene.optimum[index]:.5g}".replace("-", "−"),
        )


def draw_runs(axes: Axes, scene: Scene, times: list[Array], values: list[Array]) -> None:
    """The states of a short run are dots, and a dot marks where a longer one ends."""
    styles = run_styles(scene)
    if (
        len(scene.bands) > MANY_RUNS
    ):  # One artist for all, since each costs more to make and lay out than to draw.
        order = np.argsort([style["zorder"] for style in styles], kind="stable")
        paths = [np.column_stack([times[run][: len(values[run])], values[run]]) for run in order]
        colours = np.array([styles[run]["color"] for run in order])
        axes.add_collection(
            LineCollection(paths, colors=colours, linewidths=0.9, zorder=3), autolim=False
        )
        ended = np.array([len(values[run]) == len(times[run]) for run in order])
        x, y = np.array([path[-1] for path in paths])[ended].T
        axes.scatter(x, y, s=16, c=to_rgba_array(colours[ended].tolist()), zorder=3)
        return
    for band in scene.bands:
        time, part, style = times[band[0]], values[band[0]], styles[band[0]]
        if len(band) > 1:
            _draw_band(
                axes, [times[run] for run in band], [values[run] for run in band], style["color"]
            )
            continue
        dots = (
            None
            if max(map(len, times)) <= DOTTED_STATES
            else [len(part) - 1] * (len(part) == len(time))
        )
        marks = {"marker": "o", "markersize": 4 if len(part) > 1 else 8, "markevery": dots}
        noisy = np.count_nonzero(np.diff(np.diff(part) > 0)) > NOISY_TURNS
        add_line(
            axes, (time[: len(part)], part), style | marks | ({"linewidth": 0.9} if noisy else {})
        )


def _draw_band(axes: Axes, times: list[Array], values: list[Array], colour: str) -> None:
    """From the least to the greatest, and the median. A run that has ended stays where it is."""
    time = max(
        (time[: len(part)] for time, part in zip(times, values, strict=True)),
        key=lambda time: time[-1],
    )
    parts = [
        np.interp(time, own[: len(part)], part) for own, part in zip(times, values, strict=True)
    ]
    least, median, greatest = np.quantile(parts, [0, 0.5, 1], axis=0)
    axes.fill_between(time, least, greatest, color=colour, alpha=0.22, linewidth=0, zorder=2)
    add_line(axes, (time, median), {"color": colour, "linewidth": 1.3, "zorder": 3})


def _times(scene: Scene, options: PlotOptions) -> list[Array]:
    return [
        trace.epoch if options.x_axis == "epoch" else trace.step.astype(float)
        for trace in scene.traces
    ]


def _settles_early(scene: Scene, options: PlotOptions) -> bool:
    """Whether some run has made nearly all its descent at the very start of the axis."""
    times = _times(scene, options)
    ends = [
        time[np.argmax(trace.gap <= max(trace.gap[0] / 20, trace.gap.min()))]
        for trace, time in zip(scene.traces, times, strict=True)
        if trace in scene.steady
    ]
    return bool(min(ends, default=np.inf) < NARROW * max(time[-1] for time in times))


def time_axis(axes: Axes, scene: Scene, options: PlotOptions, *, linear: bool) -> list[Array]:
    """Beside `linear` values the start matters most. A run that has left the view does not lengthen the axis."""
    if max(map(abs, options.ranges[:2]), default=0) > 10**15:
        raise InvalidInputError(
            "No run is so long. In ranges, keep the steps within 1e15.", code="wrong_ranges"
        )
    times, early = _times(scene, options), linear and _settles_early(scene, options)
    seen = [
        time[: length if linear or scene.steady else None]
        for time, length in zip(times, scene.lengths, strict=True)
    ]
    moving = [time for time in seen if len(time) > 1] or [np.array([0.0, 1.0])]
    first, last = min(time[1] for time in moving), max(time[-1] for time in moving)
    last = max(first, options.ranges[1]) if options.ranges else last
    crowded = (
        not options.ranges
        and last > 100 * first
        and (early or min(time[-1] for time in moving) < NARROW * last)
    )
    if (options.x_scale or ("log" if crowded else "linear")) == "log":
        unit = 10 ** np.floor(np.log10(first))
        axes.set_xscale(
            "symlog", linthresh=unit, linscale=0.4
        )  # Linear up to the first step, so that 0 has a place.
        axes.set_xlim(-0.15 * unit, last * 1.2)
        ticks = {
            10.0**at: f"{10.0**at:g}" if -2 <= at <= 3 else text
            for at, text in log_ticks(*np.log10([unit, last])).items()
        }
        axes.set_xticks([0, *ticks], ["0", *ticks.values()])
        axes.set_xticks([], minor=True)
    else:
        axes.set_xlim(-0.02 * last, 1.02 * last)
        axes.xaxis.set_major_locator(
            MaxNLocator(6, integer=options.x_axis != "epoch", steps=[1, 2, 5, 10])
        )
    if options.ranges:
        axes.set_xlim(*options.ranges[:2])
    axes.set_xlabel(options.x_axis or "step")
    return times
