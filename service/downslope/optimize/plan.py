"""A run with every choice made, and what can be said of it before it is run."""

import math
from dataclasses import dataclass, field, replace
from typing import cast

from downslope import control
from downslope.arrays import Array, Indices
from downslope.caching import cached_property
from downslope.glm.objective import Objective
from downslope.glm.quadratic import QuadraticObjective
from downslope.optimize.batches import Batching
from downslope.optimize.engines.powers import Modes
from downslope.optimize.schedules import Constant, Schedule
from downslope.optimize.steppers import Stepper
from downslope.optimize.theory import Limit, Theory
from downslope.optimize.transforms import Transforms

KEPT_MODES_WIDTH = 32
"""A plan this narrow keeps its modes for later. Hundreds of wider ones would fill the memory."""
SPECTRUM_STEPS = 10
"""A spectrum that is not cheap takes about as long as this many steps for each parameter."""
SETTLING = 20
"""Descent has settled after about this many steps, over its rate and the least curvature."""
ROUNDING_GAP = 1e-20
"""A relative gap below this is only rounding. Exact fits of a few rows had gaps of up to 1e-25."""


@dataclass(frozen=True)
class Stop:
    """The thresholds that end a run, in the user's units. They are tested after each epoch."""

    relative_cost_gap: float | None = None
    cost_change: float | None = None
    gradient_norm: float | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """One run. The fields from `learning_rate` on are chosen last, with the help of the others."""

    objective: Objective
    batching: Batching
    stepper: Stepper
    start: Array | None = None
    """The first parameters in the user's units, if they are not the origin of the coordinates."""
    learning_rate: float = math.nan
    max_steps: int = 0
    schedule: Schedule = field(default_factory=Constant)
    stop: Stop | None = None
    average: bool = False
    """Whether the run reports the running mean of its positions."""
    listed_rates: Array | None = None
    """A rate for each step, in the place of a schedule. `learning_rate` is then the largest."""

    @property
    def theory(self) -> Theory:
        return self.stepper.algorithm.theory

    @property
    def transforms(self) -> Transforms:
        return self.stepper.transforms

    @property
    def momentum(self) -> float:
        return self.stepper.momentum

    def with_momentum(self, momentum: float) -> "Plan":
        settings = dict(self.stepper.settings) | {"momentum": momentum}
        return replace(self, stepper=replace(self.stepper, settings=tuple(settings.items())))

    @cached_property
    def first_position(self) -> Array:
        return self.objective.position(self.start)

    def rates(self, steps: Indices) -> Array:
        """Return the learning rates of these steps, which count from 0."""
        if self.listed_rates is not None:
            return self.listed_rates.take(steps, mode="clip")
        return self.learning_rate * self.schedule(steps)

    @property
    def has_constant_rate(self) -> bool:
        if self.listed_rates is not None:
            return bool(self.listed_rates.min() == self.learning_rate)
        return isinstance(self.schedule, Constant)

    # The curvatures that the rule meets.

    def effective(self, curvature: float) -> float:
        """Return a curvature of the cost after the gradient's scaling and weight decay."""
        return self.transforms.effective_curvature(curvature, self.objective)

    @property
    def smoothness(self) -> float:
        """L for this run's batches."""
        return self.effective(self.objective.smoothness(self.batching.size, self.start))

    @property
    def full_batch_smoothness(self) -> float:
        return self.effective(self.objective.smoothness(self.batching.rows, self.start))

    @property
    def smallest_curvature(self) -> float:
        """μ at the optimum."""
        return self.effective(self.objective.curvature.smallest)

    # Stability and speed.

    @cached_property
    def is_affine(self) -> bool:
        """Whether every step is an affine map. The matrix engines and exact theory need that."""
        is_linear_rule = self.theory.is_linear and self.stepper.is_bare_rule
        return self.objective.is_quadratic and is_linear_rule and self.listed_rates is None

    @property
    def has_modes(self) -> bool:
        """Whether the plan is affine, and worth following along each eigenvector of the Hessian."""
        if not self.is_affine:
            return False
        curvature = self.objective.curvature
        if curvature.has_cheap_spectrum:
            return True
        steps: float = self.max_steps
        if self.stop:
            steps = min(steps, SETTLING / self.learning_rate / curvature.smallest)
        return steps > SPECTRUM_STEPS * curvature.width

    @property
    def is_steady(self) -> bool:
        """Whether every step is the same affine map."""
        return self.is_affine and self.batching.full and self.has_constant_rate

    @cached_property
    def limit(self) -> Limit | None:
        return self.theory.limit(self)

    @property
    def is_past_limit(self) -> bool:
        return self.limit is not None and self.learning_rate >= self.limit.rate

    @property
    def is_provably_stable(self) -> bool:
        return self.is_steady and not self.is_past_limit

    @property
    def is_poised(self) -> bool:
        """Whether the run starts at the optimum with a rate past its stability limit.

        Such a run stays where it is if its gradients are exactly zero, and otherwise blows up.
        """
        return self.is_past_limit and self.objective.relative_gap(self.start) <= ROUNDING_GAP

    def modes(self) -> Modes:
        """Return the path of a steady plan."""
        if self.objective.width <= KEPT_MODES_WIDTH:
            return self._kept_modes
        return self.noiseless_modes(self.learning_rate)

    def noiseless_modes(self, rate: float) -> Modes:
        """Return the path that an affine plan would take on all rows, at this constant rate."""
        objective = cast(QuadraticObjective, self.objective)
        return Modes(objective, self.stepper, rate, self.first_position)

    @cached_property
    def _kept_modes(self) -> Modes:
        return self.noiseless_modes(self.learning_rate)

    def predicted_steps(self, relative_gap: float) -> int | None:
        """Return the steps that a stable steady plan needs to reach this gap, if time allows."""
        control.check()
        if self.average or not (self.is_provably_stable and self.has_modes) or control.expired():
            return None
        return self.modes().first_below(relative_gap * self.objective.gap_unit)
