"""One pass over the data, for each column's mean, spread and range, and for their Gram matrix."""

from dataclasses import dataclass, replace
from operator import add

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.glm.data import Data, each
from downslope.glm.scaling import Standardized

SAMPLE_ROWS = 33
"""The median of about this many rows is a column's first guess at a typical value."""
MOST_RECENTRINGS = 4
CANCELLING_SHARE = 0.95
"""If a mean explains more than this share of its column's squares, they are summed again."""


@dataclass(frozen=True, eq=False)
class Moments:
    """What one pass shows of the columns. All means are weighted."""

    standardized: Standardized
    """The coordinates in which the columns and the target have unit size."""
    gram: Array | None
    """The mean of aaᵀ over the standardized rows a = [x, y]. It is not formed for wide data."""
    means: Array
    """The means of the standardized features and then of the standardized target."""
    y_variance: float
    """The variance of the standardized target, which is exactly 0 if the target is constant."""
    ranges: Array
    """The lowest and the highest value of each feature in the user's units, (2, features)."""


def measure(data: Data) -> Moments:
    """Make the pass. It is repeated only for data that would otherwise lose their digits.

    The arrays in here have a place for a column of ones, for each feature and for y. Sums are
    taken about a typical value of each column, so that a large offset, as of timestamps, cannot
    cancel. If squares would leave the range of a float, the columns are also rescaled.
    """
    shift = _typical_values(data)
    factor = None
    products, lowest, highest = _sum_products(data, shift, factor)
    ranges = np.array([lowest, highest]) + shift
    if _squares_out_of_range(_squares(products), shift):
        exponents = np.frexp(np.abs(ranges).max(axis=0))[1]
        factor = np.ldexp(1.0, -np.clip(exponents, -1000, 1000))
        factor[0] = 1.0
        products = _sum_products(data, shift, factor)[0]
    rescaled = np.ones(len(shift)) if factor is None else factor

    for attempt in range(MOST_RECENTRINGS + 1):
        mean = shift + products[0] / rescaled
        mean[0] = 0.0
        explained = products[0] ** 2
        cancels = (explained > CANCELLING_SHARE * _squares(products)) & (mean != shift)
        if attempt == MOST_RECENTRINGS or not np.count_nonzero(cancels):
            break
        shift = mean
        products = _sum_products(data, shift, factor)[0]

    deviation = np.sqrt(np.maximum(_squares(products) - explained, 0.0)) / rescaled
    deviation[deviation <= EPSILON * np.abs(mean)] = 0.0
    intercept = data.matrix.intercept
    centres = mean * intercept
    scales = np.where(intercept & (deviation > 0), deviation, np.hypot(deviation, mean))
    scales[scales == 0] = 1.0
    scales[0] = 1.0

    used = slice(0 if intercept else 1, None)
    gram = None
    if not data.is_wide:
        gram = _recentred(products, (shift - centres) * rescaled, scales * rescaled)[used, used]
    standardized = Standardized(
        data.matrix.width,
        centres[used][:-1],
        scales[used][:-1],
        float(centres[-1]),
        float(scales[-1]),
    )
    means = (mean - centres) / scales
    y_variance = float(deviation[-1] / scales[-1]) ** 2
    return Moments(standardized, gram, means[1:], y_variance, ranges[:, 1:-1])


def _augmented(data: Data, rows: slice, shift: Array | None) -> Array:
    """Return the columns [1, x - shift, y - shift] of some rows, as (features + 2, rows)."""
    matrix = data.matrix
    if not matrix.intercept:
        matrix = replace(matrix, intercept=True)
    if rows != slice(None):
        matrix = matrix.take(rows)
    columns = np.empty((matrix.width + 1, matrix.rows))
    matrix.columns(shift, columns[:-1])
    np.subtract(data.y[rows], 0.0 if shift is None else shift[-1], out=columns[-1])
    return columns


def _typical_values(data: Data) -> Array:
    """Return each column's median in a few rows, and 0 for the column of ones."""
    sample = _augmented(data, slice(None, None, max(1, data.rows // SAMPLE_ROWS)), None)
    sample.sort(axis=1)
    medians = sample[:, sample.shape[1] // 2].copy()
    medians[0] = 0.0
    return medians


def _sum_products(data: Data, shift: Array, factor: Array | None) -> tuple[Array, Array, Array]:
    """Return the mean products of the shifted columns, and each one's lowest and highest value.

    For wide data the products are only the first row of their matrix, and then its diagonal.
    """

    def sums(block: Data) -> tuple[Array, Array, Array]:
        columns = _augmented(block, slice(None), shift)
        counted = block.counted
        lowest = columns.min(axis=1, where=counted, initial=np.inf)
        highest = columns.max(axis=1, where=counted, initial=-np.inf)
        if factor is not None:
            columns *= factor[:, None]
        block.weigh_columns(columns)
        if data.is_wide:
            return np.array([columns @ columns[0], np.vecdot(columns, columns)]), lowest, highest
        return columns @ columns.T, lowest, highest

    products, lowest, highest = data.blocks.reduce(sums, each(add, np.minimum, np.maximum))
    return products / data.rows, lowest, highest


def _squares(products: Array) -> Array:
    if products.shape[0] < products.shape[1]:
        return np.asarray(products[1])
    return products.diagonal()


def _squares_out_of_range(squares: Array, typical: Array) -> bool:
    """Return whether some column's squares overflow, or underflow though its values are tiny."""
    pairs = zip(squares.tolist(), typical.tolist(), strict=True)
    return not all(
        square < 1e200 and (square >= 1e-200 or abs(value) >= 1e-80) for square, value in pairs
    )


def _recentred(products: Array, moved: Array, scales: Array) -> Array:
    """Return the mean products after `moved` is added to each column and it is scaled."""
    products += moved[:, None] * products[0]
    products += products[:, :1] * moved
    return products / scales / scales[:, None]
