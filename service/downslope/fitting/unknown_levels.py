"""Predictions for rows that were left out of a fit, which do not depend on the coding of levels."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.caching import cached_property
from downslope.features.terms import columns_of
from downslope.fitting.sources import Source
from downslope.inference.separation import FiniteFit, null_moves
from downslope.solvers.arrays import Array, Indices, Mask
from downslope.solvers.closed_form import NEGLIGIBLE, free_directions
from downslope.solvers.design import Design


@dataclass(frozen=True, eq=False)
class _Category:
    indicators: slice
    """The places of its indicator columns among the encoded features."""
    levels: Indices
    """(rows,): 0 for the baseline level, and otherwise 1 + the place among the indicators."""


class Levels:
    """The level of each row in each category of a source, which has this design.

    The indicator columns of a level that the training rows lack take their means in those rows,
    before any product is formed. The prediction is then the mean of those for the known levels.
    """

    def __init__(self, source: Source, design: Design) -> None:
        self._source = source
        self._design = design

    @cached_property
    def _blocks(self) -> tuple[Array, ...]:
        return self._source.arrays()[0]

    @cached_property
    def _categories(self) -> list[_Category]:
        categories = []
        start = 0
        for variable in self._source.features.encoding.variables:
            place = slice(start, start + len(variable.feature_names))
            start = place.stop
            if variable.levels:
                levels = np.zeros(self._design.rows, dtype=np.intp)
                for level, column in enumerate(columns_of(self._blocks)[place], 1):
                    levels[column > 0] = level
                categories.append(_Category(place, levels))
        return categories

    def held_out(self, rows: Design, is_held_out: Mask) -> Design:
        """Return the design of the rows held out, with the means for each unknown level."""
        if not self._categories:
            return rows
        tested = np.flatnonzero(is_held_out)
        training = np.flatnonzero(~is_held_out)
        if all(
            self._shares(each, training)[each.levels[tested]].all() for each in self._categories
        ):
            return rows
        return replace(rows, blocks=self._with_means(tested, training, training).blocks)

    def predict(self, rows: Indices, training: Indices, fit: FiniteFit) -> Array:
        """Return x·θ for `rows`, from the fit to the `training` rows."""
        whole = fit.whole
        parameters = fit.problem.closed_form.parameters
        tested = self._with_means(rows, training, training[fit.rows])
        if self._categories and not (whole.design.l1 or whole.design.l2):
            parameters = self._levels_most_alike(tested, rows, training, fit)
        predictions = tested.predict(parameters)
        if fit.problem is not whole:
            # A row in the separated direction gets the limit that the search was heading for.
            heading = tested.predict(whole.closed_form.parameters) - predictions
            predictions = np.where(fit.diverges(tested), np.copysign(np.inf, heading), predictions)
        return predictions

    def _shares(self, category: _Category, rows: Indices) -> Array:
        """Return each level's share of the weight of these rows, the baseline's first."""
        weights = None if self._design.weights is None else self._design.weights[rows]
        count = category.indicators.stop - category.indicators.start + 1
        totals = np.bincount(category.levels[rows], weights, count)
        return np.asarray(totals / totals.sum())

    def _with_means(
        self, rows: Indices, training: Indices, fitted: Indices, *, known_too: bool = False
    ) -> Design:
        """Return the design of `rows`, with means in the place of the levels that `training` lacks.

        The means are those of `fitted`, the training rows that are not predicted perfectly.
        """
        y = self._design.y[rows]
        if not self._categories:
            blocks = tuple(block[rows] for block in self._design.blocks)
            return Design(blocks, y, intercept=self._design.intercept)
        x = np.hstack([block[rows] for block in self._blocks])
        for category in self._categories:
            unknown = self._shares(category, training)[category.levels[rows]] == 0
            x[unknown | known_too, category.indicators] = self._shares(category, fitted)[1:]
        return self._source.features.design((x,), y, "/model/degree")

    def _levels_most_alike(
        self, tested: Design, rows: Indices, training: Indices, fit: FiniteFit
    ) -> Array:
        """Return the optimum under which the predictions depend least on the levels.

        There is a choice if a pair of levels never met in the training rows, or if a level had too
        few rows for its own slope. The usual choice, the least norm, would depend on the coding.
        """
        problem = fit.problem
        parameters = problem.closed_form.parameters
        if not null_moves(tested, problem.summary).any():
            return parameters
        fitted = training[fit.rows]
        used = np.concatenate([rows, fitted])
        own = self._with_means(used, training, fitted).columns(slice(None))
        mean = self._with_means(used, training, fitted, known_too=True).columns(slice(None))
        # A row of this times the parameters is what the levels add to that row's prediction.
        effects = (own - mean)[1 - tested.intercept : -1].T
        if self._design.weights is not None:
            effects *= np.sqrt(self._design.weights[used])[:, None]
        directions = free_directions(problem.summary)[1]
        moves = effects @ directions.T
        moves[np.abs(moves) < NEGLIGIBLE * np.abs(effects) @ np.abs(directions.T)] = 0.0
        steps = np.linalg.lstsq(moves, -effects @ parameters, rcond=1e-10)[0]
        return np.asarray(parameters + steps @ directions)
