"""Inverting thousands of small lower triangular matrices at once."""

import numpy as np

from downslope.solvers.arrays import Array

SUBSTITUTED_ROWS = 4


def invert(below: Array, diagonal: Array, size: int) -> Array:
    """(diag(1 / diagonal) - below)⁻¹ for each of (count, rows, rows - 1) and (count, rows).

    `below` is read only under its diagonal, and must be zero within diagonal blocks of `size` rows. `rows` is `size`
    times a power of two.

    >>> invert(np.array([[[9.0], [3.0]]]), np.array([[1.0, 2.0]]), 1).tolist()
    [[[1.0, 0.0], [6.0, 2.0]]]
    """
    count, rows = diagonal.shape
    inverse = np.zeros((count, rows, rows))
    if 2 * size <= SUBSTITUTED_ROWS:
        size = min(rows, size << (SUBSTITUTED_ROWS // size).bit_length() - 1)
        _blocks(inverse, size, size)[...] = _substitute(
            _blocks(below, size, size - 1), diagonal.reshape(count, -1, size)
        )
    else:
        inverse.reshape(count, -1)[:, :: rows + 1] = diagonal
    while size < rows:
        # Neighbouring blocks with inverses P and Q, coupled by C, have QCP under the diagonal of their joint inverse.
        pairs, coupling = (
            _blocks(inverse, 2 * size, 2 * size),
            _blocks(below, 2 * size, size)[..., size:, :],
        )
        pairs[..., size:, :size] = pairs[..., size:, size:] @ (coupling @ pairs[..., :size, :size])
        size *= 2
    return inverse


def _blocks(matrices: Array, rows: int, columns: int) -> Array:
    """A view of the first columns of each diagonal block of this many rows: (count, blocks, rows, columns)."""
    outer, down, across = matrices.strides
    shape = (len(matrices), matrices.shape[1] // rows, rows, columns)
    return np.ndarray(shape, buffer=matrices, strides=(outer, rows * (down + across), down, across))


def _substitute(below: Array, diagonal: Array) -> Array:
    """Forward substitution with one array lane for each block, which beats a BLAS call for each at this size."""
    given, scales = below.transpose(2, 3, 0, 1).copy(), diagonal.transpose(2, 0, 1).copy()
    inverse = np.zeros((len(scales), *scales.shape))
    for row, scale in enumerate(scales):
        inverse[row, row] = scale
        np.multiply(
            np.einsum("j...,jk...->k...", given[row, :row], inverse[:row, :row]),
            scale,
            out=inverse[row, :row],
        )
    return inverse.transpose(2, 3, 0, 1)
