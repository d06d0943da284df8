"""Searches for how far to go along a line."""

import math
from collections.abc import Callable
from typing import NamedTuple

MOST_TRIALS = 200
SUFFICIENT_SHARE = 0.25
"""A step must achieve this share of the decrease that the slope promises. It is below a half, so
that Newton's full step passes near the optimum."""


class Found(NamedTuple):
    step: float
    trials: int
    """How many points were tried."""


def exact(
    derivatives: Callable[[float], tuple[float, float]],
    first: float,
    tolerance: float,
    longest: float = math.inf,
) -> Found:
    """Find the step, up to `longest`, at which a convex function's slope is within the tolerance.

    `derivatives` returns the function's first and second derivative at a step. This is Newton's
    method, kept inside a shrinking bracket.

    >>> exact(lambda step: (2 * (step - 3), 2.0), 1.0, 1e-12)
    Found(step=3.0, trials=2)
    """
    low = 0.0
    high = math.inf
    step = first
    last_move = math.inf
    for trials in range(1, MOST_TRIALS + 1):
        slope, curvature = derivatives(step)
        if slope < 0:
            low = step
        else:  # A slope that has overflowed is too far, like one that rises.
            high = step
        if abs(slope) <= tolerance or low >= longest or high - low <= 4e-16 * low:
            return Found(step, trials)
        proposal = math.nan
        if curvature > 0:
            proposal = step - slope / curvature
        if not (low < proposal < high and abs(proposal - step) < last_move / 2):
            proposal = _middle(low, high)
        last_move = abs(proposal - step)
        step = min(proposal, longest)
    return Found(low, MOST_TRIALS)


def _middle(low: float, high: float) -> float:
    """Return a point inside a bracket, which may be open or span many orders of magnitude."""
    if high == math.inf:
        return 4 * low
    if low == 0:
        return high / 16
    return math.sqrt(low) * math.sqrt(high)


def backtracking(
    changes: Callable[[float], tuple[float, float]], first: float, noise: float
) -> Found:
    """Halve the step until the cost falls by a fair share of what its slope says (Armijo, 1966).

    `changes` returns the actual change of the cost at a step, and the promised one. A difference
    within `noise` is rounding.

    >>> backtracking(lambda step: ((1 - 2 * step) ** 2 - 1, -4 * step), 1.0, 0.0)
    Found(step=0.5, trials=2)
    """
    step = first
    for trials in range(1, MOST_TRIALS + 1):
        actual, promised = changes(step)
        if actual <= SUFFICIENT_SHARE * promised + noise:
            return Found(step, trials)
        step /= 2
    return Found(0.0, MOST_TRIALS)
