"""The cost as a run sees it. The driver, the monitor, the recorder and the plain loop ask this, and know no loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching
from downslope.solvers.bowl import Bowl
from downslope.solvers.control import Control
from downslope.solvers.design import Design

Gradient = Callable[[Any, Array], Array]
"""Of a batch, in the form that its objective gathers, and a state."""

LARGEST_COST = 1e305
GATHER_CELLS = 2**15


class Objective(ABC):
    """States have the shape (..., width), and costs are in the units of the coordinates."""

    quadratic = False
    """Whether `bowl` is the cost itself, and not only its shape near the optimum."""

    def __init__(self, bowl: Bowl, design: Design, control: Control) -> None:
        self.bowl, self.design, self.control = bowl, design, control
        self.coordinates, self.width = bowl.coordinates, bowl.coordinates.width
        self.optimal_cost, self.denominator = bowl.optimal_cost, bowl.denominator

    @abstractmethod
    def gap(self, states: Array) -> Array:
        """The cost above the optimum, over all rows."""

    @abstractmethod
    def gradient(self, states: Array) -> Array:
        """Over all rows."""

    @abstractmethod
    def gather(self, batches: Indices) -> tuple[Array, ...]:
        """The data of batches (..., size). Each array has those leading axes."""

    @abstractmethod
    def batch_cost(self, batch: Any, states: Array) -> Array: ...

    @abstractmethod
    def batch_gradient(self, *, full: bool = False, stacked: bool = True) -> Gradient:
        """The function that each step calls. It ignores its batch if `full`, and takes one state unless `stacked`."""

    @abstractmethod
    def smoothness(self, batching: Batching) -> float:
        """L: the greatest curvature that a step on such batches must allow for."""

    @abstractmethod
    def step_work(self, batching: Batching) -> int:
        """Roughly, the numbers that one step touches."""

    @property
    def largest_gap(self) -> float:
        """That still fits in a float when it is put in the user's units or made relative."""
        return LARGEST_COST * min(1 / self.coordinates.unit / self.coordinates.unit, 1.0, self.denominator)

    def relative_gap(self, start: Array | None) -> float:
        """At these parameters in the user's units; by default, at the origin."""
        return float(self.gap(self.coordinates.state(start))) / self.denominator

    def distance(self, start: Array | None) -> float:
        """How far the farthest coordinate has to go from there."""
        state = self.coordinates.state(start)
        return float(np.abs(self.bowl.nearest_optimum(state) - state).max())

    def gather_each(self, batches: Indices) -> Iterator[tuple[Array, ...]]:
        """The batch of each step in (steps, ..., size), fetched in pieces that stay in the cache."""
        size = max(1, GATHER_CELLS // (batches[:1].size * self.width or 1))
        for start in range(0, len(batches), size):
            yield from zip(*self.gather(batches[start : start + size]), strict=True)
