"""Full batch at a constant rate: any step at once.

Along each eigenvector of the Hessian a linear rule multiplies (error, rule state) by a fixed small matrix A, so step
k needs only Aᵏ. Tables of powers in base 64 give it in one product per digit. They hold Aᵏ - I, which keeps its digits
where the curvature is so small that A rounds to I.
"""

import numpy as np

from downslope.caching import cached_property
from downslope.solvers.arrays import EPSILON, Array, Indices
from downslope.solvers.bowl import Bowl
from downslope.solvers.steppers import Stepper
from downslope.solvers.stretch import spans
from downslope.solvers.summary import CONVERGED_GAP

DIGIT_BITS = 6
BASE = 2**DIGIT_BITS
MAX_DIGITS = 9
RINGING = 60.0
"""Swings in the gap die like γᵏ, so they are gone after this many times 1 / (1 - γ) steps."""
SCAN_CELLS = 2**26
FARTHEST_START = 1e20
"""In relative cost gap. Rounding here is relative to the first error, so from farther out the loop ends closer."""
TIGHTEST_GAP = 1e-14


class Modes:
    def __init__(self, bowl: Bowl, rule: Stepper, rate: float, start: Array) -> None:
        self.bowl, self.start = bowl, start
        spectrum = bowl.spectrum
        self._residual = bowl.root @ start @ spectrum.left
        self._distance = spectrum.distances(self._residual)
        self._ringing_steps = min(
            RINGING / (1 - rule.momentum), SCAN_CELLS / (len(self._residual) + 8)
        )

        # The columns of A are what the rule makes of each basis vector. An error of zero stays zero at any rate, so
        # its mode is given no curvature: its powers could overflow, and 0 × ∞ is not 0.
        curvatures = np.where(self._residual == 0, 0.0, spectrum.singular**2)
        basis = np.eye(1 + rule.family.slots)[..., None]
        change, state = rule.function(basis[0] * curvatures, tuple(basis[1:]), rate, 1)
        self._unit = np.array(
            [-change, *(new - old for new, old in zip(state, basis[1:], strict=True))]
        )
        self._identity = basis[0][..., None]
        self._tables: list[Array] = []

    def _table(self, digit: int) -> Array:
        """A^(j · 64^digit) - I for j from 0 to 64, (order, order, modes, 65)."""
        while len(self._tables) <= digit:
            table = np.zeros((*self._unit.shape, BASE + 1))
            table[..., 1] = self._tables[-1][..., BASE] if self._tables else self._unit
            for known in (2**bit for bit in range(DIGIT_BITS)):
                table[..., known + 1 : 2 * known + 1] = _compose(
                    table[..., known, None], table[..., 1 : known + 1]
                )
            self._tables.append(table)
        return self._tables[digit]

    def _response(self, steps: Indices) -> Array:
        """The first column of Aᵏ - I, (order, modes, steps), for ascending steps."""
        column = self._table(0)[:, :1].take(steps % BASE, axis=-1)
        for digit in range(1, -(-int(steps.max(initial=0)).bit_length() // DIGIT_BITS)):
            later = slice(int(np.searchsorted(steps, BASE**digit)), None)
            power = self._table(digit).take((steps[later] >> DIGIT_BITS * digit) % BASE, axis=-1)
            column[..., later] = _compose(power, column[..., later])
        return np.asarray(column[:, 0])

    def states(self, steps: Indices) -> Array:
        states = np.tile(self.start, (len(steps), 1))
        states[:, :-1] += (self._response(steps)[0].T * self._distance) @ self.bowl.spectrum.right
        return states

    def gaps(self, steps: Indices) -> Array:
        gaps: Array = self._residual**2 @ (1 + self._response(steps)[0]) ** 2 / 2
        return gaps

    def scan(self, start: int, end: int) -> Array:
        """The gap at every step between two multiples of 64.

        At step 64h + l a mode's residual is (first row of Aˡ) · (its state at 64h). The square of that is bilinear in
        the two outer products, so the sum over all modes, for every h and l, is a single matrix product.
        """
        coarse = (self._response(np.arange(start, end, BASE)) + self._identity) * self._residual[
            :, None
        ]
        fine = self._table(0)[0, ..., :BASE] + self._identity
        pairs = (coarse[:, None] * coarse).reshape(-1, coarse.shape[-1])
        return np.ravel(pairs.T @ (fine[:, None] * fine / 2).reshape(-1, BASE))

    @cached_property
    def _opening(self) -> Array:
        return np.append(np.inf, self.scan(0, BASE**2)[1:])

    def first_below(self, gap: float) -> int | None:
        """The first step after 0 whose gap is at most this.

        Every step is tried for as long as momentum can make the gap swing. After that it falls steadily, and a search
        finds the step to within 2%.
        """
        for start, end in spans(int(self._ringing_steps), BASE**2, 2**17, BASE**2):
            (hits,) = np.nonzero((self.scan(start, end) if start else self._opening) <= gap)
            if hits.size:
                return start + int(hits[0])
        multiples = np.arange(1, BASE + 1)
        for digit in range(2, MAX_DIGITS):
            (hits,) = np.nonzero(self.gaps(multiples * BASE**digit) <= gap)
            if hits.size:
                steps = int(hits[0]) * BASE**digit + multiples * BASE ** (digit - 1)
                return int(steps[np.argmax(self.gaps(steps) <= gap)])
        return None


def _compose(first: Array, second: Array) -> Array:
    """(I + first)(I + second) - I, over the two leading axes. `second` may be a first column alone."""
    product = first[:, : second.shape[1]] + second
    for inner in range(len(first)):
        product += first[:, inner, None] * second[inner]
    return product


def tightest_gap(bowl: Bowl, start: Array) -> float:
    """The relative cost gap at which a full-batch linear run from this state has nothing more to gain."""
    terms = np.abs(bowl.root) @ np.abs(bowl.nearest_optimum(start))
    floor = (
        16
        * EPSILON**2
        * (
            terms @ terms / bowl.denominator
            + min(bowl.gap(start) / bowl.denominator, FARTHEST_START)
        )
    )
    return float(min(floor, CONVERGED_GAP / 10)) if floor > TIGHTEST_GAP else TIGHTEST_GAP
