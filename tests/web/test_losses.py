"""Other losses and l1: the true cost and fit, no optimum, searched rates, and unsuited methods."""

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import expit, huber, xlogy

from tests.web.browser import fragment

X = np.arange(1.0, 7)
MODEL = {"degree": 1, "l2": 0, "fit_intercept": True}
CASES = {
    "logistic": (
        {"loss": "logistic"},
        [0, 0, 1, 0, 1, 1],
        lambda p, y: np.logaddexp(0, p) - y * p,
        expit,
    ),
    "poisson": (
        {"loss": "poisson"},
        [1, 0, 2, 4, 3, 9],
        lambda p, y: np.exp(p) - y * p - y + xlogy(y, y),
        np.exp,
    ),
    "huber": (
        {"loss": "huber", "huber_delta": 0.5},
        [1, 2, 3, 4, 0, 6],
        lambda p, y: huber(0.5, p - y),
        np.array,
    ),
    "lasso": ({"l1": 0.4}, [1, 2, 3, 4, 0, 6], lambda p, y: (p - y) ** 2 / 2, np.array),
}


def link(model, y, **changes):
    return fragment(dataset={"x": X.tolist(), "y": y}, model=MODEL | model, **changes)


@pytest.mark.parametrize("name", CASES)
def test_the_charts_show_the_true_cost_and_the_true_curve(tab, name):
    model, y, loss, mean = CASES[name]

    def cost(across, up):
        intercept, slope = np.meshgrid(across, up)
        return loss(intercept[..., None] + slope[..., None] * X, np.array(y)).mean(-1) + model.get(
            "l1", 0
        ) * abs(slope)

    result = tab.open(link(model, y)).result()
    for _ in range(2):
        figure = tab.settle().figure("contour")
        (trace,) = figure["data"]
        assert [trace["x"][0], trace["x"][-1]] == pytest.approx(figure["layout"]["xaxis"]["range"])
        gap = cost(trace["x"], trace["y"]) - result["closed_form"]["cost"]
        np.testing.assert_allclose(np.square(trace["z"]), gap / gap.max(), atol=1e-9)
        tab.press("Zoom in")

    script = """it => Array.from({length: 9}, (_, at) => it.getTotalLength() * at / 8)
        .map(length => it.getPointAtLength(length).matrixTransform(it.getScreenCTM()))
        .map(({x, y}) => [x, y])"""
    origin, unit = np.array(tab.place("fit", 0, 0)), np.array(tab.place("fit", 1, 1))
    across, up = (
        (tab.page.locator("#fit svg svg path").first.evaluate(script) - origin) / (unit - origin)
    ).T
    np.testing.assert_allclose(
        up, mean(np.polyval(result["runs"][0]["parameters"][::-1], across)), atol=0.03
    )


def test_two_classes_are_parted_where_the_odds_are_even(tab):
    intercept, *slopes = tab.open("#preset=classes").result()["runs"][0]["parameters"]
    origin, unit = np.array(tab.place("fit", 0, 0)), np.array(tab.place("fit", 1, 1))
    middle = (tab.centres("#fit svg svg path")[0] - origin) / (unit - origin)
    assert intercept + middle @ slopes == pytest.approx(0, abs=0.05)
    tab.page.mouse.click(*tab.place("fit", *(place := tab.points()[:, :2].max(axis=0) + 0.4)))
    np.testing.assert_allclose(tab.points()[-1], [*place, 1], atol=0.05)


def test_with_no_optimum_it_says_so_and_its_fix_gives_one(tab):
    tab.open(link(*CASES["logistic"][:2])).drag((3, 1), (3, 0.2))
    assert tab.points()[:, 1].tolist() == [0, 0, 0, 0, 1, 1]
    expect(tab.page.locator("#verdicts")).to_contain_text("The optimum does not exist")
    expect(tab.page.locator("#contour .optimum")).to_have_count(0)
    assert "NaN" not in tab.page.locator("main").inner_html()
    assert tab.sees(".error")
    tab.page.locator(".error button").click()
    assert tab.result()["closed_form"]["parameters"] is not None
    expect(tab.page.locator("#contour .optimum")).to_have_count(1)


