"""The optimum of the losses and penalties that have no formula."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet

from tests.loss_oracles import LossObjective, outcomes
from tests.real_data import outcome_sets, rescaled

CLASSICAL = {"covariance": "classical"}
EXACT = {"method": "normal_equation"}
FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
SETS = outcome_sets()
SEPARABLE = ["breast_cancer", "iris setosa", "wine", "digits"]


def glm(loss, x, y, **given):
    model = sm.GLM(y, sm.add_constant(x), FAMILIES[loss], **given)
    return model.fit(start_params=model.fit(tol=1e-13).params)


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


@pytest.mark.parametrize("name", sorted(SETS.keys() - SEPARABLE))
@pytest.mark.parametrize("units", ["raw", "rescaled"])
def test_real_data_agree_with_statsmodels_in_any_units(fit, name, units):
    loss, raw, y = SETS[name]
    x, peer = raw if units == "raw" else rescaled(raw, y)[0], glm(loss, raw, y)
    found = fit(
        dataset={"x": x, "y": y}, model={"loss": loss}, optimizer=EXACT, inference=CLASSICAL
    )["closed_form"]
    factors = np.append(1, np.abs(x).max(axis=0) / np.abs(raw).max(axis=0))
    assert found["parameters"] * factors == pytest.approx(peer.params, rel=1e-8)
    assert found["standard_errors"] * factors == pytest.approx(peer.bse, rel=1e-8)
    assert found["p_values"] == pytest.approx(peer.pvalues, rel=1e-6, abs=1e-300)
    assert found["confidence_intervals"] * factors[:, None] == pytest.approx(
        peer.conf_int(), rel=1e-7
    )
    assert found["cost"] == pytest.approx(peer.deviance / 2 / len(y), rel=1e-12)
    assert found["r_squared"] == pytest.approx(1 - peer.deviance / peer.null_deviance)
    assert (found["found_by"], found["unique"]) == ("newton", True)
    assert found["certified_gap"] < 1e-15


@pytest.mark.parametrize("loss", FAMILIES)
def test_weights_count_as_repeated_rows(fit, loss):
    (x, y), weights = outcomes(loss, 60, 2), np.arange(60) % 4
    x[0] = 1e6  # Its weight is 0.
    found = fit(
        dataset={"x": x, "y": y, "weights": weights}, model={"loss": loss}, inference=CLASSICAL
    )["closed_form"]
    peer = glm(loss, x.repeat(weights, axis=0), y.repeat(weights))
    assert found["parameters"] == pytest.approx(peer.params, rel=1e-9)
    assert found["standard_errors"] == pytest.approx(peer.bse, rel=1e-8)


@st.composite
def problems(draw):
    loss = draw(st.sampled_from(["squared", "logistic", "poisson", "huber"]))
    rows, features = draw(st.sampled_from([6, 12, 40, 300])), draw(st.sampled_from([1, 2, 5, 20]))
    x, y = outcomes(loss, rows, features, draw(st.integers(0, 999)))
    y[:2] = 0, 1
    if features > 1 and draw(st.booleans()):
        x[:, -1] = draw(st.sampled_from([0.0, 1.0, -2.0])) * x[:, 0] + draw(
            st.sampled_from([0.0, 0.5])
        )
    if draw(st.booleans()):
        x[:, 0] = x[:, 0] > 0.8
    x = x * 10.0 ** (draw(st.sampled_from([0, 0, 3])) * np.cos(np.arange(features)))
    model = {
        "loss": loss,
        "fit_intercept": draw(st.booleans()),
        "l2": draw(st.sampled_from([0, 0, 1e-4, 0.3])),
    }
    model["l1"] = draw(st.sampled_from([1e-4, 0.03, 0.3] + [0, 0, 0] * (loss != "squared")))
    if loss == "huber":
        model["huber_delta"] = draw(st.sampled_from([1e-3, 0.1, 1.0, 100.0]))
    return {
        "x": x,
        "y": y,
        "weights": draw(st.sampled_from([None, np.arange(1.0, rows + 1) % 3])),
    }, model


@settings(max_examples=400)
@given(problems())
def test_the_optimum_meets_its_conditions_or_there_is_none(fit, problem):
    dataset, model = problem
    reply, objective = (
        fit(dataset=dataset, model=model, optimizer=EXACT),
        LossObjective(**dataset, **model),
    )
    found = reply["closed_form"]
    separable = (
        model["loss"] in FAMILIES and not (model["l1"] or model["l2"]) and objective.is_separable()
    )
    unbounded = found["parameters"] is None or None in found["parameters"]
    assert ("separable" in codes(reply), unbounded) == (separable, separable)
    if not separable:
        theta = np.array(found["parameters"])
        assert objective.violation(theta) < 1e-9
        assert found["cost"] == pytest.approx(objective.cost(theta), rel=1e-9, abs=1e-16)
        assert found["certified_gap"] <= 1e-9


@pytest.mark.parametrize(("rows", "features", "l2"), [(200, 30, 0), (200, 30, 0.1), (20, 60, 0)])
def test_lasso_agrees_with_scikit_learn_and_has_its_zeros(fit, rows, features, l2):
    x, y = outcomes("squared", rows, features)
    peer = ElasticNet(0.3 + l2, l1_ratio=0.3 / (0.3 + l2), tol=1e-15, max_iter=10**6).fit(x, y)
    reply = fit(dataset={"x": x, "y": y}, model={"l1": 0.3, "l2": l2}, optimizer=EXACT)
    found = reply["closed_form"]
    assert found["parameters"] == pytest.approx([peer.intercept_, *peer.coef_], rel=1e-8, abs=0)
    assert (found["found_by"], found["unique"], codes(reply)) == ("active_set", True, [])
    assert found["standard_errors"] == [None] * (features + 1)


def test_twin_columns_leave_lasso_a_choice(fit):
    x, y = outcomes("squared", 50, 1)
    reply = fit(dataset={"x": np.hstack([x, x]), "y": y + 3 * x[:, 0]}, model={"l1": 0.01})
    assert (reply["closed_form"]["unique"], codes(reply)) == (False, ["rank_deficient"])
    assert reply["comparison"]["parameter_distance"] < 1e-5


@pytest.mark.parametrize("loss", ["logistic", "poisson", "huber"])
def test_large_data_start_from_a_sample_and_end_at_the_same_optimum(fit, loss):
    dataset = {"synthetic": {"rows": 60_000, "features": 20, "coefficients": [0.2] * 20}}
    reply = fit(dataset=dataset, model={"loss": loss}, optimizer={"method": "newton"})
    assert reply["closed_form"]["certified_gap"] < 1e-15
    assert reply["parameters"] == pytest.approx(reply["closed_form"]["parameters"], abs=1e-5)
    assert reply["closed_form"]["parameters"] == pytest.approx([0] + [0.2] * 20, abs=0.05)


def test_timestamps_and_high_powers_keep_their_digits(fit):
    x, y = outcomes("logistic", 400, 1)
    plain = fit(
        dataset={"x": x, "y": y}, model={"loss": "logistic", "degree": 4}, predict={"x": x[:5]}
    )
    far = 1.7e9 + 4096 * x
    moved = fit(
        dataset={"x": far, "y": y}, model={"loss": "logistic", "degree": 4}, predict={"x": far[:5]}
    )
    assert moved["predictions"]["closed_form"] == pytest.approx(
        plain["predictions"]["closed_form"], rel=1e-8
    )
    assert moved["converged"]


def test_the_default_delta_is_that_of_statsmodels_and_ignores_a_wild_row(fit):
    x, y = outcomes("huber", 200, 2)
    y[0] = 1e12
    reply = fit(dataset={"x": x, "y": y}, model={"loss": "huber"}, optimizer=EXACT)
    peer = sm.RLM(np.minimum(y, 1e3), sm.add_constant(x)).fit(maxiter=500)
    assert reply["model"]["huber_delta"] == pytest.approx(1.345 * peer.scale, rel=0.01)
    assert reply["closed_form"]["parameters"] == pytest.approx(peer.params, abs=0.005)
    assert fit(dataset={"x": x, "y": y}, model=reply["model"], optimizer=EXACT) == reply


@pytest.mark.parametrize("y", [[3, 5, 7, 100, 11, 13], [3, 5, 7, 9, 11, 13], [4] * 6])
def test_huber_needs_no_noise(fit, y):
    reply = fit(dataset={"x": [1, 2, 3, 4, 5, 6], "y": y}, model={"loss": "huber"})
    assert reply["converged"]
    assert reply["parameters"] == pytest.approx([2 * y[0] - y[1], y[1] - y[0]], abs=0.02)


@pytest.mark.parametrize("name", SEPARABLE)
def test_real_separable_data_are_named_and_the_remedy_works(fit, name):
    loss, x, y = SETS[name]
    reply = fit(
        dataset={"x": x, "y": y},
        model={"loss": loss},
        optimizer={"max_steps": 5},
        predict={"x": x[:1]},
    )
    warning = reply["warnings"][-1]
    assert LossObjective(x, y, loss=loss).is_separable()
    assert (warning["code"], reply["steps"], reply["converged"]) == ("separable", 5, False)
    assert None in (reply["closed_form"]["parameters"] or [None])
    mended = fit(
        dataset={"x": x, "y": y},
        model=reply["model"] | warning["model_fix"],
        optimizer={"method": "newton"},
    )
    assert mended["converged"]


@pytest.mark.parametrize("loss", FAMILIES)
def test_one_level_with_one_outcome_is_named(fit, loss):
    x, y = outcomes(loss, 80, 1)
    group = np.array(list("abc"))[np.arange(80) % 3]
    y[group == "c"] = 0
    records = [
        {"x": row[0], "g": level, "y": outcome}
        for row, level, outcome in zip(x, group, y, strict=True)
    ]
    reply = fit(dataset={"records": records, "target": "y"}, model={"loss": loss})
    (warning,) = reply["warnings"]
    assert warning["message"].startswith('There is no finite optimum for "g=c", because 26 rows')
    rest = glm(loss, np.column_stack([x, group == "b"])[group != "c"], y[group != "c"])
    assert reply["closed_form"]["cost"] == pytest.approx(rest.deviance / 2 / 80, rel=1e-9)


def test_without_an_optimum_the_rest_of_the_reply_is_true(fit):
    x, y = np.random.default_rng(0).normal(size=(10, 30)), np.arange(10) % 2
    request, objective = (
        {"dataset": {"x": x, "y": y}, "model": {"loss": "logistic"}},
        LossObjective(x, y, loss="logistic"),
    )
    reply = fit(**request, optimizer=EXACT, history={"include": ["gradient"]})
    assert codes(reply) == ["separable"]
    assert (
        reply["cost"]
        == reply["comparison"]["cost_gap"]
        == pytest.approx(objective.cost(np.array(reply["parameters"])))
    )
    assert reply["history"]["gradient"][0] == pytest.approx(
        objective.gradient(np.array(reply["parameters"]))
    )
    diagnostics = fit(**request, optimizer={"method": "momentum", "max_steps": 1})["diagnostics"]
    assert diagnostics["best_learning_rate"] < diagnostics["max_stable_learning_rate"]


def test_a_far_row_that_is_held_out_does_not_spoil_the_fit(fit):
    x, y = outcomes("poisson", 40, 1)
    far = np.random.default_rng(0).choice(40, 10, replace=False, shuffle=False)[0]
    request = {
        "dataset": {"x": x, "y": y},
        "model": {"loss": "poisson"},
        "validation_fraction": 0.25,
    }
    near = fit(**request)
    x[far] = 1e5 * np.sign(near["parameters"][1])
    reply = fit(**request)
    assert (reply["parameters"], reply["history"]["validation_cost"][-1]) == (
        near["parameters"],
        1e100,
    )
    assert reply["closed_form"]["validation_cost"] is None


def test_one_column_that_separates_is_named_alone(fit):
    x, _ = outcomes("logistic", 30, 3)
    (warning,) = fit(dataset={"x": x, "y": 1 * (x[:, 1] > 0)}, model={"loss": "logistic"})[
        "warnings"
    ]
    assert warning["message"].startswith('"x2" separates the two classes perfectly')


@pytest.mark.parametrize(
    ("loss", "x", "y"),
    [
        ("logistic", [-2, -1, 1e-4, -1e-4, 1, 2], [0, 0, 0, 1, 1, 1]),
        ("logistic", [0, 1, 2, 3, 1e6], [0, 1, 0, 1, 1]),
        ("poisson", [0, 0, 1, 1], [1e12, 2e12, 0, 1]),
    ],
)
def test_a_far_optimum_is_not_taken_for_none(fit, loss, x, y):
    found = fit(dataset={"x": x, "y": y}, model={"loss": loss}, optimizer=EXACT)["closed_form"]
    assert LossObjective(x, y, loss=loss).violation(np.array(found["parameters"])) < 1e-9
    assert found["certified_gap"] < 1e-12


@pytest.mark.parametrize("mean", [1e3, 1e9, 1e15])
def test_large_counts_keep_their_digits_and_their_bound(fit, mean):
    y = 1.0 * np.random.default_rng(0).poisson(mean, 30)
    found = fit(
        dataset={"x": np.arange(30) % 2, "y": y}, model={"loss": "poisson"}, optimizer=EXACT
    )["closed_form"]
    counts, (even, step) = [*map(Decimal, y)], map(Decimal, found["parameters"])
    with localcontext(prec=60):

        def cost(*p):
            return (
                sum(p[i % 2].exp() - n * (p[i % 2] + 1 - n.ln()) for i, n in enumerate(counts)) / 30
            )

        least, constant = (
            cost(*((sum(counts[i::2]) / 15).ln() for i in (0, 1))),
            (sum(counts) / 30).ln(),
        )
        assert (cost(even, even + step) - least) / cost(constant, constant) <= found[
            "certified_gap"
        ]
    assert found["cost"] == pytest.approx(float(least), rel=1e-14 * mean**0.5)


@pytest.mark.parametrize("apart", [1e-3, 1e-5, 1e-7, 1e-8])
def test_the_bound_of_lasso_holds_along_a_nearly_flat_direction(fit, apart):
    (one, other), l1 = np.random.default_rng(0).normal(size=(2, 30)), apart / 100
    x, y = np.column_stack([one, one + apart * other]), other + np.cos(np.arange(30))
    reply = fit(dataset={"x": x, "y": y}, model={"l1": l1}, optimizer=EXACT)
    found = reply["closed_form"]
    assert codes(reply) == ["unproved_optimum"] * (apart < 1e-6)
    exactly = np.vectorize(Fraction, otypes=[object])
    matrix = exactly(np.column_stack([np.ones(30), x]))

    def cost(theta):
        return ((matrix @ exactly(theta) - exactly(y)) ** 2).mean() / 2 + Fraction(l1) * abs(
            exactly(theta[1:])
        ).sum()

    # In the well-conditioned basis, where both parameters are large and of opposite signs.
    basis = np.column_stack([np.ones(30), one, (x[:, 1] - one) / apart])
    intercept, shared, along = np.linalg.solve(
        basis.T @ basis, basis.T @ y - 30 * l1 * np.array([0, -1, 2 / apart])
    )
    rival = [intercept, shared - along / apart, along / apart]
    assert (cost(found["parameters"]) - cost(rival)) / (y.var() / 2) <= found["certified_gap"]


@pytest.mark.parametrize("rows", [50, 30_000])
def test_least_squares_has_a_bound_too(fit, rows):
    found = fit(dataset={"synthetic": {"rows": rows, "features": 3}}, optimizer=EXACT)[
        "closed_form"
    ]
    assert found["found_by"] == "least_squares"
    assert 0 < found["certified_gap"] < 1e-15
