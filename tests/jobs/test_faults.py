"""Every fault, against real processes."""

import shutil
import signal
from pathlib import Path

import pytest
from sqlalchemy import create_engine, text

import downslope
from tests.jobs.calls import ENDLESS, QUICK, SLOW, ended, events, refusal, submit, under_way, upload
from tests.servers import wait_until

NEVER = 3600


def test_jobs_survive_kill_9_of_the_worker_of_the_api_and_of_everything(fleet, slow_result):
    fleet.settings |= {
        "job_lease_seconds": NEVER,
        "job_concurrency": 1,
    }  # So each restart must find its own jobs.
    api = fleet.api().ready()
    running, waiting = submit(api.client, SLOW), submit(api.client, QUICK)
    under_way(api.client, running)

    (worker,), (fit,) = api.running("--attached"), api.fits()
    worker.kill()
    wait_until(lambda: fit not in api.family())
    wait_until(lambda: api.client.get(running).json()["attempts"] == 2, 120)
    under_way(api.client, running)

    api.family()
    api.process.kill()
    wait_until(lambda: not api.family())  # Nothing is left behind.
    api = fleet.api().ready()
    wait_until(lambda: api.client.get(running).json()["attempts"] == 3, 120)

    api.kill_all()
    client = fleet.api().ready().client
    job = ended(client, running)
    assert (job["attempts"], job["result"]) == (4, slow_result)
    assert ended(client, waiting)["status"] == "succeeded"


@pytest.mark.parametrize("fleet", ["sqlite"], indirect=True)
def test_no_process_outlives_kill_9_of_a_server_with_several(fleet):
    api = fleet.api("--workers", "2").ready()
    wait_until(lambda: fleet.logs().count("startup complete") == 2, 120)
    under_way(api.client, submit(api.client, ENDLESS))
    api.family()
    api.process.kill()
    wait_until(lambda: not api.family(), 60)


def test_another_worker_takes_over_from_one_that_never_returns(fleet, front, slow_result):
    workers = [fleet.worker(job_lease_seconds=3) for _ in range(2)]
    for worker in workers:
        worker.ready()
    under_way(front, location := submit(front, SLOW))
    (frozen,) = [worker for worker in workers if worker.fits()]
    family = frozen.family()
    for process in family:
        process.suspend()
    job = ended(front, location)
    assert (job["attempts"], job["result"]) == (2, slow_result)

    (fit,) = (
        frozen.fits()
    )  # If it does wake, even its result changes nothing, and it is of use again.
    fit.resume()
    late = wait_until(lambda: next(fleet.folder.glob("data/jobs/*.1.result"), None), 120)
    late.write_bytes(b"{}\n{}")  # As if the pause had used up its time limit.
    for process in set(family) - {fit}:
        process.resume()
    next(worker for worker in workers if worker is not frozen).kill_all()
    assert ended(front, submit(front, QUICK))["status"] == "succeeded"
    assert front.get(location).json() == job
    front.delete(location)
    assert not late.exists()


def test_a_job_that_crashes_its_process_fails_alone_and_a_cancelled_one_frees_it(fleet, front):
    worker = fleet.worker(job_attempts=2).ready()
    under_way(front, neighbour := submit(front, ENDLESS))
    spared = set(worker.fits())
    poison = submit(front, ENDLESS)
    for _ in range(2):
        (fit,) = wait_until(lambda: set(worker.fits()) - spared)
        fit.send_signal(signal.SIGKILL)
        spared.add(fit)
    job = ended(front, poison)
    assert (job["status"], job["attempts"]) == ("failed", 2)
    assert "each of 2 tries" in job["error"]["detail"]
    assert under_way(front, neighbour)["attempts"] == 1

    under_way(front, deleted := submit(front, ENDLESS))
    assert front.post(f"{neighbour}/cancel").json()["status"] == "cancelled"
    assert front.delete(deleted).status_code == 204
    wait_until(lambda: not worker.fits())
    assert ended(front, submit(front, QUICK))["status"] == "succeeded"

    under_way(
        front, fatal := submit(front, ENDLESS)
    )  # And one that takes the whole worker with it.
    worker.fits()[0].kill()
    wait_until(lambda: front.get(fatal).json()["attempts"] == 2)
    under_way(front, fatal)
    worker.kill_all()
    fleet.worker(job_attempts=2)  # A crash and a loss count together, so there is no third start.
    error = ended(front, fatal)["error"]
    assert (error["code"], "worker was lost" in error["detail"]) == ("job_crashed", True)


