import errno
import io
import json

import pytest

from downslope.fitting import fit as fitting

LINE = {"x": [1, 2, 3], "y": [3, 5, 7]}


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (
        status,
        "application/problem+json",
    )
    assert len(response.content) < 8192
    assert response.json()["status"] == status
    return response.json()


def send(client, body, path="/v1/fit"):
    return client.post(path, content=body, headers={"content-type": "application/json"})


@pytest.mark.parametrize(
    ("change", "pointer", "words"),
    [
        ({"dataset": {"x": [1, float("nan"), 3], "y": [1, 2, 3]}}, "/dataset/x/1", "finite"),
        ({"dataset": {"x": [[1], [True]], "y": [1, 2]}}, "/dataset/x/1/0", "not true"),
        ({"dataset": {"x": [1, "2"], "y": [1, 2]}}, "/dataset/x/1", 'not "2"'),
        ({"dataset": {"x": [1, 10**400], "y": [1, 2]}}, "/dataset/x/1", "number"),
        ({"dataset": {"x": [[1, 2], [3]], "y": [1, 2]}}, "/dataset/x/1", "length 1"),
        ({"dataset": LINE | {"y": [3]}}, "/dataset/y", "3 rows"),
        ({"dataset": LINE | {"y": [[1, 2]] * 3}}, "/dataset/y", "one for each"),
        ({"dataset": LINE | {"weights": [1, -1, 1]}}, "/dataset/weights/1", "zero or more"),
        ({"dataset": LINE | {"weights": [0, 0, 0]}}, "/dataset/weights", "positive"),
        (
            {"dataset": LINE | {"feature_names": ["a", "b"]}},
            "/dataset/feature_names",
            "one for each",
        ),
        ({"dataset": LINE | {"feature_names": ["intercept"]}}, "/dataset/feature_names", "Rename"),
        ({"dataset": {"X": [1], "y": [1]}}, "/dataset/X", "Did you mean x?"),
        ({"dataset": [1]}, "/dataset", "x and y"),
        ({"dataset": LINE | {"y": [1e300, -1e300, 0]}}, "/dataset", "range of a float"),
        (
            {"dataset": {"synthetic": {"rows": 10**9, "features": 1000}}},
            "/dataset/synthetic",
            "limits",
        ),
        (
            {"dataset": {"synthetic": {"rows": 10**5, "features": 1000}}},
            "/dataset/synthetic",
            "/v1/jobs",
        ),
        ({"model": {"degree": 10**9}}, "/model/degree", "2,000 columns"),
        (
            {"dataset": LINE | {"x": [1, 2, 1e200]}, "model": {"degree": 2}},
            "/model/degree",
            "overflows",
        ),
        ({"optimizer": {"lr": 0.1}}, "/optimizer/lr", "Did you mean learning_rate?"),
        ({"optimizer": {"a/b~": 1}}, "/optimizer/a~1b~0", "means nothing"),
        ({"optimizer": {"method": "nonesuch"}}, "/optimizer/method", "amsgrad"),
        ({"optimizer": {"method": ["sgd"]}}, "/optimizer/method", "amsgrad"),
        (
            {"optimizer": {"method": "sgd", "batch_size": 4}},
            "/optimizer/batch_size",
            "means nothing",
        ),
        (
            {"optimizer": {"method": "normal_equation", "max_steps": 4}},
            "/optimizer/max_steps",
            "means nothing",
        ),
        ({"optimizer": {"learning_rate": 0}}, "/optimizer/learning_rate", "greater than 0"),
        ({"optimizer": {"learning_rate": "0.1"}}, "/optimizer/learning_rate", "auto"),
        ({"optimizer": {"max_steps": 1.5}}, "/optimizer/max_steps", "integer"),
        ({"optimizer": {"stop": {}}}, "/optimizer/stop", "cost_change"),
        ({"optimizer": {"stop": {"cost": 1}}}, "/optimizer/stop/cost", "cost_change"),
        (
            {"optimizer": {"schedule": {"type": "step", "size": 1}}},
            "/optimizer/schedule/size",
            "every",
        ),
        (
            {"optimizer": {"initial_parameters": [1]}},
            "/optimizer/initial_parameters",
            "intercept, x1",
        ),
        (
            {"optimizer": {"initial_parameters": [1e300, 1]}},
            "/optimizer/initial_parameters",
            "range of a float",
        ),
        ({"optimizer": {"method": "sgd", "row_order": [0, 3]}}, "/optimizer/row_order/1", "0 to 2"),
        (
            {"optimizer": {"method": "sgd", "row_order": [0], "epochs": 2}},
            "/optimizer/epochs",
            "row_order",
        ),
        (
            {"optimizer": {"max_steps": 10**7}, "history": {"every": 1}},
            "/history/every",
            "Use every 11 ",
        ),
        ({"history": {"include": ["speed"]}}, "/history/include/0", "gradient"),
        ({"validation_fraction": 0.99}, "/validation_fraction", "Lower"),
        ({"predict": {"x": [[1, 2]]}}, "/predict/x", "1 features"),
        ({"predict": {"x": [1.7e308]}}, "/predict", "overflows"),
    ],
)
def test_a_wrong_field_is_named_with_its_remedy(client, change, pointer, words):
    reply = problem(send(client, json.dumps({"dataset": LINE} | change)), 422)
    assert reply["errors"][0]["pointer"] == pointer
    assert words in reply["detail"]


