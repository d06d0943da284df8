"""Data with more columns than rows are solved in the space of the rows."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import downslope
from tests.loss_oracles import outcomes

ROWS, FEATURES = 30, 1200


@pytest.fixture
def no_square_factorization(monkeypatch):
    """Fails the test if anything factors a matrix both of whose sides grow with the features."""
    for name in ("cholesky", "eigh", "eigvalsh", "inv", "qr", "solve", "svd"):

        def guarded(matrix, *arguments, function=getattr(np.linalg, name), **keywords):  # noqa: B008
            assert min(matrix.shape[-2:]) < FEATURES // 2
            return function(matrix, *arguments, **keywords)

        monkeypatch.setattr(np.linalg, name, guarded)


@pytest.mark.usefixtures("no_square_factorization")
@pytest.mark.parametrize("optimizer", [{"method": "sgd", "max_steps": 1}, {"method": "lbfgs"}, {}])
@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("squared", Ridge(0.1 * ROWS)),
        ("logistic", LogisticRegression(C=1 / (0.1 * ROWS), tol=1e-12, solver="newton-cg")),
    ],
)
def test_ridge_equals_scikit_learn(loss, peer, optimizer):
    x, y = outcomes(loss, ROWS, FEATURES)
    result = downslope.fit(x, y, loss=loss, l2=0.1, optimizer=optimizer)
    peer.fit(x, y)
    expected = np.append(peer.intercept_, peer.coef_)

    assert result.closed_form.parameters == pytest.approx(expected, abs=1e-7)
    assert result.closed_form.unique
    assert result.converged == ("max_steps" not in optimizer)


@pytest.mark.usefixtures("no_square_factorization")
def test_least_squares_gives_the_least_standardized_norm():
    x, y = outcomes("squared", ROWS, FEATURES)
    result = downslope.fit(x, y)
    standardized = (x - x.mean(axis=0)) / x.std(axis=0)
    slopes = np.linalg.lstsq(standardized, y - y.mean())[0] / x.std(axis=0)

    assert result.closed_form.parameters[1:] == pytest.approx(slopes, abs=1e-12)
    assert (result.closed_form.rank, result.closed_form.unique) == (ROWS, False)
    assert result.converged


def test_a_long_run_on_wide_data_is_still_computed_at_once():
    x, y = outcomes("squared", 10, 520)
    result = downslope.fit(x + 1, y, l2=1e-3, scaling="none", max_steps=10**10)
    assert result.diagnostics.engine == "powers"
    assert result.converged
    assert result.diagnostics.predicted_steps > 10**5
