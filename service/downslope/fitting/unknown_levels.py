"""Predictions for rows that were left out of a fit, which do not depend on the coding of levels."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array, Indices, Mask
from downslope.caching import cached_property
from downslope.features.source import Groups, Source
from downslope.features.terms import columns_of
from downslope.glm.data import Data
from downslope.glm.matrix import Matrix
from downslope.glm.optimum import NEGLIGIBLE
from downslope.inference.separation import FiniteFit, null_moves


@dataclass(frozen=True, eq=False)
class _Category:
    indicators: slice
    """The places of its indicator columns among the encoded features."""
    levels: Indices
    """Each row's level: 0 for the baseline, and otherwise 1 + the place among the indicators."""


class Levels:
    """The level of each row in each category of a source, whose rows are `data`.

    The indicator columns of a level that the training rows lack take their means in those rows,
    before any product is formed. The prediction is then the mean of those for the known levels.
    """

    def __init__(self, source: Source, data: Data) -> None:
        self._source = source
        self._data = data

    @cached_property
    def _encoded(self) -> Groups:
        return self._source.arrays()[0]

    @cached_property
    def _categories(self) -> list[_Category]:
        categories = []
        start = 0
        for variable in self._source.features.encoding.variables:
            place = slice(start, start + len(variable.feature_names))
            start = place.stop
            if variable.levels:
                levels = np.zeros(self._data.rows, dtype=np.intp)
                for level, column in enumerate(columns_of(self._encoded)[place], 1):
                    levels[column > 0] = level
                categories.append(_Category(place, levels))
        return categories

    def held_out(self, is_held_out: Mask) -> Data:
        """Return the rows held out, with the means in the place of each unknown level."""
        rows = np.flatnonzero(is_held_out)
        training = np.flatnonzero(~is_held_out)
        tested = self._data.take(rows)
        if any(self._is_unknown(each, rows, training).any() for each in self._categories):
            return replace(tested, matrix=self._with_means(rows, training, training))
        return tested

    def predict(self, rows: Indices, training: Indices, fit: FiniteFit) -> Array:
        """Return x·θ for `rows`, from the fit to the `training` rows."""
        tested = self._with_means(rows, training, training[fit.rows])
        parameters = fit.problem.optimum.parameters
        if self._categories and not fit.problem.penalty and null_moves(tested, fit.problem).any():
            parameters = self._levels_most_alike(rows, training, fit)
        predictions = tested.times(parameters)
        if fit.rows_set_aside:
            # Separated rows get their limit, which the search had all but reached.
            separated = fit.diverges(tested)
            predictions[separated] = tested.times(fit.whole.optimum.parameters)[separated]
        return predictions

    def _shares(self, category: _Category, rows: Indices) -> Array:
        """Return each level's share of the weight of these rows, the baseline's first."""
        weights = self._data.weigh(np.ones(self._data.rows))[rows]
        count = category.indicators.stop - category.indicators.start + 1
        totals = np.bincount(category.levels[rows], weights, count)
        return np.asarray(totals / totals.sum())

    def _is_unknown(self, category: _Category, rows: Indices, training: Indices) -> Mask:
        return np.asarray(self._shares(category, training)[category.levels[rows]] == 0)

    def _with_means(
        self, rows: Indices, training: Indices, fitted: Indices, *, known_too: bool = False
    ) -> Matrix:
        """Return the matrix of `rows`, with means in the place of the levels that `training` lacks.

        The means are those of `fitted`, the training rows that are not predicted perfectly.
        """
        if not self._categories:
            return self._data.matrix.take(rows)
        x = np.hstack([group[rows] for group in self._encoded])
        for category in self._categories:
            replaced = self._is_unknown(category, rows, training) | known_too
            x[replaced, category.indicators] = self._shares(category, fitted)[1:]
        return self._source.features.matrix((x,))

    def _levels_most_alike(self, rows: Indices, training: Indices, fit: FiniteFit) -> Array:
        """Return the optimum under which the predictions depend least on the levels.

        There is a choice if a pair of levels never met in the training rows, or if a level had too
        few rows for its own slope. The usual choice, the least norm, would depend on the coding.
        """
        fitted = training[fit.rows]
        used = np.concatenate([rows, fitted])
        own = self._with_means(used, training, fitted).columns()
        mean = self._with_means(used, training, fitted, known_too=True).columns()
        # A row of this times the parameters is what the levels add to that row's prediction.
        effects = (own - mean).T
        if self._data.weights is not None:
            effects *= np.sqrt(self._data.weights[used])[:, None]

        optimum = fit.problem.optimum
        directions = replace(optimum, ties=fit.problem.matrix_factorization.null).user_ties.basis()
        moves = effects @ directions.T
        moves[np.abs(moves) < NEGLIGIBLE * np.abs(effects) @ np.abs(directions.T)] = 0.0
        steps = np.linalg.lstsq(moves, -effects @ optimum.parameters, rcond=1e-10)[0]
        return np.asarray(optimum.parameters + steps @ directions)
