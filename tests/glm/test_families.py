"""The checks that every family must pass. A new family needs one entry in `CASES`."""

from collections.abc import Callable
from typing import NamedTuple, get_args

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit

import downslope
from downslope.glm.data import Data
from downslope.glm.families import FAMILIES, ExponentialFamily, Poisson
from downslope.glm.matrix import Matrix
from downslope.inference.metrics import mean_errors
from downslope.schemas.datasets import LossName, Model


class Case(NamedTuple):
    draw: Callable
    """A function of a random generator and the linear predictors, which returns targets."""
    peer: sm.families.Family | None = None
    """The same family in statsmodels, if it is an exponential family."""
    settings: tuple = ()
    """Pairs of a field of `model` and its value."""


CASES = {
    "squared": Case(lambda random, p: random.normal(p), sm.families.Gaussian()),
    "logistic": Case(lambda random, p: random.binomial(1, expit(p)), sm.families.Binomial()),
    "poisson": Case(lambda random, p: random.poisson(np.exp(p)), sm.families.Poisson()),
    "huber": Case(lambda random, p: p + random.standard_t(2, len(p)), None, [("huber_delta", 1)]),
}
EXPONENTIAL = [name for name, family in FAMILIES.items() if issubclass(family, ExponentialFamily)]


def example(name, rows=200, features=3):
    """Return x, y and the fields of a model for a family."""
    assert name in CASES, f"Add {name} to CASES."
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, features))
    p = 0.5 + x @ random.uniform(-1, 1, features) / features**0.5
    y = CASES[name].draw(random, p).astype(float)
    return x, y, {"loss": name, **dict(CASES[name].settings)}


def test_a_request_can_name_every_family_and_no_other():
    assert set(get_args(LossName)) == set(FAMILIES)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_derivatives_are_those_of_the_loss(name):
    x, y, model = example(name)
    family = Model(**model).family
    p = x[:, 0]
    h = 1e-6
    slope = (family.loss(p + h, y) - family.loss(p - h, y)) / (2 * h)
    curvature = (family.gradient(p + h, y) - family.gradient(p - h, y)) / (2 * h)

    assert family.gradient(p, y) == pytest.approx(slope, rel=1e-6, abs=1e-8)
    assert family.hessian(p, y) == pytest.approx(curvature, rel=1e-6, abs=1e-8)
    assert family.total_loss(p, y) == pytest.approx(family.loss(p, y).sum())
    assert family.hessian(p, y).max() <= (family.largest_hessian or np.inf)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_perfect_prediction_has_no_loss(name):
    _, y, model = example(name)
    family = Model(**model).family
    with np.errstate(divide="ignore"):
        p = family.link.function(y)
    escape = family.escape(y)

    assert np.array_equal(escape, np.where(np.isinf(p), np.sign(p), 0))
    assert family.loss(np.where(escape, 50 * escape, p), y) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("rows", "features", "l2"), [(200, 3, 0.0), (200, 3, 0.1), (12, 30, 0.1)])
def test_the_optimum_and_a_default_run_reach_the_least_cost(name, rows, features, l2):
    x, y, model = example(name, rows, features)
    family = Model(**model).family

    def cost(theta):
        return family.loss(theta[0] + x @ theta[1:], y).mean() + l2 / 2 * theta[1:] @ theta[1:]

    peer = minimize(cost, np.zeros(features + 1), method="BFGS", tol=1e-10)
    result = downslope.fit(x, y, **model, l2=l2)

    assert result.closed_form.parameters == pytest.approx(peer.x, abs=1e-5)
    assert result.closed_form.cost == pytest.approx(peer.fun, rel=1e-9)
    assert result.converged
    assert result.cost == pytest.approx(cost(result.parameters), rel=1e-12)


@pytest.mark.parametrize("name", EXPONENTIAL)
@pytest.mark.parametrize("covariance", ["classical", "HC0"])
@pytest.mark.parametrize("weighted", [False, True])
def test_errors_and_likelihoods_are_those_of_statsmodels(name, covariance, weighted):
    x, y, model = example(name)
    weights = 0.5 + np.arange(len(y)) % 3 if weighted else None
    glm = sm.GLM(y, sm.add_constant(x), CASES[name].peer, var_weights=weights)
    peer = glm.fit(tol=1e-13, cov_type="nonrobust" if covariance == "classical" else covariance)
    result = downslope.fit(x, y, **model, weights=weights, covariance=covariance)
    optimum = result.closed_form

    assert optimum.parameters == pytest.approx(peer.params, rel=1e-7)
    assert optimum.standard_errors == pytest.approx(peer.bse, rel=1e-7)
    assert optimum.aic == pytest.approx(peer.aic, rel=1e-9)
    assert optimum.bic == pytest.approx(peer.bic_llf, rel=1e-9)


def test_the_errors_of_a_run_that_diverged_under_the_log_link_are_finite():
    data = Data(Matrix((np.ones((3, 1)),)), np.ones(3))
    assert 1e200 < mean_errors(data, Poisson(), np.array([0.0, 600.0]))["squared"] < np.inf
