"""The data with the fitted curve or, for several features, predicted against actual."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from downslope.arrays import Array
from downslope.plots.lettering import plain
from downslope.plots.motion import Motion
from downslope.plots.scene import Cloud, Data, Scene
from downslope.plots.spans import RESOLUTION, Span
from downslope.plots.style import (
    EXACT,
    INK,
    MUTED,
    Key,
    add_line,
    add_note,
    entry,
    ramp,
    run_styles,
)

CURVE_POINTS = 240
BOUNDARY_POINTS = 80
MOST_DOTS = 1500
REACH = 5
"""How far beyond the data an axis goes for a prediction, in halves of their range."""
LEAST_DAYS = 1e-4
CALENDAR = (-719_000, 2_932_000)
"""The days, counted from 1970, of the years 1 to 9999."""

_GAP = np.full((1, 2), np.nan)
_CLASSES: list[dict[str, Any]] = [{"color": "white", "mec": MUTED}, {"color": MUTED, "mec": MUTED}]
_HELD_OUT: dict[str, Any] = {
    "marker": "^",
    "markersize": 6,
    "color": "white",
    "mec": INK,
    "mew": 0.8,
    "linestyle": "",
}


class _Curves:
    def __init__(self, axes: Axes, scene: Scene, states: list[Array], feature: str) -> None:
        data, self._axes = scene.data, axes
        clouds = [cloud for cloud in (data.used, data.held_out) if cloud]
        column, self._loss = int(not data.terms[0]), data.loss
        centre, values = data.terms[column][0].centre, [cloud.design[:, column] for cloud in clouds]
        # The axis is in the feature's own values, unless they are too close together for that.
        origin = centre if np.ptp(values[0]) < 100 * RESOLUTION * abs(centre) else 0.0
        values = [part + (centre - origin) for part in values]
        across = Span.around(*values, margin=0.03).unless(scene.options.ranges, 0)
        if (
            dated := data.dated
            and not origin
            and CALENDAR[0] < across.low < across.high - LEAST_DAYS < CALENDAR[1]
        ):
            across = replace(across, literal=True)
        self._span = _height(scene, clouds, states)
        self._x = across.place(across.points(CURVE_POINTS))
        self._design = _design(data, [across.points(CURVE_POINTS)], origin)
        across.fit(axes, "x", scene.names[column] if origin else feature)
        self._span.fit(axes, "y", _predicted(data) if data.loss.two_classes else data.target)
        if dated:
            locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]

        dots = _dots(len(data.used.y)) | {"color": MUTED}
        for cloud, x, style in zip(
            clouds, values, (dots, _HELD_OUT | {"markersize": dots["markersize"]}), strict=False
        ):
            add_line(axes, (across.place(x), self._span.place(cloud.y)), style | {"zorder": 1.8})
        self.key = _add_optimum(self, scene, EXACT | {"zorder": 4})
        self.key += entry("held out", **_HELD_OUT) if data.held_out else []
        _add_title(axes, "Fit", data, clouds)

    def add(self, style: dict[str, Any]) -> Line2D:
        return add_line(self._axes, ([], []), style)

    def move(self, line: Line2D, parameters: Array) -> None:
        line.set_data(self._x, self._span.place(self._loss.mean(self._design @ parameters)))


class _Predictions:
    def __init__(self, axes: Axes, scene: Scene, states: list[Array], series: int) -> None:
        data, self._axes, count = scene.data, axes, int(np.clip(MOST_DOTS // series, 20, 400))
        self._cloud = cloud = Cloud(data.used.design[:count], data.used.y[:count])
        self._loss, self._x, classes = data.loss, cloud.y, data.loss.two_classes
        if classes:  # Spread sideways, or each class would be one line of dots.
            self._x = cloud.y + np.linspace(-0.3, 0.3, len(cloud.y))
        self._across = Span.around(self._x).unless(scene.options.ranges, 0)
        self._span = _height(scene, [cloud], states)
        self._across.fit(axes, "x", f"actual {data.target}")
        self._span.fit(axes, "y", _predicted(data))
        ends = self._across.points(2)
        heights = self._span.place([0.5, 0.5] if classes else ends)
        axes.plot(self._across.place(ends), heights, color=MUTED, linewidth=0.9, zorder=1.8)
        if classes:
            axes.set_xticks([0, 1], [plain(name, 20) for name in data.classes])
        rings = {"marker": "o", "mfc": "none", "mec": INK, "mew": 0.6, "linestyle": ""}
        size = _dots(len(cloud.y))["markersize"] + 1.5
        self.key = _add_optimum(
            self, scene, rings | {"markersize": size, "zorder": 1.9}, unique=True
        )
        _add_title(axes, "Predicted against actual", data, [cloud])

    def add(self, style: dict[str, Any]) -> Line2D:
        return add_line(self._axes, ([], []), _dots(len(self._cloud.y)) | style)

    def move(self, line: Line2D, parameters: Array) -> None:
        line.set_data(
            self._across.place(self._x),
            self._span.place(self._loss.mean(self._cloud.design @ parameters)),
        )


class _Boundaries:
    """Two classes over two features, and the line on which a model finds them equally likely."""

    def __init__(self, axes: Axes, scene: Scene, columns: list[int]) -> None:
        data, self._axes = scene.data, axes
        clouds = [cloud for cloud in (data.used, data.held_out) if cloud]
        places = [
            cloud.design[:, columns] + [data.terms[column][0].centre for column in columns]
            for cloud in clouds
        ]
        spans = [
            Span.around(part).unless(scene.options.ranges, axis)
            for axis, part in enumerate(np.vstack(places).T)
        ]
        grid = np.meshgrid(*(span.points(BOUNDARY_POINTS) for span in spans))
        self._grid, self._design = (
            [span.place(part) for span, part in zip(spans, grid, strict=True)],
            _design(data, grid),
        )
        for span, axis, name in zip(spans, "xy", data.features, strict=True):
            span.fit(axes, axis, name)
        self.key = _add_optimum(self, scene, EXACT | {"zorder": 4})
        for value, (name, mark) in enumerate(zip(data.classes, _CLASSES, strict=True)):
            style = _dots(len(data.used.y)) | mark | {"mew": 0.8, "zorder": 1.8}
            for cloud, place, shape in zip(clouds, places, "o^", strict=False):
                x, y = place[cloud.y == value].T
                add_line(axes, (spans[0].place(x), spans[1].place(y)), style | {"marker": shape})
            self.key += entry(f"{plain(data.target, 20)} = {plain(name, 20)}", **style)
        self.key += entry("held out", **_HELD_OUT) if data.held_out else []
        _add_title(axes, "Decision boundary", data, clouds)

    def add(self, style: dict[str, Any]) -> Line2D:
        return add_line(self._axes, ([], []), style)

    def move(self, line: Line2D, parameters: Array) -> None:
        x, y = self._grid
        pieces: Any = contour_generator(x, y, self._design @ parameters).lines(0.0)
        line.set_data(np.vstack([part for piece in pieces for part in (piece, _GAP)] or [_GAP]).T)


_Panel = _Curves | _Predictions | _Boundaries


def _design(data: Data, features: Sequence[Array], origin: float = 0.0) -> Array:
    """(..., parameters), at these values of each feature less the origin."""
    ones = np.ones_like(features[0])
    columns = [
        math.prod((features[at] - (centre - origin) for at, centre in term), start=ones)
        for term in data.terms
    ]
    return np.stack(columns, axis=-1)


def _add_optimum(panel: _Panel, scene: Scene, style: dict[str, Any], unique: bool = False) -> Key:
    """`unique` is for a panel on which all optima look alike."""
    if not scene.exists:
        return []
    panel.move(panel.add(style), scene.exact)
    return entry("optimum" if unique or scene.unique else "one of many optima", **style)


def _predicted(data: Data) -> str:
    return (
        f"probability that {data.target} = {data.classes[1]}"
        if data.loss.two_classes
        else f"predicted {data.target}"
    )


def draw_fit(axes: Axes, scene: Scene) -> Key:
    """The steps of one run differ in colour. Several runs keep their own colours, and their earlier steps are paler."""
    states = [
        trace.parameters[position]
        for trace, in_view in zip(scene.traces, scene.in_view, strict=True)
        for position in trace.marked
        if in_view[position]
    ]
    panel, key = _panel(axes, scene, states, sum(len(trace.marked) for trace in scene.traces)), []
    for trace, style in zip(scene.traces, run_styles(scene), strict=True):
        count = len(trace.marked)
        for order, position in enumerate(trace.marked):
            if len(scene.traces) == 1 and len(trace.step) > 1:
                line = panel.add(style | {"color": ramp(count)[order], "linewidth": 2.3})
                key.append(
                    (
                        f"step {trace.step[position]:,}{' (early stopping)' if position == trace.early_stop else ''}",
                        line,
                    )
                )
            else:
                line = panel.add(
                    style | ({"alpha": 0.15 + 0.4 * order / count} if order < count - 1 else {})
                )
            panel.move(line, trace.parameters[position])
    return key + panel.key


def animate_fit(axes: Axes, scene: Scene) -> tuple[Motion, Key]:
    early = slice(2 if scene.steady else 4)
    states = [
        state
        for trace, in_view in zip(scene.traces, scene.in_view, strict=True)
        for state in trace.parameters[early][in_view[early]]
    ]
    panel = _panel(axes, scene, states, len(scene.traces))
    lines = [
        panel.add(style | {"linewidth": 1.3 * style["linewidth"]}) for style in run_styles(scene)
    ]

    def show(step: int) -> list[Line2D]:
        for trace, line in zip(scene.traces, lines, strict=True):
            panel.move(line, trace.parameters[trace.position(step)])
        return sorted(lines, key=Line2D.get_zorder)

    return show, panel.key


def _panel(axes: Axes, scene: Scene, states: list[Array], series: int) -> _Panel:
    data = scene.data
    columns = [column for column, term in enumerate(data.terms) if len(term) == 1]
    if len(data.features) == len(columns) == 1:
        return _Curves(axes, scene, states, data.features[0])
    if len(data.features) == len(columns) == 2 and data.loss.two_classes:
        return _Boundaries(axes, scene, sorted(columns, key=data.terms.__getitem__))
    return _Predictions(axes, scene, states, series)


def _dots(count: int) -> dict[str, Any]:
    size, alpha = (6, 0.85) if count <= 60 else (4.5, 0.65) if count <= 400 else (3, 0.5)
    return {"marker": "o", "markersize": size, "alpha": alpha, "mew": 0, "linestyle": ""}


def _height(scene: Scene, clouds: list[Cloud], states: list[Array]) -> Span:
    """The data, and the predictions of these states as far as that leaves the data readable."""
    mean = scene.data.loss.mean
    data = Span.around(
        *(cloud.y for cloud in clouds), mean(clouds[0].design @ scene.exact), margin=0.0
    )
    predictions = mean(np.reshape(states, (-1, len(scene.exact))) @ clouds[0].design.T)
    near = (predictions > data.low - REACH * data.half) & (
        predictions < data.high + REACH * data.half
    )
    return Span.around(data.low, data.high, predictions[near], margin=0.06).unless(
        scene.options.ranges, 1
    )


def _add_title(axes: Axes, title: str, data: Data, clouds: list[Cloud]) -> None:
    axes.set_title(title)
    if (shown := sum(len(cloud.y) for cloud in clouds)) < data.rows:
        add_note(axes, f"{shown:,} of {data.rows:,} rows")
