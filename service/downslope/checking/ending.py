"""Whether a trajectory that is shorter than was stated had a reason to end."""

from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.checking.replay import MARGIN, Loop
from downslope.optimize.monitor import DIVERGED_GROWTH
from downslope.schemas.optimizers import StopRules


def missing_update(loop: Loop, stop: StopRules | None) -> Array | None:
    """Return the update that should have followed the last state, or None if the run was over.

    A run is over after its stated steps, once a stop rule holds, or once it has diverged.
    """
    steps = len(loop.rates)
    if steps == loop.plan.max_steps or (stop and _stop_holds(loop, stop)):
        return None
    last = loop.states[-1]
    paused = replace(
        loop, states=np.vstack([loop.states, last]), rates=loop.plan.rates(np.arange(steps + 1))
    )
    *_, (errors, _) = paused.errors()
    update: Array = -errors[-1]

    objective = loop.objective
    starts = np.array([loop.states[0], np.zeros(objective.width)])
    ordinary = max(objective.gap(starts).max(), objective.gap_unit)
    ends = np.array([last, last + update])
    if not objective.gap(ends).max() <= DIVERGED_GROWTH * ordinary:
        return None
    return update


def _stop_holds(loop: Loop, stop: StopRules) -> bool:
    """Return whether a rule holds, but for rounding, at one of the last two states.

    The last but one counts because many loops test the gradient that they have just applied.
    """
    objective = loop.objective
    ends = np.arange(len(loop.states))[-2:]
    states = loop.states[ends]
    gaps = objective.gap(states)
    gradients = objective.penalty.least_subgradient(objective.gradient(states), states)
    unsure = MARGIN * loop.rounding.of(states)
    cost_rounding = MARGIN * loop.rounding.epsilon * (objective.optimal_cost + gaps)
    cost_rounding += np.vecdot(np.abs(gradients), unsure)

    holds = np.zeros(len(ends), dtype=bool)
    if stop.relative_cost_gap is not None:
        holds |= gaps - cost_rounding <= stop.relative_cost_gap * objective.gap_unit
    if stop.cost_change is not None:
        earlier = ends - loop.plan.batching.steps_per_epoch
        changes = np.abs(gaps - objective.gap(loop.states[earlier.clip(0)]))
        holds |= (earlier >= 0) & (changes - cost_rounding <= stop.cost_change)
    if stop.gradient_norm is not None:
        gradient_rounding = unsure @ np.abs(objective.curvature.matrix)
        least = np.maximum(np.abs(gradients) - gradient_rounding, 0.0)
        holds |= np.linalg.norm(least, axis=1) <= stop.gradient_norm
    return bool(holds.any())
