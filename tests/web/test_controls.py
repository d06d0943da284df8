"""Changing the optimizers and the data, and what the page does with slow and failed replies."""

from typing import Literal

import numpy as np
import pytest
from playwright.sync_api import expect

from downslope.schemas.base import Positive
from downslope.schemas.optimizers import METHODS, Adam, Batched
from tests.web.browser import PHONE, fragment

RATE = "Learning rate α"
HOUSES = """area,district,age,price
52,north,3,210
75,south,9,340
61,north,,255
90,south,1,395
83,north,7,330
"""


def test_sliders_set_the_run_and_the_limit_is_marked_for_its_scaling(tab):
    tab.open()
    tab.control(f"{RATE} slider", 1).fill("-200")
    tab.control("Momentum γ slider", 1).fill("50")
    tab.control("Batch size slider", 2).fill("3")
    _, second, third = (run["optimizer"] for run in tab.result()["runs"])
    assert (second["learning_rate"], second["momentum"], third["batch_size"]) == (0.01, 0.5, 4)

    tab.card(0).locator("summary").click()
    for scaling, words in (("standardize", "standardized"), ("none", "unscaled")):
        tab.control("Scaling", 0).select_option(scaling)
        limit = tab.result()["runs"][0]["diagnostics"]["max_stable_learning_rate"]
        marker = tab.card(0).locator(".limit span")
        shown, units = marker.inner_text().removeprefix("stable below ").split(", ")
        assert (float(shown), units) == (pytest.approx(limit, rel=0.01), words)
        box, track = marker.bounding_box(), tab.control(f"{RATE} slider", 0).bounding_box()
        tab.page.mouse.click(box["x"] + box["width"], track["y"] + track["height"] / 2)
        assert tab.result()["runs"][0]["optimizer"]["learning_rate"] == pytest.approx(
            limit, rel=0.08
        )


def test_every_method_is_offered_with_the_settings_that_it_takes(tab):
    tab.open("#preset=ravine").enter("Steps", 5)
    offered = (
        tab.control("Method", 1).locator("option").evaluate_all("all => all.map(it => it.value)")
    )
    assert set(offered) == set(METHODS) - {"normal_equation"}
    for method in offered:
        tab.control("Method", 1).select_option(method)
        shown = [
            tab.settle().control(label, 1).is_visible() for label in ("Momentum γ", "Batch size")
        ]
        assert shown == [
            name in METHODS[method].model_fields for name in ("momentum", "batch_size")
        ]
        assert tab.sent("compare")[-1]["optimizers"][1]["method"] == method


def test_a_setting_has_the_default_and_the_range_of_the_service(tab):
    tab.refusals_expected = True
    tab.open(fragment()).control("Method", 0).select_option("rmsprop")
    tab.card(0).locator("summary").click()
    assert [tab.control("Rho").get_attribute(name) for name in ("placeholder", "min", "max")] == [
        "0.99",
        "0",
        "1",
    ]
    tab.enter("Rho", 1).settle("error")
    expect(tab.card(0).locator("[data-field=rho] .error")).to_contain_text("less than 1")
    assert tab.enter("Rho", 0.5).result()["runs"][0]["optimizer"]["rho"] == 0.5
    expect(tab.page.locator("#legend")).to_contain_text("RMSProp, α 0.05, rho 0.5")
    tab.open(tab.copied("Copy link").removeprefix(tab.url))
    assert tab.sent("compare")[-1]["optimizers"][0]["rho"] == 0.5
    tab.control("Method", 0).select_option("adam")
    assert "rho" not in tab.result()["runs"][0]["optimizer"]


