"""Pictures that could mislead: their scales, what lies between two steps, and what hides what."""

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import expit

from tests.web.browser import PHONE, PROJECTOR, fragment
from tests.web.test_charts import STABLE, scales

MODEL = {"degree": 1, "l2": 0, "fit_intercept": True}
NEWTON = STABLE | {"slot": 1, "method": "newton", "learning_rate": "backtracking"}


def bowl(hessian, **changes):
    dataset = {"quadratic": {"hessian": hessian}}
    return fragment(dataset=dataset, model=MODEL | {"fit_intercept": False}, **changes)


def widths(tab, chart):
    """Return the width of each run's line, from the back of a chart to its front."""
    if chart == "cost":
        return [trace["line"]["width"] for trace in tab.figure(chart)["data"]]
    lines = tab.page.locator(f'#{chart} svg svg path[fill="none"]:not([stroke="black"])')
    return lines.evaluate_all("all => all.map(it => Number(it.getAttribute('stroke-width')))")


@pytest.mark.parametrize("axis", ["epoch", "passes"])
def test_a_cost_stands_still_until_its_step_has_ended(tab, axis):
    tab.open(fragment(steps=4, runs=[STABLE, STABLE | {"slot": 1, "method": "sgd"}]))
    tab.control("Time").select_option(axis)
    script = """it => [0.02, 0.06].map((share) => it.getPointAtLength(share * it.getTotalLength()))
        .map(({ x, y }) => [x, y])"""
    for chart in ("cost", "parameters"):
        early, later = tab.page.locator(f"#{chart} .js-line").first.evaluate(script)
        assert later[0] > early[0]
        assert later[1] == early[1]


def test_epochs_that_hide_work_point_to_the_passes(tab):
    tab.open(fragment(runs=[NEWTON], steps=5)).control("Time").select_option("epoch")
    expect(tab.page.locator("#cost .hint")).to_contain_text("see “by passes”")
    tab.control("Time").select_option(label="by passes")
    assert tab.figure("cost")["data"][0]["x"][-1] == tab.result()["runs"][0]["passes"] > 5


@pytest.mark.parametrize("screen", [PROJECTOR, PHONE], ids=["projector", "phone"])
def test_a_bowl_keeps_its_shape_and_its_paths_fill_the_chart(new_tab, screen):
    tab = new_tab(**screen).open("#preset=bowl")
    for hessian in ("1000, 0; 0, 1", "20, 0; 0, 1", "1, 0; 0, 1000"):
        across, up = scales(tab.enter("Hessian", hessian).settle())
        assert across == pytest.approx(up, rel=0.01)
        frame = tab.page.locator("#contour .nsewdrag").bounding_box()
        assert max(9 * across / frame["width"], 2 * up / frame["height"]) > 0.4

    # Here the paths would be a sliver. The scales differ, and the valley still runs across.
    runs = [STABLE | {"learning_rate": 0.0019}]
    across, up = scales(tab.open(bowl([[1, 0], [0, 1000]], start=[-9, 0.1], runs=runs)))
    expect(tab.page.locator("#landscape .hint")).to_contain_text("unequal scales")
    assert 5 * across < up < np.sqrt(1000) * across / 1.5


def test_a_bowl_offers_no_sampling_and_explains_that_of_a_link(tab):
    tab.open("#preset=bowl")
    for _ in range(4):
        tab.press("Add optimizer")
    assert all(run["epochs"] == run["steps"] for run in tab.result()["runs"])
    expect(tab.control("Method", 0).locator("[value=sgd]")).to_be_disabled()
    expect(tab.control("Batch size", 2)).to_be_hidden()
    expect(tab.page.locator(".run .caveat:visible")).to_have_count(0)
    tab.open(bowl([[1, 0], [0, 2]], start=[1, 1], runs=[STABLE | {"method": "sgd"}]))
    expect(tab.page.locator(".run .caveat:visible")).to_contain_text("not the noise of SGD")


