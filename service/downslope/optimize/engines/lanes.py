"""The engine for single rows of narrow data.

A segment's matrix is what its steps make of each basis vector of the state. So the rule itself runs
on all the basis vectors at once, with one *lane* of each array for each segment.
"""

from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np

from downslope.arrays import Array, Indices
from downslope.glm.quadratic import QuadraticObjective
from downslope.optimize.engines import Demands, Engine, Resumption, Stretch, blocks, segments
from downslope.optimize.plan import Plan
from downslope.optimize.steppers import Stepper

LENGTH = 32
LANE_CELLS = 2**16
"""The arrays of one step stay in the cache if they have about this many numbers."""
FEWEST_LANES = 128
MOST_LANES = 4096
WIDEST = 5
"""With more parameters than this, `blocks` is faster."""
WIDEST_WITHOUT_BLOCKS = 23
"""With more parameters than this, the plain loop is faster."""


def _pays(plan: Plan, demands: Demands) -> bool:
    widest = WIDEST if blocks.can_run(plan) else WIDEST_WITHOUT_BLOCKS
    return segments.may_pay(plan, demands) and plan.objective.width <= widest


def _run(plan: Plan, demands: Demands, resumed: Resumption) -> Iterator[Stretch]:
    columns = cast(QuadraticObjective, plan.objective).transposed_table
    cells = len(columns) ** 2 * (1 + plan.stepper.algorithm.slots)
    lanes = min(MOST_LANES, max(FEWEST_LANES, LANE_CELLS // cells))
    prepare = partial(_prepare, columns, plan.objective.penalty.l2, plan.stepper)
    yield from segments.run(plan, segments.Segmenter(LENGTH, lanes, prepare), demands, resumed)


def _prepare(
    columns: Array, l2: Array, stepper: Stepper, batches: Indices, rates: Array
) -> segments.Advance:
    width = len(l2)
    order = 1 + stepper.algorithm.slots
    size = order * (width + 1)
    has_l2 = l2.any()

    def gradient(rows: Indices, position: Array) -> Array:
        """Return the gradients, of shape (width, basis vectors, lanes)."""
        data = columns.take(rows, axis=1, mode="clip")[:, None]
        terms = data[:width] * position
        residuals = terms.sum(axis=0)
        residuals[width] += data[width, 0]  # Only this basis vector meets the target.
        np.multiply(data[:width], residuals, out=terms)
        if has_l2:
            terms += l2[:, None, None] * position
        return terms

    position, *state = np.eye(size).reshape(order, width + 1, size, 1)[:, :width]
    rule = stepper.function
    for rate, rows in zip(rates.T.copy(), batches[..., 0].T.copy(), strict=True):
        update, next_state = rule(gradient(rows, position), tuple(state), rate, 0)
        position = position - update
        state = list(next_state)

    maps = np.zeros((len(batches), order, width + 1, size))
    maps[:, 0, width, width] = 1.0
    for slot, image in enumerate([position, *state]):
        maps[:, slot, :width] = image.transpose(2, 0, 1)
    return segments.chain(maps.reshape(len(batches), size, size))


LANES = Engine(
    "lanes",
    can_run=lambda plan: plan.batching.size == 1 and segments.can_run(plan),
    pays=_pays,
    run=_run,
)
