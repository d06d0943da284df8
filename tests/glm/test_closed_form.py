from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.glm import factorization
from tests.oracles import Objective, noisy_plane, rational_optimum


@pytest.fixture(scope="session")
def exact(fit):
    def run(x, y, weights=None, **model):
        return fit(
            dataset={"x": x, "y": y, "weights": weights},
            model=model,
            optimizer={"method": "normal_equation"},
        )

    return run


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.integers(0, 9),
    st.integers(0, 9),
    st.sampled_from([0.0, 1e-6, 1e3]),
    st.booleans(),
)
def test_collinear_offset_data_are_solved_to_the_last_digits(
    exact, seed, closeness, offset, noise, weighted
):
    random = np.random.default_rng(seed)
    x = random.normal(size=(30, 4))
    x[:, 1] = x[:, 0] + 10.0**-closeness * x[:, 1]
    x[:, 2] += 10.0**offset
    x *= 10.0 ** random.integers(-8, 8, 4)
    y = x @ (1 / x.std(axis=0)) + noise * random.normal(size=30)
    weights = 2.0 ** random.integers(0, 4, 30) if weighted else None
    want = rational_optimum([np.ones(30), *x.T], y, weights)
    got = exact(x, y, weights)["parameters"]
    assert got[1:] == pytest.approx(want[1:], rel=1e-14, abs=0)
    assert got[0] == pytest.approx(
        want[0], rel=1e-14, abs=1e-22 * 10**offset
    )  # Without noise it is itself rounding.


@pytest.mark.parametrize("intercept", [True, False])
def test_ordinary_small_fits_are_right_to_the_last_digits_by_either_refinement(exact, intercept):
    for seed in range(60):
        random = np.random.default_rng(seed)
        x = (random.normal(size=(40, 3)) + random.integers(0, 10, 3)) * 10.0 ** random.integers(
            -9, 9, 3
        )
        y = x @ (random.normal(size=3) / x.std(axis=0)) + random.normal(size=40)
        want = rational_optimum([np.ones(40)] * intercept + [*x.T], y)
        assert exact(x, y, fit_intercept=intercept)["parameters"] == pytest.approx(
            want, rel=5e-16, abs=0
        )


@pytest.mark.parametrize("degree", [3, 7, 10])
def test_polynomial_powers_are_not_rounded(exact, degree):
    x = np.linspace(-9, -3, 60)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.01, 60)
    want = rational_optimum(
        [[Fraction(value) ** power for value in x] for power in range(degree + 1)], y
    )
    reply = exact(x, y, degree=degree)
    assert reply["parameters"] == pytest.approx(want, rel=1e-13, abs=0)
    assert reply["parameter_names"][:3] == ["intercept", "x1", "x1^2"]


@pytest.mark.parametrize("offset", [0, 1e9])
def test_large_data_keep_their_digits(exact, offset):
    random = np.random.default_rng(0)
    x = random.integers(0, 1000, (12_000, 2)) + offset
    y = 3 + x @ [2, -5] + random.integers(-9, 10, 12_000)
    want = rational_optimum([np.ones(len(y)), *x.T], y)
    assert exact(x, y)["parameters"] == pytest.approx(want, rel=1e-11)


