"""Links, snippets and downloads, and users' text in all of them."""

import base64
import csv
import io
import json
import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from downslope.api.app import create_app
from downslope.settings import Settings
from tests.servers import in_thread, wait_until
from tests.web.browser import ENGINE, fragment

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = [MARKUP, "<b>%{y}</b> &amp; $a$", "=1+1 '$(touch x)' \"`\\ é😀"]
KEY = "key-of-the-lecturer"


def table(*names):
    text = io.StringIO()
    rows = [
        [(row * (column + 2)) % 7 + row / 4 for column in range(len(names))] for row in range(1, 13)
    ]
    csv.writer(text).writerows([names, *rows])
    return text.getvalue()


def run_snippets(tab, folder, **environment):
    """The reply that the curl command prints, and the lines that the httpx program does."""
    if not (shutil.which("curl") and shutil.which("sh")):
        pytest.skip("the snippet needs curl and sh")

    def run(*command):
        env = os.environ | {"no_proxy": "*"} | environment
        return subprocess.run(
            command, cwd=folder, env=env, capture_output=True, check=True, text=True
        ).stdout

    reply = json.loads(run("sh", "-c", tab.copied("Copy as curl")))
    return reply, run(sys.executable, "-c", tab.copied("Copy as httpx")).splitlines()


def printed(result):
    return [f"{run['label']} {float(run['cost'])} {run['parameters']}" for run in result["runs"]]


@pytest.mark.parametrize("name", NAMES)
def test_a_column_name_stays_text_on_the_page(tab, name):
    page = tab.open().upload(table(name, f"{name}2"), name=f"{MARKUP}.csv").page
    expect(page.locator("#fit .xtitle")).to_have_text(name)
    expect(page.locator("#fit .ytitle")).to_have_text(f"{name}2")
    expect(page.locator("#contour .ytitle")).to_have_text(name)
    expect(page.locator("#parameters .annotation-text").last).to_have_text(name)
    expect(page.locator("#values tbody th").nth(1)).to_have_text(name)
    expect(page.locator("#table")).to_contain_text(f"{MARKUP}.csv")
    for chart, trace in (("fit", 0), ("parameters", 4)):
        script = """(it, curveNumber) => Plotly.Fx.hover(
            it, [{curveNumber, pointNumber: 1}], it.data[curveNumber].yaxis && "xy2")"""
        page.locator(f"#{chart} .js-plotly-plot").evaluate(script, trace)
        expect(page.locator(f"#{chart} .hovertext")).to_contain_text(name)

    tab.refusals_expected = True
    tab.enter("Start", "1")
    expect(page.locator(".error")).to_contain_text(name)
    assert page.locator("main img, main b").count() == 0


def test_a_column_name_stays_text_on_the_surface_and_in_warnings(tab):
    dataset = {"x": [[1, 2], [2, 4], [3, 6], [4, 8]], "y": [1, 3, 2, 5], "feature_names": NAMES[:2]}
    page = tab.open(fragment(dataset=dataset)).page
    expect(page.locator(".warning").first).to_contain_text(MARKUP)
    assert tab.control("First parameter").locator("option").all_inner_texts() == [
        "intercept",
        *NAMES[:2],
    ]
    if not tab.show_surface():
        pytest.skip("this browser has no WebGL")
    page.locator("#surface canvas").first.wait_for()

    def hover_text():
        page.locator("#surface").hover(position={"x": 250 + len(tries) % 9, "y": 110})
        tries.append(page.wait_for_timeout(100))
        return page.locator("#surface .hovertext").all_text_contents()

    tries = []
    text = wait_until(hover_text, 60)[0]
    assert all(name in text for name in NAMES[:2])
    assert page.locator("main img, main b").count() == 0


def test_snippets_and_downloads_repeat_the_result(tab, tmp_path):
    tab.open().upload(table(*NAMES, "other", "y"))
    tab.page.get_by_role("checkbox", name="other").uncheck()
    result = tab.result()
    assert tab.sent("compare")[-1]["dataset"]["features"] == NAMES
    assert run_snippets(tab, tmp_path) == (result, printed(result))
    assert list(tmp_path.iterdir()) == []
    assert tab.page.locator("main img").count() == 0

    header, *rows = csv.reader(io.StringIO(tab.download("Download history")))
    assert header[5:] == ["parameter intercept"] + [f"parameter {name}" for name in NAMES]
    states = [state for run in result["runs"] for state in run["history"]["parameters"]]
    assert [list(map(float, row[5:])) for row in rows] == states


