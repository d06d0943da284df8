"""The part of a reply that does not depend on any run: the closed form, its statistics and the data's warnings."""

import numpy as np
from scipy.special import stdtr, stdtrit

from downslope.fitting.preparation import PreparedData
from downslope.schemas.replies import Baseline, ClosedForm, DataReport, Notice
from downslope.solvers.summary import CONVERGED_GAP
from downslope.wording import quoted_list

CONFIDENCE = 0.95


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def report_baseline(prepared: PreparedData) -> Baseline:
    source, exact, rank = prepared.source, prepared.problem.closed_form, prepared.problem.summary.rank
    errors, freedom = exact.standard_errors, exact.degrees_of_freedom
    margin = stdtrit(freedom, (1 + CONFIDENCE) / 2) * errors
    closed_form = ClosedForm(
        parameters=exact.parameters,
        cost=exact.cost,
        rank=rank,
        unique=rank == len(exact.parameters),
        r_squared=defined(exact.r_squared),
        residual_sd=defined(exact.residual_sd),
        standard_errors=errors,
        p_values=2 * stdtr(freedom, -np.abs(exact.parameters / errors)),
        confidence_intervals=np.column_stack([exact.parameters - margin, exact.parameters + margin]),
    )
    if prepared.validation is not None:
        closed_form.validation_cost = defined(float(prepared.validation.cost(exact.parameters)))
    rows = prepared.problem.design.rows
    data = DataReport(
        target=source.target,
        rows_used=rows,
        rows_dropped=source.rows_dropped,
        rows_held_out=source.rows - rows,
        columns_left_out=list(source.left_out),
    )
    warnings = [*source.notices, *([] if closed_form.unique else [_rank_notice(prepared)])]
    if prepared.problem.summary.rounding_gap(exact.parameters) > CONVERGED_GAP:
        warnings.append(_precision_notice(prepared))
    return Baseline(
        parameter_names=source.features.parameter_names, closed_form=closed_form, data=data, warnings=warnings
    )


def _precision_notice(prepared: PreparedData) -> Notice:
    summary, exact, names = (
        prepared.problem.summary,
        prepared.problem.closed_form,
        prepared.source.features.parameter_names,
    )
    shifts = summary.rounding(exact.parameters)
    large = [name for name, shift in zip(names, shifts, strict=True) if shift > shifts.max() / 100]
    return Notice(
        code="precision_lost",
        message=f"The data lie so far from zero that the last digit of {quoted_list(large)} moves predictions by about "
        f"{shifts.sum() * summary.standardization.y_scale:.2g}. Written as floats, even the exact parameters can have "
        f"a relative cost gap of {summary.rounding_gap(exact.parameters):.2g}; costs and converged are from before "
        "that rounding. Subtract a typical value from those features and from y, and fit an intercept.",
    )


def _rank_notice(prepared: PreparedData) -> Notice:
    problem, names = prepared.problem, prepared.source.features.parameter_names
    rows, first = problem.design.rows, int(problem.design.intercept)
    # A column that lies wholly in the null space does not vary; the others depend on each other.
    alone = np.linalg.norm(problem.summary.null, axis=0) > 1 - 1e-9
    free = list(zip(names, alone, problem.closed_form.free, strict=True))[first:]
    constant = [name for name, is_alone, _ in free if is_alone]
    dependent = [name for name, is_alone, is_free in free if is_free and not is_alone]
    causes = [f"there are {len(names):,} parameters and only {rows:,} rows"] if rows < len(names) else []
    if constant:
        causes.append(f"{quoted_list(constant)} {'is' if len(constant) == 1 else 'are'} constant")
    if dependent:
        causes.append(f"{quoted_list(dependent)} can be made from each other{' and a constant' * first}")
    powers = (
        " Powers of a feature that lies far from zero, such as a year, are too alike for floats to tell apart, and the "
        "fit is then worse than it could be: subtract a typical value from that feature."
    )
    return Notice(
        code="rank_deficient",
        message=f"The optimum is not unique (rank {problem.summary.rank:,} of {len(names):,}): {'; '.join(causes)}. "
        "The closed form is the optimum of least norm in standardised coordinates, and those coefficients mean nothing "
        f"one by one. Leave out {len(names) - problem.summary.rank:,} of those features, or set model.l2."
        + powers
        * any(power > 1 and is_free for power, (_, _, is_free) in zip(problem.design.powers, free, strict=False)),
    )
