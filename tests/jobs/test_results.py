"""Jobs that run, on one service with its own worker."""

import asyncio
import io
from itertools import islice

import httpx
import pytest
from PIL import Image

from downslope.api.app import create_app
from downslope.schemas.jobs import Job, JobEvent
from downslope.schemas.replies import ModelPredictions
from downslope.settings import Settings
from tests.jobs.calls import (
    ENDLESS,
    QUICK,
    ended,
    events,
    refusal,
    stepping,
    submit,
    under_way,
    upload,
)

RECORDS = [
    {"size": size, "kind": "ab"[size % 2], "cost": 3 * size + size % 2 + size % 3}
    for size in range(2, 12)
]
NEW = {"records": [{"size": 20, "kind": "b"}, {"size": 0.5, "kind": "a"}]}
POLYNOMIAL = {"dataset": {"records": RECORDS, "target": "cost"}, "model": {"degree": 2}}
RACE = {
    **POLYNOMIAL,
    "optimizers": [{"max_steps": 5}, {"method": "sgd", "epochs": 3}, {"method": "normal_equation"}],
}
WIDE = {"dataset": {"synthetic": {"rows": 3000, "features": 150}}, "history": {"max_points": 3}}
DIVERGING = {**QUICK, "optimizer": {"learning_rate": 10}}


@pytest.mark.parametrize("request_", [QUICK, POLYNOMIAL, RACE, WIDE, DIVERGING, stepping(500)])
def test_the_result_equals_the_direct_one(client, request_):
    kind = "compare" if "optimizers" in request_ else "fit"
    job = ended(client, submit(client, request_))
    assert (job["status"], job["kind"], job["attempts"]) == ("succeeded", kind, 1)
    assert job["result"] == client.post(f"/v1/{kind}", json=request_).json()
    assert type(Job.model_validate(job).root.result).__name__.lower() == f"{kind}response"
    assert job["created_at"] <= job["finished_at"]
    run = job["result"].get("runs", [job["result"]])[job["progress"]["run"]]
    assert (job["progress"]["step"], job["progress"]["cost"]) == (run["steps"], run["cost"])


def test_prefer_wait_gives_a_quick_result_in_one_call_and_gives_up_on_a_slow_one(client):
    quick = client.post("/v1/jobs", json=QUICK, headers={"Prefer": "respond-async, wait=60"})
    assert (quick.status_code, quick.json()["result"]["converged"]) == (200, True)
    assert client.get(quick.headers["location"]).json() == quick.json()
    slow = submit(client, ENDLESS, Prefer="wait=1")
    assert client.delete(slow).status_code == 204


