"""Taking each step of a trajectory again, to find its error and its tolerance.

Each step starts from the user's own previous position, so rounding does not pile up. All gradients
then follow from the trajectory alone, and many are computed at once.

What rounding can do to a step depends on the rule: it barely moves plain descent, and can flip a
step of Lion. So the rule also runs on *trial* gradients, which are off by as much as rounding could
make them. The spread of the steps that they give is the main part of the tolerance.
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
"""Each number is taken to have been rounded this many times."""
TERMS_PER_ROUNDING = 32
"""A sum counts as one more rounding for this many terms. With `MARGIN` that allows nε / 8, which a
sum of n similar terms can reach, because adding them one by one rounds them all the same way."""
STRETCH_CELLS = 2**17
"""The steps that are replayed together hold about this many numbers."""
TRIALS = 7
"""The number of gradients that `_trial_gradients` gives for each step."""


@dataclass(frozen=True, eq=False)
class Steps:
    """Consecutive steps and their batches. Full-batch steps share one batch, which broadcasts."""

    numbers: Indices
    """The number of steps before each one."""
    before: Array
    """The position before each step, of shape (steps, width)."""
    after: Array
    rows: Array
    """The features of each batch, of shape (steps, size, width)."""
    y: Array
    """The targets, of shape (steps, size)."""
    factors: Array
    """What each row is multiplied by to give the batch's weighted mean, of shape (steps, size)."""
    sizes: Indices
    """The number of rows in each batch, of shape (steps, 1)."""

    @property
    def predictor(self) -> Array:
        """The linear predictor p of each row before its step, of shape (steps, size)."""
        p: Array = np.matvec(self.rows, self.before)
        return p

    def gradient(self, derivatives: Array) -> Array:
        """Return each step's gradient of the loss, given ∂ℓ/∂p for each of its rows."""
        gradient: Array = np.vecmat(derivatives * self.factors, self.rows)
        return gradient


