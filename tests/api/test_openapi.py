import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, ValidationError
from openapi_spec_validator import validate

from downslope.api.openapi import EXAMPLE_REPLIES
from downslope.schemas.optimizers import METHODS
from tests.api.example_replies import differences, record

DOCUMENT = json.loads((Path(__file__).parents[2] / "openapi/openapi.json").read_text())
OPERATIONS = [
    operation for operations in DOCUMENT["paths"].values() for operation in operations.values()
]
JSON_POSTS = {
    path: operations["post"]
    for path, operations in DOCUMENT["paths"].items()
    if "application/json" in operations.get("post", {}).get("requestBody", {}).get("content", {})
    and "{" not in path
}


def conforms(value, schema):
    Draft202012Validator({**schema, "components": DOCUMENT["components"]}).validate(value)


def test_the_committed_document_is_current(client):
    assert client.get("/openapi.json").json() == DOCUMENT, "run `make openapi`"


def test_the_document_is_valid():
    validate(DOCUMENT)


def test_defaults_are_in_words_so_that_generated_clients_leave_them_optional():
    schemas = DOCUMENT["components"]["schemas"]
    assert not any(
        "default" in field
        for schema in schemas.values()
        for field in schema.get("properties", {}).values()
    )
    assert schemas["Adam"]["properties"]["beta1"]["description"].endswith(
        " keeps. By default `0.9`."
    )


def test_every_property_and_parameter_has_a_description_beyond_its_default():
    fields = {
        f"{name}.{key}": field
        for name, schema in DOCUMENT["components"]["schemas"].items()
        for key, field in schema.get("properties", {}).items()
    }
    for operation in OPERATIONS:
        fields |= {
            f"{operation['operationId']}?{it['name']}": it for it in operation.get("parameters", ())
        }
    words = {
        name: re.sub(r"By default `[^`]*`\.$", "", field.get("description", ""))
        for name, field in fields.items()
    }
    assert [name for name, text in words.items() if not text.strip()] == []


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "learning_rate": 0.01,
            "epochs": 2,
            "initial_parameters": "random",
            "label": "mine",
            "schedule": "step",
        },
        {"max_steps": 3, "stop": {"cost_change": 0}, "schedule": {"type": "cosine"}, "label": None},
        {"row_order": [2, 0, 1, 3]},
    ],
)
def test_the_optimizer_of_a_reply_is_described_with_every_choice_made(fit, settings):
    resolved = {"$ref": "#/components/schemas/ResolvedOptimizer"}
    given = [
        {"method": name} | settings
        for name, model in METHODS.items()
        if settings.keys() <= model.model_fields.keys()
    ]
    for run in fit(dataset={"x": [1, 2, 3, 4], "y": [3, 5, 7, 10]}, optimizers=given)["runs"]:
        conforms(optimizer := run["optimizer"], resolved)
        if optimizer["method"] != "normal_equation":
            for open_choice in (
                {"learning_rate": "auto"},
                {"scaling": "auto"},
                {"schedule": {"type": "step"}},
            ):
                with pytest.raises(ValidationError):
                    conforms(optimizer | open_choice, resolved)


def test_every_reply_that_is_not_a_picture_has_an_example_that_keeps_to_its_schema():
    for operation in OPERATIONS:
        for status, response in operation["responses"].items():
            for media, content in response.get("content", {}).items():
                if not media.startswith(("image/", "application/pdf")):
                    assert "examples" in content, (
                        f"add {operation['operationId']}.{status} to example_replies.py"
                    )
                    name = content["examples"]["Example"]["$ref"].rpartition("/")[2]
                    conforms(DOCUMENT["components"]["examples"][name]["value"], content["schema"])


def test_the_example_replies_are_what_the_service_answers(tmp_path):
    assert differences(json.loads(EXAMPLE_REPLIES.read_bytes()), record(tmp_path)) == [], (
        "run `make openapi`"
    )


def test_every_error_is_documented_as_a_problem():
    responses = [
        response
        for operation in OPERATIONS
        for status, response in operation["responses"].items()
        if int(status) >= 400
    ]
    assert {kind for response in responses for kind in response["content"]} == {
        "application/problem+json"
    }


@pytest.mark.parametrize("path", JSON_POSTS)
def test_examples_work_and_replies_match_the_document(client, path):
    body = JSON_POSTS[path]["requestBody"]["content"]["application/json"]
    assert body["examples"]
    for example in body["examples"].values():
        conforms(example["value"], body["schema"])
        response = client.post(path, json=example["value"])
        assert response.is_success, response.text
        kind = response.headers["content-type"]
        described = JSON_POSTS[path]["responses"][str(response.status_code)]["content"][kind]
        if kind == "application/json":
            conforms(response.json(), described["schema"])


def test_the_docs_page_needs_no_network(client):
    assets = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(assets) >= 2
    assert all(asset.startswith("/") and client.get(asset).status_code == 200 for asset in assets)


def test_no_description_breaks_a_line_within_a_paragraph():
    lines = json.dumps(DOCUMENT, indent=0).splitlines()
    descriptions = [line for line in lines if line.startswith('"description": "')]
    assert [text for text in descriptions if r"\n" in text.replace(r"\n\n", "")] == []
