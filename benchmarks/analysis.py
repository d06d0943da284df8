"""Formulas, robust errors, cross-validation and scoring."""

import io

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold

import downslope
from benchmarks.harness import Row, agree, timed
from benchmarks.python import plane

ROWS, FEATURES, FOLDS, SCORED_ROWS = 200_000, 20, 10, 1_000_000
L2 = np.logspace(-5, 1, 50)
EXACT = {"method": "normal_equation"}


def formula_fit(x, y):
    frame = (
        pd.DataFrame(x).add_prefix("x").assign(y=y, g=np.array(list("abcd"))[np.arange(len(y)) % 4])
    )
    formula = f"y ~ g + {' + '.join(frame.columns[:FEATURES])} + x0:x1 + I(x2**2)"
    ours, result = timed(
        lambda: downslope.fit(frame, formula=formula, inference={"covariance": "HC3"})
    )
    theirs, errors = timed(lambda: smf.ols(formula, frame).fit(cov_type="HC3").bse)
    agree(result.closed_form.standard_errors, errors.to_numpy())
    return Row("A formula with HC3, 200,000×20", ours, "statsmodels", theirs, 3)


def selections(x, y):
    def select(folds):
        found = downslope.select(
            x, y, candidates=[{"model": {"l2": l2}} for l2 in L2], folds=folds, shuffle=False
        )
        return np.array([each.cv_rmse for each in found.candidates])

    work, (ours, errors) = "Ten folds, 50 ridge values, 200,000×20", timed(lambda: select(FOLDS))
    grid = {"alpha": L2 * (ROWS - ROWS // FOLDS)}
    search = GridSearchCV(
        Ridge(), grid, scoring="neg_mean_squared_error", cv=KFold(FOLDS), refit=False
    )
    theirs, _ = timed(lambda: search.fit(x, y))
    agree(errors, np.sqrt(-search.cv_results_["mean_test_score"]))
    yield Row(work, ours, "GridSearchCV", theirs, 10)

    # Given folds, RidgeCV is GridSearchCV. Its fast way is leave-one-out.
    each_row, errors = timed(lambda: select(ROWS))
    theirs, ridge = timed(lambda: RidgeCV(L2 * (ROWS - 1)).fit(x, y))
    agree(errors.min(), np.sqrt(-ridge.best_score_))
    yield Row(work, ours, "RidgeCV, leave-one-out", theirs, 2)
    yield Row("Leave-one-out, the same", each_row, "RidgeCV", theirs)


def scoring(bench, x, y):
    new = plane(SCORED_ROWS, FEATURES)
    request = {
        "dataset": bench.store(x, y),
        "optimizer": EXACT,
        "predict": {"id": bench.store(*new)["id"]},
    }
    replies = []

    def score():
        replies.append(
            bench.service.client.post(
                "/v1/fit", json=request, headers={"Accept": "text/csv"}
            ).content
        )

    peak, exact = bench.peak_memory(score), np.linalg.lstsq(np.insert(x, 0, 1.0, axis=1), y)[0]
    agree(pd.read_csv(io.BytesIO(replies[0]))["prediction"], exact[0] + new[0] @ exact[1:])
    work = "Score 1,000,000×20 as CSV: the server's peak memory"
    return Row(work, peak, "3× the table", 3 * (new[0].nbytes + new[1].nbytes), 1, "bytes")


def run(bench):
    x, y = plane(ROWS, FEATURES)
    yield formula_fit(x, y)
    yield from selections(x, y)
    yield scoring(bench, x, y)
