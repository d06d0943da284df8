"""A bowl given by its Hessian, the labels of a comparison, and the thinning of an oscillation."""

import numpy as np
import pytest

import downslope

HESSIAN, OPTIMUM = (
    np.array([[3.0, 1.0, 0.0], [1.0, 2.0, -0.5], [0.0, -0.5, 1.0]]),
    np.array([1.0, -2.0, 0.5]),
)
BOWL = {"quadratic": {"hessian": HESSIAN.tolist(), "optimum": OPTIMUM.tolist()}}
DESCENT = {"learning_rate": 0.2, "max_steps": 20}
LINE = {"x": [1, 2, 3, 4], "y": [3, 5, 8, 9]}


def test_a_run_on_a_given_bowl_follows_its_gradient(fit, client):
    errors = np.array(
        [-np.linalg.matrix_power(np.eye(3) - 0.2 * HESSIAN, step) @ OPTIMUM for step in range(21)]
    )
    body = {"dataset": BOWL, "optimizer": DESCENT}
    job = client.post("/v1/jobs", json=body, headers={"Prefer": "wait=30"}).json()
    for reply in (fit(**body), job["result"], downslope.fit(**body).model_dump()):
        np.testing.assert_allclose(reply["history"]["parameters"], OPTIMUM + errors, atol=1e-12)
        np.testing.assert_allclose(
            reply["history"]["cost"], np.vecdot(errors @ HESSIAN, errors) / 2
        )
        assert (reply["model"]["fit_intercept"], reply["parameter_names"]) == (
            False,
            ["x1", "x2", "x3"],
        )
    assert client.get(f"/v1/jobs/{job['id']}/plots/contour?width=300").status_code == 200


@pytest.mark.parametrize(
    ("hessian", "unique"), [([[1e-12, 0], [0, 1e12]], True), ([[1, 2], [2, 4]], False), ([4], True)]
)
def test_a_bowl_may_be_steep_or_flat(fit, hessian, unique):
    start = {"initial_parameters": [1] * len(hessian)}
    reply = fit(dataset={"quadratic": {"hessian": hessian}}, optimizer=start)
    assert reply["history"]["cost"][0] == pytest.approx(np.sum(hessian) / 2)
    assert (reply["converged"], reply["closed_form"]["unique"]) == (True, unique)


@pytest.mark.parametrize(
    ("bowl", "words"),
    [
        ({"hessian": [[1, 2], [3, 9]]}, "symmetric"),
        ({"hessian": [[1, 2], [2, 1]]}, "negative eigenvalue"),
        ({"hessian": [[-1]]}, "negative eigenvalue"),
        ({"hessian": [1, 2]}, "square"),
        ({"hessian": [[1]], "optimum": [1, 2]}, "one for each row"),
    ],
)
def test_what_is_no_bowl_is_refused(client, bowl, words):
    reply = client.post("/v1/fit", json={"dataset": {"quadratic": bowl}})
    assert (reply.status_code, words in reply.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    "extra",
    [
        {"model": {"fit_intercept": True}},
        {"model": {"loss": "huber", "degree": 2}},
        {"validation_fraction": 0.3},
    ],
)
def test_a_bowl_has_no_rows_to_model(client, extra):
    problem = client.post("/v1/fit", json={"dataset": BOWL} | extra).json()
    assert (problem["code"], problem["fix"].keys()) == ("conflicting_fields", extra.keys())


@pytest.mark.parametrize(
    ("changes", "endings"),
    [
        ([{}, {"average": True}], [", no average", ", average"]),
        ([{}, {"schedule": "cosine", "max_steps": 9}], ["", ", cosine schedule"]),
        (
            [{"schedule": {"type": "step", "factor": value}} for value in (0.5, 0.9)],
            [", factor 0.5", ", factor 0.9"],
        ),
        ([{"seed": 1}, {"seed": 2}], [", seed 1", ", seed 2"]),
        ([{}, {"initial_parameters": [1, 2.5]}], ["", ", from (1, 2.5)"]),
        ([{"max_steps": 3}, {}], [", steps 3", ", steps 5"]),
        ([{}, {}], [" (1)", " (2)"]),
    ],
)
def test_labels_name_the_setting_that_is_compared(fit, changes, endings):
    optimizers = [
        {"method": "sgd", "learning_rate": 0.02, "max_steps": 5} | change for change in changes
    ]
    labels = [run["label"] for run in fit(dataset=LINE, optimizers=optimizers)["runs"]]
    assert labels == [f"sgd, rate 0.02{ending}" for ending in endings]


@pytest.mark.parametrize(
    ("steps", "points"), [(1000, 1000), (1000, 300), (4097, 50), (100_000, 1000), (999, 20)]
)
def test_thinning_keeps_both_sides_of_an_oscillation(fit, steps, points):
    optimizer = {"learning_rate": 1.99999, "max_steps": steps, "initial_parameters": [1]}
    reply = fit(
        dataset={"quadratic": {"hessian": [[1]]}},
        optimizer=optimizer,
        history={"max_points": points},
    )
    sides = np.sign(np.ravel(reply["history"]["parameters"]))
    assert len(sides) == points
    assert (sides[1:-1] == -sides[:-2]).all()
