"""The playground in a real Chromium, for the tests and the benchmark."""

import base64
import json
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

DESKTOP = {"width": 1440, "height": 900}
PATIENCE_MS = 60_000
NO_BROWSER = "there is no Chromium or Chrome on PATH"
FLAGS = [
    "--enable-unsafe-swiftshader",  # WebGL for the 3-D surface, on a machine with no graphics card.
    "--process-per-site",  # Tabs that are open together share a process, and so compile Plotly once.
]


def find_chromium():
    names = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launch(path):
    with sync_playwright() as playwright:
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
    return "#state=" + base64.urlsafe_b64encode(json.dumps(state | changes).encode()).decode().rstrip("=")


class Playground:
    """One tab. `faults` collects whatever must never happen in it."""

    def __init__(self, context, client):
        self.client = client
        self.url = str(client.base_url.join("./"))
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.faults, self.requests = [], []
        self.refusals_expected = False
        self.page.on("console", self._on_console)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("dialog", lambda dialog: (self.faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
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
        self.page.bring_to_front()  # Behind another, a tab draws one frame a second, and each click waits for two.
        body = self.page.wait_for_selector("body:not([data-status=busy])")
        assert body.get_attribute("data-status") == status, self.page.locator(".error").all_inner_texts()
        return self

    def control(self, label, run=None):
        within = self.page if run is None else self.card(run)
        return within.get_by_label(label, exact=True)

    def card(self, run):
        return self.page.locator(".run").nth(run)

    def enter(self, label, value, run=None):
        self.control(label, run).fill(str(value))
        self.page.keyboard.press("Enter")
        return self

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        return self

    def upload(self, text, name="table.csv"):
        with self.page.expect_request("**/v1/compare"):
            self.page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": text.encode()})
        return self.settle()

    def sent(self, path):
        """The bodies posted to an endpoint, oldest first."""
        posts = [it for it in self.requests if it.method == "POST" and it.url == f"{self.url}v1/{path}"]
        return [request.post_data_json for request in posts]

    def download(self, button):
        with self.page.expect_download() as pending:
            self.press(button)
        return Path(pending.value.path()).read_text(encoding="utf-8-sig")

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
        """Where in the window a point of a chart with linear axes is, going by the frame that Plotly drew."""
        frame = self.page.locator(f"#{chart} .nsewdrag").first.evaluate("it => it.getBoundingClientRect().toJSON()")
        layout = self.figure(chart)["layout"]
        (left, right), (bottom, top) = layout["xaxis"]["range"], layout["yaxis"]["range"]
        across, down = (x - left) / (right - left), (top - y) / (top - bottom)
        return frame["x"] + across * frame["width"], frame["y"] + down * frame["height"]

    def centres(self, selector):
        """Where in the window some marks are."""
        boxes = self.page.locator(selector).evaluate_all("all => all.map(it => it.getBoundingClientRect().toJSON())")
        return [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]