@pytest.mark.parametrize(("closeness", "twin"), [(1e-4, False), (1e-7, False), (1, True)])
def test_large_collinear_data_keep_their_digits_without_qr(exact, monkeypatch, closeness, twin):
    monkeypatch.delattr(factorization, "_from_rows")
    x, y = noisy_plane(14_000, 3)
    x[:, 2] = x[:, 0] + closeness * x[:, 2]
    want, peer = rational_optimum([np.ones(len(y)), *x.T], y), sm.OLS(y, sm.add_constant(x)).fit()
    found = exact(np.column_stack([x, x[:, 1]]) if twin else x, y)["closed_form"]
    parameters = np.array(found["parameters"])
    parameters[2] += parameters[4:].sum()
    assert (found["rank"], found["unique"]) == (4, not twin)
    assert parameters[:4] == pytest.approx(want, rel=1e-13)
    assert found["standard_errors"][3] == pytest.approx(peer.bse[3], rel=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_statistics_agree_with_statsmodels(exact, intercept, weighted):
    x, y = noisy_plane(40, 3, noise=2)
    objective = Objective(x, y, np.arange(1.0, 41) if weighted else None, intercept)
    peer = sm.WLS(y, objective.matrix, objective.weights).fit()
    reply = exact(x, y, np.arange(1.0, 41) if weighted else None, fit_intercept=intercept)
    ours = reply["closed_form"]
    assert ours["r_squared"] == pytest.approx(peer.rsquared) == reply["metrics"]["r_squared"]
    assert ours["residual_sd"] == pytest.approx(peer.scale**0.5)
    assert ours["standard_errors"] == pytest.approx(peer.bse)
    assert ours["p_values"] == pytest.approx(peer.pvalues, rel=1e-6, abs=0)
    assert np.array(ours["confidence_intervals"]) == pytest.approx(peer.conf_int())


def test_a_constant_among_the_features_centres_r_squared(exact):
    x, y = noisy_plane(30, 1)
    for constant in np.ones((30, 1)), np.tile(np.eye(2), (15, 1)):
        matrix = np.column_stack([constant, x])
        assert exact(matrix, y, fit_intercept=False)["closed_form"]["r_squared"] == pytest.approx(
            sm.OLS(y, matrix).fit().rsquared
        )


def test_a_weight_of_zero_is_a_row_left_out(exact):
    x, y = noisy_plane(20, 2)
    x[:12], y[:12] = 1e12, -1e15
    weighted, short = (
        exact(x, y, [0] * 12 + [1] * 8)["closed_form"],
        exact(x[12:], y[12:])["closed_form"],
    )
    for name in ("parameters", "cost", "standard_errors", "p_values", "residual_sd"):
        assert weighted[name] == pytest.approx(short[name])


@pytest.mark.parametrize(("rows", "features"), [(30, 3), (4, 9)])
@pytest.mark.parametrize("l2", [1e-6, 0.5, 1e9])
def test_ridge_spares_the_intercept_and_has_no_standard_errors(exact, rows, features, l2):
    x, y = noisy_plane(rows, features)
    objective, ours = Objective(x * 10 + 5, y, l2=l2), exact(x * 10 + 5, y, l2=l2)["closed_form"]
    assert ours["parameters"] == pytest.approx(objective.optimum(), rel=1e-7)
    assert ours["cost"] == pytest.approx(objective.cost(objective.optimum()))
    assert ours["unique"]
    assert ours["standard_errors"] == [None] * (features + 1)


@pytest.mark.parametrize("unit", [1.0, 1e-150, 1e-9, 1e12, 1e290])
def test_rank_and_least_norm_do_not_depend_on_units(exact, unit):
    x, y = noisy_plane(25, 4)
    x[:, 2] = 3 * x[:, 0] - x[:, 1] + 7
    x = np.column_stack([x, np.full(25, 0.1)])
    standardized = (x[:, :4] - x[:, :4].mean(axis=0)) / x[:, :4].std(axis=0)
    slopes = np.append(np.linalg.pinv(standardized, rtol=1e-10) @ y / x[:, :4].std(axis=0), 0)
    units = np.array([unit, 1, 1, 1, unit])
    reply = exact(x * units, y)
    ours = reply["closed_form"]
    assert (ours["rank"], ours["unique"]) == (4, False)
    assert ours["parameters"][1:] * units == pytest.approx(slopes)
    assert [error is None for error in ours["standard_errors"]] == [
        True,
        True,
        True,
        True,
        False,
        True,
    ]
    assert ours["standard_errors"][4] == pytest.approx(
        sm.OLS(y, sm.add_constant(x[:, [0, 1, 3]])).fit().bse[3]
    )
    message = reply["warnings"][0]["message"]
    assert all(name in message for name in ("x1", "x2", "x3", "x5"))
    assert "x4" not in message


def test_a_timestamp_in_two_units_is_one_column(exact):
    seconds = 1.7e9 + np.arange(50.0) * 7
    assert (
        exact(np.column_stack([seconds, seconds / 86400]), np.sin(np.arange(50)))["closed_form"][
            "rank"
        ]
        == 2
    )


def test_exact_data_give_exact_answers_and_undefined_is_null(exact):
    ours = exact([1, 2, 3, 5], [3, 6, 9, 15])["closed_form"]
    assert (ours["parameters"], ours["cost"], ours["standard_errors"]) == ([0, 3], 0, [0, 0])
    assert ours["p_values"] == [None, 0]
    saturated = exact([1, 2], [3, 4])["closed_form"]
    assert (saturated["standard_errors"], saturated["residual_sd"]) == ([None, None], None)
    assert exact([1, 2, 3], [4, 4, 4])["closed_form"]["r_squared"] is None


def test_a_nearly_exact_large_fit_has_its_true_cost(exact):
    x, y = noisy_plane(15_000, 2, noise=1e-9)
    objective = Objective(x, y)
    assert exact(x, y)["cost"] == pytest.approx(
        objective.cost(objective.optimum()), rel=1e-4, abs=0
    )


def test_errors_are_measured_to_the_nearest_optimum(fit):
    x, y = noisy_plane(20, 1)
    optimizer = {"learning_rate": 0.05, "max_steps": 5000, "initial_parameters": [0, 50, -20]}
    reply = fit(
        dataset={"x": x * [1, 2], "y": y}, optimizer=optimizer, history={"include": ["distance"]}
    )
    assert np.abs(np.subtract(reply["parameters"], reply["closed_form"]["parameters"])).max() > 10
    assert reply["comparison"]["parameter_distance"] == reply["history"]["distance"][-1] < 1e-9
