"""The part of a reply that depends on no run: the optimum, its statistics and its warnings."""

import math
from itertools import groupby

import numpy as np

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.features.powers import carried_degree
from downslope.fitting.regression import Regression
from downslope.glm.data import Data
from downslope.glm.families import Squared
from downslope.glm.matrix import Matrix
from downslope.glm.optimum import CONVERGED_GAP
from downslope.glm.problem import Problem
from downslope.inference.distributions import critical_value, t_tails
from downslope.inference.likelihood import Criteria
from downslope.inference.metrics import held_out_errors
from downslope.schemas.inference import Inference
from downslope.schemas.replies import ClosedForm, DataReport, Notice, OptimumReport
from downslope.wording import counted, quoted, quoted_list

NOISE_OVER_ROUNDING = 1e3
"""The noise in the data must be this many times the rounding of a column to floats."""
VANISHED_LOSS = 1e-6
NAMED_SHARE = 0.01
"""A warning about separation names the columns with at least this share in its direction."""


def defined(value: float) -> float | None:
    """Return a number as a reply has it, which is None unless it is finite."""
    if math.isfinite(value):
        return float(value)
    return None


def report_optimum(regression: Regression) -> OptimumReport:
    """Find the optimum and report it. Refuses data whose optimum floats cannot hold."""
    _check_digits(regression)
    _check_uncentred(regression)
    _check_powers(regression)
    statistics = regression.statistics
    return OptimumReport(
        parameter_names=regression.parameter_names,
        model=regression.model,
        closed_form=_closed_form(regression),
        inference=Inference(covariance=statistics.kind, level=regression.inference.level),
        data=_data_report(regression),
        warnings=[*regression.source.notices, *statistics.notices, *_warnings(regression)],
    )


def _data_report(regression: Regression) -> DataReport:
    source = regression.source
    rows = regression.problem.data.rows
    categories = (each for each in source.features.encoding.variables if each.levels)
    report = DataReport(
        target=source.target,
        rows_used=rows,
        rows_dropped=source.rows_dropped,
        rows_held_out=source.rows - rows,
        columns_left_out=list(source.left_out),
        baseline_levels={each.name: each.levels[0] for each in categories if each.baselines},
    )
    if source.classes:
        report.classes = list(source.classes)
    return report


def _closed_form(regression: Regression) -> ClosedForm:
    """Return the optimum and its statistics.

    The cost and R² are those of all rows, as a run's are. The rest leaves out the rows that are
    predicted perfectly.
    """
    problem = regression.problem
    optimum = problem.optimum
    fit = regression.finite_fit
    statistics = regression.statistics
    likelihood = statistics.likelihood
    errors = statistics.standard_errors
    parameters = fit.parameters if fit else np.full(len(errors), np.nan)

    criteria = Criteria()
    if likelihood and statistics.covariance:
        criteria = likelihood.criteria(statistics.covariance, errors)
    t_values = parameters / errors
    margins = critical_value(1 - regression.inference.level, statistics.freedom) * errors
    closed_form = ClosedForm(
        parameters=fit and parameters,
        cost=optimum.cost,
        found_by=optimum.found_by,
        certified_gap=defined(optimum.certified_gap),
        rank=len(errors) - (fit.problem if fit else problem).matrix_factorization.null.dimension,
        unique=optimum.is_unique,
        r_squared=defined(1 - problem.unexplained(optimum.scaled_loss)),
        residual_sd=likelihood and defined(likelihood.residual_sd),
        standard_errors=errors,
        t_values=t_values,
        p_values=t_tails(t_values, statistics.freedom),
        confidence_intervals=parameters[:, None] + margins[:, None] * (-1.0, 1.0),
        degrees_of_freedom=likelihood and likelihood.freedom,
        **{name: defined(value) for name, value in zip(criteria._fields, criteria, strict=True)},
    )
    if likelihood:
        closed_form.dispersion = defined(likelihood.reported_dispersion)
    if statistics.clusters:
        closed_form.clusters = statistics.clusters
    if fit and fit.rows_set_aside:
        closed_form.rows_set_aside = fit.rows_set_aside
    if regression.held_out:
        cost, rmse, r_squared = _held_out_figures(regression, regression.held_out)
        closed_form.validation_cost = defined(cost)
        closed_form.validation_rmse = defined(rmse)
        closed_form.validation_r_squared = defined(r_squared)
    return closed_form


