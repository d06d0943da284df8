"""The pictures show the service's numbers, in the right places."""

import csv

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.browser import DESKTOP, fragment

STABLE = {"slot": 0, "method": "batch", "learning_rate": 0.05, "scaling": "none"}


def cost(dataset, intercept, slope):
    x, y = np.array(dataset["x"]), np.array(dataset["y"])
    return (
        np.mean(
            (np.asarray(intercept)[..., None] + np.asarray(slope)[..., None] * x - y) ** 2, axis=-1
        )
        / 2
    )


def test_it_opens_on_a_finished_example(tab):
    result = tab.open().result()
    assert result == tab.client.post("/v1/compare", json=tab.sent("compare")[-1]).json()
    expect(tab.page.locator("#position")).to_have_text("step 80 of 80")
    histories = [run["history"] for run in result["runs"]]
    assert [trace["y"] for trace in tab.figure("cost")["data"]] == [
        history["cost_gap"] for history in histories
    ]
    drawn = [trace["y"] for trace in tab.figure("parameters")["data"]]
    for history in histories:
        assert all(column in drawn for column in np.transpose(history["parameters"]).tolist())
    assert tab.figure("fit")["data"][0]["y"] == tab.sent("compare")[-1]["dataset"]["y"]
    star = tab.place("contour", *result["closed_form"]["parameters"])
    np.testing.assert_allclose(tab.centres("#contour .optimum"), [star], atol=1.5)


def scales(tab):
    """Pixels for each unit, across and up."""
    return np.abs(np.subtract(tab.place("contour", 1, 1), tab.place("contour", 0, 0)))


def test_the_landscape_has_equal_axes_or_says_that_it_has_not(tab):
    hint = tab.page.locator("#landscape .hint")
    for link in ("#preset=noise", "#preset=ravine"):
        across, up = scales(tab.open(link))
        assert across == pytest.approx(up, rel=0.01)
        expect(hint).not_to_contain_text("unequal")
    across, up = scales(tab.press("Enlarge landscape").press("Zoom in"))
    assert across == pytest.approx(up, rel=0.01)
    tab.open(
        fragment(
            dataset={"x": [100, 200, 300, 400], "y": [9, 8, 8, 5]},
            runs=[STABLE | {"scaling": "whiten"}],
        )
    )
    expect(hint).to_contain_text("unequal scales")


@pytest.mark.parametrize("steps", [1, 4, 12])
def test_a_short_log_axis_is_labelled_in_full(tab, steps):
    tab.open(
        fragment(
            steps=steps,
            runs=[STABLE | {"learning_rate": 0.02}],
            dataset={"x": [1, 2, 3], "y": [0.3, 0.5, 0.8]},
        )
    )
    low, high = tab.figure("cost")["layout"]["yaxis"]["range"]
    values = [float(text) for text in tab.page.locator("#cost .ytick text").all_text_contents()]
    assert len(values) >= 2
    assert values == sorted(values)
    assert 10**low <= values[0] < values[-1] <= 10**high < 10 ** (low + 2)


def test_names_hold_the_setting_that_is_compared(tab):
    sgd = STABLE | {"method": "sgd", "learning_rate": 0.02}
    decays = [{"schedule": {"type": "inverse_time", "decay": decay}} for decay in (0.1, 0.2)]
    changes = [{}, {"seed": 7}, {"average": True}, *decays, {"learning_rate": 0.02001}]
    tab.open(fragment(runs=[sgd | change | {"slot": slot} for slot, change in enumerate(changes)]))
    names = tab.page.locator("#values thead th").all_text_contents()[3:]
    for name, word in zip(
        names, ["seed 0", "seed 7", "averaged", "decay 0.1", "decay 0.2", "0.02001"], strict=True
    ):
        assert word in name
    expect(tab.page.locator("#legend li")).to_contain_text(names)
    assert (
        list(
            dict.fromkeys(
                row[0] for row in csv.reader(tab.download("Download history").splitlines())
            )
        )[1:]
        == names
    )


def test_a_thinned_oscillation_keeps_both_of_its_sides(tab):
    result = (
        tab.open("#preset=unstable")
        .enter("Learning rate α", 0.769, 0)
        .enter("Steps", 1000)
        .result()
    )
    curve = next(it for it in tab.figure("parameters")["data"] if it["line"]["color"] == "#0072b2")
    late = np.array(curve["y"])[np.array(curve["x"]) > 700] - result["closed_form"]["parameters"][0]
    assert len(curve["y"]) < 1000
    assert 0.3 < np.mean(late > 0) < 0.7


