"""Steppers, which take a run from one position to the next.

A rule sees only a gradient. Its stepper fetches that gradient from the objective, applies the rule
and then the lasso term's proximal step. Methods that need more have steppers of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import getfullargspec
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from downslope.arrays import Array, Indices
from downslope.caching import cached_property
from downslope.glm.objective import BatchGradient, Objective
from downslope.optimize.batches import Batching
from downslope.optimize.rules import Rate, State, Update
from downslope.optimize.transforms import NO_TRANSFORMS, TransformedRule, Transforms

if TYPE_CHECKING:
    from downslope.optimize.theory import Search, Theory

Step = Callable[[Array, State, Rate, int, Any], Update]
"""A function from the position, the stepper's state, the learning rate, the step's number and its
batch, to the next position and state."""


@dataclass(frozen=True)
class Stepper(ABC):
    """An algorithm with its settings chosen."""

    algorithm: "Algorithm"
    settings: tuple[tuple[str, float], ...] = ()
    """The keyword arguments of the algorithm's function."""
    search: "Search | None" = None
    transforms: Transforms = NO_TRANSFORMS
    shows_state: bool = False
    """Whether the history is to hold the rule's state."""

    needs_batch: ClassVar[bool] = False
    """Whether its steps need a batch even if the data have only one row."""

    @property
    def function(self) -> Callable[..., Update]:
        return partial(self.algorithm.function, **dict(self.settings))

    @property
    def momentum(self) -> float:
        return dict(self.settings).get("momentum", 0.0)

    @property
    def is_bare_rule(self) -> bool:
        """Whether a step is one call of a rule, with nothing around it and no state to show.

        Only such steps can be taken for several runs at once, or by the engines that use matrices.
        """
        return False

    def initial_state(self, objective: Objective, position: Array) -> State:
        return (0.0,) * self.algorithm.slots

    @abstractmethod
    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        """Return the function that takes a step: on all rows if `full`, and for several runs at
        once if `stacked`."""

    def feed(self, objective: Objective, batches: Indices) -> Iterator[Any]:
        """Yield what each step gets as its batch."""
        return objective.gather_each(batches)

    def step_work(self, objective: Objective, batching: Batching) -> int:
        """Return roughly how many numbers one step touches."""
        return objective.step_work(None if batching.full else batching.size)

    @property
    def reports(self) -> bool:
        """Whether `report` gives anything. Keeping the states for it slows a rule by a tenth."""
        return self.shows_state

    def report(self, before: Sequence[State], after: Sequence[State]) -> dict[str, Array]:
        """Return further columns of the history, from the states before and after some steps."""
        return {}


class RuleStepper(Stepper):
    """The stepper of the functions in `rules`."""

    @property
    def is_bare_rule(self) -> bool:
        return not self.shows_state and self.transforms == NO_TRANSFORMS

    def initial_state(self, objective: Objective, position: Array) -> State:
        if not self.shows_state:
            return super().initial_state(objective, position)
        shown = len(self.algorithm.state_names)
        return (np.zeros(len(position)),) * shown + (0.0,) * (self.algorithm.slots - shown)

    def step(self, objective: Objective, *, full: bool, stacked: bool) -> Step:
        gradient = objective.batch_gradient(full=full, stacked=stacked)
        if not self.is_bare_rule:
            return self._transformed_step(objective, gradient)
        descend = rule_step(self.function, gradient)
        if not objective.penalty.has_l1:
            return descend

        def step(position: Array, state: State, rate: Rate, number: int, batch: Any) -> Update:
            position, state = descend(position, state, rate, number, batch)
            return objective.penalty.prox(position, rate), state

        return step

    def _transformed_step(self, objective: Objective, gradient: BatchGradient) -> Step:
        transforms = self.transforms
        rule = TransformedRule(self.function, self.algorithm.momentum_name, transforms, objective)

        def step(position: Array, state: State, rate: Any, number: int, batch: Any) -> Update:
            scaled = transforms.scale(number - 1) * gradient(batch, position)
            return rule.move(position, rule.clipped(scaled), state, rate, number, number)

        return step

    def report(self, before: Sequence[State], after: Sequence[State]) -> dict[str, Array]:
        if not before:
            return {}
        return {
            f"rule.{name}": np.array([state[slot] for state in before])
            for slot, name in enumerate(self.algorithm.state_names)
        }


def rule_step(rule: Callable[..., Update], gradient: BatchGradient) -> Step:
    """Return the step that subtracts a rule's update from the position."""

    def step(position: Array, state: State, rate: Rate, number: int, batch: Any) -> Update:
        update, state = rule(gradient(batch, position), state, rate, number)
        return position - update, state

    return step


@dataclass(frozen=True)
class Algorithm:
    """One way to descend. `algorithms` lists them all."""

    function: Callable[..., Update]
    """Its rule or direction. The keyword arguments are its settings."""
    slots: int
    """The number of values in the function's state."""
    theory: "Theory"
    stepper: type[Stepper] = RuleStepper
    with_search: "Algorithm | None" = None
    """The algorithm that takes its place if the learning rate is a line search."""
    state_names: tuple[str, ...] = ()
    """What a history calls the first values of the state, which are vectors."""

    @cached_property
    def setting_names(self) -> tuple[str, ...]:
        return tuple(getfullargspec(self.function).kwonlyargs)

    @property
    def momentum_name(self) -> str:
        if "momentum" in self.setting_names:
            return "momentum"
        return "beta1"
