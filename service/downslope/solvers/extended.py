"""Arithmetic with about twice float64's precision, on pairs (high, low) of float64 arrays."""

from collections.abc import Sequence

import numpy as np

from downslope.solvers.arrays import Array

Pair = tuple[Array, Array]

MAX_TERMS = 2048
SLICE_BITS = 21
"""A sum of `MAX_TERMS` products of two such slices has at most 11 + 2 · 21 = 53 bits, so BLAS forms it exactly."""


def two_sum(a: Array, b: Array) -> Pair:
    """The rounded sum and its rounding error (Knuth).

    >>> [float(part) for part in two_sum(np.float64(1.0), np.float64(1e-20))]
    [1.0, 1e-20]
    """
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def two_product(a: Array, b: Array) -> Pair:
    """The rounded product and its rounding error (Dekker)."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(value: Array) -> Pair:
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


def accumulate(terms: Sequence[Array]) -> Pair:
    high, low = terms[0], np.zeros(())
    for term in terms[1:]:
        high, error = two_sum(high, term)
        low = low + error
    return two_sum(high, low)


def slices(high: Array, low: Array) -> Array:
    """Three arrays that add up to high + low, the first two rounded to fixed grids of `SLICE_BITS` bits each."""
    exponent = np.frexp(max(high.max(), -high.min()))[1]
    parts = np.empty((3, *high.shape))
    rest = high
    for index in (0, 1):
        rounder = np.ldexp(1.5, exponent + 52 - SLICE_BITS * (index + 1))
        np.subtract(rest + rounder, rounder, out=parts[index])
        rest = rest - parts[index]
    np.add(rest, low, out=parts[2])
    return parts


def vector_times_matrix(vector: Array, matrix: Array) -> Pair:
    """The product of sliced operands, (3, k) and (3, k, n), to about 95 bits (Ozaki's splitting).

    Only the products with a third slice are rounded, and those are 2⁻⁴² of the whole.
    """
    partial = (vector @ matrix).reshape(9, -1)
    return accumulate([partial[0], partial[1], partial[3], partial[[2, 4, 5, 6, 7, 8]].sum(axis=0)])
