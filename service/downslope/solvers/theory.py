"""What is known about setting a method: its stability limit, and its best rate, momentum, schedule and length.

μ and L are the least and greatest curvature, κ = L / μ, and γ is the momentum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import exp, inf, log
from typing import Literal, NamedTuple

from downslope.solvers.arrays import Array
from downslope.solvers.batches import Batching
from downslope.solvers.line_search import Search
from downslope.solvers.objective import Objective
from downslope.solvers.schedules import Constant, Exponential, InverseTime, Schedule
from downslope.solvers.summary import CONVERGED_GAP
from downslope.solvers.transforms import NO_TRANSFORMS, Transforms

LimitKind = Literal["exact", "safe_bound", "near_optimum"]

TIGHT_GAP = 1e-12
"""Where a run without noise ends by default. Its parameters then have about six digits."""
QUICK_NOISY_CONDITION = 10.0
"""Noisy and adaptive runs pay for κ in many more steps than full-batch linear ones do, so they whiten sooner."""


@dataclass(frozen=True, eq=False)
class Setup:
    """What is settled about a run before its rate is."""

    objective: Objective
    batching: Batching
    momentum: float
    start: Array | None
    transforms: Transforms = field(default=NO_TRANSFORMS, kw_only=True)

    @property
    def whole(self) -> "Setup":
        """The same with all rows in every step."""
        return replace(self, batching=Batching(self.batching.rows, self.batching.rows))

    @property
    def smoothness(self) -> float:
        return self.felt(self.objective.smoothness(self.batching, self.start))

    def felt(self, curvature: float) -> float:
        """A curvature of the cost, as the rule meets it."""
        return self.transforms.curvature(curvature, self.objective.coordinates)

    @property
    def least_curvature(self) -> float:
        return self.felt(self.objective.bowl.spectrum.bounds[0])


class Limit(NamedTuple):
    rate: float
    """The run is stable below it."""
    kind: LimitKind


class Theory(ABC):
    linear = False
    """Whether the rule is linear in its state and in rate · gradient."""
    settles_under_noise = False
    """Whether a decaying rate is enough for it to converge on partial batches."""
    takes_l1 = False
    retraces = False
    """Whether all its steps are equally long, so that it can come back exactly from however far."""

    @abstractmethod
    def best_rate(self, setup: Setup) -> float: ...

    def best_schedule(self, setup: Setup, rate: float) -> Schedule:
        return Constant()

    def best_search(self, objective: Objective) -> Search | None:
        """The line search that an automatic rate stands for."""
        return None

    def best_momentum(self, setup: Setup) -> float | None:
        return None

    def limit(self, setup: Setup) -> Limit | None:
        return None

    def settling_limit(self, setup: Setup) -> float:
        """The rate above which even a run that has reached the optimum would leave it, where that is known."""
        return inf

    def circles(self, batching: Batching) -> bool:
        """Whether a run at a constant rate has a noise floor."""
        return False

    def noise_floor(self, setup: Setup, rate: float) -> float:
        """Roughly, the cost gap at which independent batches keep a run, where that is known."""
        return 0.0

    def goal(self, batching: Batching) -> float:
        """The relative cost gap at which a run ends by default."""
        return TIGHT_GAP if batching.full and not self.circles(batching) else CONVERGED_GAP

    def quick_condition(self, batching: Batching) -> float:
        """The κ up to which the best settings converge in some ten thousand steps."""
        return QUICK_NOISY_CONDITION

    def default_length(self, setup: Setup, *, automatic: bool) -> int:
        """In steps. `automatic` says that the rate is this theory's own, and that there is an optimum to reach."""
        return max(100 * setup.batching.steps_per_epoch, 10**5 if automatic else 1000)


