"""Requests that every kind of picture must cope with."""

import numpy as np

_RANDOM = np.random.default_rng(1)
_X = _RANDOM.uniform(0, 4, 40)
_Y = 1.5 + 2 * _X + _RANDOM.normal(0, 0.8, 40)
LINE = {"x": _X.tolist(), "y": _Y.tolist()}
ODD_NAMES = ["_$a^2$ <b>&amp;", "价格 цена\x1b[0m\n\x00" + "W" * 300]


def rates(*values, **settings):
    return [{"learning_rate": rate, "max_steps": 300} | settings for rate in values]


CASES = {
    "line": {"dataset": LINE, "optimizer": {"learning_rate": 0.05, "max_steps": 1000}},
    "rates": {"dataset": LINE, "optimizers": rates(0.01, 0.1, 0.28, 0.36)},
    "diverging": {"dataset": LINE, "optimizer": {"learning_rate": 0.36}},
    "exploding": {"dataset": LINE, "optimizer": {"learning_rate": 1e100}},
    "sgd": {
        "dataset": LINE,
        "optimizer": {"method": "sgd", "learning_rate": 0.03, "epochs": 10},
        "history": {"include": ["running_cost", "batch_cost"]},
    },
    "many features": {
        "dataset": {"synthetic": {"rows": 5000, "features": 14, "condition_number": 30}},
        "optimizers": [
            {"method": method, "scaling": "none"} for method in ("batch", "momentum", "minibatch")
        ],
    },
    "rank deficient": {
        "dataset": {"x": np.column_stack([_X, 2 * _X]).tolist(), "y": LINE["y"]},
        "optimizer": {"learning_rate": 0.05, "max_steps": 400},
    },
    "one parameter": {
        "dataset": LINE,
        "model": {"fit_intercept": False},
        "optimizer": {
            "method": "minibatch",
            "batch_size": 4,
            "learning_rate": 0.05,
            "max_steps": 30,
        },
    },
    "polynomial": {
        "dataset": {"x": LINE["x"], "y": (np.sin(2 * _X) + _Y - 2 * _X).tolist()},
        "model": {"degree": 7},
        "validation_fraction": 0.3,
    },
    "one hot": {
        "dataset": {
            "records": [
                {"area": x, "district": "nse"[row % 3], "price": y}
                for row, (x, y) in enumerate(zip(_X, _Y, strict=True))
            ],
            "target": "price",
        }
    },
    "dates": {
        "dataset": {
            "records": [
                {"day": f"2024-{month:02}-15", "sales": _Y[month] + month} for month in range(1, 13)
            ],
            "target": "sales",
        }
    },
    "closed form": {"dataset": LINE, "optimizer": {"method": "normal_equation"}},
    "exact fit": {"dataset": {"x": [1, 2, 3], "y": [3, 5, 7]}},
    "nothing to fit": {"dataset": {"x": [[0, 0]], "y": [0]}, "model": {"fit_intercept": False}},
    "timestamps": {"dataset": {"x": (1.7e9 + 3600 * _X).tolist(), "y": LINE["y"]}},
    "extreme": {"dataset": {"x": (1e-150 * _X).tolist(), "y": (1e140 * _Y).tolist()}},
    "many runs": {"dataset": LINE, "optimizers": rates(*np.geomspace(0.002, 0.4, 30).tolist())},
    "logistic": {
        "dataset": {"x": LINE["x"], "y": (np.sin(9 * _X) + _X > 2).tolist()},
        "model": {"loss": "logistic"},
    },
    "separable": {
        "dataset": {
            "x": np.column_stack([_X, np.cos(5 * _X)]).tolist(),
            "y": np.where(_X > 2, "yes", "no").tolist(),
        },
        "model": {"loss": "logistic"},
        "optimizers": [
            {"learning_rate": "backtracking", "max_steps": 50},
            {"method": "normal_equation"},
        ],
    },
    "poisson": {
        "dataset": {"x": (10 * _X).tolist(), "y": np.round(_Y**2).tolist()},
        "model": {"loss": "poisson"},
        "optimizers": [{"method": "lbfgs"}, {"learning_rate": 1e-3}],
    },
    "huber": {
        "dataset": {"synthetic": {"rows": 4000, "features": 3, "outliers": 0.1}},
        "model": {"loss": "huber", "l1": 0.1},
        "optimizer": {"method": "minibatch", "learning_rate": 0.1, "epochs": 3},
    },
    "replayed": {
        "dataset": LINE,
        "optimizers": [
            {
                "method": "minibatch",
                "batches": [[0, 1], [2], [5, 7]],
                "learning_rate": [0.1, 0.05, 0.01],
                "seed": seed,
            }
            for seed in range(5)
        ],
    },
    "odd names": {
        "dataset": {
            "x": np.column_stack([_X, _X**2]).tolist(),
            "y": LINE["y"],
            "feature_names": ODD_NAMES,
        },
        "optimizers": [{"label": name[:200], "max_steps": 30} for name in ODD_NAMES],
    },
}
