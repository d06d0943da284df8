"""The statistics that a request asks for, from the package that computes them."""

from dataclasses import replace

import numpy as np

from downslope import control
from downslope.errors import Fix, InvalidInputError
from downslope.fitting.preparation import PreparedData, Statistics
from downslope.inference import covariance
from downslope.inference.covariance import Covariance
from downslope.inference.influence import (
    Influence,
    dispersion,
    has_errors,
    influence,
    is_overdispersed,
)
from downslope.inference.separation import FiniteFit
from downslope.schemas.inference import Cluster, Hac, Inference, Residuals
from downslope.schemas.replies import Notice
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.design import Design
from downslope.tables.doubts import review
from downslope.tables.extras import exact_ids
from downslope.wording import quoted, quoted_list

_POINTER = "/inference/covariance"


def statistics(prepared: PreparedData) -> Statistics:
    """Return the covariance of the optimum that the request asks for. It is computed only once."""
    if prepared.statistics is None:
        prepared.statistics = _compute(prepared)
    return prepared.statistics


def _compute(prepared: PreparedData) -> Statistics:
    fit = prepared.finite_fit
    kind = prepared.inference.covariance
    _check_defined(prepared.problem.design, prepared.inference)
    if fit is None or not has_errors(fit.problem):
        return Statistics("classical" if kind == "auto" else kind)
    problem = fit.problem
    pearson = dispersion(problem)
    if kind == "auto":
        kind = "quasi" if is_overdispersed(problem, pearson) else "classical"
    found = Statistics(kind, dispersion=pearson)

    if isinstance(kind, Cluster):
        cluster, count = _clusters(prepared, fit, kind.cluster)
        clustered = covariance.clustered(problem, cluster, count)
        return replace(found, covariance=clustered, clusters=count)
    if isinstance(kind, Hac):
        if kind.hac >= problem.design.rows:
            reason = f"{kind.hac:,} lags need more than the {problem.design.rows:,} rows used."
            raise _undefined(reason, "HC0")
        order, notices = _order_in_time(prepared, fit) if kind.hac else (slice(None), ())
        newey_west = covariance.newey_west(problem, kind.hac, order)
        return replace(found, covariance=newey_west, notices=notices)
    if kind in ("classical", "quasi"):
        classical = covariance.classical(problem, pearson if kind == "quasi" else None)
        return replace(found, covariance=classical)
    return replace(found, covariance=_heteroskedastic(prepared, fit, kind))


def _check_defined(design: Design, inference: Inference) -> None:
    kind = inference.covariance
    if kind in ("auto", "classical"):
        return
    if design.l1 or design.l2 or design.loss.name == "huber":
        reason = "A penalised or huber fit has no standard errors, robust or not."
        raise _undefined(reason, "classical")
    if design.loss.linked and kind in ("HC1", "HC2", "HC3"):
        reason = (
            f"{kind} is a correction for least squares, and not for the {design.loss.name} loss."
        )
        raise _undefined(reason, "HC0")


def _undefined(reason: str, instead: str) -> InvalidInputError:
    fix: Fix = {"inference": {"covariance": instead}}
    return InvalidInputError(
        reason, _POINTER, code="undefined_statistic", remedy=f'Use "{instead}".', fix=fix
    )


def _heteroskedastic(prepared: PreparedData, fit: FiniteFit, kind: str) -> Covariance:
    found = covariance.heteroskedastic(fit.problem, kind)
    if np.isnan(found.root).any():
        row = row_numbers(prepared)[fit.rows][influence(fit.problem).leverage.argmax()]
        reason = f"{kind} divides by 1 - leverage, and row {row:,} has a parameter to itself."
        raise _undefined(reason, "HC1")
    return found


