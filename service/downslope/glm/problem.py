"""A model's cost on some data, and what is learned about it when someone asks."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.glm import lasso, least_squares, newton
from downslope.glm.data import Data
from downslope.glm.factorization import Factorization, factorize
from downslope.glm.families import Family
from downslope.glm.hessian import Hessian
from downslope.glm.moments import Moments, measure
from downslope.glm.objective import Objective
from downslope.glm.optimum import Optimum
from downslope.glm.penalty import Penalty
from downslope.glm.quadratic import QuadraticObjective
from downslope.glm.scaling import Coordinates, Scaling, Standardized, Whitened

T = TypeVar("T")


class Problem:
    """Data, a family and a penalty. Each result is computed when it is first used, and then kept.

    Only a setting that the family leaves to the data, such as Huber's δ, is chosen at once. That
    can take several fits.

    Nothing in `cache` grows with the number of rows or refers to them. A caller who meets the same
    problem again can pass the same dictionary, and so spare every pass.

    Call it under `np.errstate(all="ignore")`. It raises OverflowError for any result that is
    outside the range of a float.

    >>> from downslope.glm.families import Squared
    >>> from downslope.glm.matrix import Matrix
    >>> data = Data(Matrix((np.array([[1.0], [2.0], [4.0]]),)), np.array([3.0, 5.0, 9.0]))
    >>> Problem(data, Squared()).optimum.parameters.tolist()
    [1.0, 2.0]
    """

    def __init__(
        self,
        data: Data,
        family: Family,
        penalty: Penalty | None = None,
        cache: dict[Hashable, Any] | None = None,
    ) -> None:
        self.data = data
        if penalty is None:
            penalty = Penalty.uniform(data.matrix.width, data.matrix.intercept)
        self.penalty = penalty
        self.cache = {} if cache is None else cache
        self._objectives: WeakValueDictionary[Scaling, Objective] = WeakValueDictionary()
        self.family: Family = self.remember("family", lambda: self._calibrated(family))

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value that `cache` has under this key, computing it first if need be."""
        if key not in self.cache:
            self.cache[key] = compute()
        value: T = self.cache[key]
        return value

    def on(self, data: Data) -> "Problem":
        """Return the problem with the same family and penalty on other rows."""
        return Problem(data, self.family, self.penalty)

    def varied(self, family: Family, penalty: Penalty) -> "Problem":
        """Return another problem on the same rows, which repeats no pass that still holds."""
        kept = ["moments"]
        if np.array_equal(penalty.l2, self.penalty.l2):
            kept.append("factorization")
        cache: dict[Hashable, Any] = {key: self.cache[key] for key in kept if key in self.cache}
        return Problem(self.data, family, penalty, cache)

    def _calibrated(self, family: Family) -> Family:
        last: Problem | None = None

        def solve(trial: Family, data: Data) -> Array:
            nonlocal last
            if last is None:
                last = Problem(data, trial, self.penalty)
            else:
                last = last.varied(trial, self.penalty)
            return last.optimum.parameters

        return family.calibrated(self.data, solve, sparse=self.penalty.has_l1)

    @property
    def is_least_squares(self) -> bool:
        """Whether the cost is quadratic: the squared loss, with no lasso term."""
        return self.family.quadratic and not self.penalty.has_l1

    @cached_property
    def moments(self) -> Moments:
        return self.remember("moments", lambda: measure(self.data))

    @cached_property
    def matrix_factorization(self) -> Factorization:
        """The factorization of least squares on the same matrix, with the same ridge term.

        Every family needs it, for the matrix's rank and for the directions that the data span.
        """
        return self.remember(
            "factorization", lambda: factorize(self.data, self.moments, self.penalty)
        )

    @cached_property
    def standardized(self) -> Standardized:
        """The standardized coordinates, whose origin is the family's best constant prediction."""
        return self._constant_fit[0]

    @property
    def constant_cost(self) -> float:
        """The cost of the best constant prediction, in standardized units."""
        return self._constant_fit[1]

    @cached_property
    def _constant_fit(self) -> tuple[Standardized, float]:
        if self.family.quadratic:
            return self.moments.standardized, self.moments.y_variance / 2
        return self.remember("constant_fit", self._fit_constant)

    def _fit_constant(self) -> tuple[Standardized, float]:
        family = self.family
        best = np.asarray(family.best_constant(self.data))
        standardized = replace(
            self.moments.standardized,
            origin=float(best) if self.data.matrix.intercept else 0.0,
            y_scale=family.unit(self.moments.standardized.unit),
            shifts_target=family.shift_invariant,
        )
        if not self.moments.y_variance:
            return standardized, 0.0
        cost = float(self.data.blocks.mean(lambda block: family.loss(best, block.y)))
        return standardized, cost / standardized.unit / standardized.unit

    @property
    def has_constant(self) -> bool:
        """Whether the model has an intercept, or features that add up to a column of ones."""
        if self.data.matrix.intercept:
            return True
        explained = np.sum((self.moments.means[:-1] @ self.matrix_factorization.inverse) ** 2)
        return bool(abs(1 - explained) < 1e-10)

    @property
    def has_one_extreme_outcome(self) -> bool:
        """Whether all rows push the prediction to the same infinity, so that nothing can be fitted.

        No penalty helps then, since the intercept is never penalized.
        """

        def look() -> bool:
            y = self.data.y
            first = y[[np.argmax(self.data.counted)]]
            return bool(
                self.family.escape(first).any() and (y == first).all(where=self.data.counted)
            )

        return not self.family.shift_invariant and self.remember("one_outcome", look)

    def unexplained(self, scaled_loss: float) -> float:
        """Return 1 - R², which is a fit's mean loss as a share of a constant prediction's.

        Least squares without a constant is measured against predicting zero, as in statsmodels.
        """
        baseline = self.constant_cost
        if self.family.quadratic and not self.has_constant:
            baseline += float(self.moments.means[-1]) ** 2 / 2
        return scaled_loss / (baseline or np.nan)

    @cached_property
    def optimum(self) -> Optimum:
        return self.remember("optimum", self._solve)

    @np.errstate(all="ignore")
    def _solve(self) -> Optimum:
        if not self.family.quadratic:
            optimum = newton.solve(self)
        elif self.penalty.has_l1:
            optimum = lasso.solve(self)
        else:
            optimum = least_squares.solve(self)
        if not (np.isfinite(optimum.cost) and np.isfinite(optimum.parameters).all()):
            raise OverflowError
        if self.matrix_factorization.rest_is_penalized and not self.penalty.has_l1:
            optimum = self._certified_in_all_directions(optimum)
        return optimum

    def _certified_in_all_directions(self, optimum: Optimum) -> Optimum:
        """Add to the gap's bound what rounding has left outside the space that was searched."""
        objective = Objective(self, self.standardized, copies_rows=False)
        gradient = objective.gradient(objective.position(optimum.parameters))
        outside = optimum.hessian.rest.coordinates(gradient / optimum.hessian.balance)
        return replace(
            optimum, scaled_gap_bound=optimum.scaled_gap_bound + float(outside @ outside)
        )

    def costs(self, parameters: Array) -> Array:
        """Return the cost of parameters (..., width), both in the user's units."""
        if not self.family.quadratic:
            return self.objective("none").cost(parameters)
        objective = self.objective("standardize")
        costs = self.matrix_factorization.cost + objective.merit(objective.position(parameters))
        return objective.coordinates.costs_to_user(costs)

    @property
    def factored_hessian(self) -> Factorization:
        """The Hessian at the optimum. That of the squared loss is known without the optimum."""
        if self.family.quadratic:
            return self.matrix_factorization
        return self.optimum.hessian

    @property
    def condition(self) -> float:
        """The condition number of least squares on the standardized matrix, with each parameter
        rescaled so that the ridge term on it is no steeper than the data."""
        factored = self.matrix_factorization
        if not factored.rest_is_penalized:
            return factored.condition
        hessian = Hessian.of(factored, self.standardized, self.standardized)
        balance = np.hypot(1.0, factored.ridge_root)
        balanced = Hessian(hessian.root / balance, factored.ridge_root / balance)
        return self.remember("condition", lambda: balanced.condition)

    def coordinates(self, scaling: Scaling) -> Coordinates:
        width = self.data.matrix.width
        if scaling == "none":
            return Coordinates(width)
        if scaling == "standardize":
            return self.standardized
        return Whitened.of(self.standardized, self.factored_hessian, width)

    def hessian(self, coordinates: Coordinates) -> Hessian:
        """Return the Hessian at the optimum in some of this problem's coordinates."""

        def convert() -> Hessian:
            hessian = Hessian.of(self.factored_hessian, self.standardized, coordinates)
            if len(hessian.root) and not 1e-290 < hessian.diagonal.sum() < 1e290:
                raise OverflowError
            return hessian

        return self.remember(("hessian", coordinates.scaling), convert)

    def objective(self, scaling: Scaling) -> Objective:
        """Return the cost in these coordinates. Runs that use it at once share its rows."""
        objective = self._objectives.get(scaling)
        if objective is None:
            kind = QuadraticObjective if self.family.quadratic else Objective
            objective = self._objectives[scaling] = kind(self, self.coordinates(scaling))
        return objective
