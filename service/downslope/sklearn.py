"""Downslope as scikit-learn estimators. It needs the extra `sklearn`."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import downslope
from downslope.errors import InvalidInputError
from downslope.wording import counted

Array = NDArray[np.float64]


class RefusedError(InvalidInputError, ValueError):
    """An error of Downslope that is also the ValueError that scikit-learn's callers expect."""


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        refused = RefusedError(error.detail)
        vars(refused).update(vars(error))
        raise refused from None


def _store_parameters(self: object, **parameters: Any) -> None:
    vars(self).update(parameters)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are keywords of `downslope.fit`, and None leaves one at its default.
    `options` holds any further fields of the optimizer. `l2` is `Ridge`'s `alpha` divided by the
    number of rows.

    After `fit`, `coef_` has a number for each of `term_names_`, which are the features unless they
    have powers or a centre. `intercept_` and `n_iter_` are as usual, and `result_` is the result.
    """

    def _fit(self, x: Array, y: Any, sample_weight: Any, **fixed: str) -> tuple[float, Array]:
        """Fit the data, and return the intercept and the coefficients."""
        keywords = self.get_params() | fixed
        keywords["optimizer"] = keywords.pop("options")
        keywords["feature_names"] = getattr(self, "feature_names_in_", None)
        keywords["weights"] = sample_weight
        if np.isscalar(sample_weight):
            keywords["weights"] = np.full(len(y), sample_weight)
        with _as_value_error():
            result = copy.copy(downslope.fit(x, y, **keywords))  # A copy lets go of the data.
        if not result.converged:
            # A run that was asked for no step has no warning of its own.
            sentences = [f"The run has not converged after {counted(result.steps, 'step')}."]
            sentences += [warning.message for warning in result.warnings]
            message = " ".join(sentences)
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        first = int(result.fitted_model()._model.intercept)
        self.result_ = result
        self.term_names_ = result.parameter_names[first:]
        self.n_iter_ = max(result.steps, int(result.converged))  # An exact solve counts as one.
        return float(result.parameters[:first].sum()), result.parameters[first:].copy()

    def _predict(self, X: Any, **changes: str) -> Array:
        """Return the run's predictions, by the fitted model with these fields changed."""
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        # No interval is returned, and it would take most of the time.
        model = replace(self.result_.fitted_model()._model, uncertainty=None, ranges={}, **changes)
        with _as_value_error():
            return np.array(downslope.KeptModel(model).predict(x).optimizer)


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = f"A linear model of a number, under any loss.\n\n{_Estimator.__doc__}"

    def __init__(
        self,
        method: str | None = None,
        *,
        loss: str = "squared",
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
        # scikit-learn reads an estimator's parameters from this signature, so each is named in it.
        _store_parameters(**locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        self.intercept_, self.coef_ = self._fit(x, y, sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        return self._predict(X)


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = f"Logistic regression on two classes.\n\n{_Estimator.__doc__}"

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
        _store_parameters(**locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise RefusedError(
                "Only binary classification is supported, "
                f"and y has {len(self.classes_):,} classes.",
                code="unusable_target",
                remedy="Wrap this in a OneVsRestClassifier.",
            )
        intercept, coefficients = self._fit(
            x, codes, sample_weight, loss="logistic", method=self.method or "newton"
        )
        self.intercept_ = np.array([intercept])
        self.coef_ = coefficients[None]
        return self

    def decision_function(self, X: Any) -> Array:
        return self._predict(X, loss="squared")  # That loss has no link, so this is the log-odds.

    def predict_proba(self, X: Any) -> Array:
        positive = self._predict(X)
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> Any:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]
