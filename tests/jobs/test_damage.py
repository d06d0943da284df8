"""Stored files that were cut short or overwritten, under a running service."""

import json
import os
import tarfile

import pytest

from downslope.fitting import fit as fitting
from tests.jobs.calls import QUICK, ended, events, submit, upload
from tests.jobs.stored_fixture import ARCHIVES, AUTHORIZED, KEY, NEW_ROWS

HARMS = {
    "cut": lambda data: data[:-9],
    "emptied": lambda data: b"",
    "one digit": lambda data: (
        data[:-40] + data[-40:].translate(bytes.maketrans(b"0123456789@", b"1234567891A"))
    ),
}


def harm(path, how):
    data = path.read_bytes()
    assert HARMS[how](data) != data
    path.write_bytes(HARMS[how](data))


def assert_damaged(*problems):
    for problem in problems:
        assert (problem["status"], problem["code"]) == (409, "damaged_in_storage")


@pytest.mark.parametrize("how", HARMS)
def test_a_damaged_table_is_refused_at_every_door_and_can_be_deleted(keyed, how):
    client, data = keyed
    request = {"dataset": {"id": (id := upload(client)), "target": "price"}}
    ended(client, location := submit(client, request))
    assert client.post("/v1/fit", json=request).is_success
    harm(data / f"tables/{id}.table", how)
    posts = [client.post(path, json=request) for path in ("/v1/fit", "/v1/plots/fit", "/v1/jobs")]
    gets = [client.get(path) for path in (f"/v1/datasets/{id}", f"{location}/plots/fit")]
    assert_damaged(*(response.json() for response in posts + gets))
    assert (
        client.delete(f"/v1/datasets/{id}").status_code
        == client.delete(location).status_code
        == 204
    )
    assert not [*data.rglob(f"{id}*"), *data.rglob(f"{location[-32:]}*")]


def test_a_table_that_is_overwritten_during_a_fit_gives_no_parameters(keyed, monkeypatch):
    client, data = keyed
    id, report = upload(client), fitting.report_optimum

    def overwrite(*arguments):
        with (data / f"tables/{id}.table").open("r+b") as file:
            file.seek(-2, os.SEEK_END)
            file.write(b"!")
        return report(*arguments)

    monkeypatch.setattr(fitting, "report_optimum", overwrite)
    assert_damaged(client.post("/v1/fit", json={"dataset": {"id": id, "target": "price"}}).json())


@pytest.mark.parametrize("how", HARMS)
def test_a_damaged_result_is_never_served_and_can_be_deleted(keyed, how):
    client, data = keyed
    ended(client, location := submit(client, QUICK))
    (path,) = data.glob(f"jobs/{location[-32:]}*.result")
    model, reply = path.read_bytes().split(b"\n")
    path.write_bytes(HARMS[how](model) + b"\n" + reply)
    assert_damaged(client.post(f"{location}/predict", json={"x": [1]}).json())
    path.write_bytes(model + b"\n" + (reply[:-9] if how == "cut" else reply.replace(b"1", b"2", 1)))
    with client.stream("GET", f"{location}/events") as response:
        ((_, name, problem),) = events(response)
    assert name == "gone"
    assert_damaged(
        problem, client.get(location).json(), client.get(f"{location}/plots/cost").json()
    )
    assert client.delete(location).status_code == 204
    assert not path.exists()


def test_a_job_with_a_damaged_request_fails_and_gives_no_other_answer(idle, serve, tmp_path):
    location = submit(idle(), QUICK)
    harm(next(tmp_path.glob("data/jobs/*.request")), "one digit")
    assert_damaged(ended(serve(), location)["error"])


def test_format_1_has_no_checksums_and_is_checked_as_far_as_it_can_be(idle, tmp_path):
    with tarfile.open(ARCHIVES / "0.1.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    then = json.loads((tmp_path / "answers.json").read_text())
    client = idle(api_keys=KEY)
    client.headers.update(AUTHORIZED)
    job, table = f"/v1/jobs/{then['finished']['id']}", f"/v1/datasets/{then['table']['id']}"
    assert client.post("/v1/fit", json=then["request"]).is_success
    harm(next(tmp_path.glob("data/tables/*")), "one digit")
    harm(result := next(tmp_path.glob("data/jobs/*.result")), "cut")
    assert_damaged(client.post("/v1/fit", json=then["request"]).json(), client.get(job).json())
    result.write_bytes(result.read_bytes()[:50])
    assert_damaged(client.post(f"{job}/predict", json=NEW_ROWS).json())
    assert client.delete(job).status_code == client.delete(table).status_code == 204
