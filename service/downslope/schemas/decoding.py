"""Requests from JSON bytes, with errors that name the place and the remedy."""

from codecs import BOM_UTF8
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from downslope.errors import Fault, InvalidInputError, pointer_token
from downslope.schemas import bulk
from downslope.schemas.base import untagged
from downslope.schemas.corrections import MAX_ECHO, correct_at, settling_fix
from downslope.schemas.problems import MAX_FAULTS

M = TypeVar("M", bound=BaseModel)

BULK_BYTES = 2**15
"""A body of at least this size is parsed a slice at a time."""

_WORDING = {
    "missing": "This field is required",
    "model_type": "Input should be a JSON object",
    "dict_type": "Input should be a JSON object",
}


def decode(body: bytes | bytearray, model: type[M]) -> M:
    """Return the request in a JSON body."""
    if body.startswith(BOM_UTF8):
        body = body[len(BOM_UTF8) :]
    try:
        document = bulk.parse(body) if len(body) >= BULK_BYTES else from_json(body)
    except ValueError as error:
        raise InvalidInputError(
            f"The body is not valid JSON: {error}. Send one JSON object in UTF-8.", ""
        ) from None
    return validate(document, model)


def validate(document: object, model: type[M]) -> M:
    """Return parsed JSON as a request, or raise an error about its first few faults."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        details = error.errors(include_url=False)
    # A mistyped key explains the missing field that comes with it, so it goes first.
    details.sort(key=lambda detail: detail["type"] != "extra_forbidden")
    faults = [_fault(detail, document, model) for detail in details[:MAX_FAULTS]]
    place = f"At {faults[0].pointer or 'the top level'}:"
    more = ""
    if len(details) == 2:
        more = " There is one more error."
    elif len(details) > 2:
        more = f" There are {len(details) - 1:,} more errors."
    if details[0]["type"] != "extra_forbidden":
        raise InvalidInputError(f"{place} {faults[0].detail}{more}", faults=faults)
    correction = correct_at(details[0]["loc"], document, model)
    raise InvalidInputError(
        f"{place} {correction.reason}",
        code=correction.code,
        remedy=correction.remedy + more,
        fix=settling_fix(details, document, model),
        faults=faults,
    )


def _fault(error: ErrorDetails, document: object, model: type[BaseModel]) -> Fault:
    """Return one of Pydantic's errors as a JSON pointer and a sentence."""
    place = (*error["loc"], *error.get("ctx", {}).get("path", ()))
    keys = [str(part)[: 2 * MAX_ECHO] for part in untagged(place)]
    message = _WORDING.get(error["type"], error["msg"])
    value = error["input"]
    if error["type"] == "extra_forbidden":
        message = correct_at(place, document, model).message
    elif error["type"] == "unknown_kind" and isinstance(value, dict):
        # The pointer goes on to the field that should have named the kind.
        keys += islice((key for key in ("method", "type") if key in value and key in message), 1)
    elif error["type"] != "invalid" and isinstance(value, str | int | float | None):
        message += f", not {_as_json(value)}"
    return Fault("".join("/" + pointer_token(key) for key in keys), message.removesuffix(".") + ".")


def _as_json(value: str | int | float | None) -> str:
    """Return a wrong value as the user wrote it, cut short."""
    if isinstance(value, str):
        return f'"{value[:MAX_ECHO]}"'
    if value is None:
        return "null"
    if isinstance(value, int) and abs(value) > 10**MAX_ECHO:
        return "a number this large"
    return str(value).lower()
