"""The register of update rules, each with what is known about setting its rate.

μ and L are the least and greatest curvature, κ = L / μ, and γ is the momentum.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import getfullargspec
from math import sqrt

from downslope.solvers import rules
from downslope.solvers.arrays import Array
from downslope.solvers.rules import Rate, State, Update

BoundRule = Callable[[Array, State, Rate, int], Update]


@dataclass(frozen=True)
class Linear:
    """A rule that is linear in its state and in rate · gradient, and so has an exact theory and fast engines."""

    limit: Callable[[float], float]
    """Of γ: full-batch runs are stable while rate · L is below it."""
    best_rate: Callable[[float, float, float], float]
    """Of μ, L and γ."""
    best_momentum: Callable[[float], float] | None = None
    """Of κ."""
    quick_condition: float = 2e3
    """The κ up to which the best settings converge in some ten thousand steps."""


@dataclass(frozen=True)
class Adaptive:
    """A rule that normalises its steps, so that its rate is a length and has no stability limit."""

    first_rate: Callable[[float, float], float]
    """Of the distance to the optimum and L."""
    decay_steps: float | None
    """For rules that circle the optimum at a constant rate: the steps per unit of κ in which it should fall by e."""
    noisy_decay_steps: float = 50.0
    """With partial batches: the steps per unit of κ after which the rate should have halved."""


@dataclass(frozen=True)
class Family:
    update: Callable[..., Update]
    slots: int
    """How many values its state holds."""
    theory: Linear | Adaptive

    @cached_property
    def settings(self) -> tuple[str, ...]:
        """The names of the rule's keyword arguments."""
        return tuple(getfullargspec(self.update).kwonlyargs)


@dataclass(frozen=True)
class Rule:
    """A family with its settings chosen."""

    family: Family
    settings: tuple[tuple[str, float], ...] = ()

    @property
    def update(self) -> BoundRule:
        return partial(self.family.update, **dict(self.settings))

    @property
    def linear(self) -> bool:
        return isinstance(self.family.theory, Linear)

    @property
    def momentum(self) -> float:
        return dict(self.settings).get("momentum", 0.0)

    @property
    def initial_state(self) -> State:
        return (0.0,) * self.family.slots


def _balanced_rate(least: float, greatest: float, momentum: float) -> float:
    """The rate at which the flattest and the steepest direction shrink equally fast."""
    return 2 * (1 + momentum) / (least + greatest)


DESCENT = Family(rules.descent, 0, Linear(lambda momentum: 2.0, _balanced_rate))
HEAVY_BALL = Family(
    rules.heavy_ball,
    1,
    Linear(
        limit=lambda momentum: 2 * (1 + momentum),
        best_rate=_balanced_rate,
        best_momentum=lambda condition: ((sqrt(condition) - 1) / (sqrt(condition) + 1)) ** 2,
        quick_condition=1e6,
    ),
)
NESTEROV = Family(
    rules.nesterov,
    1,
    Linear(
        limit=lambda momentum: 2 * (1 + momentum) / (1 + 2 * momentum),
        best_rate=lambda least, greatest, momentum: 4 / (3 * greatest + least),
        best_momentum=lambda condition: (sqrt(3 * condition + 1) - 2) / (sqrt(3 * condition + 1) + 2),
        quick_condition=1e6,
    ),
)
ADAGRAD = Family(rules.adagrad, 1, Adaptive(lambda distance, greatest: distance / 2, None, 1000.0))
RMSPROP = Family(rules.rmsprop, 1, Adaptive(lambda distance, greatest: distance / 20, 60.0))
ADADELTA = Family(rules.adadelta, 2, Adaptive(lambda distance, greatest: 1 / greatest, None, 500.0))
ADAM = Family(rules.adam, 2, Adaptive(lambda distance, greatest: distance / 10, 300.0))
AMSGRAD = Family(rules.amsgrad, 3, Adaptive(lambda distance, greatest: distance / 10, None))
ADAMAX = Family(rules.adamax, 2, Adaptive(lambda distance, greatest: distance / 5, 300.0))
NADAM = Family(rules.nadam, 3, Adaptive(lambda distance, greatest: distance / 10, 300.0))
