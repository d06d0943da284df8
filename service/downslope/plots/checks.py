"""Pictures of the optimum, whatever the runs did: its residuals, its coefficients, and its rivals.

Each public function does the computing, and returns a function that only draws.
"""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from downslope.arrays import Array, Indices
from downslope.errors import InvalidInputError
from downslope.fitting.regression import Regression
from downslope.fitting.statistics import row_influence
from downslope.inference.robust import Influence
from downslope.plots.lettering import plain
from downslope.plots.spans import Span, Window
from downslope.plots.style import EXACT, MUTED, OKABE_ITO, add_note
from downslope.schemas.replies import OptimumReport
from downslope.schemas.selection import SelectResponse

SAMPLE_ROWS = 1500
EXTREME_ROWS = 30
"""This many of the greatest residuals, leverages and Cook's distances are added to the sample."""
NAMED_ROWS = 3
MOST_LABELS = 40
BLUE, RED = OKABE_ITO[:2]

Layout = Callable[[Figure], None]


def check_of(kind: str, regression: Regression, reply: OptimumReport) -> Layout:
    """Return the layout of the picture `residuals` or `coefficients`."""
    parameters = reply.closed_form.parameters
    if parameters is None or regression.finite_fit is None:
        raise InvalidInputError(
            f"There is no optimum, and so there are no {kind}.",
            code="undefined_statistic",
            remedy="Set model.l2.",
        )
    if kind == "residuals":
        return _residuals(regression, row_influence(regression, regression.finite_fit))

    # The intercept is in other units than the rest, and would dwarf them.
    first = int(regression.source.features.intercept)
    shown = slice(first, first + MOST_LABELS)
    count = len(parameters) - first
    intervals = reply.closed_form.confidence_intervals[shown]
    title = "Coefficients"
    if np.isfinite(intervals).any():
        title += f", with {100 * regression.inference.level:g}% intervals"
    quantity = f"coefficient, for {regression.source.target}"

    def lay_out(figure: Figure) -> None:
        axes = figure.add_subplot()
        _draw_estimates(axes, reply.parameter_names[shown], parameters[shown], intervals)
        axes.axvline(0, **EXACT)
        axes.set(title=title, xlabel=plain(quantity, 60))
        if count > MOST_LABELS:
            add_note(axes, f"the first {MOST_LABELS} of {count:,}")

    return lay_out


def selection_errors(reply: SelectResponse) -> Layout:
    """Return the layout of each candidate's cross-validated error, with the best one marked."""
    labels = [candidate.label for candidate in reply.candidates]
    scores = [(candidate.cv_rmse, candidate.cv_standard_error) for candidate in reply.candidates]
    rmse, errors = np.array(scores, dtype=float).T
    intervals = np.column_stack([rmse - errors, rmse + errors])

    def lay_out(figure: Figure) -> None:
        axes = figure.add_subplot()
        _draw_estimates(axes, labels, rmse, intervals, always_named=reply.best or 0)
        if reply.best is not None:
            axes.axvline(rmse[reply.best], **EXACT)
            axes.plot(rmse[reply.best], reply.best, "o", color=RED, markersize=8)
        axes.set_title(f"Cross-validation in {reply.folds:,} folds")
        axes.set_xlabel(plain(f"RMSE of {reply.target}, ± one standard error", 60))

    return lay_out


