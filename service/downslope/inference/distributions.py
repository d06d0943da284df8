"""The tails of the t, F and χ² distributions.

`scipy.special` has them all, but takes longer to import than everything else that a fit needs.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from downslope.arrays import Array

NORMAL_FREEDOM = 1e30
"""With this many degrees of freedom, Student's t is the normal distribution to the last digit."""

# The nodes and weights of the integral in `t_tails`. With u = sinh(v) / 50 its integrand is even
# and smooth at every scale, so the trapezoid rule in v converges geometrically.
_V = np.arange(0, 36, 0.16)
_ONE_PLUS_U_SQUARED = 1 + (np.sinh(_V) / 50) ** 2
_WEIGHTS = np.cosh(_V) / _ONE_PLUS_U_SQUARED * np.where(_V, 1.0, 0.5)
_WEIGHTS /= _WEIGHTS.sum()


def t_tails(t: Array, freedom: float) -> Array:
    """Return P(|T| > |t|) to about 12 digits, or NaN without degrees of freedom.

    Craig's formula is an integral of positive terms, so tiny probabilities keep their digits:

        P(|T| > t) = (2 / π) ∫ (1 + t²(1 + u²) / ν)^(-ν/2) du / (1 + u²),  for u from 0 to ∞.

    >>> t_tails(np.array([1.0]), 1).round(12)
    array([0.5])
    """
    freedom = min(freedom, NORMAL_FREEDOM)
    terms = np.multiply.outer(t * t / (freedom or math.nan), _ONE_PLUS_U_SQUARED)
    np.log1p(terms, out=terms)
    terms *= -freedom / 2
    tails: Array = np.minimum(np.exp(terms, out=terms) @ _WEIGHTS, 1.0)
    return tails


@lru_cache(256)
def critical_value(tails: float, freedom: float) -> float:
    """Return the t at which `t_tails` has this value, by Newton's method."""
    if not freedom > 0:
        return math.nan
    if freedom >= NORMAL_FREEDOM:
        return -NormalDist().inv_cdf(tails / 2)
    log_peak = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
    log_peak -= math.log(math.pi * freedom) / 2
    t = math.sqrt(-math.log(tails))
    step = math.inf
    while abs(step) > 1e-8 * t:
        density = math.exp(log_peak - (freedom + 1) / 2 * math.log1p(t * t / freedom))
        step = (float(t_tails(np.array([t]), freedom)[0]) - tails) / (2 * density)
        t += step
    return t


def f_tail(f: float, numerator_freedom: float, denominator_freedom: float) -> float:
    """Return P(F > f), from the incomplete beta function's continued fraction (DLMF 8.17.22).

    >>> round(f_tail(3.0, 2, 2), 12)
    0.25
    """
    if math.isnan(f):
        return math.nan
    if not 0 < f < math.inf:
        return float(f <= 0)
    a = denominator_freedom / 2
    b = numerator_freedom / 2
    odds = f * numerator_freedom / denominator_freedom
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    front = math.exp(-log_beta - a * math.log1p(odds) - b * math.log1p(1 / odds))
    if 1 / (1 + odds) < (a + 1) / (a + b + 2):
        return front * _continued_fraction(a, b, 1 / (1 + odds)) / a
    return 1 - front * _continued_fraction(b, a, odds / (1 + odds)) / b


def chi_squared_tail(statistic: float, freedom: float) -> float:
    """Return P(χ² > statistic), to about five digits, as the limit of F with a vast denominator.

    >>> round(chi_squared_tail(6.6349, 1), 5)
    0.01
    """
    return f_tail(statistic / freedom, freedom, max(1e8, 1e3 * freedom))


def _continued_fraction(a: float, b: float, x: float) -> float:
    """Evaluate the incomplete beta function's continued fraction by Lentz's method."""
    c = 1.0
    d = 1 / (1 - (a + b) * x / (a + 1))
    value = d
    m = 0
    while abs(c * d - 1) > 1e-13:
        m += 1
        k = a + 2 * m
        for term in (m * (b - m) * x / ((k - 1) * k), -(a + m) * (a + b + m) * x / (k * (k + 1))):
            c = 1 + term / c
            d = 1 / (1 + term * d)
            value *= c * d
    return value
