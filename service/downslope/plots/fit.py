"""The data with the fitted curve or, for several features, predicted against actual."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from downslope.plots.motion import Motion
from downslope.plots.scene import Cloud, Data, Scene
from downslope.plots.spans import Span
from downslope.plots.style import EXACT, INK, MUTED, Key, entry, exact_key, ramp, run_styles
from downslope.solvers.arrays import Array

CURVE_POINTS = 240
MOST_DOTS = 4000
CALENDAR = (-719_000, 2_932_000)
"""The days, counted from 1970, of the years 1 to 9999."""

_HELD_OUT: dict[str, Any] = {"marker": "^", "markersize": 6, "color": "white", "mec": INK, "mew": 0.8, "linestyle": ""}


class _Curves:
    def __init__(self, axes: Axes, scene: Scene, feature: str) -> None:
        data, self._axes = scene.data, axes
        clouds = [cloud for cloud in (data.used, data.held_out) if cloud]
        column = int(data.powers[0] == 0)
        across = Span.around(*(cloud.design[:, column] for cloud in clouds), margin=0.03)
        self._span = Span.around(*(cloud.y for cloud in clouds), data.used.design @ scene.exact, margin=0.12)
        self._x = across.place(across.points(CURVE_POINTS))
        self._design = across.points(CURVE_POINTS)[:, None] ** data.powers
        across.fit(axes, "x", feature)
        self._span.fit(axes, "y", data.target)
        if data.dated and CALENDAR[0] < across.low < across.high < CALENDAR[1] and not across.exponent:
            locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]

        dots = _dots(len(data.used.y)) | {"color": MUTED}
        for cloud, style in zip(clouds, (dots, _HELD_OUT | {"markersize": dots["markersize"]}), strict=False):
            axes.plot(across.place(cloud.design[:, column]), self._span.place(cloud.y), zorder=1.8, **style)
        self.move(self.add(EXACT | {"zorder": 4}), scene.exact)
        self.key = exact_key(scene) + (entry("held out", **_HELD_OUT) if data.held_out else [])
        axes.set_title("Fit" + _sampled(data, clouds))

    def add(self, style: dict[str, Any]) -> Line2D:
        return self._axes.plot([], [], **style)[0]

    def move(self, line: Line2D, parameters: Array) -> None:
        line.set_data(self._x, self._span.place(self._design @ parameters))


class _Predictions:
    def __init__(self, axes: Axes, scene: Scene, states: list[Array], series: int) -> None:
        data, self._axes, count = scene.data, axes, max(20, MOST_DOTS // (series + 1))
        self._cloud = cloud = Cloud(data.used.design[:count], data.used.y[:count])
        self._across = Span.around(cloud.y)
        predictions = np.array([scene.exact, *states]) @ cloud.design.T
        spread = 2 * self._across.half
        self._span = Span.around(cloud.y, np.clip(predictions, self._across.low - spread, self._across.high + spread))
        self._across.fit(axes, "x", f"actual {data.target}")
        self._span.fit(axes, "y", f"predicted {data.target}")
        ends = self._across.points(2)
        axes.plot(self._across.place(ends), self._span.place(ends), color=MUTED, linewidth=0.9, zorder=1.8)
        rings = {"marker": "o", "mfc": "none", "mec": INK, "mew": 0.6, "linestyle": ""}
        size = _dots(len(cloud.y))["markersize"] + 1.5
        self.move(self.add(rings | {"markersize": size, "zorder": 1.9}), scene.exact)
        self.key = entry("closed form's predictions", **rings)
        axes.set_title("Predicted against actual" + _sampled(data, [cloud]))

    def add(self, style: dict[str, Any]) -> Line2D:
        return self._axes.plot([], [], **_dots(len(self._cloud.y)) | style)[0]

    def move(self, line: Line2D, parameters: Array) -> None:
        line.set_data(self._across.place(self._cloud.y), self._span.place(self._cloud.design @ parameters))


def draw_fit(axes: Axes, scene: Scene) -> Key:
    """The steps of one run differ in colour. Several runs keep their own colours, and their earlier steps are paler."""
    states = [trace.parameters[position] for trace in scene.traces for position in trace.marked]
    panel, key = _panel(axes, scene, states, len(states)), []
    for trace, style in zip(scene.traces, run_styles(scene), strict=True):
        count = len(trace.marked)
        for order, (position, colour) in enumerate(zip(trace.marked, [*ramp(count)[:-1], style["color"]], strict=True)):
            if len(scene.traces) == 1 and len(trace.step) > 1:
                own = style | {"color": ramp(count)[order] if count > 1 else colour, "linewidth": 1.8}
                key += entry(f"step {trace.step[position]:,}", color=own["color"], linewidth=2)
            else:
                own = style | ({"alpha": 0.15 + 0.4 * order / count} if order < count - 1 else {})
            panel.move(panel.add(own), trace.parameters[position])
    return key + panel.key


def animate_fit(axes: Axes, scene: Scene) -> tuple[Motion, Key]:
    panel = _panel(axes, scene, [trace.parameters[0] for trace in scene.traces], len(scene.traces))
    lines = [panel.add(style | {"linewidth": 1.3 * style["linewidth"]}) for style in run_styles(scene)]

    def show(step: int) -> list[Line2D]:
        for trace, line in zip(scene.traces, lines, strict=True):
            panel.move(line, trace.parameters[trace.position(step)])
        return sorted(lines, key=Line2D.get_zorder)

    return show, panel.key


def _panel(axes: Axes, scene: Scene, states: list[Array], series: int) -> _Curves | _Predictions:
    if scene.data.feature is not None:
        return _Curves(axes, scene, scene.data.feature)
    ends = [trace.parameters[mask][-1] for trace, mask in zip(scene.traces, scene.in_view, strict=True)]
    return _Predictions(axes, scene, ends if scene.steady and len(scene.traces) > 1 else states, series)


def _dots(count: int) -> dict[str, Any]:
    size, alpha = (6, 0.85) if count <= 60 else (4.5, 0.65) if count <= 400 else (3, 0.5)
    return {"marker": "o", "markersize": size, "alpha": alpha, "mew": 0, "linestyle": ""}


def _sampled(data: Data, clouds: list[Cloud]) -> str:
    shown = sum(len(cloud.y) for cloud in clouds)
    return f" ({shown:,} of {data.rows:,} rows)" if shown < data.rows else ""
