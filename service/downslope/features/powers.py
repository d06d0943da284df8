"""Which powers each feature gets, and about which centre. Centres change the parameters, and never the fitted curve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from downslope import control
from downslope.arrays import EPSILON, Array, Indices
from downslope.caching import cached_property
from downslope.features.terms import Factor, Term, columns_of, is_exact, matrix_of
from downslope.glm.data import Data
from downslope.glm.families import Squared
from downslope.glm.matrix import Matrix
from downslope.glm.problem import Problem
from downslope.tables.table import WHOLE_NUMBERS

GLANCE_ROWS = 16
LONGEST_READ = 2**16
TRIAL_ROWS = 1024
SAFE_GROWTH = 1e7
"""Raw terms that can be no more than this many times the size of their sum need no trial."""
MOST_ROUNDING = 1e-6
"""Of y's spread: how far the last digits of raw parameters may move a prediction."""
ENOUGH_STEPS = 1e6
"""If a rounded column spans this many floats, its rounding moves a slope by less than 1 part in 10⁶."""
WORST_CONDITION = 1e22
"""A little short of where the closed form loses a direction."""


@dataclass(frozen=True, eq=False)
class Columns:
    """The encoded features and the target. A row of weight 0 is in no decision."""

    blocks: tuple[Array, ...]
    y: Array
    weights: Array | None
    intercept: bool

    @cached_property
    def _rows(self) -> slice | Indices:
        return (
            slice(None)
            if self.weights is None or self.weights.all()
            else np.flatnonzero(self.weights)
        )

    @cached_property
    def _columns(self) -> list[Array]:
        return [*columns_of(self.blocks), self.y]

    def __getitem__(self, position: int) -> Array:
        """The target comes last."""
        control.check()
        return self._columns[position][self._rows]

    @cached_property
    def glance(self) -> tuple[list[float], list[float]]:
        """The least and the greatest of each column in a few rows, which is all that ordinary data are asked for."""
        rows = self._rows
        few = slice(None, None, len(self.y) // GLANCE_ROWS + 1)
        sample = np.concatenate(
            [
                block[few if isinstance(rows, slice) else rows[:: len(rows) // GLANCE_ROWS + 1]]
                for block in (*self.blocks, self.y[:, None])
            ],
            axis=1,
        )
        return sample.min(axis=0).tolist(), sample.max(axis=0).tolist()

    @cached_property
    def holds_constant(self) -> bool:
        """Whether the model does: as its intercept, a constant column, or indicators that add up to one."""
        if self.intercept:
            return True
        columns = (self[at] for at in range(len(self._columns) - 1))
        marks = tuple(
            column[:, None] for column in columns if count_distinct(column, 2, but_zero=True) == 1
        )
        if not marks:
            return False
        ones = _factored(Matrix(marks, intercept=False), np.ones(len(marks[0])))
        return ones is not None and ones.least_squares.cost < 1e-20


def count_distinct(values: Array, most: int, *, but_zero: bool = False) -> int:
    """Stops reading at `most`, which most columns reach in their first rows."""
    seen, start, size = np.zeros(int(but_zero)), 0, 64
    while start < len(values) and len(seen) - but_zero < most:
        chunk = values[start : start + size]
        seen = np.union1d(seen, chunk[~np.isin(chunk, seen)])
        start, size = start + size, min(8 * size, LONGEST_READ)
    return min(len(seen) - but_zero, most)


def coarse_steps(columns: Columns, position: int, *, date: bool) -> float | None:
    """How many floats a column of long whole numbers, or of moments, spans, if so few that its rounding may matter."""
    low, high = columns.glance[0][position], columns.glance[1][position]
    if not (date or WHOLE_NUMBERS <= abs(low) < 2.0**64) or high - low >= ENOUGH_STEPS * math.ulp(
        low
    ):
        return None
    steps = columns[position] / math.ulp(low)
    if (
        count_distinct(steps, 5) == 5 and not (steps % 4).any()
    ):  # Rounding would have used the last two bits.
        return None
    span = float(np.ptp(steps))
    return span if span < ENOUGH_STEPS and (span or not date) else None


def carried_degree(values: Array, degree: int, constant: bool) -> int:
    """A curve through k points has k parameters, and with no constant it passes through the origin already."""
    return max(1, count_distinct(values, degree + constant, but_zero=not constant) - constant)


def needed_centres(columns: Columns, degrees: dict[int, int]) -> dict[int, float]:
    """For the features whose raw powers cannot hold the fit, a centre about which they can."""
    far: dict[int, float] = {}
    ends: list[int] = []
    lows, highs = columns.glance
    for at, degree in degrees.items():
        if not _may_cancel(lows[at], highs[at], degree) or (
            degree == 1 and not columns.holds_constant
        ):
            continue
        values = columns[at]
        extremes = [int(values.argmin()), int(values.argmax())]
        low, high = values[extremes].tolist()
        varies = high - low > 8 * EPSILON * abs(low) or (high > low and is_exact(values))
        if (
            varies
            and _may_cancel(low, high, degree)
            and (centre := _round_centre(low, high, degree))
        ):
            far[at] = centre
            ends += extremes
    return {} if not far or _raw_holds(columns, degrees, far, ends) else far


def powers_about(feature: int, degree: int, centre: float, constant: bool) -> list[Term]:
    """With no constant in the model every term keeps one raw factor, so that the curve still meets the origin."""
    first = Factor(feature, centre if constant else 0.0)
    return [(first, *[Factor(feature, centre)] * more) for more in range(degree)]


def _may_cancel(low: float, high: float, degree: int) -> bool:
    """Of the polynomials within ±1 on the range, Chebyshev's has the largest raw terms: about growth ** degree."""
    if low == high:
        return low != 0
    growth = 2 + 4 * abs(low / 2 + high / 2) / (high / 2 - low / 2 or math.inf)
    return degree * math.log(growth) > math.log(SAFE_GROWTH)


def _round_centre(low: float, high: float, degree: int) -> float:
    """The number of fewest digits within the range, and the higher the degree the nearer to its middle."""
    middle, reach = low / 2 + high / 2, (high / 2 - low / 2) * min(1.0, 4 / degree)
    if abs(middle) <= reach:
        return 0.0
    rounded = (float(f"{middle:.{digits}e}") for digits in range(17))
    return next(centre for centre in rounded if abs(centre - middle) <= reach)


def _raw_holds(
    columns: Columns, degrees: dict[int, int], far: dict[int, float], ends: list[int]
) -> bool:
    """Fit these features both ways to a sample that has their extreme rows."""
    y, constant = columns[-1], columns.holds_constant
    size = max(TRIAL_ROWS, 2 * sum(degrees[at] for at in far))
    rows = np.union1d(
        np.random.default_rng(0).choice(len(y), min(size, len(y)), replace=False), ends
    )
    sample = [*(columns[at][rows] for at in far), np.ones(len(rows))]
    ones: list[Term] = [(Factor(len(far)),)] if constant and not columns.intercept else []
    y = (
        y[rows] - y[0] * constant
    )  # An offset in y goes into the constant, wherever the centres are.

    def trial(centres: Sequence[float]) -> Problem | None:
        each = enumerate(zip(far, centres, strict=True))
        terms = [
            term
            for place, (at, centre) in each
            for term in powers_about(place, degrees[at], centre, constant)
        ]
        return _factored(matrix_of(ones + terms, sample, columns.intercept), y)

    raw, centred = trial([0.0] * len(far)), trial(list(far.values()))
    if raw is None or centred is None:
        return centred is None
    if raw.least_squares.rank < centred.least_squares.rank:
        return False
    if raw.least_squares.condition > max(WORST_CONDITION, 1e4 * centred.least_squares.condition):
        return False
    spread = (raw.moments.y_variance or 1.0) ** 0.5
    return not _rounding(raw) > max(MOST_ROUNDING * spread, 100 * _rounding(centred))


@np.errstate(all="ignore")
def _rounding(problem: Problem) -> float:
    """Return how far the last digits of the fitted parameters can move a prediction."""
    standardized = problem.standardized
    return standardized.rounding(standardized.to_user(problem.least_squares.minimizer))


@np.errstate(all="ignore")
def _factored(matrix: Matrix, y: Array) -> Problem | None:
    """Return the problem of least squares, or None if factoring it leaves the range of a float."""
    problem = Problem(Data(matrix, y), Squared())
    try:
        _ = problem.least_squares
    except (ArithmeticError, np.linalg.LinAlgError):
        return None
    return problem
