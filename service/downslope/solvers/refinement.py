"""Iterative refinement of the optimum, with residuals and gradients in extended precision."""

import math
from functools import partial

import numpy as np

from downslope.solvers import extended
from downslope.solvers.arrays import EPSILON, Array
from downslope.solvers.design import Design
from downslope.solvers.extended import Pair
from downslope.solvers.summary import GRAM_CONDITION, Summary

MAX_PASSES = 8
SPAN_CELLS, FEWEST_ROWS = 2**16, 64
"""A pass makes some twenty arrays of a span, which should stay in the cache."""
FINEST = 1e-19
LONG_EPSILON = float(np.finfo(np.longdouble).eps)
"""1e-19 on x86. Where a long double is a plain one, `polish` declines."""


def polish(
    design: Design, summary: Summary, parameters: Array
) -> tuple[Array, float, float] | None:
    """What `refine` gives, from one Newton step in long doubles, or None unless that reaches every last digit.

    It does for most small fits with noise, and takes a fifth of the time.
    """
    if (
        design.weights is not None
        or design.l2
        or design.powers
        or summary.optimal_cost < 1e-6
        or len(summary.null)
    ):
        return None
    scaling = summary.standardization
    offsets = scaling.centres / scaling.scales
    least = min(np.abs(parameters * scaling.scale).min() / scaling.y_scale, 1.0)
    if not LONG_EPSILON * summary.condition * (1 + offsets @ offsets) < EPSILON * least:
        return None
    rows = np.concatenate([*design.blocks, design.y[:, None]], axis=1, dtype=np.longdouble)
    first, unit = int(design.intercept), np.longdouble(scaling.y_scale)
    residual = np.dot(rows, np.array([*parameters[first:], -1.0], np.longdouble))
    residual += parameters[0] * first
    sums = np.array([residual.sum()] * first + [*np.dot(residual, rows[:, :-1])])
    gradient = (sums / (design.rows * unit)).astype(np.float64)
    newton = (gradient - gradient[0] * scaling.centre) / scaling.scale @ summary.inverse
    cost = float(np.dot(residual, residual) / (2 * design.rows * unit * unit))
    return (
        parameters - scaling.directions_to_user(summary.inverse @ newton),
        cost,
        float(newton @ newton),
    )


def refine(design: Design, summary: Summary, accuracy: float) -> tuple[Array, float, float]:
    """The optimum in the user's units, to this relative accuracy; and in standardised units the optimal cost, and a
    bound on how far the cost of that optimum is above it.

    The unknowns β belong to columns that are centred and divided by a power of two, both without rounding. Each pass
    takes a Newton step with the float64 factor, which shrinks the error by about ε times the condition number.
    """
    scaling = summary.standardization
    units = np.ldexp(1.0, np.frexp(scaling.scales)[1] - 1)
    unit = np.concatenate([[1.0] * design.intercept, units[:-1]])
    ratio, y_ratio = scaling.scale / unit, scaling.y_scale / units[-1]
    penalty_root = summary.penalty_root * ratio
    contraction = min(1.0, 100 * EPSILON * summary.condition)

    high = summary.inverse @ summary.target * y_ratio / ratio
    low = np.zeros_like(high)
    previous = np.inf
    # A factor as good as QR's shrinks the error in the cost's own norm, in which a flat direction counts for little.
    sharp = summary.condition > GRAM_CONDITION and accuracy > FINEST
    for _ in range(MAX_PASSES):
        halves = design.by_halves(partial(_sums, design, scaling.centres, units, (high, low)))
        gradient = (
            extended.accumulate([part for pair, _ in halves for part in pair])[0][:-1] / design.rows
        )
        twice_cost = sum(squares for _, squares in halves) / design.rows + float(
            np.sum((penalty_root * high) ** 2)
        )
        newton = (gradient + penalty_root * (penalty_root * high)) / ratio @ summary.inverse
        correction = summary.inverse @ newton / ratio
        high, low = extended.accumulate([high, low, -correction])
        size, change = float(np.abs(high).max()), float(np.abs(correction).max())
        felt = min(change, float(np.linalg.norm(newton))) if sharp else change
        if felt * contraction <= accuracy * size or change > previous / 2:
            break
        previous = change

    # Whatever is within the remaining error of zero is zero: exact data then give exact answers.
    error = min(change * contraction + 1e-28 * size * summary.condition**0.5, FINEST * size)
    remaining = twice_cost - float(newton @ newton)
    exact_fit = remaining <= max(min(contraction, 1e-3) * twice_cost, (1e-27 * size) ** 2)
    parameters = _to_user(design, summary, (high, low), unit, float(units[-1]), error)
    return (
        parameters,
        0.0 if exact_fit else remaining / 2 / y_ratio**2,
        float(newton @ newton) / y_ratio**2,
    )


def _sums(
    design: Design, centres: Array, units: Array, at: Pair, half: range
) -> tuple[Pair, float]:
    """Over the rows, of the gradient and of the squared residual."""
    first = 1 - design.intercept
    shift, factor = np.append(0.0, -centres)[first:, None], np.append(1.0, 1 / units)[first:, None]
    coefficients = extended.slices(np.append(at[0], -1.0), np.append(at[1], 0.0))
    gradients: list[Array] = []
    twice_cost = 0.0
    for span in design.spans(
        min(extended.MAX_TERMS, max(SPAN_CELLS // len(units), FEWEST_ROWS)), half
    ):
        columns = design.columns(span)
        if design.weights is not None:
            columns[:, design.weights[span] == 0] = np.append(1.0, centres)[:, None]
        high, low = extended.two_sum(columns[first:], shift)
        if design.powers:
            low[design.intercept : -1] += _rounding_of_powers(design, span)
        matrix = extended.slices(high * factor, low * factor)
        residual, rest = extended.vector_times_matrix(coefficients, matrix)
        weighted = residual
        if design.weights is not None:
            weighted, error = extended.two_product(design.weights[span], residual)
            rest = design.weights[span] * rest + error
        twice_cost += float(weighted @ residual)
        gradients += extended.vector_times_matrix(extended.slices(weighted, rest), matrix.mT)
    return extended.accumulate(gradients), twice_cost


def _rounding_of_powers(design: Design, span: slice) -> Array:
    """What each stored power lacks of the true power of its column."""
    stored = design.columns(span)[1:-1]
    errors = np.zeros_like(stored)
    for index, power in enumerate(design.powers):
        if power > 1:
            base = stored[index - power + 1]
            errors[index] = (
                extended.two_product(stored[index - 1], base)[1] + errors[index - 1] * base
            )
    return np.where(np.isfinite(errors), errors, 0.0)


def _to_user(
    design: Design, summary: Summary, at: Pair, unit: Array, y_unit: float, error: float
) -> Array:
    """Undo the centring with one rounding: the intercept can be far smaller than the terms that it sums."""
    scaling, kept = summary.standardization, np.abs(at[0]) > error
    high, low = np.where(kept, at, 0.0)
    parameters: Array = np.ldexp(high, np.frexp(y_unit)[1] - np.frexp(unit)[1])
    if design.intercept:
        centre = scaling.centre / unit
        shifts = np.concatenate(
            [*extended.two_product(high, -centre), *extended.two_product(low, -centre)]
        )
        intercept = math.fsum([high[0], low[0], scaling.centres[-1] / y_unit, *shifts.tolist()])
        parameters[0] = (
            intercept * y_unit if abs(intercept) > error * (1 + np.abs(centre).sum()) else 0.0
        )
    if not np.isfinite(parameters).all():
        raise OverflowError
    return parameters
