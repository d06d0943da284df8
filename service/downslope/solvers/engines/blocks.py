"""Segments of batches, solved as blocks.

Under a linear rule, the residual that row i meets is e, what it would be if the segment had no gradients, plus a
multiple of zᵢ·zⱼ for each earlier row j. So the steps c that a segment takes along its rows solve a lower triangular
system, (S⁻¹ - K ∘ ZZᵀ) c = e, whose matrix does not depend on the state. S holds minus each row's rate over its batch
size, and K is the rule's response to a single step.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import shares
from downslope.solvers.engines import loop, triangular
from downslope.solvers.engines.segments import Advance, Segmenter, chain
from downslope.solvers.steppers import Stepper, descending

NARROW_ROWS, WIDE_ROWS, NARROW_SIZE = 16, 32, 24
FEW_ROWS, MOMENTUM_CELLS = 4, 2000
PIECE_CELLS = 2**20
"""In all the arrays of one piece together."""
WIDEST_MAP = 40
"""For a state larger than this, forming and multiplying a matrix for each segment loses to applying its factors."""


def can_run(penalty: Array, rule: Stepper, rate: float) -> bool:
    """Ridge shrinks each coordinate at its own pace, which factors out only of a rule without state."""
    return not penalty.any() or (not rule.family.slots and rate * penalty.max() <= 0.99)


def pays(width: int, rule: Stepper, batch_size: int) -> bool:
    """Elsewhere the plain loop is as fast, or faster."""
    if batch_size <= FEW_ROWS:
        return True
    return batch_size * width**2 <= MOMENTUM_CELLS if rule.family.slots else width <= WIDEST_MAP


def segmenter(rows: Array, penalty: Array, rule: Stepper, batch_size: int) -> Segmenter:
    size = rows.shape[1] * (1 + rule.family.slots)
    block = NARROW_ROWS if size <= NARROW_SIZE else WIDE_ROWS
    length = max(1, block >> (batch_size - 1).bit_length())
    cells = length * batch_size * (2 * size + (2 * block if length > 1 else 4)) + 2 * size**2 * (
        size <= WIDEST_MAP
    )
    count = PIECE_CELLS // cells
    return Segmenter(
        length, count, partial(_prepare, rows, penalty, _response(rule, length, batch_size))
    )


@dataclass(frozen=True, eq=False)
class _Response:
    """What the rule does to one coordinate in a segment. The coordinate and the rule's state make `order` numbers."""

    free: Array
    """(order, order): the whole segment, without gradients."""
    drift: Array
    """(rows, order): the coordinate when each row is reached, without gradients."""
    coupling: Array
    """K, (rows, rows): how far a unit step at row j has moved the coordinate by row i. Empty for one batch."""
    carry: Array
    """(order, rows): what a unit step at each row has done by the end of the segment."""


def _response(rule: Stepper, length: int, batch_size: int) -> _Response:
    order = 1 + rule.family.slots
    basis = np.eye(order + length)
    step = descending(rule.function, lambda impulse, _: impulse)
    positions, states = loop.iterate(
        step, basis[0], tuple(basis[1:order]), 0, [1.0] * length, -basis[order:]
    )
    path = np.repeat(positions[:-1], batch_size, axis=0)
    end = np.array([positions[-1], *states[-1]])
    coupling = np.repeat(path[:, order:], batch_size if length > 1 else 0, axis=1)
    carry = np.repeat(end[:, order:], batch_size, axis=1)
    return _Response(end[:, :order], path[:, :order], coupling, carry)


@dataclass(frozen=True, eq=False)
class _Factors:
    """Of each segment's map. Without momentum it is x ← shrunk · (x + pushᵀ @ solver @ read @ x)."""

    read: Array
    """(segments, rows, width)"""
    solver: Array
    """(segments, rows, rows), or (segments, 1, 1) for one batch, whose rows do not affect each other."""
    push: Array
    """(segments, rows, width - 1)"""
    shrunk: Array | None
    """(segments, width)"""


def _prepare(
    rows: Array, penalty: Array, response: _Response, batches: Indices, rates: Array
) -> Advance:
    segments, length, batch_size = batches.shape
    read = push = rows.take(batches.reshape(segments, -1), axis=0, mode="clip")
    pace = -rates * shares(batches, len(rows) - 1)
    shrunk: Array | None = None
    if penalty.any():
        # In coordinates that shrink along with the ridge term, it disappears.
        distinct = rates[:1] if rates.min() == rates.max() else rates
        kept = np.cumprod(1 - distinct[..., None] * penalty, axis=1, dtype=np.float64)
        shrunk = np.broadcast_to(kept[:, -1], (segments, len(penalty)))
        push = read * np.repeat(1 / kept, batch_size, axis=1)
        read[:, batch_size:] *= np.repeat(kept[:, :-1], batch_size, axis=1)
    push, solver, order = push[..., :-1], pace[..., None], len(response.free)
    if length > 1:
        gram = (
            read[..., :-1] @ push[:, :-1].mT
        )  # No row feels the last, and unequal shapes avoid a slower routine.
        if order > 1 or batch_size > 1:
            gram *= response.coupling[:, :-1]
        solver = triangular.invert(gram, np.repeat(pace, batch_size, axis=1), batch_size)
    factors = _Factors(read, solver, push, shrunk)
    if order * rows.shape[1] <= WIDEST_MAP:
        return chain(_maps(response, factors))
    return partial(_apply_in_turn, response, factors)


def _maps(response: _Response, factors: _Factors) -> Array:
    read, solver, push = factors.read, factors.solver, factors.push
    order, width, coupled = len(response.free), read.shape[-1], solver.shape[1] > 1
    if order > 1:
        read = (read[:, :, None] * response.drift[..., None]).reshape(len(read), -1, order * width)
    solved = solver @ read if coupled else read
    maps = np.zeros((len(read), order, width, order * width))
    for slot, carry in enumerate(response.carry):
        np.matmul(push.mT, solved * carry[:, None] if order > 1 else solved, out=maps[:, slot, :-1])
    maps = maps.reshape(len(maps), order * width, -1)
    if not coupled:
        maps *= solver
    diagonals = np.einsum("sawbw->sabw", maps.reshape(len(maps), order, width, order, width))
    diagonals += response.free[..., None]
    return (
        maps if factors.shrunk is None else np.multiply(maps, factors.shrunk[..., None], out=maps)
    )


def _apply_in_turn(response: _Response, factors: _Factors, start: Array) -> Array:
    order, shrunk = len(response.free), factors.shrunk
    state = start.reshape(order, -1) if order > 1 else start
    bounds = np.empty((len(factors.read) + 1, *state.shape))
    bounds[0] = state
    for index, (read, solver, push) in enumerate(
        zip(factors.read, factors.solver, factors.push, strict=True)
    ):
        if order > 1:
            move = (
                response.carry * np.dot(solver, np.vecdot(read.dot(state.T), response.drift))
            ) @ push
            state = response.free.dot(state, out=bounds[index + 1])
        else:
            move = np.dot(solver, read.dot(state)) @ push
            bounds[index + 1] = state
            state = bounds[index + 1]
        state[..., :-1] += move
        if shrunk is not None:
            state *= shrunk[index]
    return bounds.reshape(len(bounds), -1)
