"""Checking loops written in numpy, through every door."""

import doctest
import json
import re
from pathlib import Path

import numpy as np
import pytest

import downslope
from downslope.testing import assert_trajectory
from tests.oracles import Objective, noisy_plane

GUIDE = (Path(__file__).parents[2] / "docs/loops.md").read_text(encoding="utf-8")
X, Y = noisy_plane(40, 2)
RMSPROP = {"method": "rmsprop", "learning_rate": 0.01}
UPDATES = {
    "batch": lambda gradient, mean, square: gradient,
    "rmsprop": lambda gradient, mean, square: gradient / (np.sqrt(square) + 1e-8),
    "inside": lambda gradient, mean, square: gradient / np.sqrt(square + 1e-8),
    "lion": lambda gradient, mean, square: np.sign(0.9 * mean + 0.1 * gradient),
}


def train(rule, steps=30, dtype=np.float64):
    matrix, y = Objective(X, Y).matrix.astype(dtype), Y.astype(dtype)
    path, mean, square = [np.zeros(3, dtype)], 0, 0
    for _ in range(steps):
        gradient = (matrix @ path[-1] - y) @ matrix / 40
        square = 0.99 * square + 0.01 * gradient**2
        path.append(path[-1] - 0.01 * UPDATES[rule](gradient, mean, square))
        mean = 0.99 * mean + 0.01 * gradient
    return np.array(path)


def check(trajectory, optimizer=RMSPROP, **fields):
    return downslope.check(X, Y, trajectory=trajectory, optimizer=optimizer, **fields)


def codes(result):
    return [each.code for each in result.explanations]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", ["batch", "rmsprop", "lion"])
def test_a_long_right_loop_matches_and_one_slip_is_found(method, dtype):
    path, optimizer = train(method, 3000, dtype), {"method": method, "learning_rate": 0.01}
    result = check(path, optimizer)
    assert (result.matches, result.precision, result.max_error <= result.tolerance) == (
        True,
        dtype.__name__,
        True,
    )
    path[2500, 1] += 1e-3
    result = check(path, optimizer)
    assert (result.first_mismatch, codes(result), result.max_error > result.tolerance) == (
        2500,
        [],
        True,
    )
    assert result.actual_update - result.expected_update == pytest.approx([0, 1e-3, 0], abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [".4f", ".6f", ".8f", ".10f", ".6g", ".8g", ".12g", ".14g", ""])
def test_printed_numbers_match_and_still_show_a_bug(form, dtype):
    path = [
        [float(format(value, form) if form else str(value)) for value in state]
        for state in train("rmsprop", 200, dtype)
    ]
    stated = "float32" if dtype is np.float32 and form in (".10f", ".12g", ".14g") else None
    assert check(path, precision=stated).matches
    assert not check(path, RMSPROP | {"learning_rate": 0.011}, precision=stated).matches


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_sum_of_like_terms_matches_and_still_shows_a_bug(dtype):
    x = np.random.default_rng(0).integers(0, 2, (30_000, 2)).astype(dtype)
    y, path = x[:, 0] + 2 * x[:, 1], [np.zeros(2, dtype)]
    for _ in range(6):
        path.append(path[-1] - (x * (x @ path[-1] - y)[:, None]).mean(axis=0) / 2)
    for rate in (0.5, 0.501):
        result = downslope.check(
            x, y, trajectory=path, model={"fit_intercept": False}, optimizer={"learning_rate": rate}
        )
        assert result.matches == (rate == 0.5)


def test_a_sum_in_the_place_of_a_mean_is_named_and_can_be_stated():
    mean = {"method": "minibatch", "batch_size": 7, "learning_rate": 0.003, "epochs": 3}
    summed = mean | {"reduction": "sum"}
    of_means, of_sums = (
        downslope.fit(X, Y, optimizer=each).history.parameters for each in (mean, summed)
    )
    assert check(of_sums, summed).matches
    assert 'set reduction to "sum"' in check(of_sums, mean).explanations[0].message
    assert "takes the mean" in check(of_means, summed).explanations[0].message


def test_a_mismatch_with_no_name_gets_the_facts():
    path = train("rmsprop")
    message = check(path, RMSPROP | {"learning_rate": 0.04}).message
    assert ("0.25 times the length" in message, "all rows" in message, "half" in message) == (
        True,
        True,
        False,
    )
    message = check(path.astype(np.float16)).message
    assert "half precision" in message
    assert "huber_delta" in check(path, model={"loss": "huber"}).message


