"""Which powers each feature gets, and about which centre.

Far from zero, the raw powers of a feature cancel each other, and floats cannot hold their fit.
Such a feature is centred. That changes the parameters, and never the fitted curve.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from downslope import control
from downslope.arrays import EPSILON, Array, Indices
from downslope.caching import cached_property
from downslope.features.polynomial import Polynomial
from downslope.features.source import Arrays, Groups, Source
from downslope.features.terms import (
    Factor,
    Term,
    check_size,
    check_work,
    columns_of,
    is_exact,
    matrix_of,
    powers_about,
    raw_powers,
)
from downslope.glm.data import Data
from downslope.glm.families import Squared
from downslope.glm.matrix import Matrix
from downslope.glm.problem import Problem
from downslope.schemas.optimizers import Iterative
from downslope.schemas.replies import Notice
from downslope.schemas.requests import CompareRequest, FitRequest, Subject
from downslope.settings import Settings
from downslope.tables.table import WHOLE_NUMBERS
from downslope.wording import quoted_list

GLANCE_ROWS = 16
LONGEST_READ = 2**16
TRIAL_ROWS = 1024
SAFE_GROWTH = 1e7
"""Raw terms that can be no more than this many times the size of their sum need no trial."""
MOST_ROUNDING = 1e-6
"""The last digits of raw parameters may move a prediction by this share of y's spread."""
ENOUGH_STEPS = 1e6
"""If a rounded column spans this many floats, its rounding moves a slope by under 1 part in 10⁶."""
WORST_CONDITION = 1e22
"""This condition number is a little short of the one at which the closed form loses a direction."""


def with_powers(
    source: Source, sample: Arrays, subject: Subject, settings: Settings, *, direct: bool
) -> Source:
    """Return the source with its final terms, which are chosen from a `sample` of its rows.

    They follow from the data and the model alone, so every run and picture has the same ones.
    `direct` says that the limit on the work of a direct request applies.
    """
    features = source.features
    degree = subject.model.degree
    columns = _Columns(*sample, features.intercept)
    coarse = tuple(_coarse_columns(source, columns))
    if coarse:
        source = replace(source, coarse=coarse)

    degrees = dict.fromkeys(features.encoding.quantities, 1)
    if degree > 1:
        check_size(1, degree, settings, "/model/degree")
        for at in degrees:
            degrees[at] = carried_degree(columns[at], degree, columns.holds_constant)
        of_all = [degrees.get(at, 1) for at in range(len(features.terms))]
        check_work(source.rows, sum(of_all), settings, direct, "/model/degree")
        source = replace(source, features=replace(features, terms=raw_powers(of_all)))
    else:
        check_work(source.rows, len(features.terms), settings, direct, "/dataset")
    if features.encoding.derived:
        degrees = Polynomial(features).degrees

    centres = _needed_centres(columns, degrees)
    if centres:
        return _centred(source, centres, columns.holds_constant, subject)
    return source


def _centred(source: Source, needed: dict[int, float], constant: bool, subject: Subject) -> Source:
    """Return the source with those of the needed centres that leave the penalty as it is."""
    features = source.features
    names = features.encoding.feature_names
    model = subject.model
    polynomial = Polynomial(features)

    # A penalty is on the parameters, and spares only the intercept. So under one, a feature can be
    # centred only if that moves nothing but the intercept.
    centres = {}
    uncentred = []
    for at, centre in needed.items():
        is_linear = polynomial.degrees[at] == 1 and at not in polynomial.interacting
        if (model.l2 or model.l1) and not (is_linear and features.intercept):
            uncentred.append(names[at])
        else:
            centres[at] = centre

    messages = []
    if uncentred:
        penalty = "l2" if model.l2 else "l1"
        messages.append(
            f"{penalty} penalises the raw parameters of {quoted_list(uncentred)}, which must be "
            "vast to fit values so far from zero, so even a small one flattens the fit. "
            f"Subtract a typical value first, or set model.{penalty} to 0."
        )
    if centres and _sets_coordinates(subject):
        centred = quoted_list([names[at] for at in centres])
        messages.append(
            f"Floats cannot hold a fit to the raw values of {centred}, so initial_parameters and "
            "learning_rate apply to the centred parameters in parameter_names."
        )
    notices = [Notice(code="far_from_zero", message=message) for message in messages]
    return replace(
        source,
        features=replace(features, terms=polynomial.about(centres, constant)),
        mapped=source.mapped and model.degree > 1,  # The copy for powers is counted anyway.
        notices=(*source.notices, *notices),
        uncentred=tuple(uncentred),
    )


