"""Recording a history of bounded size, while the length of the run is still unknown."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Array, Indices
from downslope.optimize.engines import Stretch
from downslope.optimize.plan import Plan

Columns = dict[str, NDArray[Any]]
"""Named arrays. Those of a history have one entry for each step that is kept."""


class HistoryTooLongError(Exception):
    """Keeping every k-th step has passed `max_points`."""


@dataclass(frozen=True)
class Recording:
    """What a history is to keep."""

    max_points: int = 1000
    every: int | None = None
    """If given, each k-th step is kept, and it is an error to pass `max_points`."""
    include: frozenset[str] = frozenset()
    """The optional columns, by their names in a request."""

    def holds(self, steps: int) -> bool:
        """Return whether a run of this length can be recorded."""
        return self.every is None or -(-steps // self.every) < self.max_points


@dataclass(frozen=True, eq=False)
class History:
    """Parallel arrays with one entry for each step that was kept, in the user's units."""

    step: Indices
    parameters: Array
    cost: Array
    cost_gap: Array
    relative_cost_gap: Array
    extras: Columns = field(default_factory=dict)
    """Any of `gradient`, `batch_cost`, `running_cost` and `rows` that were asked for, and the
    stepper's own: `passes`, `rate`, and `rule.NAME` for a rule's state in the run's coordinates."""


class Recorder:
    """Keeps what a `Recording` asks for, as the stretches of one run go by."""

    def __init__(self, plan: Plan, recording: Recording) -> None:
        self._plan = plan
        self._recording = recording
        self._grid = StepGrid(recording.max_points.bit_length() + 1)
        self._parts: list[Columns] = []
        self._kept = 0
        self._cost_sum = 0.0

    def record(self, taken: Stretch, reported: Stretch, last: int, *, final: bool) -> None:
        """Keep what is wanted of a stretch, up to step `last`.

        `reported` differs from the steps that were `taken` if the run reports their average.
        """
        steps = self._wanted(taken.start, last, final)
        include = self._recording.include
        positions = reported.positions(steps)
        part: Columns = {"step": steps, "position": positions, **taken.report(steps)}
        if reported is not taken and include & {"gradient", "batch_cost"}:
            positions = taken.positions(steps)
        if "gradient" in include:
            part["gradient"] = self._gradients(taken, steps, positions)
        if "batch_cost" in include:
            part["batch_cost"] = self._batch_costs(taken, steps)
        if "running_cost" in include:
            costs = self._batch_costs(taken, np.arange(taken.start, last + 1))
            sums = self._cost_sum + np.cumsum(costs)
            self._cost_sum = float(sums[-1])
            part["running_cost"] = sums[steps - taken.start] / (steps + 1)
        if "rows" in include and taken.batches is not None:
            part["rows"] = taken.batches[steps - taken.start]
        if len(steps):
            self._parts.append(part)
            self._kept += len(steps)

    def history(self) -> History:
        objective = self._plan.objective
        coordinates = objective.coordinates
        columns = dict(self._joined())
        steps = columns.pop("step")
        positions = columns.pop("position")
        gaps = objective.gap(positions)
        parameters = np.array(coordinates.to_user(positions), order="C")
        if self._plan.start is not None:  # Its round trip through the coordinates has rounded it.
            parameters[0] = self._plan.start
        if "gradient" in columns:
            columns["gradient"] = coordinates.gradients_to_user(columns["gradient"])
        for name in columns.keys() & {"batch_cost", "running_cost"}:
            columns[name] = coordinates.costs_to_user(columns[name])
        return History(
            step=steps,
            parameters=parameters,
            cost=coordinates.costs_to_user(objective.optimal_cost + gaps),
            cost_gap=coordinates.costs_to_user(gaps),
            relative_cost_gap=gaps / objective.gap_unit,
            extras=columns,
        )

    def saved(self) -> Columns:
        counters = {"bits": np.array(self._grid.bits), "cost_sum": np.array(self._cost_sum)}
        return self._joined() | counters

    def restore(self, saved: Columns) -> None:
        self._grid = StepGrid(int(saved.pop("bits")))
        self._cost_sum = float(saved.pop("cost_sum"))
        self._parts = [saved]
        self._kept = len(saved["step"])

    def _wanted(self, first: int, last: int, final: bool) -> Indices:
        """Return the steps to add from this range, and drop earlier ones that no longer fit."""
        every = self._recording.every
        if every is None:
            steps = self._on_grid(first, last)
        elif self._recording.holds(last):
            steps = np.arange(first + -first % every, last + 1, every)
        else:
            raise HistoryTooLongError
        if not final:
            return steps
        if last not in steps[-1:]:
            steps = np.append(steps, last)
        earlier = self._kept
        if every is not None or earlier + len(steps) <= self._recording.max_points:
            return steps
        chosen = spread(earlier + len(steps), self._recording.max_points)
        if self._parts:
            self._keep(chosen[chosen < earlier])
        return steps[chosen[chosen >= earlier] - earlier]

    def _on_grid(self, first: int, last: int) -> Indices:
        grid = self._grid.coarsened(last, self._recording.max_points)
        if grid != self._grid and self._parts:
            self._keep(np.flatnonzero(np.isin(self._joined()["step"], grid.between(0, first - 1))))
        self._grid = grid
        return grid.between(first, last)

    def _joined(self) -> Columns:
        if len(self._parts) > 1:
            names = self._parts[0]
            joined = {name: np.concatenate([part[name] for part in self._parts]) for name in names}
            self._parts = [joined]
        return self._parts[0]

    def _keep(self, entries: Indices) -> None:
        self._parts = [{name: column[entries] for name, column in self._joined().items()}]
        self._kept = len(entries)

    def _gradients(self, stretch: Stretch, steps: Indices, positions: Array) -> Array:
        objective = self._plan.objective
        if stretch.batches is None:
            return objective.gradient(positions)
        batch = objective.gather(stretch.batches[steps - stretch.start])
        return objective.batch_gradient()(batch, positions)

    def _batch_costs(self, stretch: Stretch, steps: Indices) -> Array:
        objective = self._plan.objective
        if stretch.batches is None:
            return objective.optimal_cost + stretch.gaps(steps)
        batch = objective.gather(stretch.batches[steps - stretch.start])
        return objective.batch_cost(batch, stretch.positions(steps))