def test_sigterm_finishes_what_it_can_and_an_upgrade_finishes_the_rest(fleet, front, slow_result):
    fleet.settings |= {"job_lease_seconds": NEVER, "job_attempts": 1, "job_concurrency": 1}
    api = fleet.api(drain_seconds=NEVER).ready()
    request = {"dataset": {"id": upload(front), "target": "price"}}
    expected = front.post("/v1/fit", json=request).json()
    first, second, third = (submit(front, body) for body in (SLOW, SLOW, request))
    assert front.delete(f"/v1/datasets/{request['dataset']['id']}").status_code == 204
    under_way(front, first)
    (fit,) = api.fits()
    fit.suspend()  # So that it is still running when the drain begins.
    with api.client.stream("GET", f"{third}/events") as watching:
        for process in api.family():  # As a service manager does.
            process.terminate()
        assert [name for _, name, _ in events(watching)] == ["progress"]
    wait_until(lambda: "Draining" in fleet.logs())
    fit.resume()
    assert api.process.wait(120) == 0
    assert front.get(first).json()["result"] == slow_result
    assert front.get(second).json()["attempts"] == 0

    worker = fleet.worker(drain_seconds=0)
    under_way(front, second)
    worker.family()
    worker.process.terminate()
    assert worker.process.wait(60) == 0
    assert front.get(second).json()["status"] == "queued"
    wait_until(lambda: not worker.family())

    upgraded = (
        shutil.copytree(Path(downslope.__file__).parent, fleet.folder / "next/downslope")
        / "api/jobs/workflow.py"
    )
    marked = "            logger.info('the next version')\n            record = Record.of("
    source = upgraded.read_text().replace("            record = Record.of(", marked)
    upgraded.write_text(
        source.replace("def workflow(", "def renamed(").replace("step()", "renamed_step()")
    )
    fleet.worker(source=fleet.folder / "next")
    job = ended(front, second)
    assert (job["attempts"], job["result"]) == (2, slow_result), (
        "an attempt that was handed back does not count"
    )
    assert ended(front, third)["result"] == expected
    assert "the next version" in fleet.logs()
    assert serializations(fleet) == {"portable_json"}


def serializations(fleet):
    url = fleet.settings.get("database_url", f"sqlite:///{fleet.folder}/data/queue/jobs.sqlite")
    engine, schema = create_engine(url), "dbos." * url.startswith("postgres")
    tables = ("workflow_status", "operation_outputs", "workflow_events")
    with engine.connect() as connection:
        found = set(
            connection.scalars(
                text(" UNION ".join(f"SELECT serialization FROM {schema}{t}" for t in tables))
            )
        )
    engine.dispose()
    return found


@pytest.mark.parametrize("fleet", ["postgres"], indirect=True)
def test_direct_fits_work_while_the_database_is_down_and_jobs_finish_after(
    fleet, postgres, slow_result
):
    def check_outage():
        assert client.post("/v1/fit", json=QUICK).json()["converged"]
        assert upload(client)
        for response in (client.post("/v1/jobs", json=QUICK), client.get("/readyz")):
            assert "database" in refusal(response, 503)
            assert "retry-after" in response.headers
        assert "downslope_database_up 0" in client.get("/metrics").text
        assert not list(fleet.folder.glob("data/jobs/arriving/*"))

    postgres.stop()
    try:
        client = fleet.api(job_concurrency=1).ready().client
        check_outage()
        wait_until(lambda: "The worker is waiting" in fleet.logs(), 60)
    finally:
        postgres.start()
    wait_until(lambda: client.get("/readyz").is_success)
    running, waiting = submit(client, SLOW), submit(client, QUICK)
    under_way(client, running)
    with client.stream("GET", f"{running}/events") as watching:
        postgres.stop()
        try:
            check_outage()
            refusal(client.get(running), 503)
        finally:
            postgres.start()
        *_, (_, name, job) = events(watching)
    assert (name, job["result"]) == ("succeeded", slow_result)
    assert ended(client, waiting)["status"] == "succeeded"
    assert postgres.password[-16:] not in fleet.logs()
    assert job["id"] not in fleet.logs()
