"""Typing numbers, and settings that outlast a change of another."""

from playwright.sync_api import expect

from tests.web.browser import fragment

RATE = "Learning rate α"


def test_arrow_keys_step_a_number_by_its_second_digit_and_a_count_by_one(tab):
    tab.open("#preset=ravine").enter(RATE, 0.1, 0)
    for label, run, key in [
        (RATE, 0, "ArrowDown"),
        (RATE, 1, "ArrowUp"),
        ("Momentum γ", 1, "ArrowUp"),
        ("Steps", None, "ArrowUp"),
        ("Ridge (l2)", None, "ArrowDown"),
        ("Ridge (l2)", None, "ArrowUp"),
    ]:
        tab.control(label, run).press(key)
    request = tab.settle().sent("compare")[-1]
    first, second = request["optimizers"]
    assert (first["learning_rate"], first["max_steps"]) == (0.099, 221)
    assert (second["learning_rate"], second["momentum"]) == (0.086, 0.73)
    assert request["model"]["l2"] == 0.01


def test_the_minus_sign_that_the_page_prints_is_read(tab):
    tab.open("#preset=bowl").control("Start").press("ControlOrMeta+a")
    tab.page.keyboard.type("2e−5")
    for key in ("ControlOrMeta+a", "ControlOrMeta+c"):
        tab.page.keyboard.press(key)
    tab.enter("Start", "−1, 2").enter("Hessian", "2, −1; −1, 2").settle()
    for key in ("ControlOrMeta+a", "ControlOrMeta+v", "Enter"):
        tab.control(RATE, 0).press(key)
    request = tab.settle().sent("compare")[-1]
    assert request["dataset"]["quadratic"]["hessian"] == [[2, -1], [-1, 2]]
    assert request["optimizers"][0]["initial_parameters"] == [-1, 2]
    assert request["optimizers"][0]["learning_rate"] == 2e-5


def test_the_delta_of_huber_outlasts_another_loss(tab):
    tab.open("#preset=outlier").control("Loss").select_option("squared")
    tab.settle().control("Loss").select_option("huber")
    assert tab.result()["model"]["huber_delta"] == 0.5


def test_a_run_that_was_singled_out_and_removed_hides_no_other(tab):
    run = {"method": "batch", "learning_rate": 0.05, "scaling": "none"}
    tab.open(fragment(runs=[run | {"slot": 0}, run | {"slot": 1}]))
    tab.page.locator("#legend button").first.click()
    tab.control("Remove optimizer", 0).click()
    tab.settle().press("Add optimizer").settle()
    expect(tab.page.locator("#legend [aria-pressed=true]")).to_have_count(0)
    assert len(tab.figure("cost")["data"]) == 2
