"""Predictions and scores do not depend on how one model is written."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import downslope

LOSSES = ["squared", "huber", "logistic", "poisson"]
SPELLINGS = {
    "additive": ["y ~ x + g", 'y ~ C(g, "z") + x', "y ~ 0 + g + x"],
    "slopes": ["y ~ x * g", 'y ~ C(g, "z") * x', "y ~ 0 + g + g:x"],
    "cells": ["y ~ x + g * h", 'y ~ C(h, "v") * C(g, "z") + x', "y ~ 0 + g:h + x"],
}


def table(seed, loss="squared", rows=60):
    """The baseline level "a" has one row, and "z" has two."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "w": rng.uniform(0.5, 2, rows)})
    frame["g"] = ["a", "z", "z", *rng.choice(list("mn"), rows - 3)]
    frame["h"] = rng.choice(list("uv"), rows)
    p = frame.x / 2 + 0.5 * (frame.g == "n")
    targets = {"logistic": 1.0 * (rng.logistic(size=rows) < p), "poisson": rng.poisson(np.exp(p))}
    return frame.assign(y=targets.get(loss, 100 + p + rng.normal(size=rows)))


def scores(frame, candidates, **asked):
    found = downslope.select(frame, candidates=candidates, **asked).candidates
    return np.array([each.cv_rmse for each in found], dtype=float)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", SPELLINGS)
@pytest.mark.parametrize("seed", range(3))
def test_scores_do_not_depend_on_the_coding(loss, shape, seed):
    candidates = [{"formula": each} for each in SPELLINGS[shape]]
    folds = 60 if (loss, seed) == ("squared", 0) else 4
    asked = {"model": {"loss": loss}, "weights": "w", "folds": folds, "seed": seed}
    found = scores(table(seed, loss), candidates, **asked)
    assert found == pytest.approx([found[0]] * 3, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "peer"),
    [
        ({}, lambda weight: LinearRegression()),
        ({"l2": 0.01}, lambda weight: Ridge(0.01 * weight)),
        ({"l1": 0.002}, lambda weight: Lasso(0.002, tol=1e-12, max_iter=10**5)),
    ],
)
def test_an_unknown_level_takes_the_training_means(model, peer):
    frame = table(0, rows=30).drop(index=[1, 2]).replace({"g": {"a": "z"}}).reset_index()
    indicators = pd.get_dummies(frame.g, dtype=float).to_numpy()[:, 1:]
    errors = []
    for row in range(len(frame)):
        others = frame.index != row
        weights = frame.w[others]
        coded = indicators.copy()
        if frame.g[row] == "z":
            coded[row] = np.average(indicators[others], axis=0, weights=weights)
        x = np.column_stack([frame.x, coded, coded * frame.x.to_numpy()[:, None]])
        fitted = peer(weights.sum()).fit(x[others], frame.y[others], weights)
        errors.append(fitted.predict(x[[row]])[0] - frame.y[row])
    ours = scores(frame, [{"formula": "y ~ x * g"}], model=model, weights="w", folds=len(frame))
    assert ours[0] == pytest.approx(np.average(np.square(errors), weights=frame.w) ** 0.5)


@pytest.mark.parametrize("loss", LOSSES)
def test_scores_do_not_depend_on_the_other_candidates_or_the_scale_of_the_weights(loss):
    frame = table(1, loss)
    candidates = [
        {"model": model} for model in ({"l2": 10.0}, {"l2": 1e-3}, {"l1": 0.3}, {"l1": 0.01})
    ]
    asked = {"formula": "y ~ x + g", "model": {"loss": loss}, "weights": "w", "folds": 3}
    alone = [scores(frame, [each], **asked)[0] for each in candidates]
    assert scores(frame, candidates, **asked) == pytest.approx(alone)
    heavier = frame.assign(w=1000 * frame.w)[frame.columns[::-1]]
    assert scores(heavier, candidates[::-1], **asked)[::-1] == pytest.approx(alone)


@pytest.mark.parametrize("shape", ["additive", "slopes"])
def test_the_error_of_a_hold_out_does_not_depend_on_the_coding(shape):
    frame = table(0)
    held_out = np.random.default_rng(0).choice(60, 15, replace=False, shuffle=False)
    frame["g"] = np.where(frame.index.isin(held_out[:2]), "a", np.resize(list("mnz"), 60))
    fits = [
        downslope.fit(frame, formula=each, validation_fraction=0.25) for each in SPELLINGS[shape]
    ]
    assert not fits[0].closed_form.unique
    errors = [each.closed_form.validation_rmse for each in fits]
    assert errors == pytest.approx([errors[0]] * 3)


def predicted(frame, formula, loss, covariance):
    found = downslope.fit(
        frame,
        formula=formula,
        weights="w",
        model={"loss": loss},
        inference={"covariance": covariance},
        predict=frame[3:9],
        optimizer={"method": "normal_equation"},
    ).predictions
    parts = [found.closed_form, found.confidence_intervals, found.prediction_intervals]
    return np.column_stack([part for part in parts if part is not None])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("loss", "covariance"),
    [
        ("squared", "auto"),
        ("squared", "HC1"),
        ("huber", "auto"),
        ("logistic", "HC0"),
        ("poisson", "quasi"),
    ],
)
def test_predictions_do_not_depend_on_the_coding_or_the_scale_of_the_weights(
    seed, loss, covariance
):
    frame = table(seed, loss)
    first, *others = SPELLINGS["additive"]
    expected = predicted(frame, first, loss, covariance)
    for formula, scale in zip(others, (1e-3, 1e3), strict=True):
        changed = frame.assign(w=scale * frame.w)[frame.columns[::-1]]
        assert predicted(changed, formula, loss, covariance) == pytest.approx(expected)


def test_the_delta_of_a_wide_lasso_does_not_collapse():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 200))
    y = x[:, :5] @ [3, -2, 1, 2, 1] + rng.normal(size=100)
    model = {"loss": "huber", "l1": 0.01}
    found = downslope.fit(x, y, model=model, optimizer={"method": "normal_equation"})
    assert 1.345 / 3 < found.model.huber_delta < 1.345 * 2
