"""Long runs go through jobs."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from downslope.api.app import create_app
from downslope.settings import Settings
from tests.servers import in_thread, wait_until
from tests.web.browser import fragment

ADAM = {"slot": 0, "method": "adam", "learning_rate": 0.001, "scaling": "none"}
SGD = ADAM | {"method": "sgd"}
ENDLESS = 10**9


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    """A service that gives direct requests little time and little data."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"), time_limit=0.1, max_direct_work=100)
    with in_thread(create_app(settings)) as client:
        yield client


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

    program = f"import os; os.environ['no_proxy'] = '*'\n{tab.copied('Copy as httpx')}"
    assert "/v1/jobs" in program
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert str(result["runs"][0]["parameters"]) in output


def test_a_link_waits_for_consent_and_its_job_shows_progress_until_cancelled(tab):
    tab.open(fragment(runs=[ADAM], steps=ENDLESS), status="waiting")
    assert tab.sent("jobs") == tab.sent("compare") == []
    expect(tab.press("Run it").page.locator("#job-text")).to_contain_text("of 1,000,000,000")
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
    tab.open(fragment(runs=[ADAM]))
    with tab.page.expect_request("**/v1/jobs/*"):
        tab.enter("Steps", ENDLESS)
    path = job_path(tab)
    wait_until_deleted(tab.open(), path)


def test_a_run_that_meets_the_time_limit_is_finished_as_a_job(new_tab, cramped):
    tab = new_tab(cramped).open(fragment(runs=[ADAM], steps=1))
    (run,) = tab.enter("Steps", 99_000).result()["runs"]
    assert (run["steps"], run["stop_reason"]) == (99_000, "max_steps")
    assert tab.sent("jobs")[-1] == tab.sent("compare")[-1]


def test_data_too_large_for_a_direct_request_are_fitted_as_a_job(new_tab, cramped):
    tab = new_tab(cramped)
    tab.refusals_expected = True
    link = fragment(dataset={"synthetic": {"rows": 200}})
    assert tab.open(link, status="waiting").press("Run it").result()["runs"][0]["steps"] == 50
    expect(tab.page.locator("#landscape .hint")).to_contain_text("too large")
    assert len(tab.figure("cost")["data"][0]["y"]) == 51
