"""Fitting from Python."""

import os
import subprocess
import sys

import numpy as np
from sklearn.linear_model import LinearRegression

import downslope
from benchmarks.harness import Row, agree, as_json, timed

EXACTLY = {"method": "normal_equation"}
OURS = "import downslope; print(downslope.fit([1, 2, 3], [3, 5, 7]))"
THEIRS = (
    "from sklearn.linear_model import LinearRegression as L; "
    "print(L().fit([[1], [2], [3]], [3, 5, 7]).coef_)"
)


def plane(rows, features):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, features))
    return x, x @ random.uniform(1, 5, features) + random.normal(size=rows)


def start(code, scratch):
    """Both sides get compiled bytecode from their first run, as an installation has it."""
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
    }
    line = [sys.executable, "-c", code]
    return timed(
        lambda: subprocess.run(line, env=environment, capture_output=True, check=True), 7, budget=20
    )[0]


def closed_form(rows, features, target):
    x, y = plane(rows, features)
    ours, result = timed(lambda: downslope.fit(x, y, optimizer=EXACTLY), 1000)
    theirs, model = timed(lambda: LinearRegression().fit(x, y), 1000)
    agree(result.parameters, [model.intercept_, *model.coef_])
    return Row(
        f"Closed form in process, {rows:,}×{features}", ours, "`LinearRegression`", theirs, target
    )


def run(bench):
    yield Row(
        "Start, fit and print",
        start(OURS, bench.scratch),
        "With scikit-learn",
        start(THEIRS, bench.scratch),
        2,
    )
    for shape in (10, 1, 1), (1000, 5, 1), (1_000_000, 20, 3):
        yield closed_form(*shape)

    x, y = plane(100_000, 20)
    with downslope.Client(str(bench.service.client.base_url), trust_env=False) as client:
        ours, result = timed(lambda: client.fit(x, y, optimizer=EXACTLY))
    theirs, _ = timed(
        lambda: bench.post("/v1/fit", as_json({"dataset": {"x": x, "y": y}, "optimizer": EXACTLY}))
    )
    agree(result.parameters, downslope.fit(x, y, optimizer=EXACTLY).parameters)
    yield Row("`Client.fit`, 100,000×20", ours, "The same as JSON", theirs)
