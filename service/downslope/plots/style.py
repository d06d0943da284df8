"""The look that all pictures share, and their legend."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from downslope.plots.lettering import ems, plain
from downslope.plots.scene import Scene, Trace

Style = dict[str, Any]
"""The keywords of a matplotlib line."""
Legend = list[tuple[str, Artist]]
"""The entries of a legend, each a label and a sample."""
Motion = Callable[[int], Sequence[Artist]]
"""A function that sets a panel to a step. It returns the artists that move, lowest first."""

OKABE_ITO = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
"""These can be told apart with any common colour blindness. Two colours of Paul Tol's replace that
set's black, and its yellow, which is too pale for a line."""
INK = "#222222"
MUTED = "#66707a"
COST_COLORS = LinearSegmentedColormap.from_list("cost", ["#ffffff", "#e3e8ee", "#a9b5c3"])
"""The cost is pale and nearly grey, so that every path stands out on it."""
LEGEND_POINTS = 9.5
MOST_NAMED_RUNS = 12

EXACT: Style = {"color": INK, "linestyle": (0, (4, 2.5)), "linewidth": 1.2}
DOT: Style = {"marker": "o", "markersize": 7, "linestyle": ""}
STAR = DOT | {"marker": "*", "markersize": 15, "color": "#f0e442", "mec": INK, "mew": 0.9}
START = DOT | {"color": "white", "mec": INK, "mew": 1.2}
HEAD = DOT | {"mec": "white", "mew": 1.0}
"""The disc where a run has got to."""
BOUNCE: Style = {"alpha": 0.22, "linewidth": 0.6, "marker": ""}
CONTOURS: Style = {"colors": "#8794a3", "linewidths": 0.45, "linestyles": "-"}

SETTINGS: dict[str, Any] = {
    "text.parse_math": False,
    "text.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "downslope",
    "font.size": 10.5,
    "axes.titlesize": 12,
    "axes.titlelocation": "left",
    "axes.titlepad": 6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-7, 13),
    "axes.formatter.useoffset": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9.5,
    "ytick.labelsize": 9.5,
    "grid.color": "#e9ecef",
    "lines.linewidth": 1.8,
    "legend.frameon": False,
    "legend.fontsize": LEGEND_POINTS,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.1,
}

_ENDINGS = {"diverged": " (diverged)", "time_limit": " (out of time)"}


def ramp(count: int) -> list[str]:
    """Return colours from light to dark, but never so dark as to hide the optimum's dashes."""
    shades = np.linspace(0.33, 0.9, count)[::-1]
    return list(map(to_hex, matplotlib.colormaps["viridis"](shades)))


def colours(count: int) -> Sequence[str]:
    """Return at least this many colours, which are distinct if they are few and else in order."""
    if count <= len(OKABE_ITO):
        return OKABE_ITO
    return ramp(count)


def evenly(count: int, most: int) -> list[int]:
    """Return up to `most` of `count` indices, evenly from the first to the last."""
    return [round(index) for index in np.linspace(0, count - 1, min(count, most))]


def add_line(axes: Axes, coordinates: Sequence[ArrayLike], style: Style, **changes: Any) -> Line2D:
    """Add a line in two or three dimensions, with some changes to its style."""
    return axes.plot(*coordinates, **style | changes)[0]


def add_note(axes: Axes, text: str) -> None:
    """Write a remark above the right end of a panel."""
    axes.set_title(text, loc="right", fontsize=9.5, color=MUTED)


def run_name(trace: Trace, longest: int = 60) -> str:
    return plain(trace.label, longest) + _ENDINGS.get(trace.stop_reason, "")


def run_styles(scene: Scene) -> list[Style]:
    """Return each run's style. One that runs away or is in a band is thin, under the others."""
    palette = colours(scene.groups)
    banded = {run for band in scene.bands if len(band) > 1 for run in band}
    styles = []
    for run, trace in enumerate(scene.traces):
        style: Style = {"color": palette[trace.group], "linewidth": 1.8, "zorder": 3, "alpha": None}
        if scene.groups > len(OKABE_ITO):
            style.update(linewidth=1.0)
        if trace.runs_away or run in banded:
            style.update(linewidth=1.0, zorder=2)
        if run in banded:
            style.update(alpha=0.25)
        styles.append(style)
    return styles


# The legend.


def entry(label: str, **style: Any) -> Legend:
    """Return a legend of one line. Add legends to join them."""
    return [(label, Line2D([], [], **style))]


def remark(text: str) -> Legend:
    """Return a legend of one text without a sample."""
    return entry(text, linestyle="")


def runs_legend(scene: Scene) -> Legend:
    """Name the runs, or only a few if they are many and so have their colours in order."""
    count = len(scene.bands)
    named = evenly(count, count if count <= MOST_NAMED_RUNS else 6)
    styles = run_styles(scene)
    legend = []
    for index in named:
        band = scene.bands[index]
        trace = scene.traces[band[0]]
        name = run_name(trace)
        if len(band) > 1:
            name = f"{plain(trace.label, 60)}: {len(band)} seeds"
        legend += entry(name, color=styles[band[0]]["color"], linewidth=2)
    if len(named) < count:
        legend += remark(f"and {count - len(named)} runs between")
    return legend


def bounce_legend(scene: Scene) -> Legend:
    if any(trace.bounces for trace in scene.traces):
        return remark("pale: its steps, which bounce; dark: midway between them")
    return []


def optimum_name(scene: Scene) -> str:
    return "optimum" if scene.is_unique else "one of many optima"


def ends_legend(scene: Scene) -> Legend:
    """Explain the ring at the start of a path, and the star."""
    legend = []
    if any(trace.moves for trace in scene.traces):
        legend += entry("start", **START)
    if not scene.has_optimum:
        return legend + remark("no finite optimum exists")
    return legend + entry(optimum_name(scene), **STAR | {"markersize": 12})


def gap_name(scene: Scene) -> str:
    return "cost − optimum" if scene.has_optimum else "cost − its limit"


def add_legend(figure: Figure, legend: Legend) -> None:
    """Put a legend under the picture, where it hides nothing, in as few rows as fit."""
    labels, handles = zip(*legend, strict=True)
    widths = [(ems(label) + 5) * LEGEND_POINTS for label in labels]
    for rows in range(1, len(legend) + 1):
        columns = -(-len(legend) // rows)
        if sum(map(max, np.array_split(widths, columns))) <= 72 * figure.get_figwidth():
            break
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def add_inner_legend(axes: Axes, legend: Legend, title: str | None = None) -> None:
    """Put a small legend inside a panel, where it hides the least."""
    labels, handles = zip(*legend or remark(""), strict=True)
    box = axes.legend(handles, labels, title=title, frameon=True, edgecolor="none", fontsize=8.5)
    box.set_in_layout(False)