def _held_out_figures(regression: Regression, held_out: Problem) -> tuple[float, float, float]:
    """Return the optimum's mean loss, RMSE and R² on the rows that were held out."""
    fit = regression.finite_fit
    if fit is None:
        return math.nan, math.nan, math.nan
    # Under separation these are where the search stopped, and predict as the limit does.
    parameters = regression.problem.optimum.parameters
    rmse, r_squared = held_out_errors(held_out.data, held_out.family, parameters)

    def growing_losses(block: Data) -> Array:
        losses = held_out.family.loss(block.predictor(parameters), block.y)
        return losses * fit.diverges(block.matrix)

    if fit.rows_set_aside and held_out.data.blocks.mean(growing_losses) > VANISHED_LOSS:
        return math.nan, rmse, math.nan
    return float(held_out.costs(parameters)), rmse, r_squared


def _warnings(regression: Regression) -> list[Notice]:
    problem = regression.problem
    optimum = problem.optimum
    warnings = []
    if optimum.escape is not None:
        warnings.append(_separation_notice(regression, optimum.escape))
    if (
        regression.finite_fit
        and optimum.ties.dimension
        and problem.matrix_factorization.null.dimension
    ):
        warnings.append(_rank_notice(regression))
    is_proved = optimum.found_by == "least_squares" or optimum.certified_gap <= CONVERGED_GAP
    if optimum.exists and not is_proved:
        message = (
            "Floats cannot prove that the closed form is the optimum, so the gaps that are "
            "measured from it may be wrong too. If some features are nearly collinear, leave one "
            "of them out, or raise model.l2."
        )
        warnings.append(Notice(code="unproved_optimum", message=message))
    return warnings


def _rank_notice(regression: Regression) -> Notice:
    problem = regression.problem
    names = regression.parameter_names
    null = problem.matrix_factorization.null
    intercept = problem.data.matrix.intercept
    # A column that lies wholly in the null space does not vary. The others depend on each other.
    is_constant = null.axis_lengths() > 1 - 1e-9
    features = range(intercept, len(names))
    constant = [names[at] for at in features if is_constant[at]]
    dependent = [names[at] for at in features if problem.optimum.free[at] and not is_constant[at]]

    causes = []
    if problem.data.is_wide:
        rows = counted(problem.data.rows, "row")
        causes.append(f"there are {len(names):,} parameters and only {rows}")
    if constant:
        verb = "is" if len(constant) == 1 else "are"
        causes.append(f"{quoted_list(constant)} {verb} constant")
    if dependent:
        causes.append(f"{quoted_list(dependent)} can be made from each other")
        if intercept:
            causes[-1] += " and a constant"
    return Notice(
        code="rank_deficient",
        message=f"The optimum is not unique (rank {len(names) - null.dimension:,} of "
        f"{len(names):,}): {'; '.join(causes)}. The closed form is the optimum of least norm in "
        "standardised coordinates, and those coefficients mean nothing one by one. "
        f"Leave out {null.dimension:,} of those features, or set model.l2.",
    )


def _separation_notice(regression: Regression, escape: Array) -> Notice:
    """Say that there is no optimum, since the cost falls for ever in the direction `escape`."""
    problem = regression.problem
    fit = regression.finite_fit
    shares = np.abs(escape)
    shares[: problem.data.matrix.intercept] = 0.0
    involved = np.flatnonzero(shares >= NAMED_SHARE * shares.max())
    if fit is None:
        cause = _separating_columns(regression, involved[np.argsort(-shares[involved])].tolist())
        reason = (
            f"{cause}, so the cost keeps falling as the parameters grow, "
            "and there is no finite optimum."
        )
        remedy = "leave that out of the features"
    else:
        unbounded = [regression.parameter_names[at] for at in np.flatnonzero(fit.unbounded)]
        reason = (
            f"There is no finite optimum for {quoted_list(unbounded)}, because "
            f"{counted(fit.rows_set_aside, 'row')} can be predicted perfectly. The closed form is "
            f"the fit of the other {fit.problem.data.rows:,}."
        )
        remedy = "merge a rare level with another"
    # This penalty weighs about as much as one row, on the scale of the narrowest column involved.
    scale = problem.standardized.scales[involved].min()
    l2 = float(f"{scale**2 / problem.data.rows:.1g}")
    message = f"{reason} Set model.l2 to {l2:g} or so, or {remedy}."
    return Notice(code="separable", message=message, reason=reason, model_fix={"l2": l2})


