"""The playground in a real Chromium or Firefox, for the tests and the benchmark."""

import base64
import json
import os
import shutil
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import sync_playwright

from tests.servers import wait_until

DESKTOP = {"width": 1440, "height": 900}
PATIENCE_MS = 60_000
PROJECTOR = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
ENGINE = os.environ.get("TEST_BROWSER", "chromium")
PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    "firefox": ("firefox-esr", "firefox"),
}
NO_BROWSER = f"there is no {ENGINE} on PATH"
FLAGS = [
    "--enable-unsafe-swiftshader",  # WebGL for the 3-D surface, on a machine with no graphics card.
    "--process-per-site",  # Tabs that are open together share a process, and compile Plotly once.
]


# Playwright sees neither the downloads of a stock Firefox nor the bodies of its requests, so the
# page notes them.
RECORDER = """{
    const [send, link] = [fetch, URL.createObjectURL];
    window.posted = [];
    window.fetch = (url, options) => {
        if (typeof options?.body === "string") posted.push([url, options.body]);
        return send(url, options);
    };
    URL.createObjectURL = (blob) => link((window.saved = blob));
    const click = HTMLElement.prototype.click;
    HTMLAnchorElement.prototype.click = function () {
        if (window.reallyDownload || !this.download) click.call(this);
    };
}"""


def find_browser():
    return next(filter(None, map(shutil.which, PROGRAMS[ENGINE])), None)


