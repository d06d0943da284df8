"""Numbers that stand for "missing", such as -200 or 9999, and that would wreck a fit if taken as measured."""

from collections.abc import Iterator

import numpy as np

from downslope.features.powers import Columns
from downslope.solvers.arrays import Array

SAMPLE_ROWS = 2000
LEAST_REPEATS = 3
LEAST_VALUES = 5
_NINES = frozenset(10.0**digits - 1 for digits in range(2, 10))


def gap_codes(columns: Columns, positions: list[int]) -> Iterator[tuple[int, float, int]]:
    """The position, the code and its count. Only columns with a likely code at one end are read at all."""
    lows, highs = columns.glance
    for at in positions:
        low = lows[at] < 0 and (
            lows[at].is_integer() or (10 * lows[at]) % 1000 == 1
        )  # As -999.9 is.
        for code in [lows[at]] * low + [highs[at]] * (highs[at] in _NINES):
            values = columns[at]
            sample = values[:: len(values) // SAMPLE_ROWS + 1]
            if (
                _stands_apart(code, sample[sample != code])
                and (count := int((values == code).sum())) >= LEAST_REPEATS
            ):
                yield at, code, count


def _stands_apart(code: float, others: Array) -> bool:
    """Further from the others than they range, or the only negative value and well clear of them."""
    if not len(others):
        return False
    low, high = others.min(), others.max()
    gap = max(low - code, code - high)
    apart = gap > high - low or (code < 0 <= low and gap > others.std() / 2 and code < -1)
    return bool(apart) and len(np.unique(others)) >= LEAST_VALUES
