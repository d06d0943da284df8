"""The playground, in headless Chromium.

A move is timed in the page, from the slider's event to the frame that shows the new charts:
the request, the fit, the reply and the drawing.
"""

import statistics
import sys

from benchmarks.harness import Row
from tests.web.browser import DESKTOP, NO_BROWSER, Playground, find_browser, launch

BUDGET = 0.1
FRAME = 1 / 30
WARM_UP, MOVES = 5, 40

TIME_MOVES = """async (slider, moves) => {
    const ready = () => new Promise((resolve) => {
        const isReady = () => document.body.matches("[data-status=ready]:not(:has([aria-busy]))");
        if (isReady()) return resolve();
        const observer = new MutationObserver(() => {
            if (!isReady()) return;
            observer.disconnect();
            resolve();
        });
        observer.observe(document.body, { attributes: true, subtree: true });
    });
    const painted = () =>
        new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const seconds = [];
    for (let move = 0; move < moves; move++) {
        const before = document.getElementById("legend").textContent;
        const began = performance.now();
        slider.stepDown();
        slider.dispatchEvent(new Event("input"));
        await ready();
        await painted();
        seconds.push((performance.now() - began) / 1000);
        if (document.getElementById("legend").textContent === before)
            throw new Error("The move changed nothing");
    }
    return seconds;
}"""


def run(bench):
    path = find_browser()
    if path is None:
        print(f"Skipped: {NO_BROWSER}.", file=sys.stderr)
        return
    with launch(path) as browser:
        tab = Playground(browser.new_context(viewport=DESKTOP), bench.service.client)

        def moves(slider):
            return slider.evaluate(TIME_MOVES, WARM_UP + MOVES)[WARM_UP:]

        examples = tab.open().page.locator("#presets button")
        for preset, name in examples.evaluate_all(
            "all => all.map(it => [it.dataset.preset, it.textContent])"
        ):
            seconds = moves(tab.open(f"#preset={preset}").control("Learning rate α slider", 0))
            work = f"Rate slider to four redrawn charts, “{name}”"
            yield Row(f"{work}, median", statistics.median(seconds), "budget", BUDGET, 1)
            yield Row(
                f"{work}, 95th percentile",
                statistics.quantiles(seconds, n=20)[-1],
                "budget",
                BUDGET,
            )
        seconds = moves(tab.open().control("Step"))
        yield Row(
            "Scrubbing by one step, median",
            statistics.median(seconds),
            "a frame at 30 Hz",
            FRAME,
            1,
        )
        assert not tab.faults, tab.faults
