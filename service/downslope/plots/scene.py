"""Everything that a picture shows, as arrays in the user's units.

A *state* is a run's parameters after some step, and a *path* is its states in order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, Indices, Mask
from downslope.caching import cached_property
from downslope.features.source import Source
from downslope.glm.data import Data
from downslope.glm.families import Family
from downslope.optimize.plan import Plan
from downslope.plots.landscape.slices import CostSlice
from downslope.schemas.plots import PlotOptions

WIDEST_SWING = 1e3
"""A run whose gap peaks this many times higher than the calmest run's may leave the view."""


def modelled_class(target: str, classes: Sequence[str]) -> str:
    """Return the line with which a picture names a logistic model's class, or "" if it has none."""
    if not classes:
        return ""
    return f"Models {target} = {classes[1]}, against {classes[0]}"


@dataclass(frozen=True, eq=False)
class Trace:
    """One run as it is drawn. Its arrays have one entry for each state."""

    label: str
    step: Indices
    epoch: Array
    passes: Array
    parameters: Array
    cost: Array
    gap: Array
    other_costs: dict[str, Array]
    """Those of `batch_cost`, `running_cost` and `validation_cost` that were recorded."""
    marked: Indices
    """The indices of the states that a still `fit` shows."""
    stop_reason: str
    runs_away: bool
    """Whether the run diverged, or was on its way to when it ended."""
    group: int
    """The runs of one group differ in their seed alone, and share a colour."""
    bounces: bool
    """Whether an automatic rate throws it across the valley so often that it would be a blot."""
    plan: Plan | None = None
    """Only the kinds in theory.py have the plan and the learning rates."""
    rates: Array | None = None

    @property
    def moves(self) -> bool:
        """Whether the run took any step. The closed form takes none."""
        return len(self.step) > 1

    @property
    def early_stop(self) -> int | None:
        """The index of the least cost on the rows held out, if that cost rose again afterwards."""
        held_out = self.other_costs.get("validation_cost")
        if held_out is not None and held_out[-1] > 1.001 * held_out.min():
            return int(held_out.argmin())
        return None

    def index_at(self, step: int) -> int:
        """Return the index of the last state at or before a step."""
        return int(np.searchsorted(self.step, step, side="right")) - 1


@dataclass(frozen=True, eq=False)
class Scatter:
    """The rows that are drawn as dots, and what they are rows of."""

    source: Source
    family: Family
    samples: list[Data]
    """A sample of the rows that were fitted, and then one of those held out, if any are. Each is
    in random order, so that its first rows are a sample too."""

    @property
    def modelled(self) -> str:
        return modelled_class(self.source.target, self.source.classes)


class Candidate(NamedTuple):
    """One model of a selection, at its optimum."""

    label: str
    scatter: Scatter
    parameters: Array


class Batch(NamedTuple):
    """The rows that one step uses."""

    cost_slice: CostSlice
    rows: int


@dataclass(frozen=True, eq=False)
class Scene:
    """The runs, the optimum, the cost over a plane through it, and some rows of the data."""

    traces: list[Trace]
    names: list[str]
    """The names of all parameters."""
    optimum: Array
    """Of many optima, this is the one that the first stable run was heading for. If there is none,
    it is where that run ended."""
    has_optimum: bool
    closed_form: Array
    """The optimum that the reply gives, which differs only if there are many."""
    free: Mask
    """Which parameters the data do not determine."""
    chosen: list[int]
    """The indices of the parameters to show."""
    cost_slice: CostSlice
    """The cost over the first two of them."""
    scatter: Scatter
    options: PlotOptions
    groups: int
    """The number of groups among all runs, also those in other `panels`."""
    samples_a_bowl: bool
    """Whether some run takes partial batches of a given bowl, which has no data to sample."""
    heading: str = "Cost"
    panels: tuple["Scene", ...] = ()
    """With `coordinates=run`, a scene for each scaling. Only its paths and its slice are scaled."""
    batches: dict[int, Batch] = field(default_factory=dict)
    """For `batch_surface`, the batch at the step of each frame."""

    @property
    def is_unique(self) -> bool:
        return not self.free.any()

    @property
    def plane(self) -> list[int]:
        """The indices of the one or two parameters that `cost_slice` varies."""
        return self.chosen[:2]

    @property
    def plane_names(self) -> list[str]:
        return [self.names[index] for index in self.plane]

    @property
    def caveat(self) -> str:
        """The line above the picture that keeps it from being misread, if it needs one."""
        if self.samples_a_bowl:
            return "A bowl has no data: this staircase is not the noise of SGD"
        return self.scatter.modelled

    @property
    def last_step(self) -> int:
        return max(int(trace.step[-1]) for trace in self.traces)

    def keeping_ranges(self, axes: int) -> "Scene":
        """Return the scene with the user's ranges for only this many axes."""
        ranges = self.options.ranges[: 2 * axes]
        return replace(self, options=self.options.model_copy(update={"ranges": ranges}))

    @cached_property
    def bands(self) -> list[list[int]]:
        """The indices of the runs in each group."""
        bands: dict[int, list[int]] = {}
        for run, trace in enumerate(self.traces):
            bands.setdefault(trace.group, []).append(run)
        return list(bands.values())

    @cached_property
    def steady(self) -> list[Trace]:
        """The runs that move without running away."""
        return [trace for trace in self.traces if trace.moves and not trace.runs_away]

    @cached_property
    def in_view(self) -> list[Mask]:
        """For each run, the states that the axes must make room for.

        A wild run leaves the view, so as not to flatten the others. If there are only wild runs,
        they are followed further.
        """
        calmest = min((trace.gap.max() for trace in self.steady), default=0.0)
        level = max(calmest, *(trace.gap[0] for trace in self.traces))
        ceiling = 30 * level
        first_states = 3
        if self.steady:
            ceiling = 2 * level
            first_states = 1
        masks = []
        for trace in self.traces:
            is_tame = not trace.runs_away and trace.gap.max() <= WIDEST_SWING * level
            mask = is_tame | (trace.gap <= ceiling)
            mask[:first_states] = True
            masks.append(mask)
        return masks

    def viewed(self, values: list[Array]) -> Array:
        """Return the entries that are in view, joined, given one array for each run."""
        return np.concatenate([own[mask] for own, mask in zip(values, self.in_view, strict=True)])

    @cached_property
    def lengths(self) -> list[int]:
        """How many states of each run to draw. One that has left for good would only scribble."""
        edge = 2 * self.viewed([trace.gap for trace in self.traces]).max()
        return [
            min(len(trace.gap), int(np.flatnonzero(trace.gap <= edge)[-1]) + 2)
            for trace in self.traces
        ]

    @cached_property
    def paths(self) -> list[Array]:
        """The states of each run that are drawn, as (states, parameters of the plane)."""
        return [
            trace.parameters[:length, self.plane]
            for trace, length in zip(self.traces, self.lengths, strict=True)
        ]

    @cached_property
    def watched_steps(self) -> Indices:
        """The steps that a film may show. It ends when every run has left the view."""
        last = max(
            trace.step[length - 1] for trace, length in zip(self.traces, self.lengths, strict=True)
        )
        steps = np.unique(np.concatenate([trace.step for trace in self.traces]))
        return np.asarray(steps[steps <= last])
