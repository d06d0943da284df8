"""Cross-validation: the weighted squared error of each fold, when it is predicted from all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.control import Control
from downslope.solvers.design import Design
from downslope.solvers.problem import examine
from downslope.solvers.summary import summarize
from downslope.stats.influence import centred, whitener

LEAST_SHARE = 1e-6
"""A fold that leaves less than this share of the data's spread in some direction is fitted afresh."""


@dataclass(frozen=True, eq=False)
class Folds:
    order: Indices
    """The rows, fold after fold."""
    edges: Indices
    """(folds + 1,): where each starts in `order`, and where the last ends."""

    def __len__(self) -> int:
        return len(self.edges) - 1

    def rows(self, fold: int) -> Indices:
        return self.order[self.edges[fold] : self.edges[fold + 1]]

    def sums(self, values: Array) -> Array:
        return np.add.reduceat(values[self.order], self.edges[:-1])


def make_folds(rows: int, count: int, seed: int | None) -> Folds:
    """The first ones are a row longer, as in scikit-learn's `KFold`. Without a seed, each is a stretch of rows."""
    order = np.arange(rows) if seed is None else np.random.default_rng(seed).permutation(rows)
    folds = np.arange(count + 1)
    return Folds(order, folds * (rows // count) + np.minimum(folds, rows % count))


def fold_errors(designs: Sequence[Design], folds: Folds, control: Control) -> Array:
    """(designs, folds), for designs that differ only in loss and penalties. NaN from a fold without an optimum on."""
    control.reserve(8 * len(designs) * len(folds))
    errors = np.full((len(designs), len(folds)), np.nan)
    if quick := [at for at, design in enumerate(designs) if design.least_squares]:
        errors[quick] = _ridge_errors(designs[quick[0]], np.array([designs[at].l2 for at in quick]), folds, control)
    for design, row in zip(designs, errors, strict=True):
        for fold in np.flatnonzero(np.isnan(row)).tolist():
            row[fold] = _refitted(design, folds.rows(fold), control)
            if np.isnan(row[fold]):
                break
    return errors


def _refitted(design: Design, rows: Indices, control: Control) -> float:
    training = design.take(np.delete(np.arange(design.rows), rows))
    if design.loss.linked and not np.isfinite(design.loss.link(np.asarray(training.mean(training.y)))):
        return np.nan
    exact = examine(training, control).closed_form
    errors = design.loss.mean(replace(design, weights=None).take(rows).predict(exact.parameters)) - design.y[rows]
    weights = 1.0 if design.weights is None else design.weights[rows]
    return float(errors @ (weights * errors)) if exact.separating is None else np.nan


def _ridge_errors(design: Design, l2: Array, folds: Folds, control: Control) -> Array:
    """Every l2 from one pass, with NaN where that cannot be trusted.

    A fold's training moments are the whole less its own. They are taken in coordinates z where the whole is n times
    the identity and the penalty is diagonal, and of the residual r of the unpenalised fit β, so that nothing cancels.
    """
    errors, n = np.full((len(l2), len(folds)), np.nan), design.rows
    summary = summarize(replace(design, l2=0.0), control)
    if not summary.rank or (len(summary.null) and l2.any()):
        return errors
    scaling, basis, rank = summary.standardization, whitener(summary), summary.rank
    _, sizes, axes = np.linalg.svd(basis[design.intercept :])
    penalty, basis = np.append(sizes**2, np.zeros(rank))[:rank], axes @ basis.T
    beta = axes @ summary.target * scaling.y_scale
    weights = np.ones(n) if design.weights is None else design.weights
    control.reserve(8 * n * (rank + 1))
    rows = np.empty((n, rank + 1))
    for span in design.spans(control):
        z = centred(design, scaling.centre, span).T @ basis.T
        rows[span, :-1], rows[span, -1] = z, design.y[span] - scaling.centres[-1] - z @ beta
    if design.weights is not None:
        rows *= np.sqrt(weights)[:, None]

    if len(folds) == n:  # Leaving one row out divides its residual by 1 - leverage.
        for at, value in enumerate(l2):
            for span in design.spans(control):
                z, shrink = rows[span, :-1], np.outer(value * (n - weights[span]), penalty)
                rest = 1 - np.vecdot(z, z / (n + shrink))
                residual = rows[span, -1] + (z * shrink / (n + shrink)) @ beta
                errors[at, span] = np.where(rest > LEAST_SHARE, residual / rest, np.nan) ** 2
        return errors[:, folds.order]
    whole = rows.T @ rows
    for fold, weight in enumerate(folds.sums(weights)):
        control.check()
        part = rows.take(folds.rows(fold), axis=0)
        own = part.T @ part
        moments, pull = (whole - own)[:-1, :-1], (whole - own)[:-1, -1]
        if np.linalg.eigvalsh(moments)[0] > LEAST_SHARE * n:
            for at, shrink in enumerate(np.outer(l2 * (n - weight), penalty)):
                control.check()
                move = np.append(np.linalg.solve(moments + np.diag(shrink), pull - shrink * beta), -1.0)
                errors[at, fold] = max(move @ own @ move, 0.0)
    return errors
