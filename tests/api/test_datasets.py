import gzip
import json
import socket
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import statsmodels.formula.api as smf

from downslope import control
from downslope.glm import problem as problems
from downslope.tables import read
from tests.servers import wait_until
from tests.tables.samples import houses, saved

HOUSES = houses()
CSV = HOUSES.to_csv(index=False).encode()
LINE = b"x,y\n1,3\n2,5\n4,9\n"


def upload(client, content=CSV, **parameters):
    return client.post("/v1/datasets", content=content, params=parameters)


def fit_of(client, id, target="price", **request):
    return client.post("/v1/fit", json={"dataset": {"id": id, "target": target}} | request)


def stored_files(tmp_path):
    return [
        path
        for path in tmp_path.rglob("*")
        if path.is_file() and path.parent.name in ("tables", "partial")
    ]


def scratch_files(tmp_path):
    """The nameless files that a service in this process has open in its data directory."""
    links = Path("/proc/self/fd").iterdir() if psutil.LINUX else pytest.skip("needs /proc")
    return [
        link
        for link in links
        if str(tmp_path) in (target := str(link.resolve())) and "(deleted)" in target
    ]


def half_sent(client):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=10)
    connection.sendall(
        b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n" + LINE
    )
    return connection


def test_a_table_from_upload_to_deletion(client):
    content = (
        "Sales\nid;when;kind;area;y\n"
        "1;31.01.2024;flat;52,5;1\n2;01.02.2024;NA;big;2\n3;01.02.2024;flat;7;4\n"
    )
    response = client.post("/v1/datasets", files={"file": ("../März.csv", content.encode())})
    reply, location = response.json(), response.headers["location"]
    assert (response.status_code, location) == (201, f"/v1/datasets/{reply['id']}")
    assert (reply["name"], reply["rows"]) == ("../März.csv", 3)
    assert [(column["name"], column["type"], column["missing"]) for column in reply["columns"]] == [
        ("id", "number", 0),
        ("when", "date", 0),
        ("kind", "text", 1),
        ("area", "number", 0),
        ("y", "number", 0),
    ]
    assert 'row 2 (line 4) has "big"' in reply["columns"][3]["problem"]
    assert (
        reply["format"].items()
        >= {"separator": "semicolon", "decimal": "comma", "header_row": 2}.items()
    )
    assert reply["preview"][:2] == [
        {"id": 1, "when": "2024-01-31", "kind": "flat", "area": 52.5, "y": 1},
        {"id": 2, "when": "2024-02-01", "kind": None, "area": "big", "y": 2},
    ]
    assert client.get(location).json() == reply
    assert client.delete(location).status_code == 204
    gone = [client.get(location), client.delete(location), fit_of(client, reply["id"])]
    assert [response.status_code for response in gone] == [404] * 3


