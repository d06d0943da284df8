"""The optimum of least squares, with or without ridge, to the last digit.

The factorization gives it to about ε times the condition number. Iterative refinement then removes
that error, by Newton steps whose gradients are summed in extended precision.
"""

import math
from operator import add
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.glm import extended
from downslope.glm.data import Data, each
from downslope.glm.extended import Pair
from downslope.glm.factorization import GRAM_CONDITION, Factorization
from downslope.glm.matrix import Matrix
from downslope.glm.optimum import Optimum
from downslope.glm.scaling import Standardized

if TYPE_CHECKING:
    from downslope.glm.problem import Problem

ALWAYS_REFINED_CELLS = 20_000
"""Up to this many cells, refinement takes well under a millisecond."""
MOST_AMPLIFICATION = 1e4
"""Larger data skip refinement while rounding errors grow by no more than this factor."""
MOST_PASSES = 8
FINEST = 1e-19
"""The relative accuracy at which all digits of a float are right."""
REFINED_CELLS = 2**16
"""Refinement makes some twenty temporaries of this many cells, which should stay in the cache."""
LONG_EPSILON = float(np.finfo(np.longdouble).eps)
"""It is 1e-19 on x86, and that of a plain float on some other processors."""


class _Solution(NamedTuple):
    parameters: Array
    """In the user's units."""
    cost: float
    """The least cost, in standardized units."""
    gap_bound: float
    """A bound on the gap of `parameters`, apart from their rounding to floats."""


def solve(problem: "Problem") -> Optimum:
    """Return the optimum. Raises OverflowError if it is outside the range of a float."""
    data = problem.data
    standardized = problem.standardized
    factored = problem.matrix_factorization
    parameters = standardized.to_user(factored.minimizer)
    if not all(map(math.isfinite, parameters.tolist())):
        raise OverflowError

    solution = None
    if factored.rank and data.rows * len(parameters) <= ALWAYS_REFINED_CELLS:
        solution = _refine_once(data, standardized, factored, parameters)
        solution = solution or _refine(data, standardized, factored, FINEST)
    elif factored.rank:
        # The user's intercept is a difference of these terms, and can be much smaller than they.
        terms = np.abs(parameters * standardized.centres).sum()
        cancellation = max(1.0, terms / max(abs(parameters[0]), standardized.unit))
        if factored.condition * cancellation > MOST_AMPLIFICATION:
            solution = _refine(data, standardized, factored, EPSILON / cancellation)
    solution = solution or _Solution(parameters, factored.cost, _unrefined_gap(data, factored))

    parameters = solution.parameters
    loss = solution.cost
    if problem.penalty:
        ridge = np.sum((factored.ridge_root * standardized.from_user(parameters)) ** 2) / 2
        loss = max(0.0, loss - float(ridge))
    return Optimum(
        parameters=parameters,
        found_by="least_squares",
        standardized=standardized,
        scaled_cost=solution.cost,
        scaled_loss=loss,
        scaled_constant_cost=problem.constant_cost,
        scaled_gap_bound=2 * solution.gap_bound + standardized.rounding(parameters) ** 2,
        hessian=factored,
        ties=factored.null,
    )


def _unrefined_gap(data: Data, factored: Factorization) -> float:
    """Return a bound on the gap of the factorization's own minimizer.

    The cost curves by at least 1 / κ. The error in each entry of the standardized normal equations
    is at most ε times the length of its sum, first within a block and then over the blocks.
    """
    block_rows = data.blocks.tasks[0][0].rows + 1
    error = EPSILON * (block_rows + data.rows / block_rows) * (data.matrix.width + 1)
    size = np.sum((factored.minimizer * factored.balance) ** 2) + 1
    return float(error**2 * size * factored.condition)


def _refine_once(
    data: Data, standardized: Standardized, factored: Factorization, parameters: Array
) -> _Solution | None:
    """Take one Newton step in long doubles, or return None if that would not reach every digit.

    It suffices for most small fits with noise, and takes a fifth of the time of `_refine`.
    """
    matrix = data.matrix
    plain = data.weights is None and factored.orthogonal and not matrix.exponents
    if not plain or factored.cost < 1e-6 or factored.rest.dimension:
        return None
    shifts = standardized.centres / standardized.scales
    growth = factored.condition * (
        1 + shifts @ shifts + (standardized.origin / standardized.unit) ** 2
    )
    smallest = min(np.abs(parameters * standardized.scales).min() / standardized.unit, 1.0)
    if not LONG_EPSILON * growth < EPSILON * smallest:
        return None

    columns = matrix.columns(out=np.empty((len(parameters), data.rows), np.longdouble))
    residuals = np.dot(parameters.astype(np.longdouble), columns) - data.y
    gradient = (np.dot(columns, residuals) / data.rows).astype(np.float64)
    newton = standardized.gradients_from_user(gradient) @ factored.inverse
    cost = np.dot(residuals, residuals) / standardized.unit / standardized.unit / (2 * data.rows)
    correction = standardized.directions_to_user(factored.inverse @ newton)
    return _Solution(parameters - correction, float(cost), float(newton @ newton))


