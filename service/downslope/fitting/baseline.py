"""The part of a reply that does not depend on any run: the closed form, its statistics and the data's warnings."""

import math
from itertools import groupby

import numpy as np

from downslope.errors import InvalidInputError
from downslope.features.powers import carried_degree
from downslope.fitting.inference import statistics
from downslope.fitting.preparation import PreparedData
from downslope.fitting.separation import separation_notice
from downslope.inference.goodness import Goodness, goodness, held_out_errors
from downslope.inference.separation import FiniteFit
from downslope.inference.student import both_tails, critical_value
from downslope.schemas.inference import Inference
from downslope.schemas.replies import Baseline, ClosedForm, DataReport, Notice
from downslope.solvers.design import Design
from downslope.solvers.summary import CONVERGED_GAP, summarize
from downslope.wording import counted, quoted, quoted_list

NOISE_OVER_ROUNDING = 1e3
VANISHED_LOSS = 1e-6


def defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def report_baseline(prepared: PreparedData) -> Baseline:
    _check_digits(prepared)
    _check_powers(prepared)
    source = prepared.source
    exact = prepared.problem.closed_form
    exists = exact.separating is None
    found = statistics(prepared)
    rows = prepared.problem.design.rows
    data = DataReport(
        target=source.target,
        rows_used=rows,
        rows_dropped=source.rows_dropped,
        rows_held_out=source.rows - rows,
        columns_left_out=list(source.left_out),
        baseline_levels={
            each.name: each.levels[0]
            for each in source.features.encoding.variables
            if each.levels and each.baselines
        },
    )
    if source.classes:
        data.classes = list(source.classes)
    warnings = [*source.notices, *found.notices]
    if not exists:
        warnings.append(separation_notice(prepared))
    rank = prepared.problem.summary.rank
    if prepared.finite_fit is not None and len(exact.null) and rank < len(exact.parameters):
        warnings.append(_rank_notice(prepared))
    if exists and exact.found_by != "least_squares" and not exact.certified_gap <= CONVERGED_GAP:
        message = (
            "Floats cannot prove that the closed form is the optimum, so the gaps that are measured from it may be "
            "wrong too. If some features are nearly collinear, leave one of them out, or raise model.l2."
        )
        warnings.append(Notice(code="unproved_optimum", message=message))
    return Baseline(
        parameter_names=source.features.parameter_names,
        model=prepared.model,
        closed_form=_closed_form(prepared),
        inference=Inference(covariance=found.kind, level=prepared.inference.level),
        data=data,
        warnings=warnings,
    )


def _closed_form(prepared: PreparedData) -> ClosedForm:
    """Return the optimum and its statistics.

    The cost and R² are those of all rows, as a run's are. The rest leaves out the rows that are
    predicted perfectly.
    """
    whole = prepared.problem
    exact = whole.closed_form
    fit = prepared.finite_fit
    found = statistics(prepared)
    parameters = np.full(len(exact.parameters), np.nan)
    errors = parameters
    freedom = math.inf
    figures = Goodness()
    if fit is not None:
        parameters = fit.parameters
        figures = goodness(fit.problem, found.covariance)
        if found.covariance is not None:
            errors = found.covariance.reported(fit.problem)
            freedom = found.covariance.freedom
    margins = critical_value(1 - prepared.inference.level, freedom) * errors
    t_values = parameters / errors
    closed_form = ClosedForm(
        parameters=None if fit is None else parameters,
        cost=exact.cost,
        found_by=exact.found_by,
        certified_gap=defined(exact.certified_gap),
        rank=(whole if fit is None else fit.problem).summary.rank,
        unique=exact.separating is None and not len(exact.null),
        r_squared=defined(exact.r_squared),
        residual_sd=defined(exact.residual_sd),
        standard_errors=errors,
        t_values=t_values,
        p_values=both_tails(t_values, freedom),
        confidence_intervals=parameters[:, None] + margins[:, None] * (-1.0, 1.0),
        degrees_of_freedom=figures.degrees_of_freedom,
        adjusted_r_squared=defined(figures.adjusted_r_squared),
        f_statistic=defined(figures.f_statistic),
        f_p_value=defined(figures.f_p_value),
        aic=defined(figures.aic),
        bic=defined(figures.bic),
    )
    if found.covariance is not None:
        closed_form.dispersion = defined(found.dispersion)
    if found.clusters:
        closed_form.clusters = found.clusters
    if fit is not None and fit.problem is not whole:
        closed_form.rows_set_aside = whole.design.rows - fit.problem.design.rows
    if prepared.held_out is not None:
        cost, rmse, r_squared = _held_out_figures(prepared, fit)
        closed_form.validation_cost = defined(cost)
        closed_form.validation_rmse = defined(rmse)
        closed_form.validation_r_squared = defined(r_squared)
    return closed_form


