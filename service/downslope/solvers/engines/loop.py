"""The plain loop: one application of the rule for each step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import BatchStream
from downslope.solvers.families import BoundRule
from downslope.solvers.frame import Frame
from downslope.solvers.plan import Plan
from downslope.solvers.problem import Problem
from downslope.solvers.rules import Rate, State
from downslope.solvers.stretch import STRETCH_CELLS, Stretch, spans

Batch = tuple[Array, Array]
"""Rows (..., size, width), and the factor (..., width) that turns their sum into a mean and zeroes its last place."""

Product = Callable[[Any, Array], Array]

GATHER_CELLS = 2**15


def iterate(
    update: BoundRule,
    gradient: Callable[[Any, Array], Array],
    position: Array,
    state: State,
    first_step: int,
    rates: Iterable[Rate],
    batches: Iterable[Any],
) -> tuple[list[Array], State]:
    """One step for each rate. Returns every position, the first and the last included, and the rule's last state."""
    positions = [position]
    for step, (rate, batch) in enumerate(zip(rates, batches, strict=False), first_step + 1):
        change, state = update(gradient(batch, position), state, rate, step)
        position = position - change
        positions.append(position)
    return positions, state


def batch_shares(rows: Array, batches: Indices) -> Array:
    """One over the true size of each batch in (..., size)."""
    padding = len(rows) - 1
    shares = np.full(batches.shape[:-1], 1 / batches.shape[-1])
    if batches.shape[-1] > 1:
        short = batches[..., -1] == padding
        shares[short] = 1 / np.count_nonzero(batches[short] != padding, axis=-1)
    return shares


def gather(rows: Array, batches: Indices) -> Batch:
    movable = np.append(np.ones(rows.shape[1] - 1), 0.0)
    return rows.take(batches, axis=0, mode="clip"), batch_shares(rows, batches)[..., None] * movable


def gather_each(rows: Array, batches: Indices) -> Iterator[Batch]:
    """The batch of each step in (steps, ..., size), fetched in pieces that stay in the cache."""
    size = max(1, GATHER_CELLS // (batches[:1].size * rows.shape[1] or 1))
    for start in range(0, len(batches), size):
        yield from zip(*gather(rows, batches[start : start + size]), strict=True)


def products(*, stacked: bool) -> tuple[Product, Product]:
    """Matrix times vector, and vector times matrix. `dot` cannot broadcast, but is far quicker to call."""
    return (np.matvec, np.vecmat) if stacked else (np.ndarray.dot, np.ndarray.dot)


def batch_gradient(frame: Frame, *, stacked: bool = True) -> Callable[[Batch, Array], Array]:
    matvec, vecmat = products(stacked=stacked)

    def unpenalized(batch: Batch, position: Array) -> Array:
        rows, share = batch
        gradient: Array = vecmat(matvec(rows, position), rows) * share
        return gradient

    if frame.penalty.any():
        return lambda batch, position: unpenalized(batch, position) + frame.penalty * position
    return unpenalized


def run(problem: Problem, plans: Sequence[Plan]) -> Iterator[list[Stretch]]:
    """Advance plans that differ only in rate, schedule, start and length together, stacked on a leading axis."""
    plan, frame = plans[0], problem.frame(plans[0].scaling)
    batching, state = plan.batching, plan.rule.initial_state
    stream = BatchStream(batching)
    position = np.array([frame.state(each.start) for each in plans]).reshape(-1, frame.width)
    stacked = len(plans) > 1
    position = position if stacked else position[0]
    gradient = products(stacked=stacked)[0] if batching.full else batch_gradient(frame, stacked=stacked)
    depth = frame.width // 32 + 1 if batching.full else batching.size
    largest = min(4096, STRETCH_CELLS // (frame.width * len(plans) * depth))
    for start, end in spans(max(each.max_steps for each in plans), 32, largest):
        rates = np.stack([each.rates(np.arange(start, end)) for each in plans], axis=1)[..., None]
        step_rates = rates if stacked else rates.ravel().tolist()
        batches = None if batching.full else stream.take(end - start)
        data = repeat(frame.gradient_matrix) if batches is None else gather_each(problem.rows(plan.scaling), batches)
        positions, state = iterate(plan.rule.update, gradient, position, state, start, step_rates, data)
        position = positions[-1]
        paths = np.array(positions).reshape(len(positions), len(plans), -1).swapaxes(0, 1)
        yield [_stretch(frame, start, path, batches) for path in paths]


def _stretch(frame: Frame, start: int, path: Array, batches: Indices | None) -> Stretch:
    def states(steps: Indices) -> Array:
        return path[steps - start]

    return Stretch(start, start + len(path) - 1, states, lambda steps: frame.gap(states(steps)), path[-1], batches)