def test_a_new_method_is_offered_with_no_change_to_the_page(tab, monkeypatch):
    class Tiger(Batched):
        algorithm = Adam.algorithm
        method: Literal["tiger"]
        roar_length: Positive = 2.5

    monkeypatch.setitem(METHODS, "tiger", Tiger)
    tab.refusals_expected = True  # Only the list of methods knows it.
    tab.open(fragment()).control("Method", 0).select_option(label="Tiger")
    tab.settle("error").card(0).locator("details").evaluate("it => { it.open = true; }")
    expect(tab.control("Roar length")).to_have_attribute("placeholder", "2.5")
    sent = tab.enter("Roar length", 3).settle("error").sent("compare")[-1]["optimizers"][0]
    assert (sent["method"], sent["roar_length"]) == ("tiger", 3)


def test_runs_are_added_and_removed_and_keep_their_colours(tab):
    tab.open()
    for _ in range(3):
        tab.press("Add optimizer")
    expect(tab.page.locator("#add-run")).to_be_disabled()
    added = tab.result()["runs"][5]["optimizer"]["learning_rate"]
    assert float(tab.control(RATE, 5).input_value()) == pytest.approx(added, rel=1e-5)
    colours = {trace["line"]["color"] for trace in tab.figure("cost")["data"]}
    assert len(colours) == 6
    tab.control("Remove optimizer", 0).click()
    assert colours - {trace["line"]["color"] for trace in tab.settle().figure("cost")["data"]} == {
        "#0072b2"
    }


@pytest.mark.parametrize("preset", ["line", "unstable"])
def test_applying_each_fix_makes_its_run_converge(tab, preset):
    failing = [
        run for run in tab.open(f"#preset={preset}").result()["runs"] if not run["converged"]
    ]
    assert failing
    for run in failing:
        warning = tab.page.locator(".warning").first
        ending = " ".join(run["warnings"][0]["reason"].split()[-4:])
        expect(warning).to_contain_text(f"{ending} Set ")
        warning.get_by_role("button", name="Apply fix").click()
        tab.settle()
    assert all(run["converged"] for run in tab.result()["runs"])
    assert {run["steps"] for run in tab.enter("Steps", 30).result()["runs"]} == {30}


def test_a_click_on_the_contours_sets_the_start(tab):
    view = tab.open().figure("contour")["layout"]["xaxis"]["range"]
    tab.page.mouse.click(*tab.place("contour", 6, -1))
    for run in tab.result()["runs"]:
        np.testing.assert_allclose(run["history"]["parameters"][0], [6, -1], atol=0.15)
    assert tab.figure("contour")["layout"]["xaxis"]["range"] == view


def test_points_are_dragged_added_and_removed(tab):
    mouse = tab.open(fragment()).page.mouse
    tab.drag((2, 4.9), (2.5, 8))
    np.testing.assert_allclose(tab.points(), [[1, 3.2], [2.5, 8], [3, 7.1], [4, 8.7]], atol=0.05)
    mouse.click(*tab.place("fit", 3.5, 4))
    np.testing.assert_allclose(tab.points()[4:], [[3.5, 4]], atol=0.05)
    tab.double_click(*tab.place("fit", 3, 7.1))
    np.testing.assert_allclose(tab.points()[:, 0], [1, 2.5, 4, 3.5], atol=0.05)
    np.testing.assert_allclose(
        tab.result()["closed_form"]["parameters"][::-1], np.polyfit(*tab.points().T, 1)
    )


def test_a_batch_of_all_rows_stays_so_when_a_point_is_added(tab):
    tab.open("#preset=ravine").enter("Batch size", 8, 1).control("Batch size slider", 1).press(
        "End"
    )
    tab.settle().page.mouse.click(*tab.place("fit", 2, 12))
    assert tab.result()["runs"][1]["optimizer"]["batch_size"] == 31


