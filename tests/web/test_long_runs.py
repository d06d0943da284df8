"""Long runs go through jobs."""

import pytest
from playwright.sync_api import expect

from tests.servers import wait_until
from tests.web.browser import fragment
from tests.web.test_sharing import KEY, printed, run_snippets

ADAM = {"slot": 0, "method": "adam", "learning_rate": 0.001, "scaling": "none"}
SGD = ADAM | {"method": "sgd"}
ENDLESS = 10**12
WHILE_OFFLINE = """(url, options, send) => {
    if (!window.offline) return send(url, options);
    (window.refused ??= []).push(url);
    return Promise.reject(new TypeError());
}"""


def job_path(tab):
    return next(it.url for it in reversed(tab.requests) if it.url.startswith(f"{tab.url}v1/jobs/"))


def wait_until_deleted(tab, path):
    def is_gone():
        tab.page.wait_for_timeout(20)
        return tab.client.get(path).status_code == 404

    assert wait_until(is_gone, 60)


def test_a_long_run_is_a_job_with_the_direct_result(tab):
    result = tab.open(fragment(runs=[SGD])).enter("Steps", 200_000).result()
    (request,) = tab.sent("jobs")
    assert result == tab.client.post("/v1/compare", json=request).json()
    assert len(tab.sent("compare")) == 1
    wait_until_deleted(tab, job_path(tab))


def test_the_snippets_of_a_long_run_wait_for_its_numbers_and_delete_its_job(
    new_tab, serve, tmp_path
):
    tab = new_tab(serve(api_keys=KEY))
    tab.refusals_expected = True
    tab.open(fragment(runs=[SGD]), "error").enter("API key", KEY)
    expect(tab.page.locator("#position")).to_have_text("step 50 of 50")
    result = tab.enter("Steps", 200_000).result()
    assert "/v1/jobs" in tab.copied("Copy as curl")
    assert "/v1/jobs" in tab.copied("Copy as httpx")
    job, lines = run_snippets(tab, tmp_path, DOWNSLOPE_API_KEY=KEY)
    assert (job["result"], lines) == (result, printed(result))
    assert (
        tab.client.get("/v1/jobs", headers={"authorization": f"Bearer {KEY}"}).json()["items"] == []
    )


def test_a_job_outlasts_a_lost_answer_and_an_outage(tab):
    tab.open(fragment(runs=[SGD])).intercept("""async (url, options, send) => {
        const response = await send(url, options);
        (window.ids ??= []).push((await response.clone().json().catch(() => ({}))).id);
        if (ids.length === 1 || (ids.length > 2 && !window.online)) throw new TypeError();
        return response;
    }""")
    tab.enter("Steps", 200_000).page.wait_for_function("() => window.ids?.length > 3")
    expect(tab.page.locator("#job-text")).to_contain_text("does not answer")
    tab.page.evaluate("window.online = true")
    assert tab.result()["runs"][0]["steps"] == 200_000
    assert len(set(tab.page.evaluate("ids")) - {None}) == 1
    wait_until_deleted(tab, job_path(tab))


def test_a_job_cancelled_during_an_outage_is_stopped_after_it(tab):
    tab.open(fragment(runs=[ADAM]))
    tab.intercept(WHILE_OFFLINE)
    with tab.page.expect_request("**/v1/jobs/*"):
        tab.enter("Steps", ENDLESS)
    tab.page.evaluate("window.offline = true")
    tab.press("Cancel").settle("waiting").page.evaluate("window.offline = false")
    wait_until_deleted(tab, job_path(tab))


@pytest.mark.parametrize("steps", [12, 200_000])
def test_a_busy_service_is_asked_again_when_it_says(tab, steps):
    tab.open(fragment(runs=[SGD])).intercept("""(url, options, send) => {
        if ((window.times ??= []).push(performance.now()) > 1) return send(url, options);
        return new Response("", { status: 503, headers: { "Retry-After": "2" } });
    }""")
    assert tab.enter("Steps", steps).result()["runs"][0]["steps"] == steps
    assert tab.page.evaluate("times[1] - times[0]") > 1900


def test_progress_only_rises_while_runs_take_turns(tab):
    turns = [(2, 10), (0, 30), (2, 20), (1, 10), (0, 60), (0, 50), (1, 40)]
    tab.open(fragment(runs=[ADAM | {"slot": slot} for slot in range(3)]))
    tab.page.evaluate("turns => Object.assign(window, { turns, shown: [] })", turns)
    tab.intercept("""async (url, { method, signal }) => {
        if (method === "GET") shown.push(document.getElementById("job-progress").value);
        if (!turns.length && signal) await new Promise((_, reject) => (signal.onabort = reject));
        const [run, percent] = turns.shift() ?? [];
        const progress = { run, step: 1e4 * percent, max_steps: 1e6 };
        return Response.json({ id: "a", status: "running", progress });
    }""")
    tab.enter("Steps", 10**6).page.wait_for_function("() => shown.length === 7")
    assert tab.page.evaluate("shown") == pytest.approx(
        [done / 300 for done in (10, 40, 50, 60, 90, 90, 120)]
    )
    tab.press("Cancel").settle("waiting")


