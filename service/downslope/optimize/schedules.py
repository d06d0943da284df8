"""Schedules of the learning rate.

Each maps the number of steps already taken, k = 0, 1, …, to the factor on the next step's rate.
"""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Indices


@dataclass(frozen=True)
class Constant:
    def __call__(self, steps: Indices) -> Array:
        return np.ones(steps.shape)


@dataclass(frozen=True)
class Step:
    """factor ^ ⌊k / every⌋

    >>> Step(every=2, factor=0.5)(np.arange(5)).tolist()
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    every: int
    factor: float

    def __call__(self, steps: Indices) -> Array:
        return np.power(self.factor, steps // self.every, dtype=np.float64)


@dataclass(frozen=True)
class Exponential:
    """factor ^ k"""

    factor: float

    def __call__(self, steps: Indices) -> Array:
        return np.power(self.factor, steps, dtype=np.float64)


@dataclass(frozen=True)
class InverseTime:
    """1 / (1 + decay · k)"""

    decay: float

    def __call__(self, steps: Indices) -> Array:
        return 1 / (1 + self.decay * steps.astype(np.float64))


@dataclass(frozen=True)
class Cosine:
    """Half a cosine wave from 1 down to `final` at step `steps`, and `final` from then on."""

    steps: int
    final: float

    def __call__(self, steps: Indices) -> Array:
        wave: Array = (1 + np.cos(np.pi * np.minimum(steps / self.steps, 1.0))) / 2
        return self.final + (1 - self.final) * wave


@dataclass(frozen=True)
class Warmup:
    """(k + 1) / steps at first, and then another schedule from its own start.

    >>> Warmup(2, Exponential(0.5))(np.arange(4)).tolist()
    [0.5, 1.0, 1.0, 0.5]
    """

    steps: int
    then: "Schedule"

    def __call__(self, steps: Indices) -> Array:
        return np.where(
            steps < self.steps,
            (steps + 1) / self.steps,
            self.then(np.maximum(steps - self.steps, 0)),
        )


Schedule = Constant | Step | Exponential | InverseTime | Cosine | Warmup
