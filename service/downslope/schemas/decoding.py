"""Requests from JSON bytes, with errors that name the place and the remedy."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from downslope.errors import Fault, InvalidInputError, pointer_token
from downslope.schemas import bulk
from downslope.schemas.base import TAG_PREFIX
from downslope.schemas.problems import MAX_FAULTS

M = TypeVar("M", bound=BaseModel)

BULK_BYTES = 2**15
MAX_ECHO = 40

_WORDING = {
    "missing": "This field is required",
    "model_type": "Input should be a JSON object",
    "dict_type": "Input should be a JSON object",
}
_OTHER_NAMES = {
    "lr": "learning_rate",
    "eta0": "learning_rate",
    "alpha": "learning_rate",
    "eps": "epsilon",
    "betas": "beta1",
    "tol": "stop",
    "tolerance": "stop",
    "iterations": "max_steps",
    "random_state": "seed",
}


def decode(body: bytes | bytearray, model: type[M]) -> M:
    if body.startswith(BOM_UTF8):
        body = body[len(BOM_UTF8) :]
    try:
        document = bulk.parse(body) if len(body) >= BULK_BYTES else from_json(body)
    except ValueError as error:
        raise InvalidInputError(f"The body is not valid JSON: {error}. Send one JSON object in UTF-8.", "") from None
    return validate(document, model)


def validate(document: object, model: type[M]) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        details = error.errors(include_url=False)
    # A mistyped key explains the missing field that comes with it, so it goes first.
    details.sort(key=lambda detail: detail["type"] != "extra_forbidden")
    faults = [_fault(detail, model) for detail in details[:MAX_FAULTS]]
    more = (
        f" There are {len(details) - 1:,} more errors."
        if len(details) > 2
        else " There is one more error." * (len(details) - 1)
    )
    raise InvalidInputError(f"At {faults[0].pointer or 'the top level'}: {faults[0].detail}{more}", faults=faults)


def _fault(error: ErrorDetails, model: type[BaseModel]) -> Fault:
    place = (*error["loc"], *error.get("ctx", {}).get("path", ()))
    keys = [str(part)[: 2 * MAX_ECHO] for part in place if not str(part).startswith(TAG_PREFIX)]
    message, value = _WORDING.get(error["type"], error["msg"]), error["input"]
    if error["type"] == "extra_forbidden":
        message = unknown_key(str(place[-1]), _fields_at(model, place[:-1]))
    elif error["type"] == "unknown_kind" and isinstance(value, dict):
        keys += islice((key for key in ("method", "type") if key in value and key in message), 1)
    elif error["type"] != "invalid" and isinstance(value, str | int | float | None):
        message += f", not {_as_json(value)}"
    return Fault("".join("/" + pointer_token(key) for key in keys), message + ".")


def _as_json(value: str | int | float | None) -> str:
    if isinstance(value, str):
        return f'"{value[:MAX_ECHO]}"'
    return (
        "a number this large"
        if isinstance(value, int) and abs(value) > 10**MAX_ECHO
        else str(value).lower().replace("none", "null")
    )


def unknown_key(key: str, allowed: list[str]) -> str:
    key = key[:MAX_ECHO]
    guesses = get_close_matches(_OTHER_NAMES.get(key, key.lower()), allowed, n=1)
    advice = f"Did you mean {guesses[0]}? " if guesses else ""
    return f'"{key}" means nothing here. {advice}Remove it or use one of: {", ".join(allowed)}'


@cache
def _core_schema(model: type[BaseModel]) -> tuple[dict[str, Any], dict[str, Any]]:
    schema: Any = model.__pydantic_core_schema__
    return schema, {definition["ref"]: definition for definition in schema.get("definitions", ())}


def _fields_at(model: type[BaseModel], place: Sequence[str | int]) -> list[str]:
    """The keys of the object at an error's location, found by following that location through the model's schema."""
    schema, definitions = _core_schema(model)
    steps: Iterator[str | int] = iter(place)
    while True:
        if schema["type"] == "definition-ref":
            schema = definitions[schema["schema_ref"]]
        elif "schema" in schema:
            schema = schema["schema"]
        elif (step := next(steps, None)) is None:
            return list(schema["fields"])
        else:
            schema = (
                schema["items_schema"] if isinstance(step, int) else (schema.get("fields") or schema["choices"])[step]
            )