@pytest.mark.parametrize(
    "body",
    [
        {"content": CSV, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": gzip.compress(CSV), "headers": {"content-encoding": "gzip"}},
        {"content": iter([CSV[:100], CSV[100:]])},
        {"files": {"file": ("misnamed.csv", saved(HOUSES.to_excel, index=False))}},
    ],
    ids=["as curl sends it", "gzip", "chunked", "multipart workbook"],
)
def test_fit_and_prediction_agree_with_statsmodels(client, body):
    frame = HOUSES.assign(sold=HOUSES["sold"].to_numpy().astype("datetime64[D]").astype(int))
    oracle = smf.ols("price ~ sold + city + area + change", frame).fit()
    new = json.loads(HOUSES[:3].assign(sold=HOUSES["sold"].astype(str)).to_json(orient="records"))

    reply = fit_of(
        client, client.post("/v1/datasets", **body).json()["id"], predict={"records": new}
    ).json()
    names = [
        name.replace("[T.", "=").rstrip("]").replace("Int", "int") for name in oracle.params.index
    ]
    found = dict(zip(reply["parameter_names"], reply["closed_form"]["parameters"], strict=True))
    assert found == pytest.approx(dict(zip(names, oracle.params, strict=True)), rel=1e-7)
    np.testing.assert_allclose(
        reply["predictions"]["closed_form"], oracle.fittedvalues[:3], rtol=1e-9
    )
    assert reply["converged"]


def test_records_and_a_file_give_the_same_reply(client):
    records = [
        {"id": row, "g": ["red", "Red", "blue"][row % 3], "x": row**2 % 7 or None, "y": row * 1.5}
        for row in range(20)
    ]
    from_records = client.post(
        "/v1/fit", json={"dataset": {"records": records, "target": "y"}}
    ).json()
    assert (
        fit_of(client, upload(client, json.dumps(records)).json()["id"], "y").json() == from_records
    )
    assert from_records["data"]["rows_dropped"] == 3
    assert from_records["data"]["columns_left_out"] == [
        {"name": "id", "reason": "it is an identifier"}
    ]
    assert [warning["code"] for warning in from_records["warnings"]] == [
        "rows_dropped",
        "doubtful_values",
    ]


def test_a_repeated_fit_makes_no_second_pass(client, monkeypatch):
    passes, examine = [], problems.factorize
    monkeypatch.setattr(
        problems, "factorize", lambda *arguments: passes.append(1) or examine(*arguments)
    )
    id = upload(client).json()["id"]
    first, second = fit_of(client, id), fit_of(client, id, optimizer={"method": "momentum"})
    assert first.json()["closed_form"] == second.json()["closed_form"]
    assert len(passes) == 1
    assert fit_of(client, id, "area").json()["closed_form"] != first.json()["closed_form"]


def test_the_parameter_that_an_error_names_settles_it(client):
    content = b"x;y\n1,234;5\n2,345;6\n"
    assert "decimal=comma" in upload(client, content).json()["columns"][0]["problem"]
    assert upload(client, content, decimal="comma", skip_rows=[2]).json()["preview"] == [
        {"x": 2.345, "y": 6}
    ]
    assert "decimals" in upload(client, content, decimals="comma").json()["detail"]


PART = b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n' + LINE + b"\r\n"


@pytest.mark.parametrize(
    ("body", "boundary", "message"),
    [
        (PART % b"data" + b"--b--\r\n", "b", 'a field "data"'),
        (PART % b"file" + PART % b"decimal" + b"--b--\r\n", "b", 'another field "decimal"'),
        (PART % b"file", "b", "cut short"),
        (b"", "b", "empty"),
        (b"--b\r\nno colon\r\n\r\n", "b", "not valid"),
        (PART % b"file", "", "not valid"),
    ],
)
def test_a_wrong_form_is_refused(client, body, boundary, message):
    headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
    response = client.post("/v1/datasets", content=body, headers=headers)
    assert response.status_code == 422
    assert message in response.json()["detail"]


def test_nothing_lists_the_ids(client):
    id = upload(client).json()["id"]
    response = client.get("/v1/datasets")
    assert response.is_client_error
    assert id not in response.text


def test_limits_and_the_quota_leave_nothing_behind(serve, tmp_path):
    client = serve(max_upload_bytes=2000, storage_quota_bytes=6000)
    too_long = LINE + b"1,3\n" * 1000
    for content in (too_long, iter([too_long]), gzip.compress(too_long)):
        assert upload(client, content).status_code == 413
    assert client.post("/v1/datasets", files={"file": too_long}).status_code == 413
    assert stored_files(tmp_path) == []

    first, second = upload(client, LINE), upload(client, LINE)
    assert (first.status_code, second.status_code) == (201, 507)
    assert "DOWNSLOPE_STORAGE_QUOTA_BYTES" in second.json()["detail"]
    assert len(stored_files(tmp_path)) == 1
    client.delete(first.headers["location"])
    assert upload(client, LINE).status_code == 201


def test_a_table_outlives_the_service(serve):
    id = upload(serve(), LINE).json()["id"]
    assert fit_of(serve(), id, "y").json()["closed_form"]["parameters"] == pytest.approx([1, 2])


def test_a_stalled_upload_loses_its_place(serve, tmp_path):
    client = serve(stall_seconds=0.5, concurrency=1)
    with half_sent(client) as connection:
        wait_until(lambda: scratch_files(tmp_path))
        assert client.post("/v1/synthetic", json={"rows": 3}).status_code == 200
        assert connection.recv(100).startswith(b"HTTP/1.1 408")
    assert scratch_files(tmp_path) == stored_files(tmp_path) == []
    assert upload(client).status_code == 201


def test_an_abandoned_upload_leaves_nothing(serve, tmp_path):
    with half_sent(serve()):
        wait_until(lambda: scratch_files(tmp_path))
    wait_until(lambda: not scratch_files(tmp_path))
    assert stored_files(tmp_path) == []


def test_reading_blocks_nobody_and_ends_when_the_client_leaves(serve, tmp_path, monkeypatch):
    reading = threading.Event()

    def endless(*arguments, scratch):
        reading.set()
        wait_until(control.check)

    monkeypatch.setattr(read, "read_table", endless)
    client = serve()
    with half_sent(client) as connection:
        connection.sendall(bytes(1000 - len(LINE)))
        assert reading.wait(10)
        assert client.get("/healthz", timeout=5).status_code == 200
    wait_until(lambda: not scratch_files(tmp_path), 5)
    assert stored_files(tmp_path) == []


def test_the_documented_examples_upload(client):
    content = client.get("/openapi.json").json()["paths"]["/v1/datasets"]["post"]["requestBody"][
        "content"
    ]
    ids = [
        upload(client, example["value"]).json()["id"]
        for example in content["text/csv"]["examples"].values()
    ]
    assert [fit_of(client, id).json()["converged"] for id in ids] == [True, True]