@contextmanager
def launch(path):
    with sync_playwright() as playwright:
        if ENGINE == "firefox":  # This channel drives a stock Firefox, through WebDriver BiDi.
            browser = playwright.firefox.launch(executable_path=path, channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def fragment(**changes):
    """The fragment of a link to one run on four points, but for these changes."""
    state = {
        "preset": None,
        "dataset": {"x": [1, 2, 3, 4], "y": [3.2, 4.9, 7.1, 8.7]},
        "model": {"degree": 1, "l2": 0, "fit_intercept": True},
        "validation_fraction": 0,
        "steps": 50,
        "start": None,
        "runs": [{"slot": 0, "method": "batch", "learning_rate": 0.05, "scaling": "none"}],
        "view": {"landscape": "contour", "cost": "gap", "axis": "auto", "pair": None},
    }
    return "#state=" + base64.urlsafe_b64encode(
        json.dumps(state | changes).encode()
    ).decode().rstrip("=")


class Playground:
    """One tab. `faults` collects whatever must never happen in it."""

    def __init__(self, context, client):
        self.client = client
        self.url = str(client.base_url.join("./"))
        self.page = context.new_page()
        self.page.add_init_script(RECORDER)
        self.page.set_default_timeout(PATIENCE_MS)
        self.faults, self.requests = [], []
        self.refusals_expected = False
        self.page.on("console", self._on_console)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on(
            "dialog",
            lambda dialog: (self.faults.append(f"dialog: {dialog.message}"), dialog.dismiss()),
        )
        self.page.on("request", self._on_request)

    def _on_console(self, message):
        refusal = message.text.startswith("Failed to load resource")
        if message.type == "error" and not (refusal and self.refusals_expected):
            self.faults.append(message.text)

    def _on_request(self, request):
        self.requests.append(request)
        if not request.url.removeprefix("blob:").startswith(self.url):
            self.faults.append(f"outside request: {request.url}")

    def open(self, fragment="", status="ready"):
        if self.page.url != "about:blank":
            self.page.goto("about:blank")  # Or a new fragment would not load the page afresh.
        self.page.goto(self.url + fragment)
        return self.settle(status)

    def settle(self, status="ready"):
        # Behind another, a tab draws one frame a second, and each click waits for two.
        self.page.bring_to_front()
        body = self.page.wait_for_selector("body:not([data-status=busy], :has([aria-busy]))")
        assert body.get_attribute("data-status") == status, self.page.locator(
            ".error"
        ).all_inner_texts()
        return self

    def control(self, label, run=None):
        within = self.page if run is None else self.card(run)
        return within.get_by_label(label, exact=True)

    def card(self, run):
        return self.page.locator(".run").nth(run)

    def enter(self, label, value, run=None):
        """Typed, since Firefox takes a value that is filled in for no change."""
        self.control(label, run).press("ControlOrMeta+a")
        self.page.keyboard.type(f"{value}\n")
        return self

    def double_click(self, x, y):
        """Playwright gives Firefox only single clicks, so there the page makes the second one."""
        if ENGINE != "firefox":
            return self.page.mouse.dblclick(x, y, delay=30)
        self.page.mouse.click(x, y)
        script = """([clientX, clientY]) => ["click", "dblclick"].forEach((type) => document
            .elementFromPoint(clientX, clientY)
            .dispatchEvent(new MouseEvent(type, { clientX, clientY, detail: 2, bubbles: true })))"""
        return self.page.evaluate(script, [x, y])

    def tap(self, target):
        """Nor does it give Firefox touches."""
        return target.click() if ENGINE == "firefox" else target.tap()

    def show_surface(self):
        """Return whether it is drawn. A headless Firefox has no WebGL, and the page must say so."""
        self.control("Landscape view").select_option("surface")
        explained = "needs WebGL" in self.page.locator("#landscape .hint").inner_text()
        assert ENGINE == "firefox" or not explained
        return not explained

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        return self

    def upload(self, text, name="table.csv"):
        with self.page.expect_request("**/v1/compare"):
            self.page.set_input_files(
                "#file", {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
            )
        return self.settle()

    def sent(self, path):
        """The bodies posted to an endpoint since the page was loaded, oldest first."""
        return [
            json.loads(body)
            for url, body in self.page.evaluate("posted")
            if url == f"{self.url}v1/{path}"
        ]

    def intercept(self, script):
        """`script(url, options, send)` takes the place of `fetch`, to play a network that fails."""
        self.page.evaluate(f"""() => {{
            const send = fetch;
            window.fetch = (...given) => ({script})(...given, send);
        }}""")
        self.refusals_expected = True
        return self

    def sees(self, selector):
        """Waits until an element is wholly on the screen, with nothing over it."""
        script = """it => {
            const { left, right, top, bottom } = it.getBoundingClientRect();
            const shows = (y) => it.contains(document.elementFromPoint((left + right) / 2, y));
            return shows(top + 2) && shows(bottom - 2);
        }"""
        return wait_until(lambda: self.page.locator(selector).evaluate(script), PATIENCE_MS / 1000)

    def points(self):
        """Of the last comparison, one in each row."""
        dataset = self.settle().sent("compare")[-1]["dataset"]
        return np.column_stack([dataset["x"], dataset["y"]])

    def drag(self, start, end):
        """Between two places on the fit chart."""
        self.page.mouse.move(*self.place("fit", *start))
        self.page.mouse.down()
        self.page.mouse.move(*self.place("fit", *end), steps=3)
        self.page.mouse.up()
        return self.settle()

    def download(self, button):
        """Without scrolling to the button."""
        target = self.page.get_by_role("button", name=button, exact=True)
        return target.evaluate("it => { window.saved = null; it.click(); return saved.text(); }")

    def result(self):
        """The reply on show."""
        return json.loads(self.settle().download("Download result"))

    def copied(self, button):
        return self.press(button).page.locator("#copied").text_content()

    def figure(self, chart):
        """What Plotly was given for a chart."""
        script = "({data, layout}) => JSON.parse(JSON.stringify({data, layout}))"
        return self.page.locator(f"#{chart} .js-plotly-plot").evaluate(script)

    def place(self, chart, x, y):
        """Return where in the window a point of a chart with linear axes is, by Plotly's frame."""
        frame = self.page.locator(f"#{chart} .nsewdrag").first.evaluate(
            "it => it.getBoundingClientRect().toJSON()"
        )
        layout = self.figure(chart)["layout"]
        (left, right), (bottom, top) = layout["xaxis"]["range"], layout["yaxis"]["range"]
        across, down = (x - left) / (right - left), (top - y) / (top - bottom)
        return frame["x"] + across * frame["width"], frame["y"] + down * frame["height"]

    def centres(self, selector):
        """Where in the window some marks are."""
        boxes = self.page.locator(selector).evaluate_all(
            "all => all.map(it => it.getBoundingClientRect().toJSON())"
        )
        return [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]