def test_events_follow_a_job_resume_and_end(client):
    location = submit(client, ENDLESS)
    under_way(client, location)
    with client.stream("GET", f"{location}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        first = list(islice(events(response), 2))
    with client.stream(
        "GET", f"{location}/events", headers={"Last-Event-ID": str(first[-1][0])}
    ) as response:
        stream = events(response)
        seen = [*first, next(stream)]
        client.post(f"{location}/cancel")
        *more, (last_id, name, job) = stream
    ids, steps = (
        [id for id, _, _ in seen + more],
        [job["progress"]["step"] for _, _, job in seen + more],
    )
    assert [*ids, last_id] == sorted({*ids, last_id})
    assert steps == sorted(set(steps))
    assert seen[0][2]["progress"].keys() == {
        "run",
        "step",
        "max_steps",
        "cost",
        "relative_cost_gap",
    }
    assert (
        JobEvent.model_validate(
            {"id": str(last_id), "event": name, "data": job}
        ).root.data.root.kind
        == "fit"
    )
    assert (name, job["status"], job["progress"]["step"] >= steps[-1]) == (
        "cancelled",
        "cancelled",
        True,
    )
    assert (
        client.get(f"{location}/events", headers={"Last-Event-ID": str(last_id)}).status_code == 204
    )


def test_a_late_watcher_gets_the_final_event_and_a_late_cancel_changes_nothing(client):
    job = ended(client, location := submit(client, QUICK))
    assert client.post(f"{location}/cancel").json() == job
    with client.stream(
        "GET", f"{location}/events", headers={"Last-Event-ID": "nonsense"}
    ) as response:
        assert [event[1:] for event in events(response)] == [("succeeded", job)]


def test_a_fault_that_only_the_data_reveal_fails_the_job_with_the_direct_error(client):
    request = {"dataset": {"x": [1, 2, 3], "y": [1e200, -1e200, 1e200]}}
    job = ended(client, location := submit(client, request))
    assert (job["status"], "result" in job) == ("failed", False)
    assert Job.model_validate(job).root.error.status == 422
    assert job["error"] == client.post("/v1/fit", json=request).json()
    assert "failed" in refusal(client.post(f"{location}/predict", json={"x": [1]}), 409)


def test_predictions_equal_the_direct_ones(client):
    ended(client, fit := submit(client, POLYNOMIAL))
    direct = client.post("/v1/fit", json=POLYNOMIAL | {"predict": NEW}).json()
    assert client.post(f"{fit}/predict", json=NEW).json() == direct["predictions"]
    ended(client, race := submit(client, RACE))
    direct = client.post("/v1/compare", json=RACE | {"predict": NEW}).json()
    assert client.post(f"{race}/predict", json=NEW).json()["runs"] == [
        {"label": run["label"], "optimizer": run["predictions"]["optimizer"]}
        for run in direct["runs"]
    ]
    assert ModelPredictions.model_validate_json(
        client.post(f"{race}/predict", json=NEW).content
    ).closed_form.shape == (2,)
    wrong = client.post(f"{fit}/predict", json={"records": [{"size": 1, "kind": "c"}]})
    assert (wrong.status_code, wrong.json()["errors"][0]["pointer"]) == (422, "/records/0/kind")


def test_a_job_is_drawn_like_its_request_even_when_its_table_is_gone(client):
    id = upload(client)
    request = {
        "dataset": {"id": id, "target": "price", "features": ["area"]},
        "history": {"max_points": 30},
    }
    direct = client.post("/v1/plots/fit?width=400", json=request)
    ended(client, location := submit(client, request))
    assert client.delete(f"/v1/datasets/{id}").status_code == 204
    drawn = client.get(f"{location}/plots/fit?width=400")
    assert Image.open(io.BytesIO(drawn.content)).width == 400
    assert drawn.content == direct.content
    assert "kind" in refusal(client.get(f"{location}/plots/pie"), 422)


def test_jobs_have_their_own_limits_and_direct_requests_point_to_them(serve, tmp_path):
    client = serve(
        time_limit=0.05, job_time_limit=0.5, max_direct_work=1000, storage_quota_bytes=100_000
    )
    wide = {"dataset": {"synthetic": {"rows": 100, "features": 5}}}
    assert "/v1/jobs" in refusal(client.post("/v1/fit", json=wide), 422)
    assert ended(client, submit(client, wide))["result"]["converged"]
    assert "/v1/jobs" in client.post("/v1/fit", json=ENDLESS).json()["warnings"][0]["message"]
    assert ended(client, submit(client, ENDLESS))["result"]["stop_reason"] == "time_limit"

    long_history = stepping(5000) | {
        "history": {"every": 1},
        "optimizer": {"learning_rate": 0.001, "max_steps": 5000},
    }
    assert ended(client, submit(client, long_history))["error"]["status"] == 507
    for path in (tmp_path / "data/jobs").glob("*.result"):
        path.unlink()
        location = f"/v1/jobs/{path.name[:32]}"
        assert "DOWNSLOPE_DATA_DIR" in refusal(client.get(location), 409)
        assert client.delete(location).status_code == 204


def test_an_embedded_app_needs_no_lifespan_and_lives_beside_others(client, tmp_path):
    app = create_app(Settings(data_dir=tmp_path / "odd ?name%20#"))
    assert not list(tmp_path.iterdir())

    async def post():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://app"
        ) as embedded:
            return await embedded.post("/v1/jobs", json=QUICK, headers={"Prefer": "wait=60"})

    try:
        response = asyncio.run(post())
    finally:
        app.state.jobs.close()
    assert response.json()["result"] == ended(client, submit(client, QUICK))["result"]
    assert client.get(response.headers["location"]).status_code == 404
    assert [path.name for path in tmp_path.iterdir()] == ["odd ?name%20#"]
