"""The look that all pictures share, and their legend."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from downslope.arrays import Array
from downslope.plots.lettering import ems, plain
from downslope.plots.scene import Scene, Trace

OKABE_ITO = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
"""Told apart with any common colour blindness. Two of Paul Tol's replace its yellow, too pale for a line, and black."""
INK = "#222222"
MUTED = "#66707a"
COST_COLORS = LinearSegmentedColormap.from_list("cost", ["#ffffff", "#e3e8ee", "#a9b5c3"])
"""Pale and nearly grey, so that every path stands out on it."""
LEGEND_POINTS = 9.5

EXACT: dict[str, Any] = {"color": INK, "linestyle": (0, (4, 2.5)), "linewidth": 1.2}
STAR: dict[str, Any] = {
    "marker": "*",
    "markersize": 15,
    "color": "#f0e442",
    "mec": INK,
    "mew": 0.9,
    "linestyle": "",
}
START: dict[str, Any] = {
    "marker": "o",
    "markersize": 7,
    "color": "white",
    "mec": INK,
    "mew": 1.2,
    "linestyle": "",
}
HEAD: dict[str, Any] = {"marker": "o", "markersize": 7, "mec": "white", "mew": 1.0, "linestyle": ""}
BOUNCE: dict[str, Any] = {"alpha": 0.22, "linewidth": 0.6, "marker": ""}

SETTINGS: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "downslope",
    "font.size": 10.5,
    "axes.titlesize": 12,
    "axes.titlelocation": "left",
    "axes.titlepad": 6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-7, 13),
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecef",
    "lines.linewidth": 1.8,
    "legend.frameon": False,
    "legend.fontsize": LEGEND_POINTS,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.1,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), MUTED),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 9.5),
}

_ENDINGS = {"diverged": " (diverged)", "time_limit": " (out of time)"}

Key = list[tuple[str, Artist]]
"""Entries of the legend."""


def entry(label: str, **style: Any) -> Key:
    return [(label, Line2D([], [], **style))]


def ramp(count: int) -> list[str]:
    """Ordered colours, from light to dark, and never so dark as to hide the closed form's dashes."""
    return [
        to_hex(colour)
        for colour in matplotlib.colormaps["viridis"](np.linspace(0.33, 0.9, count)[::-1])
    ]


def add_line(axes: Axes, coordinates: Sequence[ArrayLike], style: dict[str, Any]) -> Line2D:
    return axes.plot(*coordinates, **style)[0]


def add_note(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="right", fontsize=9.5, color=MUTED)


def run_name(trace: Trace, longest: int = 60) -> str:
    return plain(trace.label, longest) + _ENDINGS.get(trace.stop_reason, "")


def run_styles(scene: Scene) -> list[dict[str, Any]]:
    """A run that runs away is thinner, and lies under the others. So is one of a band, which is also pale."""
    colours = OKABE_ITO if scene.groups <= len(OKABE_ITO) else ramp(scene.groups)
    banded = {run for band in scene.bands if len(band) > 1 for run in band}
    return [
        {
            "color": colours[trace.group],
            "linewidth": 1.0 if trace.runs_away or scene.groups > 8 or run in banded else 1.8,
            "zorder": 3 - (trace.runs_away or run in banded),
            "alpha": 0.25 if run in banded else None,
        }
        for run, trace in enumerate(scene.traces)
    ]


def run_key(scene: Scene) -> Key:
    """Of many runs, whose colours are in order, a few are named."""
    count, styles = len(scene.bands), run_styles(scene)
    named = np.linspace(0, count - 1, count if count <= 12 else 6).round().astype(int)
    key: Key = []
    for first, *others in (scene.bands[index] for index in named):
        trace = scene.traces[first]
        name = f"{plain(trace.label, 60)}: {len(others) + 1} seeds" if others else run_name(trace)
        key += entry(name, color=styles[first]["color"], linewidth=2)
    return key + (
        entry(f"and {count - len(named)} runs between", linestyle="") if len(named) < count else []
    )


def midline_key(scene: Scene) -> Key:
    bounces = any(trace.bounces for trace in scene.traces)
    return (
        entry("pale: its steps, which bounce; dark: midway between them", linestyle="")
        if bounces
        else []
    )


def midline(values: Array) -> Array:
    """A path without its bounce: each state between the first and the last is blended with its two neighbours."""
    return np.concatenate(
        [values[:1], values[:-2] / 4 + values[1:-1] / 2 + values[2:] / 4, values[1:][-1:]]
    )


def optimum_key(scene: Scene) -> Key:
    starts = entry("start", **START) if any(len(trace.step) > 1 for trace in scene.traces) else []
    if not scene.exists:
        return starts + entry("no finite optimum exists", linestyle="")
    return starts + entry(
        "optimum" if scene.unique else "one of many optima", **STAR | {"markersize": 12}
    )


def gap_name(scene: Scene) -> str:
    return "cost − optimum" if scene.exists else "cost − its limit"


def add_legend(figure: Figure, key: Key) -> None:
    """Under the picture, where it hides nothing, in as few rows as its width allows."""
    widths = [(ems(label) + 5) * LEGEND_POINTS for label, _ in key]
    rows = next(
        (
            rows
            for rows in range(1, len(key))
            if sum(map(max, np.array_split(widths, -(-len(key) // rows))))
            <= 72 * figure.get_figwidth()
        ),
        len(key),
    )
    labels, handles = zip(*key, strict=True)
    figure.legend(handles, labels, loc="outside lower center", ncols=-(-len(key) // rows))
