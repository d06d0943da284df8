"""Segments of small batches, solved as blocks.

Under a linear rule, the residual that row i meets is what it would be if the segment had no gradients, less a multiple
of zᵢ·zⱼ times the residual of each earlier row j. So the residuals of a segment solve a unit lower triangular system,
(I + K ∘ ZZᵀ) r = e, whose matrix does not depend on the state. K is the rule's response to a single gradient.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.engines import loop
from downslope.solvers.engines.segments import Advance, Segmenter, chain
from downslope.solvers.families import Rule

BLOCK_ROWS = 32
PIECE_CELLS = 2**16
WIDEST_MAP = 48
"""Beyond this size of state, forming and multiplying a matrix for each segment costs more than applying its factors."""


def can_run(penalty: Array, rule: Rule, rate: float) -> bool:
    """Ridge shrinks each coordinate at its own pace, which factors out only of a rule without state."""
    return not penalty.any() or (not rule.family.slots and rate * penalty.max() <= 0.99)


def segmenter(rows: Array, penalty: Array, rule: Rule, batch_size: int) -> Segmenter:
    length = max(1, BLOCK_ROWS >> (batch_size - 1).bit_length())
    size = rows.shape[1] * (1 + rule.family.slots)
    piece = max(16, PIECE_CELLS // (length * batch_size * max(size, BLOCK_ROWS // 2)))
    return Segmenter(length, piece, partial(_prepare, rows, penalty, _response(rule, length, batch_size)))


@dataclass(frozen=True, eq=False)
class _Response:
    """What the rule does to one coordinate in a segment. The coordinate and the rule's state make `order` numbers."""

    free: Array
    """(order, order): the whole segment, without gradients."""
    drift: Array
    """(rows, order): the coordinate when each row is reached, without gradients."""
    coupling: Array
    """(rows, rows): how far a unit gradient at row j has moved the coordinate by row i."""
    carry: Array
    """(order, rows): what a unit gradient at each row has done by the end of the segment."""


def _response(rule: Rule, length: int, batch_size: int) -> _Response:
    order = 1 + rule.family.slots
    basis = np.eye(order + length)
    positions, state = loop.iterate(
        rule.update, lambda impulse, _: impulse, basis[0], tuple(basis[1:order]), 0, [1.0] * length, basis[order:]
    )
    path = np.repeat(positions[:-1], batch_size, axis=0)
    end = np.array([positions[-1], *state])
    coupling, carry = (np.repeat(part[:, order:], batch_size, axis=1) for part in (path, end))
    return _Response(end[:, :order], path[:, :order], coupling, carry)


def _prepare(rows: Array, penalty: Array, response: _Response, batches: Indices, rates: Array) -> Advance:
    segments, length, batch_size = batches.shape
    width, order = rows.shape[1], len(response.free)
    read = rows.take(batches.reshape(segments, -1), axis=0, mode="clip")
    pace = np.repeat(rates * loop.batch_shares(rows, batches), batch_size, axis=1)
    push = np.multiply(read.mT, pace[:, None], order="C")  # (segments, width, rows)
    push[:, -1] = 0.0
    shrunk: Array | None = None
    if penalty.any():
        # In coordinates that shrink along with the ridge term, it disappears.
        kept: Array = np.cumprod(1 - rates[..., None] * penalty, axis=1, dtype=np.float64)
        shrunk = kept[:, -1]
        read[:, batch_size:] *= np.repeat(kept[:, :-1], batch_size, axis=1)
        push *= np.repeat(1 / kept, batch_size, axis=1).mT

    solver = None
    if length > 1:
        solver = read @ push
        solver *= response.coupling
        _invert_in_place(solver, batch_size)
    if shrunk is not None:
        push *= shrunk[..., None]
    free = np.kron(response.free, np.eye(width))
    if order * width > WIDEST_MAP:
        return partial(_apply_in_turn, response, read, solver, push, shrunk)

    if order > 1:
        read = (read[:, :, None] * response.drift[..., None]).reshape(segments, -1, order * width)
        push = (push[:, None] * -response.carry[:, None]).reshape(segments, order * width, -1)
    maps = push @ (read if solver is None else solver @ read)
    return chain(np.subtract(free if shrunk is None else free * shrunk[:, None], maps, out=maps))


def _invert_in_place(matrices: Array, size: int) -> None:
    """Turn each N, which is zero on and above its diagonal blocks of this size, into (I - N)⁻¹.

    Two neighbouring diagonal blocks with inverses P and Q, coupled by C, have QCP below their joint inverse's diagonal.
    """
    count, rows, _ = matrices.shape
    matrices.reshape(count, -1)[:, :: rows + 1] = 1.0
    while (size := 2 * size) < rows:
        outer, row, column = matrices.strides
        pairs: Array = np.ndarray(
            (count, rows // (2 * size), 2 * size, 2 * size),
            buffer=matrices,
            strides=(outer, 2 * size * (row + column), row, column),
        )
        coupled = pairs[..., size:, :size]
        coupled[...] = pairs[..., size:, size:] @ (coupled @ pairs[..., :size, :size])


def _apply_in_turn(
    response: _Response, read: Array, solver: Array | None, push: Array, shrunk: Array | None, start: Array
) -> Array:
    order = len(response.free)
    bounds = np.empty((len(read) + 1, order, len(start) // order))
    bounds[0] = state = start.reshape(order, -1)
    for index in range(len(read)):
        residual = read[index] @ state[0] if order == 1 else np.vecdot(read[index] @ state.T, response.drift)
        if solver is not None:
            residual = solver[index] @ residual
        if order == 1:
            state = (state if shrunk is None else state * shrunk[index]) - push[index] @ residual
        else:
            state = response.free @ state + (response.carry * residual) @ push[index].T
        bounds[index + 1] = state
    return bounds.reshape(len(bounds), -1)
