"""What is known about setting a method: its stability limit, and its best rate, momentum, schedule and length.

μ and L are the least and greatest curvature, κ = L / μ, and γ is the momentum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import exp, log

from downslope.solvers.arrays import Array
from downslope.solvers.batches import Batching
from downslope.solvers.objective import Objective
from downslope.solvers.schedules import Constant, Exponential, InverseTime, Schedule
from downslope.solvers.summary import CONVERGED_GAP

QUICK_NOISY_CONDITION = 10.0
"""Noisy and adaptive runs pay for κ in many more steps than full-batch linear ones do, so they whiten sooner."""


@dataclass(frozen=True, eq=False)
class Setup:
    """What is settled about a run before its rate is."""

    objective: Objective
    batching: Batching
    momentum: float
    start: Array | None


class Theory(ABC):
    linear = False
    """Whether the rule is linear in its state and in rate · gradient."""
    settles_under_noise = False
    """Whether a decaying rate is enough for it to converge on partial batches."""

    @abstractmethod
    def best_rate(self, setup: Setup) -> float: ...

    @abstractmethod
    def best_schedule(self, setup: Setup, rate: float) -> Schedule: ...

    def limit(self, setup: Setup) -> float | None:
        """The rate below which the run is stable, if there is one."""
        return None

    def best_momentum(self, objective: Objective, batching: Batching) -> float | None:
        return None

    def quick_condition(self, batching: Batching) -> float:
        """The κ up to which the best settings converge in some ten thousand steps."""
        return QUICK_NOISY_CONDITION

    def default_length(self, batching: Batching, *, automatic: bool) -> int:
        """In steps. `automatic` says that the rate is this theory's own."""
        return max(100 * batching.steps_per_epoch, 10**5 if automatic else 1000)


@dataclass(frozen=True)
class Linear(Theory):
    reach: Callable[[float], float]
    """Of γ: full-batch runs are stable while rate · L is below it."""
    rate: Callable[[float, float, float], float]
    """The best at full batch, of μ, L and γ."""
    momentum: Callable[[float], float] | None = None
    """The best at full batch, of κ."""
    quick: float = 2e3

    linear = True
    settles_under_noise = True

    def limit(self, setup: Setup) -> float:
        """Exact at full batch. With partial batches only a safe rate is known, and somewhat higher ones may work."""
        reach = self.reach(setup.momentum) if setup.batching.full else 2 * (1 - setup.momentum)
        return reach / setup.objective.smoothness(setup.batching)

    def best_momentum(self, objective: Objective, batching: Batching) -> float | None:
        if self.momentum is None:
            return None
        best = max(0.0, self.momentum(min(objective.bowl.spectrum.condition, 1e10)))
        return best if batching.full else min(best, 0.5)  # Under noise, more only delays the effect of the decay.

    def best_rate(self, setup: Setup) -> float:
        least, greatest = setup.objective.bowl.spectrum.bounds[0], setup.objective.smoothness(setup.batching)
        if not setup.batching.full:
            return (1 - setup.momentum) / greatest
        # The ideal rate for a huge κ rounds to the limit itself, where the steepest direction would never settle.
        return self.rate(max(least, greatest * 1e-6 * (1 - setup.momentum)), greatest, setup.momentum)

    def best_schedule(self, setup: Setup, rate: float) -> Schedule:
        if setup.batching.full:
            return Constant()
        # With the rate α₀ / (1 + α₀μk / c), the first error falls like k⁻ᶜ and the noise grows with c.
        power = max(2.0, log(max(1.0, setup.objective.relative_gap(setup.start)) / CONVERGED_GAP) / 5)
        return InverseTime(rate / (1 - setup.momentum) * setup.objective.bowl.spectrum.bounds[0] / power)

    def quick_condition(self, batching: Batching) -> float:
        return self.quick if batching.full else QUICK_NOISY_CONDITION

    def default_length(self, batching: Batching, *, automatic: bool) -> int:
        if batching.full:
            return 10**6
        if automatic:
            return max(1000 * batching.steps_per_epoch, 3 * 10**7 // batching.size)
        return super().default_length(batching, automatic=False)


@dataclass(frozen=True)
class Adaptive(Theory):
    """For a rule that normalises its steps, so that its rate is a length and has no stability limit."""

    first_rate: Callable[[float, float], float]
    """Of the distance to the optimum and L."""
    decay_steps: float | None
    """For rules that circle the optimum at a constant rate: the steps per unit of κ in which it should fall by e."""
    noisy_decay_steps: float = 50.0
    """With partial batches: the steps per unit of κ after which the rate should have halved."""

    def best_rate(self, setup: Setup) -> float:
        objective, greatest = setup.objective, setup.objective.bowl.spectrum.bounds[1]
        distance = max(objective.distance(setup.start), (CONVERGED_GAP * objective.denominator / greatest) ** 0.5)
        return self.first_rate(distance / (1 if setup.batching.full else 4), greatest)

    def best_schedule(self, setup: Setup, rate: float) -> Schedule:
        slowness = min(setup.objective.bowl.spectrum.condition, 1e3)
        if not setup.batching.full:
            return InverseTime(1 / (self.noisy_decay_steps * slowness))
        return Constant() if self.decay_steps is None else Exponential(exp(-1 / (self.decay_steps * slowness)))
