"""Downslope as a scikit-learn estimator. It needs the extra `sklearn`."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from downslope.errors import InvalidInputError
from downslope.features.terms import predict
from downslope.fitting import runs
from downslope.interface.calls import make_call
from downslope.interface.local import HERE
from downslope.interface.results import FitResult
from downslope.schemas.datasets import Model
from downslope.schemas.requests import FitRequest
from downslope.solvers.arrays import Array


class RefusedError(InvalidInputError, ValueError):
    """scikit-learn's callers expect a ValueError, and Downslope's an error with a `code`."""


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares by any of Downslope's methods.

    The parameters are the fields of a request's `model` and `optimizer`. None leaves one at its default, and `options`
    holds any further fields of the optimizer. `l2` is scikit-learn's `alpha` divided by the number of rows.

    After `fit`, `coef_` has a number for each of `term_names_`, which are the features unless they have powers or a
    centre. `intercept_` and `n_iter_` are as usual, and `result_` is the whole reply.
    """

    def __init__(
        self,
        method: str = "batch",
        *,
        learning_rate: float | str | None = None,
        batch_size: int | None = None,
        max_steps: int | None = None,
        epochs: int | None = None,
        seed: int | None = None,
        options: dict[str, Any] | None = None,
        degree: int = 1,
        l2: float = 0.0,
        fit_intercept: bool = True,
    ) -> None:
        self.method = method
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.epochs = epochs
        self.seed = seed
        self.options = options
        self.degree = degree
        self.l2 = l2
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        given = {name: value for name, value in self.get_params().items() if value is not None}
        fields = {
            "model": {name: given.pop(name) for name in Model.model_fields if name in given},
            "optimizer": given.pop("options", {}) | given,
            "feature_names": getattr(self, "feature_names_in_", None),
            "weights": np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight,
        }
        context = HERE.context()
        try:
            checked = runs.check(make_call(FitRequest, x, y, fields).request, context)
            with runs.solved(checked, context) as (_, reply):
                self.result_ = result = FitResult.of(reply)
        except InvalidInputError as error:
            raise RefusedError(
                error.reason, code=error.code, remedy=error.remedy, fix=error.fix, faults=error.faults
            ) from None
        if not result.converged:
            warnings.warn(result.warnings[-1].message, ConvergenceWarning, stacklevel=2)
        self._features = checked.source.features
        first = int(self._features.intercept)
        self.intercept_, self.coef_ = float(result.parameters[:first].sum()), result.parameters[first:].copy()
        self.term_names_, self.n_iter_ = result.parameter_names[first:], max(1, result.steps)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        rows = self._features.design((x,), np.zeros(len(x)), "")
        return predict(rows, np.append([self.intercept_] * rows.intercept, self.coef_), "")
