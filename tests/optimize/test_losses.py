"""The other losses, and the methods that are no rules: their steps and their textbook claims."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.errors import InvalidInputError
from downslope.glm.families import Logistic
from downslope.schemas.optimizers import METHODS
from tests.loss_oracles import LossObjective, bfgs_path, fista_path, outcomes, saga_path, sweep_path
from tests.oracles import assert_close, naive_adaptive_path, naive_path
from tests.real_data import outcome_sets, rescaled

ITERATIVE = [name for name in METHODS if name != "normal_equation"]
WITH_L1 = ["batch", "sgd", "minibatch", "newton", "coordinate_descent", "fista", "saga"]
MODELS = {
    "logistic": {"loss": "logistic"},
    "poisson": {"loss": "poisson"},
    "huber": {"loss": "huber", "huber_delta": 1},
}
EVERY_MODEL = MODELS | {"squared": {"loss": "squared"}}
SETS = outcome_sets()


def case(name, rows=40, weighted=False, **more):
    x, y = outcomes(name, rows, 3)
    dataset, model = (
        {"x": x, "y": y, "weights": np.arange(rows) % 3 if weighted else None},
        EVERY_MODEL[name] | more,
    )
    return LossObjective(**dataset, **model), {"dataset": dataset, "model": model}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("size", [1, 7, 40])
@pytest.mark.parametrize("method", ["minibatch", "nesterov", "adam"])
def test_a_numeric_rate_is_literal(fit, name, size, method):
    objective, request = case(name, weighted=True, l2=0.1)
    optimizer = {"method": method, "learning_rate": 0.01, "batch_size": size, "max_steps": 60}
    history = fit(
        **request, optimizer=optimizer, history={"include": ["rows", "gradient", "batch_cost"]}
    )["history"]
    batches = history["rows"][:-1]
    if method == "adam":
        path = naive_adaptive_path(objective, method, batches, 0.01)
    else:
        path = naive_path(
            objective, np.zeros(4), batches, [0.01] * 60, 0.5 * (method == "nesterov"), True
        )
    assert_close(history["parameters"], path)
    assert_close(history["cost"], [objective.cost(theta) for theta in path])
    assert_close(history["gradient"], list(map(objective.gradient, path, history["rows"])))
    assert_close(history["batch_cost"], list(map(objective.cost, path, history["rows"])))


@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.parametrize("method", ["batch", "sgd", "fista", "saga"])
def test_proximal_methods_equal_their_papers(fit, name, method):
    objective, request = case(name, weighted=True, l1=0.08, l2=0.1)
    optimizer = {"method": method, "learning_rate": 0.01, "max_steps": 150}
    history = fit(**request, optimizer=optimizer, history={"include": ["rows"]})["history"]
    batches, path = history["rows"][:-1], [np.zeros(4)]
    for rows in batches:
        path.append(objective.shrink(path[-1] - 0.01 * objective.gradient(path[-1], rows), 0.01))
    if method in ("fista", "saga"):
        path = (
            fista_path(objective, 0.01, 150)
            if method == "fista"
            else saga_path(objective, 0.01, batches)
        )
    assert_close(history["parameters"], path)
    assert np.array_equal(np.array(history["parameters"])[:, 1:] == 0, np.array(path)[:, 1:] == 0)
    assert_close(history["cost"], [objective.cost(theta) for theta in path])


@pytest.mark.parametrize("l1", [0, 0.3])
def test_a_sweep_minimises_over_each_parameter_in_turn(fit, l1):
    objective, request = case("squared", l1=l1, l2=0.1)
    reply = fit(
        **request, optimizer={"method": "coordinate_descent", "scaling": "none", "max_steps": 6}
    )
    assert_close(reply["history"]["parameters"], sweep_path(objective, 6))
    assert reply["passes"] == 6


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_lbfgs_equals_the_full_matrix_and_newton_its_formula(fit, name):
    objective, request = case(name, l2=0.1)
    history = fit(
        **request, optimizer={"method": "lbfgs", "learning_rate": 0.2, "memory": 3, "max_steps": 9}
    )["history"]
    assert_close(history["parameters"], bfgs_path(objective, 0.2, 9, 3))
    reply, path = (
        fit(**request, optimizer={"method": "newton", "learning_rate": 0.2, "max_steps": 4}),
        [np.zeros(4)],
    )
    for _ in range(4):
        path.append(
            path[-1]
            - 0.2 * np.linalg.solve(objective.hessian(path[-1]), objective.gradient(path[-1]))
        )
    assert_close(reply["history"]["parameters"], path)
    assert reply["history"]["passes"] == [0, 5, 10, 15, 20]


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_line_searches_do_what_they_say(fit, name):
    objective, request = case(name)
    for search in ("exact", "backtracking"):
        reply = fit(
            **request,
            optimizer={"learning_rate": search, "max_steps": 6},
            history={"include": ["learning_rate"]},
        )
        path, rates = (
            np.array(reply["history"]["parameters"]),
            np.array(reply["history"]["learning_rate"])[:-1],
        )
        gradients, costs = (
            np.array(list(map(objective.gradient, path))),
            np.array(list(map(objective.cost, path))),
        )
        squares = np.vecdot(gradients, gradients)[:-1]
        assert (reply["optimizer"]["scaling"], reply["optimizer"]["learning_rate"]) == (
            "none",
            search,
        )
        assert_close(path[1:], path[:-1] - rates[:, None] * gradients[:-1])
        assert reply["passes"] >= 12
        if search == "exact":
            assert np.abs(np.vecdot(gradients[1:], gradients[:-1]) / squares).max() < 1e-9
        else:
            assert (np.diff(costs) <= -rates * squares / 4).all()
            assert (np.log2(rates) % 1 == 0).all()


@pytest.mark.parametrize("name", ["logistic", "poisson"])
def test_newtons_digits_double(fit, name):
    _, request = case(name, rows=300)
    history = fit(
        **request, optimizer={"method": "newton", "max_steps": 7}, history={"include": ["distance"]}
    )["history"]
    digits = -np.log10(np.maximum(history["distance"], 1e-20))
    rising = [(before, after) for before, after in pairwise(digits) if 1 < before < 7]
    assert len(rising) >= 2
    assert all(after > 1.9 * before for before, after in rising)
    assert digits[-1] > 14


def test_conjugate_gradient_ends_in_a_step_for_each_parameter(fit):
    dataset = {"synthetic": {"features": 5, "condition_number": 100}}
    optimizer = {"method": "conjugate_gradient", "scaling": "none", "max_steps": 5}
    distance = fit(
        dataset=dataset,
        model={"fit_intercept": False},
        optimizer=optimizer,
        history={"include": ["distance"]},
    )["history"]["distance"]
    assert distance[5] < 1e-9 < 1e-5 < distance[4]


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_saga_has_no_noise_floor_where_sgd_has_one(fit, name):
    _, request = case(name)
    saga = fit(**request, optimizer={"method": "saga", "epochs": 300})
    sgd = fit(**request, optimizer=saga["optimizer"] | {"method": "sgd"})
    assert saga["optimizer"]["schedule"] == {"type": "constant"}
    assert saga["comparison"]["parameter_distance"] < 1e-10
    assert [warning["cause"] for warning in sgd["warnings"]] == ["noise_floor"]


def test_a_comparison_counts_the_passes_of_searches_and_hessians(fit):
    dataset = {"synthetic": {"rows": 400, "coefficients": [0.1] * 30}}
    ranking = fit(
        dataset=dataset, model={"loss": "logistic"}, optimizers=[{"method": "newton"}, {}]
    )["ranking"]
    assert [placing["label"] for placing in ranking] == ["batch", "newton"]
    assert ranking[0]["steps_to_converge"] > ranking[1]["steps_to_converge"]
    assert ranking[1]["passes_to_converge"] == 33 * ranking[1]["steps_to_converge"]


@pytest.mark.parametrize("name", ["spector", "modechoice", "cpunish", "committee", "strikes"])
@pytest.mark.parametrize("units", ["raw", "rescaled"])
def test_every_methods_defaults_converge_on_real_data(fit, name, units):
    loss, x, y = SETS[name]
    x = x if units == "raw" else rescaled(x, y)[0]
    optimizers, objective = (
        [{"method": method} for method in METHODS],
        LossObjective(x, y, loss=loss),
    )
    reply = fit(
        dataset={"x": x, "y": y},
        model={"loss": loss},
        optimizers=optimizers,
        history={"max_points": 2},
    )
    least = reply["closed_form"]["cost"]
    gaps = {
        run["label"]: objective.cost(np.array(run["parameters"])) / least - 1
        for run in reply["runs"]
    }
    assert {label: gap for label, gap in gaps.items() if not gap <= 1.001e-6} == {}
    assert all(run["converged"] for run in reply["runs"])


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize(
    ("name", "more"), [("huber", {"l2": 0.1}), ("poisson", {"fit_intercept": False})]
)
def test_the_verdict_the_metrics_and_the_echo_are_true(fit, method, name, more):
    objective, request = case(name, weighted=True, **more)
    reply = fit(**request, optimizer={"method": method}, predict={"x": request["dataset"]["x"][:3]})
    theta, least = np.array(reply["parameters"]), reply["closed_form"]["cost"]
    predictions = objective.mean(objective.matrix @ theta)
    assert reply["converged"]
    assert reply["comparison"]["relative_cost_gap"] == pytest.approx(
        objective.cost(theta) / least - 1, abs=1e-12
    )
    assert reply["predictions"]["optimizer"] == pytest.approx(predictions[:3])
    assert reply["metrics"]["mse"] == pytest.approx(
        np.mean(objective.weights * (predictions - objective.y) ** 2)
    )
    loss = np.mean(objective.weights * objective.losses(objective.matrix @ theta, objective.y))
    assert reply["metrics"]["r_squared"] == pytest.approx(1 - loss / objective.constant_cost())
    assert fit(**request, optimizer=reply["optimizer"])["history"] == reply["history"]


@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.parametrize("method", ["batch", "newton", "coordinate_descent", "fista", "saga"])
def test_runs_reach_the_exact_zeros_of_the_optimum(fit, name, method):
    _, request = case(name, l1={"logistic": 0.06, "huber": 0.15}.get(name, 0.5))
    reply = fit(**request, optimizer={"method": method})
    zeros = np.array(reply["closed_form"]["parameters"]) == 0
    assert reply["converged"]
    assert 0 < zeros.sum() < 3
    assert np.array_equal(np.array(reply["parameters"]) == 0, zeros)


@pytest.mark.parametrize(
    "optimizer",
    [{"method": method} for method in ITERATIVE if method not in WITH_L1]
    + [{"learning_rate": "exact"}, {"scaling": "whiten"}],
)
def test_what_cannot_take_l1_is_refused_with_a_fix_that_works(fit, optimizer):
    _, request = case("squared", l1=0.1)
    with pytest.raises(InvalidInputError, match="l1 penalty") as refusal:
        fit(**request, optimizer=optimizer)
    assert refusal.value.faults[0].pointer == f"/optimizer/{next(iter(optimizer))}"
    assert fit(**request, optimizer=optimizer | refusal.value.fix["optimizer"])["converged"]


@pytest.mark.parametrize(
    ("name", "optimizer", "kind"),
    [
        ("squared", {}, "exact"),
        ("logistic", {}, "safe_bound"),
        ("huber", {}, "safe_bound"),
        ("poisson", {}, "near_optimum"),
        ("logistic", {"method": "momentum"}, "near_optimum"),
    ],
)
def test_a_limit_holds_where_its_kind_says(fit, name, optimizer, kind):
    _, request = case(name)
    first = fit(**request, optimizer=optimizer | {"learning_rate": 1e-3, "max_steps": 1})
    limit, near = (
        first["diagnostics"]["max_stable_learning_rate"],
        np.array(first["closed_form"]["parameters"]) * 1.001,
    )
    start = near if kind == "near_optimum" else [30, -30, 30, -30]
    optimizer = optimizer | {"initial_parameters": start, "max_steps": 3000}
    assert first["diagnostics"]["limit_kind"] == kind
    assert fit(**request, optimizer=optimizer | {"learning_rate": 0.98 * limit})["converged"]
    (warning,) = fit(
        **request,
        optimizer=optimizer | {"learning_rate": (3 if kind == "safe_bound" else 1.03) * limit},
    )["warnings"]
    assert warning["cause"] == "unstable_rate"


@settings(max_examples=60)
@given(
    st.sampled_from(list(EVERY_MODEL)),
    st.sampled_from(ITERATIVE),
    st.sampled_from([1e-6, 0.1, 50.0, 1e300, "auto"]),
    st.sampled_from([None, [5, 5, 5, 5]]),
    st.booleans(),
)
def test_any_run_that_falls_short_is_finite_and_gets_advice_that_works(
    fit, name, method, rate, start, l1
):
    _, request = case(name, l1=0.05 * (l1 and method in WITH_L1))
    optimizer = {
        "method": method,
        "learning_rate": rate,
        "max_steps": 30,
        "initial_parameters": start,
    }
    reply = fit(
        **request,
        optimizer=optimizer,
        history={"include": ["gradient", "running_cost", "learning_rate"]},
    )
    assert all(np.isfinite(np.array(column, float)).all() for column in reply["history"].values())
    if not reply["converged"]:
        assert fit(**request, optimizer=reply["optimizer"] | reply["warnings"][-1]["fix"])[
            "converged"
        ]


@pytest.mark.parametrize("method", ["batch", "sgd", "newton", "lbfgs", "coordinate_descent"])
def test_nothing_overflows_far_out(fit, method):
    dataset = {"x": [-1, -0.5, 0.5, 1], "y": [0, 1, 0, 1]}
    optimizer = {"method": method, "initial_parameters": [0, -1000], "max_steps": 20}
    reply = fit(
        dataset=dataset, model={"loss": "logistic"}, optimizer=optimizer, predict={"x": [-1e4, 1e4]}
    )
    assert reply["history"]["cost"][0] == pytest.approx(500)
    assert reply["cost"] < 500
    assert reply["predictions"]["closed_form"] == [0, 1]


@pytest.mark.parametrize("name", MODELS)
def test_the_validation_cost_is_the_loss_of_the_rows_held_out(fit, name):
    objective, request = case(name, l2=0.5)
    reply = fit(
        **request, validation_fraction=0.25, optimizer={"learning_rate": 0.05, "max_steps": 200}
    )
    path, history = np.array(reply["history"]["parameters"]), reply["history"]
    ridge = path**2 @ objective.penalty / 2
    whole = 0.75 * (history["cost"] - ridge) + 0.25 * np.array(history["validation_cost"]) + ridge
    assert_close(whole, list(map(objective.cost, path)))


@pytest.mark.parametrize("scale", [1, 40, 1000])
@pytest.mark.parametrize("rows", [3, 2049, 5003])
def test_rows_that_share_a_logarithm_keep_their_digits(rows, scale):
    p = scale * (1 + np.random.default_rng(rows).random((2, rows))) * [[1], [-1]]
    assert Logistic().total_loss(p, np.ones(rows)) == pytest.approx(
        np.logaddexp(0, -p).sum(axis=1), rel=1e-13, abs=0
    )


@pytest.mark.parametrize("model", [{}, {"l1": 1e-8}])
def test_a_default_run_converges_from_a_start_that_curves_far_more(fit, model):
    random = np.random.default_rng(0)
    dataset = {"x": random.normal(5, 1, 100), "y": 1e-6 * random.poisson(3, 100)}
    request = {"dataset": dataset, "model": {"loss": "poisson", "fit_intercept": False} | model}
    reply = fit(**request, optimizer={"method": "batch"})
    assert reply["converged"]
    assert reply["steps"] < 1000
    assert fit(**request, optimizer=reply["optimizer"])["history"] == reply["history"]


@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.parametrize("value", [0.0, 3.3])
@pytest.mark.parametrize("scaling", ["none", "standardize"])
def test_coordinate_descent_leaves_a_constant_column_its_true_cost(fit, name, value, scaling):
    for features in range(3, 9):
        x, y = outcomes(name, 60, features)
        x[:, 1] = value
        optimizer = {"method": "coordinate_descent", "scaling": scaling}
        reply = fit(dataset={"x": x, "y": y}, model=EVERY_MODEL[name], optimizer=optimizer)
        cost = LossObjective(x, y, **EVERY_MODEL[name]).cost(np.array(reply["parameters"]))
        assert cost == pytest.approx(reply["closed_form"]["cost"], rel=1e-6)
        assert np.abs(reply["parameters"]).max() < 100
