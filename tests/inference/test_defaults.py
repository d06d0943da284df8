"""Tests keep their level, and errors follow the data, under default settings."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.genmod.families import Poisson

import downslope
from downslope.errors import InvalidInputError
from downslope.inference.distributions import chi_squared_tail

EXACT = {"method": "normal_equation"}
SCENARIOS = ["plain counts", "overdispersed counts", 5, 10, 20, 50]


def null_p_value(scenario, rng):
    """Return the p-value of a coefficient that is zero. A number stands for so many clusters."""
    if isinstance(scenario, str):
        x = np.column_stack([rng.integers(2, size=100), rng.normal(size=100)])
        mean = np.exp(2 + 0.4 * x[:, 1])
        if scenario == "overdispersed counts":
            mean *= rng.gamma(2, 1 / 2, size=100)
        fitted = downslope.fit(x, rng.poisson(mean), model={"loss": "poisson"}, optimizer=EXACT)
        return fitted.closed_form.p_values[1]
    # Half of the variance of both the feature and the noise is shared within a cluster.
    firm = np.repeat(np.arange(scenario), 10)
    x, y = rng.normal(size=(2, scenario))[:, firm] + rng.normal(size=(2, len(firm)))
    fitted = downslope.fit(
        pd.DataFrame({"x": x, "y": y, "firm": firm}),
        target="y",
        features=["x"],
        inference={"covariance": {"cluster": "firm"}},
        optimizer=EXACT,
    )
    return fitted.closed_form.p_values[1]


def rejection_rate(scenario, draws):
    rng = np.random.default_rng(0)
    return np.mean([null_p_value(scenario, rng) < 0.05 for _ in range(draws)])


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_null_coefficient_is_seldom_rejected(scenario):
    assert 0.02 <= rejection_rate(scenario, 200) <= 0.12


@pytest.mark.parametrize("freedom", [1, 2, 9, 300, 10**5, 10**7])
def test_the_tail_of_chi_squared(freedom):
    for tail in (0.4, 0.01):
        statistic = stats.chi2.isf(tail, freedom)
        assert chi_squared_tail(statistic, freedom) == pytest.approx(tail, rel=5e-3)


def counts(shape):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(size=80), "w": rng.uniform(0.5, 1.5, 80)})
    return frame.assign(y=rng.poisson(np.exp(2 + frame.x / 3) * rng.gamma(shape, 1 / shape, 80)))


@pytest.mark.parametrize(
    ("shape", "asked", "used"),
    [
        (2, "auto", "quasi"),
        (2, "classical", "classical"),
        (1e9, "auto", "classical"),
        (1e9, "quasi", "quasi"),
    ],
)
def test_quasi_errors_are_the_default_for_overdispersed_counts(shape, asked, used):
    frame = counts(shape)
    ours = downslope.fit(
        frame,
        formula="y ~ x",
        weights="w",
        model={"loss": "poisson"},
        inference={"covariance": asked},
        predict=frame[:3],
        residuals=True,
    )
    model = smf.glm("y ~ x", frame, family=Poisson(), var_weights=frame.w)
    quasi = used == "quasi"
    theirs = model.fit(tol=1e-13, scale="X2" if quasi else None, use_t=quasi)
    assert ours.inference.covariance == used
    assert f"Standard errors: {used}" in str(ours)
    exact = ours.closed_form
    assert exact.dispersion == pytest.approx(theirs.pearson_chi2 / theirs.df_resid)
    np.testing.assert_allclose(exact.standard_errors, theirs.bse, rtol=1e-6)
    np.testing.assert_allclose(exact.confidence_intervals, theirs.conf_int(), rtol=1e-6)
    x = np.column_stack([np.ones(3), frame.x[:3]])
    intervals = np.exp(theirs.t_test(x).conf_int())
    np.testing.assert_allclose(ours.predictions.confidence_intervals, intervals, rtol=1e-6)
    variances = theirs.scale * (1 - ours.residuals.leverage)
    standardized = theirs.resid_pearson / np.sqrt(variances)
    np.testing.assert_allclose(ours.residuals.standardized, standardized, rtol=1e-6)


def test_a_binary_target_is_never_overdispersed():
    """One misfit far from the boundary makes Pearson's χ² vast."""
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=300), 5.0)
    y = np.append(rng.logistic(size=300) < 3 * x[:-1], False)
    ours = downslope.fit(x, 1.0 * y, model={"loss": "logistic"})
    assert ours.closed_form.dispersion > 2
    assert ours.inference.covariance == "classical"


@pytest.mark.parametrize("clusters", [2, 8])
def test_clustered_t_and_f_agree(clusters):
    frame = counts(2).assign(firm=np.arange(80) % clusters)
    ours = downslope.fit(frame, formula="y ~ x", inference={"covariance": {"cluster": "firm"}})
    exact = ours.closed_form
    assert exact.clusters == clusters
    assert exact.p_values[1] == pytest.approx(2 * stats.t.sf(abs(exact.t_values[1]), clusters - 1))
    assert exact.f_p_value == pytest.approx(exact.p_values[1])
    assert f"in {clusters} clusters" in str(ours)


def series():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 60)).cumsum(axis=1)
    return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60), "x": x, "y": y})


def newey_west(frame):
    return downslope.fit(frame, formula="y ~ x", inference={"covariance": {"hac": 4}})


@pytest.mark.parametrize(
    "order",
    ["forward", "backward", "shuffled", "years", "other dates", "by year only", "with years"],
)
def test_newey_west_follows_the_dates(order):
    frame = series()
    theirs = smf.ols("y ~ x", frame).fit(cov_type="HAC", cov_kwds={"maxlags": 4})
    shuffled = frame.sample(frac=1, random_state=0)
    given = {
        "forward": frame,
        "backward": frame[::-1],
        "shuffled": shuffled,
        "years": shuffled.drop(columns="day").assign(Year=1950 + shuffled.index),
        "other dates": frame.assign(born=shuffled.day.to_numpy()),
        "by year only": shuffled.assign(year=shuffled.index // 30).sort_values("year"),
        "with years": shuffled.assign(year=shuffled.index // 30),
    }
    ours = newey_west(given[order])
    np.testing.assert_allclose(ours.closed_form.standard_errors, theirs.bse)
    was_sorted = "rows_sorted" in [warning.code for warning in ours.warnings]
    assert was_sorted == (order not in ("forward", "backward", "other dates"))


@pytest.mark.parametrize("fault", ["repeated", "missing", "conflicting"])
def test_newey_west_refuses_dates_that_settle_no_order(fault):
    frame = series()
    shuffled = frame.sample(frac=1, random_state=0)
    if fault == "conflicting":
        frame["born"] = frame.day.sample(frac=1, random_state=1).to_numpy()
    else:
        frame.loc[5, "day"] = frame.day[4] if fault == "repeated" else pd.NaT
    with pytest.raises(InvalidInputError, match="Sort the rows by time"):
        newey_west(frame.loc[shuffled.index])
    assert np.isfinite(newey_west(frame).closed_form.standard_errors).all()


if __name__ == "__main__":
    for each in SCENARIOS:
        print(each, rejection_rate(each, 1000))
