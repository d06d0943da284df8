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
LINEAR = ["batch", "momentum", "nesterov"]


@pytest.mark.parametrize("method", LINEAR)
@pytest.mark.parametrize("scaling", ["none", "standardize", "whiten"])
@pytest.mark.parametrize("l2", [0.0, 0.5])
def test_the_full_batch_limit_is_sharp(fit, method, scaling, l2):
    def run(rate):
        return fit(
            dataset=PLAIN, model={"l2": l2}, optimizer={"method": method, "learning_rate": rate, "scaling": scaling}
        )

    diagnostics = run(0.01)["diagnostics"]
    below, above = (run(factor * diagnostics["max_stable_learning_rate"]) for factor in (0.99, 1.01))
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
    dataset = {"synthetic": {"rows": 50, "features": 1 + seed % 5, "condition_number": condition, "seed": seed}}
    optimizer = {"method": method, "learning_rate": rate}
    early = fit(dataset=dataset, optimizer=optimizer | {"max_steps": 1})
    whole = fit(dataset=dataset, optimizer=optimizer | {"max_steps": 10**7, "stop": {"relative_cost_gap": 1e-6}})
    assert min(early["diagnostics"]["predicted_steps"], 10**7) == pytest.approx(whole["steps"], rel=0.02)


def test_analysis_matches_the_hessian_and_the_fits(client, fit):
    analysis = client.post("/v1/analyze", json={"dataset": {"x": X.tolist(), "y": Y.tolist()}}).json()
    matrix = Objective(X, Y).matrix
    eigenvalues = np.linalg.eigvalsh(matrix.T @ matrix / 129)[::-1]
    literal = analysis["scalings"]["none"]
    assert literal["eigenvalues"] == pytest.approx(eigenvalues)
    assert literal["methods"]["batch"]["best_learning_rate"] == pytest.approx(2 / (eigenvalues[0] + eigenvalues[-1]))
    assert literal["methods"]["sgd"]["max_stable_learning_rate"] == pytest.approx(2 / np.sum(matrix**2, axis=1).max())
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
        ("noise_floor", "learning_rate", PLAIN, {"method": "rmsprop", "learning_rate": 0.05, "max_steps": 2000}),
        ("noise_floor", "batch_size", PLAIN, {"method": "adam", "learning_rate": 0.05, "batch_size": 43}),
        ("short_last_batch", "batch_size", PLAIN, {"method": "minibatch", "batch_size": 64, "max_steps": 3000}),
        ("loose_stop", "stop", PLAIN, {"learning_rate": 0.001, "stop": {"cost_change": 1e-3}}),
        ("loose_stop", "stop", PLAIN, {"method": "sgd", "stop": {"gradient_norm": 0.5}}),
        ("too_few_steps", "max_steps", PLAIN, {"learning_rate": 0.01, "max_steps": 20}),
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
        assert fit(dataset=dataset, optimizer=reply["optimizer"] | reply["warnings"][-1]["fix"])["converged"]
