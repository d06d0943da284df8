"""Partial batches with the extra `fast`, and in brackets with a plain install."""

import os
import time
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier

import downslope
from benchmarks import peers
from benchmarks.cases import Case
from benchmarks.harness import Bench, Row, agree, timed
from benchmarks.losses import outcomes
from downslope.interface.calls import shared_context
from tests.servers import in_process

ROWS, EPOCHS, RATE, GOAL = 150_000, 10, 1e-3, 2
QUICK_PEER = 0.02
"""Beside a peer that takes less, Downslope is called in the process too."""
SGD = {"method": "sgd", "learning_rate": RATE, "epochs": EPOCHS}


class Installs:
    def __init__(self, plain, fast):
        self.plain, self.fast = plain, fast

    def row(self, work, case, peer, theirs, target=GOAL, **request):
        """Numpy's plain loop is timed on one epoch and scaled, where it would take seconds."""
        optimizer, short = request["optimizer"], request
        affine = optimizer["method"] not in ("adam", "saga") and "loss" not in request.get(
            "model", ()
        )
        if optimizer.get("batch_size", 1) == 1 and not affine:
            short = request | {"optimizer": optimizer | {"epochs": 1}}
        ours, reply = self._time(self.fast, case, theirs, request)
        plain, expected = self._time(self.plain, case, theirs, short)
        assert reply["diagnostics"]["engine"] == "compiled" != expected["diagnostics"]["engine"]
        reply = reply if short is request else case.on(self.fast).fit(**short)
        agree(reply["parameters"], expected["parameters"], 1e-6)
        work = f"{work}, {case.name}" + (", in process" if theirs < QUICK_PEER else "")
        return Row(
            work,
            ours,
            peer,
            theirs,
            target,
            plain=plain * optimizer["epochs"] / short["optimizer"]["epochs"],
        )

    def _time(self, bench, case, theirs, request):
        if theirs >= QUICK_PEER:
            case = case.on(bench)
            if bench is self.fast:
                case.fit(**request)  # The compiler has rows of its own.
            return case.time(repeats=9 if bench is self.fast else 3, **request)
        with patch.dict(os.environ, DOWNSLOPE_COMPILED=str(bench is self.fast)):
            shared_context.cache_clear()
            call = partial(downslope.fit, case.x, case.y, **request)
            call()
            seconds, result = timed(call, repeats=30)
        shared_context.cache_clear()
        return seconds, result.model_dump()


def beside_sgd(
    installs, work, case, peer=peers.sgd_regressor, settings=None, optimizer=None, **request
):
    """The two agree on an unshuffled epoch, and are timed with their own shuffling."""
    optimizer, settings = SGD | (optimizer or {}), settings or {}
    ordered = case.fit(optimizer=optimizer | {"epochs": 1, "shuffle": False}, **request)
    model = peer(RATE, 1, shuffle=False, **settings).fit(case.x, case.y, sample_weight=case.weights)
    agree(ordered["parameters"], peers.coefficients(model), 1e-6 if "alpha" in settings else 1e-9)
    epochs = optimizer["epochs"]
    theirs, _ = timed(
        lambda: peer(RATE, epochs, **settings).fit(case.x, case.y, sample_weight=case.weights)
    )
    return installs.row(
        work, case, f"`{type(model).__name__}`", theirs, optimizer=optimizer, **request
    )


