"""The data with what a model makes of them: a curve, a decision boundary, or its predictions."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from downslope.arrays import Array
from downslope.features.terms import Features
from downslope.glm.data import Data
from downslope.plots.lettering import plain
from downslope.plots.overlap import widen_hidden
from downslope.plots.scene import Candidate, Scatter, Scene
from downslope.plots.spans import RESOLUTION, Span, Window
from downslope.plots.style import (
    DOT,
    EXACT,
    INK,
    MUTED,
    Legend,
    Motion,
    Style,
    add_legend,
    add_line,
    add_note,
    colours,
    entry,
    optimum_name,
    ramp,
    run_styles,
)

CURVE_POINTS = 240
BOUNDARY_POINTS = 80
MOST_DOTS = 1500
REACH = 5
"""The vertical axis follows a prediction beyond the data by this many halves of their range."""
LEAST_DAYS = 1e-4
"""A shorter axis is not labelled with dates."""
CALENDAR = (-719_000, 2_932_000)
"""The days, counted from 1970, of the years 1 to 9999."""
CLASS_OFFSET = 0.08
"""The rows of the two classes lie about this far outside the probabilities 0 and 1."""

_HELD_OUT = DOT | {"marker": "^", "markersize": 6, "color": "white", "mec": INK, "mew": 0.8}
_LINE_BREAK = np.full((1, 2), np.nan)


class _Panel(ABC):
    """A view of the data, on which a model is one line or one set of dots.

    The vertical axis makes room for the first of `states`, the best fit, and for the others as
    far as that leaves the data readable. `count` is the number of models that will be drawn.
    """

    title: str
    window: Window

    def __init__(
        self, axes: Axes, scatter: Scatter, ranges: list[float], states: list[Array], count: int
    ) -> None:
        self.axes = axes
        self.scatter = scatter
        self.samples = scatter.samples
        self.legend: Legend = []
        self.model_style: Style = {}
        self.optimum_style = EXACT | {"zorder": 4}
        self._ranges = ranges
        self._states = states
        self._count = count
        self._draw_data()
        if len(self.samples) > 1:
            self.legend += entry("held out", **_HELD_OUT)
        axes.set_title(self.title)
        shown = sum(sample.rows for sample in self.samples)
        if shown < scatter.source.rows:
            add_note(axes, f"{shown:,} of {scatter.source.rows:,} rows")

    @abstractmethod
    def _draw_data(self) -> None:
        """Choose the window, and draw the rows in it."""

    @abstractmethod
    def coordinates(self, scatter: Scatter, parameters: Array) -> list[Array]:
        """Return where on the axes a model is drawn, given its own features and family."""

    def add(self, parameters: Array, style: Style, **changes: Any) -> Line2D:
        coordinates = self.coordinates(self.scatter, parameters)
        return add_line(self.axes, coordinates, self.model_style | style, **changes)

    def add_optimum(self, parameters: Array) -> None:
        self.add(parameters, self.optimum_style)

    def _draw_classes(self, points: list[Array]) -> None:
        """Draw each sample's rows at their points (rows, 2), hollow or filled by their class."""
        source = self.scatter.source
        for target, colour in enumerate(["white", MUTED]):
            style = _dots(self.samples[0]) | {"color": colour, "mec": MUTED, "mew": 0.8}
            for sample, own, marker in zip(self.samples, points, "o^", strict=False):
                places = self.window.place(*own[sample.y == target].T)
                add_line(self.axes, places, style, marker=marker, zorder=1.8)
            name = f"{plain(source.target, 20)} = {plain(source.classes[target], 20)}"
            self.legend += entry(name, **style)

    def _span(self, axis: int, *values: ArrayLike, margin: float = 0.05) -> Span:
        return Span.around(*values, margin=margin).unless(self._ranges, axis)

    def _span_of_targets(self) -> Span:
        first, *others = self.scatter.family.mean(self.samples[0].predictor(np.array(self._states)))
        data = Span.around(first, *(sample.y for sample in self.samples), margin=0.0)
        near = Span(data.low - REACH * data.half, data.high + REACH * data.half)
        predictions = np.ravel(others)
        return self._span(1, data.low, data.high, predictions[near.holds(predictions)], margin=0.06)

    @property
    def _prediction_name(self) -> str:
        source = self.scatter.source
        if source.classes:
            return f"probability that {source.target} = {source.classes[1]}"
        return f"predicted {source.target}"


