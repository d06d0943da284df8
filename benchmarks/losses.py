"""The other losses and lasso, through HTTP on a stored table."""

from functools import partial

import numpy as np
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor

from benchmarks import peers
from benchmarks.cases import Case
from benchmarks.harness import Row, agree, timed

EXACT = {"method": "normal_equation"}
NEWTON = {"solver": "newton-cholesky", "tol": 1e-8}
PEERS = {
    "logistic": {
        "`newton-cholesky`": partial(LogisticRegression, C=np.inf, **NEWTON),
        "glum": partial(GeneralizedLinearRegressor, family="binomial", alpha=0, gradient_tol=1e-8),
    },
    "poisson": {
        "`newton-cholesky`": partial(PoissonRegressor, alpha=0, **NEWTON),
        "glum": partial(GeneralizedLinearRegressor, family="poisson", alpha=0, gradient_tol=1e-8),
    },
}


def outcomes(bench, loss, rows, features):
    case, random = Case(bench, rows, features), np.random.default_rng(1)
    p = case.x @ random.uniform(-1, 1, features) / features**0.5
    drawn = (
        random.random(rows) < 1 / (1 + np.exp(-2 * p))
        if loss == "logistic"
        else random.poisson(np.exp(1 + p))
    )
    case.y = drawn.astype(float)
    return case


def beside(work, case, name, peer, ours, reply):
    seconds, model = timed(lambda: peer().fit(case.x, case.y), budget=2)
    agree(reply["closed_form"]["parameters"], peers.coefficients(model), 1e-6)
    return Row(work, ours, name, seconds, 2)


def run(bench):
    case = outcomes(bench, "logistic", 1_000_000, 20)
    request = {"model": {"loss": "logistic"}, "optimizer": EXACT}
    stored, idle = {"dataset": case.dataset} | request, bench.peak_memory(lambda: None)
    added = bench.peak_memory(lambda: bench.post("/v1/fit", stored | {"optimizer": {}})) - idle
    yield Row(
        f"Memory added by a logistic fit, {case.name}",
        added,
        "3 × the table",
        3 * (case.x.nbytes + case.y.nbytes),
        1,
        "bytes",
    )
    tenth, _ = outcomes(bench, "logistic", 100_000, 20).first_use(**request)
    yield Row(
        f"Logistic optimum, {case.name}",
        case.first_use(**request)[0],
        "10 × a tenth of the rows",
        10 * tenth,
    )

    for rows, features in ((1_000_000, 20), (100_000, 100)):
        for loss, models in PEERS.items():
            case = outcomes(bench, loss, rows, features)
            found = case.first_use(model={"loss": loss}, optimizer=EXACT)
            yield from (
                beside(f"{loss.title()} optimum, {case.name}", case, *peer, *found)
                for peer in models.items()
            )
        case = Case(bench, rows, features)
        found = case.first_use(model={"l1": 0.5}, optimizer=EXACT)
        yield beside(
            f"Lasso optimum, {case.name}", case, "`Lasso`", partial(Lasso, 0.5, tol=1e-8), *found
        )

    cross_entropy = peers.torch.nn.functional.binary_cross_entropy_with_logits
    for rows, features, steps in ((1000, 5, 1000), (10_000, 20, 1000), (100_000, 50, 200)):
        case = outcomes(bench, "logistic", rows, features)
        ours, reply = case.time(
            model={"loss": "logistic"}, optimizer={"learning_rate": 0.1, "max_steps": steps}
        )
        theirs, path = timed(
            partial(peers.torch_run, case.x, case.y, "batch", 0.1, [None] * steps, cross_entropy)
        )
        agree(reply["parameters"], path[-1])
        yield Row(f"Logistic descent, {case.name}, {steps:,} steps", ours, "torch.optim", theirs, 2)
