"""Following one run: its stop rules, its divergence, its running average and its history."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from downslope.arrays import Array, Indices, Mask
from downslope.glm.optimum import CONVERGED_GAP
from downslope.optimize.engines import EngineName, Stretch
from downslope.optimize.history import Columns, History, Recorder, Recording
from downslope.optimize.plan import Plan, Stop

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
"""A run has diverged once its gap is this many times what it was at the start or at the origin."""
SCANNED_CELLS = 2**22
SCANNED_PASSES = 128
"""To find where a run diverged, its stretch is halved until the gaps of all the steps that are left
take this many passes, or `SCANNED_CELLS` for a quadratic cost."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a run ended."""

    stop_reason: StopReason
    history: History
    converged: bool
    first_converged: int | None = None
    """The first step at the end of an epoch that had converged, if that was watched for."""
    passes_to_converge: float = 0.0
    """The passes over the data up to that step."""
    engine: EngineName | None = None

    @property
    def steps(self) -> int:
        return int(self.history.step[-1])


class _Ending(NamedTuple):
    """The last step of a stretch that counts, and the reason if the run ends there."""

    last: int
    reason: StopReason | None


class Monitor:
    """Takes in the stretches of one run until it has an `outcome`.

    `watch_convergence` asks for `Outcome.first_converged`, unless the plan itself can predict it.
    """

    def __init__(
        self, plan: Plan, recording: Recording, engine: EngineName, *, watch_convergence: bool
    ) -> None:
        self.outcome: Outcome | None = None
        self._plan = plan
        self._objective = objective = plan.objective
        self._engine = engine
        self._recorder = Recorder(plan, recording)
        unpredictable = plan.average or not (plan.is_steady and plan.has_modes)
        self._tests_epochs = plan.stop is not None or (watch_convergence and unpredictable)
        self._first_converged: int | None = None
        self._passes_to_converge = 0.0
        self._previous_gap = float(objective.gap(plan.first_position))
        self._travel = np.zeros(objective.width)
        if not self._previous_gap <= objective.largest_gap:
            raise OverflowError

        # Stable momentum can swing far out and return, so only other runs can blow up.
        self._blown_up_gap = objective.largest_gap
        if not plan.is_provably_stable:
            at_origin = float(objective.gap(objective.position(None)))
            ordinary = max(self._previous_gap, objective.gap_unit, at_origin)
            self._blown_up_gap = min(self._blown_up_gap, DIVERGED_GROWTH * ordinary)
        # A rule that can recover goes on while its cost fits in a float, and is judged at its end.
        self._ceiling = self._blown_up_gap
        if plan.theory.recovers:
            self._ceiling = objective.largest_gap

    def observe(self, taken: Stretch, *, out_of_time: bool) -> None:
        """Take in the next stretch, and set `outcome` if the run ends in it."""
        if taken.end > self._plan.max_steps:
            ending = _Ending(self._plan.max_steps, "max_steps")
        elif out_of_time:
            ending = _Ending(taken.end - 1, "time_limit")
        else:
            ending = _Ending(taken.end - 1, None)
        if not self._objective.gap_is_at_most(self._farthest(taken), self._ceiling):
            ending = self._find_divergence(taken, ending.last) or ending
        reported = taken
        if self._plan.average:
            reported = self._averaged(taken)
        if self._tests_epochs:
            ending = self._test_epochs(reported, ending.last) or ending
        self._recorder.record(taken, reported, ending.last, final=ending.reason is not None)
        if ending.reason is not None:
            self._end(ending.reason)

    def _end(self, reason: StopReason) -> None:
        history = self._recorder.history()
        relative_gap = float(history.relative_cost_gap[-1])
        if relative_gap * self._objective.gap_unit > self._blown_up_gap:
            reason = "diverged"
        arrived = self._objective.has_optimum and relative_gap <= CONVERGED_GAP
        self.outcome = Outcome(
            stop_reason=reason,
            history=history,
            converged=arrived and reason != "diverged",
            first_converged=self._first_converged,
            passes_to_converge=self._passes_to_converge,
            engine=self._engine,
        )

    def _farthest(self, stretch: Stretch) -> Array:
        """Return the position that shows whether the run has diverged within a stretch."""
        if not self._plan.theory.retraces:
            return stretch.end_position
        inner = stretch.positions(np.arange(stretch.start, stretch.end))
        positions = np.vstack([inner, stretch.end_position])
        farthest: Array = positions[np.abs(positions).max(axis=1).argmax()]
        return farthest

    def _find_divergence(self, stretch: Stretch, last: int) -> _Ending | None:
        """Return the first step past the ceiling, or the one before if its cost cannot be shown."""
        if last - stretch.start > 2**20:
            raise OverflowError  # It is a stable run, whose swings do not fit in a float.
        few = SCANNED_PASSES
        if self._objective.is_quadratic:
            few = SCANNED_CELLS // (self._objective.width + 1)
        low = stretch.start
        high = last
        while high - low > few:
            middle = (low + high) // 2
            if stretch.gaps(np.array([middle]))[0] <= self._ceiling:
                low = middle
            else:
                high = middle
        gaps = stretch.gaps(np.arange(low + 1, high + 1))
        beyond = np.flatnonzero(~(gaps <= self._ceiling))
        if beyond.size:
            step = low + 1 + int(beyond[0])
            if not gaps[beyond[0]] <= self._objective.largest_gap:
                step -= 1
            return _Ending(step, "diverged")
        if last < self._plan.max_steps:
            return _Ending(last, "diverged")
        return None

    def _averaged(self, stretch: Stretch) -> Stretch:
        """Return a stretch whose position at step k is the mean of those from step 1 to step k."""
        before = self._travel
        travel = stretch.travel or self._summed(stretch)
        self._travel = before + travel(np.array([stretch.end - 1]))[0]

        def means(steps: Indices) -> Array:
            mean_travel = (before + travel(steps)) / np.maximum(steps, 1)[:, None]
            return self._plan.first_position + mean_travel

        def gaps(steps: Indices) -> Array:
            return self._objective.gap(means(steps))

        return replace(stretch, positions=means, gaps=gaps)

    def _summed(self, stretch: Stretch) -> Callable[[Indices], Array]:
        """Return `Stretch.travel` for an engine that does not keep it."""
        sums = stretch.positions(np.arange(stretch.start, stretch.end)) - self._plan.first_position
        np.cumsum(sums, axis=0, out=sums)
        return lambda steps: sums[steps - stretch.start]

    def _test_epochs(self, stretch: Stretch, last: int) -> _Ending | None:
        """Return the first end of an epoch at which a stop rule holds, and note convergence."""
        period = self._plan.batching.steps_per_epoch
        steps = np.arange(max(period, stretch.start + -stretch.start % period), last + 1, period)
        if not steps.size:
            return None
        gaps = stretch.gaps(steps)
        holds = self._stop_rules(stretch, steps, gaps)
        self._previous_gap = float(gaps[-1])

        converged = gaps <= CONVERGED_GAP * self._objective.gap_unit
        if self._first_converged is None and converged.any():
            first = steps[converged][:1]
            self._first_converged = int(first[0])
            self._passes_to_converge = float(stretch.report(first).get("passes", first / period)[0])
        endings = [
            _Ending(int(steps[met.argmax()]), rule) for rule, met in holds.items() if met.any()
        ]
        return min(endings, key=lambda ending: ending.last, default=None)

    def _stop_rules(self, stretch: Stretch, steps: Indices, gaps: Array) -> dict[StopReason, Mask]:
        """Return, for each of the plan's stop rules, at which of these steps it holds."""
        objective = self._objective
        stop = self._plan.stop or Stop()
        holds: dict[StopReason, Mask] = {}
        if stop.relative_cost_gap is not None:
            holds["relative_cost_gap"] = gaps <= stop.relative_cost_gap * objective.gap_unit
        if stop.cost_change is not None:
            changes = np.abs(np.diff(gaps, prepend=self._previous_gap))
            holds["cost_change"] = objective.coordinates.costs_to_user(changes) <= stop.cost_change
        if stop.gradient_norm is not None:
            positions = stretch.positions(steps)
            gradients = objective.penalty.least_subgradient(
                objective.gradient(positions), positions
            )
            # In units of the threshold, the squares neither overflow nor vanish near it.
            unit = stop.gradient_norm or 1.0
            gradients = objective.coordinates.gradients_to_user(gradients) / unit
            holds["gradient_norm"] = np.vecdot(gradients, gradients) <= stop.gradient_norm / unit
        return holds

    def saved(self) -> Columns:
        """Return all that `restore` needs to go on in another process."""
        stop_reason = ""
        if self.outcome:
            stop_reason = self.outcome.stop_reason
        return self._recorder.saved() | {
            "stop_reason": np.array(stop_reason),
            "first_converged": np.array(self._first_converged or 0),
            "passes_to_converge": np.array(self._passes_to_converge),
            "previous_gap": np.array(self._previous_gap),
            "travel": self._travel,
        }

    def restore(self, saved: Columns) -> None:
        stop_reason = saved.pop("stop_reason").item()
        self._first_converged = int(saved.pop("first_converged")) or None
        self._passes_to_converge = float(saved.pop("passes_to_converge"))
        self._previous_gap = float(saved.pop("previous_gap"))
        self._travel = saved.pop("travel")
        self._recorder.restore(saved)
        if stop_reason:
            self._end(stop_reason)
