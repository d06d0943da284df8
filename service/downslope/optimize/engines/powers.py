"""The engine for steady plans: a quadratic cost, a linear rule, all rows and a constant rate.

A *mode* is an eigenvector of the Hessian. Along each, a step multiplies the error and the rule's
state by one fixed 1×1 or 2×2 matrix A, so step k needs only Aᵏ. Tables of powers in base 64 give
that in one product for each digit of k. They hold Aᵏ - I, which keeps its digits where the
curvature is so small that A rounds to I.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from downslope.arrays import EPSILON, Array, Indices
from downslope.glm.optimum import CONVERGED_GAP
from downslope.glm.quadratic import QuadraticObjective
from downslope.optimize.engines import (
    STRETCH_CELLS,
    Demands,
    Engine,
    Resumption,
    Stretch,
    stretch_bounds,
)
from downslope.optimize.steppers import Stepper

if TYPE_CHECKING:
    from downslope.optimize.plan import Plan

DIGIT_BITS = 6
BASE = 2**DIGIT_BITS
MOST_DIGITS = 9
LONGEST_SCAN = 2**17
RINGING = 60.0
"""Swings in the gap die like γᵏ, so they are gone after this many times 1 / (1 - γ) steps."""
SCANNED_CELLS = 2**26
FARTHEST_START = 1e20
"""From a larger relative gap the loop ends closer, since rounding here grows with the start."""
TIGHTEST_GAP = 1e-14


class Modes:
    """The whole path of a steady run. Its methods take ascending step numbers."""

    def __init__(
        self, objective: QuadraticObjective, stepper: Stepper, rate: float, start: Array
    ) -> None:
        self._start = start
        self._spectrum = objective.curvature.spectrum
        self._residuals = objective.residuals(start) @ self._spectrum.left
        self._errors = self._spectrum.distances(self._residuals)
        self._ringing_steps = min(
            RINGING / (1 - stepper.momentum), SCANNED_CELLS / (len(self._residuals) + 8)
        )

        # An error of zero stays zero at any rate. Its mode is given no curvature, because its
        # powers could overflow, and 0 × ∞ is not 0.
        curvatures = np.where(self._residuals == 0, 0.0, self._spectrum.singular**2)
        # The columns of A are what the rule makes of each basis vector.
        error, *state = np.eye(1 + stepper.algorithm.slots)[..., None]
        update, next_state = stepper.function(error * curvatures, tuple(state), rate, 1)
        self._one_step = np.array([-update, *map(np.subtract, next_state, state)])
        self._first_column = error[..., None]
        self._tables: list[Array] = []
        self._last_scan = 0, 0, np.empty(0)

    def _table(self, digit: int) -> Array:
        """Return A^(j · 64^digit) - I for j from 0 to 64, of shape (order, order, modes, 65)."""
        while len(self._tables) <= digit:
            table = np.zeros((*self._one_step.shape, BASE + 1))
            table[..., 1] = self._tables[-1][..., BASE] if self._tables else self._one_step
            for bit in range(DIGIT_BITS):
                known = 2**bit
                doubled = _compose(table[..., known, None], table[..., 1 : known + 1])
                table[..., known + 1 : 2 * known + 1] = doubled
            self._tables.append(table)
        return self._tables[digit]

    def _response(self, steps: Indices) -> Array:
        """Return the first column of Aᵏ - I, of shape (order, modes, steps)."""
        column = self._table(0)[:, :1].take(steps % BASE, axis=-1)
        digits = -(-int(steps.max(initial=0)).bit_length() // DIGIT_BITS)
        for digit in range(1, digits):
            later = slice(int(np.searchsorted(steps, BASE**digit)), None)
            power = self._table(digit).take((steps[later] >> DIGIT_BITS * digit) % BASE, axis=-1)
            column[..., later] = _compose(power, column[..., later])
        return np.asarray(column[:, 0])

    def positions(self, steps: Indices) -> Array:
        moves = self._response(steps)[0].T * self._errors
        positions: Array = self._start + moves @ self._spectrum.right
        return positions

    def gaps(self, steps: Indices) -> Array:
        gaps: Array = self._residuals**2 @ (1 + self._response(steps)[0]) ** 2 / 2
        return gaps

    def scan(self, start: int, end: int) -> Array:
        """Return the gap at every step between two multiples of 64.

        At step 64h + l, a mode's residual is the first row of Aˡ times its state at step 64h. The
        square of that is bilinear in two outer products, so the sum over all modes, for every h
        and l, is a single matrix product.
        """
        if self._last_scan[:2] == (start, end):  # The run and its diagnostics ask for the same.
            return self._last_scan[2]
        coarse = self._response(np.arange(start, end, BASE)) + self._first_column
        coarse *= self._residuals[:, None]
        fine = self._table(0)[0, ..., :BASE] + self._first_column
        coarse_pairs = (coarse[:, None] * coarse).reshape(-1, coarse.shape[-1])
        fine_pairs = (fine[:, None] * fine / 2).reshape(-1, BASE)
        gaps = np.ravel(coarse_pairs.T @ fine_pairs)
        if end <= BASE**2:
            self._last_scan = start, end, gaps
        return gaps

    def first_below(self, gap: float) -> int | None:
        """Return the first step after 0 whose gap is at most this.

        Every step is tried for as long as momentum can make the gap swing. After that it falls
        steadily, and a search finds the step to within 2%.
        """
        for start, end in stretch_bounds(int(self._ringing_steps), BASE**2, LONGEST_SCAN, BASE**2):
            steps = start + np.flatnonzero(self.scan(start, end) <= gap)
            if steps.any():
                return int(steps[steps > 0][0])
        multiples = np.arange(1, BASE + 1)
        for digit in range(2, MOST_DIGITS):
            hits = np.flatnonzero(self.gaps(multiples * BASE**digit) <= gap)
            if hits.size:
                steps = int(hits[0]) * BASE**digit + multiples * BASE ** (digit - 1)
                return int(steps[np.argmax(self.gaps(steps) <= gap)])
        return None


def _compose(first: Array, second: Array) -> Array:
    """Return (I + first)(I + second) - I over the two leading axes. `second` may be one column."""
    product = first[:, : second.shape[1]] + second
    for inner in range(len(first)):
        product += first[:, inner, None] * second[inner]
    return product


def tightest_gap(plan: "Plan") -> float:
    """Return the relative gap at which an affine run on all rows has nothing more to gain."""
    objective = plan.objective
    assert isinstance(objective, QuadraticObjective)
    root = objective.curvature.root
    terms = np.abs(root) @ np.abs(objective.nearest_optimum(plan.first_position))
    terms += np.abs(objective.target[: len(root)])
    first_gap = min(objective.relative_gap(plan.start), FARTHEST_START)
    rounding = 16 * EPSILON**2 * (float(terms @ terms) / objective.gap_unit + first_gap)
    if rounding > TIGHTEST_GAP:
        return min(rounding, CONVERGED_GAP / 10)
    return TIGHTEST_GAP


def _run(plan: "Plan", demands: Demands, resumed: Resumption) -> Iterator[Stretch]:
    """Yield the whole run as one stretch, unless something has to be watched on the way."""
    modes = plan.modes()

    def stretch(start: int, end: int, gaps: Callable[[Indices], Array]) -> Stretch:
        return Stretch(start, end, modes.positions, gaps, modes.positions(np.array([end]))[0])

    def scanned(start: int, end: int, steps: Indices) -> Array:
        return modes.scan(start, end)[steps - start]

    watches_gradient = plan.stop is not None and plan.stop.gradient_norm is not None
    width = plan.objective.width + 1
    if demands.every_position or plan.average or watches_gradient:
        longest = STRETCH_CELLS // (16 * width)
    elif plan.stop is not None or not plan.is_provably_stable:
        longest = min(LONGEST_SCAN, 8 * STRETCH_CELLS // width)
    else:
        yield stretch(0, plan.max_steps + 1, modes.gaps)
        return
    for start, end in stretch_bounds(plan.max_steps, BASE**2, longest, BASE, since=resumed.step):
        yield stretch(start, end, partial(scanned, start, end))


def _can_run(plan: "Plan") -> bool:
    is_near = plan.is_steady and plan.objective.relative_gap(plan.start) <= FARTHEST_START
    return is_near and plan.has_modes


POWERS = Engine("powers", _can_run, lambda plan, demands: True, _run)
