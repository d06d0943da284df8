import logging
import re

import pytest

from downslope.errors import InvalidInputError
from downslope.schemas.jobs import DatasetPage, JobPage
from downslope.settings import load_settings
from tests.jobs.calls import ANN, BOB, KEYS, QUICK, ended, refusal, submit, upload


def test_everything_under_v1_needs_a_key_and_nothing_else_does(idle):
    client = idle(api_keys=KEYS)
    document = client.get("/openapi.json").json()
    assert document["components"]["securitySchemes"]["apiKey"]["scheme"] == "bearer"
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            response = client.request(method, re.sub(r"{\w+}", "cost", path))
            assert (
                (response.status_code == 401) == path.startswith("/v1") == ("security" in operation)
            ), path
    for wrong in (
        "Bearer",
        "Bearer first",
        "Bearer first-secret-key2",
        "Basic first-secret-key",
        b"Bearer \xff",
    ):
        response = client.post("/v1/fit", json=QUICK, headers={"Authorization": wrong})
        assert "first" not in refusal(response, 401)
        assert response.headers["www-authenticate"] == "Bearer"
    assert client.post(
        "/v1/fit", json=QUICK, headers={"Authorization": "bearer  second-secret-key"}
    ).is_success
    asked = {"Origin": "http://localhost:3000", "Access-Control-Request-Method": "POST"}
    assert client.options(
        "/v1/jobs", headers=asked | {"Access-Control-Request-Headers": "authorization"}
    ).is_success


def test_a_key_sees_only_its_own_and_is_never_stored_or_logged(serve, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG, "downslope")
    client = serve(api_keys=KEYS)
    client.headers.update(ANN)
    table = upload(client)
    request = {"dataset": {"id": table, "target": "price"}}
    location = submit(client, request, **{"Idempotency-Key": "same"})
    job = ended(client, location)

    for call in (
        "GET ",
        "GET /events",
        "GET /plots/cost",
        "POST /cancel",
        "POST /predict",
        "DELETE ",
    ):
        method, path = call.split(" ")
        refusal(client.request(method, location + path, json={"x": [[1, 0]]}, headers=BOB), 404)
    for method in ("GET", "DELETE"):
        refusal(client.request(method, f"/v1/datasets/{table}", headers=BOB), 404)
    for path in ("/v1/fit", "/v1/jobs"):
        refusal(client.post(path, json=request, headers=BOB), 404)
    assert submit(client, QUICK, **BOB, **{"Idempotency-Key": "same"}) != location
    assert client.get("/v1/jobs").json()["items"] == [
        {key: job[key] for key in job if key != "result"}
    ]
    refusal(serve(embedded_worker=False).get(location), 404)

    assert JobPage.model_validate_json(client.get("/v1/jobs").content).items[0].id == job["id"]
    assert DatasetPage.model_validate_json(client.get("/v1/datasets").content).items[0].id == table

    logs = caplog.text + capfd.readouterr().err + client.get("/metrics").text
    assert "succeeded" in logs
    assert not re.search(f"secret-key|{job['id']}|{table}|north", logs)
    assert not [
        path
        for path in tmp_path.rglob("*")
        if path.is_file() and b"secret-key" in path.read_bytes()
    ]


def test_lists_come_in_pages_that_changes_do_not_shift(fleet, serve):
    client = serve(**fleet.settings, embedded_worker=False, api_keys=KEYS)
    submit(client, QUICK, **BOB), upload(client, **BOB)
    client.headers.update(ANN)
    jobs = [submit(client, QUICK)[-32:] for _ in range(7)]
    tables = [upload(client) for _ in range(6)]
    for path, expected in (("/v1/jobs", jobs[::-1]), ("/v1/datasets", sorted(tables))):
        pages, query = [], {"limit": 3}
        while query.get("after", True):
            page = client.get(path, params=query).json()
            pages.append([item["id"] for item in page["items"]])
            query["after"] = page["next"]
            client.delete(f"{path}/{pages[-1][-1]}")
        assert pages == [expected[start : start + 3] for start in range(0, len(expected), 3)]
        for wrong in ("limit=0", "limit=201", "after=x", "page=2"):
            refusal(client.get(f"{path}?{wrong}"), 422)
    refusal(client.get("/v1/jobs", params={"after": "f" * 32}), 422)
    assert client.get("/v1/jobs", params={"after": "0" * 32}).json() == {"items": [], "next": None}


def test_without_keys_nothing_is_listed(shared_idle):
    client, _ = shared_idle
    submit(client, QUICK), upload(client)
    for path in ("/v1/jobs", "/v1/datasets"):
        assert "DOWNSLOPE_API_KEYS" in refusal(client.get(path, headers=ANN), 403)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_KEYS", " , "),
        ("DATABASE_URL", "mysql://user:hunter2@localhost/jobs"),
        ("DATABASE_URL", "postgresql://user:hunter2@localhost"),
        ("DATABASE_URL", "postgresql://user:p@hunter2@localhost/jobs"),
        ("DATABASE_URL", "postgresql://user:hunter2/x@localhost/jobs"),
    ],
)
def test_a_wrong_secret_is_named_and_not_shown(monkeypatch, name, value):
    monkeypatch.setenv(f"DOWNSLOPE_{name}", value)
    with pytest.raises(InvalidInputError, match=name) as raised:
        load_settings()
    assert "hunter2" not in raised.value.detail
