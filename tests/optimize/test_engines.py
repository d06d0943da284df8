"""Every fast path gives the iterates of a naive loop."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.compiled import engine as compiled
from downslope.optimize import driver
from tests.oracles import (
    Objective,
    assert_close,
    naive_adaptive_path,
    naive_path,
    naive_rate,
    noisy_plane,
)

EVERYTHING = [
    "gradient",
    "learning_rate",
    "cost_gap",
    "distance",
    "rows",
    "batch_cost",
    "running_cost",
]
SCHEDULES = [
    {"type": "constant"},
    {"type": "step", "every": 37, "factor": 0.7},
    {"type": "exponential", "factor": 0.998},
    {"type": "inverse_time", "decay": 0.01},
    {"type": "cosine", "steps": 150, "final": 0.1},
]


@st.composite
def cases(draw, engine):
    """Draw a least squares problem, and a run on it that this engine can take."""
    takes_batches = engine in ("lanes", "blocks")
    rows = draw(st.sampled_from([1, 2, 7, 33, 64, 130][takes_batches:]))
    features = draw(st.sampled_from([1, 2, 3, 4, 9, 20, 30, 60]))
    x, y = noisy_plane(rows, features, draw(st.integers(0, 99)))
    if features > 1 and draw(st.booleans()):
        x[:, -1] = draw(st.sampled_from([0.0, 1.0])) * x[:, 0] + draw(st.sampled_from([0.0, 0.5]))
    weights = draw(st.sampled_from([None, np.arange(1.0, rows + 1) % 3]))
    model = {"fit_intercept": draw(st.booleans()), "l2": draw(st.sampled_from([0.0, 0.0, 0.3]))}
    objective = Objective(x, y, weights, **model)
    size = draw(st.sampled_from([1, 1, 2, 3, 5, 8, 16, 24, 50, 1000]))
    size = {"powers": 1000, "lanes": 1, "blocks": min(size, rows - 1)}.get(engine, size)
    rows_curvature = (objective.weights * np.sum(objective.matrix**2, axis=1)).max() + model["l2"]
    optimizer = {
        "method": draw(st.sampled_from(["minibatch", "momentum", "nesterov"])),
        "batch_size": size,
        "learning_rate": draw(st.sampled_from([1e-3, 0.1, 0.4, 0.4, 5.0])) / rows_curvature,
        "schedule": draw(st.sampled_from([SCHEDULES[0], *SCHEDULES])),
        "max_steps": draw(st.sampled_from([1, 50, 129, 300])),
        "shuffle": draw(st.booleans()),
        "initial_parameters": np.cos(np.arange(objective.matrix.shape[1])),
    }
    if engine == "powers":
        optimizer["schedule"] = SCHEDULES[0]
    if engine == "blocks" and model["l2"]:  # It takes ridge only where that merely shrinks.
        optimizer["method"] = "minibatch"
        optimizer["learning_rate"] = min(optimizer["learning_rate"], 0.9 / model["l2"])
    if optimizer["method"] != "minibatch":
        optimizer["momentum"] = draw(st.sampled_from([0.0, 0.5, 0.9]))
    return objective, {
        "dataset": {"x": x, "y": y, "weights": weights},
        "model": model,
        "optimizer": optimizer,
    }


def engines(reply):
    return [run["diagnostics"]["engine"] for run in reply.get("runs", [reply])]


def or_compiled(name):
    """For partial batches, all of which are compiled under --compile-all."""
    return name if compiled.MANY_VISITS else "compiled"


@pytest.fixture(params=["powers", "lanes", "blocks", "loop"])
def engine(request, monkeypatch):
    """Makes one engine take every run that it can, whether or not it would be the fastest."""
    forced = [each for each in driver.ENGINES if each.name == request.param]
    monkeypatch.setattr(driver, "ENGINES", [each._replace(pays=lambda *_: True) for each in forced])
    return request.param


def assert_ran_on(engine, reply):
    is_full = reply["diagnostics"]["batch_size"] == reply["data"]["rows_used"]
    assert engines(reply) == [engine if is_full else or_compiled(engine)]


def replay(objective, optimizer, batches):
    rates = [
        naive_rate(optimizer["learning_rate"], optimizer.get("schedule"), step)
        for step in range(len(batches))
    ]
    start = optimizer.get("initial_parameters", np.zeros(objective.matrix.shape[1]))
    momentum, nesterov = optimizer.get("momentum", 0.0), optimizer["method"] == "nesterov"
    return naive_path(objective, start, batches[:-1], rates[:-1], momentum, nesterov), rates


@settings(max_examples=80)
@given(st.data())
def test_whole_histories_equal_the_naive_loop(fit, engine, data):
    objective, request = data.draw(cases(engine))
    reply = fit(**request, history={"every": 1, "include": EVERYTHING})
    history = reply["history"]
    path, rates = replay(objective, request["optimizer"], history["rows"])
    batch_costs = [objective.cost(*state) for state in zip(path, history["rows"], strict=True)]

    assert_ran_on(engine, reply)
    assert history["step"] == list(range(reply["steps"] + 1))
    assert reply["stop_reason"] == "diverged" or reply["steps"] == request["optimizer"]["max_steps"]
    assert_close(history["parameters"], path)
    assert_close(history["learning_rate"], rates)
    assert_close(history["cost"], [objective.cost(theta) for theta in path])
    assert_close(
        history["gradient"],
        [objective.gradient(*state) for state in zip(path, history["rows"], strict=True)],
    )
    assert_close(history["batch_cost"], batch_costs)
    assert_close(history["running_cost"], np.cumsum(batch_costs) / np.arange(1, len(path) + 1))
    assert_close(np.add(history["cost_gap"], objective.cost(objective.optimum())), history["cost"])


@settings(max_examples=25)
@given(st.data(), st.integers(2, 40), st.booleans())
def test_thinning_and_averaging_keep_the_values(fit, engine, data, points, average):
    _, request = data.draw(cases(engine))
    whole = fit(**request, history={"every": 1})
    path = np.array(whole["history"]["parameters"])
    if average:
        path[1:] = np.cumsum(path[1:], axis=0) / np.arange(1, len(path))[:, None]
    request["optimizer"]["average"] = average
    thinned = fit(**request, history={"max_points": points})["history"]

    assert_ran_on(engine, whole)
    assert len(thinned["step"]) == min(points, whole["steps"] + 1)
    assert [thinned["step"][0], thinned["step"][-1]] == [0, whole["steps"]]
    assert thinned["step"] == sorted(set(thinned["step"]))
    assert_close(thinned["parameters"], path[thinned["step"]], 1e-11)


@settings(max_examples=40)
@given(
    st.data(),
    st.sampled_from(["cost_change", "gradient_norm", "relative_cost_gap"]),
    st.floats(0.05, 0.95),
)
def test_stop_rules_fire_on_the_naive_step(fit, engine, data, rule, quantile):
    objective, request = data.draw(cases(engine))
    batches = fit(**request, history={"every": 1, "include": ["rows"]})["history"]["rows"]
    path, _ = replay(objective, request["optimizer"], batches)
    period = -(-len(objective.y) // request["optimizer"]["batch_size"])
    ends = path[::period][:40]
    if len(ends) < 3 or len(objective.y) == 1:
        return
    measured = {
        "cost_change": lambda: np.abs(np.diff([objective.cost(theta) for theta in ends])),
        "gradient_norm": lambda: [np.linalg.norm(objective.gradient(theta)) for theta in ends[1:]],
        "relative_cost_gap": lambda: [objective.relative_gap(theta) for theta in ends[1:]],
    }[rule]()
    threshold = max(1e-7, float(np.quantile(measured, quantile)) * 1.0001)
    request["optimizer"]["stop"] = {rule: threshold}
    reply = fit(**request)

    assert_ran_on(engine, reply)
    assert reply["steps"] == period * (1 + np.argmax(np.array(measured) <= threshold))
    assert reply["stop_reason"] in (rule, "diverged")


@pytest.mark.parametrize(
    ("engine", "features", "optimizer"),
    [
        ("lanes", 1, {"method": "sgd"}),
        ("blocks", 12, {"method": "sgd", "schedule": SCHEDULES[3]}),
        ("blocks", 70, {"method": "sgd"}),
        ("blocks", 6, {"method": "momentum", "momentum": 0.8, "batch_size": 4}),
        ("blocks", 6, {"method": "nesterov", "momentum": 0.8, "batch_size": 30}),
        ("powers", 3, {"method": "momentum", "momentum": 0.99, "learning_rate": 1e-6}),
        (
            "loop",
            3,
            {
                "method": "nesterov",
                "momentum": 0.9,
                "learning_rate": 1e-4,
                "schedule": SCHEDULES[3],
            },
        ),
    ],
    indirect=["engine"],
)
def test_long_runs_agree_across_chunks(fit, engine, features, optimizer):
    x, y = noisy_plane(101, features)
    request = {
        "dataset": {"x": x, "y": y},
        "optimizer": {"learning_rate": 1e-3, "max_steps": 40_000, **optimizer},
    }
    history = fit(**request, history={"every": 1, "include": ["rows"]})["history"]
    path, _ = replay(Objective(x, y), request["optimizer"], history["rows"])
    reply = fit(**request)
    thinned = reply["history"]
    assert_ran_on(engine, reply)
    assert_close(history["parameters"], path)
    assert_close(thinned["parameters"], path[thinned["step"]])


@pytest.mark.parametrize("scaling", ["standardize", "whiten"])
@pytest.mark.parametrize(
    ("engine", "optimizer"),
    [
        ("powers", {"method": "batch"}),
        ("blocks", {"method": "sgd"}),
        ("blocks", {"method": "minibatch", "batch_size": 20}),
    ],
    indirect=["engine"],
)
@pytest.mark.parametrize("l2", [0.0, 0.2])
def test_scaling_is_descent_preconditioned_in_the_users_units(fit, scaling, engine, optimizer, l2):
    x, y = noisy_plane(50, 8)
    x = x * np.geomspace(0.5, 100, 8) + 20
    objective = Objective(x, y, l2=l2)
    basis = np.diag(np.append(1, 1 / x.std(axis=0)))
    basis[0, 1:] = -x.mean(axis=0) / x.std(axis=0)
    hessian = objective.matrix.T @ objective.matrix / 50 + np.diag(objective.penalty)
    preconditioner = basis @ basis.T if scaling == "standardize" else np.linalg.inv(hessian)
    optimizer = optimizer | {"learning_rate": 0.02, "scaling": scaling, "max_steps": 200}
    reply = fit(
        dataset={"x": x, "y": y},
        model={"l2": l2},
        optimizer=optimizer,
        history={"include": ["rows", "gradient"]},
    )
    history = reply["history"]
    assert_ran_on(engine, reply)

    path = [np.append(y.mean(), np.zeros(8))]
    for rows in history["rows"][:-1]:
        path.append(path[-1] - 0.02 * preconditioner @ objective.gradient(path[-1], rows))
    assert_close(history["parameters"], path)
    assert_close(
        history["gradient"],
        [objective.gradient(*state) for state in zip(path, history["rows"], strict=True)],
    )


def test_a_tiny_rate_keeps_its_digits(fit):
    optimizer = {"learning_rate": 1e-18, "max_steps": 10**12}
    reply = fit(dataset={"x": [1], "y": [1]}, model={"fit_intercept": False}, optimizer=optimizer)
    assert engines(reply) == ["powers"]
    assert reply["parameters"] == pytest.approx([-np.expm1(-1e-6)], rel=1e-12)


def test_a_far_start_ends_as_close_as_the_loop_does(fit):
    x, y = noisy_plane(20, 2)
    reply = fit(
        dataset={"x": x, "y": y},
        optimizer={"learning_rate": 0.3, "max_steps": 3000, "initial_parameters": [1e18] * 3},
    )
    assert engines(reply) == ["loop"]
    assert reply["parameters"] == pytest.approx(Objective(x, y).optimum(), rel=1e-12)


@pytest.mark.parametrize("batch_size", [1, 16, 60])
@pytest.mark.parametrize(
    ("method", "given"),
    [
        *(
            (method, {})
            for method in ("adagrad", "rmsprop", "adadelta", "adam", "adamax", "nadam", "amsgrad")
        ),
        ("rmsprop", {"rho": 0.9, "epsilon": 1e-3}),
        ("adadelta", {"rho": 0.5, "epsilon": 1e-3}),
        ("amsgrad", {"beta1": 0.5, "beta2": 0.9, "epsilon": 1e-3}),
        ("adamax", {"beta1": 0.5, "beta2": 0.9, "epsilon": 1e-3}),
        ("nadam", {"beta1": 0.5, "momentum_decay": 0.1}),
    ],
)
def test_adaptive_rules_equal_their_papers(fit, method, given, batch_size):
    x, y = noisy_plane(60, 2)
    optimizer = {
        "method": method,
        "learning_rate": 0.01,
        "batch_size": batch_size,
        "max_steps": 80,
        **given,
    }
    reply = fit(dataset={"x": x, "y": y}, optimizer=optimizer, history={"include": ["rows"]})
    path = naive_adaptive_path(
        Objective(x, y), method, reply["history"]["rows"][:-1], 0.01, **given
    )
    assert engines(reply) == ["loop" if batch_size == 60 else or_compiled("loop")]
    assert_close(reply["history"]["parameters"], path)


def test_runs_on_the_same_batches_share_one_loop(fit):
    x, y = noisy_plane(200, 3)
    optimizers = [
        {"method": "minibatch", "batch_size": 40, "learning_rate": 0.01 * k, "epochs": 40}
        for k in (1, 2, 3, 4)
    ]
    reply = fit(dataset={"x": x, "y": y}, optimizers=optimizers, history={"include": ["rows"]})
    assert engines(reply) == [or_compiled("loop")] * 4
    for run, optimizer in zip(reply["runs"], optimizers, strict=True):
        assert_close(
            run["history"]["parameters"],
            replay(Objective(x, y), optimizer, run["history"]["rows"])[0],
        )


@pytest.mark.parametrize("method", ["batch", "momentum", "nesterov"])
@pytest.mark.parametrize("rate", [1, 1e200])
def test_a_run_that_starts_at_the_optimum_stays_there_at_any_rate(fit, method, rate):
    optimizer = {
        "method": method,
        "learning_rate": rate,
        "initial_parameters": [1, 2],
        "max_steps": 1000,
    }
    reply = fit(dataset={"x": [1, 2, 3], "y": [3, 5, 7]}, optimizer=optimizer)
    assert engines(reply) == ["powers"]
    assert (reply["stop_reason"], reply["converged"], reply["parameters"]) == (
        "max_steps",
        True,
        [1, 2],
    )


def test_an_unstable_direction_without_error_does_not_spoil_the_others(fit):
    x, y = [-3, 3], [-5, 7]
    optimizer = {
        "method": "batch",
        "learning_rate": 0.5,
        "initial_parameters": [5, 2],
        "max_steps": 1000,
    }
    reply = fit(dataset={"x": x, "y": y}, optimizer=optimizer, history={"every": 1})
    assert engines(reply) == ["powers"]
    assert_close(
        reply["history"]["parameters"], replay(Objective(x, y), optimizer, [slice(None)] * 1001)[0]
    )


@pytest.mark.parametrize("method", ["batch", "sgd", "adam"])
def test_no_run_has_both_diverged_and_converged(fit, method):
    x, y = noisy_plane(20, 2)
    optimizer = {
        "method": method,
        "learning_rate": 1e308,
        "initial_parameters": Objective(x, y).optimum() * (1 + 1e-5),
    }
    reply = fit(dataset={"x": x, "y": y}, optimizer=optimizer)
    assert (reply["stop_reason"], reply["converged"]) == ("diverged", False)


def test_a_huge_batch_needs_no_square_matrix(fit):
    dataset = {"synthetic": {"rows": 400_000, "features": 1}}
    optimizer = {
        "method": "minibatch",
        "batch_size": 200_000,
        "learning_rate": 0.5,
        "max_steps": 128,
    }
    reply = fit(dataset=dataset, optimizer=optimizer)  # The matrix would take 320 GB.
    assert engines(reply) == ["compiled" if compiled.installed() else "blocks"]
    assert reply["parameters"] == pytest.approx(reply["closed_form"]["parameters"], abs=0.01)
