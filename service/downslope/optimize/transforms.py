"""What a training loop does around its rule. As in torch, it scales the gradient, clips it, applies
weight decay, and only then calls the rule.

Norms and decay are those of the user's own parameters, whatever coordinates the run moves in.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Array, Indices
from downslope.glm.linalg import extreme_eigenvalue
from downslope.glm.objective import Objective
from downslope.optimize.batches import Batching
from downslope.optimize.rules import State, Update

CLIP_GUARD = 1e-6
"""torch's `clip_grad_norm_` adds this to the norm."""


@dataclass(frozen=True)
class Transforms:
    """The settings that act around a rule."""

    gradient_scale: float = 1.0
    clip_norm: float | None = None
    weight_decay: float = 0.0
    decoupled: bool = False
    """Whether the decay shrinks the parameters itself, and is no part of the gradient."""
    rate_outside: bool = False
    """Whether the learning rate multiplies the velocity, and not what is added to it."""
    dampening: float = 0.0
    momenta: tuple[float, ...] = ()
    """The momentum, or β₁, of each step, if it varies."""
    summed: Batching | None = None
    """The run's batches, if a step takes the sum over its rows and not their mean."""

    def scale(self, steps: int | Indices) -> Any:
        """Return all that multiplies the gradient in these steps, which count from 0."""
        if self.summed:
            return self.gradient_scale * self.summed.sizes(steps)
        return self.gradient_scale

    @property
    def largest_scale(self) -> float:
        if self.summed:
            return self.gradient_scale * self.summed.size
        return self.gradient_scale

    def effective_curvature(self, curvature: float, objective: Objective) -> float:
        """Return the curvature that a linear rule meets where the cost has this one.

        With weight decay it is exact in the user's coordinates, and an upper bound in others.
        """
        decay = self.weight_decay
        coordinates = objective.coordinates
        if decay and coordinates.scaling != "none":

            def decay_hessian(direction: Array) -> Array:
                return coordinates.gradients_from_user(coordinates.directions_to_user(direction))

            decay *= extreme_eigenvalue(decay_hessian, objective.width, largest=True)
        return (1 - self.dampening) * (self.largest_scale * curvature + decay)


NO_TRANSFORMS = Transforms()


class TransformedRule:
    """A rule inside its transforms. Like a rule, it broadcasts over leading axes.

    `momentum_name` is the rule's keyword that `Transforms.momenta` are for.
    """

    def __init__(
        self,
        rule: Callable[..., Update],
        momentum_name: str,
        transforms: Transforms,
        objective: Objective,
    ) -> None:
        self._rule = rule
        self._momentum_name = momentum_name
        self._transforms = transforms
        self._objective = objective
        self._zero = objective.position(np.zeros(objective.width))

    def clipped(self, gradient: Array) -> Array:
        clip_norm = self._transforms.clip_norm
        if clip_norm is None:
            return gradient
        own = self._objective.coordinates.gradients_to_user(gradient)
        share: Array = np.minimum(1.0, clip_norm / (np.sqrt(np.vecdot(own, own)) + CLIP_GUARD))
        return gradient * share[..., None]

    def move(
        self, position: Array, gradient: Array, state: State, rate: float, number: int, age: int
    ) -> Update:
        """Take step `number` from a gradient that is already scaled and clipped.

        `age` is the number of the step since the rule's state was last reset.
        """
        transforms = self._transforms
        decay = transforms.weight_decay * self._decay_direction(position)
        position, gradient = decayed(
            position, gradient, decay, rate, age, transforms.decoupled, transforms.dampening
        )
        varying = {}
        if transforms.momenta:
            varying[self._momentum_name] = transforms.momenta[
                min(number, len(transforms.momenta)) - 1
            ]
        if transforms.rate_outside:
            update, state = self._rule(gradient, state, 1.0, age, **varying)
            update = rate * update
        else:
            update, state = self._rule(gradient, state, rate, age, **varying)
        scaled_rate = rate * transforms.scale(number - 1)
        return self._objective.penalty.prox(position - update, scaled_rate), state

    def _decay_direction(self, position: Array) -> Array:
        """Return the user's parameters: as a step if decay is decoupled, else as a gradient."""
        transforms = self._transforms
        if transforms.decoupled or not transforms.weight_decay:
            return position - self._zero
        coordinates = self._objective.coordinates
        return coordinates.gradients_from_user(coordinates.to_user(position))


def decayed(
    position: Array,
    gradient: Array,
    decay: Array,
    rate: float,
    age: float,
    decoupled: bool,
    dampening: float,
) -> tuple[Array, Array]:
    """Return the position and the gradient after weight decay and dampening."""
    kept = 1.0
    if age > 1:
        kept = 1 - dampening
    if decoupled:
        return position - rate * decay, kept * gradient
    return position, kept * (gradient + decay)