def test_copying_fills_the_clipboard(new_tab):
    tab = (
        new_tab(permissions=["clipboard-read", "clipboard-write"])
        .open("#preset=ravine")
        .press("Copy link")
    )
    expect(tab.page.locator("#copy-status")).to_contain_text("Copied.")
    assert tab.page.evaluate("navigator.clipboard.readText()") == f"{tab.url}#preset=ravine"


def test_a_link_gives_another_tab_the_same_result(tab, new_tab):
    other = new_tab()

    def check():
        result, link = tab.result(), tab.copied("Copy link")
        tab.page.wait_for_url(link)
        assert other.open(link.removeprefix(tab.url)).result() == result
        tab.settle()

    tab.open("#preset=noise").enter("Learning rate α", 0.033, 0).enter("Ridge (l2)", 0.5).press(
        "Add optimizer"
    )
    tab.control("Cost view").select_option("cost")
    check()
    assert other.control("Cost view").input_value() == "cost"
    tab.press("Rate too high").settle().page.locator(".warning button").last.click()
    check()
    tab.upload(table(*NAMES))
    check()
    expect(other.control("Column to predict")).to_have_value(NAMES[-1])
    expect(tab.page.locator("#copy-status")).to_contain_text("Anyone with this link")


def test_a_damaged_or_forged_link_opens_the_first_example(tab):
    run = {"slot": 0, "method": "batch", "learning_rate": 0.1, "scaling": "none"}
    links = [
        fragment()[:-20],
        "#preset=constructor",
        "#state=bnVsbA",
        fragment(dataset={"id": "../jobs", "target": "y"}),
        fragment(runs=[run | {"method": MARKUP}]),
        fragment(runs=[run | {"slot": "0; background: url(x)"}]),
        fragment(runs=[run, run]),
        fragment(runs=[]),
        fragment(steps=MARKUP),
    ]
    tab.open()
    for link in links:
        tab.press("Ravine").settle().page.evaluate("link => { location.hash = link; }", link)
        expect(tab.page.locator("#notices")).to_contain_text("This link is damaged")
        assert (
            tab.settle().page.locator("[data-preset][aria-pressed=true]").inner_text()
            == "Noisy line"
        )


def test_a_link_carries_no_unknown_field_into_a_request(tab):
    run = {
        "slot": 0,
        "method": "batch",
        "learning_rate": 0.1,
        "scaling": "none",
        "label": MARKUP,
        "epochs": 9,
    }
    tab.open(fragment(runs=[run], key=KEY))
    optimizer = {"method": "batch", "max_steps": 50, "learning_rate": 0.1, "scaling": "none"}
    assert tab.sent("compare")[-1]["optimizers"] == [optimizer]
    assert not any("authorization" in request.headers for request in tab.requests)


def test_a_key_is_asked_for_and_used_but_never_shared(new_tab, serve, tmp_path):
    tab = new_tab(serve(api_keys=KEY))
    tab.refusals_expected = True
    error = tab.open(status="error").page.locator(".error")
    expect(error).to_have_text("This service needs an API key.")
    tab.page.keyboard.type("wrong\n")
    expect(error).to_have_text("The service did not accept that key.")
    with tab.page.expect_response("**/v1/datasets?name=*"):
        tab.page.set_input_files(
            "#file", {"name": "early.csv", "mimeType": "text/csv", "buffer": b"a,b\n1,2\n2,5\n3,6"}
        )
    tab.enter("API key", KEY)
    expect(tab.page.locator("#values")).to_contain_text("intercept")
    expect(tab.page.locator("#table")).to_contain_text("early.csv")
    result = tab.result()
    assert result["parameter_names"] == ["intercept", "a"]
    tab.press("API key").enter("API key", "wrong")
    expect(error).to_have_text("The service did not accept that key.")

    link = tab.copied("Copy link")
    expect(tab.page.locator("#copy-status")).to_contain_text("Only someone with your API key")
    state = base64.urlsafe_b64decode(link.partition("#state=")[2] + "==").decode()
    shared = [
        link,
        state,
        tab.copied("Copy as curl"),
        tab.copied("Copy as httpx"),
        tab.page.content(),
    ]
    assert not any(KEY in text for text in shared + [request.url for request in tab.requests])
    assert tab.page.evaluate("localStorage.length + document.cookie.length") == 0
    assert run_snippets(tab, tmp_path, DOWNSLOPE_API_KEY=KEY) == (result, printed(result))
    assert tab.open(link.removeprefix(tab.url)).result() == result