def _refine(
    data: Data, standardized: Standardized, factored: Factorization, accuracy: float
) -> _Solution:
    """Refine the optimum until it has this relative accuracy.

    The unknowns belong to columns that are centred and divided by a power of two, both without
    rounding. Each pass takes a Newton step with the float64 factorization, which shrinks the error
    by about ε times the condition number.
    """
    scales = np.append(standardized.scales, standardized.unit)
    centres = np.append(standardized.centres, standardized.origin)
    units = np.ldexp(1.0, np.frexp(scales)[1] - 1)
    ratios = (scales / units)[:-1]
    y_ratio = standardized.unit / units[-1]
    ridge_root = factored.ridge_root * ratios
    contraction = min(1.0, 100 * EPSILON * factored.condition)
    # A factor as good as QR's shrinks the error in the cost's norm, which discounts flat axes.
    in_cost_norm = factored.condition > GRAM_CONDITION and accuracy > FINEST

    high = factored.minimizer * y_ratio / ratios
    low = np.zeros_like(high)
    last_change = np.inf
    for _ in range(MOST_PASSES):
        gradient, twice_cost = _exact_gradient(data, centres, units, (high, low))
        gradient += ridge_root * (ridge_root * high)
        twice_cost += float(np.sum((ridge_root * high) ** 2))
        newton = gradient / ratios @ factored.inverse
        correction = factored.inverse @ newton / ratios
        high, low = extended.accumulate([high, low, -correction])
        size = float(np.abs(high).max())
        change = float(np.abs(correction).max())
        error = change
        if in_cost_norm:
            error = min(change, float(np.linalg.norm(newton)))
        if error * contraction <= accuracy * size or change > last_change / 2:
            break
        last_change = change

    # Whatever is within the remaining error of zero is zero, so that exact data give exact answers.
    noise = min(change * contraction + 1e-28 * size * factored.condition**0.5, FINEST * size)
    twice_least = twice_cost - float(newton @ newton)
    if twice_least <= max(min(contraction, 1e-3) * twice_cost, (1e-27 * size) ** 2):
        twice_least = 0.0
    parameters = _to_user(data.matrix, centres, units, (high, low), noise)
    return _Solution(parameters, twice_least / 2 / y_ratio**2, float(newton @ newton) / y_ratio**2)


def _exact_gradient(
    data: Data, centres: Array, units: Array, unknowns: Pair
) -> tuple[Array, float]:
    """Return the gradient of the mean loss, and twice that loss, from extended precision."""
    coefficients = extended.slices(np.append(unknowns[0], -1.0), np.append(unknowns[1], 0.0))
    most_rows = min(extended.MOST_TERMS, max(REFINED_CELLS // len(units), 64))

    def sums(rows: Data) -> tuple[Pair, float]:
        columns = np.vstack([rows.matrix.columns(), rows.y])
        if rows.weights is not None:
            features = slice(rows.matrix.intercept, None)
            columns[features, rows.weights == 0] = centres[features, None]
        high, low = extended.two_sum(columns, -centres[:, None])
        if rows.matrix.exponents:
            low[rows.matrix.intercept : -1] += _rounding_of_powers(rows.matrix)
        matrix = extended.slices(high / units[:, None], low / units[:, None])
        residuals, errors = extended.vector_times_matrix(coefficients, matrix)
        weighted = residuals
        if rows.weights is not None:
            weighted, product_errors = extended.two_product(rows.weights, residuals)
            errors = rows.weights * errors + product_errors
        gradient = extended.vector_times_matrix(extended.slices(weighted, errors), matrix.mT)
        return gradient, float(weighted @ residuals)

    def of_block(block: Data) -> tuple[Pair, float]:
        gradients, squares = zip(*map(sums, block.split(-(-block.rows // most_rows))), strict=True)
        return extended.total(*gradients), sum(squares)

    gradient, squares = data.blocks.reduce(of_block, each(extended.total, add))
    return gradient[0][:-1] / data.rows, squares / data.rows


def _rounding_of_powers(matrix: Matrix) -> Array:
    """Return what each stored power lacks of the true power of its column, (features, rows)."""
    stored = matrix.columns()[matrix.intercept :]
    errors = np.zeros_like(stored)
    for index, exponent in enumerate(matrix.exponents):
        if exponent > 1:
            base = stored[index - exponent + 1]
            errors[index] = extended.two_product(stored[index - 1], base)[1]
            errors[index] += errors[index - 1] * base
    return np.where(np.isfinite(errors), errors, 0.0)


def _to_user(matrix: Matrix, centres: Array, units: Array, unknowns: Pair, noise: float) -> Array:
    """Undo the centring with one rounding, as the intercept can be far smaller than its terms."""
    high, low = np.where(np.abs(unknowns[0]) > noise, unknowns, 0.0)
    exponents = np.frexp(units)[1]
    parameters: Array = np.ldexp(high, exponents[-1] - exponents[:-1])
    if matrix.intercept:
        shifts = -centres[:-1] / units[:-1]
        products = np.concatenate(
            [*extended.two_product(high, shifts), *extended.two_product(low, shifts)]
        )
        intercept = math.fsum([high[0], low[0], centres[-1] / units[-1], *products.tolist()])
        parameters[0] = 0.0
        if abs(intercept) > noise * (1 + np.abs(shifts).sum()):
            parameters[0] = intercept * units[-1]
    if not np.isfinite(parameters).all():
        raise OverflowError
    return parameters
