import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.schemas.optimizers import METHODS
from tests.oracles import Objective, noisy_plane

X, Y = noisy_plane(129, 3)
PLAIN = {"x": X, "y": Y}
UNEVEN = {"x": X * [1, 100, 0.01], "y": Y}
COLLINEAR = {"x": X @ [[1, 1, 0], [0, 1e-3, 0], [0, 0, 1]], "y": Y}
EXACT = {"x": [1, 2, 3], "y": [3, 5, 7]}
LINEAR = ["batch", "momentum", "nesterov"]


@pytest.mark.parametrize("method", LINEAR)
@pytest.mark.parametrize("scaling", ["none", "standardize", "whiten"])
@pytest.mark.parametrize("l2", [0.0, 0.5])
def test_the_full_batch_limit_is_sharp(fit, method, scaling, l2):
    def run(rate):
        return fit(
            dataset=PLAIN,
            model={"l2": l2},
            optimizer={"method": method, "learning_rate": rate, "scaling": scaling},
        )

    diagnostics = run(0.01)["diagnostics"]
    below, above = (
        run(factor * diagnostics["max_stable_learning_rate"]) for factor in (0.99, 1.01)
    )
    assert diagnostics["limit_kind"] == "exact"
    assert (below["converged"], below["warnings"]) == (True, [])
    assert above["stop_reason"] == "diverged"
    assert f"{diagnostics['max_stable_learning_rate']:.4g}" in above["warnings"][0]["message"]


@settings(max_examples=60)
@given(
    st.sampled_from(LINEAR),
    st.integers(0, 99),
    st.sampled_from(["auto", 1e-4, 0.003, 0.1]),
    st.sampled_from([1, 30, 1e4]),
)
def test_predicted_steps_match_the_run(fit, method, seed, rate, condition):
    dataset = {
        "synthetic": {
            "rows": 50,
            "features": 1 + seed % 5,
            "condition_number": condition,
            "seed": seed,
        }
    }
    optimizer = {"method": method, "learning_rate": rate}
    early = fit(dataset=dataset, optimizer=optimizer | {"max_steps": 1})
    whole = fit(
        dataset=dataset,
        optimizer=optimizer | {"max_steps": 10**7, "stop": {"relative_cost_gap": 1e-6}},
    )
    assert min(early["diagnostics"]["predicted_steps"], 10**7) == pytest.approx(
        whole["steps"], rel=0.02
    )


@pytest.mark.parametrize(("momentum", "rate"), [(0.999, 0.01), (0.9999, 0.3)])
def test_predicted_steps_find_the_first_dip_of_a_ringing_run(fit, momentum, rate):
    optimizer = {
        "method": "momentum",
        "momentum": momentum,
        "learning_rate": rate,
        "stop": {"relative_cost_gap": 1e-6},
    }
    reply = fit(dataset={"x": [1, 2, 3, 4, 5], "y": [2, 4.1, 5.9, 8.3, 9.9]}, optimizer=optimizer)
    assert reply["diagnostics"]["predicted_steps"] == reply["steps"] > 4096


def test_what_floats_cannot_hold_is_said(fit):
    def messages(**request):
        return {
            warning.get("cause", warning["code"]): warning["message"]
            for warning in fit(**request)["warnings"]
        }

    y = np.array([1, 2.1, 2.9, 4.2, 5])
    uncentred = {"x": np.column_stack([np.ones(5), np.arange(5)]), "y": y + 1e14}
    assert (
        "fit_intercept"
        in messages(
            dataset=uncentred, model={"fit_intercept": False}, optimizer={"method": "adamax"}
        )["rounding"]
    )


def test_a_ridge_that_slows_a_standardised_run_is_named(fit):
    optimizer = {"scaling": "standardize", "max_steps": 100}
    (warning,) = fit(dataset={"x": X * [1e-4, 1, 1], "y": Y}, model={"l2": 1}, optimizer=optimizer)[
        "warnings"
    ]
    assert "ridge" in warning["message"]
    assert warning["fix"]["scaling"] == "whiten"


def test_a_threshold_of_zero_can_be_met(fit):
    optimizer = {"learning_rate": 1, "max_steps": 5, "stop": {"gradient_norm": 0}}
    assert (
        fit(dataset={"x": [1], "y": [2]}, model={"fit_intercept": False}, optimizer=optimizer)[
            "steps"
        ]
        == 1
    )


def test_errors_in_standard_errors_are_undefined_when_the_fit_is_exact(fit):
    reply = fit(
        dataset={"x": [1, 2, 3, 4, 5], "y": [0.3, 0.5, 0.7, 0.9, 1.1]}, optimizer={"method": "sgd"}
    )
    assert reply["comparison"]["parameter_error_in_standard_errors"] == [None, None]
    reply = fit(dataset=PLAIN, optimizer={"max_steps": 2})
    expected = np.divide(
        reply["comparison"]["parameter_error"], reply["closed_form"]["standard_errors"]
    )
    assert reply["comparison"]["parameter_error_in_standard_errors"] == pytest.approx(expected)