def test_another_key_or_none_leaves_nothing_of_the_old_one_on_show(new_tab, serve):
    other = "key-of-the-student"
    tab = new_tab(serve(api_keys=f"{KEY},{other}"))
    tab.refusals_expected = True
    tab.open(status="error").enter("API key", KEY)
    expect(tab.page.locator("#position")).to_have_text("step 80 of 80")
    table_id = tab.upload(table("salary", "y")).sent("compare")[-1]["dataset"]["id"]

    tab.press("API key").enter("API key", other)
    expect(tab.page.locator(".error")).to_contain_text("belongs to another API key")
    assert "salary" not in tab.page.content()
    tab.press("Ravine").settle().press("Delete table.csv")
    expect(tab.page.locator(".error")).to_contain_text("Nothing was deleted")
    expect(tab.page.locator("#shelf")).to_be_visible()
    as_owner = {"authorization": f"Bearer {KEY}"}
    assert tab.client.get(f"/v1/datasets/{table_id}", headers=as_owner).status_code == 200
    expect(tab.press("Forget it").page.locator("#shelf")).to_be_hidden()

    tab.press("API key").press("Forget key")
    expect(tab.page.locator(".error")).to_have_text("This service needs an API key.")
    assert other not in tab.page.evaluate("JSON.stringify(sessionStorage)")


def test_a_service_without_keys_is_not_said_to_guard_a_table(tab):
    tab.refusals_expected = True
    tab.open().press("API key").enter("API key", KEY)
    expect(tab.page.locator(".error")).to_contain_text("has no API keys")
    tab.page.evaluate("""sessionStorage.setItem("downslope-key", '"from before a restart"')""")
    tab.open().upload(table("x", "y")).press("Copy link")
    expect(tab.page.locator("#copy-status")).to_contain_text("Anyone with this link")


@pytest.mark.skipif(
    ENGINE == "firefox", reason="Playwright does not see a stock Firefox's downloads"
)
def test_a_download_reaches_the_disk(tab):
    result = tab.open().result()
    tab.page.evaluate("window.reallyDownload = true")
    with tab.page.expect_download() as pending:
        tab.press("Download result")
    assert json.loads(pending.value.path().read_text()) == result


def test_it_works_under_a_sub_path(new_tab, tmp_path):
    """The tab's faults would hold any request that left the sub-path."""
    app = create_app(Settings(data_dir=tmp_path))

    async def behind_a_proxy(scope, receive, send):
        await app(
            scope | {"path": scope.get("path", "").removeprefix("/lesson/one")}, receive, send
        )

    with in_thread(behind_a_proxy) as client:
        client.base_url = client.base_url.join("/lesson/one/")
        tab = new_tab(client).open().upload(table("x", "y"))
        assert tab.url.endswith("/lesson/one/")
        assert tab.result()["parameter_names"] == ["intercept", "x"]
        assert tab.page.get_by_text("API docs").evaluate("it => it.href") == f"{tab.url}docs"
        assert f"{tab.url}v1/compare" in tab.copied("Copy as curl")

        link = tab.copied("Copy link")
        assert link.startswith(f"{tab.url}#state=")
        assert tab.result() == tab.open(link.removeprefix(tab.url)).result()

        assert tab.enter("Steps", 100_000).result()["runs"][2]["steps"] == 100_000
        assert len(tab.sent("jobs")) == 1
        assert f"{tab.url}v1/jobs" in tab.copied("Copy as curl")
        tab.page.close()  # Before its server, from which it may still want its icon.
