import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

DOCUMENT = json.loads((Path(__file__).parents[2] / "openapi/openapi.json").read_text())
JSON_POSTS = {
    path: operations["post"]
    for path, operations in DOCUMENT["paths"].items()
    if "application/json" in operations.get("post", {}).get("requestBody", {}).get("content", {}) and "{" not in path
}


def conforms(value, schema):
    Draft202012Validator({**schema, "components": DOCUMENT["components"]}).validate(value)


def test_the_committed_document_is_current(client):
    assert client.get("/openapi.json").json() == DOCUMENT, "run `make openapi`"


def test_the_document_is_valid():
    validate(DOCUMENT)


def test_defaults_are_in_words_so_that_generated_clients_leave_them_optional():
    schemas = DOCUMENT["components"]["schemas"]
    assert not any("default" in field for schema in schemas.values() for field in schema.get("properties", {}).values())
    assert schemas["Adam"]["properties"]["beta1"]["description"] == "By default `0.9`."


def test_every_error_is_documented_as_a_problem():
    responses = [
        response
        for operations in DOCUMENT["paths"].values()
        for operation in operations.values()
        for status, response in operation["responses"].items()
        if int(status) >= 400
    ]
    assert {kind for response in responses for kind in response["content"]} == {"application/problem+json"}


@pytest.mark.parametrize("path", JSON_POSTS)
def test_examples_work_and_replies_match_the_document(client, path):
    body = JSON_POSTS[path]["requestBody"]["content"]["application/json"]
    assert body["examples"]
    for example in body["examples"].values():
        conforms(example["value"], body["schema"])
        response = client.post(path, json=example["value"])
        assert response.is_success, response.text
        conforms(
            response.json(),
            JSON_POSTS[path]["responses"][str(response.status_code)]["content"]["application/json"]["schema"],
        )


def test_the_docs_page_needs_no_network(client):
    assets = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(assets) >= 2
    assert all(asset.startswith("/") and client.get(asset).status_code == 200 for asset in assets)
