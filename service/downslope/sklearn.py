"""Downslope as scikit-learn estimators. It needs the extra `sklearn`."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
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
from downslope.solvers.losses import LOSSES, LossName


class RefusedError(InvalidInputError, ValueError):
    """scikit-learn's callers expect a ValueError, and Downslope's an error with a `code`."""


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are the fields of a request's `model` and `optimizer`. None leaves one at its default.
    `options` holds any further fields of the optimizer. `l2` is `Ridge`'s `alpha` over the number of rows.

    After `fit`, `coef_` has a number for each of `term_names_`, which are the features unless they have powers or a
    centre. `intercept_` and `n_iter_` are as usual, and `result_` is the whole reply.
    """

    def _fit(self, x: Array, y: Array, sample_weight: Any, **fixed: str) -> FitResult:
        given: dict[str, Any] = {
            name: value for name, value in self.get_params().items() if value is not None
        } | fixed
        fields = {
            "model": {name: given.pop(name) for name in Model.model_fields if name in given},
            "optimizer": given.pop("options", {}) | given,
            "feature_names": getattr(self, "feature_names_in_", None),
            "weights": np.full(len(y), sample_weight)
            if np.isscalar(sample_weight)
            else sample_weight,
        }
        context = HERE.context()
        try:
            checked = runs.check(make_call(FitRequest, x, y, fields).request, context)
            with runs.solved(checked, context) as (_, reply):
                self.result_ = result = FitResult.of(reply)
        except InvalidInputError as error:
            raise RefusedError(
                error.reason,
                code=error.code,
                remedy=error.remedy,
                fix=error.fix,
                faults=error.faults,
            ) from None
        if not result.converged:
            warnings.warn(result.warnings[-1].message, ConvergenceWarning, stacklevel=3)
        self._features = checked.source.features
        self.term_names_, self.n_iter_ = (
            result.parameter_names[self._features.intercept :],
            max(1, result.steps),
        )
        return result

    def _predict(self, X: Any, loss: LossName = "squared") -> Array:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        rows = replace(self._features.design((x,), np.zeros(len(x)), ""), loss=LOSSES[loss]())
        return predict(rows, np.append([self.intercept_] * rows.intercept, self.coef_), "")


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = (
        f"A linear model under the `squared`, `huber` or `poisson` loss.\n\n{_Estimator.__doc__}"
    )

    def __init__(
        self,
        method: str = "batch",
        *,
        loss: LossName = "squared",
        huber_delta: float | None = None,
        learning_rate: float | str | None = None,
        batch_size: int | None = None,
        max_steps: int | None = None,
        epochs: int | None = None,
        seed: int | None = None,
        options: dict[str, Any] | None = None,
        degree: int = 1,
        l2: float = 0.0,
        l1: float = 0.0,
        fit_intercept: bool = True,
    ) -> None:
        # scikit-learn reads an estimator's parameters from this signature, so each must be named in it.
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        parameters = self._fit(x, y, sample_weight).parameters
        self.intercept_, self.coef_ = (
            float(parameters[: self.fit_intercept].sum()),
            parameters[self.fit_intercept :].copy(),
        )
        return self

    def predict(self, X: Any) -> Array:
        return self._predict(X, self.loss)


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = f"Logistic regression on two classes. For more, use `OneVsRestClassifier`.\n\n{_Estimator.__doc__}"

    def __init__(
        self,
        method: str | None = None,
        *,
        learning_rate: float | str | None = None,
        batch_size: int | None = None,
        max_steps: int | None = None,
        epochs: int | None = None,
        seed: int | None = None,
        options: dict[str, Any] | None = None,
        degree: int = 1,
        l2: float = 0.0,
        l1: float = 0.0,
        fit_intercept: bool = True,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            reason = f"Only binary classification is supported, and y has {len(self.classes_):,} classes."
            raise RefusedError(
                reason, code="unusable_target", remedy="Wrap this in a OneVsRestClassifier."
            )
        method = self.method or ("coordinate_descent" if self.l1 else "newton")
        parameters = self._fit(
            x, codes.astype(np.float64), sample_weight, loss="logistic", method=method
        ).parameters[None]
        self.intercept_, self.coef_ = (
            parameters[:, : self.fit_intercept].sum(axis=1),
            parameters[:, self.fit_intercept :].copy(),
        )
        return self

    def decision_function(self, X: Any) -> Array:
        return self._predict(X)

    def predict_proba(self, X: Any) -> Array:
        ones = self._predict(X, "logistic")
        return np.column_stack([1 - ones, ones])

    def predict(self, X: Any) -> Any:
        ones = self.decision_function(X) > 0
        return self.classes_[ones.astype(int)]
