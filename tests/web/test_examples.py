"""Each example shows what its lesson says, and so does each thing that the lesson says to try."""

import numpy as np
import pytest
from playwright.sync_api import expect

CLAIMS = {}


def claim(check):
    CLAIMS[check.__name__] = check
    return check


def history(result, name):
    return [np.array(run["history"][name]) for run in result["runs"]]


@claim
def line(tab, result):
    assert all(gaps[-1] < 1e-3 * gaps[0] for gaps in history(result, "cost_gap"))


@claim
def ravine(tab, result):
    x = np.column_stack([np.ones(30), tab.points()[:, 0]])
    curvatures, directions = np.linalg.eigh(x.T @ x)
    assert curvatures[1] > 50 * curvatures[0]
    errors = [
        (path - result["closed_form"]["parameters"]) @ directions
        for path in history(result, "parameters")
    ]
    plain, momentum = (np.abs(error / error[0]) for error in errors)
    assert (
        momentum[1:, 1].max() < 0.8 * plain[1:, 1].max()
    )  # Across the ravine it swings less widely,
    assert (momentum[:, 1] > 0.05).sum() < (plain[:, 1] > 0.05).sum() / 4  # and for less long.
    assert momentum[100, 0] < plain[100, 0] / 4
    assert [run["converged"] for run in result["runs"]] == [False, True]
    tab.card(0).locator("summary").click()
    tab.control("Scaling", 0).select_option("standardize")
    assert tab.result()["runs"][0]["converged"]


@claim
def bowl(tab, result):
    plain, conjugate = history(result, "parameters")
    assert result["runs"][0]["diagnostics"]["max_stable_learning_rate"] == pytest.approx(2 / 20)
    np.testing.assert_allclose(plain[10], [-9 * 0.91**10, 2 * 0.8**10])
    assert np.abs(conjugate[2]).max() < 1e-9 < np.abs(conjugate[1]).max()
    assert tab.enter("Hessian", "10, 0; 0, 10").result()["ranking"][1]["steps_to_converge"] < 10
    assert (
        tab.open(tab.copied("Copy link").removeprefix(tab.url)).control("Hessian").input_value()
        == "10, 0; 0, 10"
    )


@claim
def noise(tab, result):
    single, batches, decaying = (gaps[-100:].mean() for gaps in history(result, "cost_gap"))
    assert single > 10 * max(batches, decaying)
    assert single > history(result, "cost_gap")[0][100:200].mean() / 2


@claim
def unstable(tab, result):
    under, over = history(result, "cost_gap")
    assert (np.diff(under) < 0).all()
    assert (np.diff(over[2:]) > 0).all()
    for path in history(result, "parameters"):
        assert (np.diff(np.sign(path[3:, 1] - result["closed_form"]["parameters"][1])) != 0).all()


@claim
def overfitting(tab, result):
    smooth, exact = (costs[-1] for costs in history(result, "validation_cost"))
    assert [run["converged"] for run in result["runs"]] == [False, True]
    assert exact > 5 * smooth
    assert tab.enter("Ridge (l2)", 0.001).result()["closed_form"]["validation_cost"] < exact / 2
    assert (
        tab.enter("Ridge (l2)", 0).enter("Degree", 3).result()["closed_form"]["validation_cost"]
        < exact / 2
    )


@claim
def features(tab, result):
    assert len(result["parameter_names"]) == 9
    assert result["runs"][0]["diagnostics"]["condition_number"] > 50
    expect(tab.page.locator("#landscape .hint")).to_contain_text("A slice through the optimum")


@claim
def collinear(tab, result):
    first, second = result["runs"]
    assert not result["closed_form"]["unique"]
    assert first["cost"] == pytest.approx(second["cost"], rel=1e-3)
    assert abs(first["parameters"][1] - second["parameters"][1]) > 0.5


@claim
def classes(tab, result):
    assert result["ranking"][0]["run"] == 1
    assert result["ranking"][0]["steps_to_converge"] < 10
    points, optimum = tab.points(), np.array(result["closed_form"]["parameters"])
    sides = 2 * points[:, 2] - 1
    strays = np.flatnonzero(sides * (optimum[0] + points[:, :2] @ optimum[1:]) < 0)
    assert 1 <= len(strays) <= 4
    for stray in strays:
        tab.drag(points[stray, :2], points[sides == sides[stray], :2].mean(axis=0))
    parted = tab.result()
    assert parted["closed_form"]["parameters"] is None
    assert np.linalg.norm(parted["runs"][1]["parameters"]) > 10 * np.linalg.norm(optimum)


@claim
def outlier(tab, result):
    optimum, (x, y) = result["closed_form"]["parameters"], tab.points()[14]
    paces = np.linalg.norm(np.diff(history(result, "parameters")[0][:10], axis=0), axis=1)
    assert paces.min() > 0.8 * paces.max()
    assert tab.drag((x, y), (x, y + 5)).result()["closed_form"]["parameters"] == pytest.approx(
        optimum, abs=0.005
    )
    assert optimum[1] == pytest.approx(1.5, abs=0.15)
    tab.control("Loss").select_option("squared")
    assert tab.result()["closed_form"]["parameters"][1] < 1.1


@claim
def lasso(tab, result):
    assert [fit["parameters"][1] for fit in (result["closed_form"], *result["runs"])] == [0] * 4
    assert result["closed_form"]["parameters"][0] > 0.5
    assert tab.enter("Lasso (l1)", 0.1).result()["closed_form"]["parameters"][1] > 0.2


def test_every_example_has_its_claim_checked(tab):
    assert tab.open().page.locator("#presets button").evaluate_all(
        "all => all.map(it => it.dataset.preset)"
    ) == [*CLAIMS]


@pytest.mark.parametrize("name", CLAIMS)
def test_an_example_shows_what_its_lesson_says(tab, name):
    CLAIMS[name](tab, tab.open(f"#preset={name}").result())
