"""The engine for small batches, which solves for all the steps of a segment at once.

Under a linear rule, the residual that row i meets is eᵢ, what it would be if the segment had no
gradients, plus a multiple of xᵢ·xⱼ for each earlier row j. So the steps c that a segment takes
along its rows solve a lower triangular system, (S⁻¹ - K ∘ XXᵀ) c = e, whose matrix does not depend
on the state. S holds minus each row's rate over its batch size, and K is the rule's response to one
step.

In here `width` counts the extended position's last place, and `order` is the number of values that
belong to one coordinate: the position's, and one for each slot of the rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import Array, Indices
from downslope.optimize.batches import shares
from downslope.optimize.engines import Demands, Engine, Resumption, Stretch, loop, segments
from downslope.optimize.plan import Plan
from downslope.optimize.steppers import Stepper, rule_step

NARROW_STATE = 24
"""A segment is fastest with 16 rows for a state of up to this size, and else with 32."""
FEW_ROWS = 4
"""On batches of up to this many rows, this engine beats the plain loop at any width."""
MOMENTUM_CELLS = 2000
"""With momentum it beats the loop on larger batches while rows × width² is at most this."""
WIDEST_MAP = 40
"""For a larger state, applying a segment's factors is faster than forming its matrix."""
PREPARED_CELLS = 2**20
"""The arrays of the segments that are prepared at once have about this many numbers together."""
SUBSTITUTED_ROWS = 4
"""Triangles of up to this size are inverted faster by substitution than by products."""


def can_run(plan: Plan) -> bool:
    """Return whether the engine gives the plan's positions.

    Ridge shrinks each coordinate at its own pace, which factors out only of a rule without state.
    """
    l2 = plan.objective.penalty.l2
    shrinks_simply = not plan.stepper.algorithm.slots and plan.learning_rate * l2.max() <= 0.99
    return segments.can_run(plan) and (shrinks_simply or not l2.any())


def _pays(plan: Plan, demands: Demands) -> bool:
    size = plan.batching.size
    width = plan.objective.width + 1
    if plan.stepper.algorithm.slots:
        is_narrow = size * width**2 <= MOMENTUM_CELLS
    else:
        is_narrow = width <= WIDEST_MAP
    return segments.may_pay(plan, demands) and (size <= FEW_ROWS or is_narrow)


