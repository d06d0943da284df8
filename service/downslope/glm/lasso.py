"""The exact minimum of a quadratic plus a lasso penalty, with exact zeros.

Once it is known which parameters are not zero, and their signs, the penalty is linear and the
minimum solves a linear system. Parameters join that *active set* while their gradient is steeper
than their penalty, and leave it when a step takes them through zero (Lee et al., 2007). The cost
falls every time, so no set comes twice.
"""

from typing import TYPE_CHECKING

import numpy as np

from downslope import control
from downslope.arrays import EPSILON, Array, Mask
from downslope.glm.factorization import NEARLY_EXACT, Factorization
from downslope.glm.linalg import DAMPING, damped_solve
from downslope.glm.optimum import NEGLIGIBLE, Optimum, find_ties
from downslope.glm.penalty import Penalty

if TYPE_CHECKING:
    from downslope.glm.problem import Problem

FEWEST_JOINING = 8
"""At least this many parameters may join at once, and otherwise half as many as are active."""


def solve(problem: "Problem") -> Optimum:
    """Return the optimum of least squares with a lasso penalty.

    Least squares is its own quadratic model, so this needs no rows. The first round finds the
    optimum, and later ones only remove its rounding.
    """
    objective = problem.objective("standardize")
    penalty = objective.penalty
    position = np.zeros(objective.width)
    hessian = objective.hessian(position)
    gap_bound = np.inf
    for _ in range(20):
        gradient = objective.accurate_gradient(position)
        better, proved = minimize(hessian, gradient, position, penalty.l1)
        last_bound = gap_bound
        gap_bound = np.nan
        if proved:
            gap_bound = promised_decrease(penalty, gradient, position, better)
        position = better
        if not 1e-26 < gap_bound < last_bound / 2:
            break

    standardized = problem.standardized
    factored = problem.matrix_factorization
    parameters = standardized.to_user(position) + 0.0  # Adding zero turns -0 into 0.
    cost = factored.cost + float(objective.merit(position))
    loss = cost - float(penalty.value(position))
    if cost < NEARLY_EXACT:  # The factorization's rounding would show in so small a cost.
        loss = float(objective.mean_loss(position))
        cost = loss + float(penalty.value(position))
    signs, movable = subgradient(penalty, objective.accurate_gradient(position), position)
    gap_bound = allow_for_damping(gap_bound, factored, position)
    return Optimum(
        parameters=parameters,
        found_by="active_set",
        standardized=standardized,
        scaled_cost=cost,
        scaled_loss=loss,
        scaled_constant_cost=problem.constant_cost,
        scaled_gap_bound=gap_bound + standardized.rounding(parameters) ** 2 / 2,
        hessian=factored,
        ties=find_ties(factored, np.ones(factored.rank, dtype=bool), movable),
        subgradient=signs,
    )


def promised_decrease(penalty: Penalty, gradient: Array, start: Array, end: Array) -> float:
    """Return the fall in cost that the gradient and the lasso term promise for a step."""
    return abs(float(gradient @ (end - start)) + penalty.lasso_change(start, end))


def subgradient(penalty: Penalty, gradient: Array, position: Array) -> tuple[Array, Mask]:
    """Return `Optimum.subgradient`, and which parameters are not pressed to zero with force to
    spare."""
    signs = np.where(position != 0, np.sign(position), np.clip(-gradient / penalty.l1, -1, 1))
    unpenalized = penalty.l1 == 0
    signs[unpenalized] = 0.0
    return signs, unpenalized | (np.abs(signs) >= 1 - NEGLIGIBLE)


def allow_for_damping(gap_bound: float, hessian: Factorization, position: Array) -> float:
    """Widen the bound that a step of `minimize` gives by what its damping and rounding can hide.

    A damped step understates the decrease along a direction that is nearly flat.
    """
    inverse_trace = np.sum(hessian.inverse**2)
    if hessian.rest_is_penalized:
        inverse_trace += np.sum(hessian.balance**-2)
    flatness = float(inverse_trace * max(1.0, np.sum(hessian.root**2, axis=0).max()))
    rounding = 4 * EPSILON * (1 + float(np.abs(position).sum()))
    return gap_bound * (1 + 2 * DAMPING * flatness) + rounding**2 * flatness


def minimize(hessian: Array, gradient: Array, start: Array, l1: Array) -> tuple[Array, bool]:
    """Return the x that minimizes gradient·Δ + ½ΔᵀHΔ + l1·|x|, where Δ = x - start.

    The flag says whether x met the conditions for being that minimum.
    """
    scales = np.sqrt(hessian.diagonal())
    position = start.copy()
    solved_on_set = False
    for _ in range(100 + 20 * len(position)):
        control.check()
        slope = gradient + hessian @ (position - start)
        signs = np.sign(position)
        active = (position != 0) | (l1 == 0)
        if solved_on_set:
            excess = np.where(active | (scales == 0), 0.0, (np.abs(slope) - l1) / scales)
            excess -= DAMPING * (np.abs(position) @ scales)
            count = min(np.sum(excess > 0), max(FEWEST_JOINING, active.sum() // 2))
            joining = np.argsort(-excess)[:count]
            signs[joining] = -np.sign(slope[joining])
            active[joining] = True

        newcomer_signs = np.where((position == 0) & (l1 > 0), signs, 0.0)
        step = _newton_step(hessian, slope + l1 * signs, active, newcomer_signs)
        if solved_on_set and not step[joining].any():
            return position + np.where((position + step) * position > 0, step, 0.0), True
        crossing = (l1 > 0) & ((position + step) * signs < 0)
        solved_on_set = not crossing.any()
        if solved_on_set:
            position = position + step
        else:
            position = _past_zeros(hessian, slope, l1, position, step, crossing)
    return position, False


def _newton_step(hessian: Array, slope: Array, active: Mask, newcomer_signs: Array) -> Array:
    """Return Newton's step on the active set, less newcomers that it moves the wrong way."""
    while True:
        step = np.zeros_like(slope)
        step[active] = -damped_solve(hessian[np.ix_(active, active)], slope[active])
        wrong_way = step * newcomer_signs < 0
        if not wrong_way.any():
            return step
        active = active & ~wrong_way


def _past_zeros(
    hessian: Array, slope: Array, l1: Array, position: Array, step: Array, crossing: Mask
) -> Array:
    """Return the best of a few points along a step in which some parameters cross zero.

    Stopping at the first zero always helps. Going further, with those that cross held at zero,
    often helps more.
    """
    zero_at = np.where(crossing, -position / step, np.inf)
    shares = np.quantile(zero_at[crossing], [0, 0.1, 0.3, 0.6, 1], method="lower")[:, None]
    points = np.where(shares >= zero_at, 0.0, position + shares * step)
    moves = points - position
    changes = np.vecdot(slope + moves @ hessian / 2, moves)
    changes += (np.abs(points) - np.abs(position)) @ l1
    best: Array = points[np.argmin(changes)]
    return best
