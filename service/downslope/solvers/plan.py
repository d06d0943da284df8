"""A run with every choice made, and what can be said of it before it is run."""

from dataclasses import dataclass, field

from downslope import control
from downslope.caching import cached_property
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.modes import Modes
from downslope.solvers.schedules import Constant, Schedule
from downslope.solvers.steppers import ChainStepper, Stepper
from downslope.solvers.theory import Limit, Setup, Theory

KEPT_WIDTH = 32
"""A plan this narrow keeps its modes for the diagnostics and the ranking. Hundreds of wider ones would fill memory."""
ROUNDING_GAP = 1e-20
"""A relative cost gap that is only rounding. Exact fits of a few rows had gaps of up to 1e-25."""


@dataclass(frozen=True)
class Stop:
    """Thresholds in the user's units, tested at the end of each epoch."""

    relative_cost_gap: float | None = None
    cost_change: float | None = None
    gradient_norm: float | None = None


@dataclass(frozen=True, eq=False)
class Plan(Setup):
    stepper: Stepper
    learning_rate: float
    max_steps: int
    schedule: Schedule = field(default_factory=Constant)
    stop: Stop | None = None
    average: bool = False
    listed_rates: Array | None = None
    """One for each step, in the place of a schedule. `learning_rate` is then the greatest."""

    @property
    def theory(self) -> Theory:
        return self.stepper.family.theory

    @property
    def affine(self) -> bool:
        """Whether every step is the bare rule's affine map. The fast engines and the exact theory hold only then."""
        bare = not isinstance(self.stepper, ChainStepper) and self.listed_rates is None
        return self.objective.quadratic and self.theory.linear and bare

    @property
    def constant_rate(self) -> bool:
        if self.listed_rates is not None:
            return bool(self.listed_rates.min() == self.learning_rate)
        return self.schedule == Constant()

    @property
    def steady(self) -> bool:
        """Whether every step is the same affine map."""
        return self.affine and self.batching.full and self.schedule == Constant()

    @cached_property
    def limit(self) -> Limit | None:
        return self.theory.limit(self)

    @property
    def provably_stable(self) -> bool:
        return self.steady and self.limit is not None and self.learning_rate < self.limit.rate

    @property
    def balanced(self) -> bool:
        """Whether the run starts at the optimum with a rate past its stability limit.

        Such a run stays where it is if its gradients are exactly zero, and otherwise blows up.
        """
        if self.limit is None or self.learning_rate < self.limit.rate:
            return False
        return self.objective.relative_gap(self.start) <= ROUNDING_GAP

    @cached_property
    def first_state(self) -> Array:
        return self.objective.coordinates.state(self.start)

    def rates(self, steps: Indices) -> Array:
        if self.listed_rates is not None:
            return self.listed_rates.take(steps, mode="clip")
        return self.learning_rate * self.schedule(steps)

    def modes(self) -> Modes:
        """The path of a steady plan."""
        return (
            self._kept_modes
            if self.objective.width <= KEPT_WIDTH
            else self.noiseless_modes(self.learning_rate)
        )

    def noiseless_modes(self, rate: float) -> Modes:
        """The path that an affine plan would take at this constant rate if every batch held all rows."""
        return Modes(self.objective.bowl, self.stepper, rate, self.first_state)

    @cached_property
    def _kept_modes(self) -> Modes:
        return self.noiseless_modes(self.learning_rate)

    def predicted_steps(self, gap: float) -> int | None:
        """The steps to reach this relative cost gap, for a stable steady plan. Out of time, nothing is predicted."""
        control.check()
        if self.average or not self.provably_stable or control.expired():
            return None
        return self.modes().first_below(gap * self.objective.denominator)