def test_round_numbers_are_not_taken_for_rounded_ones():
    assert not downslope.check(
        [1, 1], [1, 1], trajectory=[[0, 0], [0.1, 0.11]], optimizer={"learning_rate": 0.1}
    ).matches


def test_weights_and_penalties_are_followed():
    request = {"weights": np.arange(40.0), "model": {"l2": 0.3, "l1": 0.2, "loss": "huber"}}
    fit = downslope.fit(
        X,
        Y,
        optimizer={"method": "minibatch", "batch_size": 7, "learning_rate": 0.1, "epochs": 5},
        **request,
    )
    assert check(fit.history.parameters, fit.optimizer, **request).matches
    assert "Give the loop's rows as batches" in " ".join(
        check(fit.history.parameters, fit.optimizer).message.split()
    )


def test_mistakes_of_recording_are_named():
    path = train("rmsprop")
    assert codes(check(train("inside"))) == ["epsilon_inside_root"]
    assert codes(check(path[1:])) == codes(check(path[[0, *range(31)]])) == ["shifted_trajectory"]
    assert codes(check(path[:, [1, 2, 0]])) == ["intercept_last"]
    assert "shifted by one" in check(path[2:], RMSPROP | {"max_steps": 29}).explanations[0].message
    assert codes(check(path[1:], RMSPROP | {"max_steps": 30})) == ["shifted_trajectory"]
    assert "without a copy" in check(path[[30] * 31]).explanations[0].message


@pytest.mark.parametrize(
    "stated",
    [
        {"max_steps": 31},
        {"epochs": 1000},
        {"learning_rate": [0.01] * 40},
        {"batches": [list(range(40))] * 40},
        {"max_steps": 40, "stop": {"cost_change": 1e-9, "gradient_norm": 1e-3}},
    ],
)
def test_a_loop_that_stops_early_does_not_match(stated):
    path = train("rmsprop", 31)
    result = check(path[:-1], RMSPROP | stated)
    assert not result.matches
    assert result.first_mismatch == 31
    assert codes(result) == ["stopped_early"]
    assert result.expected_update == pytest.approx(path[31] - path[30])
    assert "set max_steps to 30" in " ".join(str(result).split())
    assert check(path[:-1], RMSPROP | stated | {"max_steps": 30}).matches
    assert codes(check(train("inside"), RMSPROP | stated))[-1] == "stopped_early"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule", ["cost_change", "gradient_norm", "relative_cost_gap"])