def sgd(installs):
    bench, rows = installs.plain, []
    classifier = partial(peers.sgd_regressor, kind=SGDClassifier, loss="log_loss")
    for features in (1, 2, 5, 10, 20, 50, 100):
        rows.append(beside_sgd(installs, "SGD", Case(bench, ROWS, features)))
        case = outcomes(bench, "logistic", ROWS, features)
        rows.append(
            beside_sgd(installs, "Logistic SGD", case, classifier, model={"loss": "logistic"})
        )
    case = Case(bench, ROWS, 20)
    rows.append(
        beside_sgd(
            installs, "Averaged SGD", case, settings={"average": True}, optimizer={"average": True}
        )
    )
    rows.append(
        beside_sgd(
            installs,
            "SGD, ridge",
            case,
            settings={"penalty": "l2", "alpha": 1e-4},
            model={"l2": 1e-4},
        )
    )
    rows.append(
        beside_sgd(
            installs, "Weighted SGD", Case(bench, ROWS, 20, weights=np.tile([0.5, 1.5], ROWS // 2))
        )
    )
    yield from sorted(rows, key=lambda row: row.work.partition(",")[0] != "SGD")
    ours, theirs, plain = np.exp(
        np.log([(row.ours, row.theirs, row.plain) for row in rows]).mean(axis=0)
    )
    yield Row("The geometric mean of the rows above", ours, "scikit-learn", theirs, 4, plain=plain)

    for shape, epochs in ((1000, 5), 200), ((1_000_000, 20), 3), ((20_000, 500), 10):
        yield beside_sgd(
            installs, f"SGD, {epochs} epochs", Case(bench, *shape), optimizer={"epochs": epochs}
        )
    theirs, costs = timed(partial(peers.scored_each_epoch, case.x, case.y, RATE, EPOCHS))
    request = {"optimizer": SGD, "history": {"every": ROWS}}
    agree(
        case.fit(**request)["history"]["cost"][1:], costs, 0.05
    )  # Other shuffles, so equal only within the noise.
    yield installs.row(
        "SGD with each epoch's cost", case, "`partial_fit` and scoring", theirs, **request
    )


def rules(installs):
    case = Case(installs.plain, 10_240, 20)
    for method in ("minibatch", "momentum", "adam"):
        for size in (1, 8, 64, 1024):
            optimizer = {"method": method, "learning_rate": RATE, "batch_size": size, "epochs": 50}
            (row,) = case.optax("", 0, optimizer)
            yield installs.row(
                f"`{method}`, batches of {size:,}", case, row.peer, row.theirs, optimizer=optimizer
            )
    optimizer = {"method": "minibatch", "learning_rate": RATE, "batch_size": 64, "epochs": 50}
    theirs = case.torch("", 0, optimizer).theirs
    yield installs.row(
        "`minibatch`, batches of 64", case, "torch.optim", theirs, 20, optimizer=optimizer
    )


def saga(installs):
    """Each has its own rate and order of rows, so both are compared with the optimum."""
    size = 50_000
    settings = {"solver": "saga", "max_iter": 30, "tol": 0, "random_state": 0}
    for loss, case, peer in (
        ("squared", Case(installs.plain, size, 20), Ridge(1e-3 * size, **settings)),
        (
            "logistic",
            outcomes(installs.plain, "logistic", size, 20),
            LogisticRegression(C=1e3 / size, **settings),
        ),
    ):
        request = {
            "model": {"loss": loss, "l2": 1e-3},
            "optimizer": {"method": "saga", "epochs": 30},
        }
        theirs, model = timed(partial(peer.fit, case.x, case.y))
        agree(case.on(installs.fast).fit(**request)["parameters"], peers.coefficients(model), 1e-5)
        yield installs.row(
            f"SAGA, {loss}, 30 epochs", case, f"`{type(model).__name__}`", theirs, **request
        )


def compiler(bench):
    request = {"dataset": {"synthetic": {"rows": 10_000, "features": 20}}, "optimizer": SGD}
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(bench.scratch / "compiled")):
        for work in (
            "The first large run ever, which compiles",
            "The first large run after a restart",
        ):
            with in_process(data_dir=bench.scratch / "first") as service:
                post = partial(replace(bench, service=service).post, "/v1/fit", request)
                time.sleep(3)  # For the worker to start.
                yield Row(work, timed(post, repeats=1)[0], "The same again", timed(post)[0])


def run(bench):
    with in_process(data_dir=bench.scratch / "fast", time_limit=120) as service:
        for group in (sgd, rules, saga):
            yield from group(Installs(bench, Bench(service, bench.scratch)))
    yield from compiler(bench)
