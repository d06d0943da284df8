"""The cost as a run sees it. The driver, the monitor, the recorder and the plain loop ask this, and know no loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.caching import cached_property
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import Batching
from downslope.solvers.bowl import Bowl
from downslope.solvers.closed_form import ClosedForm
from downslope.solvers.design import Design
from downslope.solvers.losses import Loss
from downslope.solvers.rules import Rate

Gradient = Callable[[Any, Array], Array]
"""Of a batch, in the form that its objective gathers, and a state."""

LARGEST_COST = 1e305
GATHER_CELLS = 2**15


def soft_threshold(values: Array, threshold: Array) -> Array:
    """Move towards zero by the threshold, and stop there. The zero is no difference, so a compiler cannot round it."""
    moved: Array = np.maximum(values - threshold, 0.0) + np.minimum(values + threshold, 0.0)
    return moved


@dataclass(frozen=True, eq=False)
class Terms:
    """The cost without its penalties is the mean of weight · loss(row · state, y). None stands for 0s and for 1s."""

    rows: Array
    loss: Loss
    y: Array | None = None
    weights: Array | None = None


class Objective(ABC):
    """States have the shape (..., width), and costs are in the units of the coordinates."""

    quadratic = False
    """Whether `bowl` is the cost itself, and not only its shape at the optimum."""
    bounded = True
    """Whether `smoothness` holds everywhere."""

    def __init__(self, bowl: Bowl, design: Design, optimum: ClosedForm) -> None:
        self.bowl, self.design, self.optimum = bowl, design, optimum
        self.coordinates, self.width = bowl.coordinates, bowl.coordinates.width
        self.optimal_cost, self.denominator = bowl.optimal_cost, bowl.denominator

    @property
    @abstractmethod
    def terms(self) -> Terms: ...

    @abstractmethod
    def gap(self, states: Array) -> Array:
        """The cost above the optimum, over all rows."""

    @abstractmethod
    def gradient(self, states: Array) -> Array:
        """Over all rows. Like every derivative here, it leaves the l1 penalty to `prox`."""

    @abstractmethod
    def hessian(self, state: Array) -> Array:
        """(width - 1, width - 1)."""

    @abstractmethod
    def along(self, state: Array, direction: Array) -> Callable[[float], tuple[float, float]]:
        """The slope and the curvature in t of the cost at state + t · direction."""

    @abstractmethod
    def gather(self, batches: Indices) -> tuple[Array, ...]:
        """The data of batches (..., size). Each array has those leading axes."""

    @abstractmethod
    def batch_cost(self, batch: Any, states: Array) -> Array: ...

    @abstractmethod
    def batch_gradient(self, *, full: bool = False, stacked: bool = True) -> Gradient:
        """The function that each step calls. It ignores its batch if `full`, and takes one state unless `stacked`."""

    @abstractmethod
    def slopes(self, batch: Any, state: Array) -> Array:
        """(size,): without ridge, a batch's gradient is this times its rows, which `gather` gives first."""

    @abstractmethod
    def _curvatures(self, start: Array | None) -> tuple[float, float]:
        """The greatest curvature that a run from there meets, of the whole cost and of any one row's."""

    @abstractmethod
    def step_work(self, batching: Batching) -> int:
        """Roughly, the numbers that one step touches."""

    def is_within(self, state: Array, gap: float) -> bool:
        return bool(self.gap(state) <= gap)

    def smoothness(self, batching: Batching, start: Array | None) -> float:
        """L(b) of Gower et al. (2019): the whole cost's curvature at full batch, and one row's for single rows."""
        rows, size = batching.rows, batching.size
        greatest, longest = self._curvatures(start)
        single = (rows - size) / (size * (rows - 1)) if size < rows else 0.0
        return (1 - single) * greatest + single * max(longest, greatest)

    @cached_property
    def l1(self) -> Array:
        """(width,): the l1 penalty is l1·|x|. It does not survive whitening."""
        scaling, free = self.coordinates.standardization, self.design.intercept
        l1 = np.full(self.width - 1, self.design.l1) / (
            scaling.scale * scaling.y_scale if scaling else 1.0
        )
        return np.concatenate([np.zeros(int(free)), l1[free:], [0.0]])

    def penalties(self, states: Array) -> Array:
        ridge: Array = (
            states**2 @ self.bowl.penalty / 2 if self.design.l2 else np.zeros(states.shape[:-1])
        )
        return ridge + np.abs(states) @ self.l1 if self.design.l1 else ridge

    def prox(self, states: Array, rate: Rate) -> Array:
        """What the l1 penalty does to a step of this rate."""
        return soft_threshold(states, rate * self.l1) if self.design.l1 else states

    def steepest_slope(self, states: Array) -> Array:
        """The gradient, or with l1 the subgradient of least length, which is zero at the optimum."""
        gradient = self.gradient(states)
        if not self.design.l1:
            return gradient
        return np.where(
            states == 0, soft_threshold(gradient, self.l1), gradient + self.l1 * np.sign(states)
        )

    @property
    def largest_gap(self) -> float:
        """That still fits in a float when it is put in the user's units or made relative."""
        return LARGEST_COST * min(
            1 / self.coordinates.unit / self.coordinates.unit, 1.0, self.denominator
        )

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
