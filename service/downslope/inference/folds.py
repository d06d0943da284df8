"""Cross-validation: the weighted squared error of each fold, when the others predict it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.glm.data import Data
from downslope.glm.penalty import Penalty
from downslope.glm.problem import Problem
from downslope.inference.separation import FiniteFit, finite_fit

LEAST_SHARE = 1e-6
"""A fold that leaves less than this share of the data's spread in some direction is refitted."""

Predictor = Callable[[Indices, Indices, FiniteFit], Array]
"""A function that takes a fold's rows, the other rows and their fit, and returns the fold's x·θ."""


@dataclass(frozen=True, eq=False)
class Folds:
    """A partition of the rows."""

    order: Indices
    """The rows, fold after fold."""
    edges: Indices
    """Where each fold starts in `order`, and where the last ends."""

    @classmethod
    def deal(cls, rows: int, count: int, seed: int | None) -> "Folds":
        """Return folds as scikit-learn's `KFold` makes them. Without a seed nothing is shuffled."""
        order = np.arange(rows)
        if seed is not None:
            order = np.random.default_rng(seed).permutation(rows)
        folds = np.arange(count + 1)
        return cls(order, folds * (rows // count) + np.minimum(folds, rows % count))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def rows(self, fold: int) -> Indices:
        return self.order[self.edges[fold] : self.edges[fold + 1]]

    def weights(self, data: Data) -> Array:
        """Return the total weight of each fold."""
        return np.add.reduceat(data.weigh(np.ones(data.rows))[self.order], self.edges[:-1])


def fold_errors(problems: Sequence[Problem], folds: Folds, predict: Predictor) -> Array:
    """Return the errors, of shape (problems, folds), of problems on the same data.

    A problem's errors are NaN from the first fold on that leaves it nothing to fit.
    """
    control.reserve(8 * len(problems) * len(folds))
    errors = np.full((len(problems), len(folds)), np.nan)
    ridges = [at for at, problem in enumerate(problems) if problem.is_least_squares]
    if ridges:
        l2 = np.array([problems[at].penalty.l2.max() for at in ridges])
        errors[ridges] = _ridge_errors(problems[ridges[0]], l2, folds)

    hopeless = np.zeros(len(problems), dtype=bool)
    for fold in np.flatnonzero(np.isnan(errors).any(axis=0)).tolist():
        wanted = np.flatnonzero(np.isnan(errors[:, fold]) & ~hopeless).tolist()
        if wanted:
            refitted = _refitted([problems[at] for at in wanted], folds.rows(fold), predict)
            errors[wanted, fold] = list(refitted)
            hopeless |= np.isnan(errors[:, fold])
    return errors


def _refitted(problems: list[Problem], rows: Indices, predict: Predictor) -> Iterator[float]:
    """Yield each problem's error on these rows, from a fit to the others."""
    data = problems[0].data
    others = np.delete(np.arange(data.rows), rows)
    training = problems[0].on(data.take(others))
    weights = data.weigh(np.ones(data.rows))[rows]
    for problem in problems:
        training = training.varied(problem.family, problem.penalty)
        fit = None
        if not training.has_one_extreme_outcome:
            fit = finite_fit(training)
        if fit is None:
            yield np.nan
        else:
            errors = problem.family.mean(predict(rows, others, fit)) - data.y[rows]
            yield float(errors @ (weights * errors))


def _ridge_errors(problem: Problem, l2: Array, folds: Folds) -> Array:
    """Return the errors of every l2 from one pass, with NaN where that cannot be trusted."""
    data = problem.data
    plain = problem.varied(problem.family, Penalty.uniform(data.matrix.width, intercept=False))
    factored = plain.matrix_factorization
    if not factored.rank or (factored.null.dimension and l2.any()):
        return np.full((len(l2), len(folds)), np.nan)
    path = _RidgePath(plain, l2)
    if len(folds) == data.rows:
        return path.leave_one_out()[:, folds.order]
    return path.leave_folds_out(folds)


class _RidgePath:
    """Ridge fits to all the rows but some, from the unpenalised fit β to all of them.

    The training moments are those of all rows less those of the rows left out. They are taken in
    coordinates where the whole Gram matrix is n times the identity and the penalty is diagonal, and
    of the residuals of β, so that nothing cancels.
    """

    def __init__(self, plain: Problem, l2: Array) -> None:
        self._data = data = plain.data
        self._l2 = l2
        factored = plain.matrix_factorization
        standardized = plain.standardized
        whitener = factored.inverse / standardized.scales[:, None]
        slopes = whitener[data.matrix.intercept :]
        _, sizes, axes = np.linalg.svd(slopes, full_matrices=len(slopes) < factored.rank)
        self._penalty = np.append(sizes**2, np.zeros(factored.rank - len(sizes)))
        self._beta = axes @ factored.target * standardized.unit
        basis = axes @ whitener.T

        def whitened(block: Data) -> Array:
            columns = basis @ block.matrix.columns(standardized.centres)
            residuals = block.y - standardized.origin - self._beta @ columns
            return block.weigh_columns(np.vstack([columns, residuals]))

        control.reserve(8 * data.rows * (factored.rank + 1))
        self._rows = np.empty((data.rows, factored.rank + 1))
        data.blocks.fill(self._rows.T, whitened)

    def leave_one_out(self) -> Array:
        """Leaving one row out divides its residual by 1 - leverage."""
        count = self._data.rows

        def errors_of(block: Data) -> Array:
            rows = self._rows[block.span, :-1]
            squares = rows**2
            # A row with a parameter to itself may be the only one of its level, and is refitted.
            is_shared = 1 - squares.sum(axis=1) / count > LEAST_SHARE
            # The penalty counts once for each unit of weight that is left.
            weight_left = count - block.weigh(np.ones(1))
            errors = np.empty((len(self._l2), block.rows))
            for index, l2 in enumerate(self._l2):
                control.check()
                inverse = 1 / (count + np.outer(l2 * weight_left, self._penalty))
                shrinkage = np.vecdot(rows, inverse * (self._penalty * self._beta))
                residuals = self._rows[block.span, -1] + l2 * weight_left * shrinkage
                errors[index] = (residuals / (1 - np.vecdot(squares, inverse))) ** 2
            return np.where(is_shared, errors, np.nan)

        return self._data.blocks.fill(np.empty((len(self._l2), count)), errors_of)

    def leave_folds_out(self, folds: Folds) -> Array:
        count = self._data.rows
        errors = np.full((len(self._l2), len(folds)), np.nan)
        whole = self._rows.T @ self._rows
        for fold, weight in enumerate(folds.weights(self._data)):
            control.check()
            rows = self._rows.take(folds.rows(fold), axis=0)
            own = rows.T @ rows
            gram = (whole - own)[:-1, :-1]
            correlation = (whole - own)[:-1, -1]
            if not np.linalg.eigvalsh(gram)[0] > LEAST_SHARE * count:
                continue
            for index, ridge in enumerate(np.outer(self._l2 * (count - weight), self._penalty)):
                control.check()
                move = np.linalg.solve(gram + np.diag(ridge), correlation - ridge * self._beta)
                move = np.append(move, -1.0)
                errors[index, fold] = max(move @ own @ move, 0.0)
        return errors