def _sets_coordinates(subject: Subject) -> bool:
    """Return whether a run's start or its learning rate was given in the parameters' own units."""
    return isinstance(subject, FitRequest | CompareRequest) and any(
        isinstance(config.initial_parameters, list)
        or (config.learning_rate != "auto" and config.scaling in ("auto", "none"))
        for config in subject.configs.values()
        if isinstance(config, Iterative)
    )


@dataclass(frozen=True, eq=False)
class _Columns:
    """The features by position, and then the target, without the rows of weight 0."""

    groups: Groups
    y: Array
    weights: Array | None
    intercept: bool

    def __getitem__(self, position: int) -> Array:
        control.check()
        return self._columns[position][self._rows]

    @cached_property
    def _columns(self) -> list[Array]:
        return [*columns_of(self.groups), self.y]

    @cached_property
    def _rows(self) -> slice | Indices:
        if self.weights is None or self.weights.all():
            return slice(None)
        return np.flatnonzero(self.weights)

    @cached_property
    def glance(self) -> list[tuple[float, float]]:
        """The range of each column in a few rows. Of ordinary data, nothing more is read."""
        rows = self._rows
        if isinstance(rows, slice):
            rows = slice(None, None, len(self.y) // GLANCE_ROWS + 1)
        else:
            rows = rows[:: len(rows) // GLANCE_ROWS + 1]
        sample = np.concatenate([group[rows] for group in (*self.groups, self.y[:, None])], axis=1)
        sample.sort(axis=0)
        return list(zip(sample[0].tolist(), sample[-1].tolist(), strict=True))

    @cached_property
    def holds_constant(self) -> bool:
        """Whether there is an intercept, a constant column, or indicators that add up to one."""
        if self.intercept:
            return True
        features = (self[at] for at in range(len(self._columns) - 1))
        indicators = tuple(
            column[:, None] for column in features if count_distinct(column, 2, but_zero=True) == 1
        )
        if not indicators:
            return False
        ones = _factored(Matrix(indicators, intercept=False), np.ones(len(indicators[0])))
        return ones is not None and ones.matrix_factorization.cost < 1e-20


def count_distinct(values: Array, most: int, *, but_zero: bool = False) -> int:
    """Return the number of distinct values, up to `most`. Most columns reach it in a few rows."""
    seen = np.zeros(int(but_zero))
    start = 0
    size = 64
    while start < len(values) and len(seen) - but_zero < most:
        chunk = values[start : start + size]
        seen = np.union1d(seen, chunk[~np.isin(chunk, seen)])
        start += size
        size = min(8 * size, LONGEST_READ)
    return min(len(seen) - but_zero, most)


def carried_degree(values: Array, degree: int, constant: bool) -> int:
    """Return the highest power, up to `degree`, that the distinct values can determine.

    A curve through k points has k parameters. With no constant it meets the origin already.
    """
    return max(1, count_distinct(values, degree + constant, but_zero=not constant) - constant)


def _coarse_columns(source: Source, columns: _Columns) -> Iterator[tuple[str, float]]:
    """Yield the name of each column whose rounding may matter, and how many floats it spans.

    Only times and long whole numbers, such as nanoseconds, are suspected.
    """
    encoding = source.features.encoding
    for at, kind in (*encoding.quantities.items(), (-1, "number")):
        low, high = columns.glance[at]
        is_suspect = kind == "date" or WHOLE_NUMBERS <= abs(low) < 2.0**64
        if not is_suspect or high - low >= ENOUGH_STEPS * math.ulp(low):
            continue
        steps = columns[at] / math.ulp(low)
        if count_distinct(steps, 5) == 5 and not (steps % 4).any():
            continue  # Rounding would have used the last two bits.
        span = float(np.ptp(steps))
        if span < ENOUGH_STEPS and (span or kind != "date"):
            yield (*encoding.feature_names, source.target)[at], span


def _needed_centres(columns: _Columns, degrees: dict[int, int]) -> dict[int, float]:
    """Return a centre for each feature whose raw powers cannot hold the fit."""
    centres = {}
    extreme_rows: list[int] = []
    for at, degree in degrees.items():
        if not _may_cancel(*columns.glance[at], degree):
            continue
        if degree == 1 and not columns.holds_constant:
            continue
        values = columns[at]
        ends = [int(values.argmin()), int(values.argmax())]
        low, high = values[ends].tolist()
        varies = high - low > 8 * EPSILON * abs(low) or (high > low and is_exact(values))
        if varies and _may_cancel(low, high, degree):
            centre = _round_centre(low, high, degree)
            if centre:
                centres[at] = centre
                extreme_rows += ends
    if centres and _raw_holds(columns, degrees, centres, extreme_rows):
        return {}
    return centres


def _may_cancel(low: float, high: float, degree: int) -> bool:
    """Return whether a polynomial's raw terms on this range can be far larger than their sum.

    Of the polynomials within ±1 there, Chebyshev's has the largest terms, about growth ** degree.
    """
    if low == high:
        return low != 0
    growth = 2 + 4 * abs(low / 2 + high / 2) / (high / 2 - low / 2 or math.inf)
    return degree * math.log(growth) > math.log(SAFE_GROWTH)


def _round_centre(low: float, high: float, degree: int) -> float:
    """Return the number of fewest digits in the range. A high degree keeps it near the middle."""
    middle = low / 2 + high / 2
    reach = (high / 2 - low / 2) * min(1.0, 4 / degree)
    if abs(middle) <= reach:
        return 0.0
    rounded = (float(f"{middle:.{digits}e}") for digits in range(17))
    return next(centre for centre in rounded if abs(centre - middle) <= reach)


def _raw_holds(
    columns: _Columns, degrees: dict[int, int], centres: dict[int, float], extreme_rows: list[int]
) -> bool:
    """Return whether these features fit a sample of rows as well raw as they do centred."""
    y = columns[-1]
    constant = columns.holds_constant
    size = min(len(y), max(TRIAL_ROWS, 2 * sum(degrees[at] for at in centres)))
    rows = np.union1d(np.random.default_rng(0).choice(len(y), size, replace=False), extreme_rows)
    sample = [*(columns[at][rows] for at in centres), np.ones(len(rows))]
    y = y[rows] - y[0] * constant  # An offset in y goes into the constant, whatever the centres.

    def trial(about: dict[int, float]) -> Problem | None:
        terms: list[Term] = []
        if constant and not columns.intercept:
            terms.append((Factor(len(centres)),))
        for place, at in enumerate(centres):
            terms += powers_about(place, degrees[at], about.get(at, 0.0), constant)
        return _factored(matrix_of(terms, sample, columns.intercept), y)

    raw = trial({})
    centred = trial(centres)
    if raw is None or centred is None:
        return centred is None
    if raw.matrix_factorization.rank < centred.matrix_factorization.rank:
        return False
    if raw.matrix_factorization.condition > max(
        WORST_CONDITION, 1e4 * centred.matrix_factorization.condition
    ):
        return False
    spread = (raw.moments.y_variance or 1.0) ** 0.5
    return not _rounding(raw) > max(MOST_ROUNDING * spread, 100 * _rounding(centred))


@np.errstate(all="ignore")
def _rounding(problem: Problem) -> float:
    """Return how far the last digits of the fitted parameters can move a prediction."""
    standardized = problem.standardized
    return standardized.rounding(standardized.to_user(problem.matrix_factorization.minimizer))


@np.errstate(all="ignore")
def _factored(matrix: Matrix, y: Array) -> Problem | None:
    """Return the problem of least squares, or None if factoring it leaves the range of a float."""
    problem = Problem(Data(matrix, y), Squared())
    try:
        _ = problem.matrix_factorization
    except (ArithmeticError, np.linalg.LinAlgError):
        return None
    return problem
