"""Student's t distribution. scipy.special has it, but takes longer to import than all else that a fit needs.

Craig's formula gives both tails as an integral of positive terms, so tiny probabilities keep their digits:

    P(|T| > t) = (2 / π) ∫ (1 + t²(1 + u²) / ν)^(-ν/2) du / (1 + u²),  over u from 0 to ∞.

With u = sinh(v) / 50 the integrand is even and smooth at every scale, and the trapezoid rule converges geometrically.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from downslope.solvers.arrays import Array

_NORMAL = 1e30
"""With this many degrees of freedom or more, it is the normal distribution to the last digit."""
_STEP = 0.16
_V = np.arange(0, 36, _STEP)
_STRETCH = 1 + (np.sinh(_V) / 50) ** 2
_WEIGHTS = np.cosh(_V) / _STRETCH * np.where(_V, 1.0, 0.5)
_WEIGHTS /= _WEIGHTS.sum()


def both_tails(t: Array, freedom: float) -> Array:
    """P(|T| > |t|), to about 12 digits. NaN without degrees of freedom.

    >>> both_tails(np.array([1.0]), 1).round(12)
    array([0.5])
    """
    freedom = min(freedom, _NORMAL)
    terms = np.multiply.outer(t * t / (freedom or math.nan), _STRETCH)
    np.log1p(terms, out=terms)
    terms *= -freedom / 2
    tails: Array = np.minimum(np.exp(terms, out=terms) @ _WEIGHTS, 1.0)
    return tails


@lru_cache(256)
def critical_value(tails: float, freedom: float) -> float:
    """The t at which `both_tails` has this value. They are convex, so Newton's method finds it."""
    if not freedom:
        return math.nan
    if freedom >= _NORMAL:
        return -NormalDist().inv_cdf(tails / 2)
    log_peak = (
        math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(math.pi * freedom) / 2
    )
    t, step = math.sqrt(-math.log(tails)), math.inf
    while abs(step) > 1e-8 * t:
        density = math.exp(log_peak - (freedom + 1) / 2 * math.log1p(t * t / freedom))
        step = (float(both_tails(np.array([t]), freedom)[0]) - tails) / (2 * density)
        t += step
    return t
