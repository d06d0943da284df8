"""What is known about setting an algorithm: its stability limit, and its best learning rate,
momentum, schedule and length.

μ and L are the smallest and the largest curvature, κ = L / μ is the condition number, and γ is the
momentum. The methods that choose a setting read only those parts of a plan that are chosen before.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import exp, inf, log
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from downslope.glm.objective import Objective
from downslope.glm.optimum import CONVERGED_GAP
from downslope.optimize.batches import Batching
from downslope.optimize.schedules import Constant, Exponential, InverseTime, Schedule
from downslope.optimize.transforms import NO_TRANSFORMS

if TYPE_CHECKING:
    from downslope.optimize.plan import Plan

Search = Literal["exact", "backtracking"]
LimitKind = Literal["exact", "safe_bound", "near_optimum"]

TIGHT_GAP = 1e-12
"""A run without noise ends at this relative gap by default. Its parameters then have six digits."""
QUICK_NOISY_CONDITION = 10.0
"""Noisy and adaptive runs pay for κ in far more steps than others, and so are whitened sooner."""


class Limit(NamedTuple):
    """A learning rate below which a run is stable, and how sharp that limit is."""

    rate: float
    kind: LimitKind


class Theory(ABC):
    """The defaults in here are those of an algorithm about which nothing more is known."""

    is_linear = False
    """Whether the rule is linear in its state and in rate × gradient."""
    settles_under_noise = False
    """Whether a decaying rate is enough for it to converge on partial batches."""
    takes_l1 = False
    recovers = False
    """Whether its steps are bounded, so that it can come back from however far it is thrown."""
    retraces = False
    """Whether all its steps are equally long, so that it can come back along the same points."""

    @abstractmethod
    def best_rate(self, plan: "Plan") -> float: ...

    def best_schedule(self, plan: "Plan", rate: float) -> Schedule:
        return Constant()

    def best_search(self, objective: Objective) -> Search | None:
        """Return the line search that an automatic learning rate stands for, if it does."""
        return None

    def best_momentum(self, plan: "Plan") -> float | None:
        return None

    def limit(self, plan: "Plan") -> Limit | None:
        return None

    def settling_limit(self, plan: "Plan") -> float:
        """Return the rate above which even a run at the optimum would leave it, if known."""
        return inf

    def has_noise_floor(self, batching: Batching) -> bool:
        """Return whether a run at a constant rate circles the optimum without reaching it."""
        return False

    def noise_floor(self, plan: "Plan", rate: float) -> float:
        """Return roughly the gap at which independent batches keep a run, or 0 if it is unknown."""
        return 0.0

    def goal(self, batching: Batching) -> float:
        """Return the relative gap at which a run ends by default."""
        if batching.full and not self.has_noise_floor(batching):
            return TIGHT_GAP
        return CONVERGED_GAP

    def quick_condition(self, batching: Batching) -> float:
        """Return the κ up to which the best settings converge in some ten thousand steps."""
        return QUICK_NOISY_CONDITION

    def default_length(self, plan: "Plan", *, will_arrive: bool) -> int:
        """Return the most steps of a run that states no length.

        `will_arrive` says that the rate is this theory's own and that there is an optimum to reach.
        """
        return max(100 * plan.batching.steps_per_epoch, 10**5 if will_arrive else 1000)


@dataclass(frozen=True)
class Linear(Theory):
    """The theory of plain descent and of its variants with momentum."""

    stability_bound: Callable[[float], float]
    """The largest stable value of rate × L for a full-batch run, as a function of γ."""
    full_batch_rate: Callable[[float, float, float], float]
    """The best rate on a quadratic cost, as a function of μ, L and γ."""
    full_batch_momentum: Callable[[float], float] | None = None
    """The best momentum on a quadratic cost, as a function of κ."""
    quick_up_to: float = 2e3
    """The `quick_condition` of a full-batch run."""
    takes_l1: bool = False

    is_linear = True
    settles_under_noise = True

    def limit(self, plan: "Plan") -> Limit:
        objective = plan.objective
        transforms = plan.transforms
        if plan.batching.full and objective.is_quadratic:
            kind: LimitKind = "exact"
            if transforms.weight_decay and objective.coordinates.scaling != "none":
                kind = "safe_bound"
            elif transforms.clip_norm is not None or transforms.momenta:
                kind = "near_optimum"
            return Limit(self.settling_limit(plan), kind)
        if plan.batching.full and (plan.momentum or not objective.has_bounded_curvature):
            return Limit(self.settling_limit(plan), "near_optimum")
        return _bound(2 * (1 - plan.momentum) / plan.smoothness, objective)

    def settling_limit(self, plan: "Plan") -> float:
        objective = plan.objective
        if not plan.batching.full or (objective.penalty.has_l1 and objective.has_bounded_curvature):
            return inf
        return self.stability_bound(plan.momentum) / plan.effective(objective.curvature.largest)

    def best_momentum(self, plan: "Plan") -> float | None:
        if self.full_batch_momentum is None:
            return None
        condition = min(plan.full_batch_smoothness / plan.smallest_curvature, 1e10)
        best = max(0.0, self.full_batch_momentum(condition))
        if plan.batching.full:
            return best
        return min(best, 0.5)  # Under noise, more only delays the effect of the decay.

    def best_rate(self, plan: "Plan") -> float:
        largest = plan.smoothness
        if not plan.batching.full:
            return (1 - plan.momentum) / largest
        if not plan.objective.is_quadratic:
            return 1 / largest
        # For a huge κ the ideal rate rounds to the limit, at which the run never settles.
        smallest = max(plan.smallest_curvature, largest * 1e-6 * (1 - plan.momentum))
        return self.full_batch_rate(smallest, largest, plan.momentum)

    def has_noise_floor(self, batching: Batching) -> bool:
        return not batching.full

    def best_schedule(self, plan: "Plan", rate: float) -> Schedule:
        """Under noise, return the rate α / (1 + αμk / c) for step k.

        The first error then falls like k⁻ᶜ, and the noise grows with c.
        """
        if plan.batching.full:
            return Constant()
        first_gap = max(1.0, plan.objective.relative_gap(plan.start))
        power = max(2.0, log(first_gap / CONVERGED_GAP) / 5)
        return InverseTime(rate / (1 - plan.momentum) * plan.smallest_curvature / power)

    def quick_condition(self, batching: Batching) -> float:
        if batching.full:
            return self.quick_up_to
        return QUICK_NOISY_CONDITION

    def default_length(self, plan: "Plan", *, will_arrive: bool) -> int:
        batching = plan.batching
        objective = plan.objective
        if plan.transforms != NO_TRANSFORMS:  # No fast engine will take the run.
            will_arrive = will_arrive or (batching.full and not plan.transforms.weight_decay)
            return super().default_length(plan, will_arrive=will_arrive)
        if batching.full and (objective.is_quadratic or will_arrive):
            return 10**6
        if will_arrive and objective.is_quadratic:
            return max(1000 * batching.steps_per_epoch, 3 * 10**7 // batching.size)
        usual = super().default_length(plan, will_arrive=will_arrive)
        # Under lasso the gap falls only in proportion to the rate, so more steps would gain little.
        if will_arrive and not objective.penalty.has_l1:
            return max(10**6, usual)
        return usual


@dataclass(frozen=True)
class Adaptive(Theory):
    """The theory of a rule that normalises its steps. Its rate is a length, and has no limit."""

    first_rate: Callable[[float, float], float]
    """The best rate, as a function of the distance to the optimum and of L."""
    decay_steps: float | None
    """If the rule circles the optimum even on all rows, the steps for each unit of κ in which its
    rate should fall by the factor e."""
    noisy_decay_steps: float = 50.0
    """With partial batches, the steps for each unit of κ in which its rate should halve."""
    retraces: bool = False

    recovers = True

    def best_rate(self, plan: "Plan") -> float:
        objective = plan.objective
        largest = objective.curvature.largest
        start = plan.first_position
        distance = float(np.abs(objective.nearest_optimum(start) - start).max())
        distance = max(distance, (CONVERGED_GAP * objective.gap_unit / largest) ** 0.5)
        if not plan.batching.full:
            distance /= 4
        return self.first_rate(distance, largest)

    def has_noise_floor(self, batching: Batching) -> bool:
        return True

    def noise_floor(self, plan: "Plan", rate: float) -> float:
        """Descent at the rate a, on gradients that scatter by σ, stays aσ² / 4 above the optimum.

        An adaptive rule divides its rate by σ.
        """
        objective = plan.objective
        batching = plan.batching
        if self.decay_steps is None or batching.size >= batching.rows:
            return 0.0
        variances = objective.curvature.diagonal * (1 / batching.size - 1 / batching.rows)
        if not objective.family.fixed_dispersion:
            variances *= 2 * objective.optimal_cost
        return rate * float(np.sqrt(variances).sum()) / 4

    def best_schedule(self, plan: "Plan", rate: float) -> Schedule:
        curvature = plan.objective.curvature
        slowness = curvature.condition
        if not plan.objective.is_quadratic:  # On its way it meets more curvature than at the end.
            slowness *= (plan.full_batch_smoothness / plan.effective(curvature.largest)) ** 0.5
        slowness = min(slowness, 1e3)
        if not plan.batching.full:
            return InverseTime(1 / (self.noisy_decay_steps * slowness))
        if self.decay_steps is None:
            return Constant()
        return Exponential(exp(-1 / (self.decay_steps * slowness)))


@dataclass(frozen=True)
class Guaranteed(Theory):
    """The theory of a method that is proved to converge at a constant rate, with noise or none."""

    share: float
    """That rate, times L."""
    quick_up_to: float

    settles_under_noise = True
    takes_l1 = True

    def best_rate(self, plan: "Plan") -> float:
        return self.share / plan.smoothness

    def limit(self, plan: "Plan") -> Limit:
        return _bound(self.best_rate(plan), plan.objective)

    def quick_condition(self, batching: Batching) -> float:
        return self.quick_up_to

    def default_length(self, plan: "Plan", *, will_arrive: bool) -> int:
        usual = super().default_length(plan, will_arrive=will_arrive)
        if will_arrive:
            return max(10**6, usual)
        return usual


@dataclass(frozen=True)
class Searching(Theory):
    """The theory of a method whose direction has a natural length, or that searches for one."""

    quick_up_to: float
    search: Search = "backtracking"
    takes_l1: bool = False
    exact_on_squares: bool = False
    """Whether a rate of 1 needs no search on the squared loss."""
    overshooting_rate: float = 2.0
    """The rate at which a step lands as far beyond the optimum as it began before it."""

    def settling_limit(self, plan: "Plan") -> float:
        return self.overshooting_rate

    def best_rate(self, plan: "Plan") -> float:
        return 1.0

    def best_search(self, objective: Objective) -> Search | None:
        if self.exact_on_squares and objective.family.quadratic:
            return None
        return self.search

    def quick_condition(self, batching: Batching) -> float:
        return self.quick_up_to


def _bound(rate: float, objective: Objective) -> Limit:
    """Return a limit that follows from the objective's smoothness, and holds wherever that does."""
    if objective.has_bounded_curvature:
        return Limit(rate, "safe_bound")
    return Limit(rate, "near_optimum")
