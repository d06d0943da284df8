"""What `lanes` and `blocks` share. They run affine plans on partial batches, many steps at a time.

These engines append -1 to the position. A row of the objective's table, which ends with its target,
then gives its residual as a plain dot product, and a step is a plain matrix. A *segment* of
consecutive steps is the product of those matrices, which does not depend on where the run is. So
thousands of segments can be worked out at once, and then chained to give the state at the start of
each. A position inside a segment is found, only if it is wanted, by running the rule from there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import Array, Indices
from downslope.optimize.batches import BatchStream, shares
from downslope.optimize.engines import (
    STRETCH_CELLS,
    Demands,
    Resumption,
    Stretch,
    loop,
    stretch_bounds,
)
from downslope.optimize.plan import Plan
from downslope.threads import ahead

FIRST_ROWS = 8192
"""The first stretch has about this many rows, since fewer would not repay the calls of numpy."""
FEWEST_STEPS = 128
"""The plain loop is faster for a shorter run."""
WIDEST_PRODUCT = 16
"""Multiplying two larger matrices takes longer than the call of numpy that it would save."""

Advance = Callable[[Array], Array]
"""A function from the state before some segments, to the (segments + 1) states that bound them. A
state is the extended position, followed by as many numbers for each slot of the rule."""


@dataclass(frozen=True)
class Segmenter:
    """One engine's way to work out segments."""

    length: int
    """The steps in a segment. It is a power of two, like the spacing of a thinned history."""
    count: int
    """The segments to prepare at once, so that they stay in the cache."""
    prepare: Callable[[Indices, Array], Advance]
    """A function of their batches (count, length, size) and their rates (count, length)."""


def can_run(plan: Plan) -> bool:
    """Return whether a plan can be run in segments at all."""
    fits = plan.batching.size * (plan.objective.width + 1) <= STRETCH_CELLS
    # The matrices round differently from the rule, which would tip a poised run over.
    return plan.is_affine and not plan.batching.full and fits and not plan.is_poised


def may_pay(plan: Plan, demands: Demands) -> bool:
    return plan.max_steps >= FEWEST_STEPS and not demands.is_crowded


def extended_l2(plan: Plan) -> Array:
    """Return the ridge term's weights, with a 0 for the extended position's last place."""
    return np.append(plan.objective.penalty.l2, 0.0)


def chain(maps: Array) -> Advance:
    """Return the function that applies matrices (segments, size, size) in turn.

    Small neighbouring matrices are multiplied in pairs, level upon level, so that numpy needs a few
    calls for each level and not one for each segment.
    """
    levels = [maps]
    while len(levels[-1]) > 8 and maps.shape[1] <= WIDEST_PRODUCT:
        level = levels[-1]
        levels.append(level[1::2] @ level[: len(level) - 1 : 2])
    return partial(_descend_levels, levels)


def _descend_levels(levels: list[Array], start: Array) -> Array:
    bounds = np.empty((len(levels[0]) + 1, len(start)))
    bounds[0] = start
    stride = 2 ** (len(levels) - 1)
    state = start
    for matrix, after in zip(levels[-1], bounds[stride::stride], strict=True):
        state = matrix.dot(state, out=after)
    for level in levels[-2::-1]:
        evens = level[::2]
        np.matvec(evens, bounds[::stride][: len(evens)], out=bounds[stride // 2 :: stride])
        stride //= 2
    return bounds


def run(
    plan: Plan, segmenter: Segmenter, demands: Demands, resumed: Resumption
) -> Iterator[Stretch]:
    width = plan.objective.width
    length = segmenter.length
    size = plan.batching.size

    def prepare(start: int, batches: Indices) -> tuple[int, Indices, Array, Advance]:
        rates = plan.rates(np.arange(start, start + len(batches))).reshape(-1, length)
        return start, batches, rates, segmenter.prepare(batches.reshape(-1, length, size), rates)

    stream = BatchStream(plan.batching)
    stream.skip_to(resumed.step)
    # An odd count, because rows a power of two apart would compete for the same cache lines.
    longest = length * (segmenter.count | 1)
    first = FIRST_ROWS // size + 1
    bounds = stretch_bounds(plan.max_steps, first, longest, length, since=resumed.step)
    tasks = (partial(prepare, start, stream.take(end - start)) for start, end in bounds)
    prepared: Iterator[tuple[int, Indices, Array, Advance]] = (task() for task in tasks)
    if demands.may_use_threads:
        prepared = ahead(tasks, threads=2, in_line=3)

    rule_state = np.zeros(plan.stepper.algorithm.slots * (width + 1))
    (state,) = resumed.carry or (np.concatenate([plan.first_position, [-1.0], rule_state]),)
    for start, batches, rates, advance in prepared:
        states = advance(state)
        state = states[-1]
        replay = _Replay(plan, start, states, batches.reshape(-1, length, size), rates)
        end = start + len(batches)
        yield Stretch(start, end, replay.positions, replay.gaps, state[:width], batches, (state,))


@dataclass(frozen=True, eq=False)
class _Replay:
    """The steps of some segments, which can be taken again from the state before each."""

    plan: Plan
    start: int
    states: Array
    batches: Indices
    """Of shape (segments, length, size)."""
    rates: Array

    def positions(self, steps: Indices) -> Array:
        segment, offset = np.divmod(steps - self.start, self.rates.shape[1])
        positions = self.states[segment, : self.plan.objective.width]
        inner = offset > 0
        if inner.any():
            wanted, lane = np.unique(segment[inner], return_inverse=True)
            positions[inner] = self._replay(wanted, int(offset.max()))[offset[inner], lane]
        return positions

    def _replay(self, segments: Indices, steps: int) -> Array:
        """Take the first steps of some segments side by side, and return all their positions."""
        objective = self.plan.objective
        states = self.states[segments].reshape(len(segments), -1, objective.width + 1)
        position, *rule_state = states[..., :-1].swapaxes(0, 1)
        batches = self.batches[segments, :steps].swapaxes(0, 1)
        rows = objective.table.take(batches, axis=0, mode="clip")
        factors = shares(batches, objective.rows)[..., None]
        data = zip(rows[..., :-1], rows[..., -1], factors, strict=True)
        rates = self.rates[segments, :steps].T[..., None]
        step = self.plan.stepper.step(objective, full=False, stacked=True)
        return np.array(loop.iterate(step, position, tuple(rule_state), 0, rates, data)[0])

    def gaps(self, steps: Indices) -> Array:
        return self.plan.objective.gap(self.positions(steps))
