"""The checks that every method has to pass."""

import numpy as np
import pytest

from downslope.schemas.optimizers import METHODS
from tests.oracles import Objective, assert_close, noisy_plane

ITERATIVE = [name for name in METHODS if name != "normal_equation"]


def awkward(name):
    x, y = noisy_plane(129, 4, seed=3)
    collinear = np.column_stack([x, x[:, 0] + 1e-6 * np.cos(np.arange(129))])
    return {
        "badly scaled": {"x": x * [1e-6, 1, 1e5, 60] + [0, 0, 0, 1.7e9], "y": y * 1e-7},
        "collinear": {"x": collinear, "y": y * 1e9 + 1e12},
        "dependent": {"x": np.column_stack([x, 2 * x[:, 0], np.ones(129)]), "y": y},
        "exact": {"x": x, "y": x @ [1, 2, 3, 4]},
        "wide": {"x": x[:3], "y": y[:3]},
        "one row": {"x": [[2, 3]], "y": [5]},
        "constant y": {"x": x, "y": np.full(129, 0.3)},
        "zeros": {"x": np.zeros(5), "y": np.zeros(5)},
        "outlier": {"x": np.vstack([x[1:], [1e4, 0, 0, 0]]), "y": y},
        "weighted": {"x": x, "y": y, "weights": np.geomspace(1e-3, 1, 129)},
        "extreme": {"x": x * [1e-150, 1e290, 1, 1], "y": y * 1e-10},
    }[name]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "name",
    [
        "badly scaled",
        "collinear",
        "dependent",
        "exact",
        "wide",
        "one row",
        "constant y",
        "zeros",
        "outlier",
        "weighted",
        "extreme",
    ],
)
def test_defaults_converge(fit, method, name):
    reply = fit(dataset=awkward(name), optimizer={"method": method}, history={"max_points": 2})
    assert reply["converged"]
    assert reply["stop_reason"] in ("relative_cost_gap", "closed_form")
    assert {warning["code"] for warning in reply["warnings"]} <= {"rank_deficient"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "model", [{}, {"l2": 3.0}, {"fit_intercept": False}, {"degree": 3, "l2": 1e-3}]
)
def test_the_verdict_and_the_metrics_are_true_of_the_parameters(fit, method, model):
    x, y = noisy_plane(90, 2)
    x, weights = x * [0.1, 10] + 2, np.arange(1.0, 91)
    reply = fit(
        dataset={"x": x, "y": y, "weights": weights},
        model=model,
        optimizer={"method": method},
        predict={"x": x[:3]},
    )
    powers = np.column_stack(
        [column**power for column in x.T for power in range(1, model.get("degree", 1) + 1)]
    )
    objective = Objective(
        powers, y, weights, model.get("fit_intercept", True), model.get("l2", 0.0)
    )
    theta = np.array(reply["parameters"])
    errors = objective.matrix @ theta - y

    assert objective.relative_gap(theta) <= 1.001e-6
    assert reply["comparison"]["relative_cost_gap"] == pytest.approx(
        objective.relative_gap(theta), abs=1e-11
    )
    assert reply["comparison"]["parameter_error"] == pytest.approx(
        theta - objective.optimum(), abs=1e-9
    )
    assert reply["cost"] == pytest.approx(objective.cost(theta), rel=1e-10)
    assert reply["metrics"]["mse"] == pytest.approx(np.average(errors**2, weights=weights))
    assert reply["metrics"]["mae"] == pytest.approx(np.average(np.abs(errors), weights=weights))
    assert reply["predictions"]["optimizer"] == pytest.approx(objective.matrix[:3] @ theta)
    assert reply["predictions"]["closed_form"] == pytest.approx(
        objective.matrix[:3] @ objective.optimum()
    )


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"initial_parameters": "random", "seed": 4, "epochs": 9},
        {"learning_rate": 1e-3, "schedule": "cosine", "max_steps": 99},
    ],
)
def test_the_echoed_optimizer_repeats_the_run(fit, method, given):
    dataset = awkward("badly scaled" if "learning_rate" not in given else "weighted")
    first = fit(dataset=dataset, optimizer={"method": method, **given})
    second = fit(dataset=dataset, optimizer=first["optimizer"])
    assert "auto" not in first["optimizer"].values()
    assert (second["history"], second["optimizer"]) == (first["history"], first["optimizer"])


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_short_run_is_the_methods_own_and_says_that_it_is_short(fit, method):
    reply = fit(
        dataset=awkward("weighted"),
        optimizer={"method": method, "learning_rate": 1e-4, "max_steps": 3},
    )
    assert (reply["steps"], reply["stop_reason"], reply["converged"]) == (3, "max_steps", False)
    assert np.abs(reply["parameters"]).max() < 0.01
    assert reply["optimizer"]["scaling"] == "none"
    assert [warning["cause"] for warning in reply["warnings"]] == ["too_few_steps"]


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize("rate", [1e3, 1e160, 1e308])
def test_a_huge_rate_gives_a_finite_reply(fit, method, rate):
    optimizer = {"method": method, "learning_rate": rate, "max_steps": 500}
    reply = fit(
        dataset=awkward("weighted"),
        optimizer=optimizer,
        history={"include": ["gradient", "running_cost"]},
    )
    assert all(np.isfinite(np.array(column, float)).all() for column in reply["history"].values())
    assert reply["converged"] or reply["warnings"]
    assert reply["stop_reason"] == "diverged" or rate == 1e3


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_run_is_the_same_in_a_comparison(fit, method):
    dataset = awkward("weighted")
    optimizers = [
        {"method": method, "learning_rate": rate, "max_steps": steps}
        for rate, steps in ((0.01, 700), (1e300, 50), (0.003, 150))
    ]
    for run, optimizer in zip(
        fit(dataset=dataset, optimizers=optimizers)["runs"], optimizers, strict=True
    ):
        alone = fit(dataset=dataset, optimizer=optimizer)
        assert (run["steps"], run["stop_reason"]) == (alone["steps"], alone["stop_reason"])
        assert_close(run["history"]["parameters"], alone["history"]["parameters"], 1e-12)