def _run(plan: Plan, demands: Demands, resumed: Resumption) -> Iterator[Stretch]:
    table = plan.objective.table
    batch_size = plan.batching.size
    state_size = table.shape[1] * (1 + plan.stepper.algorithm.slots)
    most_rows = 16 if state_size <= NARROW_STATE else 32
    length = max(1, most_rows >> (batch_size - 1).bit_length())

    triangle_cells = 2 * most_rows if length > 1 else 4
    cells = length * batch_size * (2 * state_size + triangle_cells)
    if state_size <= WIDEST_MAP:
        cells += 2 * state_size**2
    response = _response(plan.stepper, length, batch_size)
    prepare = partial(_prepare, table, segments.extended_l2(plan), response)
    segmenter = segments.Segmenter(length, PREPARED_CELLS // cells, prepare)
    yield from segments.run(plan, segmenter, demands, resumed)


@dataclass(frozen=True, eq=False)
class _Response:
    """What the rule does to one coordinate in the course of a segment."""

    free: Array
    """The map of the whole segment if there were no gradients, of shape (order, order)."""
    drift: Array
    """The coordinate as each row is reached if there were no gradients, of shape (rows, order)."""
    coupling: Array
    """K: how far a unit step at row j has moved the coordinate when row i is reached. Its shape is
    (rows, rows), and it is empty if the segment is a single batch."""
    carry: Array
    """What a unit step at each row has done by the segment's end, of shape (order, rows)."""


def _response(stepper: Stepper, length: int, batch_size: int) -> _Response:
    """Run the rule on each basis vector of the state, and on a unit impulse in each step."""
    order = 1 + stepper.algorithm.slots
    basis = np.eye(order + length)
    step = rule_step(stepper.function, lambda impulse, _: np.asarray(impulse))
    state = tuple(basis[1:order])
    positions, states = loop.iterate(step, basis[0], state, 0, [1.0] * length, -basis[order:])
    path = np.repeat(positions[:-1], batch_size, axis=0)
    end = np.array([positions[-1], *states[-1]])
    coupling = np.repeat(path[:, order:], batch_size if length > 1 else 0, axis=1)
    carry = np.repeat(end[:, order:], batch_size, axis=1)
    return _Response(end[:, :order], path[:, :order], coupling, carry)


@dataclass(frozen=True, eq=False)
class _Factors:
    """The factors of each segment's map, along a leading axis of segments.

    Without momentum that map is x ← shrink · (x + pushᵀ @ solver @ read @ x).
    """

    read: Array
    """The rows that give the residuals, of shape (rows, width)."""
    solver: Array
    """The inverse of the triangular system. For a single batch it is one number."""
    push: Array
    """The rows that the steps are taken along, of shape (rows, width - 1)."""
    shrink: Array | None
    """What the ridge term leaves of each coordinate, of shape (width,)."""


def _prepare(
    table: Array, l2: Array, response: _Response, batches: Indices, rates: Array
) -> segments.Advance:
    count, length, batch_size = batches.shape
    order = len(response.free)
    read = push = table.take(batches.reshape(count, -1), axis=0, mode="clip")
    shrink: Array | None = None
    if l2.any():
        # In coordinates that shrink along with the ridge term, that term disappears.
        distinct_rates = rates[:1] if rates.min() == rates.max() else rates
        kept = np.cumprod(1 - distinct_rates[..., None] * l2, axis=1, dtype=np.float64)
        shrink = np.broadcast_to(kept[:, -1], (count, len(l2)))
        push = read * np.repeat(1 / kept, batch_size, axis=1)
        read[:, batch_size:] *= np.repeat(kept[:, :-1], batch_size, axis=1)
    push = push[..., :-1]

    row_rates = -rates * shares(batches, len(table) - 1)
    solver = row_rates[..., None]
    if length > 1:
        # No row feels the last one. Leaving it out also avoids BLAS's slower symmetric product.
        gram = read[..., :-1] @ push[:, :-1].mT
        if order > 1 or batch_size > 1:
            gram *= response.coupling[:, :-1]
        solver = invert_triangles(gram, np.repeat(row_rates, batch_size, axis=1), batch_size)
    factors = _Factors(read, solver, push, shrink)
    if order * len(l2) <= WIDEST_MAP:
        return segments.chain(_maps(response, factors))
    return partial(_apply_in_turn, response, factors)


def _maps(response: _Response, factors: _Factors) -> Array:
    """Multiply the factors out, into one square matrix for each segment."""
    read = factors.read
    count, _, width = read.shape
    order = len(response.free)
    is_coupled = factors.solver.shape[1] > 1
    if order > 1:
        read = (read[:, :, None] * response.drift[..., None]).reshape(count, -1, order * width)
    if is_coupled:
        read = factors.solver @ read
    maps = np.zeros((count, order, width, order * width))
    for slot, carry in enumerate(response.carry):
        carried = read * carry[:, None] if order > 1 else read
        np.matmul(factors.push.mT, carried, out=maps[:, slot, :-1])
    maps = maps.reshape(count, order * width, -1)
    if not is_coupled:
        maps *= factors.solver
    diagonals = np.einsum("sawbw->sabw", maps.reshape(count, order, width, order, width))
    diagonals += response.free[..., None]
    if factors.shrink is not None:
        maps *= factors.shrink[..., None]
    return maps


def _apply_in_turn(response: _Response, factors: _Factors, start: Array) -> Array:
    """Return the states that bound the segments, by applying the factors of one after another."""
    order = len(response.free)
    state = start.reshape(order, -1) if order > 1 else start
    bounds = np.empty((len(factors.read) + 1, *state.shape))
    bounds[0] = state
    solvers = factors.solver
    if solvers.shape[1] == 1:
        solvers = solvers.ravel()  # `dot` then multiplies by a number.
    each_segment = zip(factors.read, solvers, factors.push, strict=True)
    for index, (read, solver, push) in enumerate(each_segment):
        if order > 1:
            steps = np.dot(solver, np.vecdot(read.dot(state.T), response.drift))
            move = (response.carry * steps) @ push
            state = response.free.dot(state, out=bounds[index + 1])
        else:
            move = np.dot(solver, read.dot(state)) @ push
            bounds[index + 1] = state
            state = bounds[index + 1]
        state[..., :-1] += move
        if factors.shrink is not None:
            state *= factors.shrink[index]
    return bounds.reshape(len(bounds), -1)


def invert_triangles(below: Array, diagonal: Array, size: int) -> Array:
    """Return (diag(1 / diagonal) - below)⁻¹ for each of (count, rows, rows - 1) and (count, rows).

    `below` is read only under its diagonal, and must be zero within diagonal blocks of `size` rows.
    `rows` is `size` times a power of two.

    >>> invert_triangles(np.array([[[9.0], [3.0]]]), np.array([[1.0, 2.0]]), 1).tolist()
    [[[1.0, 0.0], [6.0, 2.0]]]
    """
    count, rows = diagonal.shape
    inverse = np.zeros((count, rows, rows))
    if 2 * size <= SUBSTITUTED_ROWS:
        size = min(rows, SUBSTITUTED_ROWS)
        small = _substitute(
            _diagonal_blocks(below, size, size - 1), diagonal.reshape(count, -1, size)
        )
        _diagonal_blocks(inverse, size, size)[...] = small
    else:
        inverse.reshape(count, -1)[:, :: rows + 1] = diagonal
    while size < rows:
        # Two neighbouring blocks with the inverses P and Q, which C couples, have QCP under the
        # diagonal of their joint inverse.
        pairs = _diagonal_blocks(inverse, 2 * size, 2 * size)
        coupling = _diagonal_blocks(below, 2 * size, size)[..., size:, :]
        pairs[..., size:, :size] = pairs[..., size:, size:] @ (coupling @ pairs[..., :size, :size])
        size *= 2
    return inverse


def _diagonal_blocks(matrices: Array, rows: int, columns: int) -> Array:
    """Return a view of each diagonal block's first columns, as (count, blocks, rows, columns)."""
    outer, down, across = matrices.strides
    shape = (len(matrices), matrices.shape[1] // rows, rows, columns)
    return np.ndarray(shape, buffer=matrices, strides=(outer, rows * (down + across), down, across))


def _substitute(below: Array, diagonal: Array) -> Array:
    """Invert tiny triangles by forward substitution, with the triangles along the last axes."""
    given = below.transpose(2, 3, 0, 1).copy()
    scales = diagonal.transpose(2, 0, 1).copy()
    inverse = np.zeros((len(scales), *scales.shape))
    for row, scale in enumerate(scales):
        inverse[row, row] = scale
        products = np.einsum("j...,jk...->k...", given[row, :row], inverse[:row, :row])
        np.multiply(products, scale, out=inverse[row, :row])
    return inverse.transpose(2, 3, 0, 1)


BLOCKS = Engine("blocks", can_run, _pays, _run)
