import numpy as np
import pytest

from downslope.glm import problem as problems
from tests.oracles import Objective, noisy_plane


def test_generated_data_hold_the_planted_answer(client, fit):
    spec = {
        "rows": 5000,
        "coefficients": [2, -3],
        "intercept": 7,
        "noise": 0.5,
        "distribution": "uniform",
        "x_range": [10, 20],
    }
    data = client.post("/v1/synthetic", json=spec).json()
    reply = fit(dataset={"synthetic": spec})
    assert 10 <= np.min(data["x"]) < 10.1 < 19.9 < np.max(data["x"]) <= 20
    assert reply["parameters"] == pytest.approx([7, 2, -3], rel=0.03)
    assert reply["closed_form"]["residual_sd"] == pytest.approx(0.5, rel=0.05)
    assert reply["history"] == fit(dataset={"x": data["x"], "y": data["y"]})["history"]
    assert client.post("/v1/synthetic", json=spec | {"seed": 1}).json()["x"] != data["x"]


@pytest.mark.parametrize("features", [1, 2, 7])
def test_a_ravine_has_the_condition_number_asked_for(fit, features):
    dataset = {"synthetic": {"features": features, "condition_number": 1e4}}
    assert fit(dataset=dataset, optimizer={"scaling": "none"})["diagnostics"][
        "condition_number"
    ] == pytest.approx(1e4)


def test_validation_cost_is_that_of_the_rows_held_out(fit):
    x, y = noisy_plane(8, 1)
    optimizer = {"learning_rate": 0.1, "max_steps": 20}
    reply = fit(
        dataset={"x": x, "y": y}, model={"l2": 0.1}, optimizer=optimizer, validation_fraction=0.125
    )
    optima = [Objective(np.delete(x, row), np.delete(y, row), l2=0.1).optimum() for row in range(8)]
    (row,) = np.flatnonzero(np.isclose(optima, reply["closed_form"]["parameters"]).all(axis=1))
    held_out = Objective(x[[row]], y[[row]])
    assert (reply["data"]["rows_used"], reply["data"]["rows_held_out"]) == (7, 1)
    assert reply["history"]["validation_cost"] == pytest.approx(
        [held_out.cost(np.array(theta)) for theta in reply["history"]["parameters"]]
    )
    assert reply["closed_form"]["validation_cost"] == pytest.approx(held_out.cost(optima[row]))


def test_only_numeric_columns_get_powers(fit):
    records = [{"x": x, "kind": "ab"[x % 2], "y": 1 + x * x + 5 * (x % 2)} for x in range(2, 12)]
    reply = fit(
        dataset={"records": records, "target": "y"},
        model={"degree": 2},
        predict={"records": [{"x": 20, "kind": "b"}]},
    )
    assert dict(zip(reply["parameter_names"], reply["closed_form"]["parameters"], strict=True)) == {
        "intercept": 1,
        "x": 0,
        "x^2": 1,
        "kind=b": 5,
    }
    assert reply["predictions"]["closed_form"] == [406]


def test_a_stored_table_is_examined_once_for_each_model(client, monkeypatch):
    passes, examine = [], problems.factorize
    monkeypatch.setattr(
        problems, "factorize", lambda *arguments: passes.append(1) or examine(*arguments)
    )
    table = client.post("/v1/datasets", content=b"a,b\n1,2\n3,5\n4,9\n").json()["id"]

    def slope(**model):
        return client.post(
            "/v1/fit", json={"dataset": {"id": table, "target": "b"}, "model": model}
        ).json()["parameters"][1]

    assert slope() == slope() > slope(l2=1)
    assert len(passes) == 2
    client.delete(f"/v1/datasets/{table}")
    assert client.post("/v1/fit", json={"dataset": {"id": table, "target": "b"}}).status_code == 404
