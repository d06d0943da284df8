"""From the summary of least squares to that of another loss or penalty: its optimum, and its bowl there."""

from dataclasses import replace

import numpy as np

from downslope import control
from downslope.solvers import active_set, line_search, reference
from downslope.solvers.arrays import EPSILON, Array
from downslope.solvers.closed_form import NEGLIGIBLE, ClosedForm, FoundBy, free_directions
from downslope.solvers.design import Design
from downslope.solvers.losses import Huber
from downslope.solvers.reference import Optimum
from downslope.solvers.summary import CUBE_SECONDS, NEARLY_EXACT, Summary, summarize

HUBER_SPREADS = 1.345 / 0.6744897501960817
"""δ over the median absolute residual. With normal noise, the fit is then 95% as efficient as least squares."""
LEAST_DELTA = 1e-3
"""Relative to the δ of a constant fit. Where most rows fit exactly, δ would otherwise shrink for ever."""
DELTA_ROWS, DELTA_ROUNDS = 10_000, 30
FLAT = 1e-12


def find(design: Design, summary: Summary) -> tuple[Summary, ClosedForm]:
    loss = design.loss
    if loss.name != "squared":
        summary = _about_the_best_constant(design, summary)
    scaling, unit = summary.standardization, summary.standardization.y_scale
    l1 = design.l1 / scaling.scale / unit
    l1[: design.intercept] = 0.0
    found_by: FoundBy
    if loss.name == "squared":
        found, found_by = reference.lasso(summary, l1), "active_set"
    else:
        found, found_by = reference.Newton(design, summary, l1).solve(), "newton"
    parameters = scaling.to_user(found.parameters) + 0.0  # No zero is negative.
    if not np.isfinite(parameters).all():
        raise OverflowError

    subgradient = np.where(
        found.parameters != 0, np.sign(found.parameters), np.clip(-found.gradient / l1, -1, 1)
    )
    subgradient[l1 == 0] = 0.0
    penalties = float(
        np.sum((summary.penalty_root * found.parameters) ** 2) / 2 + l1 @ np.abs(found.parameters)
    )
    if (
        loss.name == "squared" and found.cost < NEARLY_EXACT
    ):  # The summary's rounding would show in so small a cost.
        found = replace(
            found, cost=float(design.mean_errors(parameters[None], unit)[0][0]) / 2 + penalties
        )
    control.check(2 * CUBE_SECONDS * len(l1) ** 3)
    local, flat = _bowl_at(found, summary, loss.greatest_curvature or 1.0, rotate=not design.l2)
    free, null = free_directions(replace(summary, null=_ties(local, flat, l1, subgradient)))
    errors = np.full(len(l1), np.nan)
    if loss.linked and not (design.l2 or design.l1) and found.escape is None:
        spread = np.hypot.reduce(scaling.directions_to_user(local.inverse.T), axis=0, initial=0.0)
        errors = np.where(free, np.nan, spread / np.sqrt(design.rows * design.mean_weight))
    return local, ClosedForm(
        parameters=parameters,
        cost=found.cost * unit * unit,
        r_squared=local.explained(2 * float(found.cost - penalties)),
        residual_sd=np.nan,
        degrees_of_freedom=np.inf,
        standard_errors=errors,
        free=free,
        null=null,
        found_by=found_by,
        certified_gap=_certified_gap(design, found, local, parameters),
        subgradient=subgradient,
        separating=None
        if found.escape is None
        else np.abs(found.escape) / np.abs(found.escape).max(),
    )


def _certified_gap(design: Design, found: Optimum, local: Summary, parameters: Array) -> float:
    """The last step's bound, and what rounding can hide from that step or add to the parameters."""
    bound = found.gap_bound
    if (
        design.l1
    ):  # Those steps are damped, and so understate the fall along a direction that is nearly flat.
        flatness = float(np.sum(local.inverse**2) * max(1.0, np.sum(local.root**2, axis=0).max()))
        bound *= 1 + (reference.FLATTEST + active_set.ROUNDING) * flatness
        bound += (4 * EPSILON * (1 + np.abs(found.parameters).sum())) ** 2 * flatness
    curvature = design.mean(design.y) if design.loss.greatest_curvature is None else 1.0
    return float(bound / local.denominator + curvature * local.rounding_gap(parameters))


