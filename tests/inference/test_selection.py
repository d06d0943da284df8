import numpy as np
import pytest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import KFold

import downslope
from downslope.errors import InvalidInputError


def naive(make, x, y, weights, folds, method="predict"):
    errors = np.empty(len(y))
    for train, test in KFold(folds).split(x):
        predicted = getattr(
            make(weights[train].sum()).fit(x[train], y[train], weights[train]), method
        )(x[test])
        errors[test] = predicted.reshape(len(test), -1)[:, -1] - y[test]
    return np.sqrt(np.average(errors**2, weights=weights))


@pytest.mark.parametrize("folds", [7, 40])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("repeated", [True, False])
def test_ridge_and_lasso_equal_refitting(folds, intercept, repeated):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(3, 1, (40, 4)) * [1, 10, 0.1, 1], rng.uniform(0.1, 3, 40)
    x[:, 3] = 2 * x[:, 0] if repeated else x[:, 3]
    y = x @ [1, 0.2, 3, 0] + rng.normal(size=40)
    models = [{"l2": 1e-4}, {"l2": 0.3}, {"l2": 50.0}, {"l1": 0.1}]
    asked = {
        "folds": folds,
        "shuffle": False,
        "model": {"fit_intercept": intercept},
        "weights": weights,
    }
    ours = downslope.select(x, y, candidates=[{"model": model} for model in models], **asked)
    makers = [
        lambda total, m=m: Ridge(m["l2"] * total, fit_intercept=intercept) for m in models[:3]
    ]
    makers.append(lambda _: Lasso(0.1, fit_intercept=intercept, tol=1e-13, max_iter=10**6))
    theirs = [naive(make, x, y, weights, folds) for make in makers]
    np.testing.assert_allclose([each.cv_rmse for each in ours.candidates], theirs, rtol=1e-8)
    assert ours.best == np.argmin(theirs)


def test_logistic_is_scored_by_its_probabilities_and_separation_is_explained():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(60, 2))
    y = 1.0 * (x[:, 0] > 0)
    candidates = [{}, {"model": {"l2": 0.05}}]
    ours = downslope.select(
        x, y, model={"loss": "logistic"}, candidates=candidates, folds=4, shuffle=False
    )
    make = lambda total: LogisticRegression(C=20 / total, solver="newton-cholesky", tol=1e-13)  # noqa: E731
    assert ours.candidates[1].cv_rmse == pytest.approx(
        naive(make, x, y, np.ones(60), 4, "predict_proba"), rel=1e-8
    )
    assert (ours.candidates[0].cv_rmse, ours.best) == (None, 1)
    assert "no finite optimum" in ours.candidates[0].reason


RECORDS = [
    {
        "x": i % 7,
        "z": None if i % 5 == 0 else i * i % 11,
        "g": "b" if i == 3 else "a",
        "y": 1 + i % 7 + i % 3,
    }
    for i in range(30)
]


def test_classes_are_named_and_not_compared_with_their_own_values():
    x = np.arange(20.0)
    y = 1 + np.arange(20) % 2
    logistic = {"model": {"loss": "logistic"}}
    assert 'probability of "2"' in str(downslope.select(x, y, candidates=[logistic]))
    with pytest.raises(InvalidInputError, match="different units"):
        downslope.select(x, y, candidates=[logistic, {}])
    assert downslope.select(x, y - 1, candidates=[logistic, {}]).classes == ["0", "1"]


def test_candidates_share_their_rows(client):
    request = {"candidates": [{"features": ["x"]}, {"formula": "y ~ x + z + g"}], "folds": 4}
    ours, theirs = (
        client.post(
            "/v1/select", json=request | {"dataset": {"records": records, "target": "y"}}
        ).json()
        for records in (RECORDS, [record for record in RECORDS if record["z"] is not None])
    )
    assert (ours["rows_used"], ours["candidates"]) == (24, theirs["candidates"])
    assert all(each["cv_rmse"] for each in ours["candidates"])
    assert [warning["code"] for warning in ours["warnings"]] == ["rows_dropped"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"candidates": [{"formula": "y ~ x"}, {"formula": "log(y) ~ x"}]}, "different units"),
        (
            {"candidates": [{"formula": "y ~ x"}, {"formula": "y ~ q"}]},
            "Candidate 1: There is no column",
        ),
        ({"candidates": [{"features": ["x"]}]}, "a target"),
        ({"candidates": [{"formula": "y ~ x"}], "folds": 31}, "only 30 rows"),
    ],
)
def test_refusals(client, change, words):
    reply = client.post("/v1/select", json={"dataset": {"records": RECORDS}} | change)
    assert (reply.status_code, words in reply.text) == (422, True), reply.text
