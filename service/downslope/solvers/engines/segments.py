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
from downslope.solvers.prefetch import ahead
from downslope.solvers.problem import Problem
from downslope.solvers.stretch import Stretch, spans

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


def run(problem: Problem, plan: Plan, segmenter: Segmenter, *, threaded: bool) -> Iterator[list[Stretch]]:
    frame, length, size = problem.frame(plan.scaling), segmenter.length, plan.batching.size

    def prepare(start: int, batches: Indices) -> tuple[int, Indices, Array, Advance]:
        rates = plan.rates(np.arange(start, start + len(batches))).reshape(-1, length)
        return start, batches, rates, segmenter.prepare(batches.reshape(-1, length, size), rates)

    stream = BatchStream(plan.batching)
    largest = length * (segmenter.piece | 1)  # Rows a power of two apart would compete for the same cache lines.
    ranges = spans(plan.max_steps, FIRST_ROWS // size + 1, largest, length)
    tasks = (partial(prepare, start, stream.take(end - start)) for start, end in ranges)
    whole = np.append(frame.state(plan.start), np.zeros(plan.rule.family.slots * frame.width))
    for start, batches, rates, advance in (
        ahead(tasks, threads=2, in_line=3) if threaded else (task() for task in tasks)
    ):
        bounds = advance(whole)
        whole = bounds[-1]
        replay = _Replay(problem, plan, start, bounds, batches.reshape(-1, length, size), rates)
        yield [Stretch(start, start + len(batches), replay.states, replay.gaps, whole[: frame.width], batches)]


@dataclass(frozen=True, eq=False)
class _Replay:
    problem: Problem
    plan: Plan
    start: int
    bounds: Array
    segments: Indices
    rates: Array

    def states(self, steps: Indices) -> Array:
        frame = self.problem.frame(self.plan.scaling)
        segment, offset = np.divmod(steps - self.start, self.rates.shape[1])
        states = self.bounds[segment, : frame.width]
        inner = offset > 0
        if inner.any():
            wanted, lane = np.unique(segment[inner], return_inverse=True)
            position, *state = self.bounds[wanted].reshape(len(wanted), -1, frame.width).swapaxes(0, 1)
            rates = self.rates[wanted].T[: offset.max(), :, None]
            batches = loop.gather_each(self.problem.rows(self.plan.scaling), self.segments[wanted].swapaxes(0, 1))
            gradient = loop.batch_gradient(frame)
            positions, _ = loop.iterate(self.plan.rule.update, gradient, position, tuple(state), 0, rates, batches)
            states[inner] = np.array(positions)[offset[inner], lane]
        return states

    def gaps(self, steps: Indices) -> Array:
        return self.problem.frame(self.plan.scaling).gap(self.states(steps))
