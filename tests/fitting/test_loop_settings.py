"""The settings of a training loop, against naive loops and their consequences."""

import numpy as np
import pytest

from downslope.errors import InvalidInputError
from tests.oracles import Objective, assert_close, naive_path, noisy_plane

X, Y = noisy_plane(50, 2)
DATA, COST = {"x": X, "y": Y}, Objective(X, Y)
SETTINGS = [
    {"method": "adamw", "learning_rate": 0.05, "max_steps": 300},
    {"method": "batch", "learning_rate": 5.0, "gradient_scale": 2, "clip_norm": 1, "max_steps": 50},
    {
        "method": "momentum",
        "learning_rate": [0.0, 0.1, 0.05],
        "momentum_convention": "torch",
        "dampening": 0.5,
    },
    {"method": "nesterov", "learning_rate": 0.01, "momentum_by_step": [0.9, 0.8, 0.7]},
    {"method": "sgd", "learning_rate": 0.01, "batches": [[3], [1]], "weight_decay": 0.3},
    {"method": "minibatch", "learning_rate": 0.01, "batches": [[3, 4], [1] * 70]},
    {
        "method": "minibatch",
        "learning_rate": 0.001,
        "batch_size": 16,
        "reduction": "sum",
        "epochs": 2,
    },
    {"method": "lion", "batches": [[3, 4], [1]], "weight_decay": 0.3},
    {
        "method": "batch",
        "learning_rate": 0.01,
        "schedule": {"type": "cosine", "warmup_steps": 5},
        "max_steps": 20,
    },
]


@pytest.mark.parametrize("optimizer", SETTINGS)
def test_the_reply_repeats_the_run_and_its_fix_converges(fit, optimizer):
    reply = fit(dataset=DATA, optimizer=optimizer)
    assert fit(dataset=DATA, optimizer=reply["optimizer"])["history"] == reply["history"]
    for config in (optimizer, reply["optimizer"]):
        assert fit(dataset=DATA, optimizer=config | reply["warnings"][-1]["fix"])["converged"]


@pytest.mark.parametrize("longest", [1, 3, 9])
def test_the_fast_engines_take_uneven_batches_and_a_warm_up(fit, longest):
    random = np.random.default_rng(0)
    batches = [random.integers(0, 50, random.integers(1, longest + 1)) for _ in range(900)]
    schedule = {"type": "exponential", "factor": 0.999, "warmup_steps": 200}
    optimizer = {
        "method": "momentum",
        "learning_rate": 0.01,
        "batches": batches,
        "schedule": schedule,
    }
    rates = [0.01 * ((k + 1) / 200 if k < 200 else 0.999 ** (k - 200)) for k in range(900)]
    path = fit(dataset=DATA, optimizer=optimizer)["history"]["parameters"]
    assert_close(path, naive_path(COST, np.zeros(3), batches, rates, 0.5))


@pytest.mark.parametrize("order", [{}, {"shuffle": False}, {"row_order": [*range(50)] * 2}])
def test_a_sum_counts_the_rows_of_each_batch(fit, order):
    optimizer = {
        "method": "minibatch",
        "learning_rate": 0.003,
        "batch_size": 16,
        "epochs": 2,
        "reduction": "sum",
    }
    history = fit(dataset=DATA, optimizer=optimizer | order, history={"include": ["rows"]})[
        "history"
    ]
    batches = [rows for rows in history["rows"] if rows][:8]
    assert_close(
        history["parameters"],
        naive_path(COST, np.zeros(3), batches, [0.003 * len(b) for b in batches], 0),
    )


def test_lion_follows_its_paper_and_shows_its_state(fit):
    optimizer = {"method": "lion", "learning_rate": 0.02, "weight_decay": 0.5, "max_steps": 60}
    history = fit(dataset=DATA, optimizer=optimizer, history={"include": ["state"]})["history"]
    theta, mean = np.zeros((2, 3))
    for step in range(61):
        assert history["parameters"][step] == pytest.approx(theta)
        assert history["state"]["m"][step] == pytest.approx(mean)
        gradient = (COST.matrix @ theta - Y) @ COST.matrix / 50
        theta = theta - 0.02 * (np.sign(0.9 * mean + 0.1 * gradient) + 0.5 * theta)
        mean = 0.99 * mean + 0.01 * gradient


@pytest.mark.parametrize("scaling", ["none", "standardize", "whiten"])
def test_decay_ends_at_the_ridge_optimum_of_the_users_parameters_and_says_so(fit, scaling):
    optimizer = {"weight_decay": 0.4, "gradient_scale": 2, "scaling": scaling, "max_steps": 3000}
    reply = fit(dataset={"x": X * [1, 3] + 1, "y": Y}, optimizer=optimizer)
    matrix = Objective(X * [1, 3] + 1, Y).matrix
    assert_close(
        reply["parameters"],
        np.linalg.solve(matrix.T @ matrix / 50 + 0.2 * np.eye(3), matrix.T @ Y / 50),
    )
    assert reply["warnings"][-1]["cause"] == "weight_decay"