def _draw_estimates(
    axes: Axes, names: list[str], values: Array, intervals: Array, always_named: int = 0
) -> None:
    """Draw named values one above another, with intervals (names, 2) that may be NaN."""
    places = np.arange(len(names))
    axes.hlines(places, *intervals.T, color=MUTED, linewidth=1.4)
    axes.plot(values, places, "o", color=BLUE, markersize=6 if len(names) <= MOST_LABELS else 3.5)
    beside_axis = axes.get_yaxis_transform()
    for place in np.flatnonzero(np.isnan(values)).tolist():
        axes.text(0.01, place, "no finite value", transform=beside_axis, va="center", color=MUTED)
    stride = -(-len(names) // MOST_LABELS)
    named = places[always_named % stride :: stride]
    labels = [plain(names[place]) for place in named]
    axes.set_yticks(named, labels, fontsize=9.5 if len(named) <= 24 else 7.5)
    axes.set_ylim(len(names) - 0.4, -0.6)


def _residuals(regression: Regression, influence: Influence) -> Layout:
    """Choose a sample of the rows that have any weight, and all those that stand out."""
    data = regression.problem.data
    rows = np.flatnonzero(data.weigh(np.ones(data.rows)))
    shown = rows
    if len(rows) > SAMPLE_ROWS:
        shown = np.random.default_rng(0).choice(rows, SAMPLE_ROWS, replace=False)
        for values in (influence.residual, influence.leverage, influence.cooks_distance):
            greatest = np.argpartition(-np.abs(values[rows]), EXTREME_ROWS)[:EXTREME_ROWS]
            shown = np.union1d(shown, rows[greatest])
    return partial(
        _draw_residuals,
        target=regression.source.target,
        note=f"{len(shown):,} of {len(rows):,}" if len(shown) < len(rows) else "",
        row_numbers=regression.row_numbers[shown],
        shown=Influence(*(values[shown] for values in influence)),
        quantiles=_quantiles(influence.standardized[rows]),
    )


def _quantiles(residuals: Array) -> tuple[Array, Array]:
    """Return the normal quantiles and the residuals of a Q-Q plot, with all of both tails."""
    ordered = np.sort(residuals[np.isfinite(residuals)])
    ranks = np.arange(len(ordered))
    in_tail = np.minimum(ranks, ranks[::-1]) < SAMPLE_ROWS // 5
    ranks = ranks[in_tail | (ranks % (len(ranks) // SAMPLE_ROWS + 1) == 0)]
    shares = (ranks + 1) / (len(ordered) + 1)
    return np.array(list(map(NormalDist().inv_cdf, shares))), ordered[ranks]


def _draw_residuals(
    figure: Figure,
    target: str,
    note: str,
    row_numbers: Indices,
    shown: Influence,
    quantiles: tuple[Array, Array],
) -> None:
    expected, observed = quantiles
    has_errors = bool(observed.size)  # Without standard errors, only the first panel is defined.
    axes = figure.add_subplot(1, 3 if has_errors else 1, 1)
    window = Window([Span.around(shown.fitted), Span.around(shown.residual, 0)])
    window.apply(axes, f"fitted {plain(target, 28)}", "residual")
    _draw_dots(axes, *window.place(shown.fitted, shown.residual))
    axes.axhline(0, **EXACT)
    axes.locator_params(axis="x", nbins=5)
    axes.set_title("Against the fit")
    add_note(axes, note)
    if not has_errors:
        return

    axes = figure.add_subplot(1, 3, 2)
    _draw_dots(axes, expected, observed)
    axes.plot(expected[[0, -1]], expected[[0, -1]], **EXACT)
    axes.set(title="Normal Q-Q", xlabel="normal quantile", ylabel="standardized residual")

    axes = figure.add_subplot(1, 3, 3)
    _draw_dots(axes, shown.leverage, shown.standardized)
    axes.axhline(0, **EXACT)
    axes.set(title="Influence", xlabel="leverage", ylabel="standardized residual")
    axes.margins(x=0.12, y=0.1)
    axes.locator_params(axis="x", nbins=5)
    add_note(axes, "greatest Cook's distance")
    for row in np.argsort(-shown.cooks_distance)[:NAMED_ROWS]:
        point = shown.leverage[row], shown.standardized[row]
        axes.plot(*point, "o", color=RED, markersize=5)
        label = axes.annotate(f"row {row_numbers[row]:,}", point, (0, 5), "data", "offset points")
        label.set(ha="center", fontsize=8.5, color=RED)


def _draw_dots(axes: Axes, x: Array, y: Array) -> None:
    (dots,) = axes.plot(x, y, "o", markersize=5, alpha=0.8, mew=0, color=BLUE)
    if len(x) > 300:
        dots.set(markersize=3, alpha=0.45)