def _about_the_best_constant(design: Design, summary: Summary) -> Summary:
    """Put the origin at the best constant prediction, and measure costs against that one's."""
    loss, y, scaling = design.loss, design.y, summary.standardization
    if isinstance(loss, Huber):
        least, span = float(y.min()), float(np.ptp(y)) or 1.0

        def derivatives(t: float) -> tuple[float, float]:
            p = np.asarray(least + t * span)
            return design.mean(loss.slope(p, y)), span * design.mean(loss.curvature(p, y))

        best = np.asarray(
            least + span * line_search.exact(derivatives, 0.5, 1e-9 * min(loss.delta, span), 1.0)[0]
        )
        best, unit = best if np.ptp(y) else y[0], min(loss.delta, scaling.y_scale)
    else:
        best, unit = loss.link(np.asarray(design.mean(y))), 1.0
    twice_cost = 2 * design.mean(loss.value(best, y)) / unit / unit if summary.y_variance else 0.0
    centres, scales = (
        np.append(scaling.centres[:-1], best * design.intercept),
        np.append(scaling.scales[:-1], unit),
    )
    return replace(
        summary,
        standardization=replace(scaling, centres=centres, scales=scales),
        optimal_cost=twice_cost / 2,
        y_variance=twice_cost,
        y_total=twice_cost,
    )


def _bowl_at(
    found: Optimum, summary: Summary, most: float, *, rotate: bool
) -> tuple[Summary, Array]:
    """The summary with the Hessian at the optimum, and the directions in which only the loss makes the cost flat.

    Those, and all of them if there is no optimum, get `most` times the curvature of least squares.
    """
    curvatures, axes = np.linalg.eigh(found.hessian)
    flat = curvatures <= FLAT * curvatures.max(initial=0.0)
    roots = np.sqrt(np.where(flat | (found.escape is not None), most, curvatures))
    root, inverse = roots[:, None] * axes.T @ summary.root, summary.inverse @ axes / roots
    if rotate and len(root):  # Without ridge, a summary's rows are orthogonal.
        rotation = np.linalg.svd(root, full_matrices=False)[0]
        root, inverse = rotation.T @ root, inverse @ rotation
    local = replace(
        summary, root=root, inverse=inverse, target=root @ found.parameters, optimal_cost=found.cost
    )
    return local, (summary.inverse @ axes[:, flat & (found.escape is None)]).T


def _ties(summary: Summary, flat: Array, l1: Array, subgradient: Array) -> Array:
    """The directions in which the optimum can move. With l1, only parameters that are not pressed to zero can."""
    ties = np.vstack([summary.null, flat / np.linalg.norm(flat, axis=1, keepdims=True)])
    pressed = (l1 > 0) & (np.abs(subgradient) < 1 - NEGLIGIBLE)
    if not (len(ties) and pressed.any()):
        return ties
    mixes, sizes, _ = np.linalg.svd(ties[:, pressed])
    return np.asarray(mixes[:, np.count_nonzero(sizes > NEGLIGIBLE) :].T @ ties)


def robust_delta(design: Design) -> float:
    """Return Huber's δ in three digits. It is set from the residuals of its own fit, in turns.

    A lasso with many parameters shrinks its own residuals, which would shrink δ to far below the
    noise. They are therefore corrected for one degree of freedom per nonzero parameter.
    """
    most = max(DELTA_ROWS, 10 * design.parameters)
    if design.rows > most:
        counted = (
            np.arange(design.rows) if design.weights is None else np.flatnonzero(design.weights)
        )
        design = design.take(np.random.default_rng(0).permutation(counted)[:most])

    def median(values: Array) -> float:
        weights = design.weights
        return float(
            np.median(values)
            if weights is None
            else np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
        )

    summary, deviations = summarize(design), np.abs(design.y - median(design.y))
    delta = HUBER_SPREADS * (median(deviations) or design.mean(deviations)) or 1.0
    least = LEAST_DELTA * delta
    rows = design.rows if design.weights is None else int(np.count_nonzero(design.weights))
    last_change = 0.0
    for _ in range(DELTA_ROUNDS):
        parameters = find(replace(design, loss=Huber(delta)), summary)[1].parameters
        spread = median(np.abs(design.predict(parameters) - design.y))
        if design.l1:
            spread *= (rows / max(1, rows - int(np.count_nonzero(parameters)))) ** 0.5
        change = max(least, HUBER_SPREADS * spread) - delta
        delta += change
        # As parameters join and leave a lasso, δ may swing about its goal and never reach it.
        if change * last_change < 0 and abs(change) > abs(last_change) / 2:
            delta -= change / 2
            break
        if abs(change) < 1e-3 * (delta - change):
            break
        last_change = change
    return float(f"{delta:.3g}")
