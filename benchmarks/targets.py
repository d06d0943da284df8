"""The main jobs, through HTTP on a stored table."""

from functools import partial

import numpy as np
import orjson
from sklearn.linear_model import LinearRegression

from benchmarks import peers
from benchmarks.cases import Case
from benchmarks.harness import Row, agree, as_json, timed


def full_batch(bench):
    for rows, features, steps in ((10_000, 20, 1000), (10_000, 20, 10_000), (100_000, 50, 1000)):
        case = Case(bench, rows, features)
        for method in ("batch", "momentum"):
            optimizer = {"method": method, "learning_rate": 0.01, "max_steps": steps}
            work, (ours, _) = (
                f"{method.title()}, {case.name}, {steps:,} steps",
                case.time(optimizer=optimizer),
            )
            yield case.torch(work, ours, optimizer, 100)
            yield from case.optax(work, ours, optimizer, 20)
    case = Case(bench, 10_000, 20)
    optimizer = {"method": "adam", "learning_rate": 0.001, "max_steps": 10_000}
    yield case.torch(
        f"Adam, {case.name}, 10,000 steps", case.time(optimizer=optimizer)[0], optimizer, 10
    )


def closed_form(bench):
    case = Case(bench, 1_000_000, 20)
    ours, reply = case.first_use(optimizer={"method": "normal_equation"})
    theirs, model = timed(lambda: LinearRegression().fit(case.x, case.y))
    agree(reply["parameters"], peers.coefficients(model))
    yield Row(f"Closed form, {case.name}, first use", ours, "`LinearRegression`", theirs, 3)


def comparison(bench):
    case = Case(bench, 100_000, 20)
    sent = {"x": case.x, "y": case.y}
    for method, form, dataset in (
        ("batch", "sent as JSON", sent),
        ("batch", "stored", case.dataset),
        ("adam", "stored", case.dataset),
    ):
        optimizers = [
            {"method": method, "learning_rate": rate, "max_steps": 1000}
            for rate in np.geomspace(1e-4, 1, 50)
        ]
        request = {"dataset": dataset, "history": {"max_points": 100}}
        ours, reply = timed(
            partial(bench.post, "/v1/compare", as_json(request | {"optimizers": optimizers}))
        )
        theirs = 0.0
        for run, optimizer in zip(orjson.loads(reply)["runs"], optimizers, strict=True):
            seconds, alone = timed(
                partial(bench.post, "/v1/fit", as_json(request | {"optimizer": optimizer})),
                repeats=1,
            )
            agree(run["parameters"], orjson.loads(alone)["parameters"])
            theirs += seconds
        yield Row(
            f"Compare 50 rates of `{method}`, {case.name} {form}",
            ours,
            "50 separate fits",
            theirs,
            5,
        )


def run(bench):
    for group in (full_batch, closed_form, comparison):
        yield from group(bench)
