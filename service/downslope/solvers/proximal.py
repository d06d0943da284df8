"""First-order methods that need more than one gradient at the position. Each follows its step with the l1 `prox`."""

from collections.abc import Iterator
from math import sqrt
from typing import Any

import numpy as np

from downslope import control
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.objective import Objective
from downslope.solvers.rules import State, Update
from downslope.solvers.steppers import Step, Stepper


def fista(objective: Objective, position: Array, state: State, rate: float, batch: None) -> Update:
    """x′ = prox(z - αg(z));  t′ = (1 + √(1 + 4t²)) / 2;  z ← x′ + (t - 1)(x′ - x) / t′  (Beck and Teboulle, 2009)"""
    ahead, t = state
    moved = objective.prox(ahead - rate * objective.gradient(ahead), rate)
    next_t = (1 + sqrt(1 + 4 * t * t)) / 2
    return moved, (moved + (t - 1) / next_t * (moved - position), next_t)


def saga(change: Array, state: State, rate: float, ridge: Array, rows: int) -> Update:
    """x ← prox(x - α(gᵢ(x) - φᵢ + mean φ));  φᵢ ← gᵢ(x)  (Defazio, Bach and Lacoste-Julien, 2014)

    `change` is gᵢ(x) - φᵢ, and the state is mean φ. Like a rule, it returns the update.
    """
    return rate * (change + state[0] + ridge), (state[0] + change / rows,)


class FistaStepper(Stepper):
    def init(self, objective: Objective, position: Array) -> State:
        return position, 1.0

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        function = self.family.function
        return lambda position, state, rate, number, batch: function(
            objective, position, state, rate, batch
        )


class SagaStepper(Stepper):
    """Row i's last gradient φᵢ is a slope times the row, so the table holds only that slope. It starts at zero."""

    by_rows = True

    def init(self, objective: Objective, position: Array) -> State:
        control.reserve(8 * objective.design.rows)
        return np.zeros(objective.design.rows), np.zeros(len(position))

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        def step(
            position: Array, state: State, rate: Any, number: int, batch: tuple[int, Any]
        ) -> Update:
            (table, mean), (row, data) = state, batch
            (slope,) = objective.slopes(data, position)
            change = (slope - table[row]) * data[0][0]
            change[-1], table[row] = 0.0, slope
            update, (mean,) = saga(
                change, (mean,), rate, objective.bowl.penalty * position, len(table)
            )
            return objective.prox(position - update, rate), (table, mean)

        return step

    def feed(self, objective: Objective, batches: Indices) -> Iterator[Any]:
        return zip(batches[:, 0].tolist(), objective.gather_each(batches), strict=True)