def test_it_works_by_keyboard(tab):
    def tab_to(label):
        for _ in range(80):
            tab.page.keyboard.press("Tab")
            names = tab.page.evaluate(
                "[document.activeElement].flatMap(it => [it.ariaLabel, it.title, it.innerText])"
            )
            if any(name.startswith(label) for name in names if name):
                return tab.page.keyboard
        pytest.fail(f"Tab never reaches {label}")

    tab.open(fragment())
    tab_to("Step").press("Home")
    expect(tab.page.locator("#position")).to_have_text("step 0 of 50")
    keyboard = tab_to("Point 1")
    for key in ("PageDown", "Delete", "ArrowUp", "Enter"):
        keyboard.press(key)
    tab_to(f"{RATE} slider").press("ArrowRight")
    tab_to("Start").type("1, 2\n")
    request = tab.settle().sent("compare")[-1]
    assert request["dataset"]["x"] == pytest.approx([1, 3, 3.07, 4], abs=0.01)
    assert 7.1 < request["dataset"]["y"][1] < 7.5
    assert 0.05 < request["optimizers"][0]["learning_rate"] < 0.053
    assert request["optimizers"][0]["initial_parameters"] == [1, 2]


def test_on_a_phone_nothing_overflows_and_a_chart_stays_beside_the_sliders(new_tab):
    tab = new_tab(**PHONE).open()
    tab.tap(tab.control(f"{RATE} slider", 2))
    assert tab.result()["runs"][2]["optimizer"]["learning_rate"] != 0.15
    tab.control(f"{RATE} slider", 2).scroll_into_view_if_needed()
    expect(tab.page.locator("#fit")).to_be_in_viewport(ratio=0.95)
    tab.tap(tab.page.locator("#contour"))
    assert tab.result()["runs"][0]["history"]["parameters"][0] != [-3, -3]
    tab.upload(HOUSES.replace("district", "d" * 120)).press("Copy as curl")
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_dropped_file_is_fitted_by_the_columns_chosen(tab):
    tab.open()
    script = """text => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], "houses.csv"));
        return transfer;
    }"""
    with tab.page.expect_request("**/v1/compare"):
        tab.page.dispatch_event(
            "#fit", "drop", {"dataTransfer": tab.page.evaluate_handle(script, HOUSES)}
        )
    assert tab.result()["parameter_names"] == ["intercept", "area", "district=south", "age"]
    expect(tab.page.locator("#data-summary")).to_have_text(
        "4 rows fitted, 1 dropped, 4 parameters."
    )

    tab.control("Column to predict").select_option("area")
    for name in ("district", "age"):
        tab.page.get_by_role("checkbox", name=name).first.uncheck()
    assert (tab.result()["data"]["target"], tab.result()["parameter_names"]) == (
        "area",
        ["intercept", "price"],
    )
    tab.page.get_by_role("checkbox", name="price").click()
    expect(tab.page.locator(".error")).to_have_text("Keep at least one feature.")

    stored = f"/v1/datasets/{tab.sent('compare')[-1]['dataset']['id']}"
    assert tab.client.get(stored).status_code == 200
    expect(tab.press("Delete from the service").page.locator("#table")).to_be_hidden()
    assert tab.client.get(stored).status_code == 404


def test_the_first_view_of_a_nearly_collinear_file_shows_every_run_descending(tab):
    x = np.random.default_rng(0).normal(size=(60, 4))
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]
    x[:, 3] *= 1000
    lines = (",".join(map(str, row)) for row in np.column_stack([x, x @ [0.1, 0.1, 3, 0.005]]))
    batch, momentum, minibatch = (
        tab.open().upload("\n".join(["a,b,c,d,y", *lines])).result()["runs"]
    )
    assert batch["converged"]
    assert momentum["converged"]
    for run in (batch, momentum, minibatch):
        first, second, *later = run["history"]["cost_gap"]
        assert max(second, *later) < first
        assert later[-1] < 1e-4 * first < second
    layout = tab.figure("landscape")["layout"]
    assert [layout[axis]["title"]["text"] for axis in ("xaxis", "yaxis")] == ["c", "d"]


