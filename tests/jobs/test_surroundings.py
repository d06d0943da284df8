"""What is taken away from under a running service."""

import shutil
import sqlite3

import pytest

from tests.jobs.calls import ENDLESS, QUICK, ended, submit, under_way
from tests.jobs.test_operations import samples
from tests.servers import wait_until


def codes(client):
    responses = client.get("/readyz"), client.post("/v1/jobs", json=QUICK)
    assert client.post("/v1/fit", json=QUICK).is_success
    assert samples(client)["downslope_database_up",] == 0
    return {(response.status_code, response.json()["code"]) for response in responses}


@pytest.mark.parametrize("fleet", ["sqlite"], indirect=True)
def test_the_service_outlives_its_temporary_files_and_names_the_loss_of_its_data(fleet):
    api = fleet.api(job_attempts=1).ready()
    client = api.client
    data = fleet.folder / "data"
    under_way(client, endless := submit(client, ENDLESS))
    for folder in {path for path in fleet.folder.iterdir() if path.is_dir()} - {data}:
        shutil.rmtree(folder)
    assert samples(client)["downslope_jobs_running",] == 1
    assert client.post("/v1/fit", json=QUICK).is_success
    assert ended(client, submit(client, QUICK))["status"] == "succeeded"
    under_way(client, endless)
    assert client.get("/readyz").is_success
    seen = samples(client)
    assert (
        seen["downslope_solve_seconds_count", "direct"]
        == seen["downslope_solve_seconds_count", "job"]
        == 1
    )

    client.post(f"{endless}/cancel")
    shutil.copytree(
        data, fleet.folder / "backup", ignore=shutil.ignore_patterns("*.checkpoint", "partial")
    )
    shutil.rmtree(data)
    assert codes(client) == {(503, "database_lost")}
    assert client.get(endless).json()["code"] == "database_lost"
    (fleet.folder / "backup").rename(data)
    wait_until(lambda: client.get("/readyz").is_success)
    assert client.get(endless).json()["status"] == "cancelled"
    assert ended(client, submit(client, QUICK))["status"] == "succeeded"

    api.family()  # After its restarts, the worker still ends with the service.
    api.process.kill()
    wait_until(lambda: not api.family())


def test_an_old_sqlite_is_named(idle, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert codes(idle()) == {(503, "sqlite_too_old")}


def test_a_damaged_database_is_named(idle, tmp_path):
    (tmp_path / "data/queue").mkdir(parents=True)
    (tmp_path / "data/queue/jobs.sqlite").write_bytes(b"overwritten" * 1000)
    assert codes(idle()) == {(503, "database_lost")}
