"""This module weighs the evidence that a row's numbers are sums or statistics of other rows.

Evidence is −log₁₀ of the chance that the numbers agree so closely by accident. So 3 is a chance of
1 in 1,000, and the evidence of several numbers adds up.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.tables.table import Floats

ROUNDOFF = 1e-9
"""The relative error that is put down to floating-point arithmetic."""
_MOST_ROUNDING = 0.02
"""The relative error that the rounding of its parts may explain in a sum, however many they are."""


class Agreement(NamedTuple):
    """An agreement says how well rows match their best explanations. Each array is (rows,)."""

    holds: NDArray[np.bool_]
    """Whether most of the row's numbers match, within the rounding of the written digits."""
    evidence: Floats
    plausible: NDArray[np.bool_]
    """Whether the numbers that do not match lie within their columns' range, as a rate would."""


class Suspects:
    """Suspects are rows that may sum up others, with what is usual in the rest of each column."""

    def __init__(self, columns: list[Floats], rows: NDArray[np.intp]) -> None:
        self.values: Floats = np.array([values[rows] for values in columns])
        """The numbers of the rows, of shape (columns, rows)."""
        usual = []
        for values in columns:
            others = np.append(
                np.delete(values, rows), np.nan
            )  # The NaN keeps it from being empty.
            usual.append([precision(others[:1000]), np.fmin.reduce(others), np.fmax.reduce(others)])
        # Each of these has the shape (columns, 1).
        self.precision, self.least, self.greatest = np.transpose(usual)[:, :, None]

    def compare(self, computed: Floats, parts: NDArray[np.number], sums: int) -> Agreement:
        """Return how well each row agrees with the best of several explanations.

        `computed` has the numbers that each explanation gives, and `parts` how many cells went into
        each. Both broadcast to (explanations, columns, rows). The first `sums` explanations are
        sums, in which the rounding errors of the parts add up.
        """
        values = self.values
        filled = np.isfinite(values) & (values != 0)
        error = abs(computed - values)
        own_rounding = last_digits(values) / 2
        growth = np.sqrt(parts)
        growth[sums:] = 0.5
        parts_rounding = np.minimum(self.precision * growth, _MOST_ROUNDING * abs(computed))
        matches = filled & (error <= own_rounding + parts_rounding + ROUNDOFF * abs(values))

        # A number that fell anywhere in its column's range would be this close once in `odds`.
        spread = np.fmax(self.greatest, values) - np.fmin(self.least, values)
        odds = spread / (2 * np.maximum(error, own_rounding + ROUNDOFF * spread))
        evidence = np.log10(np.where(matches & (parts > 1) & (odds > 1), odds, 1)).sum(axis=1)

        # The best explanation matches the most numbers, and the evidence breaks ties.
        best = (matches.sum(axis=1) + evidence / 1e3).argmax(axis=0)
        rows = np.arange(len(best))
        matches = matches[best, :, rows].T
        in_range = (self.least <= values) & (values <= self.greatest)
        plausible = (matches | ~filled | in_range).all(axis=0)
        # Half of the numbers are enough if the others are plausible.
        votes = 2 * matches.sum(axis=0) + (plausible & matches.any(axis=0))
        return Agreement(votes > filled.sum(axis=0), evidence[best, rows], plausible)


def last_digits(values: Floats) -> Floats:
    """Return one unit in each value's last decimal, such as 0.01 for 3.25.

    It is 0 for a value with more than six decimals, and 1 for a whole number or a missing one.
    """
    exact = [~(abs(np.round(values, decimals) - values) > 0) for decimals in range(7)]
    return np.select(exact, [10.0**-decimals for decimals in range(7)], 0.0)


def precision(values: Floats) -> float:
    """Return one unit in the last decimal that any of the values has, such as 0.01 for cents."""
    return float(last_digits(values).min())