def _clusters(prepared: PreparedData, fit: FiniteFit, name: str) -> tuple[Indices, int]:
    """Return the cluster of each row of the fit, and the number of clusters that have weight."""
    table = prepared.source.table
    pointer = f"{_POINTER}/cluster"
    if table is None:
        raise InvalidInputError(
            "Clusters are a column. Give the data as records or as a table.", pointer
        )
    rows = row_numbers(prepared)[fit.rows]
    values = exact_ids(table, name, pointer)[rows - 1]
    if (gaps := np.isnan(values)).any():
        reason = (
            f"Row {rows[gaps.argmax()]:,} has no value for {quoted(name)}, and so is in no cluster."
        )
        raise InvalidInputError(
            reason, pointer, code="missing_values", remedy="Fill it in, or leave the row out."
        )
    cluster = np.unique(values, return_inverse=True)[1]
    if (count := int(np.count_nonzero(np.bincount(cluster, fit.problem.design.weights)))) < 2:
        raise _undefined(f"Column {quoted(name)} puts all the rows in one cluster.", "HC0")
    return cluster, count


def _order_in_time(
    prepared: PreparedData, fit: FiniteFit
) -> tuple[Indices | slice, tuple[Notice, ...]]:
    """Return the order of the rows in time, and a warning if that is not their order in the data.

    The rows are in order if they follow some column of dates, or if there is no such column.
    Otherwise they are sorted, provided that the dates leave no doubt about the order.
    """
    table = prepared.source.table
    if table is None:
        return slice(None), ()
    rows = row_numbers(prepared)[fit.rows] - 1
    dates = {}
    for at, column in enumerate(table.columns):
        is_year = column.type == "number" and column.name.casefold() == "year"
        if (column.type == "date" or is_year) and column.name != prepared.source.target:
            values = table.numbers[rows, at]
            steps = np.diff(values[~np.isnan(values)])
            if not steps.any():
                continue
            # A column that is mostly missing says little about the order of the rows.
            if _is_monotone(steps) and 2 * len(steps) >= len(rows):
                return slice(None), ()
            if not _is_monotone(steps):
                dates[at] = values
    if not dates:
        return slice(None), ()

    review(table, dict.fromkeys(dates, _POINTER), {}, {})
    names = quoted_list([table.columns[at].name for at in dates])
    order = np.argsort(next(iter(dates.values())))
    if not all((np.diff(values[order]) > 0).all() for values in dates.values()):
        raise InvalidInputError(
            f"Newey-West errors need the rows in order of time, and they are not in order of "
            f"{names}. They cannot be sorted, because dates are repeated, missing or in conflict.",
            f"{_POINTER}/hac",
            code="undefined_statistic",
            remedy="Sort the rows by time. For several series in one table, cluster by the column "
            "that names the series.",
        )
    message = (
        f"The rows are not in order of {names}, so the Newey-West errors take them in that order. "
        "If that is not the time of each row, remove it from the data."
    )
    return order, (Notice(code="rows_sorted", message=message),)


def _is_monotone(steps: Array) -> bool:
    return bool((steps >= 0).all() or (steps <= 0).all())


def row_numbers(prepared: PreparedData) -> Indices:
    """Return the numbers of the rows that were fitted, counted from 1 in the whole data set."""
    source = prepared.source
    rows = np.arange(source.rows) if source.kept is None else np.flatnonzero(source.kept)
    return (rows if prepared.is_held_out is None else rows[~prepared.is_held_out]) + 1


def row_influence(prepared: PreparedData, fit: FiniteFit) -> Influence:
    """Return the residual and the influence of every row that was fitted.

    A row that is predicted perfectly has its target as its fitted value, and no other figure
    than its residual of zero.
    """
    y = prepared.problem.design.y
    control.reserve(8 * 15 * len(y))
    found = statistics(prepared)
    columns = np.full((len(Influence._fields), len(y)), np.nan)
    columns[0] = y
    columns[1] = 0.0
    columns[:, fit.rows] = influence(
        fit.problem, found.dispersion if found.kind == "quasi" else None
    )
    return Influence(*columns)


def report_residuals(prepared: PreparedData) -> Residuals | None:
    if prepared.finite_fit is None:
        return None
    found = row_influence(prepared, prepared.finite_fit)
    return Residuals(row=row_numbers(prepared), **found._asdict())
