"""Whether a trajectory that is shorter than was stated had a reason to end."""

from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.checking.replay import MARGIN, Loop
from downslope.optimize.monitor import DIVERGED_GROWTH
from downslope.schemas.optimizers import StopRules


def missing_update(loop: Loop, stop: StopRules | None) -> Array | None:
    """Return the update that should have followed the last position, or None if the run was over.

    A run is over after its stated steps, once a stop rule holds, or once it has diverged.
    """
    if len(loop.rates) == loop.plan.max_steps or (stop and _stop_holds(loop, stop)):
        return None
    update = _next_update(loop)
    if _has_diverged(loop, update):
        return None
    return update


def _next_update(loop: Loop) -> Array:
    """Replay one more step in which the loop stands still. Its error is the update, negated."""
    paused = replace(
        loop,
        trajectory=np.vstack([loop.trajectory, loop.trajectory[-1]]),
        rates=loop.plan.rates(np.arange(len(loop.trajectory))),
    )
    *_, (errors, _) = paused.replay()
    update: Array = -errors[-1]
    return update


def _has_diverged(loop: Loop, update: Array) -> bool:
    """Return whether the gap is huge or NaN at the last position, or would be after the update."""
    objective = loop.objective
    starts = np.array([loop.trajectory[0], np.zeros(objective.width)])
    ordinary_gap = max(objective.gap(starts).max(), objective.gap_unit)
    last = loop.trajectory[-1]
    return (
        not objective.gap(np.array([last, last + update])).max() <= DIVERGED_GROWTH * ordinary_gap
    )


def _stop_holds(loop: Loop, stop: StopRules) -> bool:
    """Return whether a stop rule holds, but for rounding, at one of the last two positions.

    The last but one counts because many loops test the gradient that they have just applied.
    """
    objective = loop.objective
    steps = np.arange(len(loop.trajectory))[-2:]
    positions = loop.trajectory[steps]
    gaps = objective.gap(positions)
    gradients = np.abs(
        objective.penalty.least_subgradient(objective.gradient(positions), positions)
    )
    position_error = MARGIN * loop.rounding.of(positions)
    cost_error = MARGIN * loop.rounding.epsilon * (objective.optimal_cost + gaps)
    cost_error += np.vecdot(gradients, position_error)

    holds = np.zeros(len(steps), dtype=bool)
    if stop.relative_cost_gap is not None:
        holds |= gaps - cost_error <= stop.relative_cost_gap * objective.gap_unit
    if stop.cost_change is not None:
        epoch_before = steps - loop.plan.batching.steps_per_epoch
        changes = np.abs(gaps - objective.gap(loop.trajectory[epoch_before.clip(0)]))
        holds |= (epoch_before >= 0) & (changes - cost_error <= stop.cost_change)
    if stop.gradient_norm is not None:
        gradient_error = position_error @ np.abs(objective.curvature.matrix)
        least = np.maximum(gradients - gradient_error, 0.0)
        holds |= np.linalg.norm(least, axis=1) <= stop.gradient_norm
    return bool(holds.any())
