"""Methods that choose a direction d from the whole objective, and the steppers that follow it.

Each function takes the objective, the position x, the gradient g there and its own state, which is
all zero at first. It returns d and its new state. The learning rate, or a line search, then says
how far to go.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from downslope import control
from downslope.arrays import EPSILON, Array
from downslope.glm import lasso, line_search
from downslope.glm.linalg import damped_solve
from downslope.glm.objective import Objective
from downslope.glm.penalty import soft_threshold
from downslope.optimize.batches import Batching
from downslope.optimize.rules import State, Update
from downslope.optimize.steppers import Step, Stepper

EXACT_SLOPE = 1e-10
"""An exact line search ends where only this share of the first slope is left."""


def steepest(objective: Objective, position: Array, gradient: Array, state: State) -> Update:
    """d = -g  (Cauchy, 1847)"""
    return -gradient, state


def newton(objective: Objective, position: Array, gradient: Array, state: State) -> Update:
    """d = -H⁻¹g, within the directions that the data determine.

    With a lasso term, d leads to the exact minimum of the quadratic model plus that term, which
    makes this proximal Newton (Lee, Sun and Saunders, 2014).
    """
    hessian = objective.hessian(position)
    control.check()
    if objective.penalty.has_l1:
        target, _ = lasso.minimize(hessian, gradient, position, objective.penalty.l1)
        return target - position, state
    if not objective.curvature.is_singular:
        return -damped_solve(hessian, gradient), state
    axes = objective.curvature.spectrum.right
    return -damped_solve(axes @ hessian @ axes.T, axes @ gradient) @ axes, state


def conjugate_gradient(
    objective: Objective, position: Array, gradient: Array, state: State
) -> Update:
    """d ← -g + βd, with β = max(0, g·(g - g′) / g′·g′)  (Polak and Ribière, 1969)

    g′ is the last gradient. With exact line searches on least squares, these are the iterates of
    Hestenes and Stiefel (1952).
    """
    last_direction, last_gradient = state
    last_square = np.vdot(last_gradient, last_gradient)
    beta = 0.0
    if last_square:
        beta = max(0.0, gradient @ (gradient - last_gradient) / last_square)
    direction = beta * last_direction - gradient
    return direction, (direction, gradient)


def lbfgs(
    objective: Objective, position: Array, gradient: Array, state: State, *, memory: int
) -> Update:
    """d = -Bg, for the inverse Hessian B that the latest steps imply  (Nocedal, 1980)

    Each step has left a move s of the position and a change y of the gradient.
    """
    last_position, last_gradient, moves, changes = state
    if np.ndim(last_position):
        s = position - last_position
        y = gradient - last_gradient
        if s @ y > 0:
            moves = np.vstack([moves, s])[-memory:]
            changes = np.vstack([changes, y])[-memory:]
    else:
        moves = changes = np.empty((0, len(position)))

    direction = -gradient
    alphas = []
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
    """For each j in turn, xⱼ ← S(xⱼ - gⱼ / Hⱼⱼ, l1 / Hⱼⱼ)  (Friedman et al., 2010)

    S is soft thresholding, and g is kept up to date. For least squares each move is exact. Other
    losses keep their Hessian through the sweep.
    """
    hessian = objective.hessian(position)
    curvatures = hessian.diagonal()
    l1 = objective.penalty.l1
    gradient = gradient.copy()
    direction = np.zeros(len(position))
    for j in np.flatnonzero(curvatures):
        best = soft_threshold(position[j] - gradient[j] / curvatures[j], l1[j] / curvatures[j])
        direction[j] = best - position[j]
        gradient += hessian[j] * direction[j]
    return direction, state


class DirectionStepper(Stepper):
    """The stepper of the functions above.

    Its state is the number of passes over the data so far, the last learning rate, and then the
    function's own. A gradient is one pass, and so is each point that a search tries.
    """

    def initial_state(self, objective: Objective, position: Array) -> State:
        return (0.0, 0.0, *super().initial_state(objective, position))

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        def step(position: Array, state: State, rate: Any, number: int, batch: None) -> Update:
            passes, last_rate, *own = state
            gradient = objective.gradient(position)
            direction, kept = self.function(objective, position, gradient, tuple(own))
            passes += self._passes(objective)
            if self.search:
                rate, trials = self._search(objective, position, gradient, direction, last_rate)
                passes += trials
            if rate:
                position = self._moved(objective, position, direction, rate)
            return position, (passes, rate, *kept)

        return step

    def _search(
        self,
        objective: Objective,
        position: Array,
        gradient: Array,
        direction: Array,
        last_rate: float,
    ) -> line_search.Found:
        first = self._first_trial(last_rate)
        if self.search == "exact":
            slope = float(gradient @ direction)
            if not slope < 0:
                return line_search.Found(0.0, 0)
            derivatives = objective.along(position, direction)
            return line_search.exact(derivatives, first, -EXACT_SLOPE * slope)
        merit = float(objective.merit(position))

        def changes(rate: float) -> tuple[float, float]:
            trial = self._moved(objective, position, direction, rate)
            promised = gradient @ (trial - position)
            promised += objective.penalty.lasso_change(position, trial)
            return float(objective.merit(trial)) - merit, float(promised)

        return line_search.backtracking(changes, first, noise=4 * EPSILON * merit)

    def _first_trial(self, last_rate: float) -> float:
        return 1.0

    def _moved(self, objective: Objective, position: Array, direction: Array, rate: float) -> Array:
        return position + rate * direction

    def _passes(self, objective: Objective) -> int:
        """Return the number of passes that finding a direction counts as."""
        return 1

    def step_work(self, objective: Objective, batching: Batching) -> int:
        return 16 * (self._passes(objective) + 3) * super().step_work(objective, batching) + 2**15

    @property
    def reports(self) -> bool:
        return True

    def report(self, before: Sequence[State], after: Sequence[State]) -> dict[str, Array]:
        return {
            "passes": np.array([state[0] for state in before]),
            "rate": np.array([state[1] for state in after]),
        }


class SteepestStepper(DirectionStepper):
    """A gradient has no natural length, so each search starts from twice the last learning rate."""

    def _first_trial(self, last_rate: float) -> float:
        return min(2 * last_rate, 1e100) or 1.0

    def _moved(self, objective: Objective, position: Array, direction: Array, rate: float) -> Array:
        return objective.penalty.prox(position + rate * direction, rate)


class NewtonStepper(DirectionStepper):
    """A Hessian takes as much arithmetic as one gradient for each parameter, and is counted so."""

    def _passes(self, objective: Objective) -> int:
        return 1 + objective.width


class SweepStepper(DirectionStepper):
    """A sweep reads each column once, and counts as one pass, though it is made on the Hessian."""

    def step_work(self, objective: Objective, batching: Batching) -> int:
        return super().step_work(objective, batching) + 2**10 * objective.width