def test_the_first_view_of_a_file_shows_numbers_before_categories(tab):
    rows = (
        f"{'uvw'[row % 3]},{row % 7},{row % 5},{100 * (row % 3) + row % 7 + row % 5}"
        for row in range(40)
    )
    layout = tab.open().upload("\n".join(["kind,a,b,y", *rows])).figure("landscape")["layout"]
    assert [layout[axis]["title"]["text"] for axis in ("xaxis", "yaxis")] == ["a", "b"]


def test_a_bowl_has_no_fit_chart_and_its_start_follows_its_size(tab):
    expect(tab.open("#preset=bowl").page.locator("#fit")).to_be_hidden()
    result = tab.enter("Hessian", "1, 0, 0; 0, 2, 0; 0, 0, 3").result()
    assert result["runs"][0]["history"]["parameters"][0] == [-9, 2, 1]
    expect(tab.press("Ravine").settle().page.locator("#fit .handles button").first).to_be_visible()


def test_on_a_phone_a_linked_example_is_named_in_sight(new_tab):
    tab = new_tab(**PHONE).open("#preset=outlier")
    expect(tab.page.locator("[data-preset=outlier]")).to_be_in_viewport(ratio=0.95)


def test_a_newly_chosen_mini_batch_uses_some_of_the_rows(tab):
    tab.open("#preset=ravine").enter("Batch size", 30, 1)
    for run in (0, 1):
        tab.control("Method", run).select_option("minibatch")
    assert [run["optimizer"]["batch_size"] for run in tab.result()["runs"]] == [8, 8]


def test_a_double_click_removes_one_optimizer(tab):
    tab.open(
        fragment(
            runs=[
                {"slot": slot, "method": "sgd", "learning_rate": 0.01, "scaling": "none"}
                for slot in range(4)
            ]
        )
    )
    tab.double_click(*tab.centres(".run-head button")[0])
    assert len(tab.result()["runs"]) == 3


def test_of_two_close_points_the_nearer_is_dragged_and_removed(tab):
    dataset = {"x": [1, 2, 2.04, 4], "y": [3, 5, 5, 9]}
    tab.open(fragment(dataset=dataset)).drag((2, 5), (3, 4))
    np.testing.assert_allclose(tab.points(), [[1, 3], [3, 4], [2.04, 5], [4, 9]], atol=0.05)
    tab.open(fragment(dataset=dataset)).double_click(*tab.place("fit", 2, 5))
    assert tab.points()[:, 0].tolist() == [1, 2.04, 4]


def test_editing_a_point_leaves_the_others_held_out_or_not(tab):
    def sides():
        return [set(trace["y"]) for trace in tab.settle().figure("fit")["data"]]

    def after(edit, *place):
        with tab.page.expect_request("**/v1/compare"):
            edit(*tab.place("fit", *place))
        return sides()

    x, mouse = np.arange(16), tab.page.mouse
    tab.open(
        fragment(dataset={"x": x.tolist(), "y": (2 * x).tolist()}, validation_fraction=0.3, steps=1)
    )
    used, held = sides()
    for place in ((3, 25), (12, 5), (6, 29)):
        now_used, now_held = after(mouse.click, *place)
        assert (now_held, len(now_used - used), used - now_used) == (held, 1, set())
        used = now_used
    for y in (min(held), 2 * min(set(x) - {y / 2 for y in held})):
        used, held = used - {y}, held - {y}
        assert after(tab.double_click, y / 2, y) == [used, held]


def test_back_and_undo_take_back_one_change_at_a_time(tab):
    def arrives(steps, runs):
        expect(tab.page.locator("#position")).to_have_text(f"step {steps} of {steps}")
        expect(tab.settle().page.locator("#legend li")).to_have_count(runs)

    expect(tab.open().page.locator("#undo")).to_be_disabled()
    tab.enter("Steps", 12).control("Remove optimizer", 0).click()
    tab.press("Rate too high").settle().press("Undo")
    arrives(12, 2)
    tab.page.evaluate("history.back()")
    arrives(12, 3)
    tab.press("Undo")
    arrives(80, 3)
    expect(tab.page.locator("#undo")).to_be_disabled()
    tab.page.evaluate("history.forward()")
    arrives(12, 3)


