"""The F distribution, without scipy, which takes longer to import than all else that a fit needs."""

import math


def upper_tail(f: float, above: float, below: float) -> float:
    """P(F > f) with these degrees of freedom, from the incomplete beta function's continued fraction (DLMF 8.17.22).

    >>> round(upper_tail(3.0, 2, 2), 12)
    0.25
    """
    if not 0 < f < math.inf:
        return math.nan if math.isnan(f) else float(f <= 0)
    a, b, odds = below / 2, above / 2, f * above / below
    log_x, log_rest = -math.log1p(odds), -math.log1p(1 / odds)
    front = math.exp(
        math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * log_x + b * log_rest
    )
    if 1 / (1 + odds) < (a + 1) / (a + b + 2):
        return front * _fraction(a, b, 1 / (1 + odds)) / a
    return 1 - front * _fraction(b, a, odds / (1 + odds)) / b


def chi_squared_tail(statistic: float, freedom: float) -> float:
    """Return P(χ² > statistic), to about five digits, as the limit of F with a vast denominator.

    >>> round(chi_squared_tail(6.6349, 1), 5)
    0.01
    """
    return upper_tail(statistic / freedom, freedom, max(1e8, 1e3 * freedom))


def _fraction(a: float, b: float, x: float) -> float:
    """By Lentz's method."""
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value, m = d, 0
    while abs(c * d - 1) > 1e-13:
        m += 1
        k = a + 2 * m
        for term in (m * (b - m) * x / ((k - 1) * k), -(a + m) * (a + b + m) * x / (k * (k + 1))):
            c, d = 1 + term / c, 1 / (1 + term * d)
            value *= c * d
    return value