class _Curves(_Panel):
    """The target over the only feature."""

    title = "Fit"

    def _draw_data(self) -> None:
        source = self.scatter.source
        features = source.features
        (name,) = features.encoding.feature_names
        centre = features.terms[0][0].centre
        columns = [sample.matrix.groups[0][:, 0] for sample in self.samples]
        # The axis is in the feature's own values, unless they are too close together for that.
        self._origin = 0.0
        if np.ptp(columns[0]) < 100 * RESOLUTION * abs(centre):
            self._origin = centre
            name = features.parameter_names[features.intercept]
        columns = [column + (centre - self._origin) for column in columns]

        across = self._span(0, *columns, margin=0.03)
        is_date = all(column.type == "date" for column in features.encoding.sources)
        in_calendar = CALENDAR[0] < across.low < across.high - LEAST_DAYS < CALENDAR[1]
        across = replace(across, literal=is_date and in_calendar and not self._origin)
        self.window = Window([across, self._span_of_targets()])
        self.window.apply(
            self.axes, name, self._prediction_name if source.classes else source.target
        )
        if across.literal:
            locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
            formatter = dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
            self.axes.xaxis.set(major_locator=locator, major_formatter=formatter)

        dots = _dots(self.samples[0]) | {"color": MUTED}
        for sample, x, style in zip(self.samples, columns, (dots, _HELD_OUT), strict=False):
            places = self.window.place(x, sample.y)
            add_line(self.axes, places, style, markersize=dots["markersize"], zorder=1.8)

    def coordinates(self, scatter: Scatter, parameters: Array) -> list[Array]:
        x = self.window.spans[0].points(CURVE_POINTS)
        predictor = _predictor(scatter.source.features, parameters, [x], self._origin)
        return self.window.place(x, scatter.family.mean(predictor))


class _Boundaries(_Panel):
    """Two classes over two features. A model is the line on which it finds them equally likely."""

    title = "Decision boundary"

    def _draw_data(self) -> None:
        source = self.scatter.source
        terms = source.features.terms
        columns = sorted(_linear_columns(source.features), key=terms.__getitem__)
        centres = [terms[column][0].centre for column in columns]
        points = [sample.matrix.groups[0][:, columns] + centres for sample in self.samples]
        x, y = np.vstack(points).T
        self.window = Window([self._span(0, x), self._span(1, y)])
        self.window.apply(self.axes, *source.features.encoding.feature_names)
        self._draw_classes(points)

    def coordinates(self, scatter: Scatter, parameters: Array) -> list[Array]:
        grid = self.window.grid(BOUNDARY_POINTS)
        x, y = self.window.place(*grid)
        predictor = _predictor(scatter.source.features, parameters, grid)
        pieces: Any = contour_generator(x, y, predictor).lines(0.0)
        parts = [part for piece in pieces for part in (piece, _LINE_BREAK)]
        return list(np.vstack(parts or [_LINE_BREAK]).T)


