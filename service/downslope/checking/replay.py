"""Judging each step of a trajectory from its own previous state, so that rounding does not pile up.

Every gradient then follows from the trajectory alone, and many are found at once. What rounding can do to a step
depends on the rule: it barely moves plain descent, and can flip a step of Lion. So the rule also runs on gradients that
are off by as much as rounding could make them, and the spread of those steps is the tolerance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices, Mask
from downslope.checking.precision import Rounding
from downslope.glm.objective import Objective
from downslope.optimize import algorithms
from downslope.optimize.batches import BatchStream
from downslope.optimize.engines import stretch_bounds
from downslope.optimize.plan import Plan
from downslope.optimize.rules import State, Update
from downslope.optimize.transforms import TransformedRule, Transforms

MARGIN = 4.0
"""How many roundings each number may have been through."""
TERMS_PER_ROUNDING = 32
"""A sum of n like terms, added one by one, rounds them all one way and is off by up to nε / 8. `MARGIN` is the rest."""
CHUNK_CELLS = 2**17
LANES = 7
"""The true gradient, and six that are off: all up, all down, longer, shorter, and two at random."""


@dataclass(frozen=True, eq=False)
class Steps:
    """Some consecutive steps. On all rows, their one batch has a leading axis of length 1."""

    before: Array
    """(steps, width)"""
    after: Array
    rows: Array
    """(steps, size, width)"""
    y: Array
    """(steps, size)"""
    factors: Array
    """(steps, size): they make a sum over the rows their weighted mean."""
    sizes: Indices
    """(steps, 1)"""


@dataclass(frozen=True, eq=False)
class Loop:
    """One account of what the caller's loop does. A mistake changes some of its fields."""

    plan: Plan
    objective: Objective
    states: Array
    """The trajectory, (steps + 1, width)."""
    rounding: Rounding
    rule: Callable[..., Update]
    transforms: Transforms
    rates: Array
    """One for each step that is judged."""
    batch: Callable[[Steps], Steps] = lambda steps: steps
    gradient: Callable[["Loop", Steps], Array] | None = None
    """Of the loss, if it is not the usual one."""
    accumulates: bool = False
    reset_every: int | None = None
    keeps_count: bool = False
    """Whether the step number runs on when the state is reset."""
    ignored: Mask | bool = False
    """The parameters that `reproduces` does not compare."""

    def changed(self, **transforms: Any) -> "Loop":
        return replace(self, transforms=replace(self.transforms, **transforms))

    def reproduces(self) -> bool:
        return all(
            ((np.abs(error) <= tolerance) | self.ignored).all()
            for error, tolerance in self.errors()
        )

    @property
    def still(self) -> Mask:
        """For each parameter, whether it stays within rounding of its start."""
        path = self.states
        still: Mask = (np.abs(path - path[0]) <= self.rounding.of(path[0])).all(axis=0)
        return still

    def errors(self) -> Iterator[tuple[Array, Array]]:
        """Each state less the expected one, and its tolerance, as (steps, parameters). The first chunks are short."""
        plan, width = self.plan, self.objective.width
        chain = TransformedRule(
            self.rule, plan.stepper.algorithm.momentum_name, self.transforms, self.objective
        )
        fresh: State = (0.0,) * plan.stepper.algorithm.slots
        state, carried, random, born = fresh, np.zeros(width), np.random.default_rng(0), 0
        for start, steps in self._chunks():
            gradient, noise = self._gradients(steps)
            sign, scatter = np.sign(gradient), random.choice([-1.0, 1.0], (2, *gradient.shape))
            offsets = np.stack(
                [0 * noise, noise, -noise, sign * noise, -sign * noise, *scatter * noise], axis=1
            )
            numbers, rates = (
                np.arange(start, start + len(gradient)),
                self.rates[start : start + len(gradient)],
            )
            lanes = np.reshape(self.transforms.scale(numbers), (-1, 1, 1)) * (
                gradient[:, None] + offsets
            )
            if not self.accumulates:
                lanes = chain.clipped(lanes)
            for taken, rate, position, lane in zip(
                numbers.tolist(), rates.tolist(), steps.before, lanes, strict=True
            ):
                if self.reset_every and taken % self.reset_every == 0:
                    state, born = fresh, 0 if self.keeps_count else taken
                carried = chain.clipped(carried + lane) if self.accumulates else lane.copy()
                lane[:], state = chain.move(
                    position, carried, state, rate, taken + 1, taken + 1 - born
                )
            expected = lanes[:, 0]
            tolerance = np.abs(lanes - expected[:, None]).max(axis=1)
            tolerance += self._drift(numbers)[:, None] * np.abs(expected - steps.before)
            tolerance += MARGIN / 2 * (self.rounding.of(steps.before) + self.rounding.of(expected))
            if (
                plan.stepper.algorithm is algorithms.NADAM
            ):  # torch keeps its product of momenta in float32, in any model.
                ages = numbers % self.reset_every if self.reset_every else numbers
                tolerance += (MARGIN * np.finfo(np.float32).eps * 0.6**ages * np.abs(rates))[
                    :, None
                ]
            yield steps.after - expected, np.nan_to_num(tolerance, posinf=0.0)

    def _drift(self, steps: Indices) -> Array:
        """The relative error of a rule's own arithmetic. A running mean gathers it for as long as it remembers."""
        shares = [
            value
            for name, value in self.plan.stepper.settings
            if name in ("momentum", "rho", "beta1", "beta2")
        ]
        drift: Array = self.rounding.epsilon * (
            MARGIN + 1 / (1 - max(shares, default=0.0)) + np.sqrt(steps)
        )
        return drift

    def _chunks(self) -> Iterator[tuple[int, Steps]]:
        objective, batching = self.objective, self.plan.batching
        stream, whole = BatchStream(batching), None
        for start, end in stretch_bounds(
            len(self.rates) - 1, 4, CHUNK_CELLS // ((batching.size + LANES) * objective.width)
        ):
            control.check()
            if whole is None:
                batches = stream.take(1 if batching.full else end - start)
                data = (
                    *objective.gather(batches),
                    np.count_nonzero(batches < batching.rows, axis=1)[:, None],
                )
                whole = data if batching.full else None
            yield (
                start,
                self.batch(Steps(self.states[start:end], self.states[start + 1 : end + 1], *data)),
            )

    def _gradients(self, steps: Steps) -> tuple[Array, Array]:
        """The gradients, and a bound on their rounding, which follows the size of the terms that cancel in them."""
        loss, penalty, epsilon = (
            self.objective.family,
            self.objective.penalty.l2,
            self.rounding.epsilon,
        )
        p, lengths, unsure = (
            np.matvec(steps.rows, steps.before),
            np.abs(steps.rows),
            self.rounding.of(steps.before),
        )
        slopes = loss.gradient(p, steps.y)
        gradient = (
            self.gradient(self, steps)
            if self.gradient
            else np.vecmat(slopes * steps.factors, steps.rows)
        )
        of_p = np.matvec(lengths, unsure) + (
            0.0 if not loss.shift_invariant else epsilon * np.abs(steps.y)
        )
        of_slopes = (loss.largest_hessian or loss.hessian(p, steps.y)) * of_p
        of_slopes += epsilon * np.abs(slopes) * (1 + steps.sizes / TERMS_PER_ROUNDING)
        if not loss.shift_invariant:
            of_slopes += epsilon * (loss.mean(p) + steps.y)
        noise = np.vecmat(of_slopes * steps.factors, lengths) + epsilon * np.abs(gradient)
        noise += (penalty + self.transforms.weight_decay / self.transforms.largest_scale) * unsure
        return gradient + penalty * steps.before, MARGIN * noise
