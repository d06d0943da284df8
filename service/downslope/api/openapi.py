"""The OpenAPI document. Routes parse their own bodies, off the event loop, so their models are added here."""

import json
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from downslope.api.keys import add_security_scheme
from downslope.api.problems import documented
from downslope.errors import InvalidInputError, StalledError, TooLargeError, UnavailableError, UnsupportedMediaError
from downslope.schemas.problems import Problem

REFERENCE = "#/components/schemas/{model}"
BODY_ERRORS = documented(StalledError, TooLargeError, UnsupportedMediaError, InvalidInputError, UnavailableError)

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
    _, added = models_json_schema([(model, "validation") for model in _models], ref_template=REFERENCE)
    schemas = document["components"]["schemas"] | added["$defs"]
    unused = ("HTTPValidationError", "ValidationError")
    document["components"]["schemas"] = {name: schemas[name] for name in sorted(schemas) if name not in unused}
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            _describe_default(field)
    add_security_scheme(document)
    for operations in document["paths"].values():
        for operation in operations.values():
            if "422" in operation["responses"]:
                operation["responses"]["422"] = BODY_ERRORS[422]


def _describe_default(field: dict[str, Any]) -> None:
    """Put a default into words.

    Client generators make a field with the keyword required, or send its value unasked. That is not the same as
    leaving it out: `max_points` may not come with `every`.
    """
    default = field.pop("default", None)
    if isinstance(default, str | int | float):
        field["description"] = f"{field.get('description', '')} By default `{json.dumps(default)}`.".lstrip()
