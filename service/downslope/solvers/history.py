"""Recording a bounded history of a run."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.plan import Plan
from downslope.solvers.stretch import Stretch
from downslope.solvers.thinning import StepGrid, spread

Columns = dict[str, NDArray[Any]]


class HistoryTooLongError(Exception):
    """Keeping every k-th state has passed `max_points`."""


@dataclass(frozen=True)
class Recording:
    max_points: int = 1000
    every: int | None = None
    """Keep each k-th state. `max_points` is then a limit that it is an error to pass."""
    include: frozenset[str] = frozenset()

    def holds(self, steps: int) -> bool:
        return self.every is None or -(-steps // self.every) < self.max_points


@dataclass(frozen=True, eq=False)
class History:
    """Parallel arrays with one entry for each kept state, in the user's units."""

    step: Indices
    parameters: Array
    cost: Array
    cost_gap: Array
    relative_cost_gap: Array
    gradient: Array | None
    batch_cost: Array | None
    running_cost: Array | None
    batches: Indices | None
    """Padded like a `Stretch`'s; None if `rows` was not asked for or every step uses all rows."""
    passes: Array | None = None
    """Over the data so far, where that is not the number of epochs."""
    rate: Array | None = None
    """Of the next step, where the stepper may choose it."""
    rule_state: Columns = field(default_factory=dict)
    """By name, in the run's coordinates."""


class Recorder:
    def __init__(self, plan: Plan, recording: Recording) -> None:
        self._plan, self._recording = plan, recording
        self._grid = StepGrid(recording.max_points.bit_length() + 1)
        self._parts: list[Columns] = []
        self._kept = 0
        self._cost_sum = 0.0

    def record(self, iterates: Stretch, reported: Stretch, last: int, *, final: bool) -> None:
        """Keep what is wanted of a stretch, up to step `last`. `reported` differs when iterates are averaged."""
        steps = self._wanted(iterates.start, last, final)
        include = self._recording.include
        part: Columns = {"step": steps, "state": reported.states(steps), **iterates.report(steps)}
        if include & {"gradient", "batch_cost"}:
            states = part["state"] if reported is iterates else iterates.states(steps)
            if "gradient" in include:
                part["gradient"] = self._gradients(iterates, steps, states)
            if "batch_cost" in include:
                part["batch_cost"] = self._batch_costs(iterates, steps, states)
        if "running_cost" in include:
            all_steps = np.arange(iterates.start, last + 1)
            sums = self._cost_sum + np.cumsum(self._batch_costs(iterates, all_steps, None))
            self._cost_sum = float(sums[-1])
            part["running_cost"] = sums[steps - iterates.start] / (steps + 1)
        if "rows" in include and iterates.batches is not None:
            part["rows"] = iterates.batches[steps - iterates.start]
        if len(steps):
            self._parts.append(part)
            self._kept += len(steps)

    def history(self) -> History:
        objective, columns, include = self._plan.objective, self._joined(), self._recording.include
        coordinates = objective.coordinates
        parameters, gap = coordinates.to_user(columns["state"]), objective.gap(columns["state"])
        if self._plan.start is not None:
            parameters[0] = (
                self._plan.start
            )  # Not what is left of it after a round trip through the coordinates.
        return History(
            step=columns["step"],
            parameters=parameters,
            cost=coordinates.cost_to_user(objective.optimal_cost + gap),
            cost_gap=coordinates.cost_to_user(gap),
            relative_cost_gap=gap / objective.denominator,
            gradient=coordinates.gradient_to_user(columns["gradient"])
            if "gradient" in include
            else None,
            batch_cost=coordinates.cost_to_user(columns["batch_cost"])
            if "batch_cost" in include
            else None,
            running_cost=coordinates.cost_to_user(columns["running_cost"])
            if "running_cost" in include
            else None,
            batches=columns.get("rows"),
            passes=columns.get("passes"),
            rate=columns.get("rate"),
            rule_state={
                name.removeprefix("rule."): columns[name]
                for name in columns
                if name.startswith("rule.")
            },
        )

    def saved(self) -> Columns:
        counters = {"bits": np.array(self._grid.bits), "cost_sum": np.array(self._cost_sum)}
        return self._joined() | counters

    def restore(self, saved: Columns) -> None:
        self._grid, self._cost_sum = StepGrid(int(saved.pop("bits"))), float(saved.pop("cost_sum"))
        self._parts, self._kept = [saved], len(saved["step"])

    def _wanted(self, first: int, last: int, final: bool) -> Indices:
        """The steps to add from this range. Drops the earlier states that no longer fit."""
        every, points = self._recording.every, self._recording.max_points
        if every is not None:
            if not self._recording.holds(last):
                raise HistoryTooLongError
            steps = np.arange(first + -first % every, last + 1, every)
        else:
            grid = self._grid.coarsened(last, points)
            if grid != self._grid and self._parts:
                self._keep(
                    np.flatnonzero(np.isin(self._joined()["step"], grid.between(0, first - 1)))
                )
            self._grid = grid
            steps = grid.between(first, last)
        if final and last not in steps[-1:]:
            steps = np.append(steps, last)
        if final and every is None:
            earlier = self._kept
            chosen = spread(earlier + len(steps), points)
            if self._parts:
                self._keep(chosen[chosen < earlier])
            steps = steps[chosen[chosen >= earlier] - earlier]
        return steps

    def _joined(self) -> Columns:
        if len(self._parts) > 1:
            self._parts = [
                {
                    name: np.concatenate([part[name] for part in self._parts])
                    for name in self._parts[0]
                }
            ]
        return self._parts[0]

    def _keep(self, positions: Indices) -> None:
        self._parts = [{name: column[positions] for name, column in self._joined().items()}]
        self._kept = len(positions)

    def _gradients(self, stretch: Stretch, steps: Indices, states: Array) -> Array:
        objective = self._plan.objective
        if stretch.batches is None:
            return objective.gradient(states)
        return objective.batch_gradient()(
            objective.gather(stretch.batches[steps - stretch.start]), states
        )

    def _batch_costs(self, stretch: Stretch, steps: Indices, states: Array | None) -> Array:
        objective = self._plan.objective
        if stretch.batches is None:
            return objective.optimal_cost + (
                stretch.gaps(steps) if states is None else objective.gap(states)
            )
        batch = objective.gather(stretch.batches[steps - stretch.start])
        return objective.batch_cost(batch, stretch.states(steps) if states is None else states)
