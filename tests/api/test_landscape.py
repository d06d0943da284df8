import numpy as np
import pytest

RANDOM = np.random.default_rng(3)
X = RANDOM.normal([5, -2, 0], [1, 3, 0.1], (40, 3))
Y = X @ [1, -2, 30] + 4 + RANDOM.normal(size=40)
WEIGHTS = RANDOM.uniform(0, 3, 40)
DATA = {"x": X.tolist(), "y": Y.tolist()}


def landscape(client, **request):
    response = client.post("/v1/landscape", json={"dataset": DATA, "resolution": 7} | request)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize("rows", [None, [4], [3, 3, 17, 39]])
@pytest.mark.parametrize("parameters", [None, ["x3", 0], [1]])
@pytest.mark.parametrize(
    ("intercept", "l2", "weighted"), [(True, 0, False), (True, 0.3, True), (False, 2, True)]
)
def test_the_grid_is_the_cost_at_each_point(client, rows, parameters, intercept, l2, weighted):
    design = np.column_stack([np.ones(40), X]) if intercept else X
    weights = WEIGHTS / WEIGHTS.mean() if weighted else np.ones(40)
    penalty = l2 * (np.arange(design.shape[1]) >= intercept)
    optimum = np.linalg.solve(
        design.T * weights @ design / 40 + np.diag(penalty), design.T @ (weights * Y) / 40
    )

    def cost(point, chosen):
        return (
            np.mean((weights * (design @ point - Y) ** 2)[chosen or slice(None)]) / 2
            + penalty @ point**2 / 2
        )

    reply = landscape(
        client,
        dataset=DATA | {"weights": WEIGHTS.tolist() if weighted else None},
        model={"fit_intercept": intercept, "l2": l2},
        parameters=parameters,
        rows=rows,
    )
    indices = reply["indices"]
    assert reply["parameters"] == {
        None: ["x1", "x2"],
        "x3": ["x3", "intercept" if intercept else "x1"],
    }.get(parameters and parameters[0], ["x1" if intercept else "x2"])
    assert np.shape(reply["cost"]) == (7 if len(indices) == 2 else 1, 7)
    for (j, i), value in np.ndenumerate(reply["cost"]):
        point = optimum.copy()
        point[indices] = [axis[at] for axis, at in zip(reply["axes"], (i, j), strict=False)]
        assert value == pytest.approx(cost(point, rows), rel=1e-8)
    assert reply["optimum"] == pytest.approx(optimum[indices])
    assert reply["optimal_cost"] == pytest.approx(cost(optimum, None))


def test_a_batch_agrees_with_the_history_of_a_run_with_rows_held_out(client, fit):
    subject = {"dataset": {"x": X[:, 0].tolist(), "y": Y.tolist()}, "validation_fraction": 0.25}
    optimizer = {"method": "minibatch", "batch_size": 4, "learning_rate": 0.01, "max_steps": 3}
    history = fit(**subject, optimizer=optimizer, history={"include": ["rows", "batch_cost"]})[
        "history"
    ]
    ranges = [[value, value + 1] for value in history["parameters"][2]]
    batch = landscape(client, **subject, ranges=ranges, rows=history["rows"][2])
    assert batch["cost"][0][0] == pytest.approx(history["batch_cost"][2])
    assert landscape(client, **subject, ranges=ranges)["cost"][0][0] == pytest.approx(
        history["cost"][2]
    )


def test_the_floor_of_an_exact_fit_to_timestamps_does_not_cancel(client):
    x = 1.7e9 + np.arange(20.0)
    reply = landscape(client, dataset={"x": x.tolist(), "y": (2 * np.arange(20.0)).tolist()})
    assert reply["optimum"] == pytest.approx([-3.4e9, 2])
    assert 0 <= reply["cost"][3][3] < 1e-10


@pytest.mark.parametrize("x", [[1, 2, 3], [0, 0, 0], [1e-200, 2e-200, 4e-200]])
def test_the_default_range_holds_zero_and_the_optimum(client, x):
    reply = landscape(client, dataset={"x": x, "y": [2, 4, 7]}, model={"fit_intercept": False})
    (axis,), (optimum,) = reply["axes"], reply["optimum"]
    assert axis[0] < min(0, optimum) <= max(0, optimum) < axis[-1]


def test_a_sample_is_rows_of_the_data_with_their_powers_and_predictions(client):
    x = X[:, 0]
    dataset = {"x": x.tolist(), "y": Y.tolist(), "weights": WEIGHTS.tolist()}
    assert "sample" not in landscape(client)
    sample = landscape(client, dataset=dataset, model={"degree": 2}, sample=15)["sample"]
    rows = sample["rows"]
    assert len(set(rows)) == 15
    assert (sample["target"], sample["feature_names"], sample["powers"]) == ("y", ["x1"], [1, 2])
    np.testing.assert_allclose(sample["x"], np.column_stack([x, x**2])[rows])
    np.testing.assert_allclose(sample["weights"], WEIGHTS[rows] / WEIGHTS.mean())
    np.testing.assert_allclose(
        sample["prediction"], np.polyval(np.polyfit(x, Y, 2, w=WEIGHTS**0.5), x[rows])
    )
    assert sample["y"] == Y[rows].tolist()


def test_rows_held_out_are_sampled_apart(client):
    sample = landscape(client, validation_fraction=0.25, sample=1000)["sample"]
    assert len(sample["held_out"]["y"]) == 10
    assert sorted(sample["y"] + sample["held_out"]["y"]) == sorted(Y)


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"parameters": ["x1", "z"]}, "/parameters/1"),
        ({"parameters": [4, 0]}, "/parameters/0"),
        ({"parameters": ["x1", 1]}, "/parameters/1"),
        ({"parameters": [0, 1, 2]}, "/parameters"),
        ({"ranges": [[0, 1]]}, "/ranges"),
        ({"ranges": [[0, 1], [1, 1]]}, "/ranges/1"),
        ({"ranges": [[0, 1], [-1e308, 1e308]]}, "/ranges"),
        ({"resolution": 1001}, "/resolution"),
        ({"rows": [0, 40]}, "/rows/1"),
        ({"rows": [35], "validation_fraction": 0.5}, "/rows/0"),
        ({"sample": 10**6}, "/sample"),
    ],
)
def test_a_mistake_is_refused_at_its_place(client, fields, pointer):
    response = client.post("/v1/landscape", json={"dataset": DATA} | fields)
    assert (response.status_code, response.json()["errors"][0]["pointer"]) == (422, pointer)


def test_the_reply_stays_within_the_limit(serve):
    client = serve(max_response_numbers=200)
    for fields, pointer in [
        ({"resolution": 20}, "/resolution"),
        ({"resolution": 2, "sample": 40}, "/sample"),
    ]:
        assert (
            client.post("/v1/landscape", json={"dataset": DATA} | fields).json()["errors"][0][
                "pointer"
            ]
            == pointer
        )
