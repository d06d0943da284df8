"""Rows that are predicted perfectly are set aside, and the others keep their fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.optimize import linprog

import downslope

EXACT = {"method": "normal_equation"}
FAMILIES = {"logistic": sm.families.Binomial, "poisson": sm.families.Poisson}


def with_rare_level(loss, rare):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=90), "g": rng.choice(list("mn"), 90)})
    mean = np.exp(frame.x / 2)
    y = rng.poisson(mean) if loss == "poisson" else rng.random(90) < mean / (1 + mean)
    frame = frame.assign(y=1.0 * y, w=rng.uniform(0.5, 1.5, 90), firm=np.arange(90) // 3)
    frame.loc[:2, ["g", "y"]] = rare, 0.0
    return frame


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("rare", ["a", "z"], ids=["baseline", "other"])
@pytest.mark.parametrize("covariance", ["classical", "HC0", {"cluster": "firm"}], ids=str)
def test_the_other_rows_keep_their_fit(loss, rare, covariance):
    frame = with_rare_level(loss, rare)
    rest = frame[3:]
    ours = downslope.fit(
        frame,
        formula="y ~ x + g",
        weights="w",
        model={"loss": loss},
        inference={"covariance": covariance},
        predict=frame[2:8],
        residuals=True,
        optimizer=EXACT,
    )
    options = {"cov_type": "HC0"} if covariance == "HC0" else {}
    if isinstance(covariance, dict):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": rest.firm}, "use_t": True}
    model = smf.glm("y ~ x + g", rest, family=FAMILIES[loss](), var_weights=rest.w)
    theirs = model.fit(start_params=model.fit(tol=1e-13).params, **options)
    exact = ours.closed_form

    names = np.array(ours.parameter_names)
    unbounded = ["g=z"] if rare == "z" else ["intercept", "g=m", "g=n"]
    assert names[np.isnan(exact.parameters)].tolist() == unbounded
    assert names[np.isnan(exact.standard_errors)].tolist() == unbounded
    (warning,) = (each for each in ours.warnings if each.code == "separable")
    assert [name for name in names if f'"{name}"' in warning.message] == unbounded
    assert (exact.rows_set_aside, exact.degrees_of_freedom) == (3, theirs.df_resid)
    np.testing.assert_allclose(
        [exact.parameters[1], exact.standard_errors[1], exact.p_values[1], exact.aic],
        [theirs.params.x, theirs.bse.x, theirs.pvalues.x, theirs.aic],
        rtol=1e-7,
    )
    np.testing.assert_allclose(ours.residuals.fitted, [0, 0, 0, *theirs.fittedvalues], rtol=1e-7)
    leverage = [np.nan] * 3 + [*theirs.get_influence().hat_matrix_diag]
    np.testing.assert_allclose(ours.residuals.leverage, leverage, rtol=1e-6)

    predicted = ours.predictions
    np.testing.assert_allclose(predicted.closed_form, [np.nan, *theirs.fittedvalues[:5]], rtol=1e-7)
    intervals = model.family.link.inverse(theirs.t_test(model.exog[:5]).conf_int())
    np.testing.assert_allclose(predicted.confidence_intervals[1:], intervals, rtol=1e-6)
    assert [each.row for each in predicted.unscored] == [1]
    assert np.isfinite(predicted.optimizer).all()


def separated_by_linear_programming(x, y, loss):
    """Return the rows that some direction moves towards their limits, while it harms no row."""
    x = np.column_stack([np.ones(len(x)), x])
    signs = 2 * y - 1 if loss == "logistic" else -1.0 * (y == 0)
    rows, width = x.shape
    fixed = x[signs == 0]
    found = linprog(
        np.append(np.zeros(width), -np.ones(rows)),
        A_ub=np.hstack([-signs[:, None] * x, np.eye(rows)]),
        b_ub=np.zeros(rows),
        A_eq=np.hstack([fixed, np.zeros((len(fixed), rows))]),
        b_eq=np.zeros(len(fixed)),
        bounds=[(None, None)] * width + [(0, 1)] * rows,
    )
    return found.x[width:] > 0.5


@pytest.mark.parametrize("loss", FAMILIES)
def test_the_rows_set_aside_are_those_of_a_linear_program(loss):
    partial = 0
    out_of_reach = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = 1.0 * rng.integers(-1, 3, (24, 6)) * (rng.random((24, 6)) < 0.25)
        x[:, 0] = rng.standard_cauchy(24)
        y = 1.0 * rng.poisson(1, 24) * (rng.logistic(size=24) < x[:, 0])
        y = np.minimum(y, 1) if loss == "logistic" else y
        ours = downslope.fit(x, y, model={"loss": loss}, optimizer=EXACT, residuals=True)
        expected = separated_by_linear_programming(x, y, loss)
        if expected.all():
            assert ours.closed_form.parameters is None
            continue
        set_aside = np.isnan(ours.residuals.leverage)
        assert set_aside[expected].all(), seed
        if (set_aside != expected).any():
            # An optimum so far out that rows fit to nine digits may be taken for an infinite one.
            p = ours.parameters[0] + x @ ours.parameters[1:]
            assert np.abs(p[set_aside]).min() > 20, seed
            out_of_reach += 1
        partial += expected.any()
    assert out_of_reach <= 3
    assert partial > 15


def test_extreme_rows_and_repeated_columns_are_not_taken_for_separation():
    frame = with_rare_level("logistic", "z")
    frame.loc[3, ["x", "y"]] = 500.0, 1.0
    frame["twice"] = 2 * frame.x
    ours = downslope.fit(frame, formula="y ~ x + twice + g", model={"loss": "logistic"})
    assert ours.closed_form.rows_set_aside == 3
    assert np.isnan(ours.closed_form.parameters).tolist() == [False] * 4 + [True]
    assert {"separable", "rank_deficient"} <= {each.code for each in ours.warnings}


def test_rows_held_out_are_scored():
    frame = with_rare_level("logistic", "z")
    frame.loc[:11, ["g", "y"]] = "z", 0.0
    asked = {"formula": "y ~ x + g", "model": {"loss": "logistic"}, "optimizer": EXACT}
    ours = downslope.fit(frame, validation_fraction=0.3, residuals=True, **asked)
    training = frame.iloc[ours.residuals.row - 1].query("g != 'z'")
    others = frame.drop(ours.residuals.row - 1)
    theirs = smf.glm("y ~ x + g", training, family=sm.families.Binomial()).fit(tol=1e-13)
    predicted = theirs.predict(others.query("g != 'z'")).reindex(others.index, fill_value=0.0)
    rmse = np.sqrt(np.mean((predicted - others.y) ** 2))
    assert ours.closed_form.validation_rmse == pytest.approx(rmse)


def test_a_separated_level_gets_its_limit_in_cross_validation():
    frame = with_rare_level("poisson", "z")[:30]
    errors = np.zeros(30)
    for row in range(3, 30):
        peer = smf.glm("y ~ x + g", frame[3:].drop(row), family=sm.families.Poisson()).fit()
        errors[row] = peer.predict(frame.loc[[row]])[row] - frame.y[row]
    candidates = [{"formula": "y ~ x + g", "model": {"loss": "poisson"}}]
    (ours,) = downslope.select(frame, candidates=candidates, folds=30).candidates
    assert ours.cv_rmse == pytest.approx(np.mean(errors**2) ** 0.5)


def scored(frame, formula, folder):
    fitted = downslope.fit(frame, formula=formula, model={"loss": "logistic"})
    fitted.save(folder / "model.json")
    downslope.load(folder / "model.json").score(frame, folder / "scored.csv")
    return pd.read_csv(folder / "scored.csv")


def test_a_scored_file_notes_the_rows_of_a_separated_level(tmp_path):
    rows = scored(with_rare_level("logistic", "z"), "y ~ x + g", tmp_path)
    assert rows.note[:3].str.contains("predicts perfectly").all()
    assert (
        rows.prediction.isna().tolist() == rows.note.notna().tolist() == [True] * 3 + [False] * 87
    )


def test_a_scored_file_says_in_each_row_that_there_is_no_optimum(tmp_path):
    frame = with_rare_level("logistic", "z")
    rows = scored(frame.assign(y=frame.x > 0), "y ~ x", tmp_path)
    assert rows.note.fillna("").str.contains("no optimum").all()
