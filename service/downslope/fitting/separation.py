"""Saying that no optimum exists, which columns are the cause, and what to do."""

import numpy as np

from downslope.features.terms import columns_of
from downslope.fitting.preparation import PreparedData
from downslope.schemas.replies import Notice
from downslope.solvers.arrays import Array
from downslope.solvers.design import Design
from downslope.wording import counted, quoted_list

SHARE_NAMED = 0.01


def separation_notice(prepared: PreparedData) -> Notice:
    problem = prepared.problem
    design = problem.design
    names = prepared.source.features.parameter_names
    fit = prepared.finite_fit
    parts = problem.closed_form.separating
    assert parts is not None
    first = int(design.intercept)
    involved = parts >= SHARE_NAMED * parts[first:].max()
    if fit is None:
        reason = (
            f"{_cause(prepared, parts[first:])}, so the cost keeps falling as the parameters grow, "
            "and there is no finite optimum."
        )
        remedy = "leave that out of the features"
    else:
        unbounded = [name for name, flag in zip(names, fit.unbounded, strict=True) if flag]
        count = design.rows - fit.problem.design.rows
        reason = (
            f"There is no finite optimum for {quoted_list(unbounded)}, because "
            f"{counted(count, 'row')} can be predicted perfectly. The closed form is the fit of "
            f"the other {fit.problem.design.rows:,}."
        )
        remedy = "merge a rare level with another"
    # Worth about one row, on the scale of the narrowest column involved.
    scale = problem.summary.standardization.scale[first:][involved[first:]].min()
    l2 = float(f"{scale**2 / design.rows:.1g}")
    return Notice(
        code="separable",
        message=f"{reason} Set model.l2 to {l2:g} or so, or {remedy}.",
        reason=reason,
        model_fix={"l2": l2},
    )


def _cause(prepared: PreparedData, parts: Array) -> str:
    """Return a clause that names the features which leave no row to fit."""
    design = prepared.problem.design
    names = prepared.source.features.parameter_names[design.intercept :]
    complete = not prepared.problem.closed_form.cost
    alone = [
        name
        for name, column in zip(names, columns_of(design.blocks), strict=True)
        if complete and _splits(design, column)
    ]
    together = [names[at] for at in np.argsort(-parts) if parts[at] >= SHARE_NAMED * parts.max()]
    cause = quoted_list(alone or together)
    if len(alone or together) > 1:
        cause = f"Each of {cause}" if alone else f"A combination of {cause}"
    if complete and design.y.any() and design.loss.escape(design.y).all():
        return f"{cause} separates the two classes perfectly"
    return f"{cause} predicts some rows perfectly"


def _splits(design: Design, column: Array) -> bool:
    counted = True if design.weights is None else design.weights > 0
    ones, zeros = column[(design.y == 1) & counted], column[(design.y == 0) & counted]
    return design.intercept and bool(ones.min() > zeros.max() or ones.max() < zeros.min())
