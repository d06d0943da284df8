"""What a training loop does around its rule, in torch's order: scale, clip, decay, and then the rule itself.

Norms and decay are those of the user's own parameters, whatever coordinates the run moves in.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching
from downslope.solvers.coordinates import Coordinates
from downslope.solvers.objective import Objective
from downslope.solvers.rules import State, Update

CLIP_GUARD = 1e-6
"""`clip_grad_norm_` adds it to the norm."""


@dataclass(frozen=True)
class Transforms:
    gradient_scale: float = 1.0
    clip_norm: float | None = None
    weight_decay: float = 0.0
    decoupled: bool = False
    """Whether the decay shrinks the parameters itself, and is no part of the gradient."""
    rate_outside: bool = False
    """Whether the rate multiplies the velocity, and not what is added to it."""
    dampening: float = 0.0
    momenta: tuple[float, ...] = ()
    """The momentum, or β₁, of each step."""
    summed: Batching | None = None
    """The run's batches, if a step takes the sum over its rows and not their mean."""

    def scale(self, steps: int | Indices) -> Any:
        """All that multiplies the gradient in these steps, counted from 0."""
        return (
            self.gradient_scale * self.summed.sizes(steps) if self.summed else self.gradient_scale
        )

    @property
    def greatest_scale(self) -> float:
        return self.gradient_scale * (self.summed.size if self.summed else 1)

    def curvature(self, of_cost: float, coordinates: Coordinates) -> float:
        """The greatest that a linear rule feels. With decay it is exact in the user's coordinates, and else a bound."""
        decay = self.weight_decay
        if decay and coordinates.standardization:
            decay *= float(np.linalg.norm(_pull(coordinates), 2) * coordinates.unit) ** 2
        return (1 - self.dampening) * (self.greatest_scale * of_cost + decay)


NO_TRANSFORMS = Transforms()


class Chain:
    """A rule inside its transforms. Like a rule, it broadcasts over leading axes."""

    def __init__(
        self,
        rule: Callable[..., Update],
        varying: str,
        transforms: Transforms,
        objective: Objective,
    ) -> None:
        """`varying` is the rule's keyword that `momenta` are for."""
        self._rule, self._varying, self._transforms, self._objective = (
            rule,
            varying,
            transforms,
            objective,
        )
        self._coordinates = coordinates = objective.coordinates
        self._zero = coordinates.state(np.zeros(objective.width - 1))
        coupled = transforms.weight_decay and not transforms.decoupled
        self._pull = _pull(coordinates) if coupled and coordinates.standardization else None

    def clipped(self, gradient: Array) -> Array:
        if self._transforms.clip_norm is None:
            return gradient
        own = self._coordinates.gradient_to_user(gradient)
        share: Array = np.minimum(
            1.0, self._transforms.clip_norm / (np.sqrt(np.vecdot(own, own)) + CLIP_GUARD)
        )
        return gradient * share[..., None]

    def move(
        self, position: Array, gradient: Array, state: State, rate: float, number: int, age: int
    ) -> Update:
        """Step `number`, from a gradient that is scaled and clipped. It is step `age` in the life of the state."""
        transforms = self._transforms
        pull = (
            position - self._zero
            if self._pull is None
            else self._coordinates.to_user(position) @ self._pull
        )
        decay = transforms.weight_decay * pull  # The state's last place cancels, and stays.
        position, gradient = decayed(
            position, gradient, decay, rate, age, transforms.decoupled, transforms.dampening
        )
        momenta = transforms.momenta
        now = {self._varying: momenta[min(number, len(momenta)) - 1]} if momenta else {}
        change, state = self._rule(
            gradient, state, 1.0 if transforms.rate_outside else rate, age, **now
        )
        position = position - (rate * change if transforms.rate_outside else change)
        return self._objective.prox(position, rate * transforms.scale(number - 1)), state


def decayed(
    position: Array,
    gradient: Array,
    decay: Array,
    rate: float,
    age: float,
    decoupled: bool,
    dampening: float,
) -> tuple[Array, Array]:
    """The position and the gradient that the rule is given."""
    kept = 1 - dampening if age > 1 else 1.0
    return (
        (position - rate * decay, kept * gradient)
        if decoupled
        else (position, kept * (gradient + decay))
    )


def _pull(coordinates: Coordinates) -> Array:
    """(parameters, width): the user's parameters times this is the gradient of half their squared length."""
    points = coordinates.to_user(np.eye(coordinates.width))  # The last is the origin.
    pull: Array = (points - points[-1]).T / coordinates.unit**2
    return pull