def test_generated_data_follow_their_fields(tab):
    assert all(
        place["steps_to_converge"] > 20
        for place in tab.open().press("Generate").result()["ranking"][:2]
    )
    tab.enter("Rows", 5000).enter("Features", 1).enter("Degree", 2)
    result = tab.result()
    assert (result["data"]["rows_used"], result["parameter_names"]) == (
        5000,
        ["intercept", "x1", "x1^2"],
    )
    expect(tab.page.locator("#fit .hint")).to_contain_text("Showing 500 of 5,000 rows.")


def test_errors_appear_beside_their_cause_and_go_with_it(tab):
    tab.refusals_expected = True
    tab.open()
    cases = [
        (RATE, 1, -1, "greater than 0"),
        ("Momentum γ", 1, 1.5, "less than 1"),
        ("Batch size", 2, 0, "not 0"),
        ("Steps", None, -1, "not -1"),
        ("Start", None, "1, 2, 3", "give 2 numbers"),
        ("Start", None, "one", "one number for each parameter"),
        ("Ridge (l2)", None, -1, "not -1"),
        ("Share held out", None, 0.999, "leaves none"),
    ]
    for label, run, wrong, words in cases:
        control = tab.control(label, run)
        right = control.input_value()
        tab.enter(label, wrong, run)
        expect(tab.page.locator(":is(.field, .slider):has(:focus) .slot")).to_have_count(1)
        assert tab.sees(".error")
        expect(tab.page.locator(".error")).to_contain_text(words)
        expect(control).to_have_attribute("aria-invalid", "true")
        expect(
            tab.enter(label, right, run).settle().page.locator(".error, [aria-invalid]")
        ).to_have_count(0)

    tab.page.set_input_files("#file", {"name": "empty.csv", "mimeType": "text/csv", "buffer": b""})
    expect(tab.page.locator(".error")).to_contain_text("no rows of data")


def test_a_lost_connection_is_reported_and_can_be_retried(tab):
    tab.open().intercept(
        "(url, options, send) => ((window.fetch = send), Promise.reject(new TypeError()))"
    )
    tab.enter("Steps", 12).settle("error")
    expect(tab.page.locator("#notices")).to_contain_text("did not answer")
    expect(tab.page.locator("#download-json")).to_be_disabled()
    expect(
        tab.page.locator("#report button").first
    ).to_be_hidden()  # Its fix is for the older settings.
    assert tab.press("Try again").result()["runs"][0]["steps"] == 12


def test_a_late_reply_never_overwrites_a_newer_one(tab):
    tab.open()
    # The first reply is held back inside the page, beyond the reach of an abort.
    tab.page.evaluate("""() => {
        const original = fetch;
        window.fetch = async (url, options) => {
            window.fetch = original;
            const response = await original(url, { ...options, signal: undefined });
            await new Promise((resolve) => (window.release = resolve));
            return response;
        };
    }""")
    tab.enter("Steps", 11).page.wait_for_function("() => window.release")
    for steps in (12, 13, 14):
        tab.enter("Steps", steps)
    tab.page.evaluate("release()")
    assert tab.result()["runs"][0]["steps"] == 14
    expect(tab.page.locator("#position")).to_have_text("step 14 of 14")
    assert [request["optimizers"][0]["max_steps"] for request in tab.sent("compare")] == [
        80,
        11,
        14,
    ]


def test_a_reply_that_never_comes_does_not_hold_up_the_next(tab):
    tab.open().intercept("""(url, { signal }, send) => {
        window.fetch = send;
        return new Promise((_, reject) => (signal.onabort = reject));
    }""")
    tab.enter("Steps", 11)
    assert tab.enter("Steps", 12).result()["runs"][0]["steps"] == 12