@pytest.mark.parametrize(
    "settings",
    [
        {"gradient_scale": 2},
        {"gradient_scale": 2, "reduction": "sum"},
        {"gradient_scale": 0.1, "weight_decay": 3},
        {"method": "momentum", "momentum_convention": "torch", "dampening": 0.4},
    ],
)
def test_the_stability_limit_is_exact(fit, settings):
    def run(rate):
        return fit(dataset=DATA, optimizer=settings | {"learning_rate": rate, "max_steps": 3000})

    limit = run(0.01)["diagnostics"]["max_stable_learning_rate"]
    assert (run(0.99 * limit)["stop_reason"], run(1.01 * limit)["stop_reason"]) == (
        "max_steps",
        "diverged",
    )


def test_a_scaled_gradient_keeps_the_lasso_optimum_and_clipping_is_refused(fit):
    assert fit(dataset=DATA, model={"l1": 0.5}, optimizer={"gradient_scale": 2})["converged"]
    with pytest.raises(InvalidInputError) as refusal:
        fit(dataset=DATA, model={"l1": 0.5}, optimizer={"clip_norm": 2})
    assert refusal.value.fix == {"optimizer": {"clip_norm": None}}


@pytest.mark.parametrize("method", ["batch", "sgd", "adam", "lbfgs"])
def test_no_steps_score_the_given_parameters(fit, method):
    reply = fit(
        dataset=DATA, optimizer={"method": method, "max_steps": 0, "initial_parameters": [1, 2, 3]}
    )
    assert (reply["steps"], reply["parameters"], reply["warnings"]) == (0, [1, 2, 3], [])
    assert reply["cost"] == pytest.approx(COST.cost(np.array([1, 2, 3])))


@pytest.mark.parametrize(("size", "recut"), [(8, True), (10, False)])
def test_the_reply_says_when_it_has_recut_an_order(fit, size, recut):
    optimizer = {"method": "minibatch", "batch_size": size, "row_order": list(range(50)) * 2}
    assert (
        fit(dataset=DATA, optimizer=optimizer)["warnings"][0]["code"] == "row_order_recut"
    ) == recut


@pytest.mark.parametrize(("rate", "cause"), [(0.1, "noise_floor"), (0.005, "too_few_steps")])
@pytest.mark.parametrize("seed", range(4))
def test_adam_on_its_noise_floor_is_told_so(fit, seed, rate, cause):
    optimizer = {"method": "adam", "learning_rate": rate, "batch_size": 20, "epochs": 20}
    reply = fit(dataset={"synthetic": {"rows": 100, "seed": seed}}, optimizer=optimizer)
    assert reply["warnings"][-1]["cause"] == cause


def test_long_lists_are_read_as_short_ones_are(fit):
    batches, rates = [[k % 50] * (1 + k % 3) for k in range(30_000)], [1e-3] * 60_000
    optimizer = {"method": "minibatch", "batches": batches, "learning_rate": rates}
    reply = fit(dataset=DATA, optimizer=optimizer, history={"max_points": 2, "include": ["rows"]})
    assert (reply["steps"], reply["optimizer"]["batches"], reply["optimizer"]["learning_rate"]) == (
        30_000,
        batches,
        rates,
    )
    for wrong, place in (([1, -1], "/1"), ([0.5], "/0"), ([], ""), ([2, 50], "/1"), (7, "")):
        with pytest.raises(InvalidInputError) as refusal:
            fit(dataset=DATA, optimizer=optimizer | {"batches": [*batches[:29_000], wrong, [1]]})
        assert refusal.value.faults[0].pointer == f"/optimizer/batches/29000{place}"


def test_long_batches_go_through_a_job(client):
    batches = [[k % 50] * (1 + k % 3) for k in range(30_000)]
    request = {
        "dataset": {"x": X.tolist(), "y": Y.tolist()},
        "optimizer": {"method": "minibatch", "batches": batches},
    }
    job = client.post("/v1/jobs", json=request, headers={"Prefer": "wait=60"}).json()
    assert job["result"]["optimizer"]["batches"] == batches
    assert job["result"]["parameters"] == client.post("/v1/fit", json=request).json()["parameters"]


def test_an_order_too_long_to_repeat_is_named(serve):
    request = {
        "dataset": {"x": [1, 2], "y": [1, 3]},
        "optimizer": {"method": "sgd", "row_order": [0, 1] * 6000},
    }
    assert (
        "Shorten row_order"
        in serve(max_response_numbers=10_000).post("/v1/fit", json=request).json()["detail"]
    )
