"""Arithmetic with about twice float64's precision, on pairs (high, low) of float64 arrays."""

from collections.abc import Sequence

import numpy as np

from downslope.arrays import Array

Pair = tuple[Array, Array]
"""A number as the sum of a float and a much smaller float."""

MOST_TERMS = 2048
SLICE_BITS = 21
"""A sum of `MOST_TERMS` products of two slices of this many bits has at most 11 + 2 · 21 = 53 bits,
so BLAS forms it exactly."""


def two_sum(a: Array, b: Array) -> Pair:
    """Return the rounded sum and its rounding error (Knuth).

    >>> [float(part) for part in two_sum(np.float64(1.0), np.float64(1e-20))]
    [1.0, 1e-20]
    """
    rounded = a + b
    taken = rounded - a
    return rounded, (a - (rounded - taken)) + (b - taken)


def two_product(a: Array, b: Array) -> Pair:
    """Return the rounded product and its rounding error (Dekker)."""
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(value: Array) -> Pair:
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


def accumulate(terms: Sequence[Array]) -> Pair:
    """Return the sum of some arrays of floats."""
    high = terms[0]
    low = np.zeros(())
    for term in terms[1:]:
        high, error = two_sum(high, term)
        low = low + error
    return two_sum(high, low)


def total(*pairs: Pair) -> Pair:
    """Return the sum of some pairs."""
    return accumulate([part for pair in pairs for part in pair])


def slices(high: Array, low: Array) -> Array:
    """Return three arrays that add up to high + low. The first two have `SLICE_BITS` bits each."""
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
    """Return the product of `slices` of shape (3, k) and (3, k, n), to about 95 bits (Ozaki).

    Only the products with a third slice are rounded, and those are 2⁻⁴² of the whole.
    """
    partial = (vector @ matrix).reshape(9, -1)
    small = partial[[2, 4, 5, 6, 7, 8]].sum(axis=0)
    return accumulate([partial[0], partial[1], partial[3], small])
