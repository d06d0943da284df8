"""Everything that a picture shows, as arrays in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Indices, Mask
from downslope.caching import cached_property
from downslope.features.terms import Term
from downslope.glm.families import Family
from downslope.optimize.plan import Plan
from downslope.plots.landscape.slices import CostSlice
from downslope.schemas.plots import PlotOptions

WIDEST_SWING = 1e3
"""A run whose cost gap peaks this many times higher than every other's is framed like one that runs away."""


def modelled_class(target: str, classes: Sequence[str]) -> str:
    """Return the line with which a picture names a logistic model's class, or "" if it has none."""
    return f"Models {target} = {classes[1]}, against {classes[0]}" if classes else ""


@dataclass(frozen=True, eq=False)
class Trace:
    """One run. Its arrays have one entry for each state."""

    label: str
    step: Indices
    epoch: Array
    parameters: Array
    cost: Array
    gap: Array
    other_costs: dict[str, Array]
    """Those of `batch_cost`, `running_cost` and `validation_cost` that were recorded."""
    marked: Indices
    """The positions of the states that a still `fit` shows."""
    stop_reason: str
    runs_away: bool
    """It diverged, or was on its way to when it ended."""
    group: int
    """Runs of one group differ in their seed alone, and share a colour."""
    bounces: bool
    """Its automatic rate throws it from wall to wall so often that its steps would be a blot."""
    plan: Plan | None = None
    """For the kinds that draw a run's theory. The closed form has none."""
    rates: Array | None = None
    """For `schedule`."""

    @property
    def early_stop(self) -> int | None:
        """The position of the least cost on the rows held out, if the run went on and lost by it."""
        held_out = self.other_costs.get("validation_cost")
        return (
            int(held_out.argmin())
            if held_out is not None and held_out[-1] > 1.001 * held_out.min()
            else None
        )

    def position(self, step: int) -> int:
        """Of the last state at or before this step."""
        return int(np.searchsorted(self.step, step, side="right")) - 1


@dataclass(frozen=True, eq=False)
class Cloud:
    """A sample of rows, in random order so that any leading part is a sample too."""

    design: Array
    """(rows, parameters), with a column of ones for the intercept."""
    y: Array


@dataclass(frozen=True, eq=False)
class Data:
    used: Cloud
    held_out: Cloud | None
    rows: int
    """In the data set, held out or not."""
    target: str
    classes: tuple[str, ...]
    loss: Family
    features: list[str]
    dated: bool
    """Whether every feature is days since 1970."""
    terms: list[Term]
    """Each parameter multiplies the product of its factors, of which the intercept has none."""

    @property
    def modelled(self) -> str:
        return modelled_class(self.target, self.classes)


@dataclass(frozen=True, eq=False)
class Frame:
    step: int
    batch: CostSlice
    """The cost of the rows that the next update uses."""
    rows: int


@dataclass(frozen=True, eq=False)
class Scene:
    traces: list[Trace]
    names: list[str]
    exact: Array
    optimum: Array
    """The closed form too, if it is unique. Otherwise the optimum that the first stable run was heading for."""
    free: Mask
    """Which parameters the data do not determine."""
    chosen: list[int]
    """The parameters to show. `cost_slice` is over the first two."""
    cost_slice: CostSlice
    reach: Array
    """For the parameters of `cost_slice`, how far from the optimum to look when no path says."""
    shape: Array
    """(k, k): the Hessian of `cost_slice` at the optimum is this matrix's transpose times itself."""
    data: Data
    options: PlotOptions
    groups: int
    """Of all the runs that are drawn, also in other `panels`."""
    exists: bool
    """Whether there is an optimum. If not, `optimum` is where the first stable run ended."""
    heading: str = "Cost"
    panels: tuple["Scene", ...] = ()
    """With `coordinates=run`, one for each scaling. They are good only for drawing the cost over the plane."""
    frames: tuple[Frame, ...] = ()
    """Of `batch_surface`."""

    @property
    def unique(self) -> bool:
        return not self.free.any()

    @property
    def plane(self) -> list[int]:
        return self.chosen[:2]

    @property
    def optimal_cost(self) -> float:
        return self.cost_slice.floor

    @cached_property
    def bands(self) -> list[list[int]]:
        """The positions of the runs of each group."""
        groups = dict.fromkeys(trace.group for trace in self.traces)
        return [
            [run for run, trace in enumerate(self.traces) if trace.group == group]
            for group in groups
        ]

    @cached_property
    def steady(self) -> list[Trace]:
        """The runs that move without running away."""
        return [trace for trace in self.traces if len(trace.step) > 1 and not trace.runs_away]

    @cached_property
    def in_view(self) -> list[Mask]:
        """For each run, the states that axes must make room for. A wild run leaves, rather than flatten the others."""
        calmest = min((trace.gap.max() for trace in self.steady), default=0.0)
        level = max(calmest, *(trace.gap[0] for trace in self.traces))
        masks = []
        for trace in self.traces:
            tame = not trace.runs_away and trace.gap.max() <= WIDEST_SWING * level
            mask = tame | (trace.gap <= (2 if self.steady else 30) * level)
            mask[: 1 if self.steady else 3] = True
            masks.append(mask)
        return masks

    def viewed(self, columns: list[Array]) -> Array:
        """Of one array for each run, the entries that are in view, joined."""
        return np.concatenate(
            [column[mask] for column, mask in zip(columns, self.in_view, strict=True)]
        )

    @cached_property
    def lengths(self) -> list[int]:
        """How many states of each path to draw. One that has left for good would only scribble across the view."""
        edge = 2 * self.viewed([trace.gap for trace in self.traces]).max()
        return [
            min(len(trace.gap), int(np.flatnonzero(trace.gap <= edge)[-1]) + 2)
            for trace in self.traces
        ]

    @cached_property
    def watched_steps(self) -> Indices:
        """The steps that a film may show. Once every run has left the view there is nothing more to see."""
        last = max(
            trace.step[length - 1] for trace, length in zip(self.traces, self.lengths, strict=True)
        )
        kept = np.unique(np.concatenate([trace.step for trace in self.traces]))
        return np.asarray(kept[kept <= last])
