"""Accepting, finding and removing jobs, with no worker to run them."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from downslope.api.jobs import upkeep
from downslope.api.jobs.service import JobService
from downslope.api.workspace import Workspace
from downslope.settings import Settings
from tests.jobs.calls import QUICK, events, refusal, stepping, submit, upload
from tests.servers import wait_until


def stored(folder):
    return sorted(path.suffix for path in (folder / "data/jobs").rglob("*") if path.is_file())


def test_a_job_is_on_disk_when_it_is_accepted_and_gone_when_it_is_deleted(idle, tmp_path):
    client = idle()
    response = client.post("/v1/jobs", json={"dataset": {"id": upload(client), "target": "price"}})
    job, location = response.json(), response.headers["location"]
    assert (response.status_code, location) == (202, f"/v1/jobs/{job['id']}")
    assert (job["status"], job["progress"], job["attempts"]) == ("queued", None, 0)
    assert stored(tmp_path) == [".request", ".table"]
    assert idle().get(location).json() == job
    assert "queued" in refusal(client.get(f"{location}/plots/cost"), 409)
    with client.stream("GET", f"{location}/events") as watching:
        stream = events(watching)
        assert next(stream) == (0, "progress", job)
        assert client.delete(location).status_code == 204
        assert [(name, data["status"]) for _, name, data in stream][-1] in [
            ("gone", 404),
            ("cancelled", "cancelled"),
        ]
    assert stored(tmp_path) == []
    refusal(client.get(location), 404)


@pytest.mark.parametrize(
    "request_",
    [
        {"dataset": {"x": [1, 2], "y": [1]}},
        {**QUICK, "optimizer": {"lr": 0.1}},
        {**QUICK, "optimizer": {"initial_parameters": [1, 2, 3]}},
        {**QUICK, "predict": {"x": [[1, 2]]}},
        {"dataset": {"id": "0" * 32, "target": "y"}},
        {"dataset": {"synthetic": {"rows": 10**9}}},
        [],
    ],
)
def test_a_bad_request_is_refused_as_a_direct_one_is(shared_idle, request_):
    client, before = shared_idle[0], stored(shared_idle[1])
    response, direct = client.post("/v1/jobs", json=request_), client.post("/v1/fit", json=request_)
    assert response.is_client_error
    assert (response.status_code, response.json()) == (direct.status_code, direct.json())
    assert stored(shared_idle[1]) == before


def test_an_unknown_id_is_a_404_everywhere(shared_idle):
    client, _ = shared_idle
    for id in ("0" * 32, "%00", "é" * 500):
        for context in (
            "GET ",
            "GET /events",
            "GET /plots/cost",
            "POST /cancel",
            "POST /predict",
            "DELETE ",
        ):
            method, path = context.split(" ")
            assert "no job" in refusal(
                client.request(method, f"/v1/jobs/{id}{path}", json={"x": [1]}), 404
            )


def test_odd_headers_do_no_harm(shared_idle):
    client, _ = shared_idle
    for prefer in ("wait=-1", "wait=nan", "wait=", "wait=0", "return=minimal", b"wait=\xb2"):
        location = submit(client, QUICK, Prefer=prefer)
    client.post(f"{location}/cancel")
    assert (
        client.get(location, headers={"Prefer": "wait=" + "9" * 5000}).json()["status"]
        == "cancelled"
    )
    assert submit(client, QUICK, **{"Idempotency-Key": b"\xff\xfe"})
    for bare, quoted in (('a"\\', r'"a\"\\"'), ("k" * 255, f'"{"k" * 255}"')):
        assert (
            len({submit(client, QUICK, **{"Idempotency-Key": key}) for key in (bare, quoted)}) == 1
        )
    for key in ("", '""', "k" * 256):
        assert "idempotency-key" in refusal(
            client.post("/v1/jobs", json=QUICK, headers={"Idempotency-Key": key}), 422
        )


def test_a_repeated_key_gives_the_same_job_and_refuses_another_body(idle, tmp_path):
    client, key = idle(), {"Idempotency-Key": "1"}
    request = {"dataset": {"id": upload(client), "target": "price"}, "model": {"l2": 1}}
    location = submit(client, request, **key)
    client.delete(f"/v1/datasets/{request['dataset']['id']}")
    respelled = json.dumps(dict(reversed(request.items())), indent=2)
    again = client.post(
        "/v1/jobs", content=respelled, headers=key | {"Content-Type": "application/json"}
    )
    assert again.headers["location"] == location
    assert submit(client, request, **{"Idempotency-Key": '"1"'}) == location
    assert "Idempotency-Key" in refusal(client.post("/v1/jobs", json=QUICK, headers=key), 422)
    assert stored(tmp_path) == [".request", ".table"]
    assert submit(idle(data_dir=tmp_path / "other"), QUICK, **key) != location, (
        "the key alone gives the id away"
    )


def test_of_requests_that_race_under_one_key_exactly_one_body_wins(fleet, serve):
    replicas = [serve(**fleet.settings, embedded_worker=False) for _ in range(2)]
    for replica in (
        replicas
    ):  # FastAPI builds its routes at first use, under a warning filter that threads share.
        refusal(replica.post("/v1/jobs", headers={"Idempotency-Key": ""}), 422)
    bodies = [stepping(1 + index // 2 % 2) for index in range(12)]

    def post(index):
        return replicas[index % 2].post(
            "/v1/jobs", json=bodies[index], headers={"Idempotency-Key": "race"}
        )

    with ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(post, range(12)))
    (kept,) = (fleet.folder / "data/jobs").glob("*.request")
    winner = json.loads(kept.read_bytes())
    assert [response.status_code for response in responses] == [
        202 if body == winner else 422 for body in bodies
    ]
    assert {response.json()["id"] for response in responses if response.is_success} == {
        kept.name[:32]
    }


def test_a_full_queue_refuses_only_new_jobs_until_there_is_room(idle, tmp_path):
    client, key = idle(max_queued_jobs=2), {"Idempotency-Key": "first"}
    first, _ = submit(client, QUICK, **key), submit(client, QUICK)
    full = client.post("/v1/jobs", json=QUICK)
    assert "queue is full" in refusal(full, 503)
    assert int(full.headers["retry-after"]) > 0
    assert stored(tmp_path) == [".request"] * 2
    assert submit(client, QUICK, **key) == first
    assert [client.post(f"{first}/cancel").json()["status"] for _ in range(2)] == ["cancelled"] * 2
    assert submit(client, QUICK)


def test_the_quota_covers_requests_and_not_the_queue_itself(idle, tmp_path):
    client = idle(storage_quota_bytes=2000)
    assert client.get("/readyz").is_success
    submit(client, QUICK)
    large = {"dataset": {"x": list(range(500)), "y": list(range(500))}}
    assert "quota" in refusal(client.post("/v1/jobs", json=large), 507)
    assert stored(tmp_path) == [".request"]


def test_watchers_are_bounded_and_give_their_places_back(idle):
    client = idle(max_job_watchers=1)
    location = submit(client, QUICK)

    def status_of_a_stream():
        with client.stream("GET", f"{location}/events") as response:
            return response.status_code

    with client.stream("GET", f"{location}/events"):
        assert status_of_a_stream() == 503
        assert client.get(location, headers={"Prefer": "wait=60"}).json()["status"] == "queued"
    assert wait_until(lambda: status_of_a_stream() == 200)


def test_a_foreign_page_cannot_change_jobs(shared_idle):
    client, foreign = shared_idle[0], {"Origin": "https://elsewhere.example"}
    location = submit(client, QUICK)
    for method, path in (
        ("POST", "/v1/jobs"),
        ("POST", f"{location}/cancel"),
        ("DELETE", location),
    ):
        refusal(client.request(method, path, json=QUICK, headers=foreign), 403)
    assert client.get(location).json()["status"] == "queued"


def test_upkeep_removes_only_old_requests_that_never_reached_the_queue(tmp_path):
    workspace = Workspace(Settings(data_dir=tmp_path / "data"))
    service, body = JobService(workspace), bytearray(json.dumps(QUICK).encode())
    lost, unsettled, fresh = (
        service.prepare(digit * 32, body, workspace.context()) for digit in "123"
    )
    with closing(service.queue):
        service.queue.enqueue("2" * 32, None, unsettled)
        for ticket in (lost, unsettled):
            os.utime(tmp_path / "data/jobs/arriving" / ticket.stem, (0, 0))
        upkeep.remove_stranded(service.queue, service.store)
    assert {path.stem for path in (tmp_path / "data/jobs").glob("*.request")} == {
        unsettled.stem,
        fresh.stem,
    }
    assert service.store.stranded(-1) == [("3" * 32, fresh.stem)]
