"""Fingers, and a screen on which things can cover each other."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.browser import ENGINE, PHONE, fragment

RUN = {"method": "batch", "learning_rate": 0.05, "scaling": "none"}


def swipe(tab, start, shift):
    session = tab.page.context.new_cdp_session(tab.page)

    def touch(kind, *shares):
        places = [np.add(start, np.multiply(shift, share)).tolist() for share in shares]
        points = [{"x": x, "y": y} for x, y in places]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch("touchStart", 0)
    for share in np.linspace(0.2, 1, 5):
        touch("touchMove", share)
    touch("touchEnd")


@pytest.mark.skipif(ENGINE == "firefox", reason="Playwright gives Firefox no touches")
def test_a_finger_drags_only_a_point_that_it_has_tapped(new_tab):
    tab = new_tab(**PHONE).open(fragment())
    before = tab.points()
    swipe(tab, tab.place("fit", 3, 7.1), (-180, 0))
    tab.page.wait_for_function("() => document.getElementById('charts').scrollLeft > 0")
    np.testing.assert_array_equal(tab.points(), before)

    place = tab.open(fragment()).place("fit", 3, 7.1)
    tab.page.touchscreen.tap(*place)
    swipe(tab, place, np.subtract(tab.place("fit", 2, 8), place))
    np.testing.assert_allclose(tab.points(), [[1, 3.2], [2, 4.9], [2, 8], [4, 8.7]], atol=0.05)


def test_no_warning_covers_the_slider_in_use_or_passes_for_its_own(new_tab):
    runs = [RUN | {"slot": 0}, RUN | {"slot": 1}, RUN | {"slot": 2, "learning_rate": 3}]
    tab = new_tab(**PHONE).open(fragment(runs=runs))
    in_tray = tab.page.locator("#tray .error")
    expect(in_tray).to_contain_text("Batch descent, α 3:")

    slider = tab.control("Learning rate α slider", 0)
    slider.evaluate("it => scrollBy(0, it.getBoundingClientRect().bottom + 30 - innerHeight)")
    slider.press("ArrowLeft")
    tab.settle()
    expect(in_tray).to_have_count(0)
    assert tab.sees(".run:first-child [data-field=learning_rate] [type=range]")

    slider.press("End")
    expect(in_tray).to_contain_text("Batch descent, α 1:")
    assert tab.sees(".run:first-child [data-field=learning_rate] [type=range]")
    assert tab.sees("#tray .error")
    in_tray.get_by_role("button").click()
    first, _, third = tab.result()["runs"]
    assert (first["converged"], third["optimizer"]["learning_rate"]) == (True, 3)
