"""The steppers of the methods in `directions`: find the direction, then how far to go along it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from downslope.solvers import line_search
from downslope.solvers.arrays import EPSILON, Array
from downslope.solvers.batches import Batching
from downslope.solvers.objective import Objective
from downslope.solvers.rules import State, Update
from downslope.solvers.steppers import Step, Stepper

EXACT_SLOPE = 1e-10
"""An exact search ends where this share of the first slope is left."""


class DirectionStepper(Stepper):
    """Its state is the passes over the data so far, the last rate, and then the method's own.

    A gradient is one pass, and so is each point that a search tries.
    """

    reports = True

    def init(self, objective: Objective, position: Array) -> State:
        return (0.0, 0.0, *super().init(objective, position))

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        def step(position: Array, state: State, rate: Any, number: int, batch: None) -> Update:
            passes, last_rate, *own = state
            gradient, trials = objective.gradient(position), 0
            direction, kept = self.function(objective, position, gradient, tuple(own))
            if self.search:
                rate, trials = self._search(
                    objective, position, gradient, direction, self._first_trial(last_rate)
                )
            passes += self._passes(objective) + trials
            return self._moved(objective, position, direction, rate) if rate else position, (
                passes,
                rate,
                *kept,
            )

        return step

    def _search(
        self, objective: Objective, position: Array, gradient: Array, direction: Array, first: float
    ) -> tuple[float, int]:
        if self.search == "exact":
            slope = float(gradient @ direction)
            if not slope < 0:
                return 0.0, 0
            return line_search.exact(
                objective.along(position, direction), first, -EXACT_SLOPE * slope
            )
        gap = float(objective.gap(position))

        def change(rate: float) -> tuple[float, float]:
            trial = self._moved(objective, position, direction, rate)
            promised = gradient @ (trial - position) + objective.l1 @ (
                np.abs(trial) - np.abs(position)
            )
            return float(objective.gap(trial)) - gap, float(promised)

        noise = 4 * EPSILON * (gap + (0.0 if objective.quadratic else objective.optimal_cost))
        return line_search.backtracking(change, first, noise)

    def _first_trial(self, last_rate: float) -> float:
        return 1.0

    def _moved(self, objective: Objective, position: Array, direction: Array, rate: float) -> Array:
        return position + rate * direction

    def _passes(self, objective: Objective) -> int:
        return 1

    def step_work(self, objective: Objective, batching: Batching) -> int:
        return 16 * (self._passes(objective) + 3) * objective.step_work(batching) + 2**15

    def report(self, before: Sequence[State], after: Sequence[State]) -> dict[str, Array]:
        return {
            "passes": np.array([state[0] for state in before]),
            "rate": np.array([state[1] for state in after]),
        }


class GradientSearch(DirectionStepper):
    """A gradient has no natural length, so each search starts from twice the last rate. It takes l1 as a rule does."""

    def _first_trial(self, last_rate: float) -> float:
        return min(2 * last_rate, 1e100) or 1.0

    def _moved(self, objective: Objective, position: Array, direction: Array, rate: float) -> Array:
        return objective.prox(position + rate * direction, rate)


class NewtonStepper(DirectionStepper):
    """A Hessian takes as much arithmetic as one gradient for each parameter, and is counted so."""

    def _passes(self, objective: Objective) -> int:
        return objective.width


class SweepStepper(DirectionStepper):
    """A sweep reads each column once, and is counted as one pass. Here it is made on the Hessian, to be quicker."""

    def step_work(self, objective: Objective, batching: Batching) -> int:
        return super().step_work(objective, batching) + 2**10 * objective.width
