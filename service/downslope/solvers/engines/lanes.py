"""Segment matrices for single rows of narrow data.

The rule itself runs on every basis vector of the state at once, with one array lane for each segment.
"""

from functools import partial

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.engines.segments import Advance, Segmenter, chain
from downslope.solvers.steppers import Stepper

LENGTH = 32
LANE_CELLS = 2**16
FEWEST_LANES, MOST_LANES = 128, 4096


def segmenter(columns: Array, penalty: Array, rule: Stepper) -> Segmenter:
    count = min(
        MOST_LANES, max(FEWEST_LANES, LANE_CELLS // (len(columns) ** 2 * (1 + rule.family.slots)))
    )
    return Segmenter(LENGTH, count, partial(_prepare, columns, penalty, rule))


def _prepare(
    columns: Array, penalty: Array, rule: Stepper, batches: Indices, rates: Array
) -> Advance:
    lanes, width, order = len(batches), len(columns), 1 + rule.family.slots
    last, size = width - 1, order * width
    ridge = penalty[:last, None, None] if penalty.any() else None

    def gradient(rows: Indices, position: Array) -> Array:
        data = columns.take(rows, axis=1, mode="clip")[:, None]
        terms = data[:last] * position  # (parameters, basis vectors, lanes)
        residual = terms.sum(axis=0)
        residual[last] += data[
            last, 0
        ]  # Only this basis vector has a 1 in the last place, where the target is.
        np.multiply(data[:last], residual, out=terms)
        return terms if ridge is None else terms + ridge * position

    basis = np.eye(size).reshape(order, width, size, 1)[:, :last]
    position, state = basis[0], tuple(basis[1:])
    for rate, rows in zip(rates.T.copy(), batches[..., 0].T.copy(), strict=True):
        change, state = rule.function(gradient(rows, position), state, rate, 0)
        position = position - change
    maps = np.zeros((lanes, order, width, size))
    maps[:, 0, last, last] = 1.0
    for slot, image in enumerate([position, *state]):
        maps[:, slot, :last] = image.transpose(2, 0, 1)
    return chain(maps.reshape(lanes, size, size))