def _held_out_figures(prepared: PreparedData, fit: FiniteFit | None) -> tuple[float, float, float]:
    """Return the mean loss, the RMSE and R² of the rows that were held out."""
    rows = prepared.held_out
    if fit is None or rows is None or prepared.validation_cost is None:
        return math.nan, math.nan, math.nan
    # Under separation these are where the search stopped, and predict as the limit does.
    parameters = prepared.problem.closed_form.parameters
    rmse, r_squared = held_out_errors(rows, parameters)
    if fit.problem is not prepared.problem:
        losses = rows.loss.value(rows.predict(parameters), rows.y)
        if rows.mean(losses * fit.diverges(rows)) > VANISHED_LOSS:  # It grows without a limit.
            return math.nan, rmse, math.nan
    return float(prepared.validation_cost(parameters)), rmse, r_squared


def _check_digits(prepared: PreparedData) -> None:
    """Refuse a column whose rounding on its way into floats is not dwarfed by the noise in the data."""
    summary = prepared.problem.summary
    for name, steps in prepared.source.coarse:
        if (
            steps * math.sqrt(min(1.0, 2 * summary.optimal_cost / (summary.y_variance or 1.0)))
            < NOISE_OVER_ROUNDING
        ):
            raise InvalidInputError(
                f"The values of {quoted(name)} differ only in their last digits, and a float, which holds about 16, "
                "has rounded those.",
                "/dataset",
                code="too_many_digits",
                remedy="Subtract the first value from all of them, in whole numbers, before sending them.",
            )


def _check_powers(prepared: PreparedData) -> None:
    """Refuse a polynomial that floats cannot hold and that no centre could mend, whose fit would not be the optimum."""
    source, design, exact = prepared.source, prepared.problem.design, prepared.problem.closed_form
    if source.uncentred and (
        exact.free.any() or prepared.problem.summary.rounding_gap(exact.parameters) > CONVERGED_GAP
    ):
        penalties = [name for name, value in (("l2", design.l2), ("l1", design.l1)) if value]
        raise InvalidInputError(
            f"Floats cannot hold a penalised fit to {quoted_list(source.uncentred)}, so far from zero, and centring "
            f"would change what {penalties[0]} penalises.",
            f"/model/{penalties[0]}",
            code="beyond_floats",
            remedy=f"Subtract a typical value first, or set model.{' and '.join(penalties)} to 0.",
            fix={"model": dict.fromkeys(penalties, 0)},
        )
    if source.features.plain or source.features.encoding.derived or not exact.free.any():
        return
    rows = slice(None) if design.weights is None else design.weights > 0
    terms, free = source.features.terms, exact.free[design.intercept :]
    for feature, group in groupby(range(len(terms)), key=lambda at: terms[at][0].feature):
        first, *others = group
        if not (others and free[others].any()):
            continue
        powers = design.blocks[0][:, first : others[-1] + 1]
        degree = carried = carried_degree(powers[rows, 0], powers.shape[1], design.intercept)
        while degree > 1:
            alone = Design((powers[:, :degree],), design.y, design.weights, design.intercept)
            if (rank := summarize(alone).rank) == alone.parameters:
                break
            degree = rank - design.intercept
        if degree < carried:
            raise InvalidInputError(
                f"Past the power {degree}, floats cannot tell the powers of "
                f"{quoted(source.features.encoding.feature_names[feature])} apart.",
                "/model/degree",
                code="beyond_floats",
                remedy=f"Set model.degree to {max(degree, 1)} or less.",
                fix={"model": {"degree": max(degree, 1)}},
            )


def _rank_notice(prepared: PreparedData) -> Notice:
    problem, names = prepared.problem, prepared.source.features.parameter_names
    rows, first = problem.design.rows, int(problem.design.intercept)
    # A column that lies wholly in the null space does not vary; the others depend on each other.
    alone = np.linalg.norm(problem.summary.null, axis=0) > 1 - 1e-9
    free = list(zip(names, alone, problem.closed_form.free, strict=True))[first:]
    constant = [name for name, is_alone, _ in free if is_alone]
    dependent = [name for name, is_alone, is_free in free if is_free and not is_alone]
    causes = (
        [f"there are {len(names):,} parameters and only {counted(rows, 'row')}"]
        if rows < len(names)
        else []
    )
    if constant:
        causes.append(f"{quoted_list(constant)} {'is' if len(constant) == 1 else 'are'} constant")
    if dependent:
        causes.append(
            f"{quoted_list(dependent)} can be made from each other{' and a constant' * first}"
        )
    return Notice(
        code="rank_deficient",
        message=f"The optimum is not unique (rank {problem.summary.rank:,} of {len(names):,}): {'; '.join(causes)}. "
        "The closed form is the optimum of least norm in standardised coordinates, and those coefficients mean nothing "
        f"one by one. Leave out {len(names) - problem.summary.rank:,} of those features, or set model.l2.",
    )
