"""A lasso converges on raw and correlated columns."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from tests.loss_oracles import LossObjective


def assert_optimal(fit, x, y, model):
    """Check the run's own parameters against the optimality conditions of a naive cost."""
    reply = fit(dataset={"x": x, "y": y}, model=model)
    objective = LossObjective(x, y, **model)
    parameters = np.array(reply["parameters"])
    exact = np.array(reply["closed_form"]["parameters"])
    assert reply["converged"]
    assert reply["steps"] < 50
    assert objective.violation(parameters) < 1e-5
    assert np.array_equal(parameters == 0, exact == 0)


@pytest.mark.parametrize("l1", [1, 0.01, 1e-4])
def test_logistic_lasso_converges_on_the_raw_breast_cancer_set(fit, l1):
    x, y = load_breast_cancer(return_X_y=True)
    assert_optimal(fit, x, y, {"loss": "logistic", "l1": l1})


@pytest.mark.parametrize("shape", [(200, 10), (30, 60)])
@pytest.mark.parametrize("l1", [0.01, 1e-4])
@pytest.mark.parametrize(
    "model", [{}, {"loss": "poisson"}, {"loss": "huber", "huber_delta": 0.05}], ids=str
)
def test_a_lasso_converges_on_correlated_columns(fit, model, l1, shape):
    random = np.random.default_rng(0)
    x = random.normal(size=(shape[0], 1)) + 0.02 * random.normal(size=shape)
    y = random.poisson(np.exp(0.5 * x[:, 0] + 20 * (x[:, 1] - x[:, 2]))).astype(float)
    assert_optimal(fit, x, y, model | {"l1": l1})


def test_a_slow_method_is_pointed_to_one_that_converges(fit):
    x, y = load_breast_cancer(return_X_y=True)
    request = {"dataset": {"x": x, "y": y}, "model": {"loss": "logistic", "l1": 0.001}}
    reply = fit(**request, optimizer={"learning_rate": 1e-6, "max_steps": 10})
    assert reply["optimizer"]["method"] == "batch"
    assert fit(**request, optimizer=reply["optimizer"] | reply["warnings"][-1]["fix"])["converged"]
