"""The statistics that a request asks for, from the package that computes them."""

import numpy as np

from downslope import control
from downslope.errors import Fix, InvalidInputError
from downslope.fitting.preparation import PreparedData
from downslope.inference import covariance
from downslope.inference.covariance import Covariance
from downslope.inference.influence import has_errors, influence
from downslope.schemas.inference import Cluster, Hac, Inference, Residuals
from downslope.solvers.arrays import Indices
from downslope.tables.doubts import review
from downslope.tables.names import NameIndex
from downslope.wording import quoted

_POINTER = "/inference/covariance"


def robust_covariance(
    prepared: PreparedData, inference: Inference
) -> tuple[Covariance | None, int]:
    """None for the classical one and where there are no errors at all. Also the number of clusters, if any."""
    kind, problem = inference.covariance, prepared.problem
    design = problem.design
    if kind == "classical":
        return None, 0
    if design.l1 or design.l2 or design.loss.name == "huber":
        raise _undefined(
            "A penalised or huber fit has no standard errors, robust or not.", "classical"
        )
    if design.loss.linked and kind in ("HC1", "HC2", "HC3"):
        raise _undefined(
            f"{kind} is a correction for least squares, and not for the {design.loss.name} loss.",
            "HC0",
        )
    if not has_errors(problem):
        return None, 0
    if isinstance(kind, Cluster):
        cluster, count = _clusters(prepared, kind.cluster)
        return covariance.clustered(problem, cluster, count), count
    if isinstance(kind, Hac):
        if kind.hac >= design.rows:
            raise _undefined(
                f"{kind.hac:,} lags need more than the {design.rows:,} rows used.", "HC0"
            )
        return covariance.newey_west(problem, kind.hac), 0
    found = covariance.heteroskedastic(problem, kind)
    if np.isnan(found.root).any():
        row = row_numbers(prepared)[influence(problem).leverage.argmax()]
        raise _undefined(
            f"{kind} divides by 1 - leverage, and row {row:,} has a parameter to itself.", "HC1"
        )
    return found, 0


def _undefined(reason: str, instead: str) -> InvalidInputError:
    fix: Fix = {"inference": {"covariance": instead}}
    return InvalidInputError(
        reason, _POINTER, code="undefined_statistic", remedy=f'Use "{instead}".', fix=fix
    )


def _clusters(prepared: PreparedData, name: str) -> tuple[Indices, int]:
    table, pointer, weights = (
        prepared.source.table,
        f"{_POINTER}/cluster",
        prepared.problem.design.weights,
    )
    if table is None:
        raise InvalidInputError(
            "Clusters are a column. Give the data as records or as a table.", pointer
        )
    at = NameIndex([column.name for column in table.columns]).find(name, pointer)
    review(table, {at: pointer}, {at: pointer}, {at: pointer})
    rows = row_numbers(prepared)
    values = table.numbers[rows - 1, at]
    if (gaps := np.isnan(values)).any():
        reason = (
            f"Row {rows[gaps.argmax()]:,} has no value for {quoted(name)}, and so is in no cluster."
        )
        raise InvalidInputError(
            reason, pointer, code="missing_values", remedy="Fill it in, or leave the row out."
        )
    cluster = np.unique(values, return_inverse=True)[1]
    if (count := int(np.count_nonzero(np.bincount(cluster, weights)))) < 2:
        raise _undefined(f"Column {quoted(name)} puts all the rows in one cluster.", "HC0")
    return cluster, count


def row_numbers(prepared: PreparedData) -> Indices:
    """Of the rows that were fitted, counted from 1 among all those of the data set."""
    source = prepared.source
    rows = np.arange(source.rows) if source.kept is None else np.flatnonzero(source.kept)
    return (rows if prepared.is_held_out is None else rows[~prepared.is_held_out]) + 1


def report_residuals(prepared: PreparedData) -> Residuals | None:
    if prepared.problem.closed_form.separating is not None:
        return None
    control.reserve(8 * 10 * prepared.problem.design.rows)
    return Residuals(row=row_numbers(prepared), **influence(prepared.problem)._asdict())