def test_a_passing_dip_is_not_called_a_match(tab):
    result = tab.open().enter("Steps", 120).result()
    gaps, final = result["runs"][1]["history"]["cost_gap"], result["runs"][1]["comparison"]
    within = np.array(gaps) * final["relative_cost_gap"] / final["cost_gap"] <= 1e-6
    settled = np.flatnonzero(~within)[-1] + 1
    assert within.argmax() < settled
    expect(tab.page.locator("#verdicts li").nth(2)).to_contain_text(f"from step {settled} on")


def test_runs_that_coincide_all_show_and_the_legend_singles_one_out(tab):
    def widths(chart):
        lines = tab.page.locator(f'#{chart} svg svg path[fill="none"]:not([stroke="black"])')
        return lines.evaluate_all(
            "all => all.map(it => [it.getAttribute('stroke'), +it.getAttribute('stroke-width')])"
        )

    tab.open(fragment(runs=[STABLE, STABLE | {"slot": 1, "method": "momentum", "momentum": 0}]))
    behind, front = (trace["line"]["width"] for trace in tab.figure("cost")["data"])
    assert behind >= front + 2
    for chart in ("fit", "contour"):
        (_, behind), (_, front) = widths(chart)
        assert behind >= front + 2
    tab.page.locator("#legend button").first.click()
    assert [colour for chart in ("fit", "contour") for colour, _ in widths(chart)] == [
        "#0072b2"
    ] * 2
    assert len(tab.figure("cost")["data"]) == 1
    tab.page.locator("#legend button").first.click()
    assert len(tab.figure("cost")["data"]) == 2


@pytest.mark.parametrize("offset", [0, 1000])
def test_contours_are_level_even_in_a_thin_ravine(tab, offset):
    dataset = {"x": [offset + x for x in (1, 2, 3, 4)], "y": [3.2, 4.9, 7.1, 8.7]}
    tab.open(fragment(dataset=dataset, runs=[STABLE | {"scaling": "standardize"}]))
    least = tab.result()["closed_form"]["cost"]
    gaps = [
        cost(dataset, trace["x"], trace["y"]) - least for trace in tab.figure("contour")["data"]
    ]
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
    expect(tab.page.locator("#legend li").first).to_contain_text(
        f"cost {runs[0]['history']['cost'][7]:.4g}"
    )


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
        axes = [
            ("fit", "yaxis"),
            ("contour", "xaxis"),
            ("contour", "yaxis"),
            ("parameters", "yaxis2"),
        ]
        return np.array(
            [np.ptp(tab.figure(chart)["layout"][axis]["range"]) for chart, axis in axes]
        )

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
    drawn, true = (
        ends[1] - ends[0],
        np.subtract(tab.place("contour", *after), tab.place("contour", *start)),
    )
    assert drawn[1] / drawn[0] == pytest.approx(true[1] / true[0], rel=0.01)


def test_the_surface_is_the_cost_and_follows_the_step(tab):
    history = tab.open(fragment()).result()["runs"][0]["history"]
    if not tab.show_surface():
        pytest.skip("this browser has no WebGL")
    expect(tab.page.locator("#surface canvas").first).to_be_visible()
    tab.control("Step").fill("3")
    surface, _, _, marker, _ = tab.figure("surface")["data"]
    grid = np.meshgrid(surface["x"], surface["y"])
    np.testing.assert_allclose(
        surface["z"], cost(tab.sent("compare")[-1]["dataset"], *grid), rtol=1e-9
    )
    assert marker["x"] + marker["y"] == history["parameters"][3]


def test_many_features_are_drawn_as_predictions_and_by_the_pair_chosen(tab):
    tab.open("#preset=features")
    tab.control("Second parameter").select_option(label="x5")
    history = tab.result()["runs"][0]["history"]
    assert tab.figure("fit")["layout"]["yaxis"]["title"]["text"] == "predicted"
    assert tab.figure("contour")["layout"]["yaxis"]["title"]["text"] == "x5"
    assert [state[5] for state in history["parameters"]] in [
        trace["y"] for trace in tab.figure("parameters")["data"]
    ]
    assert len(tab.sent("compare")) == 1


def test_zooming_closes_in_on_the_optimum_and_enlarging_widens_a_chart(tab):
    optimum = tab.open().result()["closed_form"]["parameters"][0]
    before = tab.figure("contour")["layout"]
    after = tab.press("Zoom in").figure("contour")["layout"]
    np.testing.assert_allclose(
        after["xaxis"]["range"], (np.array(before["xaxis"]["range"]) + optimum) / 2
    )
    assert tab.press("Enlarge landscape").figure("contour")["layout"]["width"] > 2 * before["width"]


@pytest.mark.parametrize(
    ("changes", "hint"),
    [
        ({"dataset": {"x": [1, 2, 3], "y": [0, 0, 0]}}, "the optimum"),
        ({"dataset": {"x": [2], "y": [5]}}, "one optimum of many"),
        ({"steps": 0}, "the optimum"),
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
