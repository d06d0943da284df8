"""Watching one run: its stop rules, divergence, averaging and history."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from downslope.solvers.arrays import Array, Indices, Mask
from downslope.solvers.history import Columns, History, Recorder, Recording
from downslope.solvers.plan import Plan, Stop
from downslope.solvers.stretch import EngineName, Stretch
from downslope.solvers.summary import CONVERGED_GAP
from downslope.solvers.theory import Adaptive

StopReason = Literal[
    "relative_cost_gap",
    "cost_change",
    "gradient_norm",
    "max_steps",
    "diverged",
    "time_limit",
    "closed_form",
]

DIVERGED_GROWTH = 1e12
SCANNED_CELLS, SCANNED_PASSES = 2**22, 128
"""A stretch in which a run diverged is halved until the cost of each of its states takes no more than this."""


@dataclass(frozen=True, eq=False)
class Outcome:
    stop_reason: StopReason
    history: History
    converged: bool
    first_converged: int | None = None
    """The first end of an epoch at which the run had converged, if that was watched for."""
    passes_to_converge: float = 0.0
    """Up to that step."""
    engine: EngineName | None = None

    @property
    def steps(self) -> int:
        return int(self.history.step[-1])


class Monitor:
    def __init__(
        self, plan: Plan, recording: Recording, engine: EngineName, *, watch_convergence: bool
    ) -> None:
        self.plan, self.objective, self._engine = plan, plan.objective, engine
        self.outcome: Outcome | None = None
        self._recorder = Recorder(plan, recording)
        self._watching = plan.stop is not None or (
            watch_convergence and (plan.average or not plan.steady)
        )
        self._first_converged: int | None = None
        self._passes_to_converge = 0.0
        self._previous_gap = float(self.objective.gap(plan.first_state))
        self._travel = np.zeros(self.objective.width)

        # A run has diverged once its gap is above `_blown_up`, unless it is provably stable, as
        # momentum that swings far out can be. An adaptive rule can come back from however far,
        # so it runs on while its cost fits in a float, and is judged by where it ends.
        self._ceiling = self._blown_up = self.objective.largest_gap
        if not self._previous_gap <= self._ceiling:
            raise OverflowError
        if not plan.provably_stable:
            at_origin = float(self.objective.gap(self.objective.coordinates.state(None)))
            ordinary = max(self._previous_gap, self.objective.denominator, at_origin)
            self._blown_up = min(self._ceiling, DIVERGED_GROWTH * ordinary)
        if not isinstance(plan.theory, Adaptive):
            self._ceiling = self._blown_up

    def observe(self, iterates: Stretch, *, out_of_time: bool) -> None:
        """Take in the next stretch. Sets `outcome` if the run ends in it."""
        last = min(iterates.end - 1, self.plan.max_steps)
        reason: StopReason | None = (
            "max_steps" if last == self.plan.max_steps else "time_limit" if out_of_time else None
        )
        if not self.objective.is_within(self._farthest(iterates), self._ceiling):
            last, reason = self._find_divergence(iterates, last) or (last, reason)
        reported = self._averaged(iterates) if self.plan.average else iterates
        if self._watching:
            last, reason = self._test_epoch_ends(reported, last) or (last, reason)
        self._recorder.record(iterates, reported, last, final=reason is not None)
        if reason is not None:
            self._end(reason)

    def _farthest(self, stretch: Stretch) -> Array:
        if not self.plan.theory.retraces:
            return stretch.following
        states = np.vstack(
            [stretch.states(np.arange(stretch.start, stretch.end)), stretch.following]
        )
        farthest: Array = states[np.abs(states).max(axis=1).argmax()]
        return farthest

    def _end(self, reason: StopReason) -> None:
        history, exists = self._recorder.history(), self.objective.optimum.separating is None
        if history.relative_cost_gap[-1] * self.objective.denominator > self._blown_up:
            reason = "diverged"
        converged = (
            exists and reason != "diverged" and bool(history.relative_cost_gap[-1] <= CONVERGED_GAP)
        )
        self.outcome = Outcome(
            reason,
            history,
            converged,
            self._first_converged,
            self._passes_to_converge,
            self._engine,
        )

    def saved(self) -> Columns:
        return self._recorder.saved() | {
            "stop_reason": np.array(self.outcome.stop_reason if self.outcome else ""),
            "first_converged": np.array(self._first_converged or 0),
            "passes_to_converge": np.array(self._passes_to_converge),
            "previous_gap": np.array(self._previous_gap),
            "travel": self._travel,
        }

    def restore(self, saved: Columns) -> None:
        reason, self._first_converged = (
            saved.pop("stop_reason").item(),
            int(saved.pop("first_converged")) or None,
        )
        self._previous_gap, self._travel = float(saved.pop("previous_gap")), saved.pop("travel")
        self._passes_to_converge = float(saved.pop("passes_to_converge"))
        self._recorder.restore(saved)
        if reason:
            self._end(reason)

    def _find_divergence(self, stretch: Stretch, last: int) -> tuple[int, StopReason] | None:
        """The first state past the ceiling ends the run, or the one before it if that cannot be shown."""
        if last - stretch.start > 2**20:
            raise OverflowError  # A stable run, taken in one stretch, whose swings do not fit in a float.
        first, bound = stretch.start, last
        while bound - first > (
            SCANNED_CELLS // self.objective.width if self.objective.quadratic else SCANNED_PASSES
        ):
            middle = (first + bound) // 2
            first, bound = (
                (middle, bound)
                if stretch.gaps(np.array([middle]))[0] <= self._ceiling
                else (first, middle)
            )
        gaps = stretch.gaps(np.arange(first + 1, bound + 1))
        (beyond,) = np.nonzero(~(gaps <= self._ceiling))
        if beyond.size:
            return first + int(beyond[0]) + bool(
                gaps[beyond[0]] <= self.objective.largest_gap
            ), "diverged"
        return (last, "diverged") if last < self.plan.max_steps else None

    def _averaged(self, stretch: Stretch) -> Stretch:
        """At step k, the mean of the iterates from step 1 to step k."""
        before, travel = self._travel, stretch.travel or self._summed(stretch)
        self._travel = before + travel(np.array([stretch.end - 1]))[0]

        def means(wanted: Indices) -> Array:
            return (
                self.plan.first_state + (before + travel(wanted)) / np.maximum(wanted, 1)[:, None]
            )

        return replace(stretch, states=means, gaps=lambda wanted: self.objective.gap(means(wanted)))

    def _summed(self, stretch: Stretch) -> Callable[[Indices], Array]:
        sums = stretch.states(np.arange(stretch.start, stretch.end)) - self.plan.first_state
        np.cumsum(sums, axis=0, out=sums)
        return lambda wanted: sums[wanted - stretch.start]

    def _test_epoch_ends(self, stretch: Stretch, last: int) -> tuple[int, StopReason] | None:
        objective, stop, period = (
            self.objective,
            self.plan.stop or Stop(),
            self.plan.batching.steps_per_epoch,
        )
        steps = np.arange(max(period, stretch.start + -stretch.start % period), last + 1, period)
        if not steps.size:
            return None
        gaps = stretch.gaps(steps)
        tests: dict[StopReason, Mask] = {}
        if stop.relative_cost_gap is not None:
            tests["relative_cost_gap"] = gaps <= stop.relative_cost_gap * objective.denominator
        if stop.cost_change is not None:
            changes = np.abs(gaps - np.append(self._previous_gap, gaps[:-1]))
            tests["cost_change"] = objective.coordinates.cost_to_user(changes) <= stop.cost_change
        if stop.gradient_norm is not None:
            unit = (
                stop.gradient_norm or 1.0
            )  # So that squares neither overflow nor vanish near the threshold.
            gradients = (
                objective.coordinates.gradient_to_user(
                    objective.steepest_slope(stretch.states(steps))
                )
                / unit
            )
            tests["gradient_norm"] = np.vecdot(gradients, gradients) <= stop.gradient_norm / unit
        self._previous_gap = float(gaps[-1])

        converged = gaps <= CONVERGED_GAP * objective.denominator
        if self._first_converged is None and converged.any():
            first = steps[converged][:1]
            self._first_converged = int(first[0])
            self._passes_to_converge = float(stretch.report(first).get("passes", first / period)[0])
        fired = [(int(steps[met.argmax()]), reason) for reason, met in tests.items() if met.any()]
        return min(fired, key=lambda hit: hit[0], default=None)
