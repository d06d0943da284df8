"""The main jobs, through HTTP on a stored table."""

from functools import partial

import numpy as np
import orjson
from sklearn.linear_model import LinearRegression

from benchmarks import peers
from benchmarks.cases import Case
from benchmarks.harness import Row, agree, as_json, timed

SGD_ROWS, SGD_EPOCHS = 150_000, 10


def sgd(bench):
    scored = []
    for features in (1, 2, 5, 10, 20, 50, 100):
        case = Case(bench, SGD_ROWS, features)
        yield case.sgd(f"SGD, {case.name}, {SGD_EPOCHS} epochs", SGD_EPOCHS, 2 if features <= 20 else 1)
        optimizer = {"method": "sgd", "learning_rate": 1e-3, "epochs": SGD_EPOCHS}
        ours, reply = case.time(optimizer=optimizer, history={"every": SGD_ROWS})
        theirs, costs = timed(partial(peers.scored_each_epoch, case.x, case.y, 1e-3, SGD_EPOCHS))
        agree(reply["history"]["cost"][1:], costs, 0.05)  # Other shuffles, so equal only to within the noise.
        scored.append(Row(f"SGD with each epoch's cost, {case.name}", ours, "`partial_fit` and scoring", theirs, 2))
    yield from scored

    case = Case(bench, 10_000, 20)
    optimizer = {"method": "sgd", "learning_rate": 1e-3}
    order = peers.shuffled(10_000, 1, 5).ravel()
    theirs, parameters = timed(lambda: peers.numpy_sgd(case.x, case.y, 1e-3, order))
    replayed = bench.post("/v1/fit", {"dataset": case.dataset, "optimizer": optimizer | {"row_order": order}})
    agree(orjson.loads(replayed)["parameters"], parameters)
    ours, _ = case.time(optimizer=optimizer | {"epochs": 50})
    yield Row(f"SGD, {case.name}, 50 epochs", ours, "numpy loop", theirs * 10, 8)


def full_batch(bench):
    for rows, features, steps in ((10_000, 20, 1000), (10_000, 20, 10_000), (100_000, 50, 1000)):
        case = Case(bench, rows, features)
        for method in ("batch", "momentum"):
            optimizer = {"method": method, "learning_rate": 0.01, "max_steps": steps}
            work, (ours, _) = f"{method.title()}, {case.name}, {steps:,} steps", case.time(optimizer=optimizer)
            yield case.torch(work, ours, optimizer, 100)
            yield from case.optax(work, ours, optimizer, 20)
    case = Case(bench, 10_000, 20)
    optimizer = {"method": "adam", "learning_rate": 0.001, "max_steps": 10_000}
    yield case.torch(f"Adam, {case.name}, 10,000 steps", case.time(optimizer=optimizer)[0], optimizer, 10)


def minibatch(bench):
    for rows, epochs in ((10_240, 100), (149_760, 10)):
        case = Case(bench, rows, 20)
        optimizer = {"method": "minibatch", "learning_rate": 0.01, "batch_size": 64, "epochs": epochs}
        work, (ours, _) = f"Mini-batch of 64, {case.name}, {epochs} epochs", case.time(optimizer=optimizer)
        yield case.torch(work, ours, optimizer, 20)
        yield from case.optax(work, ours, optimizer, 1)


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
            {"method": method, "learning_rate": rate, "max_steps": 1000} for rate in np.geomspace(1e-4, 1, 50)
        ]
        request = {"dataset": dataset, "history": {"max_points": 100}}
        ours, reply = timed(partial(bench.post, "/v1/compare", as_json(request | {"optimizers": optimizers})))
        theirs = 0.0
        for run, optimizer in zip(orjson.loads(reply)["runs"], optimizers, strict=True):
            seconds, alone = timed(
                partial(bench.post, "/v1/fit", as_json(request | {"optimizer": optimizer})), repeats=1
            )
            agree(run["parameters"], orjson.loads(alone)["parameters"])
            theirs += seconds
        yield Row(f"Compare 50 rates of `{method}`, {case.name} {form}", ours, "50 separate fits", theirs, 5)


def run(bench):
    for group in (sgd, full_batch, minibatch, closed_form, comparison):
        yield from group(bench)
