"""The landscape of each loss and penalty, against the cost from its definition."""

import numpy as np
import pytest

from tests.loss_oracles import LossObjective, outcomes

LOSSES = [
    {"loss": "squared"},
    {"loss": "logistic"},
    {"loss": "poisson"},
    {"loss": "huber", "huber_delta": 0.7},
]


def defined_cost(objective, reply, rows=slice(None)):
    points = np.tile(reply["through"], (np.size(reply["cost"]), 1))
    points[:, reply["indices"]] = np.column_stack(
        [axis.ravel() for axis in np.meshgrid(*reply["axes"])]
    )
    return np.reshape([objective.cost(point, rows) for point in points], np.shape(reply["cost"]))


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss["loss"])
@pytest.mark.parametrize(
    "penalty", [{}, {"l1": 0.15}, {"l1": 0.02, "l2": 0.3, "fit_intercept": False}]
)
@pytest.mark.parametrize(
    "extra", [{}, {"parameters": [2, 0]}, {"parameters": [1]}, {"rows": [0, 3, 3, 17]}]
)
def test_the_grid_holds_the_true_cost(client, loss, penalty, extra):
    (x, y), weights = outcomes(loss["loss"], 60, 3), np.arange(60) % 4
    dataset = {"x": x.tolist(), "y": y.tolist(), "weights": weights.tolist()}
    body = {"dataset": dataset, "model": loss | penalty, "resolution": 6, "sample": 60} | extra
    reply, objective = (
        client.post("/v1/landscape", json=body).json(),
        LossObjective(x, y, weights, **loss, **penalty),
    )
    np.testing.assert_allclose(
        reply["cost"], defined_cost(objective, reply, extra.get("rows", slice(None))), rtol=1e-9
    )
    np.testing.assert_allclose(
        reply["sample"]["prediction"], objective.mean(objective.matrix @ reply["through"])
    )
    assert reply["optimal_cost"] == pytest.approx(objective.cost(np.array(reply["through"])))
    assert reply["quadratic"] == (loss["loss"] == "squared" and not penalty)


def test_separable_classes_have_a_landscape_and_no_optimum(client):
    x, y = np.arange(6.0)[:, None], np.arange(6) // 3
    body = {
        "dataset": {"x": x.tolist(), "y": y.tolist()},
        "model": {"loss": "logistic"},
        "resolution": 5,
        "sample": 6,
    }
    reply = client.post("/v1/landscape", json=body).json()
    assert (reply["optimum"], reply["unique"]) == (None, False)
    np.testing.assert_allclose(
        reply["cost"], defined_cost(LossObjective(x, y, loss="logistic"), reply), atol=1e-9
    )
    np.testing.assert_array_equal(np.round(reply["sample"]["prediction"]), y)


def test_large_data_get_a_coarser_grid_or_a_fix(client, monkeypatch):
    monkeypatch.setattr("downslope.plots.landscape.grid.USUAL_LOSSES", 10**6)
    body = {"dataset": {"synthetic": {"rows": 10_000}}, "model": {"loss": "logistic"}}
    refused = client.post("/v1/landscape", json=body | {"resolution": 900}).json()
    assert refused["code"] == "past_limit"
    for change in ({}, refused["fix"]):
        assert np.shape(client.post("/v1/landscape", json=body | change).json()["cost"]) == (10, 10)
