import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from downslope.sklearn import Classifier, Regressor
from tests.loss_oracles import LossObjective, outcomes
from tests.oracles import noisy_plane

X, Y = noisy_plane(60, 3)


@parametrize_with_checks([Regressor(), Regressor("normal_equation")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning"
)  # Many of their data sets are separable.
@parametrize_with_checks([Classifier(), Classifier("coordinate_descent", l2=0.01)])
def test_scikit_learns_checks_of_a_classifier(estimator, check):
    check(estimator)


def test_a_classifier_takes_l1_with_no_other_setting():
    x, y = outcomes("logistic", 80, 5)
    ours = Classifier(l1=0.1).fit(x, y)
    assert (
        LossObjective(x, y, loss="logistic", l1=0.1).violation(
            np.append(ours.intercept_, ours.coef_)
        )
        < 1e-5
    )
    assert 0 < np.count_nonzero(ours.coef_) < 5


def test_the_other_losses_agree_with_their_namesakes():
    x, y = outcomes("logistic", 80, 3)
    words = np.where(y, "spam", "ham")
    ours, theirs = (
        Classifier(l2=0.05).fit(x, words),
        LogisticRegression(C=0.25, tol=1e-12).fit(x, words),
    )
    assert ours.coef_ == pytest.approx(theirs.coef_, rel=1e-4)
    assert ours.predict_proba(x) == pytest.approx(theirs.predict_proba(x), rel=1e-4)
    assert ours.predict(x).tolist() == theirs.predict(x).tolist()
    x, y = outcomes("poisson", 80, 3)
    ours, theirs = (
        Regressor(loss="poisson", l2=0.1).fit(x, y),
        PoissonRegressor(alpha=0.1, tol=1e-12).fit(x, y),
    )
    assert ours.predict(x) == pytest.approx(theirs.predict(x), rel=1e-4)


def test_it_agrees_with_ridge():
    frame, weights = pd.DataFrame(X, columns=["a", "b", "c"]), np.linspace(0, 2, 60)
    ours, theirs = Regressor(l2=0.5).fit(frame, Y, weights), Ridge(alpha=30).fit(frame, Y, weights)
    assert [ours.intercept_, *ours.coef_] == pytest.approx(
        [theirs.intercept_, *theirs.coef_], rel=1e-6
    )
    assert ours.predict(frame) == pytest.approx(theirs.predict(frame), rel=1e-6)
    assert ours.term_names_ == ["a", "b", "c"]


def test_a_search_over_a_pipeline_finds_the_planted_degree():
    grid = {"regressor__degree": np.arange(1, 3), "regressor__l2": [0, 10]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Regressor()), grid).fit(
        X, Y + 5 * X[:, 0] ** 2
    )
    assert search.best_params_ == {"regressor__degree": 2, "regressor__l2": 0}


def test_it_predicts_with_its_centres():
    years = np.arange(1990.0, 2021)[:, None]
    assert Regressor(degree=7).fit(years, (years[:, 0] - 2003) ** 7).predict(
        [[2023]]
    ) == pytest.approx([20**7])


def test_a_short_run_warns_and_a_wrong_setting_is_a_value_error():
    with pytest.warns(ConvergenceWarning, match="max_steps"):
        Regressor("momentum", learning_rate=0.01, max_steps=2, options={"momentum": 0.9}).fit(X, Y)
    with pytest.raises(ValueError, match="learning_rate"):
        Regressor(learning_rate=-1).fit(X, Y)


@pytest.mark.parametrize("fit_intercept", [np.True_, np.False_, None])
def test_fit_intercept_may_be_numpys_or_left_open(fit_intercept):
    ours = Regressor("normal_equation", fit_intercept=fit_intercept).fit(X, Y)
    theirs = Ridge(0, fit_intercept=fit_intercept is not np.False_).fit(X, Y)
    assert [ours.intercept_, *ours.coef_] == pytest.approx([theirs.intercept_, *theirs.coef_])


@pytest.mark.parametrize("estimator", [Regressor, Classifier])
def test_no_steps_leave_the_start_and_warn(estimator):
    start = {"initial_parameters": [1, 2, 3, 4]}
    with pytest.warns(ConvergenceWarning, match="after 0 steps"):
        fitted = estimator(max_steps=0, options=start).fit(X, np.arange(len(X)) % 2)
    assert fitted.coef_.ravel() == pytest.approx([2, 3, 4])
    assert fitted.n_iter_ == 0