def test_a_run_is_widened_only_in_the_charts_that_would_hide_it(tab):
    slow = STABLE | {"learning_rate": 0.01}
    fast = STABLE | {"slot": 1, "learning_rate": 0.1}
    tab.open(bowl([[1, 0], [0, 1]], start=[3, 2], runs=[slow, fast]))
    assert np.diff(widths(tab, "contour")) <= -2
    assert np.diff(widths(tab, "cost")) == 0

    # On a round bowl these have the same costs, from opposite sides of the optimum.
    short = STABLE | {"learning_rate": 0.5}
    long = STABLE | {"slot": 1, "learning_rate": 1.5}
    tab.open(fragment(dataset={"x": [-1, 1], "y": [1, 5]}, runs=[short, long], steps=1))
    assert np.diff(widths(tab, "cost")) <= -2
    assert np.diff(widths(tab, "fit")) == 0


def test_two_classes_over_three_features_are_spread_by_their_log_odds(tab):
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 3))
    y = random.random(40) < expit(x @ [1, -1, 0.5])
    dataset = {"x": x.tolist(), "y": y.astype(int).tolist()}
    link = fragment(dataset=dataset, model=MODEL | {"loss": "logistic"}, runs=[STABLE])
    result = tab.open(link).result()
    design = np.column_stack([np.ones(40), x])
    log_odds = design @ result["closed_form"]["parameters"]
    (rows,) = tab.figure("fit")["data"]
    np.testing.assert_allclose(rows["x"], log_odds, atol=1e-6)
    np.testing.assert_array_equal(np.round(rows["y"]), y)

    dots = tab.page.locator('#fit svg svg path[stroke="#0072b2"]')
    pixels = [dot.removesuffix("h0").split(",") for dot in dots.get_attribute("d").split("M")[1:]]
    probabilities = expit(design @ result["runs"][0]["parameters"])
    origin = np.array(tab.place("fit", 0, 0))
    expected = (tab.place("fit", 1, 1) - origin) * np.column_stack([log_odds, probabilities])
    assert np.ptp(np.array(pixels, dtype=float) - expected, axis=0).max() < 1


def test_a_parameter_with_no_optimum_is_named_beside_those_that_have_one(tab):
    x = [[1, 0], [2, 0], [3, 0], [4, 0], [5, 0], [2, 1], [3, 1]]
    dataset = {"x": x, "y": [0, 1, 0, 1, 1, 1, 1], "feature_names": ["dose", "rare"]}
    tab.open(fragment(dataset=dataset, model=MODEL | {"loss": "logistic"}, runs=[NEWTON], steps=8))
    _, slope, endless = tab.result()["closed_form"]["parameters"]
    assert endless is None
    expect(tab.page.locator("#verdicts")).to_contain_text("exists for only some")
    expect(tab.page.locator("#parameters .hint")).to_contain_text("no finite optimum for “rare”")
    expect(tab.page.locator("#landscape .hint")).to_contain_text("No optimum")
    levels = [it["y"] for it in tab.figure("parameters")["data"] if it["line"]["color"] == "black"]
    assert levels == [[slope, slope]]
    assert not any(word in tab.page.locator("main").inner_text() for word in ("NaN", "null"))


def test_counts_over_dates_have_contours_across_the_landscape(tab):
    """Half of this window overflows, and the other half rises only linearly."""
    days = np.arange(19_000, 19_060)
    counts = np.round(9 * np.exp((days - days[0]) / 15))
    dataset = {"x": days.tolist(), "y": counts.tolist()}
    tab.open(fragment(dataset=dataset, model=MODEL | {"loss": "poisson"}, runs=[NEWTON]))
    expect(tab.page.locator("#contour .contourlevel").first).to_be_attached()
    heights = np.array(tab.figure("contour")["data"][0]["z"])
    assert np.mean((heights > 0.05) & (heights < 1)) > 0.2
