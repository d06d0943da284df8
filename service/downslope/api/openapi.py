"""Completing the OpenAPI document that FastAPI generates.

Routes parse their own bodies, off the event loop, so FastAPI does not know their models.
"""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from downslope.api.problems import documented
from downslope.errors import (
    InvalidInputError,
    StalledError,
    TooLargeError,
    UnavailableError,
    UnsupportedMediaError,
)
from downslope.schemas.optimizers import LOOP_FIELDS
from downslope.schemas.problems import Problem

REFERENCE = "#/components/schemas/{model}"
BODY_ERRORS = documented(
    StalledError, TooLargeError, UnsupportedMediaError, InvalidInputError, UnavailableError
)

EXAMPLE_REPLIES = Path(__file__).with_name("example_replies.json")
"""Replies that `make openapi` records, named by operation and status, or errors by status alone."""

AS_GIVEN = ("NormalEquation", "StopRules")
"""The parts of an optimizer that have the same schema in a reply as in a request."""
OF_SOME_RUNS = (
    "label",
    "stop",
    "initial_parameters",
    "shuffle",
    "row_order",
    "batches",
    "warmup_steps",
    *LOOP_FIELDS,
)
"""The fields that the optimizer in a reply can lack."""

Schema = dict[str, Any]

_models: list[type[BaseModel]] = [Problem]


def json_body(model: type[BaseModel], examples: dict[str, Any]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that reads this model. Examples go by title."""
    _models.append(model)
    content = {
        "schema": {"$ref": REFERENCE.format(model=model.__name__)},
        "examples": {summary: {"value": value} for summary, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def install(app: FastAPI) -> None:
    """Make the app complete its document when that is first asked for."""
    generate = app.openapi

    def complete() -> dict[str, Any]:
        if app.openapi_schema is None:
            _complete(generate())
        return generate()

    app.openapi = complete  # type: ignore[method-assign]


def _complete(document: dict[str, Any]) -> None:
    components = document["components"]
    _, added = models_json_schema(
        [(model, "validation") for model in _models], ref_template=REFERENCE
    )
    schemas = components["schemas"] | added["$defs"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]  # A `Problem` is sent instead.
    schemas["ResolvedOptimizer"] = _resolved(schemas["ResolvedOptimizer"], schemas)
    components["schemas"] = dict(sorted(schemas.items()))
    for schema in schemas.values():
        _unwrap_description(schema)
        for field in schema.get("properties", {}).values():
            _unwrap_description(field)
            # A constant field names its model, so the model's description explains it.
            if "const" in field and "description" in schema:
                field.setdefault("description", schema["description"])
            _describe_default(field)
    needed = "Needed if the operator has set DOWNSLOPE_API_KEYS."
    components["securitySchemes"] = {
        "apiKey": {"type": "http", "scheme": "bearer", "description": needed}
    }
    replies = json.loads(EXAMPLE_REPLIES.read_bytes())
    components["examples"] = {name: {"value": reply} for name, reply in replies.items()}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path.startswith("/v1/"):
                operation["security"] = [{"apiKey": []}, {}]  # The empty one makes it optional.
            for described in (operation, *operation.get("parameters", ())):
                _unwrap_description(described)
                _unwrap_description(described.get("schema", {}))
            _complete_responses(operation, replies)


def _unwrap_description(described: Schema) -> None:
    """Join the lines of each paragraph of a docstring, since viewers show every line break."""
    if "description" in described:
        paragraphs = described["description"].split("\n\n")
        described["description"] = "\n\n".join(" ".join(text.split()) for text in paragraphs)


def _complete_responses(operation: Schema, example_replies: dict[str, Any]) -> None:
    """Describe an operation's 422 as a problem, and point each response to its example."""
    responses = operation["responses"]
    if "422" in responses:
        responses["422"] = deepcopy(BODY_ERRORS[422])
    for status, response in responses.items():
        for name in example_replies.keys() & {status, f"{operation['operationId']}.{status}"}:
            for content in response["content"].values():
                content["examples"] = {"Example": {"$ref": f"#/components/examples/{name}"}}


def _resolved(schema: Schema, schemas: dict[str, Schema]) -> Schema:
    """Return the schema that a part of an optimizer has in a reply, given its schema in a request.

    A reply has settled every choice: nothing is null, "auto" or named by a word alone, and the
    length is always `max_steps`. Each model that the schema refers to gets such a copy in
    `schemas`.
    """
    schema = {key: value for key, value in schema.items() if key != "default"}
    if forms := schema.pop("oneOf", None) or schema.pop("anyOf", None):
        # Some fields can only be a word, and those keep it.
        settled = [form for form in forms if not _is_open(form)] or forms[:1]
        kept = [_resolved(form, schemas) for form in settled]
        if len(kept) == 1:
            return kept[0] | schema
        return {"oneOf": kept} | schema
    if "enum" in schema:
        schema["enum"] = [word for word in schema["enum"] if word != "auto"]
    name = schema.get("$ref", "").rpartition("/")[2]
    if name and name not in AS_GIVEN:
        model = schemas[name]
        title = f"Resolved{name}"
        fields = {
            key: _resolved(field, schemas)
            for key, field in model["properties"].items()
            if key != "epochs"
        }
        required = [key for key in fields if key not in OF_SOME_RUNS]
        schemas[title] = model | {"title": title, "properties": fields, "required": required}
        schema["$ref"] = REFERENCE.format(model=title)
    return schema


def _is_open(form: Schema) -> bool:
    """Return whether a field's form is null, or a word that a reply replaces by its meaning."""
    if "backtracking" in form.get("enum", [form.get("const")]):  # A line search stays a word.
        return False
    return form.get("type") == "null" or "enum" in form or "const" in form


def _describe_default(field: dict[str, Any]) -> None:
    """Move a field's default from the keyword `default` into its description.

    Given the keyword, client generators make the field required or send the default unasked. That
    is not the same as leaving it out: `max_points` may not come with `every`, for example.
    """
    default = field.pop("default", None)
    if isinstance(default, str | int | float):
        field["description"] = (
            f"{field.get('description', '')} By default `{json.dumps(default)}`.".lstrip()
        )