class _Predictions(_Panel):
    """Each row's prediction over its actual target, for any number of features."""

    title = "Predicted against actual"

    def _draw_data(self) -> None:
        rows = min(self.samples[0].rows, int(np.clip(MOST_DOTS // self._count, 20, 400)))
        sample = self.samples[0].take(np.arange(rows))
        self.samples = [sample]
        self.model_style = _dots(sample)
        self._draw_rows(sample)

    def _draw_rows(self, sample: Data) -> None:
        self.optimum_style = DOT | {"mfc": "none", "mec": INK, "mew": 0.6, "zorder": 1.9}
        self.optimum_style["markersize"] = self.model_style["markersize"] + 1.5
        self._x = sample.y
        self.window = Window([self._span(0, self._x), self._span_of_targets()])
        self.window.apply(self.axes, f"actual {self.scatter.source.target}", self._prediction_name)
        ends = self.window.spans[0].points(2)
        self.axes.plot(*self.window.place(ends, ends), color=MUTED, linewidth=0.9, zorder=1.8)

    def coordinates(self, scatter: Scatter, parameters: Array) -> list[Array]:
        predictor = scatter.samples[0].predictor(parameters)[: len(self._x)]
        return self.window.place(self._x, scatter.family.mean(predictor))


class _Probabilities(_Predictions):
    """Each row's probability over its log-odds in the first state, which spread the rows out.

    Over the actual class, all predictions would fall on two lines.
    """

    title = "Predicted probabilities"

    def _draw_rows(self, sample: Data) -> None:
        self._x = sample.predictor(self._states[0])
        heights = (sample.y - 0.5) * (1 + 2 * CLASS_OFFSET)
        heights += 0.5 + np.linspace(-0.5, 0.5, sample.rows) * CLASS_OFFSET
        self.window = Window([self._span(0, self._x), self._span(1, heights, 0, 1)])
        self.window.apply(self.axes, "log-odds in the best fit", self._prediction_name)
        self._draw_classes([np.column_stack([self._x, heights])])

    def add_optimum(self, parameters: Array) -> None:
        log_odds = self.window.spans[0].points(CURVE_POINTS)
        curve = self.window.place(log_odds, self.scatter.family.mean(log_odds))
        add_line(self.axes, curve, self.optimum_style)


def _view_of(scatter: Scatter, *others: Scatter) -> type[_Panel]:
    """Return the kind of panel that suits the features of one model, or of several."""
    features = scatter.source.features
    names = features.encoding.feature_names
    are_alike = all(other.source.features.encoding.feature_names == names for other in others)
    has_classes = all(own.family.two_classes for own in (scatter, *others))
    if are_alike and len(names) == len(_linear_columns(features)):
        if len(names) == 1:
            return _Curves
        if len(names) == 2 and has_classes:
            return _Boundaries
    if scatter.family.two_classes:
        return _Probabilities
    return _Predictions


def _linear_columns(features: Features) -> list[int]:
    """Return the indices of the terms that are one feature, and no product or power."""
    return [index for index, term in enumerate(features.terms) if len(term) == 1]


def _predictor(
    features: Features, parameters: Array, values: list[Array], origin: float = 0.0
) -> Array:
    """Return the linear predictor, given an array for each feature of its values less `origin`."""
    columns = [
        math.prod(values[feature] - (centre - origin) for feature, centre in term)
        for term in features.terms
    ]
    if features.intercept:
        columns.insert(0, np.ones_like(values[0]))
    return np.asarray(np.stack(columns, axis=-1) @ parameters)


def _dots(sample: Data) -> Style:
    """Return the style for a sample's dots, which are smaller and paler the more there are."""
    style = DOT | {"mew": 0}
    if sample.rows <= 60:
        return style | {"markersize": 6, "alpha": 0.85}
    if sample.rows <= 400:
        return style | {"markersize": 4.5, "alpha": 0.65}
    return style | {"markersize": 3, "alpha": 0.5}


def _panel(axes: Axes, scene: Scene, shown: list[Any], count: int) -> _Panel:
    """Return a panel with the data and the optimum. `shown` indexes each run's states to hold."""
    states = [scene.closed_form]
    for trace, in_view, indices in zip(scene.traces, scene.in_view, shown, strict=True):
        states.extend(trace.parameters[indices][in_view[indices]])
    panel = _view_of(scene.scatter)(axes, scene.scatter, scene.options.ranges, states, count)
    if scene.has_optimum:
        panel.add_optimum(scene.closed_form)
        # All optima make the same predictions for the rows that were fitted.
        name = "optimum" if isinstance(panel, _Predictions) else optimum_name(scene)
        panel.legend[:0] = entry(name, **panel.optimum_style)
    return panel


def draw_fit(axes: Axes, scene: Scene) -> Legend:
    """Draw the marked states. Those of a single run differ in colour, and are named by step."""
    marked = [trace.marked for trace in scene.traces]
    panel = _panel(axes, scene, marked, sum(map(len, marked)))
    legend: Legend = []
    last_lines = []
    for trace, style in zip(scene.traces, run_styles(scene), strict=True):
        count = len(trace.marked)
        for order, state in enumerate(trace.marked):
            line = panel.add(trace.parameters[state], style)
            if len(scene.traces) == 1 and trace.moves:
                line.set(color=ramp(count)[order], linewidth=2.3)
                label = f"step {trace.step[state]:,}"
                if state == trace.early_stop:
                    label += " (early stopping)"
                legend.append((label, line))
            elif order < count - 1:  # Several runs keep their colours, paler at earlier steps.
                line.set_alpha(0.15 + 0.4 * order / count)
        last_lines.append(line)
    widen_hidden(axes, last_lines)
    return legend + panel.legend


def animate_fit(axes: Axes, scene: Scene) -> tuple[Motion, Legend]:
    traces = scene.traces
    first_states = slice(2 if scene.steady else 4)
    panel = _panel(axes, scene, [first_states] * len(traces), len(traces))
    lines = [
        panel.add(trace.parameters[0], style, linewidth=1.3 * style["linewidth"])
        for trace, style in zip(traces, run_styles(scene), strict=True)
    ]

    def show(step: int) -> list[Line2D]:
        for trace, line in zip(traces, lines, strict=True):
            line.set_data(*panel.coordinates(scene.scatter, trace.parameters[trace.index_at(step)]))
        return sorted(lines, key=Line2D.get_zorder)

    return show, panel.legend


def lay_out_candidates(figure: Figure, candidates: list[Candidate], ranges: list[float]) -> None:
    """Draw the data with the optimum of each candidate of a selection."""
    axes = figure.add_subplot()
    first = candidates[0]
    view = _view_of(*(candidate.scatter for candidate in candidates))
    panel = view(axes, first.scatter, ranges, [first.parameters], len(candidates))
    lines = []
    for candidate, colour in zip(candidates, colours(len(candidates)), strict=False):
        coordinates = panel.coordinates(candidate.scatter, candidate.parameters)
        lines.append(add_line(axes, coordinates, panel.model_style, color=colour))
    widen_hidden(axes, lines)
    labels = [plain(candidate.label, 60) for candidate in candidates]
    add_legend(figure, [*zip(labels, lines, strict=True), *panel.legend])