@dataclass(frozen=True)
class Linear(Theory):
    reach: Callable[[float], float]
    """Of γ: full-batch runs are stable while rate · L is below it."""
    rate: Callable[[float, float, float], float]
    """The best at full batch, of μ, L and γ."""
    momentum: Callable[[float], float] | None = None
    """The best at full batch, of κ."""
    quick: float = 2e3
    takes_l1: bool = False

    linear = True
    settles_under_noise = True

    def limit(self, setup: Setup) -> Limit:
        """With partial batches, or a loss that curves less in places, somewhat higher rates may work."""
        objective, full = setup.objective, setup.batching.full
        transforms = setup.transforms
        if full and objective.quadratic:
            loose = transforms.weight_decay and objective.coordinates.standardization
            steady = transforms.clip_norm is None and not transforms.momenta
            return Limit(
                self.settling_limit(setup),
                "safe_bound" if loose else "exact" if steady else "near_optimum",
            )
        if full and (setup.momentum or not objective.bounded):
            return Limit(self.settling_limit(setup), "near_optimum")
        return Limit(
            2 * (1 - setup.momentum) / setup.smoothness,
            "safe_bound" if objective.bounded else "near_optimum",
        )

    def settling_limit(self, setup: Setup) -> float:
        known = setup.batching.full and (
            not setup.objective.design.l1 or not setup.objective.bounded
        )
        return (
            self.reach(setup.momentum) / setup.felt(setup.objective.bowl.spectrum.bounds[1])
            if known
            else inf
        )

    def best_momentum(self, setup: Setup) -> float | None:
        if self.momentum is None:
            return None
        best = max(0.0, self.momentum(min(setup.whole.smoothness / setup.least_curvature, 1e10)))
        return (
            best if setup.batching.full else min(best, 0.5)
        )  # Under noise, more only delays the effect of the decay.

    def best_rate(self, setup: Setup) -> float:
        least, greatest = setup.least_curvature, setup.smoothness
        if not setup.batching.full:
            return (1 - setup.momentum) / greatest
        if not setup.objective.quadratic:
            return 1 / greatest
        # The ideal rate for a huge κ rounds to the limit itself, where the steepest direction would never settle.
        return self.rate(
            max(least, greatest * 1e-6 * (1 - setup.momentum)), greatest, setup.momentum
        )

    def circles(self, batching: Batching) -> bool:
        return not batching.full

    def best_schedule(self, setup: Setup, rate: float) -> Schedule:
        if setup.batching.full:
            return Constant()
        # With the rate α₀ / (1 + α₀μk / c), the first error falls like k⁻ᶜ and the noise grows with c.
        power = max(
            2.0, log(max(1.0, setup.objective.relative_gap(setup.start)) / CONVERGED_GAP) / 5
        )
        return InverseTime(rate / (1 - setup.momentum) * setup.least_curvature / power)

    def quick_condition(self, batching: Batching) -> float:
        return self.quick if batching.full else QUICK_NOISY_CONDITION

    def default_length(self, setup: Setup, *, automatic: bool) -> int:
        batching, quadratic = setup.batching, setup.objective.quadratic
        if setup.transforms != NO_TRANSFORMS:  # No fast engine will take the run.
            return super().default_length(
                setup, automatic=automatic or (batching.full and not setup.transforms.weight_decay)
            )
        if batching.full and (quadratic or automatic):
            return 10**6
        if automatic and quadratic:
            return max(1000 * batching.steps_per_epoch, 3 * 10**7 // batching.size)
        # Under l1 the gap falls only in proportion to the rate, so a run that is still far off would stay so.
        longest = 10**6 if automatic and not setup.objective.design.l1 else 0
        return max(longest, super().default_length(setup, automatic=automatic))


@dataclass(frozen=True)
class Adaptive(Theory):
    """For a rule that normalises its steps, so that its rate is a length and has no stability limit."""

    first_rate: Callable[[float, float], float]
    """Of the distance to the optimum and L."""
    decay_steps: float | None
    """For rules that circle the optimum at a constant rate: the steps per unit of κ in which it should fall by e."""
    noisy_decay_steps: float = 50.0
    """With partial batches: the steps per unit of κ after which the rate should have halved."""
    retraces: bool = False

    def best_rate(self, setup: Setup) -> float:
        objective, greatest = setup.objective, setup.objective.bowl.spectrum.bounds[1]
        distance = max(
            objective.distance(setup.start),
            (CONVERGED_GAP * objective.denominator / greatest) ** 0.5,
        )
        return self.first_rate(distance / (1 if setup.batching.full else 4), greatest)

    def circles(self, batching: Batching) -> bool:
        return True

    def noise_floor(self, setup: Setup, rate: float) -> float:
        """Descent at the rate a on gradients that scatter by σ stays aσ² / 4 above the optimum, and here a = α / σ."""
        objective, batching = setup.objective, setup.batching
        if self.decay_steps is None or batching.size >= batching.rows:
            return 0.0
        dispersion = 1.0 if objective.design.loss.linked else 2 * objective.optimal_cost
        variances = (
            objective.bowl.gradient_matrix.diagonal()
            * dispersion
            * (1 / batching.size - 1 / batching.rows)
        )
        return rate * float((variances**0.5).sum()) / 4

    def best_schedule(self, setup: Setup, rate: float) -> Schedule:
        objective = setup.objective
        slowness = objective.bowl.spectrum.condition
        if not objective.quadratic:  # On its way the run meets more curvature than at the optimum.
            slowness *= (
                setup.whole.smoothness / setup.felt(objective.bowl.spectrum.bounds[1])
            ) ** 0.5
        slowness = min(slowness, 1e3)
        if not setup.batching.full:
            return InverseTime(1 / (self.noisy_decay_steps * slowness))
        return (
            Constant()
            if self.decay_steps is None
            else Exponential(exp(-1 / (self.decay_steps * slowness)))
        )


@dataclass(frozen=True)
class Guaranteed(Theory):
    """For a method that is proved to converge at a constant rate of this share of 1 / L, noise or none."""

    share: float
    quick: float

    settles_under_noise = True
    takes_l1 = True

    def best_rate(self, setup: Setup) -> float:
        return self.share / setup.smoothness

    def limit(self, setup: Setup) -> Limit:
        return Limit(
            self.best_rate(setup), "safe_bound" if setup.objective.bounded else "near_optimum"
        )

    def quick_condition(self, batching: Batching) -> float:
        return self.quick

    def default_length(self, setup: Setup, *, automatic: bool) -> int:
        return max(10**6 if automatic else 0, super().default_length(setup, automatic=automatic))


@dataclass(frozen=True)
class Searching(Theory):
    """For a method whose direction comes with a natural length, or that searches for one."""

    quick: float
    search: Search = "backtracking"
    takes_l1: bool = False
    exact_on_squares: bool = False
    """Whether a rate of 1 needs no search on the squared loss."""
    reach: float = 2.0
    """The rate at which a step lands as far beyond the optimum as it began before it."""

    def settling_limit(self, setup: Setup) -> float:
        return self.reach

    def best_rate(self, setup: Setup) -> float:
        return 1.0

    def best_search(self, objective: Objective) -> Search | None:
        return (
            None
            if self.exact_on_squares and objective.design.loss.name == "squared"
            else self.search
        )

    def quick_condition(self, batching: Batching) -> float:
        return self.quick