def test_analysis_matches_the_hessian_and_the_fits(client, fit):
    analysis = client.post(
        "/v1/analyze", json={"dataset": {"x": X.tolist(), "y": Y.tolist()}}
    ).json()
    matrix = Objective(X, Y).matrix
    eigenvalues = np.linalg.eigvalsh(matrix.T @ matrix / 129)[::-1]
    literal = analysis["scalings"]["none"]
    assert literal["eigenvalues"] == pytest.approx(eigenvalues)
    assert literal["methods"]["batch"]["best_learning_rate"] == pytest.approx(
        2 / (eigenvalues[0] + eigenvalues[-1])
    )
    assert literal["methods"]["sgd"]["max_stable_learning_rate"] == pytest.approx(
        2 / np.sum(matrix**2, axis=1).max()
    )
    assert literal["methods"]["sgd"]["limit_kind"] == "safe_bound"
    for method, optimizer in analysis["recommended"].items():
        assert optimizer == fit(dataset=PLAIN, optimizer={"method": method})["optimizer"]


def test_momentum_beats_plain_descent_in_a_ravine(fit):
    dataset = {"synthetic": {"features": 2, "condition_number": 1000}}
    optimizers = [
        {"method": "batch"},
        {"method": "batch", "learning_rate": 9},
        {"method": "momentum"},
        {"learning_rate": 1e-9},
    ]
    ranking = fit(dataset=dataset, optimizers=optimizers)["ranking"]
    assert [placing["run"] for placing in ranking] == [2, 0, 3, 1]
    assert ranking[0]["steps_to_converge"] * 10 < ranking[1]["steps_to_converge"]


@pytest.mark.parametrize(
    ("cause", "named", "dataset", "optimizer"),
    [
        ("unstable_rate", "learning_rate", PLAIN, {"learning_rate": 2}),
        ("unstable_rate", "learning_rate", UNEVEN, {"learning_rate": 0.1, "max_steps": 5}),
        ("unstable_rate", "learning_rate", PLAIN, {"method": "sgd", "learning_rate": 1}),
        ("scale", "scaling", UNEVEN, {"learning_rate": 1e-5}),
        ("scale", "scaling", UNEVEN, {"method": "sgd", "learning_rate": 1e-6}),
        ("collinearity", "whiten", COLLINEAR, {"learning_rate": 0.1, "scaling": "standardize"}),
        ("noise_floor", "learning_rate", PLAIN, {"method": "sgd", "learning_rate": 0.05}),
        (
            "noise_floor",
            "learning_rate",
            PLAIN,
            {"method": "rmsprop", "learning_rate": 0.05, "max_steps": 2000},
        ),
        (
            "noise_floor",
            "batch_size",
            PLAIN,
            {"method": "adam", "learning_rate": 0.05, "batch_size": 43},
        ),
        (
            "short_last_batch",
            "batch_size",
            PLAIN,
            {"method": "minibatch", "batch_size": 64, "max_steps": 3000},
        ),
        ("loose_stop", "stop", PLAIN, {"learning_rate": 0.001, "stop": {"cost_change": 1e-3}}),
        ("loose_stop", "stop", PLAIN, {"method": "sgd", "stop": {"gradient_norm": 0.5}}),
        ("too_few_steps", "max_steps", PLAIN, {"learning_rate": 0.01, "max_steps": 20}),
        (
            "too_few_steps",
            "max_steps",
            PLAIN,
            {"method": "adam", "learning_rate": 1, "max_steps": 104},
        ),
        (
            "too_few_steps",
            "beta1",
            PLAIN,
            {"method": "adam", "beta1": 0.999, "beta2": 0.9, "max_steps": 50},
        ),
        (
            "too_few_steps",
            "max_steps",
            EXACT,
            {"method": "sgd", "learning_rate": 0.25, "max_steps": 30},
        ),
        (
            "decayed_rate",
            "schedule",
            PLAIN,
            {"learning_rate": 0.01, "schedule": {"type": "exponential", "factor": 0.9}},
        ),
        ("too_few_steps", "epochs", PLAIN, {"method": "adagrad", "epochs": 2}),
    ],
)
def test_each_cause_is_named_and_its_advice_works(fit, cause, named, dataset, optimizer):
    reply = fit(dataset=dataset, optimizer=optimizer)
    (warning,) = reply["warnings"]
    assert (reply["converged"], warning["cause"]) == (False, cause)
    assert named in warning["message"].partition("To converge,")[2]
    assert fit(dataset=dataset, optimizer=reply["optimizer"] | warning["fix"])["converged"]


@settings(max_examples=120)
@given(
    st.sampled_from([PLAIN, UNEVEN, COLLINEAR]),
    st.sampled_from([name for name in METHODS if name != "normal_equation"]),
    st.fixed_dictionaries(
        {"max_steps": st.sampled_from([5, 400])},
        optional={
            "learning_rate": st.sampled_from([1e-7, 1e-3, 0.1, 50.0]),
            "scaling": st.sampled_from(["none", "standardize", "whiten"]),
            "schedule": st.sampled_from(["step", "cosine"]),
            "stop": st.sampled_from([{"cost_change": 0.01}, {"relative_cost_gap": 0.1}]),
            "average": st.booleans(),
            "batch_size": st.sampled_from([1, 10, 64, 128]),
            "momentum": st.sampled_from([0.1, 0.99]),
            "initial_parameters": st.just([100, 100, 100, 100]),
        },
    ),
)
def test_any_run_that_falls_short_gets_advice_that_works(fit, dataset, method, settings):
    optimizer = {"method": method} | {
        name: value for name, value in settings.items() if name in METHODS[method].model_fields
    }
    reply = fit(dataset=dataset, optimizer=optimizer)
    if not reply["converged"]:
        assert fit(dataset=dataset, optimizer=reply["optimizer"] | reply["warnings"][-1]["fix"])[
            "converged"
        ]
