"""The exact least of a quadratic plus an l1 penalty, with exact zeros.

Once it is known which parameters are not zero, and their signs, the penalty is linear and the least is the solution of
a linear system. Parameters join that set while their slope is steeper than their penalty, and leave it when a step
takes them through zero (Lee et al., 2007). The cost falls every time, so no set comes twice.
"""

import numpy as np

from downslope import control
from downslope.solvers.arrays import Array, Mask

ROUNDING = 1e-14
FEWEST_JOINING = 8


def damped_solve(matrix: Array, vector: Array) -> Array:
    """For a semidefinite matrix. Where it is singular, the answer goes very far along what is left of the vector."""
    size = np.sqrt(matrix.diagonal())
    size[~(size > 0)] = 1.0
    return np.asarray(
        np.linalg.solve(matrix / size / size[:, None] + ROUNDING * np.eye(len(size)), vector / size)
        / size
    )


def minimize(hessian: Array, gradient: Array, start: Array, l1: Array) -> tuple[Array, bool]:
    """The x of least gradient·Δ + ½ΔᵀHΔ + l1·|x|, for Δ = x - start, and whether it met the test of being that."""
    size = np.sqrt(hessian.diagonal())
    x, settled = start.copy(), False
    for _ in range(100 + 20 * len(x)):
        control.check()
        slope = gradient + hessian @ (x - start)
        signs, active = np.sign(x), (x != 0) | (l1 == 0)
        if settled:
            excess = np.where(active | (size == 0), 0.0, (np.abs(slope) - l1) / size) - ROUNDING * (
                np.abs(x) @ size
            )
            joining = np.argsort(-excess)[
                : min(np.sum(excess > 0), max(FEWEST_JOINING, active.sum() // 2))
            ]
            signs[joining], active[joining] = -np.sign(slope[joining]), True
        step = _step(hessian, slope + l1 * signs, active, np.where((x == 0) & (l1 > 0), signs, 0.0))
        if settled and not step[joining].any():
            return x + np.where((x + step) * x > 0, step, 0.0), True
        crossing = (l1 > 0) & ((x + step) * signs < 0)
        x, settled = (
            (_past_zeros(hessian, slope, l1, x, step, crossing), False)
            if crossing.any()
            else (x + step, True)
        )
    return x, False


def _step(hessian: Array, slope: Array, active: Mask, leaving_zero: Array) -> Array:
    """Newton's, without the newcomers that it would move against their sign."""
    while True:
        step = np.zeros_like(slope)
        step[active] = -damped_solve(hessian[np.ix_(active, active)], slope[active])
        if not (against := step * leaving_zero < 0).any():
            return step
        active = active & ~against


def _past_zeros(
    hessian: Array, slope: Array, l1: Array, x: Array, step: Array, crossing: Mask
) -> Array:
    """Stopping at the first zero always helps. Going further, with those that cross held at zero, often helps more."""
    zero_at = np.where(crossing, -x / step, np.inf)
    shares = np.quantile(zero_at[crossing], [0, 0.1, 0.3, 0.6, 1], method="lower")[:, None]
    points = np.where(shares >= zero_at, 0.0, x + shares * step)
    moves = points - x
    best: Array = points[
        np.argmin(np.vecdot(slope + moves @ hessian / 2, moves) + (np.abs(points) - np.abs(x)) @ l1)
    ]
    return best
