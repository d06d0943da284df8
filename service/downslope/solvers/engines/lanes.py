"""Segment matrices for narrow data: run the rule itself on every basis vector, with one array lane for each segment."""

from functools import partial

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.engines import loop
from downslope.solvers.engines.segments import Advance, Segmenter, chain
from downslope.solvers.families import Rule

LANE_CELLS = 2**14


def segmenter(rows: Array, penalty: Array, rule: Rule, batch_size: int) -> Segmenter:
    width = rows.shape[1]
    length = max(4, 32 >> (batch_size - 1).bit_length())
    piece = max(64, LANE_CELLS // (width * width * (1 + rule.family.slots)))
    return Segmenter(length, piece, partial(_prepare, rows, penalty, rule))


def _prepare(rows: Array, penalty: Array, rule: Rule, batches: Indices, rates: Array) -> Advance:
    lanes, width, order = len(batches), rows.shape[1], 1 + rule.family.slots
    count, size = width - 1, order * width
    basis = np.eye(size).reshape(order, width, size, 1)[:, :count]
    ridge = penalty[:count, None, None] if penalty.any() else None

    def gradient(batch: tuple[Indices, Array], position: Array) -> Array:
        indices, share = batch
        data = np.ascontiguousarray(rows.take(indices, axis=0, mode="clip").mT)  # (batch size, width, lanes)
        residual = np.einsum("bpl,pcl->bcl", data[:, :count], position)
        residual[:, count] += data[:, count]  # Only this basis vector has a 1 in the last place, where the target is.
        result: Array = np.einsum("bpl,bcl->pcl", data[:, :count] * share, residual)
        return result if ridge is None else result + ridge * position

    steps = zip(
        np.ascontiguousarray(batches.transpose(1, 2, 0)), loop.batch_shares(rows, batches).T.copy(), strict=True
    )
    start = np.repeat(basis[0], lanes, axis=-1)
    positions, state = loop.iterate(rule.update, gradient, start, tuple(basis[1:]), 0, rates.T.copy(), steps)
    maps = np.zeros((lanes, order, width, size))
    maps[:, 0, count, count] = 1.0
    for slot, image in enumerate([positions[-1], *state]):
        maps[:, slot, :count] = image.transpose(2, 0, 1)
    return chain(maps.reshape(lanes, size, size))
