"""A run with every choice made."""

from dataclasses import dataclass, field

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching
from downslope.solvers.families import Rule
from downslope.solvers.frame import Scaling
from downslope.solvers.schedules import Constant, Schedule


@dataclass(frozen=True)
class Stop:
    """Thresholds in the user's units, tested at the end of each epoch."""

    relative_cost_gap: float | None = None
    cost_change: float | None = None
    gradient_norm: float | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    rule: Rule
    scaling: Scaling
    learning_rate: float
    batching: Batching
    max_steps: int
    schedule: Schedule = field(default_factory=Constant)
    stop: Stop | None = None
    start: Array | None = None
    """In the user's units. By default, the origin of the frame."""
    average: bool = False

    @property
    def steady(self) -> bool:
        """Whether every step is the same affine map."""
        return self.rule.linear and self.batching.full and self.schedule == Constant()

    def rates(self, steps: Indices) -> Array:
        return self.learning_rate * self.schedule(steps)