def test_a_link_waits_for_consent_and_its_job_shows_progress_until_cancelled(tab):
    tab.open(fragment(runs=[ADAM], steps=ENDLESS), status="waiting")
    assert tab.sent("jobs") == tab.sent("compare") == []
    expect(tab.press("Run it").page.locator("#job-text")).to_contain_text("of 1,000,000,000,000")
    assert 0 < tab.page.get_by_role("progressbar").evaluate("it => it.value") < 1
    path = job_path(tab)
    assert tab.client.get(path).json()["status"] == "running"
    tab.press("Cancel").settle("waiting")
    wait_until_deleted(tab, path)
    assert len(tab.sent("jobs")) == 1


def test_a_newer_change_stops_the_job(tab):
    tab.open(fragment(runs=[ADAM]))
    with tab.page.expect_request("**/v1/jobs/*"):
        tab.enter("Steps", ENDLESS)
    assert tab.enter("Steps", 20).result()["runs"][0]["steps"] == 20
    expect(tab.page.locator("#job")).to_be_hidden()
    wait_until_deleted(tab, job_path(tab))


def test_leaving_the_page_stops_the_job(tab):
    tab.refusals_expected = True  # The next page makes sure, and finds the job gone.
    tab.open(fragment(runs=[ADAM]))
    with tab.page.expect_request("**/v1/jobs/*"):
        tab.enter("Steps", ENDLESS)
    path = job_path(tab)
    wait_until_deleted(tab.open(), path)


def test_a_run_that_meets_the_time_limit_is_finished_as_a_job(tab):
    """The limit is played, since a real one would depend on the machine's speed."""
    tab.open(fragment(runs=[ADAM])).intercept("""async (url, options, send) => {
        const response = await send(url, options);
        if (!url.endsWith("compare")) return response;
        const reply = await response.json();
        const runs = [{ ...reply.runs[0], steps: 7, stop_reason: "time_limit" }];
        return Response.json({ ...reply, runs });
    }""")
    (run,) = tab.enter("Steps", 900).result()["runs"]
    assert (run["steps"], run["stop_reason"]) == (900, "max_steps")
    assert tab.sent("jobs")[-1] == tab.sent("compare")[-1]


def test_data_too_large_for_a_direct_request_are_fitted_as_a_job(new_tab, serve):
    tab = new_tab(serve(max_direct_work=100))
    tab.refusals_expected = True
    link = fragment(dataset={"synthetic": {"rows": 200}})
    assert tab.open(link, status="waiting").press("Run it").result()["runs"][0]["steps"] == 50
    expect(tab.page.locator("#landscape .hint")).to_contain_text("too large")
    assert len(tab.figure("cost")["data"][0]["y"]) == 51


def test_a_job_that_a_reload_could_not_stop_is_picked_up_or_deleted(tab):
    def leave_running():
        with tab.page.expect_request("**/v1/jobs/*"):
            tab.enter("Steps", ENDLESS)
        tab.intercept("() => Promise.reject(new TypeError())")
        expect(tab.page.locator("#job-text")).to_contain_text("does not answer")
        return job_path(tab)

    tab.open(fragment(runs=[ADAM]))
    path = leave_running()
    tab.page.reload()
    expect(tab.page.locator("#job-text")).to_contain_text("of 1,000,000,000,000")
    assert (tab.sent("jobs"), job_path(tab)) == ([], path)
    wait_until_deleted(tab.press("Cancel"), path)

    tab.open(fragment(runs=[ADAM]))
    path = leave_running()
    wait_until_deleted(tab.open(), path)


def test_a_long_run_started_during_an_outage_is_drawn_after_it(tab):
    tab.open(fragment(runs=[SGD])).intercept(WHILE_OFFLINE).page.evaluate("window.offline = true")
    tab.enter("Steps", 200_000).enter("Ridge (l2)", 0.5)  # The ridge needs a new landscape.
    expect(tab.page.locator("#job-text")).to_contain_text("does not answer")
    tab.page.wait_for_function("() => window.refused.some((url) => url.endsWith('landscape'))")
    tab.page.evaluate("window.offline = false")
    assert tab.result()["runs"][0]["steps"] == 200_000


def test_choosing_other_parameters_leaves_the_job_running(tab):
    dataset = {"synthetic": {"rows": 20, "features": 3}}
    tab.open(fragment(dataset=dataset, runs=[SGD])).intercept("""async (url, options, send) => {
        const response = await send(url, options);
        if (window.mayEnd || !url.includes("/jobs") || options.method === "DELETE") return response;
        return Response.json({ id: (await response.json()).id, status: "queued" });
    }""")
    expect(tab.enter("Steps", 200_000).page.locator("#job")).to_be_visible()
    tab.control("First parameter").select_option(label="intercept")
    tab.control("Second parameter").select_option(label="x3")
    tab.page.evaluate("window.mayEnd = true")
    layout = tab.settle().figure("contour")["layout"]
    assert [layout[axis]["title"]["text"] for axis in ("xaxis", "yaxis")] == ["intercept", "x3"]
    assert len(tab.sent("jobs")) == 1
