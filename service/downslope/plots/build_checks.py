"""From a fit or a selection to the arrays of the pictures in `checks`."""

import numpy as np

from downslope.errors import InvalidInputError
from downslope.fitting.regression import Regression
from downslope.fitting.statistics import row_influence
from downslope.inference.robust import Influence
from downslope.plots.checks import MOST_LABELS, Estimates, ResidualPanels
from downslope.schemas.replies import Baseline
from downslope.schemas.selection import SelectResponse

SAMPLE_ROWS, EXTREME_ROWS = 1500, 30


def check_of(
    kind: str, prepared: Regression, reply: Baseline, level: float
) -> ResidualPanels | Estimates:
    parameters = reply.closed_form.parameters
    if parameters is None or prepared.finite_fit is None:
        raise InvalidInputError(
            f"There is no optimum, and so there are no {kind}.",
            code="undefined_statistic",
            remedy="Set model.l2.",
        )
    if kind == "residuals":
        return _residuals(prepared, row_influence(prepared, prepared.finite_fit))
    # The intercept is in other units than the rest, and would dwarf them.
    first, names = int(prepared.source.features.intercept), reply.parameter_names
    shown = slice(first, first + MOST_LABELS)
    intervals = reply.closed_form.confidence_intervals[shown]
    return Estimates(
        "Coefficients"
        + (f", with {100 * level:g}% intervals" if np.isfinite(intervals).any() else ""),
        f"coefficient, for {prepared.source.target}",
        names[shown],
        parameters[shown],
        intervals,
        mark=0.0,
        note=f"the first {MOST_LABELS} of {len(names) - first:,}"
        if len(names) > shown.stop
        else "",
    )


def _residuals(prepared: Regression, found: Influence) -> ResidualPanels:
    """A sample of the rows that have any weight, and all those that stand out."""
    design = prepared.problem.data
    rows = np.arange(design.rows)
    rows = rows if design.weights is None else rows[design.weights > 0]
    chosen = [np.random.default_rng(0).choice(rows, min(SAMPLE_ROWS, len(rows)), replace=False)]
    if len(rows) > SAMPLE_ROWS:
        sizes = (
            np.abs(each[rows]) for each in (found.residual, found.leverage, found.cooks_distance)
        )
        chosen += [rows[np.argpartition(-each, EXTREME_ROWS)[:EXTREME_ROWS]] for each in sizes]
    shown, ordered = np.unique(np.concatenate(chosen)), np.sort(found.standardized[rows])
    ordered = ordered[np.isfinite(ordered)]
    ranks = np.arange(len(ordered))
    ranks = ranks[
        (np.minimum(ranks, ranks[::-1]) < SAMPLE_ROWS // 5)
        | (ranks % (len(ranks) // SAMPLE_ROWS + 1) == 0)
    ]
    return ResidualPanels(
        prepared.source.target,
        len(rows),
        prepared.row_numbers[shown],
        quantiles=np.array([(ranks + 1) / (len(ordered) + 1), ordered[ranks]]),
        **{name: values[shown] for name, values in found._asdict().items()},
    )


def check_of_selection(reply: SelectResponse) -> Estimates:
    values, errors = np.array(
        [(each.cv_rmse, each.cv_standard_error) for each in reply.candidates], dtype=float
    ).T
    return Estimates(
        f"Cross-validation in {reply.folds:,} folds",
        f"RMSE of {reply.target}, ± one standard error",
        [each.label for each in reply.candidates],
        values,
        np.column_stack([values - errors, values + errors]),
        mark=np.nan if reply.best is None else values[reply.best],
        best=reply.best,
    )
