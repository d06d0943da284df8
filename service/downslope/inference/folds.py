"""Cross-validation: the weighted squared error of each fold, when it is predicted from all the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from downslope import control
from downslope.inference.influence import centred, whitener
from downslope.inference.separation import FiniteFit, finite_fit
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.design import Design
from downslope.solvers.regression import Regression, examine
from downslope.solvers.summary import summarize

LEAST_SHARE = 1e-6
"""A fold that leaves less than this share of the data's spread in some direction is fitted afresh."""

Predictor = Callable[[Indices, Indices, FiniteFit], Array]
"""A function that takes a fold's rows, the other rows and their fit, and returns the fold's x·θ."""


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


def fold_errors(designs: Sequence[Design], folds: Folds, predict: Predictor) -> Array:
    """Return the errors, (designs, folds), of designs that differ in no more than their penalties
    and the settings of their loss. They are NaN from the first fold that leaves nothing to fit."""
    control.reserve(8 * len(designs) * len(folds))
    errors = np.full((len(designs), len(folds)), np.nan)
    if quick := [at for at, design in enumerate(designs) if design.least_squares]:
        errors[quick] = _ridge_errors(
            designs[quick[0]], np.array([designs[at].l2 for at in quick]), folds
        )
    hopeless: set[int] = set()
    for fold in np.flatnonzero(np.isnan(errors).any(axis=0)).tolist():
        if wanted := [
            at for at in np.flatnonzero(np.isnan(errors[:, fold])).tolist() if at not in hopeless
        ]:
            refitted = _refitted([designs[at] for at in wanted], folds.rows(fold), predict)
            errors[wanted, fold] = list(refitted)
            hopeless.update(np.flatnonzero(np.isnan(errors[:, fold])).tolist())
    return errors


def _refitted(designs: list[Design], rows: Indices, predict: Predictor) -> Iterator[float]:
    """A summary does not depend on l1, so a path of lassos takes one pass."""
    whole, loss = designs[0], designs[0].loss
    others = np.delete(np.arange(whole.rows), rows)
    training = whole.take(others)
    one_outcome = loss.linked and not np.isfinite(loss.link(np.asarray(training.mean(training.y))))
    weights = 1.0 if whole.weights is None else whole.weights[rows]
    summary = lru_cache(1)(lambda l2: summarize(replace(training, l2=l2)))
    for design in designs:
        own = replace(training, l1=design.l1, l2=design.l2, loss=design.loss)
        fit = None
        if not one_outcome:
            fit = finite_fit(Regression(own, examine(own, summary(design.l2))))
        if fit is None:
            yield np.nan
        else:
            errors = loss.mean(predict(rows, others, fit)) - whole.y[rows]
            yield float(np.sum(weights * errors**2, where=weights > 0))


def _ridge_errors(design: Design, l2: Array, folds: Folds) -> Array:
    """Every l2 from one pass, with NaN where that cannot be trusted.

    A fold's training moments are the whole less its own. They are taken in coordinates z where the whole is n times
    the identity and the penalty is diagonal, and of the residual r of the unpenalised fit β, so that nothing cancels.
    """
    errors, n = np.full((len(l2), len(folds)), np.nan), design.rows
    summary = summarize(replace(design, l2=0.0))
    if not summary.rank or (len(summary.null) and l2.any()):
        return errors
    scaling, basis, rank = summary.standardization, whitener(summary), summary.rank
    _, sizes, axes = np.linalg.svd(basis[design.intercept :])
    penalty, basis = np.append(sizes**2, np.zeros(rank))[:rank], axes @ basis.T
    beta = axes @ summary.target * scaling.y_scale
    weights = np.ones(n) if design.weights is None else design.weights
    control.reserve(8 * n * (rank + 1))
    rows = np.empty((n, rank + 1))
    for span in design.spans():
        z = centred(design, scaling.centre, span).T @ basis.T
        rows[span, :-1], rows[span, -1] = z, design.y[span] - scaling.centres[-1] - z @ beta
    if design.weights is not None:
        rows *= np.sqrt(weights)[:, None]

    if len(folds) == n:  # Leaving one row out divides its residual by 1 - leverage.
        for span in design.spans():
            z, squares = rows[span, :-1], rows[span, :-1] ** 2
            # A row with a parameter to itself may be the only one of its level, and is refitted.
            shared = 1 - squares.sum(axis=1) / n > LEAST_SHARE
            # A penalty counts once for each unit of weight that is left, which without weights is alike for all rows.
            left = n - (np.ones(1) if design.weights is None else weights[span])
            for at, value in enumerate(l2):
                control.check()
                inverse = 1 / (n + np.outer(value * left, penalty))
                rest = 1 - np.vecdot(squares, inverse)
                residual = rows[span, -1] + value * left * np.vecdot(z, inverse * (penalty * beta))
                errors[at, span] = np.where(shared, residual / rest, np.nan) ** 2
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
                move = np.append(
                    np.linalg.solve(moments + np.diag(shrink), pull - shrink * beta), -1.0
                )
                errors[at, fold] = max(move @ own @ move, 0.0)
    return errors
