"""The regression data sets that scikit-learn and statsmodels ship, read from those packages."""

import numpy as np
from sklearn import datasets as sklearn_sets
from statsmodels import datasets as statsmodels_sets

STATSMODELS = (
    "anes96 cancer ccard committee copper cpunish engel fair grunfeld longley modechoice "
    "randhie scotland spector stackloss star98 statecrime strikes"
)


def regression_sets():
    """name: (x, y), raw."""
    sets = {"diabetes": sklearn_sets.load_diabetes(return_X_y=True, scaled=False)}
    exercise, body = sklearn_sets.load_linnerud(return_X_y=True)
    sets["linnerud"] = exercise, body[:, 0]
    for name in STATSMODELS.split():
        data = getattr(statsmodels_sets, name).load_pandas()
        y = np.asarray(data.endog, float).reshape(len(data.endog), -1)[:, 0]
        frame = data.exog if data.exog.ndim == 2 else data.exog.to_frame()
        sets[name] = frame.select_dtypes("number").to_numpy(float), y
    return sets


def rescaled(x, y, seed=0):
    random = np.random.default_rng(seed)
    return x * 10.0 ** random.integers(-6, 7, x.shape[1]), y * 10.0 ** random.integers(-6, 7)


def outcome_sets():
    """Return the raw data sets of classes and of counts, as (loss, x, y) by name.

    A set with more than two classes gives one or two pairs of them.
    """
    iris, wine, digits = (
        getattr(sklearn_sets, f"load_{name}")(return_X_y=True)
        for name in ("iris", "wine", "digits")
    )

    def pair(data, zero, one):
        rows = np.isin(data[1], [zero, one])
        return "logistic", data[0][rows], (data[1][rows] == one).astype(float)

    def table(name, loss, target, without=()):
        frame = getattr(statsmodels_sets, name).load_pandas().data.select_dtypes("number")
        y = frame[target].to_numpy(float)
        return (
            loss,
            frame.drop(columns=[target, *without]).to_numpy(float),
            1.0 * (y > 0) if loss == "logistic" else y,
        )

    return {
        "breast_cancer": pair(sklearn_sets.load_breast_cancer(return_X_y=True), 0, 1),
        "iris setosa": pair(iris, 0, 1),
        "iris virginica": pair(iris, 1, 2),
        "wine": pair(wine, 0, 1),
        "digits": pair(digits, 3, 8),
        "spector": table("spector", "logistic", "GRADE"),
        "fair": table("fair", "logistic", "affairs"),
        "anes96": table("anes96", "logistic", "vote"),
        "modechoice": table("modechoice", "logistic", "choice", ["individual"]),
        "randhie": table("randhie", "poisson", "mdvis"),
        "cpunish": table("cpunish", "poisson", "EXECUTIONS"),
        "committee": table("committee", "poisson", "BILLS104"),
        "cancer": table("cancer", "poisson", "cancer"),
        "strikes": table("strikes", "poisson", "duration"),
    }
