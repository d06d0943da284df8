"""The standard errors that a request asks for, and each row's influence."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.errors import Fix, InvalidInputError
from downslope.glm.families import ExponentialFamily
from downslope.glm.problem import Problem
from downslope.inference import robust
from downslope.inference.likelihood import Covariance, Likelihood
from downslope.inference.robust import Influence
from downslope.inference.separation import FiniteFit
from downslope.schemas.inference import Cluster, CovarianceKind, Hac, Residuals
from downslope.schemas.replies import Notice
from downslope.tables.doubts import review
from downslope.tables.extras import exact_ids
from downslope.tables.table import Table
from downslope.wording import quoted, quoted_list

if TYPE_CHECKING:
    from downslope.fitting.regression import Regression

POINTER = "/inference/covariance"
VANISHED = 1e-6
"""A robust error below this share of the classical one is only rounding, as where a parameter is
the mean of one cluster."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """The standard errors of an optimum, and what a reply says about how they were estimated."""

    kind: CovarianceKind
    """The kind of covariance that was used, and so never "auto"."""
    standard_errors: Array
    """NaN for each parameter that has none."""
    likelihood: Likelihood | None = None
    """This and `covariance` are None if the fit has no standard errors at all."""
    covariance: Covariance | None = None
    clusters: int | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def freedom(self) -> float:
        """The degrees of freedom of the tests and the intervals."""
        return self.covariance.freedom if self.covariance else math.inf


def estimate(regression: "Regression") -> Statistics:
    """Return the statistics of the rows that are not predicted perfectly."""
    kind = regression.inference.covariance
    _check_defined(regression.problem, kind)
    fit = regression.finite_fit
    likelihood = Likelihood.of(fit.problem) if fit else None
    if kind == "auto":
        kind = "quasi" if likelihood and likelihood.is_overdispersed else "classical"
    if fit is None or likelihood is None:
        return Statistics(kind, np.full(len(regression.parameter_names), np.nan))

    covariance = classical = likelihood.covariance(quasi=kind == "quasi")
    clusters = None
    notices: tuple[Notice, ...] = ()
    if isinstance(kind, Cluster):
        cluster, clusters = _clusters(regression, fit, kind.cluster)
        covariance = robust.clustered(likelihood, cluster, clusters)
    elif isinstance(kind, Hac):
        order, notices = _order_in_time(regression, fit, kind.hac)
        covariance = robust.newey_west(likelihood, kind.hac, order)
    elif kind not in ("classical", "quasi"):
        covariance = _heteroskedastic(regression, fit, likelihood, kind)

    undefined = likelihood.optimum.free
    if covariance.is_robust:
        undefined = undefined | (covariance.standard_errors < VANISHED * classical.standard_errors)
    errors = np.where(undefined, np.nan, covariance.standard_errors)
    return Statistics(kind, errors, likelihood, covariance, clusters, notices)


def _check_defined(problem: Problem, kind: CovarianceKind) -> None:
    if kind in ("auto", "classical"):
        return
    family = problem.family
    if problem.penalty or not isinstance(family, ExponentialFamily):
        which = "penalised" if problem.penalty else family.name
        raise _undefined(f"A {which} fit has no standard errors, robust or not.", "classical")
    if kind in ("HC1", "HC2", "HC3") and not family.quadratic:
        reason = f"{kind} is a correction for least squares, and not for the {family.name} loss."
        raise _undefined(reason, "HC0")


def _undefined(reason: str, instead: str) -> InvalidInputError:
    fix: Fix = {"inference": {"covariance": instead}}
    remedy = f'Use "{instead}".'
    return InvalidInputError(reason, POINTER, code="undefined_statistic", remedy=remedy, fix=fix)


def _heteroskedastic(
    regression: "Regression", fit: FiniteFit, likelihood: Likelihood, kind: str
) -> Covariance:
    covariance = robust.heteroskedastic(likelihood, kind)
    if np.isnan(covariance.root).any():
        row = regression.row_numbers[fit.rows][robust.influence(fit.problem).leverage.argmax()]
        reason = f"{kind} divides by 1 - leverage, and row {row:,} has a parameter to itself."
        raise _undefined(reason, "HC1")
    return covariance


def _clusters(regression: "Regression", fit: FiniteFit, name: str) -> tuple[Indices, int]:
    """Return the cluster of each row of the fit, and the number of clusters that have weight."""
    table = regression.source.table
    pointer = f"{POINTER}/cluster"
    if table is None:
        reason = "Clusters are a column. Give the data as records or as a table."
        raise InvalidInputError(reason, pointer)
    rows = regression.row_numbers[fit.rows]
    ids = exact_ids(table, name, pointer)[rows - 1]
    missing = np.isnan(ids)
    if missing.any():
        raise InvalidInputError(
            f"Row {rows[missing.argmax()]:,} has no value for {quoted(name)}, "
            "and so is in no cluster.",
            pointer,
            code="missing_values",
            remedy="Fill it in, or leave the row out.",
        )
    cluster = np.unique(ids, return_inverse=True)[1]
    count = int(np.count_nonzero(np.bincount(cluster, fit.problem.data.weights)))
    if count < 2:
        raise _undefined(f"Column {quoted(name)} puts all the rows in one cluster.", "HC0")
    return cluster, count


def _order_in_time(
    regression: "Regression", fit: FiniteFit, lags: int
) -> tuple[Indices | slice, tuple[Notice, ...]]:
    """Return the order of the rows in time, and a warning if that is not their order in the data.

    Rows that are out of order are sorted, provided that their dates leave no doubt about it.
    """
    count = fit.problem.data.rows
    if lags >= count:
        raise _undefined(f"{lags:,} lags need more than the {count:,} rows used.", "HC0")
    table = regression.source.table
    if table is None or not lags:
        return slice(None), ()
    dates = _unsorted_dates(table, regression.row_numbers[fit.rows] - 1, regression.source.target)
    if not dates:
        return slice(None), ()

    review(table, dict.fromkeys(dates, POINTER), {}, {})
    names = quoted_list([table.columns[at].name for at in dates])
    finest = max(dates.values(), key=lambda values: len(np.unique(values)))
    order = np.argsort(finest)
    agree = all((np.diff(values[order]) >= 0).all() for values in dates.values())
    if not (agree and np.diff(finest[order]).all()):
        raise InvalidInputError(
            f"Newey-West errors need the rows in order of time, and they are not in order of "
            f"{names}. They cannot be sorted, because dates are repeated, missing or in conflict.",
            f"{POINTER}/hac",
            code="undefined_statistic",
            remedy="Sort the rows by time. For several series in one table, cluster by the column "
            "that names the series.",
        )
    message = (
        f"The rows are not in order of {names}, so the Newey-West errors take them in that order. "
        "If that is not the time of each row, remove it from the data."
    )
    return order, (Notice(code="rows_sorted", message=message),)


def _unsorted_dates(table: Table, rows: Indices, target: str) -> dict[int, Array]:
    """Return, by their position, the columns of dates that may be the time and are out of order.

    If the rows follow some column, such as the year, only a finer one that agrees with it counts.
    """
    unsorted = {}
    followed = []
    for at, column in enumerate(table.columns):
        is_year = column.type == "number" and column.name.casefold() == "year"
        if column.name == target or not (column.type == "date" or is_year):
            continue
        values = table.numbers[rows, at]
        known = values[~np.isnan(values)]
        if not _is_monotone(known):
            unsorted[at] = values
        elif 2 * len(known) > len(rows) and np.ptp(known):  # One mostly missing says little.
            followed.append(values)

    def refines(fine: Array, coarse: Array) -> bool:
        in_order = coarse[~np.isnan(fine)][np.argsort(fine[~np.isnan(fine)], kind="stable")]
        return _is_monotone(in_order[~np.isnan(in_order)])

    return {
        at: values
        for at, values in unsorted.items()
        if all(refines(values, coarse) for coarse in followed)
    }


def _is_monotone(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def row_influence(regression: "Regression", fit: FiniteFit) -> Influence:
    """Return the residual and the influence of every row that was fitted.

    A row that is predicted perfectly has its target as its fitted value, a residual of zero, and
    no other figure.
    """
    y = regression.problem.data.y
    control.reserve(8 * 15 * len(y))
    columns = np.full((len(Influence._fields), len(y)), np.nan)
    columns[0] = y
    columns[1] = 0.0
    quasi = regression.statistics.kind == "quasi"
    columns[:, fit.rows] = robust.influence(fit.problem, quasi=quasi)
    return Influence(*columns)


def report_residuals(regression: "Regression") -> Residuals | None:
    if regression.finite_fit is None:
        return None
    influence = row_influence(regression, regression.finite_fit)
    return Residuals(row=regression.row_numbers, **influence._asdict())