def test_a_stop_rule_excuses_a_short_loop_only_where_it_holds(rule, dtype):
    optimizer = {"learning_rate": 0.01, "max_steps": 10**5, "stop": {rule: 1e-4}}
    steps = downslope.fit(X, Y, optimizer=optimizer).steps
    path = train("batch", steps + 1, dtype)
    assert check(path, optimizer).matches
    assert check(path[:-1], optimizer).matches
    assert codes(check(path[: steps // 2], optimizer)) == ["stopped_early"]


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_loop_may_end_where_it_has_diverged(loss):
    request = {"model": {"loss": loss}, "optimizer": {"learning_rate": 30, "max_steps": 1000}}
    fit = downslope.fit(X, np.abs(Y), **request)
    assert fit.stop_reason == "diverged"
    assert downslope.check(X, np.abs(Y), trajectory=fit.history.parameters, **request).matches


@pytest.mark.parametrize("method", ["batch", "momentum", "adam"])
@pytest.mark.parametrize("start", [0.0, 0.5, 0.1])
def test_a_loop_that_never_moves_is_told_only_that(method, start):
    result = check(np.full((10, 3), start), {"method": method, "learning_rate": 0.01})
    assert codes(result) == ["frozen_parameters"]


@pytest.mark.parametrize("clip_norm", [None, 0.5])
def test_a_frozen_parameter_is_named(clip_norm):
    matrix = Objective(X, Y).matrix
    path = [np.full(3, 0.3)]
    for _ in range(20):
        gradient = (matrix @ path[-1] - Y) @ matrix / 40 * [1, 0, 1]
        if clip_norm:
            gradient *= min(1, clip_norm / (np.linalg.norm(gradient) + 1e-6))
        path.append(path[-1] - 0.01 * gradient)
    result = check(path, {"learning_rate": 0.01, "clip_norm": clip_norm})
    assert codes(result) == ["frozen_parameters"]
    assert "never moves x1." in result.explanations[0].message
    assert "never moves x1." in check(path, {"learning_rate": 0.02}).message


def test_a_loop_may_rest_at_the_optimum_or_at_a_zero_of_the_lasso():
    optimum = downslope.fit(X, Y).closed_form.parameters
    assert check([optimum] * 10, {"learning_rate": 0.01}).matches
    request = {"model": {"l1": 100}, "optimizer": {"learning_rate": 0.01, "max_steps": 20}}
    path = downslope.fit(X, Y, **request).history.parameters
    assert not path[:, 1:].any()
    assert check(path, **request).matches


def test_a_loop_that_only_decays_is_not_told_of_a_tiny_scale():
    path = 0.7 * 0.999 ** np.arange(20)[:, None] * [1, 2, 3]
    assert codes(check(path, {"learning_rate": 0.01, "weight_decay": 0.1})) == []


@pytest.mark.parametrize(
    ("trajectory", "optimizer", "pointer", "words"),
    [
        ([[0, 0, 0], [1, np.nan, 1]], {}, "/trajectory/1/1", "finite"),
        ([[0, 0, 0], [1, 1]], {}, "/trajectory/1", "length 2"),
        ([[0, 0], [1, 1]], {}, "/trajectory", "fit_intercept"),
        ([[0] * 9] * 3, {}, "/trajectory", "transposed"),
        ([[0, 0, 0]], {}, "/trajectory", "1 state "),
        ([[0, 0, 0]] * 4, {"max_steps": 2}, "/trajectory", "shifted"),
        ([[0, 0, 0]] * 4, {"initial_parameters": [1, 1, 1]}, "/trajectory/0", "shifted"),
        ([[0, 0, 0]] * 2, {"learning_rate": "auto"}, "/optimizer/learning_rate", "own rate"),
        ([[0, 0, 0]] * 2, {"method": "newton"}, "/optimizer/method", "adamw"),
        ([[0, 0, 0]] * 2, {"scaling": "whiten"}, "/optimizer/scaling", "own units"),
    ],
)
def test_what_cannot_be_checked_is_refused_with_its_place(
    client, trajectory, optimizer, pointer, words
):
    body = {
        "dataset": {"x": X.tolist(), "y": Y.tolist()},
        "optimizer": RMSPROP | optimizer,
        "trajectory": trajectory,
    }
    problem = client.post(
        "/v1/check", content=json.dumps(body), headers={"content-type": "application/json"}
    ).json()
    assert (problem["status"], problem["errors"][0]["pointer"], words in problem["detail"]) == (
        422,
        pointer,
        True,
    )


@pytest.mark.parametrize(
    "path", [train("rmsprop", 5000), [[0, 0, 0], [1e308, -1e308, 1], [-1e308, 0, 0]]]
)
def test_a_service_answers_and_draws_as_this_process_does(client, path):
    with downslope.Client(str(client.base_url), trust_env=False) as remote:
        result = remote.check(X, Y, trajectory=path, optimizer=RMSPROP)
        assert (result.message, result.matches) == (check(path).message, len(path) > 3)
        assert b"the stated optimizer" in result.plot(format="svg").content


def test_the_assertion_names_the_bug_here_and_on_a_service(client, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for url in (None, str(client.base_url)):
        assert_trajectory(X, Y, train("rmsprop"), RMSPROP, url=url)
        with pytest.raises(
            AssertionError, match=r"(?s)Step 1 of 30.*expected.*epsilon_inside_root"
        ):
            assert_trajectory(X, Y, train("inside"), RMSPROP, url=url)


def test_the_guides_numpy_example_gives_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = re.search(r"```pycon\n(.*?)\n\n```", GUIDE, re.S)[1].replace("\n\n", "\n<BLANKLINE>\n")
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(code, {}, "loops.md", None, 0)
    )
    assert (outcome.failed, (tmp_path / "check.png").exists()) == (0, True)


def test_the_guides_torch_example_passes_and_would_not_without_zero_grad():
    pytest.importorskip("torch")
    code = re.search(r"```python\n(.*?)```", GUIDE, re.S)[1]
    exec(code, {})
    with pytest.raises(AssertionError, match="gradients_accumulate"):
        exec(code.replace("optimizer.zero_grad()", ""), {})
