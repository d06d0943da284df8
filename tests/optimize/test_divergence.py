"""A run has diverged if it blows up, and only then."""

import numpy as np
import pytest

from tests.loss_oracles import outcomes

LINE = {"x": [1, 2, 3, 4], "y": [3.1, 4.9, 7.2, 8.8]}
BEYOND_RULES = ["newton", "lbfgs", "conjugate_gradient", "coordinate_descent", "fista", "saga"]


def test_newton_ends_at_the_step_where_its_gap_has_grown_a_trillionfold(fit):
    reply = fit(dataset=LINE, optimizer={"method": "newton", "learning_rate": 2.5, "max_steps": 60})
    # Each step multiplies the error by -1.5, and so the gap by 2.25.
    assert reply["steps"] == np.ceil(np.log(1e12) / np.log(2.25))
    assert reply["stop_reason"] == "diverged"


@pytest.mark.parametrize("method", [*BEYOND_RULES, "adam", "radam"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "huber"])
@pytest.mark.parametrize("rate", [30, 1e20])
def test_a_rate_that_is_too_high_is_named_and_its_fix_works(fit, method, loss, rate):
    x, y = outcomes(loss, 40, 3)
    request = {"dataset": {"x": x, "y": y}, "model": {"loss": loss}}
    optimizer = {"method": method, "learning_rate": rate, "max_steps": 20}
    reply = fit(**request, optimizer=optimizer)
    (warning,) = reply["warnings"]
    costs = reply["history"]["cost"]
    assert warning["cause"] == "unstable_rate" or costs[-1] < costs[0]
    if rate == 1e20:
        assert reply["stop_reason"] == "diverged"
    assert fit(**request, optimizer=optimizer | warning["fix"])["converged"]


@pytest.mark.parametrize(
    ("rate", "cause"), [(1e-18, "too_few_steps"), (1.9, "too_few_steps"), (2, "unstable_rate")]
)
def test_newton_settles_below_a_rate_of_two(fit, rate, cause):
    reply = fit(dataset=LINE, optimizer={"method": "newton", "learning_rate": rate, "max_steps": 9})
    assert [warning["cause"] for warning in reply["warnings"]] == [cause]


@pytest.mark.parametrize("method", ["batch", "momentum", "sgd", "nesterov", "adam", *BEYOND_RULES])
@pytest.mark.parametrize("start", [[0, 0], [1, 2], [5, 0]])
@pytest.mark.parametrize("steps", [None, 5000])
def test_a_run_that_stays_at_cost_zero_has_converged(fit, method, start, steps):
    dataset = {"x": [1, 2, 3, 4], "y": [start[0] + start[1] * x for x in (1, 2, 3, 4)]}
    optimizer = {"method": method, "learning_rate": 50, "initial_parameters": start}
    reply = fit(dataset=dataset, optimizer=optimizer | {"max_steps": steps})
    assert reply["converged"]
    assert reply["parameters"] == start
    assert reply["warnings"] == []
