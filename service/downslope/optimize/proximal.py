"""FISTA and SAGA, which need more than the gradient at the position. Both take a lasso term."""

from collections.abc import Iterator
from math import sqrt
from typing import Any

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.glm.objective import Batch, Objective
from downslope.optimize.rules import State, Update
from downslope.optimize.steppers import Step, Stepper


def fista(objective: Objective, position: Array, state: State, rate: float) -> Update:
    """x′ = prox(z - αg(z));  z ← x′ + (t - 1)(x′ - x) / t′  (Beck and Teboulle, 2009)

    z is the look-ahead point, and t′ = (1 + √(1 + 4t²)) / 2. It returns the next position.
    """
    ahead, t = state
    moved = objective.penalty.prox(ahead - rate * objective.gradient(ahead), rate)
    next_t = (1 + sqrt(1 + 4 * t * t)) / 2
    return moved, (moved + (t - 1) / next_t * (moved - position), next_t)


def saga(change: Array, state: State, rate: float, ridge: Array, rows: int) -> Update:
    """x ← prox(x - α(gᵢ(x) - φᵢ + mean φ));  φᵢ ← gᵢ(x)  (Defazio, Bach and Lacoste-Julien, 2014)

    `change` is gᵢ(x) - φᵢ, and the state is the mean of φ. Like a rule, it returns the update.
    """
    return rate * (change + state[0] + ridge), (state[0] + change / rows,)


class FistaStepper(Stepper):
    def initial_state(self, objective: Objective, position: Array) -> State:
        return position, 1.0

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        def step(position: Array, state: State, rate: Any, number: int, batch: None) -> Update:
            return fista(objective, position, state, rate)

        return step


class SagaStepper(Stepper):
    """Row i's last gradient φᵢ is a multiple of the row, so the table holds only that multiple."""

    needs_batch = True

    def initial_state(self, objective: Objective, position: Array) -> State:
        control.reserve(8 * objective.rows)
        return np.zeros(objective.rows), np.zeros(len(position))

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        family = objective.family
        penalty = objective.penalty

        def step(
            position: Array, state: State, rate: Any, number: int, batch: tuple[int, Batch]
        ) -> Update:
            table, mean = state
            index, (rows, y, factors) = batch
            row = rows[0]
            multiple = family.gradient(row.dot(position) + objective.offset, y[0]) * factors[0]
            change = (multiple - table[index]) * row
            table[index] = multiple
            update, (mean,) = saga(change, (mean,), rate, penalty.gradient(position), len(table))
            return penalty.prox(position - update, rate), (table, mean)

        return step

    def feed(self, objective: Objective, batches: Indices) -> Iterator[Any]:
        return zip(batches[:, 0].tolist(), objective.gather_each(batches), strict=True)
