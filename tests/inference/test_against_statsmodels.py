"""Random formulas, with every covariance, loss and kind of weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import downslope
from downslope.inference.distributions import f_tail

pytestmark = pytest.mark.filterwarnings(
    "ignore:cov_type not fully supported"
)  # With a GLM's weights.

EXACT = {"method": "normal_equation"}
PARTS = [
    "x",
    "z",
    "g",
    "h",
    "log(x)",
    "sqrt(z)",
    "I(z / (x**3 + 1))",
    "I((z - 1)**2)",
    "exp(-z)",
    "C(k)",
]
COVARIANCES = ["classical", "HC0", "HC1", "HC2", "HC3", {"cluster": "firm"}, {"hac": 4}]
FAMILIES = {"logistic": sm.families.Binomial, "poisson": sm.families.Poisson}


def table(rng, loss="squared", rows=400):
    frame = pd.DataFrame(
        {
            "x": rng.uniform(0.2, 5, rows),
            "z": rng.uniform(0.3, 3, rows),
            "w": rng.uniform(1, 9, rows),
        }
    )
    frame = frame.assign(
        g=rng.choice(list("abc"), rows), h=rng.choice(list("uv"), rows), k=rng.choice([2, 10], rows)
    )
    p = 0.2 * frame.x - 0.3 * frame.z + 0.4 * (frame.g == "b")
    y = {
        "squared": rng.normal(p, frame.z),
        "logistic": rng.random(rows) < 1 / (1 + np.exp(-p)),
    }.get(loss)
    return frame.assign(
        y=1.0 * (rng.poisson(np.exp(p)) if y is None else y), firm=rng.integers(0, 60, rows)
    )


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8 * np.abs(theirs).max())


def options(covariance, frame):
    if isinstance(covariance, str):
        return {} if covariance == "classical" else {"cov_type": covariance}
    if "hac" in covariance:
        return {"cov_type": "HAC", "cov_kwds": {"maxlags": covariance["hac"]}}
    return {"cov_type": "cluster", "cov_kwds": {"groups": frame.firm}, "use_t": True}


def peer(formula, frame, loss, weighted, covariance):
    weights = frame.w if weighted else np.ones(len(frame))
    formula = (
        formula.replace("log(", "np.log(").replace("sqrt(", "np.sqrt(").replace("exp(", "np.exp(")
    )
    if loss == "squared":
        return smf.wls(formula, frame, weights=weights).fit(**options(covariance, frame))
    model = smf.glm(formula, frame, family=FAMILIES[loss](), var_weights=weights)
    return model.fit(start_params=model.fit(tol=1e-13).params, **options(covariance, frame))


@pytest.mark.parametrize("seed", range(84))
def test_random_formulas(seed):
    rng = np.random.default_rng(seed)
    loss, covariance, weighted = (
        ["squared", "squared", *FAMILIES][seed % 4],
        COVARIANCES[seed % 7],
        seed % 3 == 0,
    )
    covariance = "HC0" if loss != "squared" and covariance in ("HC1", "HC2", "HC3") else covariance
    terms = [
        str(rng.choice([":", "*"])).join(
            rng.choice(PARTS, rng.integers(1, 4 if loss == "squared" else 3), False)
        )
        for _ in range(rng.integers(1, 4))
    ]
    formula = f"y ~ {' + '.join(terms)}{' - 1' if rng.random() < 0.25 else ''}"
    frame, new = table(rng, loss), table(rng, loss, 5)
    ours = downslope.fit(
        frame,
        formula=formula,
        weights="w" if weighted else None,
        model={"loss": loss},
        optimizer=EXACT,
        inference={"covariance": covariance, "level": 0.9},
        residuals=True,
        predict=new,
    )
    theirs, exact = peer(formula, frame, loss, weighted, covariance), ours.closed_form
    if loss == "squared":
        predicted = theirs.get_prediction(new, weights=frame.w.mean() if weighted else 1.0)
    else:
        predicted = theirs.get_prediction(new)
    if isinstance(covariance, dict) and "cluster" in covariance:
        # Its predictions do not follow its tests, which have the clusters less one.
        predicted.dist = stats.t
        predicted.dist_args = (frame.firm.nunique() - 1,)
        if loss != "squared":
            predicted.linpred.dist = predicted.dist
            predicted.linpred.dist_args = predicted.dist_args
    assert len(ours.parameter_names) == len(theirs.params), formula
    close(ours.residuals.fitted, theirs.fittedvalues)
    close(ours.predictions.closed_form, predicted.predicted_mean)
    close(ours.predictions.confidence_intervals, predicted.conf_int(alpha=0.1))
    close([exact.aic, exact.degrees_of_freedom], [theirs.aic, theirs.df_resid])
    # The two put their parameters in different orders.
    order, their_order = np.argsort(exact.parameters), np.argsort(theirs.params.to_numpy())
    for mine, other in [
        (exact.standard_errors, theirs.bse),
        (exact.t_values, theirs.tvalues),
        (exact.confidence_intervals, theirs.conf_int(0.1)),
    ]:
        close(mine[order], other.to_numpy()[their_order])
    np.testing.assert_allclose(
        exact.p_values[order], theirs.pvalues.to_numpy()[their_order], rtol=1e-6
    )
    close(exact.bic, theirs.bic if loss == "squared" else theirs.bic_llf)
    if loss == "squared":
        close(ours.predictions.prediction_intervals, predicted.conf_int(obs=True, alpha=0.1))
        close(exact.adjusted_r_squared, theirs.rsquared_adj)
        if covariance == "classical" or "- 1" not in formula:
            close(exact.f_statistic, theirs.fvalue)
            np.testing.assert_allclose(exact.f_p_value, theirs.f_pvalue, rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", *FAMILIES])
def test_influence_with_weights(loss):
    frame = table(np.random.default_rng(0), loss)
    ours = downslope.fit(
        frame,
        formula="y ~ x * g",
        weights="w",
        model={"loss": loss},
        inference={"covariance": "classical"},
        residuals=True,
    ).residuals
    theirs = peer("y ~ x * g", frame, loss, True, "classical")
    if loss == "squared":
        theirs = sm.OLS(theirs.model.wendog, theirs.model.wexog).fit()
    influence = theirs.get_influence()
    close(ours.leverage, influence.hat_matrix_diag)
    close(ours.cooks_distance, influence.cooks_distance[0])


def test_rows_of_weight_zero_do_not_count():
    frame = table(np.random.default_rng(1))
    frame.loc[::3, "w"] = 0
    asked = {
        "formula": "y ~ x + g",
        "weights": "w",
        "inference": {"covariance": "HC1"},
        "predict": frame[:3],
    }
    ours, without = downslope.fit(frame, **asked), downslope.fit(frame[frame.w > 0], **asked)
    for name in ("standard_errors", "aic", "bic", "f_p_value", "adjusted_r_squared"):
        close(getattr(ours.closed_form, name), getattr(without.closed_form, name))
    close(ours.predictions.prediction_intervals, without.predictions.prediction_intervals)


def test_the_hold_out_and_clusters_follow_the_rows():
    frame = table(np.random.default_rng(2))
    frame.loc[::7, "x"] = np.nan
    inference = {"covariance": {"cluster": "firm"}}
    ours = downslope.fit(
        frame, formula="y ~ x + z", validation_fraction=0.3, residuals=True, inference=inference
    )
    used, others = frame.iloc[ours.residuals.row - 1], frame.drop(ours.residuals.row - 1).dropna()
    theirs = peer("y ~ x + z", used, "squared", False, inference["covariance"])
    close(ours.closed_form.standard_errors, theirs.bse)
    square = np.mean((theirs.predict(others) - others.y) ** 2)
    close(ours.closed_form.validation_rmse, square**0.5)
    close(ours.closed_form.validation_r_squared, 1 - square / others.y.var(ddof=0))


@pytest.mark.parametrize("below", [1, 2, 7, 300, 10**6])
@pytest.mark.parametrize("above", [1, 2, 5, 200])
def test_the_tail_of_f(above, below):
    values = [1e-9, 0.1, 0.9, 1, 1.3, 3, 40]
    ours = [f_tail(f, above, below) for f in values]
    np.testing.assert_allclose(ours, stats.f.sf(values, above, below), rtol=1e-8, atol=1e-300)


def test_an_error_that_clustering_leaves_nothing_of_is_null():
    """Each cluster's residuals add up to zero, so statsmodels gives p = 0 for any data."""
    records = [{"g": "abc"[at % 3], "y": at * at % 7} for at in range(30)]
    found = downslope.fit(
        records, formula="y ~ g", inference={"covariance": {"cluster": "g"}}
    ).closed_form
    assert (np.isnan(found.p_values).all(), found.f_statistic) == (True, None)
