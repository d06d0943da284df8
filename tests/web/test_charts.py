"""The pictures show the service's numbers, in the right places."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.browser import DESKTOP, fragment

STABLE = {"slot": 0, "method": "batch", "learning_rate": 0.05, "scaling": "none"}


def cost(dataset, intercept, slope):
    x, y = np.array(dataset["x"]), np.array(dataset["y"])
    return np.mean((np.asarray(intercept)[..., None] + np.asarray(slope)[..., None] * x - y) ** 2, axis=-1) / 2


def test_it_opens_on_a_finished_example(tab):
    result = tab.open().result()
    assert result == tab.client.post("/v1/compare", json=tab.sent("compare")[-1]).json()
    expect(tab.page.locator("#position")).to_have_text("step 80 of 80")
    histories = [run["history"] for run in result["runs"]]
    assert [trace["y"] for trace in tab.figure("cost")["data"]] == [history["cost_gap"] for history in histories]
    drawn = [trace["y"] for trace in tab.figure("parameters")["data"]]
    for history in histories:
        assert all(column in drawn for column in np.transpose(history["parameters"]).tolist())
    assert tab.figure("fit")["data"][0]["y"] == tab.sent("compare")[-1]["dataset"]["y"]
    star = tab.place("contour", *result["closed_form"]["parameters"])
    np.testing.assert_allclose(tab.centres("#contour .optimum"), [star], atol=1.5)


def test_each_example_shows_what_its_lesson_says(tab):
    tab.open()
    results = {
        title: tab.press(title).result() for title in tab.page.locator("#presets button").all_inner_texts()[::-1]
    }
    gaps = {title: [run["history"]["cost_gap"] for run in result["runs"]] for title, result in results.items()}

    assert [run["converged"] for run in results["Ravine"]["runs"]] == [False, True]
    single, batches, decaying = (np.mean(run[-100:]) for run in gaps["SGD noise"])
    assert single > 10 * max(batches, decaying)
    under, over = gaps["Rate too high"]
    assert under[-1] < 1e-5 < over[0] < over[-1]
    smooth, exact = results["Overfitting"]["runs"]
    assert exact["converged"]
    assert exact["history"]["validation_cost"][-1] > 5 * smooth["history"]["validation_cost"][-1]
    assert len(results["Many features"]["parameter_names"]) == 9
    first, second = results["Collinear"]["runs"]
    assert not results["Collinear"]["closed_form"]["unique"]
    assert first["cost"] == pytest.approx(second["cost"], rel=1e-3)
    assert abs(first["parameters"][1] - second["parameters"][1]) > 0.5


@pytest.mark.parametrize("offset", [0, 1000])
def test_contours_are_level_even_in_a_thin_ravine(tab, offset):
    dataset = {"x": [offset + x for x in (1, 2, 3, 4)], "y": [3.2, 4.9, 7.1, 8.7]}
    tab.open(fragment(dataset=dataset, runs=[STABLE | {"scaling": "standardize"}]))
    least = tab.result()["closed_form"]["cost"]
    gaps = [cost(dataset, trace["x"], trace["y"]) - least for trace in tab.figure("contour")["data"]]
    assert len(gaps) > 8
    for gap in gaps:  # Where a contour is cut off, outside the view, it crosses lower ground.
        assert np.mean(np.isclose(gap, gap.max(), rtol=1e-5)) > 0.95
    assert all(np.diff([gap.max() for gap in gaps]) < 0)


def test_scrubbing_moves_every_chart_to_the_step(tab):
    runs = tab.open().result()["runs"]
    tab.control("Step").fill("7")
    expect(tab.page.locator("#position")).to_have_text("step 7 of 80")
    states = [run["history"]["parameters"][7] for run in runs]
    expected = [tab.place("contour", *state) for state in states]
    np.testing.assert_allclose(tab.centres("#contour > svg circle"), expected, atol=1)
    expected = [tab.place("parameters", 7, state[0]) for state in states]
    np.testing.assert_allclose(tab.centres("#parameters .plot > svg circle")[:3], expected, atol=1)
    expected = [tab.place("cost", 7, np.log10(run["history"]["cost_gap"][7])) for run in runs]
    np.testing.assert_allclose(tab.centres("#cost .plot > svg circle"), expected, atol=1)
    middle = np.mean(tab.figure("fit")["layout"]["xaxis"]["range"])
    expected = [tab.place("fit", middle, intercept + slope * middle) for intercept, slope in states]
    np.testing.assert_allclose(tab.centres("#fit .plot > svg path")[:3], expected, atol=1)
    expect(tab.page.locator("#legend li").first).to_contain_text(f"cost {runs[0]['history']['cost'][7]:.4g}")


def test_play_runs_from_the_start_and_can_be_paused(new_tab):
    tab = new_tab(viewport=DESKTOP)  # A window of its own, since a clock is the whole window's.
    tab.page.clock.install()
    tab.open()
    tab.page.clock.pause_at(tab.page.evaluate("Date.now() / 1000 + 600"))
    tab.press("Play")
    expect(tab.page.locator("#position")).to_have_text("step 0 of 80")
    tab.page.clock.fast_forward(4000)
    step = int(tab.press("Pause").control("Step").input_value())
    assert 0 < step < 80
    tab.page.clock.fast_forward(4000)
    assert int(tab.control("Step").input_value()) == step
    tab.press("Play").page.clock.fast_forward(9000)
    expect(tab.page.locator("#position")).to_have_text("step 80 of 80")
    expect(tab.page.locator("#play")).to_have_text("Play")


def test_a_diverging_run_does_not_flatten_the_others(tab):
    def spans():
        axes = [("fit", "yaxis"), ("contour", "xaxis"), ("contour", "yaxis"), ("parameters", "yaxis2")]
        return np.array([np.ptp(tab.figure(chart)["layout"][axis]["range"]) for chart, axis in axes])

    tab.open(fragment())
    alone, top = spans(), tab.figure("cost")["layout"]["yaxis"]["range"][1]
    tab.open(fragment(runs=[STABLE, STABLE | {"slot": 1, "learning_rate": 3}]))
    assert tab.result()["runs"][1]["cost"] > 1e9
    assert (spans() < 3 * alone).all()
    assert tab.figure("cost")["layout"]["yaxis"]["range"][1] < top + 3
    expect(tab.card(1).locator(".status")).to_have_text("diverges")


def test_a_step_to_far_off_the_chart_keeps_its_direction(tab):
    tab.open(fragment(runs=[STABLE, STABLE | {"slot": 1, "learning_rate": 1e6}]))
    start, after = np.array(tab.result()["runs"][1]["history"]["parameters"][:2])
    path = tab.page.locator('#contour > svg path[stroke="#d55e00"][fill="none"]').get_attribute("d")
    ends = np.array([end.split(",") for end in path[1:].split("L")], dtype=float)
    drawn, true = ends[1] - ends[0], np.subtract(tab.place("contour", *after), tab.place("contour", *start))
    assert drawn[1] / drawn[0] == pytest.approx(true[1] / true[0], rel=0.01)


def test_the_surface_is_the_cost_and_follows_the_step(tab):
    history = tab.open(fragment()).result()["runs"][0]["history"]
    tab.control("Landscape view").select_option("surface")
    expect(tab.page.locator("#surface canvas").first).to_be_visible()
    tab.control("Step").fill("3")
    surface, _, _, marker, _ = tab.figure("surface")["data"]
    grid = np.meshgrid(surface["x"], surface["y"])
    np.testing.assert_allclose(surface["z"], cost(tab.sent("compare")[-1]["dataset"], *grid), rtol=1e-9)
    assert marker["x"] + marker["y"] == history["parameters"][3]


def test_many_features_are_drawn_as_predictions_and_by_the_pair_chosen(tab):
    tab.open("#preset=features")
    tab.control("Second parameter").select_option(label="x5")
    history = tab.result()["runs"][0]["history"]
    assert tab.figure("fit")["layout"]["yaxis"]["title"]["text"] == "predicted"
    assert tab.figure("contour")["layout"]["yaxis"]["title"]["text"] == "x5"
    assert [state[5] for state in history["parameters"]] in [trace["y"] for trace in tab.figure("parameters")["data"]]
    assert len(tab.sent("compare")) == 1


def test_zooming_closes_in_on_the_optimum_and_enlarging_widens_a_chart(tab):
    optimum = tab.open().result()["closed_form"]["parameters"][0]
    before = tab.figure("contour")["layout"]
    after = tab.press("Zoom in").press("Enlarge landscape").figure("contour")["layout"]
    np.testing.assert_allclose(after["xaxis"]["range"], (np.array(before["xaxis"]["range"]) + optimum) / 2)
    assert after["width"] > 2 * before["width"]


@pytest.mark.parametrize(
    ("changes", "hint"),
    [
        ({"dataset": {"x": [1, 2, 3], "y": [0, 0, 0]}}, "the optimum"),
        ({"dataset": {"x": [2], "y": [5]}}, "one optimum of many"),
        ({"dataset": {"x": [0, 0, 0], "y": [1, 2, 4]}}, "one optimum of many"),
        ({"model": {"degree": 1, "l2": 0, "fit_intercept": False}}, "needs two parameters"),
    ],
)
def test_degenerate_problems_are_drawn_or_explained(tab, changes, hint):
    tab.open(fragment(**changes))
    expect(tab.page.locator("#landscape .hint")).to_contain_text(hint)
    assert "NaN" not in tab.page.locator("main").inner_html()
    low, high = tab.figure("cost")["layout"]["yaxis"]["range"]
    assert -20 < low < high < 5
