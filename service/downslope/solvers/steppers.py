"""A stepper takes a run from one state to the next, given the objective. A pure rule sees only a gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import getfullargspec
from typing import Any, ClassVar

import numpy as np

from downslope.caching import cached_property
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching
from downslope.solvers.line_search import Search
from downslope.solvers.objective import Gradient, Objective
from downslope.solvers.rules import Rate, State, Update
from downslope.solvers.theory import Theory
from downslope.solvers.transforms import NO_TRANSFORMS, Chain, Transforms

Step = Callable[[Array, State, Rate, int, Any], Update]
"""From the position, the stepper's state, the rate, the step number and the batch, to the next position and state."""


@dataclass(frozen=True)
class Stepper(ABC):
    """A family with its settings chosen."""

    family: "Family"
    settings: tuple[tuple[str, float], ...] = ()
    search: Search | None = None

    stacks: ClassVar[bool] = False
    """Whether its step takes the positions of several runs at once."""
    reports: ClassVar[bool] = False
    """Whether it has a `report`. Keeping the states for one slows a plain rule by a tenth."""
    by_rows: ClassVar[bool] = False
    """Whether it needs its batch even if that is the only row."""

    def init(self, objective: Objective, position: Array) -> State:
        return (0.0,) * self.family.slots

    @abstractmethod
    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        """The function for steps on all rows if `full`, and of several runs at once if `stacked`."""

    def feed(self, objective: Objective, batches: Indices) -> Iterator[Any]:
        """What each step gets as its batch."""
        return objective.gather_each(batches)

    def step_work(self, objective: Objective, batching: Batching) -> int:
        return objective.step_work(batching)

    def report(self, before: Sequence[State], after: Sequence[State]) -> dict[str, Array]:
        """Columns of the history that only its states know, from those before and after some steps."""
        return {}

    @property
    def function(self) -> Callable[..., Update]:
        return partial(self.family.function, **dict(self.settings))

    @property
    def momentum(self) -> float:
        return dict(self.settings).get("momentum", 0.0)


class RuleStepper(Stepper):
    """For the functions in `rules`."""

    stacks = True

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        descend = descending(self.function, objective.batch_gradient(full=full, stacked=stacked))

        def proximal(position: Array, state: State, rate: Rate, number: int, batch: Any) -> Update:
            position, state = descend(position, state, rate, number, batch)
            return objective.prox(position, rate), state

        return proximal if objective.design.l1 else descend


@dataclass(frozen=True)
class ChainStepper(Stepper):
    """For a rule with transforms around it, or whose state is asked for. Other runs pay for neither."""

    transforms: Transforms = NO_TRANSFORMS
    shows_state: bool = False

    reports = True

    def init(self, objective: Objective, position: Array) -> State:
        named = len(self.family.state_names)
        return (np.zeros(len(position)),) * named + (0.0,) * (self.family.slots - named)

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        chain = Chain(self.function, self.family.momentum_name, self.transforms, objective)
        scale = self.transforms.scale
        gradient = objective.batch_gradient(full=full, stacked=stacked)

        def step(position: Array, state: State, rate: Any, number: int, batch: Any) -> Update:
            clipped = chain.clipped(scale(number - 1) * gradient(batch, position))
            return chain.move(position, clipped, state, rate, number, number)

        return step

    def report(self, before: Sequence[State], after: Sequence[State]) -> dict[str, Array]:
        names = self.family.state_names if self.shows_state and before else ()
        return {
            f"rule.{name}": np.array([state[slot][:-1] for state in before])
            for slot, name in enumerate(names)
        }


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
    searching: "Family | None" = None
    """The family that takes its place under a line search."""
    state_names: tuple[str, ...] = ()
    """What a history calls the first values of a rule's state, which have a number for each parameter."""

    @cached_property
    def settings(self) -> tuple[str, ...]:
        """The names of the function's keyword arguments."""
        return tuple(getfullargspec(self.function).kwonlyargs)

    @property
    def momentum_name(self) -> str:
        return "momentum" if "momentum" in self.settings else "beta1"

    def configured(self, search: Search | None, **settings: float) -> Stepper:
        return self.stepper(self, tuple(settings.items()), search)
