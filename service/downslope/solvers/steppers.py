"""A stepper takes a run from one state to the next, given the objective. A pure rule sees only a gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import getfullargspec
from typing import Any

from downslope.solvers.arrays import Array
from downslope.solvers.caching import cached_property
from downslope.solvers.objective import Gradient, Objective
from downslope.solvers.rules import Rate, State, Update
from downslope.solvers.theory import Theory

Step = Callable[[Array, State, Rate, int, Any], Update]
"""From the position, the stepper's state, the rate, the step number and the batch, to the next position and state."""


@dataclass(frozen=True)
class Stepper(ABC):
    """A family with its settings chosen."""

    family: "Family"
    settings: tuple[tuple[str, float], ...] = ()

    @abstractmethod
    def init(self, objective: Objective, position: Array) -> State: ...

    @abstractmethod
    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        """The function for steps on all rows if `full`, and of several runs at once if `stacked`."""

    @property
    def function(self) -> Callable[..., Update]:
        return partial(self.family.function, **dict(self.settings))

    @property
    def momentum(self) -> float:
        return dict(self.settings).get("momentum", 0.0)


class RuleStepper(Stepper):
    """For the functions in `rules`."""

    def init(self, objective: Objective, position: Array) -> State:
        return (0.0,) * self.family.slots

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        return descending(self.function, objective.batch_gradient(full=full, stacked=stacked))


def descending(rule: Callable[..., Update], gradient: Gradient) -> Step:
    def step(position: Array, state: State, rate: Rate, number: int, batch: Any) -> Update:
        change, state = rule(gradient(batch, position), state, rate, number)
        return position - change, state

    return step


@dataclass(frozen=True)
class Family:
    function: Callable[..., Update]
    slots: int
    """How many values its state holds."""
    theory: Theory
    stepper: type[Stepper] = RuleStepper

    @cached_property
    def settings(self) -> tuple[str, ...]:
        """The names of the function's keyword arguments."""
        return tuple(getfullargspec(self.function).kwonlyargs)

    def configured(self, **settings: float) -> Stepper:
        return self.stepper(self, tuple(settings.items()))