@dataclass(frozen=True)
class StepGrid:
    """The steps that a growing history keeps: all at first, then equally many in each doubling.

    They are the pairs 2j and 2j + 1, where j has at most `bits` significant binary digits. Even
    steps alone would show only one side of an oscillation. A grid contains every coarser one, so a
    history is thinned by dropping steps, and never lacks one.

    >>> StepGrid(1).between(0, 32).tolist()
    [0, 1, 2, 3, 4, 5, 8, 9, 16, 17, 32]
    """

    bits: int

    def count(self, last: int) -> int:
        """Return how many of the grid's steps are at most `last`."""
        shift = max(0, (last >> 1).bit_length() - self.bits)
        pairs = (shift << (self.bits - 1)) + (last >> (shift + 1)) + 1
        ends_inside_pair = last % (2 << shift) == 0
        return 2 * pairs - ends_inside_pair

    def between(self, first: int, last: int) -> Indices:
        """Return the grid's steps from `first` to `last`, both included."""
        if last < 2 << self.bits:
            return np.arange(first, last + 1)
        before = self.count(first - 1) if first else 0
        pairs, odd = np.divmod(np.arange(before, self.count(last)), 2)
        shift = np.maximum((pairs >> (self.bits - 1)) - 1, 0)
        evens = (pairs - (shift << (self.bits - 1))) << (shift + 1)
        return np.asarray(evens + odd, dtype=np.int64)

    def coarsened(self, last: int, points: int) -> "StepGrid":
        """Return the coarsest grid that still has this many points up to step `last`."""
        grid = self
        while grid.bits > 1 and StepGrid(grid.bits - 1).count(last) >= points:
            grid = StepGrid(grid.bits - 1)
        return grid


def spread(available: int, points: int) -> Indices:
    """Choose at most `points` of `available` entries: the first ones, and the rest evenly spaced.

    The first quarter is unbroken. The others are even and odd in turn, until the very last entry,
    so that an oscillation keeps both of its sides.
    """
    if available <= points:
        return np.arange(available)
    head = max(1, points // 4)
    tail = points - head
    spaced = head - 1 + np.arange(1, tail + 1) * (available - head) // tail
    chosen = np.concatenate([np.arange(head), spaced])
    chosen[:-1] -= (chosen[:-1] - np.arange(points - 1)) % 2
    return chosen
