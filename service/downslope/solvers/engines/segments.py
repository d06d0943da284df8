"""Partial batches under a linear rule: whole segments of steps at a time.

The gradient is linear in the state, so a segment of steps is one matrix that does not depend on where the run is.
`lanes` and `blocks` work out thousands of these at once; here they are chained to give the state at the start of
each segment. A state inside a segment is found, only when it is wanted, by running the rule from that start.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import BatchStream
from downslope.solvers.engines import loop
from downslope.solvers.plan import Plan
from downslope.solvers.stretch import Resumption, Stretch, spans
from downslope.threads import ahead

FIRST_ROWS = 8192

Advance = Callable[[Array], Array]
"""From the whole state [x, rule state] before some segments, to the (segments + 1, size) states that bound them."""


@dataclass(frozen=True)
class Segmenter:
    length: int
    """Steps in a segment. A power of two, like the spacing of a thinned history, which then needs no inner states."""
    piece: int
    """Segments to prepare at once, so that they stay in the cache."""
    prepare: Callable[[Indices, Array], Advance]
    """Of batches (segments, length, size) and rates (segments, length)."""


def chain(maps: Array) -> Advance:
    """Apply (segments, size, size) matrices in turn, by multiplying neighbours pairwise and not one after another."""
    levels = [maps]
    while len(levels[-1]) > 8:
        level = levels[-1]
        levels.append(level[1::2] @ level[: len(level) - 1 : 2])
    return partial(_descend_levels, levels)


def _descend_levels(levels: list[Array], start: Array) -> Array:
    bounds = np.empty((len(levels[0]) + 1, len(start)))
    bounds[0] = start
    stride = 2 ** (len(levels) - 1)
    for index, matrix in enumerate(levels[-1]):
        bounds[(index + 1) * stride] = matrix @ bounds[index * stride]
    for level in levels[-2::-1]:
        evens = level[::2]
        np.matvec(evens, bounds[::stride][: len(evens)], out=bounds[stride // 2 :: stride])
        stride //= 2
    return bounds


def run(
    plan: Plan, segmenter: Segmenter, threaded: bool, resumed: Resumption
) -> Iterator[list[Stretch]]:
    width, length, size = plan.objective.width, segmenter.length, plan.batching.size

    def prepare(start: int, batches: Indices) -> tuple[int, Indices, Array, Advance]:
        rates = plan.rates(np.arange(start, start + len(batches))).reshape(-1, length)
        return start, batches, rates, segmenter.prepare(batches.reshape(-1, length, size), rates)

    stream = BatchStream(plan.batching)
    stream.skip_to(resumed.step)
    largest = length * (
        segmenter.piece | 1
    )  # Rows a power of two apart would compete for the same cache lines.
    ranges = spans(plan.max_steps, FIRST_ROWS // size + 1, largest, length, since=resumed.step)
    tasks = (partial(prepare, start, stream.take(end - start)) for start, end in ranges)
    pieces = ahead(tasks, threads=2, in_line=3) if threaded else (task() for task in tasks)
    (whole,) = resumed.carry or (
        np.append(plan.first_state, np.zeros(plan.stepper.family.slots * width)),
    )
    for start, batches, rates, advance in pieces:
        bounds = advance(whole)
        whole = bounds[-1]
        replay = _Replay(plan, start, bounds, batches.reshape(-1, length, size), rates)
        yield [
            Stretch(
                start,
                start + len(batches),
                replay.states,
                replay.gaps,
                whole[:width],
                batches,
                (whole,),
            )
        ]


@dataclass(frozen=True, eq=False)
class _Replay:
    plan: Plan
    start: int
    bounds: Array
    segments: Indices
    rates: Array

    def states(self, steps: Indices) -> Array:
        objective = self.plan.objective
        segment, offset = np.divmod(steps - self.start, self.rates.shape[1])
        states = self.bounds[segment, : objective.width]
        inner = offset > 0
        if inner.any():
            wanted, lane = np.unique(segment[inner], return_inverse=True)
            position, *state = (
                self.bounds[wanted].reshape(len(wanted), -1, objective.width).swapaxes(0, 1)
            )
            rates = self.rates[wanted].T[: offset.max(), :, None]
            batches = objective.gather_each(self.segments[wanted].swapaxes(0, 1))
            step = self.plan.stepper.step(objective, full=False, stacked=True)
            positions, _ = loop.iterate(step, position, tuple(state), 0, rates, batches)
            states[inner] = np.array(positions)[offset[inner], lane]
        return states

    def gaps(self, steps: Indices) -> Array:
        return self.plan.objective.gap(self.states(steps))
