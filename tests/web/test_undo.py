"""Undo takes back one gesture at a time, and nothing else."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.browser import fragment

PAUSE_MS = 600
"""Longer than the time within which the page takes two changes for one gesture."""


@pytest.mark.parametrize("selector", [".run [type=range]", ".handles button:nth-child(2)"])
def test_a_drag_with_pauses_is_undone_by_one_press(tab, selector):
    before = tab.open(fragment()).result()
    x, y = tab.centres(selector)[0]
    mouse = tab.page.mouse
    mouse.move(x, y)
    mouse.down()
    for distance in (20, 40, 60):
        mouse.move(x - distance, y)
        tab.page.wait_for_timeout(PAUSE_MS)
    mouse.up()
    assert tab.result() != before
    expect(tab.press("Undo").page.locator("#undo")).to_be_disabled()
    assert tab.result() == before


def test_undo_reaches_further_than_the_history_of_the_browser(tab):
    # All in the page, since Playwright would wait for two frames at each of 110 presses.
    script = """async (box) => {
        const undo = document.getElementById("undo");
        for (let steps = 1; steps <= 55; steps++) {
            box.dispatchEvent(new PointerEvent("pointerdown"));
            box.value = steps;
            box.dispatchEvent(new Event("change"));
            await new Promise((resolve) => setTimeout(resolve, 60));
        }
        const seen = [];
        for (let press = 0; press < 55; press++) {
            const before = box.value;
            undo.click();
            for (let wait = 0; wait < 100 && box.value === before; wait++) {
                await new Promise((resolve) => setTimeout(resolve, 60));
            }
            seen.push(Number(box.value));
        }
        return seen;
    }"""
    box = tab.open(fragment(steps=99)).control("Steps")
    assert box.evaluate(script) == [*range(54, 0, -1), 99]
    expect(tab.page.locator("#undo")).to_be_disabled()


def test_undo_leaves_the_zoom_and_the_player(tab):
    tab.open().press("Zoom in").control("Step").fill("7")
    zoomed = tab.figure("contour")["layout"]["xaxis"]["range"]
    tab.enter("Steps", 90).settle().press("Undo")
    expect(tab.page.locator("#position")).to_have_text("step 7 of 80")
    assert tab.figure("contour")["layout"]["xaxis"]["range"] == zoomed


def test_a_click_leaves_a_point_and_undo_puts_a_removed_one_back(tab):
    before = tab.open(fragment()).points()
    x, y = tab.place("fit", 3, 7.1)
    mouse = tab.page.mouse
    mouse.move(x + 5, y + 5)
    mouse.down()
    mouse.move(x + 6, y + 5)  # No hand is quite still.
    mouse.up()
    expect(tab.page.locator("#undo")).to_be_disabled()
    tab.double_click(x + 5, y + 5)
    assert len(tab.points()) == 3
    expect(tab.press("Undo").page.locator(".handles button")).to_have_count(4)
    np.testing.assert_array_equal(tab.points(), before)
