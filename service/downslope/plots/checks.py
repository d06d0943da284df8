"""Pictures of the optimum itself, whatever the runs did: its residuals, its coefficients, and rival models."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from downslope.arrays import Array, Indices
from downslope.plots.lettering import plain
from downslope.plots.style import EXACT, MUTED, OKABE_ITO, add_note

NAMED_ROWS = 3
MOST_LABELS = 40
_BLUE, _RED = OKABE_ITO[:2]


def _dots(axes: Axes, x: Array, y: Array) -> None:
    size, alpha = (5, 0.8) if len(x) <= 300 else (3, 0.45)
    axes.plot(x, y, "o", markersize=size, alpha=alpha, mew=0, color=_BLUE)


@dataclass(frozen=True, eq=False)
class ResidualPanels:
    """The arrays have one entry for each row that is shown."""

    target: str
    rows_fitted: int
    row: Indices
    fitted: Array
    residual: Array
    standardized: Array
    leverage: Array
    cooks_distance: Array
    quantiles: Array
    """(2, points): shares of all the rows, and the standardized residuals at those shares."""

    def __call__(self, figure: Figure) -> None:
        defined = bool(np.isfinite(self.standardized).any())
        first, *others = figure.subplots(1, 3 if defined else 1, squeeze=False)[0]
        _dots(first, self.fitted, self.residual)
        first.axhline(0, **EXACT)
        first.set(
            title="Against the fit", xlabel=f"fitted {plain(self.target, 28)}", ylabel="residual"
        )
        if len(self.row) < self.rows_fitted:
            add_note(first, f"{len(self.row):,} of {self.rows_fitted:,}")
        if not defined:
            return
        normal, influence = others
        expected = np.array([NormalDist().inv_cdf(share) for share in self.quantiles[0]])
        _dots(normal, expected, self.quantiles[1])
        normal.plot(expected[[0, -1]], expected[[0, -1]], **EXACT)
        normal.set(title="Normal Q-Q", xlabel="normal quantile", ylabel="standardized residual")
        _dots(influence, self.leverage, self.standardized)
        influence.axhline(0, **EXACT)
        influence.set(title="Influence", xlabel="leverage", ylabel="standardized residual")
        influence.margins(x=0.12, y=0.1)
        add_note(influence, "greatest Cook's distance")
        for at in np.argsort(-self.cooks_distance)[:NAMED_ROWS]:
            point = self.leverage[at], self.standardized[at]
            influence.plot(*point, "o", color=_RED, markersize=5)
            text = f"row {self.row[at]:,}"
            influence.annotate(
                text,
                point,
                (0, 5),
                textcoords="offset points",
                ha="center",
                fontsize=8.5,
                color=_RED,
            )


@dataclass(frozen=True, eq=False)
class Estimates:
    """Named values with their intervals, one above another."""

    title: str
    axis: str
    names: list[str]
    values: Array
    intervals: Array
    """(names, 2), with NaN where there is none."""
    mark: float
    """Where the dashed line stands."""
    best: int | None = None
    note: str = ""

    def __call__(self, figure: Figure) -> None:
        axes, places = figure.add_subplot(), np.arange(len(self.names))
        axes.hlines(places, *self.intervals.T, color=MUTED, linewidth=1.4)
        axes.plot(
            self.values,
            places,
            "o",
            color=_BLUE,
            markersize=6 if len(places) <= MOST_LABELS else 3.5,
        )
        axes.axvline(self.mark, **EXACT)
        for place in np.flatnonzero(np.isnan(self.values)).tolist():
            beside = axes.get_yaxis_transform()
            axes.text(0.01, place, "no finite value", transform=beside, va="center", color=MUTED)
        step = -(-len(places) // MOST_LABELS)
        named = places[(self.best or 0) % step :: step]
        axes.set_yticks(
            named,
            [plain(self.names[at]) for at in named],
            fontsize=9.5 if len(named) <= 24 else 7.5,
        )
        if self.best is not None:
            axes.plot(self.values[self.best], self.best, "o", color=_RED, markersize=8)
        axes.set(title=self.title, xlabel=plain(self.axis, 60), ylim=(len(places) - 0.4, -0.6))
        add_note(axes, self.note)
