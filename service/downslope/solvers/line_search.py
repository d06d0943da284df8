"""How far to go along a line. Each search also returns how many points it tried."""

import math
from collections.abc import Callable
from typing import Literal

Search = Literal["exact", "backtracking"]

MOST_TRIALS = 200
SUFFICIENT_SHARE = 0.25
"""Of the fall that the slope promises. Below a half, so that Newton's full step passes near the optimum."""


def exact(
    derivatives: Callable[[float], tuple[float, float]],
    first: float,
    flat: float,
    longest: float = math.inf,
) -> tuple[float, int]:
    """The t in (0, `longest`] at which a convex function is least, or its slope is within `flat` of zero.

    `derivatives` gives the slope and the curvature. This is Newton's method, kept inside a shrinking bracket.

    >>> exact(lambda t: (2 * (t - 3), 2.0), 1.0, 1e-12)
    (3.0, 2)
    """
    low, high, t, last_move = 0.0, math.inf, first, math.inf
    for trials in range(1, MOST_TRIALS + 1):
        slope, curvature = derivatives(t)
        low, high = (t, high) if slope < 0 else (low, t)  # An overflow is too far, like a rise.
        if abs(slope) <= flat or low >= longest or high - low <= 4e-16 * low:
            return t, trials
        proposal = t - slope / curvature if curvature > 0 else math.nan
        if not (low < proposal < high and abs(proposal - t) < last_move / 2):
            proposal = (
                4 * t
                if high == math.inf
                else high / 16
                if not low
                else math.sqrt(low) * math.sqrt(high)
            )
        t, last_move = min(proposal, longest), abs(proposal - t)
    return low, MOST_TRIALS


def backtracking(
    change: Callable[[float], tuple[float, float]], first: float, noise: float
) -> tuple[float, int]:
    """Halve t until the cost falls by a fair share of what its slope promised (Armijo, 1966).

    `change` gives the actual change of the cost and the promised one. Changes within `noise` are rounding.

    >>> backtracking(lambda t: ((1 - 2 * t) ** 2 - 1, -4 * t), 1.0, 0.0)
    (0.5, 2)
    """
    t = first
    for trials in range(1, MOST_TRIALS + 1):
        actual, promised = change(t)
        if actual <= SUFFICIENT_SHARE * promised + noise:
            return t, trials
        t /= 2
    return 0.0, MOST_TRIALS