def test_each_loss_can_be_chosen_for_points_and_for_generated_data(tab):
    tab.refusals_expected = True
    tab.open(link({}, [-1, 0.4, 2, 1.2, 3, 4]))
    for loss, remedy in (
        ("poisson", "Round y to counts"),
        ("logistic", "Split y into two classes at its mean"),
    ):
        tab.control("Loss").select_option(loss)
        assert tab.settle("error").press(remedy).result()["model"]["loss"] == loss
    tab.press("Generate")
    for loss in ("logistic", "poisson", "huber"):
        tab.control("Loss").select_option(loss)
        model = tab.result()["model"]
        assert model["loss"] == loss
    assert float(tab.control("Huber δ").get_attribute("placeholder")[6:]) == pytest.approx(
        model["huber_delta"], rel=0.01
    )
    assert tab.enter("Huber δ", 0.3).result()["model"]["huber_delta"] == 0.3


def test_a_rate_can_be_searched_for_and_fixed_again(tab):
    tab.open(fragment()).control("Choice of the rate").select_option("exact")
    result = tab.result()
    assert result["runs"][0]["optimizer"]["learning_rate"] == "exact"
    expect(tab.page.locator("#legend")).to_contain_text("Batch descent, exact search")
    tab.control("Time").select_option("passes")
    assert (
        tab.figure("cost")["data"][0]["x"][-1]
        == result["runs"][0]["passes"]
        > result["runs"][0]["steps"]
    )
    assert tab.open(tab.copied("Copy link").removeprefix(tab.url)).result() == result
    tab.control("Learning rate α slider").fill("-200")
    assert tab.result()["runs"][0]["optimizer"]["learning_rate"] == 0.01
    tab.control("Method").select_option("newton")
    assert tab.result()["runs"][0]["converged"]


def test_optimizers_that_cannot_take_l1_are_changed_on_request(tab):
    tab.refusals_expected = True
    tab.open().upload("a,b,y\n1,5,2\n2,3,4\n3,9,7\n4,1,8\n5,2,11\n").enter(
        "Lasso (l1)", 0.1
    ).settle("error")
    result = (
        tab.press("Change the optimizers to ones that can").settle().press("Add optimizer").result()
    )
    assert [run["optimizer"]["method"] for run in result["runs"]] == [
        "batch",
        "newton",
        "minibatch",
        "sgd",
    ]
    expect(tab.control("Method", 0).locator("[value=adam]")).to_be_disabled()


def test_a_fix_that_changes_the_method_is_applied(tab):
    run = {"slot": 0, "method": "adadelta", "learning_rate": "auto", "scaling": "none"}
    tab.open(fragment(runs=[run])).intercept("""async (url, options, send) => {
        window.fetch = send;
        const reply = await (await send(url, options)).json();
        reply.runs[0].warnings[0].fix = {
            method: "newton", learning_rate: "auto", scaling: "auto", schedule: null,
            batch_size: null, rho: null, epsilon: null, shuffle: null, row_order: null,
        };
        return Response.json(reply);
    }""")
    (run,) = tab.enter("Steps", 5).settle().press("Apply fix").result()["runs"]
    assert (run["optimizer"]["method"], run["converged"]) == ("newton", True)
    expect(tab.card(0).locator(".status")).to_have_text("converged")


def test_the_modelled_class_is_named_and_can_be_chosen(tab):
    tab.open(link({"loss": "logistic"}, [1, 1, 2, 1, 2, 2]))
    slope = tab.result()["closed_form"]["parameters"][1]
    expect(tab.page.locator("#fit")).to_contain_text("probability that y = 2")
    tab.control("Positive class").select_option("1")
    assert tab.settle().result()["closed_form"]["parameters"][1] == pytest.approx(-slope)
    expect(tab.page.locator("#verdicts")).to_contain_text("probability that “y” is “1”")
