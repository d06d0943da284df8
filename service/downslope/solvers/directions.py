"""Methods that choose a direction from the whole objective, and leave its length to the rate or to a line search.

Each takes the objective, the position x, the gradient g there, and its own state (all zero at first). It returns the
direction and its new state.
"""

import numpy as np

from downslope import control
from downslope.solvers.active_set import damped_solve, minimize
from downslope.solvers.arrays import Array
from downslope.solvers.objective import Objective, soft_threshold
from downslope.solvers.rules import State, Update


def steepest(objective: Objective, position: Array, gradient: Array, state: State) -> Update:
    """d = -g  (Cauchy, 1847)"""
    return -gradient, state


def newton(objective: Objective, position: Array, gradient: Array, state: State) -> Update:
    """d = -H⁻¹g. If the data leave some directions free, within the others.

    With an l1 penalty, d leads to the exact minimum of the quadratic model plus that penalty,
    which makes this proximal Newton (Lee, Sun and Saunders, 2014).
    """
    hessian, slopes = objective.hessian(position), gradient[:-1]
    control.check()
    if objective.design.l1:
        target, _ = minimize(hessian, slopes, position[:-1], objective.l1[:-1])
        return np.append(target - position[:-1], 0.0), state
    if len(objective.bowl.root) == len(slopes):
        return np.append(-damped_solve(hessian, slopes), 0.0), state
    axes = objective.bowl.spectrum.right
    return np.append(-damped_solve(axes @ hessian @ axes.T, axes @ slopes) @ axes, 0.0), state


def conjugate_gradient(
    objective: Objective, position: Array, gradient: Array, state: State
) -> Update:
    """d ← -g + βd, with β = max(0, g·(g - g′) / g′·g′) for the last gradient g′  (Polak and Ribière, 1969)

    With exact line searches on least squares, these are the iterates of Hestenes and Stiefel (1952).
    """
    last_direction, last_gradient = state
    size = np.vdot(last_gradient, last_gradient)
    beta = max(0.0, gradient @ (gradient - last_gradient) / size) if size else 0.0
    direction = beta * last_direction - gradient
    return direction, (direction, gradient)


def lbfgs(
    objective: Objective, position: Array, gradient: Array, state: State, *, memory: int
) -> Update:
    """d = -Bg, for the inverse Hessian B that the latest moves s and changes y of g imply  (Nocedal, 1980)"""
    last_position, last_gradient, moves, changes = state
    if not np.ndim(last_position):
        moves = changes = np.empty((0, len(position)))
    elif (s := position - last_position) @ (y := gradient - last_gradient) > 0:
        moves, changes = np.vstack([moves, s])[-memory:], np.vstack([changes, y])[-memory:]

    direction, alphas = -gradient, []
    for s, y in zip(moves[::-1], changes[::-1], strict=True):
        alphas.append(s @ direction / (s @ y))
        direction = direction - alphas[-1] * y
    if len(moves):
        direction = direction * (moves[-1] @ changes[-1] / (changes[-1] @ changes[-1]))
    for s, y, alpha in zip(moves, changes, alphas[::-1], strict=True):
        direction = direction + (alpha - y @ direction / (s @ y)) * s
    return direction, (position, gradient, moves, changes)


def coordinate_descent(
    objective: Objective, position: Array, gradient: Array, state: State
) -> Update:
    """For each j in turn, xⱼ ← S(xⱼ - gⱼ / Hⱼⱼ, l1 / Hⱼⱼ), with g kept up to date  (Friedman et al., 2010)

    S is soft thresholding. For least squares each move is exact; other losses keep their Hessian through the sweep.
    """
    hessian, slopes, direction = (
        objective.hessian(position),
        gradient[:-1].copy(),
        np.zeros(len(position)),
    )
    curvatures = hessian.diagonal()
    for j in np.flatnonzero(curvatures):
        best = soft_threshold(
            position[j] - slopes[j] / curvatures[j], objective.l1[j] / curvatures[j]
        )
        direction[j] = best - position[j]
        slopes += hessian[j] * direction[j]
    return direction, state
