"""The OpenAPI document. Routes parse their own bodies, off the event loop, so their models are added here."""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from downslope.api.keys import add_security_scheme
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
"""Recorded from a live service by `make openapi`: by operation and status, and errors by status alone."""

AS_GIVEN = ("NormalEquation", "StopRules")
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
"""The fields that a reply's optimizer can lack. Its length is always `max_steps`, and never `epochs`."""

Schema = dict[str, Any]

_models: list[type[BaseModel]] = [Problem]


def json_body(model: type[BaseModel], examples: dict[str, Any]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads this model. `examples` maps a summary to a working body."""
    _models.append(model)
    content = {
        "schema": {"$ref": REFERENCE.format(model=model.__name__)},
        "examples": {summary: {"value": value} for summary, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def install(app: FastAPI) -> None:
    generate = app.openapi

    def complete() -> dict[str, Any]:
        if app.openapi_schema is None:
            _complete(generate())
        return generate()

    app.openapi = complete  # type: ignore[method-assign]


def _complete(document: dict[str, Any]) -> None:
    _, added = models_json_schema(
        [(model, "validation") for model in _models], ref_template=REFERENCE
    )
    schemas = document["components"]["schemas"] | added["$defs"]
    unused = ("HTTPValidationError", "ValidationError")
    schemas["ResolvedOptimizer"] = _resolved(schemas["ResolvedOptimizer"], schemas)
    document["components"]["schemas"] = {
        name: schemas[name] for name in sorted(schemas) if name not in unused
    }
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            if (
                "const" in field and "description" in schema
            ):  # It names the model, which says what that means.
                field.setdefault("description", schema["description"])
            _describe_default(field)
    add_security_scheme(document)
    for operations in document["paths"].values():
        for operation in operations.values():
            if "422" in operation["responses"]:
                operation["responses"]["422"] = deepcopy(BODY_ERRORS[422])
    _add_example_replies(document)


def _resolved(schema: Schema, schemas: dict[str, Schema]) -> Schema:
    """The schema of a part of an optimizer as replies have it: with nothing null, left out or named by a mere word.

    Each model that it refers to gets such a copy in `schemas`.
    """
    schema = {key: value for key, value in schema.items() if key != "default"}
    if forms := schema.pop("oneOf", None) or schema.pop("anyOf", None):
        settled = [form for form in forms if not _is_open(form)] or forms[
            :1
        ]  # Some fields are nothing but a word.
        kept = [_resolved(form, schemas) for form in settled]
        return (kept[0] if len(kept) == 1 else {"oneOf": kept}) | schema
    if "enum" in schema:
        schema["enum"] = [word for word in schema["enum"] if word != "auto"]
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in AS_GIVEN:
        model, title = schemas[name], f"Resolved{name}"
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
    """Whether it is null, or a word that a reply replaces by what it stands for. A line search stays a word."""
    words = form.get("enum", [form["const"]] if "const" in form else [])
    return form.get("type") == "null" or bool(words and "backtracking" not in words)


def _add_example_replies(document: Schema) -> None:
    recorded = json.loads(EXAMPLE_REPLIES.read_bytes())
    document["components"]["examples"] = {
        name: {"value": reply} for name, reply in recorded.items()
    }
    for operations in document["paths"].values():
        for operation in operations.values():
            for status, response in operation["responses"].items():
                name = status if int(status) >= 400 else f"{operation['operationId']}.{status}"
                for content in response["content"].values() if name in recorded else ():
                    content["examples"] = {"Example": {"$ref": f"#/components/examples/{name}"}}


def _describe_default(field: dict[str, Any]) -> None:
    """Put a default into words.

    Client generators make a field with the keyword required, or send its value unasked. That is not the same as
    leaving it out: `max_points` may not come with `every`.
    """
    default = field.pop("default", None)
    if isinstance(default, str | int | float):
        field["description"] = (
            f"{field.get('description', '')} By default `{json.dumps(default)}`.".lstrip()
        )
