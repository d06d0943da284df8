"""The optimum where no formula gives it, found apart from any run, with a proof of how near it is.

Newton's method moves to the least of the quadratic model, l1 penalty included. Let Δ be such a step, and δᵢ its effect
on row i's p. The slopes ℓ′ᵢ + ℓ″ᵢδᵢ that the model predicts then balance the penalties exactly, so they are a point of
the dual problem, provided that each is a slope which the loss can have: `Loss.is_short`. That proves that a finite
optimum exists, and the duality gap at that point is at most the fall that the slope promises, -g·Δ less the change of
the l1 penalty. For both links this is the inequality that bounds relative entropy by χ².
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope import control
from downslope.solvers import active_set, line_search
from downslope.solvers.arrays import Array
from downslope.solvers.bowl import make_bowl
from downslope.solvers.design import Design
from downslope.solvers.samples import Samples
from downslope.solvers.summary import CUBE_SECONDS, Summary

WHITENED_CONDITION = 1e4
"""Beyond this, the rows are whitened before their Hessian is summed, which costs time and keeps its digits."""
FLATTEST = 1e-14
SETTLED_MOVE = 1e-8
"""After a Newton step that moves no p further than this, the error is its square."""
UNSEEN_FALL = 1e-11
"""Relative to the cost of a constant. A step that gains less than this and still moves far is going to infinity."""
LONGEST_STEP = 4.0
SAMPLED_CELLS, SAMPLE_EVERY, SAMPLE_STEPS = 10**6, 16, 8


@dataclass(frozen=True, eq=False)
class Optimum:
    """In standardised coordinates."""

    parameters: Array
    cost: float
    gradient: Array
    """Of all but the l1 penalty."""
    hessian: Array
    """(rank, rank), in the coordinates that whiten the data."""
    gap_bound: float
    """NaN if none was proved."""
    escape: Array | None = None
    """The direction in which the cost falls for ever, if it does. `cost` is then its limit."""


def lasso(summary: Summary, l1: Array) -> Optimum:
    """Least squares is its own quadratic model, so this needs no data. Later rounds only remove rounding."""
    root, parameters, bound = summary.root, np.zeros(len(l1)), np.inf
    hessian = root.T @ root
    for _ in range(20):
        gradient = (root @ parameters - summary.target) @ root
        better, proved = active_set.minimize(hessian, gradient, parameters, l1)
        fall, parameters = _promised_fall(gradient, parameters, better, l1), better
        bound, last = fall if proved else np.nan, bound
        if not 1e-26 < bound < last / 2:
            break
    residual = root @ parameters - summary.target
    cost = summary.optimal_cost + float(residual @ residual / 2 + l1 @ np.abs(parameters))
    return Optimum(parameters, cost, residual @ root, np.eye(summary.rank), bound)


def _promised_fall(gradient: Array, start: Array, end: Array, l1: Array) -> float:
    return abs(float(gradient @ (end - start) + l1 @ (np.abs(end) - np.abs(start))))


class Newton:
    """`summary` is that of least squares on the same features, with this loss's centre, unit and constant cost."""

    def __init__(self, design: Design, summary: Summary, l1: Array) -> None:
        self._design, self._summary, self._l1 = design, summary, l1
        bowl = make_bowl(
            summary,
            "whiten" if summary.condition > WHITENED_CONDITION and not l1.any() else "standardize",
        )
        self._samples = Samples(design, bowl.coordinates, keep=False)
        white = bowl.coordinates.whitening
        self._basis = white.basis if white else np.eye(len(l1))
        self._ridge_root = (
            self._basis * summary.penalty_root
        )  # The bowl's own diagonal form has fewer digits.
        self._to_white = white.inverse.T @ summary.inverse if white else summary.inverse

    def solve(self, most_steps: int | None = None, settled: float = SETTLED_MOVE) -> Optimum:
        samples, design, constant_cost = self._samples, self._design, self._summary.y_variance / 2
        escape = (
            samples.weighted(samples.loss.escape(samples.y))
            if not (design.l2 or design.l1)
            else None
        )
        x, bound, last_fall, direction = self._start(), np.nan, np.inf, None
        for _ in range(most_steps or 200 + 20 * len(x)):
            p, gradient, hessian = samples.derivatives(np.append(x, -1.0))
            gradient = gradient[:-1]
            if design.l2:
                gradient, hessian = (
                    gradient + self._ridge(x),
                    hessian + self._ridge_root @ self._ridge_root.T,
                )
            if escape is not None and self._separates_all(p, escape):
                return self._optimum(x, 0.0, gradient, hessian, np.nan, x)
            end, solved = self._model_least(x, gradient, hessian)
            step, fall = end - x, _promised_fall(gradient, x, end, self._l1)
            move = self._move(step)
            reach = max(move.max(), -move.min())
            if (
                escape is not None
                and fall < UNSEEN_FALL * constant_cost
                and self._only_escapes(p, move, escape, fall)
            ):
                direction = step
                break
            if samples.loss.is_short(p, samples.y, move):
                x, p, bound = end, p + move, fall if solved else np.nan
                if reach <= settled or last_fall / 2 <= fall < UNSEEN_FALL * constant_cost:
                    break
                if design.rows * design.parameters >= SAMPLED_CELLS and not most_steps:
                    x, bound = self._with_the_same_hessian(x, p, hessian, reach), np.nan
            else:
                t = self._length(x, end, p, move, fall)
                x, p, bound = end if t == 1 else x + t * step, p + t * move, np.nan
            last_fall = fall
        cost = samples.mean_loss(p) + self._penalties(x)
        return self._optimum(x, float(cost), gradient, hessian, bound, direction)

    def _with_the_same_hessian(self, x: Array, p: Array, hessian: Array, reach: float) -> Array:
        """Further steps, for as long as they shrink quickly. They take a fraction of a pass that sums a Hessian."""
        scaling = self._summary.standardization
        while reach > 3 * SETTLED_MOVE:
            raw = self._samples.mean_slopes(p)
            gradient = self._basis @ (
                (raw - raw[0] * scaling.centre) / scaling.scale
            ) + self._ridge(x)
            end = self._model_least(x, gradient, hessian)[0]
            move, last = self._move(end - x), reach
            if not (reach := max(move.max(), -move.min())) < last / 4:
                break
            x, p = end, np.add(p, move, out=move)
        return x

    def _start(self) -> Array:
        """Large data start from the fit of a sample, if that beats the origin. They then need about three passes."""
        design, origin = self._design, np.zeros(len(self._l1))
        if (
            design.rows * design.parameters < SAMPLED_CELLS
            or design.rows < 20 * SAMPLE_EVERY * design.parameters
        ):
            return origin
        rows = np.arange(0, design.rows - SAMPLE_EVERY, SAMPLE_EVERY)
        rows += np.random.default_rng(0).integers(SAMPLE_EVERY, size=len(rows))
        if design.weights is not None and not design.weights[rows].any():
            return origin
        found = Newton(design.take(rows), self._summary, self._l1).solve(SAMPLE_STEPS, 0.05)
        start = np.asarray(np.linalg.solve(self._basis.T, found.parameters), np.float64)
        p = self._move(start) + self._samples.origin
        cost = self._samples.mean_loss(p) + self._penalties(start)
        return start if cost < self._summary.y_variance / 2 else origin

    def _model_least(self, x: Array, gradient: Array, hessian: Array) -> tuple[Array, bool]:
        control.check(CUBE_SECONDS * len(x) ** 3)
        if self._l1.any():
            return active_set.minimize(hessian + FLATTEST * np.eye(len(x)), gradient, x, self._l1)
        curvatures, axes = np.linalg.eigh(self._to_white.T @ hessian @ self._to_white)
        axes = self._to_white @ axes
        return x - axes @ (
            gradient
            @ axes
            / np.maximum(curvatures, FLATTEST * curvatures.max(initial=0.0) or FLATTEST)
        ), True

    def _move(self, step: Array) -> Array:
        """What a step adds to each row's p. Rows of weight 0 are left where they are."""
        scaling = self._summary.standardization
        move = self._design.predict(
            scaling.directions_to_user(step @ self._basis) / scaling.y_scale
        )
        return move if self._design.weights is None else move * (self._design.weights > 0)

    def _length(self, x: Array, end: Array, p: Array, move: Array, fall: float) -> float:
        """Up to the model's least, the l1 penalty lies under its chord."""
        step, of_loss = end - x, partial(self._samples.along, p, move)
        chord, ridge = float(self._l1 @ (np.abs(end) - np.abs(x))), self._ridge(step)

        def derivatives(t: float) -> tuple[float, float]:
            slope, curvature = of_loss(t)
            return slope + float(ridge @ (x + t * step)) + chord, curvature + float(ridge @ step)

        return line_search.exact(
            derivatives, 1.0, fall / 100, 1.0 if self._l1.any() else LONGEST_STEP
        )[0]

    def _separates_all(self, p: Array, escape: Array) -> bool:
        counted = len(p) if self._design.weights is None else np.count_nonzero(self._design.weights)
        return bool(np.count_nonzero(p * escape > 0) == counted)

    def _only_escapes(self, p: Array, move: Array, escape: Array, fall: float) -> bool:
        """Whether a step moves far, but only rows whose loss vanishes towards infinity, and for their sake."""
        samples, moving = self._samples, np.abs(move) > 1e-3
        slopes = np.where(moving, samples.loss.slope(p, samples.y), 0.0)
        vanishing = escape[moving].all() and np.abs(slopes).max() < 1e-3 * self._summary.y_variance
        return bool(
            np.abs(move).max() > 0.1 and vanishing and -self._design.mean(slopes * move) > fall / 2
        )

    def _penalties(self, x: Array) -> float:
        return float(np.sum((x @ self._ridge_root) ** 2) / 2 + self._l1 @ np.abs(x))

    def _ridge(self, x: Array) -> Array:
        """The ridge term's gradient."""
        return self._ridge_root @ (x @ self._ridge_root)

    def _optimum(
        self,
        x: Array,
        cost: float,
        gradient: Array,
        hessian: Array,
        bound: float,
        escape: Array | None,
    ) -> Optimum:
        found = Optimum(
            x @ self._basis, cost, gradient, self._to_white.T @ hessian @ self._to_white, bound
        )
        return (
            found
            if escape is None
            else replace(found, gap_bound=np.nan, escape=escape @ self._basis)
        )