def _separating_columns(regression: Regression, involved: list[int]) -> str:
    """Return a clause that names the features which leave no row to fit."""
    problem = regression.problem
    data = problem.data
    is_complete = not problem.optimum.cost
    effect = "predicts some rows perfectly"
    if is_complete and problem.family.two_classes:
        effect = "separates the two classes perfectly"

    several = "A combination of"
    if is_complete and problem.family.two_classes and data.matrix.intercept:
        ones, zeros = (problem.on(data.take(data.y == y)).moments.ranges for y in (1, 0))
        splitting = np.flatnonzero((ones[0] > zeros[1]) | (ones[1] < zeros[0])) + 1
        if splitting.size:
            involved = splitting.tolist()
            several = "Each of"
    names = quoted_list([regression.parameter_names[at] for at in involved])
    if len(involved) > 1:
        return f"{several} {names} {effect}"
    return f"{names} {effect}"


def _check_digits(regression: Regression) -> None:
    """Refuse a column whose rounding on its way into floats is not dwarfed by the data's noise."""
    problem = regression.problem
    for name, floats_spanned in regression.source.coarse:
        unexplained = min(1.0, problem.optimum.scaled_cost / (problem.constant_cost or 0.5))
        if floats_spanned * math.sqrt(unexplained) < NOISE_OVER_ROUNDING:
            raise InvalidInputError(
                f"The values of {quoted(name)} differ only in their last digits, and a float, "
                "which holds about 16, has rounded those.",
                "/dataset",
                code="too_many_digits",
                remedy="Subtract the first value from all of them, in whole numbers, before "
                "sending them.",
            )


def _check_uncentred(regression: Regression) -> None:
    """Refuse a penalised fit that needs its columns centred, which would change the penalty."""
    uncentred = regression.source.uncentred
    optimum = regression.problem.optimum
    if not uncentred or not (optimum.free.any() or optimum.rounding_gap > CONVERGED_GAP):
        return
    penalties = [name for name in ("l2", "l1") if getattr(regression.model, name)]
    raise InvalidInputError(
        f"Floats cannot hold a penalised fit to {quoted_list(uncentred)}, so far from zero, and "
        f"centring would change what {penalties[0]} penalises.",
        f"/model/{penalties[0]}",
        code="beyond_floats",
        remedy=f"Subtract a typical value first, or set model.{' and '.join(penalties)} to 0.",
        fix={"model": dict.fromkeys(penalties, 0)},
    )


def _check_powers(regression: Regression) -> None:
    """Refuse a `degree` whose powers floats cannot tell apart, though the data could."""
    features = regression.source.features
    data = regression.problem.data
    if features.plain or features.encoding.derived:
        return
    free = regression.problem.optimum.free[features.intercept :]
    places = range(len(features.terms))
    for feature, group in groupby(places, key=lambda at: features.terms[at][0].feature):
        first, *higher = group
        if not free[higher].any():
            continue
        powers = data.matrix.groups[0][:, first : higher[-1] + 1]
        values = powers[data.weigh(np.ones(data.rows)) > 0, 0]
        carried = carried_degree(values, powers.shape[1], features.intercept)
        degree = _distinguishable_degree(data, powers[:, :carried])
        if degree < carried:
            raise InvalidInputError(
                f"Past the power {degree}, floats cannot tell the powers of "
                f"{quoted(features.encoding.feature_names[feature])} apart.",
                "/model/degree",
                code="beyond_floats",
                remedy=f"Set model.degree to {max(degree, 1)} or less.",
                fix={"model": {"degree": max(degree, 1)}},
            )


def _distinguishable_degree(data: Data, powers: Array) -> int:
    """Return how many of a column's ascending powers are independent in floating point."""
    degree = int(powers.shape[1])
    while degree > 1:
        matrix = Matrix((powers[:, :degree],), data.matrix.intercept)
        nullity = Problem(
            Data(matrix, data.y, data.weights), Squared()
        ).matrix_factorization.null.dimension
        if not nullity:
            break
        degree -= nullity
    return degree
