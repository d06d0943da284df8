"""Saying that no optimum exists, which columns are the cause, and what to do."""

import numpy as np

from downslope.features.terms import columns_of
from downslope.fitting.preparation import PreparedData
from downslope.schemas.replies import Notice
from downslope.solvers.arrays import Array
from downslope.solvers.design import Design
from downslope.wording import quoted_list

SHARE_NAMED = 0.01


def separation_notice(prepared: PreparedData) -> Notice:
    problem, first = prepared.problem, int(prepared.problem.design.intercept)
    design, exact, names = (
        problem.design,
        problem.closed_form,
        prepared.source.features.parameter_names[first:],
    )
    assert exact.separating is not None
    parts, complete = exact.separating[first:], design.loss.name == "logistic" and not exact.cost
    alone = [
        name
        for name, column in zip(names, columns_of(design.blocks), strict=True)
        if complete and _splits(design, column)
    ]
    together = [names[at] for at in np.argsort(-parts) if parts[at] >= SHARE_NAMED * parts.max()]
    cause = quoted_list(alone or together)
    if len(alone or together) > 1:
        cause = f"Each of {cause}" if alone else f"A combination of {cause}"
    if complete:
        effect = "separates the two classes perfectly"
    else:
        effect = "picks out rows that " + (
            "are all in one class" if design.loss.name == "logistic" else "all count 0"
        )
    # Worth about one row, on the scale of the narrowest column involved.
    scale = problem.summary.standardization.scale[first:][parts >= SHARE_NAMED * parts.max()].min()
    l2 = float(f"{scale**2 / design.rows:.1g}")
    reason = f"{cause} {effect}, so the cost keeps falling as the parameters grow, and there is no finite optimum."
    return Notice(
        code="separable",
        message=f"{reason} Set model.l2 to {l2:g} or so, or leave that out of the features.",
        reason=reason,
        model_fix={"l2": l2},
    )


def _splits(design: Design, column: Array) -> bool:
    counted = True if design.weights is None else design.weights > 0
    ones, zeros = column[(design.y == 1) & counted], column[(design.y == 0) & counted]
    return design.intercept and bool(ones.min() > zeros.max() or ones.max() < zeros.min())
