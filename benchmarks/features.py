"""Every feature and size, each beside its fastest peer."""

import subprocess
import sys

import numpy as np
import optax
import orjson
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures

from benchmarks import peers
from benchmarks.cases import Case
from benchmarks.harness import Row, agree, timed

GOAL = 2
STEPS = 5000
EXACT = {"method": "normal_equation"}
SCHEDULES = {
    "step": (
        {"type": "step", "every": 500, "factor": 0.5},
        optax.exponential_decay(0.01, 500, 0.5, staircase=True),
    ),
    "exponential": (
        {"type": "exponential", "factor": 0.999},
        optax.exponential_decay(0.01, 1, 0.999),
    ),
    "inverse-time": (
        {"type": "inverse_time", "decay": 0.01},
        lambda step: 0.01 / (1 + 0.01 * step),
    ),
    "cosine": ({"type": "cosine", "steps": STEPS}, optax.cosine_decay_schedule(0.01, STEPS)),
}
SCRIPT = """
import sys, pandas, sklearn.linear_model
frame = pandas.read_csv(sys.argv[1])
print(sklearn.linear_model.LinearRegression().fit(frame.drop(columns="y"), frame["y"]).intercept_)
"""


def beside_fastest(case, work, optimizer, **options):
    request = {name: value for name, value in options.items() if name in ("model", "history")}
    ours, _ = case.time(optimizer=optimizer, **request)
    if optimizer["method"] in peers.OPTAX:
        yield from case.optax(f"{work}, {case.name}", ours, optimizer, GOAL, **options)
    else:
        yield case.torch(f"{work}, {case.name}", ours, optimizer, GOAL)


def methods(bench):
    case = Case(bench, 10_240, 20)
    for method in [name for name in peers.TORCH if name != "minibatch"]:
        yield from beside_fastest(
            case, f"`{method}`", {"method": method, "learning_rate": 0.01, "max_steps": STEPS}
        )


def options(bench):
    case, batch = (
        Case(bench, 10_240, 20),
        {"method": "batch", "learning_rate": 0.01, "max_steps": STEPS},
    )
    for name, (schedule, rate) in SCHEDULES.items():
        yield from beside_fastest(
            case, f"`batch`, {name} decay", batch | {"schedule": schedule}, rate=rate
        )
    yield from beside_fastest(case, "`batch`, ridge", batch, model={"l2": 0.1})
    yield from beside_fastest(case, "`batch`, every state kept", batch, history={"every": 1})
    yield from beside_fastest(
        case, "`batch`, running cost", batch, history={"include": ["running_cost", "gradient"]}
    )
    for rule in ("cost_change", "gradient_norm", "relative_cost_gap"):
        yield from beside_fastest(
            case,
            f"`batch`, stop on `{rule}`",
            batch | {"learning_rate": 1e-4, "stop": {rule: 1e-12}},
        )


def sizes(bench):
    batch = {"method": "batch", "learning_rate": 0.01, "max_steps": STEPS}
    for rows, features, collinear in (
        (10, 1, False),
        (1000, 5, False),
        (1_000_000, 20, False),
        (1_000_000, 20, True),
        (20_000, 500, False),
        (20_000, 500, True),
    ):
        case = Case(bench, rows, features, collinear)
        ours, reply = case.first_use(optimizer=EXACT)
        theirs, model = timed(lambda case=case: LinearRegression().fit(case.x, case.y))
        agree(reply["parameters"], peers.coefficients(model), 1e-7)
        yield Row(
            f"Closed form, {case.name}, first use",
            ours,
            "`LinearRegression`",
            theirs,
            1 if collinear else GOAL,
        )
        if not collinear:
            yield from beside_fastest(case, "`batch`", batch, first_call=rows <= 1000)


def closed_forms(bench):
    case = Case(bench, 200_000, 20)
    ours, reply = case.first_use(optimizer=EXACT)
    theirs, errors = timed(lambda: sm.OLS(case.y, peers.with_ones(case.x)).fit().bse)
    agree(reply["closed_form"]["standard_errors"], errors)
    yield Row(f"Standard errors, {case.name}, first use", ours, "statsmodels", theirs, GOAL)

    ours, reply = case.first_use(optimizer=EXACT, model={"l2": 0.1})
    theirs, model = timed(lambda: Ridge(0.1 * len(case.y)).fit(case.x, case.y))
    agree(reply["parameters"], peers.coefficients(model))
    yield Row(f"Ridge, {case.name}, first use", ours, "`Ridge`", theirs, GOAL)

    case = Case(bench, 200_000, 1)
    ours, reply = case.first_use(optimizer=EXACT, model={"degree": 6})
    powers = PolynomialFeatures(6, include_bias=False)
    theirs, model = timed(lambda: LinearRegression().fit(powers.fit_transform(case.x), case.y))
    agree(reply["parameters"], peers.coefficients(model))
    yield Row(f"Degree 6, {case.name}, first use", ours, "`LinearRegression`", theirs, GOAL)


def command_line(bench):
    def call(*arguments):
        return subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout

    for rows in (100, 200_000):
        case, path = Case(bench, rows, 20), bench.scratch / f"{rows}.csv"
        header = ",".join([*(f"x{index}" for index in range(20)), "y"])
        np.savetxt(
            path, np.column_stack([case.x, case.y]), "%.17g", ",", header=header, comments=""
        )
        ours, reply = timed(
            lambda path=path: call("-m", "downslope", "fit", path, "--target", "y", "--json"),
            budget=3,
        )
        theirs, intercept = timed(lambda path=path: call("-c", SCRIPT, path), budget=3)
        agree(orjson.loads(reply)["parameters"][0], float(intercept), 1e-6)
        yield Row(
            f"`downslope fit`, {case.name} CSV",
            ours,
            "a pandas and scikit-learn script",
            theirs,
            GOAL,
        )


def run(bench):
    for group in (methods, options, sizes, closed_forms, command_line):
        yield from group(bench)
