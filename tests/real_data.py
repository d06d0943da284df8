"""The regression data sets that scikit-learn and statsmodels ship, read from those packages."""

import numpy as np
from sklearn import datasets as sklearn_sets
from statsmodels import datasets as statsmodels_sets

STATSMODELS = (
    "anes96 cancer ccard committee copper cpunish engel fair grunfeld longley modechoice randhie scotland spector "
    "stackloss star98 statecrime strikes"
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
