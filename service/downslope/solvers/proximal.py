"""First-order methods that need more than one gradient at the position. Each follows its step with the l1 `prox`."""

from collections.abc import Iterator
from math import sqrt
from typing import Any

import numpy as np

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


def saga(objective: Objective, position: Array, state: State, rate: float, batch: tuple[int, Any]) -> Update:
    """x ← prox(x - α(gᵢ(x) - φᵢ + mean φ));  φᵢ ← gᵢ(x)  (Defazio, Bach and Lacoste-Julien, 2014)

    Row i's last gradient φᵢ is a slope times the row, so the table holds only that slope. It starts at zero.
    """
    (table, mean), (row, data) = state, batch
    (slope,) = objective.slopes(data, position)
    change = (slope - table[row]) * data[0][0]
    change[-1], table[row] = 0.0, slope
    gradient = change + mean + objective.bowl.penalty * position if objective.design.l2 else change + mean
    return objective.prox(position - rate * gradient, rate), (table, mean + change / len(table))


class FistaStepper(Stepper):
    def init(self, objective: Objective, position: Array) -> State:
        return position, 1.0

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        function = self.family.function
        return lambda position, state, rate, number, batch: function(objective, position, state, rate, batch)


class SagaStepper(FistaStepper):
    by_rows = True

    def init(self, objective: Objective, position: Array) -> State:
        objective.control.reserve(8 * objective.design.rows)
        return np.zeros(objective.design.rows), np.zeros(len(position))

    def feed(self, objective: Objective, batches: Indices) -> Iterator[Any]:
        return zip(batches[:, 0].tolist(), objective.gather_each(batches), strict=True)