def test_an_error_in_a_comparison_points_at_its_run(client):
    optimizers = [{}, {"method": "adam", "beta": 1}]
    reply = problem(
        client.post("/v1/compare", json={"dataset": LINE, "optimizers": optimizers}), 422
    )
    assert reply["errors"][0]["pointer"] == "/optimizers/1/beta"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"null",
        b"\xff\xfe{\x00",
        b"[" * 100_000,
        b'{"dataset": {"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}}",
        b'{"dataset": {"x": [1], "y": [1], "feature_names": ["\\ud800"]}}',
        json.dumps({"dataset": {"x": ["a"] * 200_000, "y": [None] * 200_000}}),
        json.dumps({"dataset": LINE} | {"\x01" * 900 + str(key): 1 for key in range(500)}),
    ],
    ids=lambda body: str(body[:12]),
)
def test_malformed_bodies_get_a_short_422(client, body):
    assert 1 <= len(problem(send(client, body), 422)["errors"]) <= 5


def test_whole_floats_and_a_byte_order_mark_are_accepted(client):
    body = b'\xef\xbb\xbf{"dataset": {"x": [1, 2], "y": [1, 3]}, "optimizer": {"max_steps": 1e3}}'
    assert send(client, body).json()["steps"] == 1000


def test_wrong_paths_methods_and_types_are_problems(client):
    assert "/docs" in problem(client.post("/v1/fits", json={}), 404)["detail"]
    assert "POST" in problem(client.get("/v1/fit"), 405)["detail"]
    assert "curl --json" in problem(client.post("/v1/fit", data={"a": 1}), 415)["detail"]


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/", "GET, HEAD"),
        ("/v1/fit", "POST"),
        ("/v1/jobs", "GET, HEAD, POST"),
        ("/v1/datasets/a", "DELETE, GET, HEAD"),
        ("/openapi.json", "GET, HEAD"),
    ],
)
def test_a_wrong_method_is_told_all_the_right_ones(client, path, allowed):
    response = client.request("PUT" if "POST" in allowed else "POST", path)
    assert allowed in problem(response, 405)["detail"]
    assert response.headers["allow"] == allowed


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("/v1/plots/cost?widht=300", "Did you mean width?"),
        ("/v1/datasets?delimiter=tab", "one of: separator, decimal"),
    ],
)
def test_an_unknown_query_key_is_told_the_known_ones(client, url, words):
    assert words in problem(client.post(url, json={"dataset": LINE}), 422)["detail"]


def test_running_out_of_memory_is_a_reason_to_return_later(client, monkeypatch):
    monkeypatch.setattr(fitting, "descend", lambda *_: bytearray(2**60))
    response = client.post("/v1/fit", json={"dataset": LINE})
    assert "memory" in problem(response, 503)["detail"]
    assert "retry-after" in response.headers


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit_is_exact(serve, chunked):
    client, body = serve(max_body_bytes=100), json.dumps({"dataset": LINE}).encode()
    wrap = (lambda content: iter([content])) if chunked else bytes
    assert send(client, wrap(body.ljust(100))).status_code == 200
    assert "/v1/datasets" in problem(send(client, wrap(body.ljust(101))), 413)["detail"]


@pytest.mark.parametrize(
    ("limit", "at", "past"),
    [
        ({"max_cells": 600}, {"rows": 200, "features": 3}, {"rows": 201, "features": 3}),
        ({"max_columns": 5}, {"features": 5}, {"features": 6}),
        ({"max_direct_work": 900}, {"rows": 100, "features": 3}, {"rows": 101, "features": 3}),
    ],
)
def test_size_limits_are_exact(serve, limit, at, past):
    client = serve(**limit)
    assert client.post("/v1/fit", json={"dataset": {"synthetic": at}}).status_code == 200
    problem(client.post("/v1/fit", json={"dataset": {"synthetic": past}}), 422)


def test_a_comparison_takes_256_runs(client):
    assert (
        len(
            client.post("/v1/compare", json={"dataset": LINE, "optimizers": [{}] * 256}).json()[
                "runs"
            ]
        )
        == 256
    )
    problem(client.post("/v1/compare", json={"dataset": LINE, "optimizers": [{}] * 257}), 422)


def count_numbers(value):
    if isinstance(value, dict | list):
        return sum(map(count_numbers, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float)


def test_histories_shrink_to_the_response_limit(serve):
    client = serve(max_response_numbers=3000)
    request = {"dataset": {"synthetic": {"features": 3}}, "optimizer": {"learning_rate": 1e-4}}
    assert (
        2500
        < count_numbers(
            client.post("/v1/fit", json=request | {"history": {"include": ["rows"]}}).json()
        )
        <= 3000
    )
    problem(client.post("/v1/fit", json=request | {"history": {"every": 1}}), 422)
    problem(client.post("/v1/synthetic", json={"rows": 1501}), 422)


@pytest.mark.parametrize("rows", [2, 5000])  # The smaller reply fails only when it is flushed.
def test_a_csv_reply_on_a_full_disk_is_a_507(serve, monkeypatch, rows):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    client = serve()
    request = {"dataset": {"x": [1, 2, 3], "y": [3, 5, 8]}, "predict": {"x": list(range(rows))}}
    with monkeypatch.context() as patch:
        patch.setattr("downslope.api.store.disk.Disk.scratch", lambda _: io.BufferedRandom(Full()))
        refused = client.post("/v1/fit", json=request, headers={"Accept": "text/csv"})
    assert (refused.status_code, refused.json()["code"]) == (507, "disk_full")
    served = client.post("/v1/fit", json=request, headers={"Accept": "text/csv"})
    assert len(served.text.splitlines()) == 1 + rows
