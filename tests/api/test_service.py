import asyncio
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from downslope.api.app import create_app
from downslope.control import CancelledError
from downslope.fitting import fit as fitting
from downslope.settings import Settings
from tests.servers import in_thread, raw_post, wait_until

LINE = {"dataset": {"x": [1, 2, 3], "y": [3, 5, 7.5]}}
ENDLESS = LINE | {"optimizer": {"method": "adam", "learning_rate": 0.1, "max_steps": 10**12}}


@pytest.fixture
def held(monkeypatch):
    """Makes runs wait, once they have started, until the event is set."""
    started, release, descend = [], threading.Event(), fitting.descend

    def slow(*arguments):
        started.append(1)
        release.wait(30)
        return descend(*arguments)

    monkeypatch.setattr(fitting, "descend", slow)
    yield started, release
    release.set()


def test_the_time_limit_returns_the_run_so_far(serve):
    reply = (
        serve(time_limit=0.05)
        .post(
            "/v1/fit", json=ENDLESS | {"optimizer": ENDLESS["optimizer"] | {"learning_rate": 1e-9}}
        )
        .json()
    )
    assert (reply["stop_reason"], reply["history"]["step"][-1]) == ("time_limit", reply["steps"])
    assert "/v1/jobs" in reply["warnings"][0]["message"]


def test_the_time_limit_leaves_every_run_of_a_comparison_its_share(serve):
    optimizers = [
        ENDLESS["optimizer"],
        ENDLESS["optimizer"] | {"method": "sgd"},
        {"method": "batch"},
    ]
    reply = serve(time_limit=0.5).post("/v1/compare", json=LINE | {"optimizers": optimizers}).json()
    assert [run["stop_reason"] for run in reply["runs"]] == [
        "time_limit",
        "time_limit",
        "relative_cost_gap",
    ]


def test_a_fit_stops_when_its_client_leaves(serve, monkeypatch):
    events, descend = [], fitting.descend

    def watched(*arguments):
        events.append("started")
        with pytest.raises(CancelledError) as cancelled:
            descend(*arguments)
        events.append("cancelled")
        raise cancelled.value

    monkeypatch.setattr(fitting, "descend", watched)
    with raw_post(serve(time_limit=100), json.dumps(ENDLESS).encode()):
        wait_until(lambda: events)
    assert wait_until(lambda: events[1:]) == ["cancelled"]


@pytest.mark.parametrize(
    "limits",
    [
        {"concurrency": 1, "max_wait_seconds": 0.1},
        {"memory_budget_bytes": 6 * 2**20, "max_wait_seconds": 0.1},
    ],
)
def test_a_busy_service_says_when_to_return_and_stays_alive(serve, held, limits):
    client, (started, release) = serve(**limits), held
    short = LINE | {
        "optimizer": {"max_steps": 10}
    }  # A longer run would reserve more than this whole budget.
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/v1/fit", json=short)
        wait_until(lambda: started)
        refused, alive = client.post("/v1/fit", json=short), client.get("/healthz")
        release.set()
    assert (refused.status_code, alive.status_code, first.result().status_code) == (503, 200, 200)
    assert int(refused.headers["retry-after"]) > 0
    assert client.post("/v1/fit", json=short).status_code == 200


def test_a_stalled_body_gives_up_its_place(serve):
    client = serve(stall_seconds=0.1, concurrency=1)
    with raw_post(client, b"{", declared=50) as connection:
        assert b" 408 " in connection.recv(100)
    assert client.post("/v1/fit", json=LINE).status_code == 200


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [
        ("http://localhost:5173", True),
        ("https://app.example", True),
        ("http://localhost.example", False),
        ("null", False),
    ],
)
def test_cors_admits_localhost_and_the_origins_listed(serve, origin, allowed):
    client = serve(cors_origins="https://app.example, https://other.example")
    asked = {
        "origin": origin,
        "access-control-request-method": "POST",
        "access-control-request-headers": "content-type",
    }
    for response in (
        client.options("/v1/fit", headers=asked),
        client.post("/v1/fit", json={}, headers={"origin": origin}),
    ):
        assert response.headers.get("access-control-allow-origin") == (origin if allowed else None)


def test_large_replies_are_compressed_for_those_who_ask(client):
    request = LINE | {"optimizer": {"learning_rate": 0.001}}
    packed, plain = (
        client.post("/v1/fit", json=request, headers={"accept-encoding": kind})
        for kind in ("gzip", "identity")
    )
    assert (packed.headers["content-encoding"], plain.headers.get("content-encoding")) == (
        "gzip",
        None,
    )
    assert packed.content == plain.content
    assert packed.num_bytes_downloaded < plain.num_bytes_downloaded * 0.6


@pytest.mark.parametrize(
    ("accepted", "encoding"),
    [
        ("gzip;q=0", None),
        ("br, GZIP ; q=0.000, *", None),
        ("", None),
        ("*;q=0, identity", None),
        ("br, gzip;q=0.01", "gzip"),
        ("*", "gzip"),
    ],
)
def test_compression_follows_the_weights_and_tells_caches(client, accepted, encoding):
    response = client.post(
        "/v1/synthetic", json={"rows": 1000}, headers={"accept-encoding": accepted}
    )
    assert response.headers.get("content-encoding") == encoding
    assert "Accept-Encoding" in response.headers["vary"]


def test_logs_hold_the_request_id_and_no_user_data(client, caplog, monkeypatch):
    def fail(problem, *arguments):
        raise RuntimeError(f"{problem.data.y}")

    monkeypatch.setattr(fitting, "descend", fail)
    with caplog.at_level(logging.INFO, "downslope"):
        response = client.post("/v1/fit?private=1", json={"dataset": {"x": [1], "y": [987654]}})
        client.get("/v1/datasets/private", headers={"x-request-id": "mine-1"})
        wait_until(lambda: "mine-1" in caplog.text)
    assert response.headers["x-request-id"] in response.json()["detail"]
    assert f"request_id={response.headers['x-request-id']} POST /v1/fit 500" in caplog.text
    assert "987654" not in caplog.text
    assert "private" not in caplog.text


def test_the_app_can_be_embedded_without_a_server(tmp_path):
    async def post():
        transport = httpx.ASGITransport(create_app(Settings(data_dir=tmp_path)))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await client.post("/v1/fit", json=LINE)

    assert asyncio.run(post()).json()["converged"]


def test_every_request_gives_its_memory_back(tmp_path):
    app = create_app(Settings(data_dir=tmp_path))
    with in_thread(app) as client:
        line = {"x": [1, 2, 3], "y": [3, 5, 7]}
        bodies = [{"dataset": line}, {"dataset": line, "model": {"loss": "logistic"}}]
        assert [client.post("/v1/fit", json=body).status_code for body in bodies] == [200, 422]
        wait_until(lambda: app.state.scheduler.held.total() == 0, seconds=5)