@dataclass(frozen=True, eq=False)
class Loop:
    """A trajectory, and one account of the loop that made it.

    The first account is the stated optimizer. A mistake is a copy with some fields changed.
    """

    plan: Plan
    objective: Objective
    trajectory: Array
    """The user's positions, of shape (steps + 1, width)."""
    rounding: Rounding
    rule: Callable[..., Update]
    transforms: Transforms
    rates: Array
    """The learning rate of each step. Only as many steps are replayed as there are rates."""
    divisor: int | None = None
    """What the sum over a batch is divided by, if not by the batch's own size."""
    gradient: Callable[[Steps], Array] | None = None
    """What the loop takes for the gradient of the loss, if not the true one."""
    accumulates: bool = False
    """Whether each gradient is added to the last."""
    reset_every: int | None = None
    """The number of steps after which the rule's state starts afresh, if it ever does."""
    keeps_count: bool = False
    """Whether the step number runs on when the state is reset."""
    ignored: Mask | bool = False
    """The parameters that `reproduces` does not compare."""

    def with_transforms(self, **changes: Any) -> "Loop":
        return replace(self, transforms=replace(self.transforms, **changes))

    def reproduces(self) -> bool:
        """Return whether this account gives every step of the trajectory, but for rounding."""
        return all(
            ((np.abs(errors) <= tolerances) | self.ignored).all()
            for errors, tolerances in self.replay()
        )

    @property
    def unmoved(self) -> Mask:
        """Whether each parameter stays within rounding of its start."""
        start = self.trajectory[0]
        unmoved: Mask = (np.abs(self.trajectory - start) <= self.rounding.of(start)).all(axis=0)
        return unmoved

    def replay(self) -> Iterator[tuple[Array, Array]]:
        """Yield the errors and the tolerances of a stretch of steps at a time, as (steps, width).

        An error is the user's position less the expected one.
        """
        algorithm = self.plan.stepper.algorithm
        rule = TransformedRule(self.rule, algorithm.momentum_name, self.transforms, self.objective)
        fresh: State = (0.0,) * algorithm.slots
        state = fresh
        last_reset = 0
        gradient = np.zeros(self.objective.width)
        random = np.random.default_rng(0)
        for steps in self._stretches():
            trials = _trial_gradients(*self._gradients(steps), random)
            trials *= np.reshape(self.transforms.scale(steps.numbers), (-1, 1, 1))
            ends = np.empty_like(trials)
            for index, taken in enumerate(steps.numbers.tolist()):
                if self.reset_every and taken % self.reset_every == 0:
                    state = fresh
                    if not self.keeps_count:
                        last_reset = taken
                if self.accumulates:
                    trials[index] += gradient
                gradient = rule.clipped(trials[index])
                number = taken + 1
                ends[index], state = rule.move(
                    steps.before[index],
                    gradient,
                    state,
                    self.rates[taken],
                    number,
                    number - last_reset,
                )
            yield steps.after - ends[:, 0], self._tolerances(steps, ends)

    def _stretches(self) -> Iterator[Steps]:
        """Yield the steps in growing stretches, so that a wrong account is dismissed quickly."""
        batching = self.plan.batching
        stream = BatchStream(batching)
        longest = STRETCH_CELLS // ((batching.size + TRIALS) * self.objective.width)
        for start, end in stretch_bounds(len(self.rates) - 1, 4, longest):
            control.check()
            if start == 0 or not batching.full:
                batches = stream.take(1 if batching.full else end - start)
                rows, y, factors = self.objective.gather(batches)
                sizes = np.count_nonzero(batches < batching.rows, axis=1)[:, None]
                if self.divisor:
                    factors = factors * sizes / self.divisor
            numbers = np.arange(start, end)
            before = self.trajectory[numbers]
            yield Steps(numbers, before, self.trajectory[numbers + 1], rows, y, factors, sizes)

    def _gradients(self, steps: Steps) -> tuple[Array, Array]:
        """Return each step's gradient of the cost, and a bound on its rounding error.

        The bound follows the error from the position to p, to ∂ℓ/∂p, and to the sum over the rows.
        It depends on the size of the terms, which may cancel to a far smaller gradient.
        """
        family = self.objective.family
        l2 = self.objective.penalty.l2
        epsilon = self.rounding.epsilon
        p = steps.predictor
        derivatives = family.gradient(p, steps.y)
        gradient = self.gradient(steps) if self.gradient else steps.gradient(derivatives)

        row_sizes = np.abs(steps.rows)
        position_error = self.rounding.of(steps.before)
        p_error = np.matvec(row_sizes, position_error)
        derivative_error = epsilon * np.abs(derivatives) * (1 + steps.sizes / TERMS_PER_ROUNDING)
        if family.shift_invariant:  # The loop forms p - y.
            p_error += epsilon * np.abs(steps.y)
        else:  # The loop forms mean - y.
            derivative_error += epsilon * (family.mean(p) + steps.y)
        derivative_error += (family.largest_hessian or family.hessian(p, steps.y)) * p_error

        error = np.vecmat(derivative_error * steps.factors, row_sizes) + epsilon * np.abs(gradient)
        decay = self.transforms.weight_decay / self.transforms.largest_scale
        error += (l2 + decay) * position_error
        return gradient + l2 * steps.before, MARGIN * error

    def _tolerances(self, steps: Steps, ends: Array) -> Array:
        """Return the error that rounding could explain, given the position after each trial."""
        expected = ends[:, 0]
        numbers = steps.numbers[:, None]
        tolerances: Array = np.abs(ends - expected[:, None]).max(axis=1)

        # The rule's arithmetic rounds too. A running mean gathers that for as long as it remembers.
        settings = dict(self.plan.stepper.settings)
        kept = max(settings.get(name, 0.0) for name in ("momentum", "rho", "beta1", "beta2"))
        roundings = MARGIN + 1 / (1 - kept) + np.sqrt(numbers)
        tolerances += self.rounding.epsilon * roundings * np.abs(expected - steps.before)

        # The positions on both sides of the step were rounded when they were stored.
        tolerances += MARGIN / 2 * (self.rounding.of(steps.before) + self.rounding.of(expected))

        # torch keeps NAdam's product of momenta in float32 in any model. It fades with each step.
        if self.plan.stepper.algorithm is algorithms.NADAM:
            ages = numbers % (self.reset_every or len(self.rates))
            fading = np.power(0.6, ages) * np.abs(self.rates[numbers])
            tolerances += MARGIN * float(np.finfo(np.float32).eps) * fading
        return np.nan_to_num(tolerances, posinf=0.0)


def _trial_gradients(gradient: Array, error: Array, random: np.random.Generator) -> Array:
    """Return gradients of shape (steps, TRIALS, width): the true one, and six that are off.

    Those are off by `error`: all up, all down, away from zero, towards zero, and twice at random.
    """
    outward = np.sign(gradient)
    at_random = random.choice([-1.0, 1.0], (2, *gradient.shape))
    signs: list[Array | int] = [0, 1, -1, outward, -outward, *at_random]
    return np.stack([gradient + sign * error for sign in signs], axis=1)
